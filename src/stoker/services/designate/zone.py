"""Zones and their record sets."""

from collections.abc import Sequence
from typing import Any

from stoker.base.values import Json, is_known
from stoker.cloud.service import Call
from stoker.drivers.base import READY, Condition, Item, State
from stoker.drivers.collection import DescribedDriver
from stoker.drivers.hot_type import Expansion, ResourceType, same
from stoker.drivers.lookup import Lookup
from stoker.drivers.marker import Marker, unmarked
from stoker.drivers.nested import NestedDriver
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.drivers.purge_rules import Delete, GoesWith, needs
from stoker.schema import coerce
from stoker.schema.properties import TEXT, Prop, PropertyError, between, link, one_of, text_mapping
from stoker.schema.samples import example_of
from stoker.services.designate.dialect import DESIGNATE

_LONGEST_TTL = 2**31 - 1
_DESCRIPTION = Prop(unset="", doc="Free text about it, of up to 160 characters.")
_TYPES = ("A", "AAAA", "CNAME", "MX", "SRV", "TXT", "SPF", "NS", "PTR", "SSHFP", "SOA", "CAA")


def _domain(value: Any) -> str:
    if not (name := coerce.text(value)).endswith(".") or len(name) > 255:
        raise ValueError("must end in a dot, and have up to 255 characters")
    return name


def _condition(seen: Json) -> Condition:
    """Designate retries an ERROR by itself, so that is no reason to replace anything."""
    if seen.get("action") == "DELETE":
        return Condition(State.GOING, "Designate is deleting it")
    if seen["status"] == "PENDING" or (
        seen.get("action") == "CREATE" and seen["status"] != "ACTIVE"
    ):
        return Condition(State.BUSY, f"it is {seen['status']}: the name servers do not have it yet")
    return READY


def _zone(fields: Json, expansion: Expansion) -> Json:
    needed = "masters" if fields["type"] == "SECONDARY" else "email"
    if is_known(fields["type"]) and needed not in fields:
        name = "primaries" if needed == "masters" else needed
        raise PropertyError([name], f"is required for a {fields['type']} zone")
    unused = ("email", "ttl") if needed == "masters" else ("masters",)
    return {name: value for name, value in fields.items() if name not in unused}


def _parents(zone: Json) -> list[str]:
    labels = zone["name"].split(".")
    return [".".join(labels[start:]) for start in range(1, len(labels))]


