"""A storage back end with no disks, whose faults are set through volume metadata."""

from cinder import exception
from cinder.volume import driver

from labdrivers.faults import fails


class Storage(driver.VolumeDriver):
    VERSION = "1"

    def _perform(self, step, volume):
        if fails(step, volume.id, volume.metadata):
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
