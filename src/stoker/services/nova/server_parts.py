"""Builds a server's ports and volumes, for stacks and clusters alike.

Stoker creates them itself instead of leaving that to Nova, so that each has a marker and an entry.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stoker.base.values import (
    NETWORK_OF_SUBNET,
    UNKNOWN,
    IdOf,
    Json,
    Named,
    NotKnownYet,
    Unknown,
    leaves,
    present,
)
from stoker.drivers.hot_type import Helper, Helpers
from stoker.drivers.recorded import Fit, Recorded, Slot, assign_slots
from stoker.services.cinder.volume import SERVER_ZONE

DEVICES = "block_device_mapping_v2"
_SOURCES = ("imageRef", "snapshot_id")


@dataclass(frozen=True)
class Interface:
    """An item of `networks`: an existing port, or what to create one from."""

    port: Any = None
    network: Any = None
    subnet: Any = None
    fixed_ip: Any = None
    port_fields: Json = field(default_factory=dict)
    tag: Any = None
    floating_ip: Any = None  # An existing one.
    floating_network: Any = None  # The network to create one on.


@dataclass(frozen=True)
class Disk:
    """An item of a block device mapping: an existing volume, a new one, or a local disk."""

    mapping: Json  # Nova's fields, without those that name a volume.
    volume_id: Any = None
    volume_fields: Json | None = None
    retain: bool = False
    prop: str = DEVICES


def add_parts(
    server: Json,
    name: str,
    interfaces: Sequence[Interface],
    disks: Sequence[Disk],
    helpers: Helpers,
    finish_port: Callable[[Json], Json] = lambda fields: fields,
) -> Json:
    """Ask for the helpers, whose names start with `name`, and give the server's fields."""
    ports = _Ports(helpers, name, interfaces).add(finish_port) if interfaces else {}
    zone = server.get("availability_zone")
    devices = {DEVICES: _Volumes(helpers, name, disks).add(zone)} if disks else {}
    return server | ports | devices


def _slots(
    helpers: Helpers,
    word: str,
    contents: Mapping[int, Any],
    fit: Callable[[int, Recorded], Fit],
    named: Sequence[Any] = (),
) -> dict[int, Slot]:
    """Match the items that need a helper to the existing helpers, by their contents.

    `named` has the existing objects that other items name. A helper among those is let go.
    """
    if word not in helpers.slots:
        recorded = helpers.recorded_as(word)
        names = {each.name for each in named if isinstance(each, Named)}
        let_go = [each for each in recorded if names & {each.id, each.fields.get("name")}]
        helpers.borrowed += [Named(word, each.id) for each in let_go]
        has_choice = recorded and max(len(contents), len({each.name for each in recorded})) > 1
        holes = (x for x in leaves(list(contents.values())) if isinstance(x, Unknown))
        if has_choice and helpers.can_wait and not all(isinstance(x, IdOf) for x in holes):
            raise NotKnownYet
        reserved = [each.name for each in let_go]
        helpers.slots[word] = assign_slots(word, contents, recorded, fit, reserved)
    return helpers.slots[word]


def _server_items(helpers: Helpers, name: str, key: str, helper: Recorded) -> list[Json]:
    """The items of one of the server's recorded lists that refer to a helper."""
    servers = (each for each in helpers.recorded if not each.name)
    return [
        item for each in servers for item in each.fields.get(name, []) if item.get(key) == helper.id
    ]


