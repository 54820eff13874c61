"""OS::Nova::Server. Its ports and volumes are made by us, so that each has a marker."""

import json
import shlex
from typing import Any

from stoker.base.values import NETWORK_OF_SUBNET, UNKNOWN, Json, Named, is_known, present, shaping
from stoker.drivers.hot_type import (
    Computed,
    Expansion,
    Extra,
    FromStack,
    ResourceType,
    StackView,
    same,
    with_name,
)
from stoker.schema.properties import (
    ADDRESS,
    FLAG,
    TEXT,
    TEXTS,
    WHOLE,
    Prop,
    PropertyError,
    Schema,
    Unsupported,
    mapping,
    one_of,
    text_mapping,
)
from stoker.services.cinder.volume import SIZE
from stoker.services.heat import mime
from stoker.services.heat.software import config_text, parts_in
from stoker.services.neutron.port import PORT_EXTRAS, finish_port

_NETWORK: Schema = {
    "network": Prop(names="network", old_name="uuid"),
    "subnet": Prop(names="subnet"),
    "port": Prop(names="port"),
    "fixed_ip": ADDRESS,
    "port_extra_properties": Prop(keys=PORT_EXTRAS),
    "allocate_network": one_of("none", "auto"),
    "floating_ip": Prop(names="floating ip"),
    "tag": TEXT,
}
_POLICIES = {
    "imageRef": "image_update_policy",
    "flavorRef": "flavor_update_policy",
    "user_data": "user_data_update_policy",
}
_OLD_DEVICE: Schema = {
    "device_name": TEXT,
    "volume_id": Prop(names="volume"),
    "snapshot_id": Prop(names="snapshot"),
    "volume_size": SIZE,
    "delete_on_termination": FLAG,
}
_DEVICE: Schema = {
    **_OLD_DEVICE,
    "image": Prop(names="image", old_name="image_id"),
    "volume_type": Prop(names="volume type"),
    "boot_index": WHOLE,
    "device_type": one_of("cdrom", "disk"),
    "disk_bus": TEXT,
    "swap_size": SIZE,
    "ephemeral_size": SIZE,
    "ephemeral_format": TEXT,
}


def _port(index: int, network: Json, groups: object, expansion: Expansion) -> object:
    if "port" in network:
        if groups or network.keys() & {"fixed_ip", "port_extra_properties"}:
            message = "takes no fixed_ip, extra properties or security_groups: set them on the port"
            raise PropertyError(["networks", index, "port"], message)
        return network["port"]
    subnet = network.get("subnet")
    if not subnet and "network" not in network:
        raise PropertyError(["networks", index], "needs a network, a subnet or a port")
    of_subnet = Named(NETWORK_OF_SUBNET, subnet.name) if isinstance(subnet, Named) else UNKNOWN
    address = present({"subnet_id": subnet, "ip_address": network.get("fixed_ip")})
    port = {
        **shaping(network.get("port_extra_properties", {})),
        "name": f"{expansion.here.default_name}-port-{index}",
        "network_id": network.get("network", of_subnet),
        "fixed_ips": [address] if address else [],
        "security_groups": groups or None,
    }
    return expansion.add(f"port-{index}", "port", finish_port(present(port), expansion))


