"""A storage back end with no disks, whose faults are set through volume metadata."""

import collections
import time

from cinder import exception
from cinder.volume import driver


class Storage(driver.VolumeDriver):
    VERSION = "1"

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self._failures = collections.Counter()

    def _perform(self, step, volume):
        time.sleep(float(volume.metadata.get(f"lab_slow_{step}", 0)))
        if self._failures[volume.id, step] < int(volume.metadata.get(f"lab_fail_{step}", 0)):
            self._failures[volume.id, step] += 1
            raise exception.VolumeBackendAPIException(data=f"back end failed to {step}")

    def create_volume(self, volume):
        self._perform("create", volume)

    def delete_volume(self, volume):
        self._perform("delete", volume)

    def initialize_connection(self, volume, connector, **kwargs):
        return {"driver_volume_type": "iscsi", "data": {"volume_id": volume.id}}

    def clone_image(self, *args, **kwargs):
        return {}, True

    def _nothing(self, *args, **kwargs):
        return None

    check_for_setup_error = create_snapshot = delete_snapshot = extend_volume = _nothing
    create_volume_from_snapshot = create_cloned_volume = terminate_connection = _nothing
    ensure_export = create_export = remove_export = _nothing

    def get_volume_stats(self, refresh=False):
        return {
            "volume_backend_name": "lab",
            "vendor_name": "lab",
            "driver_version": "1",
            "storage_protocol": "iSCSI",
            "total_capacity_gb": 10**7,
            "free_capacity_gb": 10**7,
            "reserved_percentage": 0,
            "multiattach": True,
        }
