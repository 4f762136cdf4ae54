"""The add-ons that a label turns on, and that do not call OpenStack."""

from magnum_capi.addons.declaration import Declaration, Need, Source, Switch, by_minor

METRICS_SERVER = Declaration(
    name="metrics-server",
    chart="metrics-server",
    source=Source("metrics-server", "https://kubernetes-sigs.github.io/metrics-server"),
    namespace="kube-system",
    versions=by_minor("3.13.1"),
    images={"registry.k8s.io/metrics-server/metrics-server": by_minor("v0.8.1")},
    switch=Switch(
        "metrics_server_enabled",
        "Install metrics-server, for HorizontalPodAutoscalers and kubectl top. Unset, a new "
        "cluster gets it.",
        default=True,
    ),
)

GPU_OPERATOR = Declaration(
    name="gpu-operator",
    chart="gpu-operator",
    source=Source("nvidia", "https://helm.ngc.nvidia.com/nvidia"),
    namespace="gpu-operator",
    versions=by_minor("v26.7.0"),
    images={
        "nvcr.io/nvidia/gpu-operator": by_minor("v26.7.0"),
        # The operator adds each node's system to this tag.
        "nvcr.io/nvidia/driver": by_minor("595.91.07-ubuntu24.04"),
        "nvcr.io/nvidia/k8s-device-plugin": by_minor("v0.20.0"),
        "nvcr.io/nvidia/k8s/container-toolkit": by_minor("v1.20.0"),
        "nvcr.io/nvidia/k8s/dcgm-exporter": by_minor("4.6.0-4.8.3-distroless"),
        "nvcr.io/nvidia/cloud-native/k8s-driver-manager": by_minor("v0.12.0"),
        "nvcr.io/nvidia/cloud-native/k8s-mig-manager": by_minor("v0.15.0"),
        "registry.k8s.io/nfd/node-feature-discovery": by_minor("v0.19.0"),
    },
    switch=Switch(
        "gpu_operator_enabled",
        "Install NVIDIA's GPU operator. A change replaces the nodes that have GPUs.",
        replaces_nodes=True,
    ),
)

TRAEFIK = Declaration(
    name="traefik",
    chart="traefik",
    source=Source("traefik", "https://traefik.github.io/charts"),
    namespace="traefik",
    versions=by_minor("41.3.0"),
    images={"docker.io/traefik": by_minor("v3.7.11")},
    switch=Switch(
        "ingress_controller",
        "Install Traefik behind a load balancer. nginx and octavia have no effect.",
        needs=Need.OCTAVIA,
        word="traefik",
        words_without_effect=("nginx", "octavia"),
    ),
)

MONITORING = Declaration(
    name="monitoring",
    chart="kube-prometheus-stack",
    source=Source("prometheus-community", "https://prometheus-community.github.io/helm-charts"),
    namespace="monitoring-system",
    versions=by_minor("85.0.2"),
    images={
        "docker.io/grafana/grafana": by_minor("13.0.1"),
        "quay.io/kiwigrid/k8s-sidecar": by_minor("2.7.3"),
        "quay.io/prometheus-operator/prometheus-config-reloader": by_minor("v0.90.1"),
        "quay.io/prometheus-operator/prometheus-operator": by_minor("v0.90.1"),
        "quay.io/prometheus/alertmanager": by_minor("v0.32.1"),
        "quay.io/prometheus/node-exporter": by_minor("v1.11.1-distroless"),
        "quay.io/prometheus/prometheus": by_minor("v3.11.3-distroless"),
        "registry.k8s.io/kube-state-metrics/kube-state-metrics": by_minor("v2.18.0"),
    },
    switch=Switch("monitoring_enabled", "Install Prometheus, Alertmanager and Grafana."),
    ports=(9100,),
)
