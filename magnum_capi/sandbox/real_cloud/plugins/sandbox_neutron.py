"""Stands in for Neutron's agents: every port binds, and a floating IP follows its port."""

from typing import Any

from neutron_lib.callbacks import events, registry, resources
from neutron_lib.plugins import directory
from neutron_lib.plugins.ml2 import api


class Mechanism(api.MechanismDriver):
    def initialize(self) -> None:
        for event in events.AFTER_CREATE, events.AFTER_UPDATE:
            registry.subscribe(_follow_port, resources.FLOATING_IP, event)

    def bind_port(self, context: Any) -> None:
        segment = context.segments_to_bind[0][api.ID]
        context.set_binding(segment, "ovs", {"port_filter": True}, status="ACTIVE")


def _follow_port(resource: str, event: str, trigger: object, payload: Any) -> None:
    address = payload.latest_state
    status = "ACTIVE" if address["port_id"] else "DOWN"
    routers = directory.get_plugin("L3_ROUTER_NAT")
    routers.update_floatingip_status(payload.context.elevated(), address["id"], status)
