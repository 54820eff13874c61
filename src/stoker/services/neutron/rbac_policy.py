"""RBAC policies, which share an object with other projects."""

from collections.abc import Sequence
from typing import Any

from stoker.base.ref import Ref
from stoker.base.values import Json, Named, shaping
from stoker.drivers.base import Item
from stoker.drivers.collection import RestDriver
from stoker.drivers.description import Chosen, FoundObject
from stoker.drivers.hot_type import Expansion, ResourceType
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.purge_rules import GoesWith
from stoker.schema.properties import Prop, PropertyError, one_of
from stoker.schema.samples import example_of
from stoker.services.neutron.base import where
from stoker.services.neutron.dialect import NEUTRON
from stoker.services.neutron.properties import PROJECT

_KINDS = {
    "network": "network",
    "qos_policy": "QoS policy",
    "security_group": "security group",
    "address_scope": "address scope",
    "subnetpool": "subnet pool",
}
_MEANING = ("object_id", "action", "target_tenant")
_SHARED, _EXTERNAL = "access_as_shared", "access_as_external"


def _policy(fields: Json, expansion: Expansion) -> Json:
    kind, given = _KINDS[shaping(fields["object_type"])], fields["object_id"]
    if fields["action"] == _EXTERNAL and kind != "network":
        raise PropertyError(["action"], f"must be {_SHARED} for anything but a network")
    return fields | {"object_id": Named(kind, given) if isinstance(given, str) else given}


class RbacPolicy(RestDriver):
    name, path, key, list_key = "RBAC policy", "/rbac-policies", "rbac_policy", "rbac_policies"
    service, cli = NEUTRON, "network rbac"
    synchronous = is_optional = has_natural_key = True
    restated_by = {"network": "shared"}
    hot_types = (
        ResourceType(
            "OS::Neutron::RBACPolicy",
            {
                "object_type": one_of(
                    *_KINDS,
                    required=True,
                    fixed=True,
                    doc="The sort of object that is shared.",
                    samples=["network"],
                ),
                "object_id": Prop(
                    required=True,
                    fixed=True,
                    doc="The object's name or id.",
                    samples=[example_of("network", name=name) for name in "ab"],
                ),
                "action": one_of(
                    _SHARED,
                    _EXTERNAL,
                    required=True,
                    fixed=True,
                    doc="How the other project may use it.",
                ),
                "target_tenant": Prop(
                    required=True,
                    doc="That project's id, or `*` for all.",
                    samples=["a" * 32, "b" * 32],
                ),
                "tenant_id": PROJECT,
            },
            finish=_policy,
            doc="Shares a network or another object with a project.",
            example={
                "object_type": "network",
                "object_id": example_of("network"),
                "action": _SHARED,
                "target_tenant": "a" * 32,
            },
        ),
    )
    purge = GoesWith("network")

    def body(self, item: Item) -> Json:
        return item.fields  # It has no room for a marker.

    def claims(self, fields: Json) -> set[str]:
        return {f"access:{[fields[name] for name in _MEANING]}"}

    def needs(self, fields: Json, seen: Json) -> set[Ref]:
        return {self.ref(_KINDS[fields["object_type"]], fields["object_id"])}

    def is_restated(self, fields: Json, value: Any) -> bool:
        return bool(fields["target_tenant"] == "*" and fields["action"] == _SHARED)

    def deleted_with(self, fields: Json, seen: Json) -> set[Ref]:
        return self.needs(fields, seen)

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        ids = [item.fields["object_id"] for item in items]
        listed = await where(self.cloud, self.path, "object_id", ids)
        return [[e for e in listed if self.claims(e) == self.claims(i.fields)] for i in items]

    async def parts_of(self, chosen: Chosen) -> list[FoundObject]:
        """Not the policies that an object's own `shared` or `router:external` stands for."""
        objects = {k: v for kind in _KINDS.values() for k, v in chosen.of(kind).items()}
        return [
            FoundObject(self.name, each, {})
            for each in await where(self.cloud, self.path, "object_id", list(objects))
            if each["target_tenant"] != "*" or not objects[each["object_id"]].get("shared")
        ]

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        ids = [item.seen["object_id"] for item in items if item.seen["object_type"] == "network"]
        ports = await where(self.cloud, "/ports", "network_id", ids)
        return [
            [
                Obstacle.about(
                    port,
                    Nature.FOREIGN,
                    "port",
                    relation="is on the shared network",
                    command=openstack("port delete", port["id"]),
                )
                for port in ports
                if port["network_id"] == item.seen["object_id"] and not self.in_project(port)
                if item.seen["target_tenant"] in ("*", port["project_id"])
            ]
            for item in items
        ]
