"""L7 policies and their rules."""

from collections.abc import Sequence

from stoker.base.ref import Ref
from stoker.base.values import Json, is_known
from stoker.drivers.base import Item, Reading
from stoker.drivers.hot_type import Expansion, ResourceType, same, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.purge_rules import GoesWith
from stoker.schema.properties import (
    ADMIN_STATE,
    REQUIRED,
    TEXT,
    Prop,
    PropertyError,
    at_least,
    flag,
    one_of,
)
from stoker.services.octavia.children import BalancerChild, Grandchild
from stoker.services.octavia.properties import COMMON


def _policy(fields: Json, expansion: Expansion) -> Json:
    targets = {"REDIRECT_TO_POOL": "redirect_pool_id", "REDIRECT_TO_URL": "redirect_url"}
    for action, field in targets.items() if is_known(fields["action"]) else ():
        if (fields["action"] == action) != (field in fields):
            raise PropertyError(
                [field.removesuffix("_id")], f"goes with the action {action}, which needs it"
            )
    return with_name(fields, expansion)


def _rule(fields: Json, expansion: Expansion) -> Json:
    if fields["type"] in ("HEADER", "COOKIE") and "key" not in fields:
        raise PropertyError(["key"], f"is required for the type {fields['type']}")
    return fields


class L7Policy(BalancerChild):
    name, path, key = "L7 policy", "/lbaas/l7policies", "l7policy"
    list_key, cli = "l7policies", "loadbalancer l7policy"
    fixed = ("listener_id",)
    defaults = {"description": ""}
    links = {"listener_id": "listener", "redirect_pool_id": "pool"}
    expendable = True
    hot_types = (
        ResourceType(
            "OS::Octavia::L7Policy",
            {
                **COMMON,
                "listener": Prop(api="listener_id", names="listener", required=True),
                "action": one_of("REJECT", "REDIRECT_TO_POOL", "REDIRECT_TO_URL", required=True),
                "redirect_pool": Prop(api="redirect_pool_id", names="pool"),
                "redirect_url": TEXT,
                "position": at_least(1),
            },
            same("rules"),
            _policy,
            can_be_external=True,
            aliases=("OS::Neutron::LBaaS::L7Policy",),
        ),
    )
    lookup = Lookup(("octavia.l7policy",))
    purge = GoesWith("load balancer")

    def deleted_with(self, fields: Json, seen: Json) -> set[Ref]:
        return {self.ref("listener", fields["listener_id"])}

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        # Octavia closes the gaps between positions, so only what was sent can be compared.
        return [
            {k: v for k, v in policy.items() if k != "position"}
            if isinstance(policy, dict)
            else policy
            for policy in await super().read(items)
        ]


class L7Rule(Grandchild):
    name, path, key = "L7 rule", "/lbaas/l7policies/{}/rules", "rule"
    parent, cli = "l7policy_id", "loadbalancer l7rule"
    fixed = (parent,)
    links = {"l7policy_id": "L7 policy"}
    defaults = {"key": None}
    hot_types = (
        ResourceType(
            "OS::Octavia::L7Rule",
            {
                "l7policy": Prop(api="l7policy_id", names="L7 policy", required=True),
                "type": one_of("HOST_NAME", "PATH", "FILE_TYPE", "HEADER", "COOKIE", required=True),
                "compare_type": one_of(
                    "REGEX", "STARTS_WITH", "ENDS_WITH", "CONTAINS", "EQUAL_TO", required=True
                ),
                "key": TEXT,
                "value": REQUIRED,
                "invert": flag(False),
                "admin_state_up": ADMIN_STATE,
            },
            finish=_rule,
            aliases=("OS::Neutron::LBaaS::L7Rule",),
        ),
    )
    purge = GoesWith("load balancer")
