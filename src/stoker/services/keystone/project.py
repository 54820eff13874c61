"""Domains and projects."""

import asyncio
import shlex
from collections.abc import Sequence

from stoker.base.ref import Ref
from stoker.base.values import Json
from stoker.cloud.errors import NoSuchService, NotOffered, Refused
from stoker.cloud.service import KEYSTONE
from stoker.drivers.base import Driver, Item
from stoker.drivers.collection import RestDriver
from stoker.drivers.hot_type import ResourceType, same, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.drivers.purge_rules import Delete
from stoker.schema.properties import TEXT, Prop, link
from stoker.services.keystone.base import DESCRIPTION, DOMAIN, ENABLED, NAME, KeystoneDriver
from stoker.services.keystone.lookups import in_domain


async def _inside(driver: KeystoneDriver, item: Item, field: str, *kinds: str) -> list[Obstacle]:
    return [
        Obstacle.about(
            each,
            Nature.FOREIGN,
            {"group": "user group"}.get(kind, kind),
            relation=f"is in the {driver.name}",
            command=openstack(f"{kind} delete", each["id"]),
        )
        for kind in kinds
        for each in await driver.cloud.collect(KEYSTONE, f"/{kind}s", f"{kind}s", {field: item.id})
        if each.get(field) == item.id
    ]


class Domain(KeystoneDriver):
    name, path, key = "domain", "/domains", "domain"
    check_before_delete = True  # Its delete takes all its projects and users along.
    hot_types = (
        ResourceType(
            "OS::Keystone::Domain",
            {"name": NAME, "description": DESCRIPTION, "enabled": ENABLED},
            finish=with_name,
            doc="A set of projects, users and groups.",
            example={},
            is_for_admins=True,
        ),
    )
    lookup = Lookup(("keystone.domain",), filters_by_name=False)

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        return [
            await _inside(self, e, "domain_id", "project", "user", "group", "role") for e in items
        ]

    async def delete(self, item: Item) -> None:
        if item.seen["enabled"]:  # Keystone deletes only a disabled one.
            await self.update(item, {"enabled": False})
        await super().delete(item)


class Project(KeystoneDriver):
    name, path, key = "project", "/projects", "project"
    check_before_delete = True  # Its delete leaves all that is in it without an owner.
    hot_types = (
        ResourceType(
            "OS::Keystone::Project",
            {
                "name": NAME,
                "description": DESCRIPTION,
                "enabled": ENABLED,
                "domain": DOMAIN,
                "parent": link("project", api="parent_id", fixed=True, doc="The project above it."),
                "tags": Prop(items=TEXT, unset=[], doc="Its tags."),
            },
            same("name", "parent_id", "domain_id", "enabled", "is_domain"),
            with_name,
            doc="A project. While anything else is in it, its delete is blocked.",
            example={},
            is_for_admins=True,
            can_be_external=True,
        ),
    )
    lookup = Lookup(("keystone.project",), resolve=in_domain("projects"))

    def needs(self, fields: Json, seen: Json) -> set[Ref]:
        return super().needs(fields, {})  # One at the top shows its domain as its parent.

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        return [
            [*await _inside(self, item, "parent_id", "project"), *await self._contents(item)]
            for item in items
        ]

    async def _contents(self, project: Item) -> list[Obstacle]:
        cloud, drivers = self.cloud.acting_on(project.id), dict[str, Driver]()
        for name, driver in self._drivers.items():
            if isinstance(vars(type(driver)).get("purge"), Delete):
                drivers[name] = type(driver)(cloud, drivers)
        lists = await asyncio.gather(*(_objects(each, project.id) for each in drivers.values()))
        return [each for some in lists for each in some]


async def _objects(driver: Driver, project_id: str) -> list[Obstacle]:
    rule, purge = driver.purge, shlex.join(["stoker", "purge", "--project", project_id])
    assert isinstance(rule, Delete)
    try:
        listed = await driver.owned() if driver.service.lets_admins_act else []
    except (NoSuchService, NotOffered):
        return []
    except Refused as refusal:
        if refusal.status != 403:
            raise
        return []  # Swift may keep even an admin out.
    found = []
    for each in (each for each in listed if not rule.is_managed(each)):
        terms: Json = {"relation": "is in the project", "project": None}
        nature, terms["command"] = Nature.FOREIGN, f"{purge}  # {driver.name} {each['id']}"
        if rule.is_recreated(each) and isinstance(driver, RestDriver):
            nature, terms["remedy"] = (
                Nature.PART,
                Remedy.deleting(driver.call("DELETE", each["id"])),
            )
            terms["optional"] = True  # Neutron may make the default group again when it is listed.
        found.append(Obstacle.about(each, nature, driver.name, **terms))
    return found
