"""OS::Cinder:: types."""

import json

from stoker.hot.properties import (
    FLAG,
    TEXT,
    Prop,
    PropertyError,
    Unsupported,
    between,
    mapping,
    text_mapping,
)
from stoker.stacks.schema import Computed, ResourceType, Site, with_name
from stoker.values import Json

SIZE = between(1, 2**31 - 1)
_AS_STRINGS = (
    *("availability_zone", "size", "snapshot_id", "volume_type", "source_volid", "status"),
    *("created_at", "bootable", "encrypted", "attachments", "multiattach"),
)


def _volume(fields: Json, site: Site) -> Json:
    if not fields.keys() & {"size", "snapshot_id", "source_volid", "backup_id"}:
        raise PropertyError(
            ["size"], "is required, unless there is a snapshot, volume or backup to copy"
        )
    sources = sorted(fields.keys() & {"imageRef", "snapshot_id", "source_volid", "backup_id"})
    if len(sources) > 1:
        named = " and ".join(sources).replace("imageRef", "image")
        raise PropertyError([], f"can hold only one of {named}")
    return with_name(fields, site)


TYPES = [
    ResourceType(
        "OS::Cinder::Volume",
        "volume",
        {
            "name": TEXT,
            "description": TEXT,
            "size": SIZE,
            "availability_zone": TEXT,
            "volume_type": Prop(names="volume type"),
            "metadata": Prop(text_mapping),
            "image": Prop(api="imageRef", names="image", old_name="imageRef"),
            "snapshot_id": Prop(names="snapshot"),
            "source_volid": Prop(names="volume"),
            "scheduler_hints": Prop(mapping, api="OS-SCH-HNT:scheduler_hints"),
            "backup_id": Prop(names="backup"),
            "read_only": FLAG,
            "multiattach": Unsupported("Cinder now takes that from the volume's type"),
        },
        {
            "display_name": "name",
            "display_description": "description",
            "metadata_values": "metadata",
            "attachments_list": "attachments",
            # Heat gives these as strings.
            **{name: Computed(str, (name,)) for name in _AS_STRINGS},
            "metadata": Computed(json.dumps, ("metadata",)),
        },
        _volume,
        can_snapshot=True,
        can_be_external=True,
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
