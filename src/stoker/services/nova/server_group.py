"""Server groups."""

from collections.abc import Sequence

from stoker.base.values import Json, shaping
from stoker.cloud.service import Query
from stoker.drivers.base import Item, Located
from stoker.drivers.collection import RestDriver
from stoker.drivers.description import Chosen, Description
from stoker.drivers.hot_type import Expansion, ResourceType, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.purge_rules import Delete
from stoker.schema.properties import Prop, PropertyError, at_least, one_of
from stoker.services.nova.base import ImmediateDriver
from stoker.services.nova.server_reading import TASK


def _server_group(fields: Json, expansion: Expansion) -> Json:
    policies = shaping(fields.pop("policy"))
    if len(policies) != 1:
        raise PropertyError(["policies"], "must hold just one policy")
    if not fields.get("rules"):
        fields.pop("rules", None)
    return with_name(fields, expansion) | {"policy": policies[0]}


_POLICY = one_of("anti-affinity", "affinity", "soft-anti-affinity", "soft-affinity")


class ServerGroup(ImmediateDriver):
    """It has neither tags nor a description, and cannot be renamed: its name keeps the marker."""

    name, path, key = "server group", "/os-server-groups", "server_group"
    read_microversion = "2.64"
    check_before_delete = True  # Its members would no longer be kept together or apart.
    hot_types = (
        ResourceType(
            "OS::Nova::ServerGroup",
            {
                "name": Prop(fixed=True, doc="Its name, to which Stoker appends its marker."),
                "policies": Prop(
                    api="policy",
                    items=_POLICY,
                    default=["anti-affinity"],
                    samples=[["affinity"], ["soft-affinity"]],
                    fixed=True,
                    doc="One policy, which keeps the servers on one host or apart.",
                ),
                "rules": Prop(
                    keys={"max_server_per_host": at_least(1, doc="The most servers on one host.")},
                    fixed=True,
                    doc="Limits for the `anti-affinity` policy.",
                ),
            },
            finish=_server_group,
            doc="A placement policy that servers join with the scheduler hint `group`.",
            example={},
            can_be_external=True,
        ),
    )
    lookup = Lookup(filters_by_name=False)
    purge = Delete()

    def project_query(self) -> Query:
        return {"all_projects": "True"} if self.cloud.is_acting else {}

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        group = item.fields | {"name": item.marker.in_description(item.fields["name"])}
        return await self.post(self.path, {self.key: group}, self.read_microversion)

    async def describe(self, found: Located, chosen: Chosen) -> Description:
        group = found.seen
        policies = group.get("policies") or [group["policy"]]
        return Description(self.as_fields(group) | {"policy": policies})

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        ids = [member for item in items for member in item.seen["members"]]
        servers = await self.peer("server", RestDriver).fetch(ids)
        return [
            [
                Obstacle.about(
                    server,
                    Nature.FOREIGN,
                    "server",
                    relation="is in the server group",
                    command=openstack("server delete", server["id"]),
                    leaving=server.get(TASK) == "deleting",
                )
                for server in filter(None, map(servers.get, item.seen["members"]))
            ]
            for item in items
        ]
