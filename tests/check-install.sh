#!/usr/bin/env bash
# Checks an installation from a folder outside the checkout. Each argument is one check:
#   installed   the commands on PATH: Magnum lists the driver, and its templates render
#   wheel, git  the same and the demo, in a new virtual environment, from the last commit
#   client      the tenants' commands, beside nothing but the openstack client, on a sandbox of
#               the driver that the check before it installed, or else of the one on PATH
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
python=$(command -v python)
PATH=$work/venv/bin:$PATH
clean_up() {
    if [[ -d $work/sandbox ]]; then magnum-capi sandbox down --dir "$work/sandbox"; fi
    rm -rf "$work"
}
trap clean_up EXIT
cd "$work"

check_driver() {
    magnum-driver-manage list-drivers | grep k8s_magnum_capi_v1
    magnum-capi render >objects.yaml
    grep 'kind: MachineDeployment' objects.yaml
    magnum-capi alerts --dashboard >dashboard.json
}

check_fresh_install() (
    "$python" -m venv --clear venv
    pip install --quiet "magnum-capi[sandbox] @ $1"
    check_driver
    magnum-capi demo
)

check_client() (
    "$python" -m venv tenant
    tenant/bin/pip install --quiet python-openstackclient
    tenant/bin/pip install --quiet "git+file://localhost$checkout#subdirectory=client"
    tenant/bin/python -c '
from importlib.util import find_spec
assert not any(map(find_spec, ["magnum", "magnum_capi.driver", "kubernetes"]))'
    magnum-capi sandbox up --dir sandbox >/dev/null
    # shellcheck source=/dev/null
    . sandbox/env.sh
    coe() { tenant/bin/openstack coe "$@"; }
    coe cluster create shop --cluster-template k8s-1.34
    until coe cluster show shop -f value -c status | grep -v _IN_PROGRESS; do sleep 5; done
    coe nodegroup label set shop default-worker --wait autoscaler_priority=10
    coe nodegroup show shop default-worker -f value -c labels | grep autoscaler_priority
)

for source in "${@:?name a check: installed, wheel, git or client}"; do
    echo "== $source"
    case $source in
        installed) check_driver ;;
        wheel)
            "$python" -m pip wheel --quiet --no-deps --wheel-dir dist "git+file://$checkout"
            check_fresh_install "file://$(echo "$work"/dist/*.whl)"
            ;;
        # The pip that comes with Python 3.11 refuses a URL without a host.
        git) check_fresh_install "git+file://localhost$checkout" ;;
        client) check_client ;;
        *) echo "Unknown check: $source" >&2 && exit 2 ;;
    esac
done
