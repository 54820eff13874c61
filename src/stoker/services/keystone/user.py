"""Users, groups and roles, and what ties them together."""

from collections.abc import Sequence

from stoker.base.values import Json, present, shaping
from stoker.cloud.service import KEYSTONE, Call
from stoker.drivers.base import Item
from stoker.drivers.hot_type import Expansion, ResourceType, same, with_name
from stoker.drivers.keyed import KeyedDriver
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.drivers.purge_rules import NotPurged
from stoker.schema.properties import Prop, PropertyError, link
from stoker.schema.samples import example_of
from stoker.services.keystone.base import DESCRIPTION, DOMAIN, ENABLED, NAME, KeystoneDriver
from stoker.services.keystone.lookups import in_domain

_ROLES = Prop(
    items=Prop(
        keys={
            "role": Prop(names="role", required=True, doc="The role."),
            "project": Prop(names="project", doc="The project in which it holds."),
            "domain": Prop(names="domain", untested="it works as `project`", doc="Or the domain."),
        }
    ),
    samples=[
        [{"role": each, "project": example_of("project")} for each in some]
        for some in (("reader", "member"), ("reader",))
    ],
    doc="The roles that it has.",
)


def _add_roles(fields: Json, expansion: Expansion, actor: Json) -> None:
    for index, role in enumerate(shaping(fields.pop("roles", []))):
        if len(shaping(role)) != 2:
            raise PropertyError(["roles", index], "needs either a project or a domain")
        expansion.add_like("role", role, Assignment.name, role | actor)


def _user(fields: Json, expansion: Expansion) -> Json:
    expansion.here.secrets.add(fields.get("password"))
    _add_roles(fields, expansion, {"user": expansion.id})
    for group in shaping(fields.pop("groups", [])):
        tie = {"group": group}
        expansion.add_like("group", tie, Membership.name, tie | {"user": expansion.id})
    return with_name(fields, expansion)


def _group(fields: Json, expansion: Expansion) -> Json:
    _add_roles(fields, expansion, {"group": expansion.id})
    return with_name(fields, expansion)


class _Tie(KeyedDriver):
    service = KEYSTONE
    purge = NotPurged("it belongs to the whole cloud")

    def steps(self, fields: Json) -> list[str]:
        raise NotImplementedError

    def removal(self, fields: Json) -> Call:
        return self.request("DELETE", *self.steps(fields))

    async def put(self, fields: Json) -> None:
        await self.cloud.send(self.request("PUT", *self.steps(fields)))

    async def delete(self, item: Item) -> None:
        await self.cloud.send(self.removal(item.fields))


class Assignment(_Tie):
    name = "role assignment"
    key_fields = fixed = ("role", "project", "domain", "user", "group")
    links = {name: name for name in key_fields} | {"group": "user group"}
    shareable = True

    def steps(self, fields: Json) -> list[str]:
        given = (name for name in (*self.key_fields[1:], "role") if name in fields)
        return [step for name in given for step in (f"{name}s", fields[name])]

    async def of(self, wanted: Json) -> list[Json]:
        """The fields of the direct assignments of a user, a group or a role."""
        query = {f"{name}.id": value for name, value in wanted.items()}
        reply = await self.cloud.get(Call(KEYSTONE, "GET", "/role_assignments", query=query))
        direct = (e | e["scope"] for e in reply["role_assignments"] if len(e["scope"]) == 1)
        found = [{name: e[name]["id"] for name in self.key_fields if name in e} for e in direct]
        return [each for each in found if len(each) == 3]

    async def look(self, fields: Json) -> Json | None:
        actor: Json = {name: fields[name] for name in ("user", "group") if name in fields}
        return {} if self.id_of(fields) in map(self.id_of, await self.of(actor)) else None

    async def as_obstacles(self, wanted: Json, nature: Nature) -> list[Obstacle]:
        return [
            Obstacle(
                nature,
                self.name,
                self.id_of(each),
                f"involves the {next(iter(wanted))}",
                openstack(
                    "role remove",
                    *(w for k, v in each.items() if k != "role" for w in (f"--{k}", v)),
                    each["role"],
                ),
                Remedy.deleting(self.removal(each)),
                prop="roles",
                made_by=(self.ref(self.name, self.id_of(each)),),
            )
            for each in await self.of(wanted)
        ]


