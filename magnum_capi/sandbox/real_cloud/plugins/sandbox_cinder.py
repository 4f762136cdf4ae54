"""Cinder's own fake driver, with room, and with no need of root."""

from typing import Any

from cinder.tests import fake_driver


class Driver(fake_driver.FakeLoggingVolumeDriver):
    def clone_image(self, *arguments: object) -> tuple[None, bool]:
        """Else Cinder would attach the volume through sudo, to copy the image onto it."""
        return None, True

    def get_volume_stats(self, refresh: bool = False) -> dict[str, Any]:
        return {
            "volume_backend_name": "fake",
            "vendor_name": "sandbox",
            "driver_version": "1",
            "storage_protocol": "iSCSI",
            "total_capacity_gb": 1_000_000,
            "free_capacity_gb": 1_000_000,
            "reserved_percentage": 0,
        }