def _device(index: int, device: Json, expansion: Expansion) -> Json:
    common = {
        key: device[key] for key in ("device_name", "device_type", "disk_bus") if key in device
    }
    sources = device.keys() & {"volume_id", "snapshot_id", "image", "swap_size", "ephemeral_size"}
    if len(sources) != 1:
        message = "needs just one of volume_id, snapshot_id, image, swap_size and ephemeral_size"
        raise PropertyError(["block_device_mapping_v2", index], message)
    if size := device.get("swap_size") or device.get("ephemeral_size"):
        style = "swap" if "swap_size" in device else device.get("ephemeral_format")
        local = {"source_type": "blank", "destination_type": "local", "boot_index": -1}
        return common | local | present({"volume_size": size, "guest_format": style})
    volume = device.get("volume_id")
    if not volume:
        if "image" in device and "volume_size" not in device:
            raise PropertyError(["block_device_mapping_v2", index, "volume_size"], "is required")
        fields = {
            "name": f"{expansion.here.default_name}-volume-{index}",
            "size": device.get("volume_size"),
            "imageRef": device.get("image"),
            "snapshot_id": device.get("snapshot_id"),
            "volume_type": device.get("volume_type"),
        }
        retain = shaping(device.get("delete_on_termination")) is False
        volume = expansion.add(f"volume-{index}", "volume", present(fields), retain=retain)
    # Nova is never told to delete a volume: a replacement of the server would take it along.
    kind = {"source_type": "volume", "destination_type": "volume", "delete_on_termination": False}
    return common | kind | {"uuid": volume, "boot_index": device.get("boot_index", 0)}


def _collector(here: StackView) -> Json:
    """The settings with which the server's agent finds its deployments."""
    return {"collectors": ["request", "local"], "request": {"metadata_url": here.address}}


def _user_data(fields: Json, expansion: Expansion) -> Any:
    """The user's own, with a part before it for each thing that the server has to be told."""
    text = config_text(fields.pop("user_data", None), expansion, "user_data")
    style, user = fields.pop("user_data_format"), fields.pop("admin_user", None)
    if not is_known([text, style, user]):
        return UNKNOWN
    parts = []
    if user and style == "RAW":
        expansion.here.warn(PropertyError(["admin_user"], "has no effect on user data that is RAW"))
    elif user:
        parts.append(mime.Part(f"#cloud-config\nuser: {json.dumps(user)}\n", "cloud-config"))
    if style == "SOFTWARE_CONFIG" and expansion.here.listens:
        settings = json.dumps({"os-collect-config": _collector(expansion.here), "deployments": []})
        script = (
            "#!/bin/sh\numask 077\nmkdir -p /var/lib/heat-cfntools\n"
            f"printf %s {shlex.quote(settings)} > /var/lib/heat-cfntools/cfn-init-data\n"
        )
        parts.append(mime.Part(script, "cloud-boothook"))
    if not parts:
        return text or None
    if text:
        parts += parts_in(text, "user_data") or [mime.Part(text)]
    return mime.combine(parts)


def _server(fields: Json, expansion: Expansion) -> Json:
    fields.pop("software_config_transport", None)
    fields |= present({"user_data": _user_data(fields, expansion)})
    policies = {name: shaping(fields.pop(key)) for name, key in _POLICIES.items() if key in fields}
    fields |= {"policies": policies} if policies else {}
    if isinstance(hints := fields.get("os:scheduler_hints"), dict):
        fields["os:scheduler_hints"] = {k: v for k, v in hints.items() if v not in (None, "")}
    networks = [shaping(network) for network in shaping(fields.pop("networks", []))]
    allocation = next((n["allocate_network"] for n in networks if "allocate_network" in n), None)
    if allocation and networks != [{"allocate_network": allocation}]:
        raise PropertyError(["networks"], "can hold nothing else beside allocate_network")
    if allocation or not networks:
        fields["networks"] = allocation or "auto"
    else:
        groups = fields.pop("security_groups", None)
        fields["ports"] = [
            _port(n, network, groups, expansion) for n, network in enumerate(networks)
        ]
        for index, (network, port) in enumerate(zip(networks, fields["ports"], strict=True)):
            if "tag" in network:
                fields.setdefault("port_tags", []).append({"port": port, "tag": network["tag"]})
            if "floating_ip" in network:
                ends = {"floatingip_id": network["floating_ip"], "port_id": port}
                expansion.add(f"floating-ip-{index}", "floating ip association", ends)
    devices = [shaping(device) for device in shaping(fields.pop("block_device_mapping_v2", []))]
    for device in map(shaping, shaping(fields.pop("block_device_mapping", []))):
        boots = str(shaping(device.get("device_name"))).removeprefix("/dev/") in ("vda", "sda")
        devices.append(device | {"boot_index": 0 if boots else -1})
    if devices:
        fields["block_device_mapping_v2"] = [
            _device(n, d, expansion) for n, d in enumerate(devices)
        ]
    order = (each["boot_index"] for each in fields.get("block_device_mapping_v2", []))
    if "imageRef" not in fields and not any(index == 0 or not is_known(index) for index in order):
        raise PropertyError(["image"], "is required, unless the server boots from a volume")
    return with_name(fields, expansion)


