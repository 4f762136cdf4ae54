#!/bin/sh
# Gives CoreDNS a disruption budget. Without one, the autoscaler spares the workers that it runs on.
set -eu
export KUBECONFIG="${KUBECONFIG:-/etc/kubernetes/admin.conf}"

# A pod with two budgets cannot be evicted at all, so the tenant's own stands.
selectors=$(kubectl get poddisruptionbudgets --namespace kube-system \
    --output 'jsonpath={.items[*].spec.selector}')
case $selectors in *'"kube-dns"'*) exit 0 ;; esac

kubectl create --filename - <<'END'
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: magnum-coredns
  namespace: kube-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      k8s-app: kube-dns
END