class Membership(_Tie):
    name = "group membership"
    key_fields = fixed = ("group", "user")
    links = {name: name for name in key_fields} | {"group": "user group"}

    def steps(self, fields: Json) -> list[str]:
        return ["groups", fields["group"], "users", fields["user"]]

    async def look(self, fields: Json) -> Json | None:
        groups = (await self.cloud.get(self.request("GET", "users", fields["user"], "groups")))[
            "groups"
        ]
        return {} if fields["group"] in (each["id"] for each in groups) else None


class _Actor(KeystoneDriver):
    async def additions(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        assignments = self.peer(Assignment.name, Assignment)
        return [await assignments.as_obstacles({self.key: item.id}, Nature.PART) for item in items]


class User(_Actor):
    name, path, key = "user", "/users", "user"
    secret = ("password",)
    hot_types = (
        ResourceType(
            "OS::Keystone::User",
            {
                "name": NAME,
                "description": DESCRIPTION,
                "enabled": ENABLED,
                "domain": DOMAIN,
                "email": Prop(unset=None, doc="Their address."),
                "password": Prop(doc="Their password, which Stoker never shows."),
                "default_project": Prop(
                    api="default_project_id",
                    names="project",
                    unset=None,
                    doc="Their usual project.",
                ),
                "groups": Prop(items=Prop(names="user group"), doc="The groups that they are in."),
                "roles": _ROLES,
            },
            same("name", "default_project_id", "domain_id", "enabled", "password_expires_at"),
            _user,
            doc="A user.",
            example={},
            is_for_admins=True,
        ),
    )
    lookup = Lookup(("keystone.user",), resolve=in_domain("users"))


class Group(_Actor):
    name, path, key, cli = "user group", "/groups", "group", "group"
    hot_types = (
        ResourceType(
            "OS::Keystone::Group",
            {"name": NAME, "description": DESCRIPTION, "domain": DOMAIN, "roles": _ROLES},
            finish=_group,
            doc="A group of users.",
            example={},
            is_for_admins=True,
        ),
    )
    lookup = Lookup(("keystone.group",), resolve=in_domain("groups"))


class Role(KeystoneDriver):
    name, path, key = "role", "/roles", "role"
    check_before_delete = True  # Its delete takes it from everyone who has it.
    hot_types = (
        ResourceType(
            "OS::Keystone::Role",
            {
                "name": NAME,
                "domain": link(
                    "domain", api="domain_id", fixed=True, doc="The only domain that has it."
                ),
            },
            finish=with_name,
            doc="A role.",
            example={},
            is_for_admins=True,
        ),
    )
    lookup = Lookup(("keystone.role",), resolve=in_domain("roles"))

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        """A domain's own roles are listed only when that domain is asked for."""
        lists = [
            await self.listing(present({"domain_id": e.fields.get("domain_id")})) for e in items
        ]
        return [self.marked([item], listed)[0] for item, listed in zip(items, lists, strict=True)]

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        driver = self.peer(Assignment.name, Assignment)
        return [await driver.as_obstacles({"role": item.id}, Nature.FOREIGN) for item in items]


def _assignments(actor: str, kind: str) -> ResourceType:
    def finish(fields: Json, expansion: Expansion) -> Json:
        _add_roles(fields, expansion, {actor: fields[actor]})
        return {}

    return ResourceType(
        f"OS::Keystone::{actor.title()}RoleAssignment",
        {actor: Prop(names=kind, required=True, doc=f"The {actor}."), "roles": _ROLES},
        finish=finish,
        kind="record",
        doc=f"Gives roles to a {actor} that exists already.",
        example={actor: example_of(kind), "roles": _ROLES.samples[1]},
        is_for_admins=True,
    )


HOT_TYPES = [_assignments("user", User.name), _assignments("group", Group.name)]
