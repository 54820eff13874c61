"""QoS policies and their rules."""

from collections.abc import Sequence
from dataclasses import replace

from stoker.base.values import Json
from stoker.drivers.base import Item
from stoker.drivers.hot_type import ResourceType, same, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.nested import NestedDriver
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.purge_rules import NotPurged
from stoker.schema import coerce
from stoker.schema.properties import Prop, Schema, at_least, flag, link, one_of
from stoker.schema.samples import example_of
from stoker.services.neutron.base import NeutronDriver
from stoker.services.neutron.dialect import NEUTRON
from stoker.services.neutron.properties import DESCRIPTION, NAME, PROJECT

_ADMINS = NotPurged("only an admin manages it")
_DIRECTION = one_of("egress", "ingress", default="egress", doc="Which way it counts.")
_MARKS = (0, *range(8, 42, 2), 46, 48, 56)


class QosPolicy(NeutronDriver):
    name, path, key, list_key = "QoS policy", "/qos/policies", "policy", "policies"
    cli = "network qos policy"
    hot_types = (
        ResourceType(
            "OS::Neutron::QoSPolicy",
            {
                "name": NAME,
                "description": DESCRIPTION,
                "shared": flag(False, doc="Whether every project may use it."),
                "tenant_id": PROJECT,
            },
            same("rules"),
            with_name,
            doc="A set of rules on the traffic of ports and networks.",
            example={},
            is_for_admins=True,
            can_be_external=True,
        ),
    )
    lookup = Lookup(("neutron.qos_policy",))
    purge = _ADMINS

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        """Neutron cannot filter these by their policy."""
        query = {"fields": ["id", "name", "project_id", "description", "qos_policy_id"]}
        users = {
            kind: await self.cloud.collect(self.service, f"/{kind}s", f"{kind}s", query)
            for kind in ("network", "port")
        }
        verbs = {"network": "network set --no-qos-policy", "port": "port unset --qos-policy"}
        return [
            [
                Obstacle.about(
                    each,
                    Nature.FOREIGN,
                    kind,
                    relation="has the policy",
                    command=openstack(verbs[kind], each["id"]),
                )
                for kind, listed in users.items()
                for each in listed
                if each.get("qos_policy_id") == item.id
            ]
            for item in items
        ]


def _rule_type(title: str, doc: str, terms: Schema, example: Json) -> tuple[ResourceType]:
    policy = link("QoS policy", api="qos_policy_id", required=True, fixed=True, doc="Its policy.")
    ignored = Prop(api="ignored", untested="it is ignored", doc="Its policy's project is its own.")
    return (
        ResourceType(
            f"OS::Neutron::QoS{title}Rule",
            {"policy": policy, **terms, "tenant_id": ignored},
            finish=lambda fields, _: {k: v for k, v in fields.items() if k != "ignored"},
            doc=doc,
            example={"policy": example_of("QoS policy"), **example},
            is_for_admins=True,
        ),
    )


class _Rule(NestedDriver):
    """A policy has one of each sort and direction, which is how one is found."""

    service, cli, parent_field, purge = NEUTRON, "network qos rule", "qos_policy_id", _ADMINS
    synchronous = is_optional = has_natural_key = True

    def claims(self, fields: Json) -> set[str]:
        return {f"{self.name}:{fields['qos_policy_id']}:{fields.get('direction')}"}


class BandwidthLimit(_Rule):
    name, key = "QoS bandwidth limit", "bandwidth_limit_rule"
    path = f"/qos/policies/{{}}/{key}s"
    hot_types = _rule_type(
        "BandwidthLimit",
        "The most bandwidth that a port gets.",
        {
            "max_kbps": at_least(0, required=True, doc="The limit, in kbit/s."),
            "max_burst_kbps": at_least(0, default=0, doc="The size of a burst, in kbit."),
            "direction": _DIRECTION,
        },
        {"max_kbps": 1000},
    )


class DscpMarking(_Rule):
    name, key = "QoS marking", "dscp_marking_rule"
    path = f"/qos/policies/{{}}/{key}s"
    hot_types = _rule_type(
        "DscpMarking",
        "Marks a port's outgoing packets.",
        {"dscp_mark": Prop(coerce.integer, required=True, choices=_MARKS, doc="The DSCP mark.")},
        {"dscp_mark": 16},
    )


class MinimumBandwidth(_Rule):
    name, key = "QoS minimum bandwidth", "minimum_bandwidth_rule"
    path = f"/qos/policies/{{}}/{key}s"
    hot_types = _rule_type(
        "MinimumBandwidth",
        "The least bandwidth that a port gets.",
        {"min_kbps": at_least(0, required=True, doc="In kbit/s."), "direction": _DIRECTION},
        {"min_kbps": 100},
    )


class MinimumPacketRate(_Rule):
    name, key = "QoS minimum packet rate", "minimum_packet_rate_rule"
    path = f"/qos/policies/{{}}/{key}s"
    hot_types = _rule_type(
        "MinimumPacketRate",
        "The least packet rate that a port gets.",
        {
            "min_kpps": at_least(0, required=True, doc="In thousands of packets a second."),
            "direction": replace(_DIRECTION, choices=("any", "egress", "ingress")),
        },
        {"min_kpps": 100},
    )
