"""Flavors."""

from collections.abc import Sequence

from stoker.base.values import OWN_PROJECT, Json, Named, shaping
from stoker.cloud.service import Call, Query
from stoker.drivers.base import Item, Reading
from stoker.drivers.compare import merge_tags, metadata_changes
from stoker.drivers.hot_type import Expansion, ResourceType, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.marker import Marker
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.drivers.purge_rules import NotPurged
from stoker.schema import coerce
from stoker.schema.properties import Prop, PropertyError, at_least, flag, text_mapping
from stoker.services.cinder.metadata import key_remedy
from stoker.services.nova.base import ImmediateDriver


def _flavor(fields: Json, expansion: Expansion) -> Json:
    if not shaping(fields["os-flavor-access:is_public"]):
        fields["projects"] = fields.get("projects") or [Named(OWN_PROJECT, "")]
    elif fields.pop("projects", None):
        raise PropertyError(["tenants"], "goes only with is_public: false")
    return with_name(fields, expansion)


class Flavor(ImmediateDriver):
    """The field `projects`, which Nova lacks, lists the projects that may use a private flavor."""

    name, path, key = "flavor", "/flavors", "flavor"
    list_suffix = "/detail"
    read_microversion = "2.61"
    passing_refusals = ()
    hot_types = (
        ResourceType(
            "OS::Nova::Flavor",
            {
                "name": Prop(fixed=True, doc="Its name, which is unique in the cloud."),
                "flavorid": Prop(api="id", fixed=True, doc="Its id. By default Nova chooses one."),
                "ram": at_least(1, required=True, fixed=True, doc="Memory, in MB."),
                "vcpus": at_least(1, required=True, fixed=True, doc="The number of virtual CPUs."),
                "disk": at_least(0, default=0, fixed=True, doc="The root disk's size, in GB."),
                "swap": at_least(0, default=0, fixed=True, doc="The swap disk's size, in MB."),
                "ephemeral": at_least(
                    0,
                    api="OS-FLV-EXT-DATA:ephemeral",
                    default=0,
                    fixed=True,
                    doc="The size of a second local disk, in GB.",
                ),
                "rxtx_factor": Prop(
                    coerce.number, default=1.0, fixed=True, doc="A factor for network bandwidth."
                ),
                "extra_specs": Prop(
                    text_mapping,
                    samples=[{"hw:cpu_cores": "1", "a": "b"}, {"hw:cpu_cores": "2"}],
                    doc="Keys and values for the scheduler and the hypervisor.",
                ),
                "is_public": flag(
                    True,
                    api="os-flavor-access:is_public",
                    fixed=True,
                    doc="Whether every project may use it.",
                ),
                "tenants": Prop(
                    api="projects",
                    items=Prop(names="project"),
                    untested="a test knows no other project by name",
                    doc="The projects that may use a private flavor. By default, the stack's own.",
                ),
            },
            {"is_public": "os-flavor-access:is_public", "extra_specs": "extra_specs"},
            _flavor,
            doc="A size of server. Only an admin can create one.",
            example={"ram": 64, "vcpus": 1},
            is_for_admins=True,
            can_be_external=True,
        ),
    )
    lookup = Lookup(
        ("nova.flavor",), query={"is_public": "None"}, filters_by_name=False, is_pinned=True
    )
    purge = NotPurged("it belongs to the whole cloud")

    def project_query(self) -> Query:
        return {"is_public": "None"}

    def claims(self, fields: Json) -> set[str]:
        return {f"flavor {name}:{fields[name]}" for name in ("id", "name") if name in fields}

    def body(self, item: Item) -> Json:
        fields = {name: value for name, value in item.fields.items() if name in self.fixed}
        return fields | {"description": item.marker.in_description(None)}

    async def one(self, object_id: str, path: str = "") -> Json | None:
        self._gone.discard(object_id)  # Users choose these ids, so one can come back.
        return await super().one(object_id, path)

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        readings = await super().read(items)
        for flavor in readings:
            if isinstance(flavor, dict) and not flavor["os-flavor-access:is_public"]:
                reply = await self.cloud.get(self.call("GET", flavor["id"], "/os-flavor-access"))
                flavor["projects"] = [each["tenant_id"] for each in reply["flavor_access"]]
        # Someone else may have reused an id that the user chose, so the marker has to match too.
        return [
            None
            if isinstance(flavor, dict) and Marker.on(flavor) != item.marker and "id" in item.fields
            else flavor
            for item, flavor in zip(items, readings, strict=True)
        ]

    def changes(self, item: Item, wanted: Json) -> Json:
        live, sent = item.seen, item.fields
        specs = metadata_changes(*(each.get("extra_specs", {}) for each in (live, sent, wanted)))
        projects = merge_tags(*(each.get("projects", []) for each in (live, sent, wanted)))
        found: Json = {"extra_specs": specs} if specs else {}
        return found | (
            {"projects": projects} if set(projects) != set(live.get("projects", [])) else {}
        )

    async def update(self, item: Item, changes: Json) -> None:
        await self.update_metadata(
            item, changes.get("extra_specs", {}), "os-extra_specs", "extra_specs"
        )
        before = set(item.seen.get("projects", []))
        for project in sorted(before ^ set(changes.get("projects", before))):
            action = "removeTenantAccess" if project in before else "addTenantAccess"
            await self.cloud.send(self._access(item, action, project))

    def _access(self, item: Item, action: str, project: str) -> Call:
        return self.call("POST", item.id, "/action", {action: {"tenant": project}})

    async def additions(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        return [[*self._added_specs(item), *self._added_projects(item)] for item in items]

    def _added_specs(self, item: Item) -> list[Obstacle]:
        return [
            Obstacle(
                Nature.PART,
                "extra spec",
                key,
                "is set on the flavor",
                openstack("flavor unset --property", key, item.id),
                key_remedy(self, item, key, "os-extra_specs"),
                prop="extra_specs",
            )
            for key in item.seen.get("extra_specs", {})
            if key not in item.fields.get("extra_specs", {})
        ]

    def _added_projects(self, item: Item) -> list[Obstacle]:
        return [
            Obstacle(
                Nature.LINK,
                "access for project",
                project,
                "is granted on the flavor",
                openstack("flavor unset --project", project, item.id),
                Remedy.cutting("withdraw it", self._access(item, "removeTenantAccess", project)),
                prop="tenants",
            )
            for project in item.seen.get("projects", [])
            if project not in item.fields.get("projects", [])
        ]

    async def unmark(self, item: Item) -> None:
        await super().update(item, {"description": None})