class Zone(DescribedDriver):
    name, path, key, service = "zone", "/zones", "zone", DESIGNATE
    check_before_delete = deletes_while_busy = True  # Its delete takes everyone's records along.
    passing_refusals = ()
    assigned = ("attributes",)
    defaults = {"ttl": 3600}
    addition_names = ("records",)
    hot_types = (
        ResourceType(
            "OS::Designate::Zone",
            {
                "name": Prop(
                    _domain,
                    required=True,
                    fixed=True,
                    samples=[
                        {"list_join": [".", [{"get_param": "OS::project_id"}, e]]}
                        for e in ("a.test.", "b.test.")
                    ],
                    doc="Its domain, ending in a dot. No two zones in a cloud can have the same.",
                ),
                "email": Prop(
                    samples=["a@example.org", "b@example.org"], doc="Who is responsible for it."
                ),
                "ttl": between(1, _LONGEST_TTL, doc="Seconds for which its records may be cached."),
                "description": _DESCRIPTION,
                "type": one_of(
                    "PRIMARY",
                    "SECONDARY",
                    default="PRIMARY",
                    fixed=True,
                    untested="a secondary zone needs another name server",
                    doc="Whether it is a copy of a zone on other servers.",
                ),
                "primaries": Prop(
                    api="masters",
                    items=TEXT,
                    old_name="masters",
                    untested="a secondary zone needs another name server",
                    doc="The servers that a secondary zone is copied from.",
                ),
                "attributes": Prop(text_mapping, fixed=True, doc="Hints for choosing its pool."),
            },
            same("serial"),
            _zone,
            doc="A DNS zone.",
            example={
                "name": {"list_join": [".", [{"get_param": "OS::project_id"}, "test."]]},
                "email": "hostmaster@example.org",
            },
            can_be_external=True,
        ),
    )
    lookup = Lookup(("designate.zone",))
    purge = Delete(
        ties=(needs("zone", _parents, "name", goes_first=True),),
        in_a_purge={"with_records": True},
    )

    def claims(self, fields: Json) -> set[str]:
        return {f"zone:{fields['name'].lower()}"}

    def condition(self, seen: Json) -> Condition:
        return _condition(seen)

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        zones = await self.listing({})
        below = [[z for z in zones if item.seen["name"] in _parents(z)] for item in items]
        return [
            [
                *await self._record_sets(item, Nature.FOREIGN),
                *(
                    Obstacle.about(
                        each,
                        Nature.FOREIGN,
                        "zone",
                        relation="is under the zone",
                        command=openstack("zone delete", each["id"]),
                    )
                    for each in others
                ),
            ]
            for item, others in zip(items, below, strict=True)
        ]

    async def additions(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        return [await self._record_sets(item, Nature.PART) for item in items]

    async def _record_sets(self, zone: Item, nature: Nature) -> list[Obstacle]:
        driver = self.peer(RecordSet.name, RecordSet)
        is_whole = zone.fields.get("with_records") or zone.seen.get("type") == "SECONDARY"
        return [
            Obstacle.about(
                each,
                nature,
                driver.name,
                name=f"{each['name']} {each['type']}",
                relation="is in the zone",
                command=openstack("recordset delete", zone.id, each["id"]),
                remedy=Remedy.deleting(
                    Call(DESIGNATE, "DELETE", f"{driver.path_in(each)}/{each['id']}")
                ),
                made_by=(self.ref(driver.name, each["id"]),),
                prop="records",
            )
            for each in (not is_whole and await driver.under(zone.id)) or ()
            if not driver.is_own_part(each) and each.get("action") != "DELETE"
        ]


class RecordSet(NestedDriver):
    name, path, key, service = "record set", "/zones/{}/recordsets", "recordset", DESIGNATE
    cli, parent_field = "recordset", "zone_id"
    deletes_while_busy = True
    passing_refusals = ()
    hot_types = (
        ResourceType(
            "OS::Designate::RecordSet",
            {
                "zone": link("zone", api="zone_id", required=True, fixed=True, doc="Its zone."),
                "name": Prop(
                    fixed=True,
                    doc="Its name in the zone, or whole with a final dot. By default the zone's.",
                ),
                "type": one_of(
                    *_TYPES,
                    "CERT",
                    "NAPTR",
                    required=True,
                    fixed=True,
                    samples=["A"],
                    doc="Its type.",
                ),
                "records": Prop(
                    items=TEXT,
                    required=True,
                    samples=[["192.0.2.1", "192.0.2.2"], ["192.0.2.3"]],
                    doc="Its values.",
                ),
                "ttl": between(
                    1, _LONGEST_TTL, unset=None, doc="Seconds for which it may be cached."
                ),
                "description": _DESCRIPTION,
            },
            doc="The DNS records of one name and type.",
            example={
                "zone": example_of("zone"),
                "name": "www",
                "type": "A",
                "records": ["192.0.2.9"],
            },
        ),
    )
    purge = GoesWith("zone")

    def claims(self, fields: Json) -> set[str]:
        name = fields.get("name", "").removesuffix(fields.get("zone_name", "")).rstrip(".")
        return {f"records:{fields['zone_id']}:{name.lower()}:{fields['type']}"}

    def as_fields(self, seen: Json) -> Json:
        name = seen["name"].removesuffix(seen["zone_name"]).rstrip(".")
        return super().as_fields(seen) | {"name": name or None}

    def fields_as_found(self, seen: Json, wanted: Json) -> Json:
        whole = {"name": seen["name"]} if wanted.get("name") == seen["name"] else {}
        return super().fields_as_found(seen, wanted) | whole

    def is_own_part(self, found: Json) -> bool:
        return bool(found["type"] in ("SOA", "NS") and found["name"] == found["zone_name"])

    def condition(self, seen: Json) -> Condition:
        return _condition(seen)

    async def prepare(self, item: Item) -> Json:
        zone = await self.parent.one(item.fields["zone_id"]) or {"name": ""}
        name = item.fields.get("name", "")
        return {"name": name if name.endswith(".") else f"{name}.{zone['name']}".lstrip(".")}

    def body(self, item: Item) -> Json:
        return super().body(item) | item.prepared

    async def mark(self, item: Item) -> None:
        await self.update(item, {"description": unmarked(item.seen).get("description")})

    async def unmark(self, item: Item) -> None:
        if Marker.on(item.seen):
            plain = {"description": unmarked(item.seen)["description"]}
            await self.cloud.send(Call(DESIGNATE, "PUT", self.own_call("PUT", item).path, plain))
