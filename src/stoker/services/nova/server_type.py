"""OS::Nova::Server: its properties and attributes, and how they become the driver's fields."""

import json
import shlex
from functools import partial
from typing import Any

from stoker.base.values import UNKNOWN, Json, is_known, present, shaping
from stoker.drivers.hot_type import (
    Computed,
    Expansion,
    Extra,
    FromStack,
    ResourceType,
    same,
    with_name,
)
from stoker.schema import coerce
from stoker.schema.properties import (
    TEXT,
    Prop,
    PropertyError,
    Schema,
    Unsupported,
    formatted,
    mapping,
    one_of,
    text_mapping,
)
from stoker.schema.samples import example_of
from stoker.services.cinder.volume import size_property
from stoker.services.heat import mime
from stoker.services.heat.software import collector, config_text, parts_in
from stoker.services.neutron.port import PORT_EXTRAS, finish_port
from stoker.services.nova.server_parts import DEVICES, Disk, Interface, add_parts

_NETWORK: Schema = {
    "network": Prop(names="network", old_name="uuid", doc="The network to create a port on."),
    "subnet": Prop(names="subnet", doc="The subnet that the port gets its address from."),
    "port": Prop(names="port", doc="An existing port to use."),
    "fixed_ip": formatted("ip_addr", samples=["10.1.0.20", "10.1.0.21"], doc="The port's address."),
    "port_extra_properties": Prop(keys=PORT_EXTRAS, doc="More properties of the port."),
    "allocate_network": one_of(
        "none",
        "auto",
        samples=["none"],
        sampled_with={"subnet": None},
        doc="No network, or one that Nova picks. A change replaces the server.",
    ),
    "floating_ip": Prop(
        names="floating ip",
        doc="A floating IP to point at the port.",
        samples=[example_of("floating ip", depends_on=[example_of("router interface")])],
    ),
    "tag": Prop(doc="A device tag for the guest. Changing a port's tag replaces the server."),
}
_SENT_AS_GIVEN = ("device_name", "device_type", "disk_bus")
_POLICIES = {
    "imageRef": "image_update_policy",
    "flavorRef": "flavor_update_policy",
    "user_data": "user_data_update_policy",
}
_NO_NEW_VOLUME = {"image": None, "volume_size": None}
_NO_LOCAL_DISKS = "the lab's flavors have no room for local disks"
_OLD_DEVICE: Schema = {
    "device_name": Prop(doc="The device name to ask for. The hypervisor may choose another."),
    "volume_id": Prop(
        names="volume",
        sampled_with=_NO_NEW_VOLUME,
        doc="An existing volume to use. It is never deleted.",
    ),
    "snapshot_id": Prop(
        names="snapshot",
        untested="no type creates a snapshot",
        doc="A snapshot to create a volume from.",
    ),
    "volume_size": size_property("The size of the new volume, in GB."),
    "delete_on_termination": Prop(
        coerce.boolean,
        doc="If false, the new volume stays when this item or the server goes.",
        samples=[True],  # With false, each replacement leaves a volume on purpose.
    ),
}
_DEVICE: Schema = {
    **_OLD_DEVICE,
    "image": Prop(names="image", old_name="image_id", doc="An image to create a volume from."),
    "volume_type": Prop(
        names="volume type",
        samples=["multiattach", "__DEFAULT__"],
        doc="The type of the new volume.",
    ),
    "boot_index": Prop(
        coerce.integer, doc="Its place in the boot order: 0 by default, and -1 for a data volume."
    ),
    "device_type": one_of("cdrom", "disk", doc="What the guest sees it as."),
    "disk_bus": Prop(doc="The bus that it is on, such as `virtio` or `scsi`."),
    "swap_size": size_property("The size of a local swap disk, in MB.", untested=_NO_LOCAL_DISKS),
    "ephemeral_size": size_property(
        "The size of a blank local disk, in GB.", untested=_NO_LOCAL_DISKS
    ),
    "ephemeral_format": Prop(doc="The file system of that disk."),
}


def _interface(index: int, network: Json, groups: Any) -> Interface:
    if "port" in network:
        if groups or network.keys() & {"fixed_ip", "port_extra_properties"}:
            message = "takes no fixed_ip, extra properties or security_groups: set them on the port"
            raise PropertyError(["networks", index, "port"], message)
    elif not network.keys() & {"network", "subnet"}:
        raise PropertyError(["networks", index], "needs a network, a subnet or a port")
    given = dict(network)
    extras = shaping(given.pop("port_extra_properties", {}))
    return Interface(**given, port_fields=extras | {"security_groups": groups or None})


