"""The estimate beside what the code of Cluster API 1.13's bootstrap provider made of one config."""

import pytest

from magnum_capi.manifests import user_data

ARGUMENTS = [{"name": f"flag-{number}", "value": "v" * 80} for number in range(20)]
FILE = {"owner": "root:root", "permissions": "0644", "encoding": "base64", "content": "A" * 1500}
WORKER = {
    "joinConfiguration": {"nodeRegistration": {"name": "n", "kubeletExtraArgs": ARGUMENTS}},
    "files": [FILE | {"path": f"/etc/file-{number}"} for number in range(10)],
    "preKubeadmCommands": ["systemctl daemon-reload || exit 1"] * 5,
}
CONTROL_PLANE = WORKER | {
    "initConfiguration": WORKER["joinConfiguration"],
    "clusterConfiguration": {"apiServer": {"extraArgs": ARGUMENTS[:10]}},
}


@pytest.mark.parametrize(
    ("config", "key_bits", "measured"),
    [(WORKER, 0, 19742), (CONTROL_PLANE, 2048, 34133), (CONTROL_PLANE, 4096, 41519)],
)
def test_the_estimate_is_never_short_and_never_far_off(config, key_bits, measured):
    assert measured <= user_data.size(config, key_bits) <= measured + 1500
