"""States that tests start from, each as the steps for ``Rig.start``."""

AUTOSCALED = {"auto_scaling_enabled": "true", "min_node_count": "1", "max_node_count": "5"}
SERVER_GROUP = {"server_group_policies": "soft-affinity"}


def created(rig):
    """The default worker is at 2, in 1..5."""
    rig.cluster.create(2, **AUTOSCALED).finish()
    rig.settle()


def with_groups(rig):
    """Group ``a`` is at 1, in 0..4, with a server group. Group ``b`` is fixed at 1."""
    rig.cluster.create_group("a", 1, 0, 4, **SERVER_GROUP).finish()
    rig.cluster.create_group("b", 1).finish()
    rig.settle()


NOTHING, CREATED, GROUPS = (), (created,), (created, with_groups)
