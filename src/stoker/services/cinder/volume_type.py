"""Volume types, their encryption and their QoS."""

from collections.abc import Sequence
from dataclasses import replace

from stoker.base.ref import Ref
from stoker.base.values import Json, Named, present, shaping
from stoker.cloud.service import Call, Query
from stoker.drivers.base import Item, Reading
from stoker.drivers.collection import DescribedDriver, RestDriver
from stoker.drivers.compare import metadata_changes
from stoker.drivers.hot_type import Expansion, ResourceType, with_name
from stoker.drivers.keyed import KeyedDriver
from stoker.drivers.lookup import Lookup
from stoker.drivers.purge_rules import NotPurged
from stoker.schema.properties import Prop, PropertyError, at_least, flag, link, one_of, text_mapping
from stoker.schema.samples import example_of
from stoker.services.cinder.dialect import CINDER

_THE_CLOUDS = NotPurged("it belongs to the whole cloud")
_PUBLIC = "os-volume-type-access:is_public"
TYPE_BY_ID = "volume type by id"


def _volume_type(fields: Json, expansion: Expansion) -> Json:
    if fields["projects"] and shaping(fields["is_public"]):
        raise PropertyError(["projects"], "goes only with is_public: false")
    return fields


class VolumeType(DescribedDriver):
    name, path, key, service = "volume type", "/types", "volume_type", CINDER
    marker_field, synchronous, passing_refusals = "description", True, ()
    hot_types = (
        ResourceType(
            "OS::Cinder::VolumeType",
            {
                "name": Prop(
                    required=True,
                    samples=[
                        {"list_join": ["-", [{"get_param": "OS::stack_id"}, e]]} for e in "ab"
                    ],
                    doc="Its name, which is unique in the cloud.",
                ),
                "description": Prop(unset="", doc="Free text about it."),
                "metadata": Prop(
                    text_mapping, api="extra_specs", default={}, doc="Its extra specs."
                ),
                "is_public": flag(True, doc="Whether every project may use it."),
                "projects": Prop(
                    items=Prop(names="project"),
                    default=[],
                    sampled_with={"is_public": False},
                    doc="The projects that may use a private one.",
                ),
            },
            finish=_volume_type,
            doc="A sort of volume.",
            example={"name": {"get_param": "OS::project_id"}},
            is_for_admins=True,
        ),
    )
    # A volume shows its type by name.
    lookup = Lookup(("cinder.vtype",), id_field="name", filters_by_name=False)
    purge = _THE_CLOUDS

    def project_query(self) -> Query:
        return {"is_public": "None"}

    def claims(self, fields: Json) -> set[str]:
        return {f"volume type:{fields['name']}"}

    def body(self, item: Item) -> Json:
        fields = super().body(item)
        del fields["projects"]
        return fields | {_PUBLIC: fields.pop("is_public")}

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        readings = await super().read(items)
        for found in (each for each in readings if isinstance(each, dict)):
            call = self.call("GET", found["id"], "/os-volume-type-access")
            access = (
                [] if found["is_public"] else (await self.cloud.get(call))["volume_type_access"]
            )
            found["projects"] = [each["project_id"] for each in access]
        return readings

    def changes(self, item: Item, wanted: Json) -> Json:
        found = super().changes(item, wanted | {"extra_specs": {}})
        specs = metadata_changes(
            *(e.get("extra_specs", {}) for e in (item.seen, item.fields, wanted))
        )
        return found | ({"extra_specs": specs} if specs else {})

    async def update(self, item: Item, changes: Json) -> None:
        has = set(item.seen.get("projects", ()))
        wanted = set(changes.get("projects", has))
        await self._change_access(item, "remove", has - wanted)
        if fields := {k: v for k, v in changes.items() if k not in ("extra_specs", "projects")}:
            await super().update(item, fields)
        await self.update_metadata(
            item, changes.get("extra_specs", {}), "extra_specs", "extra_specs"
        )
        await self._change_access(item, "add", wanted - has)

    async def _change_access(self, item: Item, verb: str, projects: set[str]) -> None:
        for each in sorted(projects):
            action = {f"{verb}ProjectAccess": {"project": each}}
            await self.cloud.send(self.call("POST", item.id, "/action", action))


LOOKUPS = [Lookup((), TYPE_BY_ID, CINDER, "/types", "volume_types", filters_by_name=False)]


def _by_id(given: object) -> object:
    return Named(TYPE_BY_ID, given.name) if isinstance(given, Named) else given


