"""For each label: a value, and the kind and the end of the leaf that it brings about."""

MD, KCP, HR = "MachineDeployment", "KubeadmControlPlane", "HelmRelease"
OSC, OSM, KCT = "OpenStackCluster", "OpenStackMachineTemplate", "KubeadmConfigTemplate"
MHC = "MachineHealthCheck"
CIPHER = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"

# fmt: off
EFFECTS = {
    "auto_scaling_enabled": ("true", HR, "chart=cluster-autoscaler"),
    "min_node_count": ("0", MD, "min-size=0"),
    "max_node_count": ("7", MD, "max-size=7"),
    "autoscaler_priority": ("50", HR, "extraArgs.expander=priority,most-pods"),
    "autoscaler_scale_down_utilization_threshold": ("65%", MD, "downutilizationthreshold=0.65"),
    "autoscaler_scale_down_gpu_utilization_threshold": (".3", MD, "gpuutilizationthreshold=0.3"),
    "autoscaler_scale_down_unneeded_time": ("90s", MD, "-scaledownunneededtime=90s"),
    "autoscaler_scale_down_unready_time": ("1h30m", MD, "-scaledownunreadytime=90m"),
    "autoscaler_max_node_provision_time": ("20 min", MD, "-maxnodeprovisiontime=20m"),
    "autoscaler_max_node_startup_time": ("25m", MD, "-maxnodestartuptime=25m"),
    "gpu_count": ("2", MD, "gpu-count=2"),
    "gpu_type": ("amd.com/gpu", MD, "gpu-type=amd.com/gpu"),
    "autoscaler_profile": ("optimize-utilization", HR, "scale-down-utilization-threshold=0.7"),
    "autoscaler_scan_interval": ("30s", HR, "scan-interval=30s"),
    "autoscaler_expander": ("most-pods", HR, "most-pods"),
    "autoscaler_scale_down_enabled": ("no", HR, "scale-down-enabled=false"),
    "autoscaler_scale_down_delay_after_add": ("0", HR, "scale-down-delay-after-add=0s"),
    "autoscaler_scale_down_delay_after_delete": ("1m", HR, "scale-down-delay-after-delete=1m"),
    "autoscaler_scale_down_delay_after_failure": ("4m", HR, "scale-down-delay-after-failure=4m"),
    "autoscaler_balance_similar_node_groups": ("on", HR, "balance-similar-node-groups=true"),
    "autoscaler_max_nodes_total": ("40", HR, "max-nodes-total=40"),
    "container_infra_prefix": ("r.example.org/m/", KCP, "imageRepository=r.example.org/m"),
    "availability_zone": ("DC2", MD, "failureDomain=DC2"),
    "boot_volume_size": ("60", OSM, "rootVolume.sizeGiB=60"),
    "boot_volume_type": ("ceph", OSM, "rootVolume.type=ceph"),
    "boot_volume_availability_zone": ("vol", OSM, "rootVolume.availabilityZone.name=vol"),
    "docker_volume_type": ("fast", OSM, "containerd.storage.volume.type=fast"),
    "extra_network_names": ("storage-net backup-net", OSM, "ports.nameSuffix=0"),
    "server_group_policies": ("soft-affinity", OSM, "-soft-affinity"),
    "max_pods": ("64", KCT, "max-pods.value=64"),
    "kubelet_tls_cipher_suites": (CIPHER, KCT, f"tls-cipher-suites.value={CIPHER}"),
    "auto_healing_enabled": ("true", MHC, "checks.unhealthyNodeConditions.type=Ready"),
    "auto_healing_timeout": ("2m", MHC, "timeoutSeconds=120"),
    "node_startup_timeout": ("1h", MHC, "nodeStartupTimeoutSeconds=3600"),
    "node_drain_timeout": ("3m", MD, "nodeDrainTimeoutSeconds=180"),
    "node_volume_detach_timeout": ("45s", KCP, "nodeVolumeDetachTimeoutSeconds=45"),
    "fixed_subnet_cidr": ("172.20.0.0/22", OSC, "managedSubnets.cidr=172.20.0.0/22"),
    "pod_network_cidr": ("10.64.0.0/16", "Cluster", "pods.cidrBlocks=10.64.0.0/16"),
    "service_cluster_ip_range": ("10.96.0.0/20", "Cluster", "services.cidrBlocks=10.96.0.0/20"),
    "dns_cluster_domain": ("k8s.example", "Cluster", "serviceDomain=k8s.example"),
    "api_server_floating_ip": ("203.0.113.9", OSC, "apiServerFloatingIP=203.0.113.9"),
    "api_master_lb_allowed_cidrs": ("198.51.100.0/24,203.0.113.7", OSC, "CIDRs=203.0.113.7/32"),
    "api_server_lb_provider": ("amphorav2", OSC, "provider=amphorav2"),
    "api_server_lb_flavor": ("ha", OSC, "apiServerLoadBalancer.flavor=ha"),
    "api_server_lb_availability_zone": ("az1", OSC, "apiServerLoadBalancer.availabilityZone=az1"),
    "control_plane_availability_zones": ("az1;nova", OSC, "controlPlaneAvailabilityZones=az1"),
    "etcd_volume_size": ("10GB", OSM, "etcd.sizeGiB=10"),
    "etcd_volume_type": ("ssd", OSM, "etcd.storage.volume.type=ssd"),
    "etcd_volume_availability_zone": ("e1", OSM, "etcd.storage.volume.availabilityZone.name=e1"),
    "api_server_cert_sans": ("API.example.org 192.0.2.4", KCP, "certSANs=api.example.org"),
    "api_server_tls_cipher_suites": (CIPHER, KCP, f"extraArgs.tls-cipher-suites.value={CIPHER}"),
    "admission_control_list": ("AlwaysPullImages", KCP, "=NodeRestriction,AlwaysPullImages"),
    "audit_log_enabled": ("True", KCP, "files.path=/etc/kubernetes/audit/policy.yaml"),
    "audit_log_max_age": ("7", KCP, "audit-log-maxage.value=7"),
    "audit_log_max_backup": ("3", KCP, "audit-log-maxbackup.value=3"),
    "audit_log_max_size": ("50", KCP, "audit-log-maxsize.value=50"),
    "oidc_issuer_url": ("https://id.example.org/r", KCP, "issuer-url.value=https://id.example.org/r"),
    "oidc_client_id": ("k8s", KCP, "oidc-client-id.value=k8s"),
    "oidc_username_claim": ("email", KCP, "oidc-username-claim.value=email"),
    "oidc_username_prefix": ("oidc:", KCP, "oidc-username-prefix.value=oidc:"),
    "oidc_groups_claim": ("groups", KCP, "oidc-groups-claim.value=groups"),
    "oidc_groups_prefix": ("g: #", KCP, "oidc-groups-prefix.value=g: #"),
    "octavia_provider": ("f5", HR, "lb-provider=f5"),
    "octavia_lb_algorithm": ("source-ip", HR, "lb-method=SOURCE_IP"),
    "octavia_lb_healthcheck": ("false", HR, "create-monitor=False"),
    "cinder_csi_enabled": ("true", HR, "chart=openstack-cinder-csi"),
}
# What each of these does to the StorageClasses, which the chart takes as text.
STORAGE_EFFECTS = {
    "csi_cinder_availability_zone": ("csi1", "parameters.availability=csi1"),
    "csi_cinder_reclaim_policy": ("retain", "reclaimPolicy=Retain"),
    "csi_cinder_volume_binding_mode": ("Immediate", "volumeBindingMode=Immediate"),
    "csi_cinder_fstype": ("xfs", "fstype=xfs"),
    "csi_cinder_allow_volume_expansion": ("off", "allowVolumeExpansion=False"),
}
# fmt: on

EVERY_LABEL = {name: effect[0] for name, effect in (EFFECTS | STORAGE_EFFECTS).items()}
EVERY_TEMPLATE_FIELD = {
    "dns_nameserver": "192.0.2.53,192.0.2.54",
    "http_proxy": "http://proxy.example.org:3128",
    "https_proxy": "http://proxy.example.org:3128",
    "no_proxy": ".example.org",
    "insecure_registry": "registry.example.org:5000",
}
EVERY_CLUSTER_FIELD = {"keypair": "default", "docker_volume_size": 20}
