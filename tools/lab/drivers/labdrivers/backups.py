"""Cinder's backup service with no disks. As a real one does, it restores a volume's metadata."""

import pathlib

from cinder import exception
from cinder.backup import driver, manager
from cinder.volume import volume_utils
from oslo_config import cfg

from labdrivers.faults import fails

# To find its connector's properties, it would run privileged commands.
volume_utils.brick_get_connector_properties = lambda *args, **kwargs: {}


class Manager(manager.BackupManager):
    def _attach_device(self, *args, **kwargs):
        return {"device": {"path": None}}

    def _detach_device(self, *args, **kwargs):
        return None


class Backups(driver.BackupDriver):
    def _file(self, backup):
        return pathlib.Path(cfg.CONF.state_path) / f"backup-{backup.id}.json"

    def backup(self, backup, volume_file, backup_metadata=False):
        metadata = self.db.volume_metadata_get(self.context, backup.volume_id)
        if fails("backup", backup.volume_id, metadata):
            raise exception.BackupDriverException(reason="the back end failed")
        self._file(backup).write_text(self.get_metadata(backup.volume_id))

    def restore(self, backup, volume_id, volume_file, volume_is_new):
        self.put_metadata(volume_id, self._file(backup).read_text())

    def delete_backup(self, backup):
        self._file(backup).unlink(missing_ok=True)
