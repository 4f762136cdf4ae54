"""User data, taken apart."""

import base64

import yaml


def files(user_data):
    """The text of each file that cloud-init would write, by its path."""
    return {
        file["path"]: base64.b64decode(file["content"]).decode()
        if file.get("encoding") == "base64"
        else file["content"]
        for file in yaml.safe_load(user_data)["write_files"]
        if file["path"]
    }


def kubeadm_config(user_data):
    [text] = [text for path, text in files(user_data).items() if path.startswith("/run/kubeadm/")]
    return text


def commands(user_data):
    """The script that cloud-init would make of them."""
    return "\n".join(["#!/bin/sh", *yaml.safe_load(user_data)["runcmd"], ""])
