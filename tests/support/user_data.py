"""User data, taken apart."""

import base64
import gzip

import yaml


def files(user_data):
    """The text of each file that cloud-init would write, by its path."""
    written = yaml.safe_load(user_data)["write_files"]
    return {file["path"]: text_of(file) for file in written if file["path"]}


def text_of(file):
    if "encoding" not in file:
        return file["content"]
    data = base64.b64decode(file["content"])
    return (gzip.decompress(data) if "gzip" in file["encoding"] else data).decode()


def kubeadm_config(user_data):
    [text] = [text for path, text in files(user_data).items() if path.startswith("/run/kubeadm/")]
    return text


def commands(user_data):
    """The script that cloud-init would make of them."""
    return "\n".join(["#!/bin/sh", *yaml.safe_load(user_data)["runcmd"], ""])