def _addresses(by_network: Json, port_details: list[Json] | None) -> Json:
    """Under each network's name, and again under its id."""
    ports = {port["mac_address"]: port for port in port_details or []}
    found: Json = {}
    for name, addresses in by_network.items():
        for address in addresses:
            port = ports.get(address.get("OS-EXT-IPS-MAC:mac_addr"), {})
            for key in filter(None, (name, port.get("network_id"))):
                found.setdefault(key, []).append(address | {"port": port.get("id")})
    return found


def _networks(by_network: Json, port_details: list[Json] | None) -> Json:
    addresses = _addresses(by_network, port_details)
    return {key: [each["addr"] for each in found] for key, found in addresses.items()}


def _first_address(by_network: Json) -> str:
    return next((each["addr"] for found in by_network.values() for each in found), "")


SERVER_TYPE = ResourceType(
    "OS::Nova::Server",
    {
        "name": TEXT,
        "image": Prop(api="imageRef", names="image"),
        "flavor": Prop(api="flavorRef", names="flavor", required=True),
        "key_name": Prop(names="key pair"),
        "availability_zone": TEXT,
        "networks": Prop(items=Prop(keys=_NETWORK)),
        "security_groups": Prop(items=Prop(names="security group")),
        "block_device_mapping": Prop(items=Prop(keys=_OLD_DEVICE)),
        "block_device_mapping_v2": Prop(items=Prop(keys=_DEVICE)),
        "metadata": Prop(text_mapping),
        "tags": TEXTS,
        "user_data": TEXT,
        "user_data_format": one_of(
            "HEAT_CFNTOOLS", "RAW", "SOFTWARE_CONFIG", default="HEAT_CFNTOOLS"
        ),
        "config_drive": FLAG,
        "diskConfig": one_of("AUTO", "MANUAL", api="OS-DCF:diskConfig"),
        "scheduler_hints": Prop(mapping, api="os:scheduler_hints"),
        "user_data_update_policy": one_of("REPLACE", "IGNORE", "REBUILD"),
        "flavor_update_policy": one_of("RESIZE", "REPLACE"),
        "image_update_policy": one_of("REBUILD", "REPLACE", "REBUILD_PRESERVE_EPHEMERAL"),
        "admin_user": TEXT,
        "admin_pass": Prop(api="adminPass"),
        # Each comes down to a signed URL that the server polls.
        "software_config_transport": one_of(
            "POLL_SERVER_CFN", "POLL_SERVER_HEAT", "POLL_TEMP_URL", "ZAQAR_MESSAGE"
        ),
        "personality": Unsupported("Nova no longer injects files; use user_data"),
        "reservation_id": Unsupported("Nova takes none; for a lease, use scheduler_hints"),
        "deployment_swift_data": Unsupported("deployments do not go through Swift"),
    },
    {
        **same("name", "accessIPv4", "accessIPv6", "tags"),
        "instance_name": "OS-EXT-SRV-ATTR:instance_name",
        "addresses": Computed(_addresses, ("addresses", "port_details")),
        "networks": Computed(_networks, ("addresses", "port_details")),
        "first_address": Computed(_first_address, ("addresses",)),
        "console_urls": Extra(),
        "os_collect_config": FromStack(_collector),
    },
    _server,
    can_snapshot=True,
    can_be_external=True,
    words={"ports": "networks", "port_tags": "networks", "preserve_ephemeral": "image"}
    | dict.fromkeys(("confirmResize", "revertResize"), "flavor"),
)
