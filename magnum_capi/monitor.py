"""Magnum's health monitor: the only call that a settled cluster ever gets."""

from typing import Any

from magnum.conductor import monitors

from magnum_capi import logs
from magnum_capi.engine import polls


class Monitor(monitors.MonitorBase):
    def __init__(self, context: Any, cluster: Any) -> None:
        super().__init__(context, cluster)
        self.data: dict[str, Any] = {}

    @property
    def metrics_spec(self) -> dict[str, Any]:
        return {}

    def pull_data(self) -> None:
        """Magnum requires this, and never calls it."""

    def poll_health_status(self) -> None:
        logs.tag(self.context, self.cluster.uuid)
        if health := polls.poll_health(self.context, self.cluster.uuid):
            self.data = {"health_status": health.status, "health_status_reason": health.reasons}
