"""The driver's tables of admission plug-ins and ciphers, against a real kube-apiserver."""

import re
import subprocess

import pytest

from magnum_capi.sandbox import binaries
from magnum_capi.spec.labels import accepted


@pytest.fixture(scope="module")
def ask():
    program = binaries.find("kube-apiserver")
    return lambda flag: subprocess.run([program, flag], capture_output=True, text=True).stdout


def test_the_admission_plugins(ask):
    minor = int(re.search(r"v1\.(\d+)", ask("--version"))[1])
    listed = re.search(r"Comma-delimited list of admission plugins: ([\w, ]+)", ask("--help"))[1]
    ours = {name for name, minors in accepted.ADMISSION_PLUGINS.items() if minor in minors}
    assert ours == set(listed.split(", "))


def test_the_ciphers(ask):
    assert set(accepted.CIPHERS) == set(re.findall(r"\bTLS_\w+", ask("--help")))
