"""Regions, services and endpoints."""

from collections.abc import Sequence
from dataclasses import replace
from operator import add

from stoker.base.values import Json, is_known
from stoker.cloud.service import KEYSTONE
from stoker.drivers.base import Item
from stoker.drivers.hot_type import Expansion, ResourceType, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.schema.properties import Prop, PropertyError, link, one_of
from stoker.schema.samples import example_of
from stoker.services.keystone.base import DESCRIPTION, ENABLED, NAME, KeystoneDriver


class _CatalogDriver(KeystoneDriver):
    def claims(self, fields: Json) -> set[str]:
        return {f"{self.name}:{fields['id']}"} if "id" in fields else set()

    async def _users(self, items: Sequence[Item], kind: str, field: str) -> list[list[Obstacle]]:
        listed = await self.cloud.collect(KEYSTONE, f"/{kind}s", f"{kind}s", {})
        return [
            [
                Obstacle.about(
                    each,
                    Nature.FOREIGN,
                    kind,
                    relation=f"is in the {self.name}",
                    command=openstack(f"{kind} delete", each["id"]),
                )
                for each in listed
                if each.get(field) == item.id
            ]
            for item in items
        ]


def _region(fields: Json, expansion: Expansion) -> Json:
    parent = fields.get("parent_region_id")
    if "id" in fields and is_known(parent) and getattr(parent, "name", parent) == fields["id"]:
        raise PropertyError(["parent_region"], "cannot be the region itself")
    return fields


class Region(_CatalogDriver):
    name, path, key = "region", "/regions", "region"
    check_before_delete = True  # Its delete takes the regions under it along.
    hot_types = (
        ResourceType(
            "OS::Keystone::Region",
            {
                "id": replace(NAME, fixed=True, doc="Its id, which is also its name."),
                "parent_region": link(
                    "region", api="parent_region_id", unset=None, doc="The region above it."
                ),
                "description": DESCRIPTION,
                "enabled": ENABLED,
            },
            finish=_region,
            doc="A region in the catalog.",
            example={},
            is_for_admins=True,
        ),
    )
    lookup = Lookup(("keystone.region",), name_field="id", filters_by_name=False)

    async def one(self, object_id: str, path: str = "") -> Json | None:
        self._gone.discard(object_id)  # Users choose these ids, so one can come back.
        return await super().one(object_id, path)

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        below = await self._users(items, "region", "parent_region_id")
        return list(map(add, below, await self._users(items, "endpoint", "region_id")))


class CatalogService(_CatalogDriver):
    name, path, key = "service", "/services", "service"
    check_before_delete = True  # Its delete takes its endpoints along.
    hot_types = (
        ResourceType(
            "OS::Keystone::Service",
            {
                "name": NAME,
                "type": Prop(required=True, doc="Its type in the catalog."),
                "description": DESCRIPTION,
                "enabled": ENABLED,
            },
            finish=with_name,
            doc="A service in the catalog.",
            example={"type": "example"},
            is_for_admins=True,
        ),
    )
    lookup = Lookup(("keystone.service",))

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        return await self._users(items, "endpoint", "service_id")


class Endpoint(_CatalogDriver):
    name, path, key = "endpoint", "/endpoints", "endpoint"
    hot_types = (
        ResourceType(
            "OS::Keystone::Endpoint",
            {
                "name": NAME,
                "service": link("service", api="service_id", required=True, doc="Its service."),
                "region": link("region", api="region_id", fixed=True, doc="Its region."),
                "interface": one_of(
                    "admin", "internal", "public", required=True, doc="Whom it is for."
                ),
                "url": Prop(
                    required=True, samples=["http://a.test", "http://b.test"], doc="Its address."
                ),
                "enabled": ENABLED,
            },
            finish=with_name,
            doc="An address of a service in the catalog.",
            example={
                "service": example_of("service"),
                "interface": "admin",
                "url": "http://c.test",
            },
            is_for_admins=True,
        ),
    )
