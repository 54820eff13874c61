"""OS::Cinder:: types."""

import json
from typing import Any

from stoker.hot import coerce
from stoker.stacks.schema import (
    TEXT,
    Computed,
    Prop,
    PropertyError,
    ResourceType,
    Site,
    mapping,
    same,
    unsupported,
)
from stoker.values import UNKNOWN, Json, is_known

SIZE = Prop(coerce.integer, bounds=(1, 2**31 - 1))


def metadata(value: Any) -> Json:
    """Nova and Cinder take only strings."""
    return {
        key: part if isinstance(part, str) else json.dumps(part) if is_known(part) else UNKNOWN
        for key, part in mapping(value).items()
    }


def _volume(fields: Json, site: Site) -> Json:
    if not fields.keys() & {"size", "snapshot_id", "source_volid"}:
        raise PropertyError(["size"], "is required, unless there is a snapshot_id or source_volid")
    return {"name": site.default_name} | fields


TYPES = [
    ResourceType(
        "OS::Cinder::Volume",
        "volume",
        {
            "name": TEXT,
            "description": TEXT,
            "size": SIZE,
            "availability_zone": TEXT,
            "volume_type": TEXT,
            "metadata": Prop(metadata),
            "image": Prop(api="imageRef", names="image", old_name="imageRef"),
            "snapshot_id": Prop(names="snapshot"),
            "source_volid": Prop(names="volume"),
            "scheduler_hints": Prop(mapping, api="OS-SCH-HNT:scheduler_hints"),
            **unsupported("backup_id", "read_only", "multiattach"),
        },
        {
            **same("availability_zone", "snapshot_id", "volume_type", "source_volid", "status"),
            **same("created_at", "bootable", "multiattach"),
            "display_name": "name",
            "display_description": "description",
            "metadata_values": "metadata",
            "attachments_list": "attachments",
            # Heat gives these as strings.
            "size": Computed(str, ("size",)),
            "encrypted": Computed(str, ("encrypted",)),
            "metadata": Computed(json.dumps, ("metadata",)),
        },
        _volume,
    ),
    ResourceType(
        "OS::Cinder::VolumeAttachment",
        "volume attachment",
        {
            "instance_uuid": Prop(api="server_id", names="server", required=True),
            "volume_id": Prop(names="volume", required=True),
            "mountpoint": Prop(api="device"),
        },
    ),
]
