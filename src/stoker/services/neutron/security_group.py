"""Security groups and their rules."""

from collections.abc import Sequence
from typing import Any

from stoker.base.ref import Ref
from stoker.base.values import Json, shaping
from stoker.cloud.service import Call, Query
from stoker.drivers.base import Item, Reading
from stoker.drivers.collection import RestDriver
from stoker.drivers.compare import canonical
from stoker.drivers.hot_type import Expansion, ResourceType, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.marker import Marker
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.drivers.purge_rules import Delete, GoesWith, needs
from stoker.schema import coerce
from stoker.schema.properties import (
    Prop,
    Schema,
    between,
    link,
    one_of,
)
from stoker.schema.samples import example_of
from stoker.services.neutron.base import NeutronDriver, where
from stoker.services.neutron.dialect import NEUTRON
from stoker.services.neutron.properties import (
    DESCRIPTION,
    NAME,
    address_range,
)

RULES = "/security-group-rules"
_MEANING = (
    *("direction", "ethertype", "protocol", "port_range_min", "port_range_max"),
    *("remote_ip_prefix", "remote_group_id"),
)
_OPEN_EGRESS = [{"direction": "egress", "ethertype": family} for family in ("IPv4", "IPv6")]
_PROTOCOL_NAMES = {"1": "icmp", "6": "tcp", "17": "udp", "58": "ipv6-icmp", "icmpv6": "ipv6-icmp"}


def _meaning(rule: Json) -> list[Any]:
    """Equal for two rules that Neutron would call duplicates."""
    plain = {name: canonical(rule.get(name)) for name in _MEANING}
    if rule.get("remote_ip_prefix") in ("0.0.0.0/0", "::/0"):
        plain["remote_ip_prefix"] = None
    protocol = str(rule.get("protocol") or "").lower()
    plain["protocol"] = _PROTOCOL_NAMES.get(protocol, protocol)
    return list(plain.values())


def _default_rules(group: Json) -> list[Json]:
    return [
        rule
        for rule in group["security_group_rules"]
        if _meaning(rule) in map(_meaning, _OPEN_EGRESS) and not Marker.on(rule)
    ]


def _security_group(fields: Json, expansion: Expansion) -> Json:
    for given in map(shaping, shaping(fields.pop("rules", []))):
        rule = given | {"security_group_id": expansion.id}
        if shaping(rule.pop("remote_mode")) == "remote_group_id":
            rule.pop("remote_ip_prefix", None)
            rule.setdefault("remote_group_id", expansion.id)
        if shaping(rule["direction"]) == "egress":  # As in Heat, one of its own ends the default.
            fields["default_egress"] = False
        expansion.add_like("rule", given, "security group rule", rule)
    return with_name(fields, expansion)


def _rule_keys(*, protocol: str | None, fixed: bool) -> Schema:
    """The properties of a rule, whether it is in a group's list or a resource of its own."""
    return {
        "description": Prop(fixed=fixed, doc="Free text about it."),
        "direction": one_of(
            "ingress", "egress", default="ingress", fixed=fixed, doc="Which way the traffic goes."
        ),
        "ethertype": one_of("IPv4", "IPv6", default="IPv4", fixed=fixed, doc="The IP version."),
        "protocol": Prop(
            default=protocol,
            fixed=fixed,
            doc="The protocol, by name or number.",
            samples=["UDP", "132"],
        ),
        "port_range_min": between(
            0,
            65535,
            fixed=fixed,
            doc="The first port, or the ICMP type.",
            samples=[8, 11],
            sampled_with={"protocol": "icmp"},
        ),
        "port_range_max": between(
            0,
            65535,
            fixed=fixed,
            doc="The last port, or the ICMP code.",
            samples=[0, 1],
            sampled_with={"protocol": "icmp", "port_range_min": 3},
        ),
        "remote_ip_prefix": Prop(
            address_range,
            fixed=fixed,
            doc="The addresses at the other end. The default is all.",
            samples=["192.0.2.0/24", "192.0.2.7"],
        ),
    }


_REMOTE_GROUP = "Allows the ports of this group, instead of a range of addresses."
_LISTED_RULE: Schema = {
    **_rule_keys(protocol=None, fixed=False),
    "remote_group_id": Prop(names="security group", doc=_REMOTE_GROUP),
    "remote_mode": one_of(
        *("remote_ip_prefix", "remote_group_id"),
        default="remote_ip_prefix",
        doc="With `remote_group_id` and no group named, the rule allows this group's own ports.",
    ),
}


