---
features:
  - |
    A request is checked against the cloud before anything is made, and a refusal names every cause
    at once. The checks now cover Octavia's providers and zones, Cinder's zones, port security, an
    image's needs, admission plug-ins, ciphers, and the room in the address ranges.
  - |
    With ``management_egress_cidrs`` set, Horizon's default form and a plain Terraform template give
    a cluster whose API only its own network and the controllers may use.
  - |
    The servers and Nodes of new node groups are named after their cluster and group. Commands take
    such a name, or the namespace's, in place of the cluster's.
  - |
    ``magnum-capi check`` tries each public template, the CA bundle and the autoscaler's options.
upgrade:
  - |
    A control plane that has a load balancer is now replaced, one node at a time, 60 days before its
    certificates end. This is the one case in which nodes are replaced without a request. Existing
    clusters get the setting at their next poll, which replaces nothing unless it is due. Health
    warns a year ahead where there is no load balancer, and a year before a CA ends.
  - |
    An upgrade no longer rewrites a cluster's ``flavor_id``, ``master_flavor_id`` and
    ``docker_volume_size``, the labels that the tenant chose, or the ``image_id`` of a tenant's own
    node group, because Terraform then planned to destroy them. Scripts that need the values in force
    read them from the groups ``default-master`` and ``default-worker``.
  - |
    ``[drivers] verify_ca = false`` now reaches new clusters, and others at their next credential
    rotation. To keep them verifying, remove the option or set ``[magnum_capi] cloud_ca_file``.
  - |
    A range in ``management_egress_cidrs`` may be no wider than a /8, since it would void every
    allow-list. Run ``magnum-capi check``, and narrow what it names.
  - |
    ``credential_roles`` now has ``reader`` by default, which older Keystones do not imply. Add it if
    you set the option.
  - |
    A notice that stands in ``status_reason`` is no longer repeated under ``notices`` in the health
    reason. Scripts that look for notices read both.
  - |
    Labels joined by commas on one ``default_labels`` line now mean the same as on a line each, so
    an unknown one is refused there too. Run ``magnum-capi check``, and correct what it names.
  - |
    The driver needs urllib3 2.
security:
  - |
    On a cloud whose Octavia has only the provider ``ovn``, ``api_master_lb_allowed_cidrs`` was
    dropped and the API was open to all. Such a create is now refused, and such a cluster is
    ``UNHEALTHY`` and says so.
  - |
    A node group's name can no longer forge a line of the conductor's log.
fixes:
  - |
    The driver logs in with the configuration that OpenStack-Ansible writes.
  - |
    The client prints the whole of a refused upgrade or rotation, and not only its start.
  - |
    Volumes no longer ask for a Nova zone that Cinder lacks, and an extra network with port security
    off gets its port. An upgrade brings this to existing clusters, and finds flavors and images that
    were made anew under their names.
  - |
    A delete keeps the floating IPs of Services that are marked ``keep-floatingip``. It is no longer
    held up, or cut short, by a refused floating IP, by an Octavia without pagination, or for more than
    ten minutes by the certificate store.
  - |
    Magnum sends one notification for each operation that ends.
  - |
    A bad ``autoscaler_image``, request or limit no longer reaches the running autoscalers.
  - |
    Look-ups and rotations stay in the cluster's region. An admin's names match only what the
    cluster's project may use.
  - |
    A group grows from zero for a GPU in a custom resource class, and on a cloud with one zone for a
    pod that has a volume.