def _interfaces(fields: Json) -> list[Interface]:
    """If there are none, it sets the field `networks` to what Nova is to do instead."""
    networks = [shaping(network) for network in shaping(fields.pop("networks", []))]
    allocation = next((n["allocate_network"] for n in networks if "allocate_network" in n), None)
    if allocation and networks != [{"allocate_network": allocation}]:
        raise PropertyError(["networks"], "can hold nothing else beside allocate_network")
    if allocation or not networks:
        fields["networks"] = allocation or "auto"
        return []
    groups = fields.pop("security_groups", None)
    return [_interface(n, network, groups) for n, network in enumerate(networks)]


def _disk(prop: str, index: int, device: Json) -> Disk:
    mapping: Json = {k: v for k, v in device.items() if k in _SENT_AS_GIVEN}
    sources = device.keys() & {"volume_id", "snapshot_id", "image", "swap_size", "ephemeral_size"}
    if len(sources) != 1:
        message = "needs just one of volume_id, snapshot_id, image, swap_size and ephemeral_size"
        raise PropertyError([prop, index], message)
    if size := device.get("swap_size") or device.get("ephemeral_size"):
        style = "swap" if "swap_size" in device else device.get("ephemeral_format")
        mapping |= {"source_type": "blank", "destination_type": "local", "boot_index": -1}
        return Disk(mapping | present({"volume_size": size, "guest_format": style}))
    mapping["boot_index"] = device.get("boot_index", 0)
    if "volume_id" in device:
        return Disk(mapping, device["volume_id"])
    if "image" in device and "volume_size" not in device:
        raise PropertyError([prop, index, "volume_size"], "is required")
    fields = {
        "size": device.get("volume_size"),
        "imageRef": device.get("image"),
        "snapshot_id": device.get("snapshot_id"),
        "volume_type": device.get("volume_type"),
    }
    retain = shaping(device.get("delete_on_termination")) is False
    return Disk(mapping, volume_fields=fields, retain=retain, prop=prop)


def _disks(fields: Json) -> list[Disk]:
    disks = [_disk(DEVICES, n, shaping(d)) for n, d in enumerate(shaping(fields.pop(DEVICES, [])))]
    for n, device in enumerate(map(shaping, shaping(fields.pop("block_device_mapping", [])))):
        boots = str(shaping(device.get("device_name"))).removeprefix("/dev/") in ("vda", "sda")
        disks.append(_disk("block_device_mapping", n, device | {"boot_index": 0 if boots else -1}))
    return disks


def _user_data(fields: Json, expansion: Expansion) -> Any:
    """The user's data, after parts that set the admin user and the deployments' URL."""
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
        settings = json.dumps({"os-collect-config": collector(expansion.here), "deployments": []})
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
    interfaces, disks = _interfaces(fields), _disks(fields)
    order = (disk.mapping["boot_index"] for disk in disks)
    if "imageRef" not in fields and not any(index == 0 or not is_known(index) for index in order):
        raise PropertyError(["image"], "is required, unless the server boots from a volume")
    finish = partial(finish_port, expansion=expansion)
    name = expansion.here.default_name
    return add_parts(
        with_name(fields, expansion), name, interfaces, disks, expansion.helpers, finish
    )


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


_DEVICE_CHANGE = "in place for data volumes; any other disk replaces"
_AS_USER_DATA = "replaces, or as `user_data_update_policy` says"
_ON_SUBNET = {"subnet": example_of("subnet")}
_ON_OTHER = {"subnet": example_of("subnet", cidr="10.77.0.0/24")}
_DATA_DISK = {"image": "cirros", "volume_size": 1, "boot_index": -1}