class SecurityGroup(NeutronDriver):
    """Its own field `default_egress` says whether the rules that Neutron starts it with stay."""

    name, path, key = "security group", "/security-groups", "security_group"
    defaults = {"tags": [], "default_egress": True}
    afterwards = ("tags", "default_egress")
    check_before_delete = True  # It takes other groups' rules that name it.
    hot_types = (
        ResourceType(
            "OS::Neutron::SecurityGroup",
            {
                "name": NAME,
                "description": DESCRIPTION,
                "stateful": Prop(
                    coerce.boolean,
                    unset=True,
                    doc="Whether replies to allowed traffic are allowed too.",
                ),
                "rules": Prop(
                    items=Prop(keys=_LISTED_RULE),
                    doc="Its rules. An egress rule ends the default of allowing all egress.",
                    samples=[
                        [
                            {"protocol": "tcp", "port_range_min": 1, "port_range_max": 65535},
                            {"direction": "egress"},
                        ],
                        [{"remote_mode": "remote_group_id"}],
                    ],
                ),
            },
            finish=_security_group,
            doc="A set of firewall rules for ports.",
            example={},
            can_be_external=True,
        ),
    )
    lookup = Lookup(("neutron.security_group",), prefers_own=True)
    purge = Delete(
        # Deleting a group also deletes the rules of other groups that name it.
        ties=(needs("security group", "security_group_rules.remote_group_id"),),
        is_recreated=lambda group: group["name"] == "default",
        parts="security_group_rules",
    )

    def project_query(self) -> Query:
        """A filter by project would make that project a default group."""
        return {} if self.cloud.is_acting else super().project_query()

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        return [
            group | {"default_egress": bool(_default_rules(group))}
            if isinstance(group, dict)
            else group
            for group in await super().read(items)
        ]

    def changes(self, item: Item, wanted: Json) -> Json:
        found = super().changes(item, wanted)
        if found.get("default_egress") and not self._missing_defaults(item):
            del found["default_egress"]
        return found

    async def update(self, item: Item, changes: Json) -> None:
        await super().update(item, changes)
        if changes.get("default_egress"):
            body = {"security_group_rules": self._missing_defaults(item)}
            await self.cloud.send(Call(NEUTRON, "POST", RULES, body))
        elif "default_egress" in changes:
            for rule in _default_rules(item.seen):
                await self.cloud.send(Call(NEUTRON, "DELETE", f"{RULES}/{rule['id']}"))

    def _missing_defaults(self, item: Item) -> list[Json]:
        have = [_meaning(rule) for rule in item.seen["security_group_rules"]]
        return [
            rule | {"security_group_id": item.id}
            for rule in _OPEN_EGRESS
            if _meaning(rule) not in have
        ]

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        ids = [item.id for item in items]
        found: dict[str, list[Obstacle]] = {group: [] for group in ids}
        ports = await self.cloud.collect(NEUTRON, "/ports", "ports", {"security_groups": ids})
        ports = [port for port in ports if found.keys() & port["security_groups"]]
        server_ids = {p["device_id"] for p in ports if p["device_owner"].startswith("compute:")}
        servers = await self.peer("server", RestDriver).fetch(sorted(server_ids))
        for port in ports:
            for group in found.keys() & port["security_groups"]:
                found[group].append(_member(port, group, servers.get(port["device_id"])))
        rules = await where(self.cloud, RULES, "remote_group_id", ids)
        rules += [rule for item in items for rule in item.seen["security_group_rules"]]
        for rule in {rule["id"]: rule for rule in rules}.values():
            home, remote = rule["security_group_id"], rule["remote_group_id"]
            if remote in found and remote != home:
                found[remote].append(_rule(rule, f"of group {home} names the group"))
            if home in found and Marker.on(rule):
                found[home].append(_rule(rule, "is in the group"))
        return [found[group] for group in ids]


def _member(port: Json, group: str, server: Json | None) -> Obstacle:
    others = [other for other in port["security_groups"] if other != group]
    cut = Call(NEUTRON, "PUT", f"/ports/{port['id']}", {"port": {"security_groups": others}})
    user = f" for server {server['id']} ({server['name']})" if server else ""
    return Obstacle.about(
        port,
        Nature.FOREIGN,
        "port",
        relation=f"uses the security group{user}",
        command=openstack("port unset --security-group", group, port["id"]),
        remedy=Remedy.cutting("take the group off it", cut),
    )


def _rule(rule: Json, relation: str) -> Obstacle:
    command = openstack("security group rule delete", rule["id"])
    return Obstacle.about(
        rule, Nature.PART, "security group rule", relation=relation, command=command
    )


class SecurityGroupRule(NeutronDriver):
    name, path, key = "security group rule", RULES, "security_group_rule"
    has_natural_key = marks_its_objects = expendable = True
    bulk_size = 20
    hot_types = (
        ResourceType(
            "OS::Neutron::SecurityGroupRule",
            {
                **_rule_keys(protocol="tcp", fixed=True),
                "security_group": link(
                    "security group",
                    api="security_group_id",
                    required=True,
                    fixed=True,
                    doc="The group that it is in.",
                ),
                # This is no link, so that two groups may name each other. Neutron removes the
                # rule when the remote group is deleted.
                "remote_group": Prop(
                    api="remote_group_id", names="security group", fixed=True, doc=_REMOTE_GROUP
                ),
            },
            doc="One rule of a security group.",
            example={"security_group": example_of("security group")},
        ),
    )
    purge = GoesWith("security group")

    def deleted_with(self, fields: Json, seen: Json) -> set[Ref]:
        return {self.ref("security group", fields["security_group_id"])}

    def bulk_key(self, fields: Json) -> str:
        return str(fields["security_group_id"])

    def summary(self, fields: Json) -> str:
        ports = dict.fromkeys(
            str(fields[k]) for k in ("port_range_min", "port_range_max") if k in fields
        )
        remote = (
            "a group" if "remote_group_id" in fields else fields.get("remote_ip_prefix", "anywhere")
        )
        way = "to" if fields["direction"] == "egress" else "from"
        return " ".join(filter(None, (fields.get("protocol", "all"), "-".join(ports), way, remote)))

    def claims(self, fields: Json) -> set[str]:
        return {f"rule:{fields['security_group_id']}:{_meaning(fields)}"}

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        groups = [item.fields["security_group_id"] for item in items]
        rules = await where(self.cloud, RULES, "security_group_id", groups)
        return [
            [
                rule
                for rule in rules
                if rule["security_group_id"] == item.fields["security_group_id"]
                and (Marker.on(rule) == item.marker or _meaning(rule) == _meaning(item.fields))
            ]
            for item in items
        ]

    async def mark(self, item: Item) -> None:
        """Neutron cannot change a rule."""

    unmark = mark

    async def survey(self) -> list[Marker]:
        return []