class Encryption(KeyedDriver):
    name, service, key_fields = "volume encryption", CINDER, ("volume_type",)
    hot_types = (
        ResourceType(
            "OS::Cinder::EncryptedVolumeType",
            {
                "volume_type": link("volume type", required=True, fixed=True, doc="The type."),
                "provider": Prop(required=True, samples=["luks", "plain"], doc="What encrypts."),
                "control_location": one_of(
                    "front-end",
                    "back-end",
                    default="front-end",
                    doc="Whether Nova or Cinder does it.",
                ),
                "cipher": one_of("aes-xts-plain64", "aes-cbc-essiv", fixed=True, doc="The cipher."),
                "key_size": at_least(0, fixed=True, samples=[256, 512], doc="The key's bits."),
            },
            finish=lambda fields, _: fields | {"volume_type": _by_id(fields["volume_type"])},
            doc="Encrypts the volumes of a type.",
            example={"volume_type": example_of("volume type"), "provider": "luks"},
            is_for_admins=True,
        ),
    )
    purge = _THE_CLOUDS

    def _call(self, method: str, fields: Json, *tail: str) -> Call:
        terms = {"encryption": {k: v for k, v in fields.items() if k != "volume_type"}}
        steps = "types", fields["volume_type"], "encryption", *tail
        return self.request(method, *steps, body=terms if method in ("POST", "PUT") else None)

    async def look(self, fields: Json) -> Json | None:
        return await self.cloud.get(self._call("GET", fields)) or None

    async def put(self, fields: Json) -> None:
        await self.cloud.send(self._call("POST", fields))

    async def update(self, item: Item, changes: Json) -> None:
        await self.cloud.send(self._call("PUT", item.fields | changes, item.seen["encryption_id"]))

    async def delete(self, item: Item) -> None:
        await self.cloud.send(self._call("DELETE", item.fields, item.seen["encryption_id"]))


class QosSpecs(RestDriver):
    """Its name cannot change, and its specs go to the back end, so the marker is in the name."""

    name, path, key, list_key = "volume QoS", "/qos-specs", "qos_specs", "qos_specs"
    service, cli, marker_field, synchronous = CINDER, "volume qos", "name", True
    hot_types = (
        ResourceType(
            "OS::Cinder::QoSSpecs",
            {
                "name": Prop(fixed=True, doc="Its name. Stoker's marker follows it."),
                "specs": Prop(
                    text_mapping,
                    required=True,
                    doc="The limits, and who applies them (`consumer`).",
                ),
            },
            finish=with_name,
            doc="Limits on the speed of volumes.",
            example={"specs": {"read_iops_sec": "100"}},
            is_for_admins=True,
        ),
    )
    lookup = Lookup(("cinder.qos_specs",), filters_by_name=False)
    purge = _THE_CLOUDS

    def body(self, item: Item) -> Json:
        return {**item.fields["specs"], "name": super().body(item)["name"]}

    def changes(self, item: Item, wanted: Json) -> Json:
        usual, live = (
            {"consumer": "back-end"},
            item.seen["specs"] | {"consumer": item.seen["consumer"]},
        )
        specs = metadata_changes(live, item.fields["specs"], usual | wanted["specs"])
        return {"specs": specs} if specs else {}

    async def update(self, item: Item, changes: Json) -> None:
        if added := present(changes["specs"]):
            await super().update(item, added)
        if keys := sorted(changes["specs"].keys() - added.keys()):
            await self.cloud.send(self.call("PUT", item.id, "/delete_keys", {"keys": keys}))


def _associations(fields: Json, expansion: Expansion) -> Json:
    for each in map(_by_id, shaping(fields["volume_types"])):
        tie = {"volume_type": each}
        expansion.add_like(
            "volume_type", tie, QosAssociation.name, tie | {"qos": fields["qos_specs"]}
        )
    return {}


class QosAssociation(KeyedDriver):
    name, service = "volume QoS association", CINDER
    key_fields = fixed = ("volume_type", "qos")
    links = {"volume_type": "volume type", "qos": "volume QoS"}
    purge = _THE_CLOUDS

    def claims(self, fields: Json) -> set[str]:
        return {f"QoS of:{fields['volume_type']}"}

    def deleted_with(self, fields: Json, seen: Json) -> set[Ref]:
        return set()

    async def look(self, fields: Json) -> Json | None:
        found = await self.peer("volume type", VolumeType).one(fields["volume_type"])
        return {} if found and found.get("qos_specs_id") == fields["qos"] else None

    async def _send(self, verb: str, fields: Json) -> None:
        """Cinder takes this write as a GET."""
        call = self.request("GET", "qos-specs", fields["qos"], verb)
        await self.cloud.send(replace(call, query={"vol_type_id": fields["volume_type"]}))

    async def put(self, fields: Json) -> None:
        await self._send("associate", fields)

    async def delete(self, item: Item) -> None:
        await self._send("disassociate", item.fields)


HOT_TYPES = [
    ResourceType(
        "OS::Cinder::QoSAssociation",
        {
            "qos_specs": Prop(names="volume QoS", required=True, doc="The limits."),
            "volume_types": Prop(items=Prop(names="volume type"), required=True, doc="The types."),
        },
        finish=_associations,
        kind="record",
        doc="Applies limits to the volumes of some types.",
        example={
            "qos_specs": example_of("volume QoS"),
            "volume_types": [example_of("volume type")],
        },
        is_for_admins=True,
    )
]
