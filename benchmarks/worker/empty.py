"""A driver that does nothing, whose jobs are therefore Magnum's own share of every job."""

from magnum.conductor import monitors
from magnum.drivers.common import driver


class Monitor(monitors.MonitorBase):
    metrics_spec = pull_data = None

    def poll_health_status(self):
        self.data = {"health_status": "HEALTHY", "health_status_reason": {"api": "ok"}}


class Driver(driver.Driver):
    provides = ()

    def get_monitor(self, context, cluster):
        return Monitor(context, cluster)

    def create_cluster(self, *args):
        """Leaves the rows that Magnum made."""

    create_nodegroup = create_cluster


Driver.__abstractmethods__ = frozenset()
