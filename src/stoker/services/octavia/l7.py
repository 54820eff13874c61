"""L7 policies and their rules."""

from collections.abc import Sequence

from stoker.base.ref import Ref
from stoker.base.values import Json, is_known
from stoker.drivers.base import Item, Reading
from stoker.drivers.hot_type import Expansion, ResourceType, same, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.order import After
from stoker.schema.properties import Prop, PropertyError, at_least, flag, link, one_of
from stoker.schema.samples import example_of
from stoker.services.octavia.children import BalancerChild, Grandchild
from stoker.services.octavia.properties import ADMIN_STATE, COMMON

_LAST_POSITION = 2**31 - 1  # Octavia's own default, which appends the policy.
_TYPES_WITH_KEY = ("HEADER", "COOKIE")


def _policy(fields: Json, expansion: Expansion) -> Json:
    targets = {"REDIRECT_TO_POOL": "redirect_pool_id", "REDIRECT_TO_URL": "redirect_url"}
    for action, field in targets.items() if is_known(fields["action"]) else ():
        if (fields["action"] == action) != (field in fields):
            raise PropertyError(
                [field.removesuffix("_id")], f"goes with the action {action}, which needs it"
            )
    return with_name(fields, expansion)


def _rule(fields: Json, expansion: Expansion) -> Json:
    if fields["type"] in _TYPES_WITH_KEY and "key" not in fields:
        raise PropertyError(["key"], f"is required for the type {fields['type']}")
    return fields


def _is_behind(policy: Json, other: Json) -> bool:
    own, their = policy.get("position"), other.get("position")
    return isinstance(own, int) and isinstance(their, int) and their < own


class L7Policy(BalancerChild):
    name, path, key = "L7 policy", "/lbaas/l7policies", "l7policy"
    # Octavia closes any gap in the positions at once, so they have to be filled in order.
    created_after = (After(name, "listener_id", "listener_id", if_unknown=True, when=_is_behind),)
    list_key, cli = "l7policies", "loadbalancer l7policy"
    child_fields = {"L7 rule": "rules"}
    expendable = check_before_delete = True  # Its delete takes its rules along.
    hot_types = (
        ResourceType(
            "OS::Octavia::L7Policy",
            {
                **COMMON,
                "listener": link(
                    "listener",
                    api="listener_id",
                    required=True,
                    fixed=True,
                    samples=[example_of("listener"), example_of("listener", protocol_port=81)],
                    doc="The listener whose requests it examines.",
                ),
                "action": one_of(
                    *("REJECT", "REDIRECT_TO_POOL", "REDIRECT_TO_URL"),
                    required=True,
                    samples=["REJECT"],
                    doc="What is done with a request that matches all of its rules.",
                ),
                "redirect_pool": link(
                    "pool",
                    api="redirect_pool_id",
                    unset=None,
                    samples=[example_of("pool"), example_of("pool", name="second")],
                    sampled_with={"action": "REDIRECT_TO_POOL"},
                    doc="Where REDIRECT_TO_POOL sends the request.",
                ),
                "redirect_url": Prop(
                    unset=None,
                    samples=["http://example.com/a", "http://example.com/b"],
                    sampled_with={"action": "REDIRECT_TO_URL"},
                    doc="Where REDIRECT_TO_URL sends the client.",
                ),
                "position": at_least(
                    1, unset=_LAST_POSITION, doc="Its place among the policies. By default, last."
                ),
            },
            same("rules"),
            _policy,
            doc="Rejects or redirects the HTTP requests that match its rules.",
            example={"listener": example_of("listener"), "action": "REJECT"},
            can_be_external=True,
            aliases=("OS::Neutron::LBaaS::L7Policy",),
        ),
    )
    lookup = Lookup(("octavia.l7policy",))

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
    hot_types = (
        ResourceType(
            "OS::Octavia::L7Rule",
            {
                "l7policy": link(
                    "L7 policy",
                    api=parent,
                    required=True,
                    fixed=True,
                    doc="The policy that it belongs to.",
                ),
                "type": one_of(
                    *("HOST_NAME", "PATH", "FILE_TYPE", *_TYPES_WITH_KEY),
                    required=True,
                    doc="The part of the request that it examines.",
                ),
                "compare_type": one_of(
                    *("REGEX", "STARTS_WITH", "ENDS_WITH", "CONTAINS", "EQUAL_TO"),
                    required=True,
                    doc="How that part is compared with the value.",
                ),
                "key": Prop(
                    unset=None,
                    samples=["X-One", "X-Two"],
                    sampled_with={"type": "HEADER"},
                    doc="The name of the header or cookie.",
                ),
                "value": Prop(required=True, samples=["a", "b"], doc="What it is compared with."),
                "invert": flag(False, doc="Whether the rule matches when the comparison fails."),
                "admin_state_up": ADMIN_STATE,
            },
            finish=_rule,
            doc="One condition of an L7 policy.",
            example={
                "l7policy": example_of("L7 policy"),
                "type": "PATH",
                "compare_type": "EQUAL_TO",
                "value": "/admin",
            },
            aliases=("OS::Neutron::LBaaS::L7Rule",),
        ),
    )

    def changes(self, item: Item, wanted: Json) -> Json:
        found = super().changes(item, wanted)
        if "key" in wanted and wanted["type"] not in _TYPES_WITH_KEY:
            found.pop("key", None)  # Every update clears a key that the type does not use.
        return found
