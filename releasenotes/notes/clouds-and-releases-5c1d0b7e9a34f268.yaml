---
features:
  - |
    A cluster can live on a subnet with no router to an external network, if its API has no floating
    IP. Its Services get internal load balancers.
  - |
    ``magnum-capi check`` reads the releases of Cluster API, CAPO and Flux that run. The driver
    refuses a create or an upgrade to a Kubernetes version that this Cluster API cannot build.
upgrade:
  - |
    Apply ``magnum-capi manifests`` again, so that the driver may read the controllers' Deployments.
    Until then it checks no version against them. ``check`` now asks for Cluster API 1.12.8, or
    1.13.2 or later.
  - |
    Nodes of new clusters reserve CPU and memory for the system: 665 MiB of 4 GiB, for example. An
    existing cluster starts to at its next upgrade, which replaces its nodes. Tell tenants whose
    nodes are full, or whose pods ask for nearly a whole node.
fixes:
  - |
    A request is refused at once if the project lacks quota for security groups, load balancers or
    members of a server group, if ``api_server_floating_ip`` is not a spare address of the project,
    or if the user data would be too long for Nova. Pinned CPUs no longer count against ``cores``.
  - |
    An allow-list of ``0.0.0.0/0`` gives a public API. ``false`` turns ``insecure_registry``, a proxy
    or ``container_infra_prefix`` off, where it was taken for a host's name.
