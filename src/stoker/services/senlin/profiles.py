"""What a cluster's nodes are made from."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stoker.base.values import Json
from stoker.hot.bundle import Bundle
from stoker.hot.files import Files
from stoker.schema.properties import (
    ADDRESS,
    FLAG,
    MAPPING,
    TEXT,
    WHOLE,
    Prop,
    PropertyError,
    Schema,
    Unsupported,
    anything,
    at_least,
    mapping,
    one_of,
    text_mapping,
)
from stoker.services.senlin.document import Family, SpecType

SERVER, STACK = "os.nova.server", "os.heat.stack"

_CONTEXT = Unsupported("a cluster lives in the project and region of its credentials")
_GROUPS = Prop(items=Prop(names="security group"))
_NETWORK: Schema = {
    "network": Prop(names="network"),
    "subnet": Prop(names="subnet"),
    "port": Prop(names="port"),
    "fixed_ip": ADDRESS,
    "security_groups": _GROUPS,
    "floating_network": Prop(names="network"),
    "floating_ip": Prop(names="floating ip"),
    "vnic_type": one_of("normal", "direct", "macvtap", "baremetal", "direct-physical"),
}
_DEVICE: Schema = {
    "uuid": TEXT,
    "source_type": one_of("image", "snapshot", "volume", "blank", required=True),
    "destination_type": one_of("volume", "local", required=True),
    "volume_size": at_least(1),
    "volume_type": Prop(names="volume type"),
    "boot_index": WHOLE,
    "disk_bus": TEXT,
    "device_name": TEXT,
    "device_type": TEXT,
    "guest_format": TEXT,
    "delete_on_termination": FLAG,
}


def _check_network(network: Json) -> str:
    if not network.keys() & {"network", "subnet", "port"}:
        return "needs a network, a subnet or a port"
    if "port" in network and network.keys() & {"fixed_ip", "security_groups", "vnic_type"}:
        return "names a port, so it takes no fixed_ip, security_groups or vnic_type"
    return ""


def _check_device(device: Json) -> str:
    source, is_local = device["source_type"], device["destination_type"] == "local"
    if ("uuid" in device) == (source == "blank"):
        return "takes no uuid" if source == "blank" else f"needs the uuid of its {source}"
    if is_local and source in ("snapshot", "volume"):
        return f"cannot make a local disk from a {source}"
    if "volume_size" not in device and (source == "blank" or (source == "image" and not is_local)):
        return "needs a volume_size"
    return ""


def _check_server(fields: Json) -> Iterator[PropertyError]:
    devices = fields.get("block_device_mapping_v2", [])
    for name, check in (("networks", _check_network), ("block_device_mapping_v2", _check_device)):
        for index, each in enumerate(fields.get(name, [])):
            if problem := check(each):
                yield PropertyError([name, index], problem)
    if "imageRef" not in fields and not any(each.get("boot_index") == 0 for each in devices):
        yield PropertyError(["image"], "is required, unless a block device has boot_index 0")


def _template(value: Any) -> Any:
    return value if isinstance(value, str) else mapping(value)


PROFILES = Family(
    "profile",
    {
        SERVER: SpecType(
            ("1.0",),
            {
                "name": TEXT,
                "flavor": Prop(api="flavorRef", names="flavor", required=True),
                "image": Prop(api="imageRef", names="image"),
                "key_name": Prop(names="key pair"),
                "availability_zone": TEXT,
                "networks": Prop(items=Prop(keys=_NETWORK)),
                "security_groups": _GROUPS,
                "block_device_mapping_v2": Prop(items=Prop(keys=_DEVICE)),
                "metadata": Prop(text_mapping),
                "user_data": TEXT,
                "config_drive": FLAG,
                "admin_pass": Prop(api="adminPass"),
                "auto_disk_config": FLAG,
                "scheduler_hints": Prop(mapping, api="os:scheduler_hints"),
                "personality": Unsupported("Nova no longer injects files; use user_data"),
                "context": _CONTEXT,
            },
            _check_server,
        ),
        STACK: SpecType(
            ("1.0",),
            {
                "name": TEXT,
                "template": Prop(_template, required=True),
                "parameters": MAPPING,
                "environment": Prop(anything),
                "files": Prop(text_mapping),
                "timeout": at_least(1),
                "disable_rollback": FLAG,
                "template_url": Unsupported("only local files are read; use template"),
                "context": _CONTEXT,
            },
        ),
    },
    {"container.dockerinc.docker": "Stoker runs no containers"},
)


def single_things(spec: Json) -> list[tuple[Any, ...]]:
    """The paths of the properties that name something which only one node can hold."""
    fields = PROFILES.fields(spec) if spec["type"] == SERVER else {}
    networks = enumerate(fields.get("networks", []))
    devices = enumerate(fields.get("block_device_mapping_v2", []))
    names = ("port", "fixed_ip", "floating_ip")
    return [
        *(("networks", n, name) for n, each in networks for name in names if name in each),
        *(
            ("block_device_mapping_v2", n, "uuid")
            for n, d in devices
            if d["source_type"] == "volume"
        ),
    ]


def gather_bundle(spec: Json, folder: Path | None) -> Bundle:
    """A stack profile's template with all that it needs. With no folder, no file is read."""
    fields = PROFILES.fields(spec)
    given = dict(fields.get("files", {}))

    def file(value: Any, name: str) -> str:
        """It may be the file's name, or what the file would hold."""
        if isinstance(value, str) and "\n" not in value and not value.startswith("{"):
            return value if value in given or not folder else (folder / value).as_posix()
        given[name] = value if isinstance(value, str) else json.dumps(value)
        return name

    listed = fields.get("environment") or []
    environments = [
        file(each, f"environment-{n}.yaml")
        for n, each in enumerate(listed if isinstance(listed, list) else [listed])
    ]
    root = file(fields["template"], "template.yaml")
    files = Files(given, local=folder is not None)
    return Bundle.read(root, environments, fields.get("parameters", {}), files)
