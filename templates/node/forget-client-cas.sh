#!/bin/sh
# API servers only ever add to this list of client CAs, which the scheduler and aggregated servers
# such as metrics-server trust. Once it is deleted, they write it anew without the revoked ones.
set -eu
export KUBECONFIG="${KUBECONFIG:-/etc/kubernetes/admin.conf}"
list="--namespace kube-system configmap/extension-apiserver-authentication"

own=$(grep -c BEGIN "${1:-/etc/kubernetes/pki/client-cas.crt}")
# shellcheck disable=SC2086
if [ "$(kubectl get $list --output 'jsonpath={.data.client-ca-file}' | grep -c BEGIN)" -gt "$own" ]
then
    kubectl delete $list --wait=false
fi
