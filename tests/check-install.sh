#!/usr/bin/env bash
# Checks an installation from a folder outside the checkout. Each argument is one check:
#   installed   the commands on PATH: Magnum lists the driver, and its templates render
#   wheel, git  the same and the demo, in a new virtual environment, from the last commit
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

check_driver() {
    magnum-driver-manage list-drivers | grep k8s_magnum_capi_v1
    magnum-capi render >objects.yaml
    grep 'kind: MachineDeployment' objects.yaml
}

check_fresh_install() (
    python -m venv --clear venv
    PATH=$work/venv/bin:$PATH
    pip install --quiet "magnum-capi[sandbox] @ $1"
    check_driver
    magnum-capi demo
)

for source in "${@:?name a check: installed, wheel or git}"; do
    echo "== $source"
    case $source in
        installed) check_driver ;;
        wheel)
            python -m pip wheel --quiet --no-deps --wheel-dir dist "git+file://$checkout"
            check_fresh_install "file://$(echo "$work"/dist/*.whl)"
            ;;
        # The pip that comes with Python 3.11 refuses a URL without a host.
        git) check_fresh_install "git+file://localhost$checkout" ;;
        *) echo "Unknown check: $source" >&2 && exit 2 ;;
    esac
done
