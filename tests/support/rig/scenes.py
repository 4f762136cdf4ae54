"""States that tests start from, each as the steps for ``Rig.start``."""

AUTOSCALED = {"auto_scaling_enabled": "true", "min_node_count": "1", "max_node_count": "5"}
SERVER_GROUP = {"server_group_policies": "soft-affinity"}
NAPS = " ".join(f"{hour}-{hour + 1}" for hour in range(1, 24, 2))  # each odd hour
# Labels that histories change on the running cluster.
RELABELLED = {
    "autoscaler_scan_interval": ("20s", "30s"),
    "max_pods": ("50", "60"),
    "hibernation_schedule": (NAPS, NAPS, "none"),
    "etcd_backup_interval": ("1h", "1h", "never"),
}
ZONES = ("az1", "az2", "az3")
# The rig's clock starts at 08:00 UTC. In each hour, the window is open from :10 to :40.
WINDOW_MINIMUM = 3
SCHEDULE = " ".join(f"{hour}:10-{hour}:40 min {WINDOW_MINIMUM}" for hour in range(8, 24))


def created(rig):
    """The default worker is at 2, in 1..5."""
    rig.cluster.create(2, **AUTOSCALED).finish()
    rig.settle()


def with_snapshots(rig):
    rig.cluster.relabel(etcd_backup_interval="1h", yes="true").finish()
    rig.settle()


def bare(rig):
    """No workers, and no labels."""
    rig.cluster.create(0).finish()
    rig.settle()


def with_groups(rig):
    """Group ``a`` is at 1, in 0..4, with a server group. Group ``b`` is fixed at 1."""
    rig.cluster.create_group("a", 1, 0, 4, **SERVER_GROUP).finish()
    rig.cluster.create_group("b", 1).finish()
    rig.settle()


def asleep(rig):
    rig.cluster.hibernate().finish()
    rig.settle()


def with_zones(rig):
    rig.cloud.zones = ZONES


def spread(rig):
    """The default worker is at 2, in 1..5, over two zones, each with a fallback flavor.

    Group ``a`` has one placement, and is at 1 in 0..4. Group ``b`` is fixed at 2, in two zones.
    """
    own = {"availability_zones": "az1 az2", "fallback_flavors": "m1.large"}
    rig.cluster.create(2, **AUTOSCALED, **own).finish()
    rig.settle()
    rig.cluster.create_group("a", 1, 0, 4).finish()
    rig.cluster.create_group("b", 2, availability_zones="az2 az3").finish()
    rig.settle()


def mixed(rig):
    """After ``spread``: the autoscaler picks the default worker's flavor from three."""
    rig.cluster.label(fallback_flavors="none", autoscaler_flavors="c1.*").finish()
    rig.settle()


def in_three_zones(rig):
    """The default worker is fixed at 3, one in each zone."""
    rig.cluster.create(3, availability_zones=" ".join(ZONES)).finish()
    rig.settle()


IN_THREE_ZONES = (with_zones, in_three_zones)
ZONED, SPREAD = (with_zones,), (with_zones, spread)
MIXED = (*SPREAD, mixed)
NOTHING, BARE, CREATED, GROUPS = (), (bare,), (created,), (created, with_groups)
ASLEEP = (*GROUPS, asleep)
BACKED_UP = (created, with_snapshots)