@dataclass
class _Ports:
    helpers: Helpers
    name: str
    interfaces: Sequence[Interface]

    def add(self, finish: Callable[[Json], Json]) -> Json:
        items = dict(enumerate(self.interfaces))
        contents = {n: [e.network, e.subnet, e.fixed_ip] for n, e in items.items() if not e.port}
        fields = {n: finish(self._fields(n)) for n in contents}
        slots = _slots(
            self.helpers,
            "port",
            contents,
            lambda n, port: self._fit(items[n], fields[n], port),
            [each.port for each in self.interfaces],
        )
        ports = [each.port or self._add_port(slots[n], fields[n]) for n, each in items.items()]
        self._add_floating_ips(ports)
        tags = [{"port": ports[n], "tag": each.tag} for n, each in items.items() if each.tag]
        return {"ports": ports} | ({"port_tags": tags} if tags else {})

    def _fields(self, position: int) -> Json:
        item = self.interfaces[position]
        is_named = isinstance(item.subnet, Named)
        of_subnet = Named(NETWORK_OF_SUBNET, item.subnet.name) if is_named else UNKNOWN
        address = present({"subnet_id": item.subnet, "ip_address": item.fixed_ip})
        own = {
            "name": f"{self.name}-port-{position}",
            "network_id": item.network or of_subnet,
            "fixed_ips": [address] if address else None,
        }
        return present(item.port_fields | own)

    def _fit(self, item: Interface, fields: Json, port: Recorded) -> Fit:
        (address, *_) = port.fields.get("fixed_ips") or [{}]
        is_on_subnet = bool(item.subnet) and port.matches(address.get("subnet_id"), item.subnet)
        tags = [each["tag"] for each in _server_items(self.helpers, "port_tags", "port", port)]
        floating = [e for e in self.helpers.recorded_as("floating-ip") if e.has("port_id", port.id)]
        others = (fields.keys() | port.fields.keys()) - {"name", "network_id", "fixed_ips"}
        return (
            is_on_subnet or port.has("network_id", item.network),
            port.has("fixed_ips", fields.get("fixed_ips")),
            is_on_subnet,
            item.tag in (tags or [None]),
            all(port.has(name, fields.get(name)) for name in others),
            any(_has_ends(each, item) for each in floating) if floating else not _ends(item),
        )

    def _add_port(self, slot: Slot, fields: Json) -> IdOf:
        # Nova deletes a port that it has made as soon as the port leaves its server, so a new
        # server needs a new one. Only the lack of a name shows which adopted ports those are.
        is_novas = bool(
            slot.recorded and slot.recorded.is_adopted and slot.recorded.has("name", "")
        )
        fields = fields | {"name": ""} if is_novas else fields
        return self.helpers.put(
            Helper(slot.name, "port", fields, prop="networks", is_renewed=is_novas)
        )

    def _add_floating_ips(self, ports: Sequence[Any]) -> None:
        items = self.interfaces
        ends = {n: _ends(each) for n, each in enumerate(items) if _ends(each)}

        def fit(n: int, each: Recorded) -> Fit:
            return _has_ends(each, items[n]), each.has("port_id", ports[n])

        for n, slot in _slots(self.helpers, "floating-ip", dict.fromkeys(ends), fit).items():
            kind = "floating ip association" if items[n].floating_ip else "floating ip"
            fields = ends[n] | {"port_id": ports[n]}
            self.helpers.put(Helper(slot.name, kind, fields, prop="networks"))


def _ends(item: Interface) -> Json:
    if item.floating_ip:
        return {"floatingip_id": item.floating_ip}
    return present({"floating_network_id": item.floating_network})


def _has_ends(floating: Recorded, item: Interface) -> bool:
    return any(floating.has(name, value) for name, value in _ends(item).items())


@dataclass
class _Volumes:
    helpers: Helpers
    name: str
    disks: Sequence[Disk]

    def add(self, zone: Any) -> list[Json]:
        contents = {n: d.volume_fields for n, d in enumerate(self.disks) if d.volume_fields}
        named = [disk.volume_id for disk in self.disks]
        slots = _slots(self.helpers, "volume", contents, self._fit, named)
        # A server that is retained keeps all of its disks, so its successor cannot have them.
        is_retained = any(each.retain for each in self.helpers.recorded if not each.name)
        devices = []
        for position, disk in enumerate(self.disks):
            volume = disk.volume_id
            if disk.volume_fields:
                own = {"name": f"{self.name}-volume-{position}", SERVER_ZONE: zone}
                fields = present(disk.volume_fields | own)
                is_renewed = is_retained or disk.mapping["boot_index"] == 0
                helper = Helper(
                    slots[position].name, "volume", fields, disk.retain, disk.prop, is_renewed
                )
                volume = self.helpers.put(helper)
            # Nova is never told to delete a volume: the volume's own entry decides that.
            mapping = {"source_type": "volume", "destination_type": "volume", "uuid": volume}
            devices.append(
                disk.mapping | (mapping | {"delete_on_termination": False} if volume else {})
            )
        return devices

    def _fit(self, position: int, volume: Recorded) -> Fit:
        disk = self.disks[position]
        fields, retain = disk.volume_fields or {}, disk.retain or self.helpers.retain
        (device, *_) = _server_items(self.helpers, DEVICES, "uuid", volume) or [{}]
        size, old_size = fields.get("size"), volume.fields.get("size")
        has_source = all(volume.has(name, fields.get(name)) for name in _SOURCES)
        if isinstance(size, int) and size < (old_size or 0):
            return None
        if device and (device["boot_index"] == 0) != (disk.mapping["boot_index"] == 0):
            return None
        # An item that differs in other ways too is another item, with no say in this one's fate.
        if retain != volume.retain and not (has_source and (retain or size == old_size)):
            return None
        return (
            has_source,
            device.get("device_name") == disk.mapping.get("device_name"),
            retain == volume.retain,
            size == old_size,
            volume.has("volume_type", fields.get("volume_type")),
            all(device.get(name) == value for name, value in disk.mapping.items()),
        )
