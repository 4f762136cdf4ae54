"""The control plane's script that gives CoreDNS a budget, with the real kubectl and API server."""

import os
import subprocess

from magnum_capi.sandbox import binaries
from tests.support.planning import node_files, plan


def test_coredns_gets_one_budget_and_never_a_second(kube):
    bootstrap = plan().last("KubeadmControlPlane")["spec"]["kubeadmConfigSpec"]
    script = node_files(bootstrap)[bootstrap["postKubeadmCommands"][0]]
    env = {
        "PATH": f"{binaries.find('kubectl').parent}:{os.environ['PATH']}",
        "KUBECONFIG": str(kube.admin_kubeconfig),
        "HOME": str(kube.directory),
    }

    def shell(text):
        return subprocess.check_output(["sh", "-ec", text], env=env, text=True)

    def budgets():
        return shell("kubectl get pdb -n kube-system -o 'jsonpath={..metadata.name}'").split()

    shell(script)
    shell(script)
    assert budgets() == ["magnum-coredns"]

    shell("kubectl delete pdb -n kube-system --all")
    shell("kubectl create pdb own -n kube-system --selector k8s-app=kube-dns --min-available 1")
    shell(script)
    assert budgets() == ["own"]