SERVER_TYPE = ResourceType(
    "OS::Nova::Server",
    {
        "name": Prop(doc="Its name."),
        "image": Prop(
            api="imageRef",
            names="image",
            doc="The image to boot from.",
            on_change="erases, or as `image_update_policy` says",
            samples=["ubuntu", "cirros"],
        ),
        "flavor": Prop(
            api="flavorRef",
            names="flavor",
            required=True,
            doc="Its size.",
            on_change="in place with a reboot, or as `flavor_update_policy` says",
            samples=["m1.small"],
        ),
        "key_name": Prop(
            names="key pair",
            fixed=True,
            samples=[example_of("key pair", name=name) for name in "ab"],
            doc="The key pair to log in with.",
        ),
        "availability_zone": Prop(fixed=True, samples=["nova"], doc="Its zone."),
        "networks": Prop(
            items=Prop(keys=_NETWORK),
            on_change="in place",
            samples=[[_ON_SUBNET, _ON_OTHER], [{"port": example_of("port")}]],
            doc="Its interfaces. By default Nova picks a network.",
        ),
        "security_groups": Prop(
            items=Prop(names="security group"),
            doc="The groups of the ports that are created for it.",
        ),
        "block_device_mapping": Prop(
            items=Prop(keys=_OLD_DEVICE),
            on_change=_DEVICE_CHANGE,
            samples=[
                [{"device_name": f"vd{x}", "volume_id": example_of("volume", name=x)} for x in "bc"]
            ],
            doc="Its volumes, in the older form. It boots from the one named `vda` or `sda`.",
        ),
        "block_device_mapping_v2": Prop(
            items=Prop(keys=_DEVICE),
            doc="Its disks.",
            on_change=_DEVICE_CHANGE,
            samples=[
                [_DATA_DISK, _DATA_DISK | {"volume_size": 2}],
                [_DATA_DISK | {"disk_bus": "scsi"}],
            ],
        ),
        "metadata": Prop(text_mapping, unset={}, doc="Keys and values that the guest can read."),
        "tags": Prop(items=TEXT, unset=[], doc="Its tags."),
        "user_data": Prop(
            doc="Data for cloud-init, or a software config.", on_change=_AS_USER_DATA
        ),
        "user_data_format": one_of(
            "HEAT_CFNTOOLS",
            "RAW",
            "SOFTWARE_CONFIG",
            default="HEAT_CFNTOOLS",
            on_change=_AS_USER_DATA,
            doc="`SOFTWARE_CONFIG` adds the settings with which the guest finds its deployments.",
        ),
        "config_drive": Prop(
            coerce.boolean, fixed=True, doc="Whether the guest gets its metadata on a disk."
        ),
        "diskConfig": one_of(
            "AUTO",
            "MANUAL",
            api="OS-DCF:diskConfig",
            fixed=True,
            doc="Whether Nova grows the root partition to fill the disk.",
        ),
        "scheduler_hints": Prop(
            mapping,
            api="os:scheduler_hints",
            fixed=True,
            samples=[{"group": example_of("server group", name=name)} for name in "ab"],
            doc="Hints for Nova's scheduler, such as `group` or `reservation`.",
        ),
        "user_data_update_policy": one_of(
            "REPLACE", "IGNORE", "REBUILD", doc="What new user data does: by default `REPLACE`."
        ),
        "flavor_update_policy": one_of(
            "RESIZE", "REPLACE", doc="What a new flavor does: by default `RESIZE`."
        ),
        "image_update_policy": one_of(
            "REBUILD",
            "REPLACE",
            "REBUILD_PRESERVE_EPHEMERAL",
            doc="What a new image does: by default `REBUILD`, which erases the root disk.",
        ),
        "admin_user": Prop(
            doc="The name of the user that cloud-init creates.", on_change=_AS_USER_DATA
        ),
        "admin_pass": Prop(api="adminPass", doc="The administrator's password."),
        "software_config_transport": one_of(
            "POLL_SERVER_CFN",
            "POLL_SERVER_HEAT",
            "POLL_TEMP_URL",
            "ZAQAR_MESSAGE",
            doc="It has no effect: the guest always polls a signed URL.",
        ),
        "personality": Unsupported("Nova no longer injects files; use user_data"),
        "reservation_id": Unsupported("Nova takes none; for a lease, use scheduler_hints"),
        "deployment_swift_data": Unsupported("deployments do not go through Swift"),
    },
    {
        **same("name", "accessIPv4", "accessIPv6", "tags"),
        "instance_name": "OS-EXT-SRV-ATTR:instance_name",
        "addresses": Computed(_addresses, ("addresses", "port_details"), "fixed_ips"),
        "networks": Computed(_networks, ("addresses", "port_details"), "fixed_ips"),
        "first_address": Computed(_first_address, ("addresses",), "fixed_ips"),
        "console_urls": Extra(),
        "os_collect_config": FromStack(collector),
    },
    _server,
    doc="A server, with the ports and volumes that it asks for.",
    example={
        "image": "cirros",
        "flavor": "m1.tiny",
        "networks": [_ON_SUBNET],
    },
    attribute_docs={
        "addresses": "Its addresses with their ports, by each network's name and id.",
        "networks": "Its addresses as strings, by each network's name and id.",
        "first_address": "The first of its addresses.",
        "console_urls": "A URL for each type of console that the cloud offers.",
        "os_collect_config": "The settings with which the guest finds its deployments.",
    },
    can_snapshot=True,
    can_be_external=True,
    words={
        "ports": "networks",
        "port_tags": "networks",
        "preserve_ephemeral": "image",
        "image_after": "image",
    }
    | dict.fromkeys(("confirmResize", "revertResize"), "flavor"),
)
