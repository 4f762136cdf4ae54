#!/bin/sh
# Defragments this node's etcd member once half of its file is free: etcd-defrag [MINIMUM_BYTES]
set -eu
minimum=${1:-104857600}
folder=${KUBERNETES_FOLDER:-/etc/kubernetes}
pki=$folder/pki/etcd

node=$(sed -n 's/^ *- --name=//p' "$folder/manifests/etcd.yaml")
etcd() {
    kubectl exec --kubeconfig="$folder/admin.conf" --namespace=kube-system "etcd-$node" -- \
        etcdctl --endpoints=https://127.0.0.1:2379 --cacert="$pki/ca.crt" \
        --cert="$pki/healthcheck-client.crt" --key="$pki/healthcheck-client.key" "$@"
}

status=$(etcd endpoint status --write-out=json)
size=$(echo "$status" | sed -n 's/.*"dbSize":\([0-9]*\).*/\1/p')
used=$(echo "$status" | sed -n 's/.*"dbSizeInUse":\([0-9]*\).*/\1/p')
if [ "${size:?}" -lt "$minimum" ] || [ "$size" -lt $((2 * ${used:?})) ]; then
    exit 0
fi
# A member blocks meanwhile. If another is down, that would cost the quorum.
etcd endpoint health --cluster
etcd defrag --command-timeout=5m
