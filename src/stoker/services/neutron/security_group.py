"""Security groups and their rules."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from stoker.base.ref import Ref
from stoker.base.times import created_at
from stoker.base.values import Json, is_known, shaping
from stoker.cloud.service import Call, Query
from stoker.drivers.base import Item, Located, Reading
from stoker.drivers.collection import RestDriver
from stoker.drivers.compare import canonical
from stoker.drivers.description import Chosen, Description, FoundObject
from stoker.drivers.hot_type import Expansion, ResourceType, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.marker import Marker, unmarked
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
from stoker.services.neutron.users import server_of

RULES = "/security-group-rules"
_MEANING = (
    *("direction", "ethertype", "protocol", "port_range_min", "port_range_max"),
    *("remote_ip_prefix", "remote_group_id", "remote_address_group_id"),
)
_FAMILIES = ["IPv4", "IPv6"]
# The names that Neutron knows, with IANA's numbers.
_PROTOCOLS = {
    "ip": 0,
    "hopopt": 0,
    "icmp": 1,
    "igmp": 2,
    "ipip": 4,
    "tcp": 6,
    "egp": 8,
    "udp": 17,
    "dccp": 33,
    "ipv6-encap": 41,
    "ipv6-route": 43,
    "ipv6-frag": 44,
    "rsvp": 46,
    "gre": 47,
    "esp": 50,
    "ah": 51,
    "ipv6-icmp": 58,
    "icmpv6": 58,
    "ipv6-nonxt": 59,
    "ipv6-opts": 60,
    "ospf": 89,
    "vrrp": 112,
    "pgm": 113,
    "sctp": 132,
    "udplite": 136,
}
# Operators can change the rules that a new group gets, so a read keeps what those were.
_FIRST_RULES, _OPEN_FAMILIES = "first_rule_ids", "first_open_families"
# A field: the IP versions for which the template lists the very rule that a new group has.
_LISTED = "listed_open_egress"
_SAME_REQUEST = 1.0  # Seconds.


def _meaning(rule: Json) -> list[Any]:
    """Equal for two rules that Neutron would call duplicates."""
    plain = {name: canonical(rule.get(name)) for name in _MEANING}
    if rule.get("remote_ip_prefix") in ("0.0.0.0/0", "::/0"):
        plain["remote_ip_prefix"] = None
    if (plain["port_range_min"], plain["port_range_max"]) == (1, 65535):
        plain["port_range_min"] = plain["port_range_max"] = None
    name = str(rule.get("protocol") or "any").lower()
    number = str(_PROTOCOLS.get(name, name))
    plain["protocol"] = "58" if (number, plain["ethertype"]) == ("1", "IPv6") else number
    return list(plain.values())


def _open_egress(family: str) -> Json:
    return {"direction": "egress", "ethertype": family}


def _is_open_egress(rule: Json) -> bool:
    return _meaning(rule) == _meaning(_open_egress(rule["ethertype"]))


def _can_be_listed(rule: Json) -> bool:
    is_own = rule["remote_group_id"] in (None, rule["security_group_id"])
    return is_own and not rule.get("remote_address_group_id")


def _is_default_egress(rule: Json) -> bool:
    return _is_open_egress(rule) and not Marker.on(rule)


def _first_rules(group: Json, fields: Json) -> Json:
    """What Neutron started the group with, judging by the earliest reading of it."""
    if _FIRST_RULES in group:
        return {name: group[name] for name in (_FIRST_RULES, _OPEN_FAMILIES)}
    rules, born = group["security_group_rules"], created_at(group) or 0
    ids = [rule["id"] for rule in rules if (created_at(rule) or 0) <= born + _SAME_REQUEST]
    families = sorted(rule["ethertype"] for rule in rules if _is_default_egress(rule))
    is_hidden = not families and fields.get("default_egress") is False  # It was ended already.
    return {_FIRST_RULES: sorted(ids), _OPEN_FAMILIES: _FAMILIES if is_hidden else families}


def _summary(rule: Json) -> str:
    ports = (rule.get(name) for name in ("port_range_min", "port_range_max"))
    span = "-".join(dict.fromkeys(str(port) for port in ports if port is not None))
    is_group = rule.get("remote_group_id") or rule.get("remote_address_group_id")
    remote = "a group" if is_group else rule.get("remote_ip_prefix") or "anywhere"
    way = "to" if rule["direction"] == "egress" else "from"
    return " ".join(filter(None, (rule.get("protocol") or "all", span, way, remote)))


def _security_group(fields: Json, expansion: Expansion) -> Json:
    for given in map(shaping, shaping(fields.pop("rules", []))):
        rule = given | {"security_group_id": expansion.id}
        if shaping(rule.pop("remote_mode")) == "remote_group_id":
            rule.pop("remote_ip_prefix", None)
            rule.setdefault("remote_group_id", expansion.id)
        if shaping(rule["direction"]) == "egress":  # As in Heat, one of its own ends the default.
            fields["default_egress"] = False
            if is_known(given) and _is_open_egress(rule):
                fields[_LISTED] = sorted({*fields.get(_LISTED, ()), rule["ethertype"]})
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
            sampled_with={"port_range_min": None, "port_range_max": None},
        ),
        "port_range_min": between(
            0,
            65535,
            fixed=fixed,
            doc="The first port, or the ICMP type.",
            samples=[8, 11],
            sampled_with={"protocol": "icmp", "port_range_max": None},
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
    afterwards = ("tags", "default_egress", _LISTED)
    enforced = ("default_egress",)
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
        readings = await super().read(items)
        for item, group in zip(items, readings, strict=True):
            if isinstance(group, dict):
                group |= _first_rules(item.seen or group, item.fields)
                group["default_egress"] = any(
                    map(_is_default_egress, group["security_group_rules"])
                )
        return readings

    def changes(self, item: Item, wanted: Json) -> Json:
        found = super().changes(item, {k: v for k, v in wanted.items() if k != _LISTED})
        found.pop("default_egress", None)
        if wanted.get("default_egress", True):
            return found | ({"default_egress": True} if self._closed_families(item) else {})
        rules, listed = item.seen["security_group_rules"], wanted.get(_LISTED, ())
        unwanted = [
            r["id"] for r in rules if _is_default_egress(r) and r["ethertype"] not in listed
        ]
        return found | ({"default_egress": unwanted} if unwanted else {})

    def ignored(self, wanted: Json) -> set[str]:
        return {_LISTED}

    def fields_as_found(self, seen: Json, wanted: Json) -> Json:
        egress = {name: wanted[name] for name in ["default_egress"] if name in wanted}
        return super().fields_as_found(seen, wanted) | egress

    async def update(self, item: Item, changes: Json) -> None:
        await super().update(item, changes)
        if "default_egress" not in changes:
            return
        change = changes["default_egress"]  # True to restore them, or else the ids to delete.
        restoring = change is True
        for rule in item.seen["security_group_rules"]:
            if self._is_dropped_egress(item, rule) if restoring else rule["id"] in change:
                await self.cloud.send(Call(NEUTRON, "DELETE", f"{RULES}/{rule['id']}"))
        if restoring:
            home = {"security_group_id": item.id}
            rules = [_open_egress(family) | home for family in self._closed_families(item)]
            await self.cloud.send(Call(NEUTRON, "POST", RULES, {"security_group_rules": rules}))

    def _is_dropped_egress(self, item: Item, rule: Json) -> bool:
        """Whether it is a listed rule that is about to go, and is in the way of a default one."""
        was_listed = item.fields.get("default_egress") is False
        return was_listed and _is_open_egress(rule) and item.marker.shares_owner(Marker.on(rule))

    def _closed_families(self, item: Item) -> list[str]:
        """The IP versions that have lost the egress rule which the group started with."""
        still_open = {
            rule["ethertype"]
            for rule in item.seen["security_group_rules"]
            if _is_open_egress(rule) and not self._is_dropped_egress(item, rule)
        }
        first = _first_rules(item.seen, item.fields)[_OPEN_FAMILIES]
        return [family for family in first if family not in still_open]

    async def describe(self, found: Located, chosen: Chosen) -> Description:
        described, rules = await super().describe(found, chosen), found.seen["security_group_rules"]
        own = [each for each in rules if not chosen.is_owned(SecurityGroupRule.name, each)]
        listed = [each for each in own if _can_be_listed(each)]
        egress = [each for each in listed if each["direction"] == "egress"]
        if len(egress) == len(_FAMILIES) and all(map(_is_open_egress, egress)):
            listed = [each for each in listed if each not in egress]
        elif not egress and chosen.is_copy:
            described.omissions.append("its copy lets all traffic out, as a new group does")
        described.fields["rules"] = [
            unmarked(each)
            | {"remote_group_id": None}
            | {"remote_mode": "remote_group_id" if each["remote_group_id"] else None}
            for each in listed
        ]
        described.omissions += [
            f"its rule {each['id']} names an address group, which no property can"
            for each in own
            if each.get("remote_address_group_id")
        ]
        return described

    async def parts_of(self, chosen: Chosen) -> list[FoundObject]:
        """Two groups may name each other, so such a rule is a resource of its own."""
        return [
            FoundObject(SecurityGroupRule.name, rule, {"protocol": rule["protocol"] or "any"})
            for group in chosen.of(self.name).values()
            for rule in group["security_group_rules"]
            if rule["remote_group_id"] and not _can_be_listed(rule)
        ]

    async def additions(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        return [
            [
                replace(
                    _rule(rule, "is in the group"),
                    name=_summary(rule),
                    remedy=Remedy.deleting(Call(NEUTRON, "DELETE", f"{RULES}/{rule['id']}")),
                    prop="rules",
                )
                for rule in item.seen["security_group_rules"]
                if rule["id"] not in item.seen[_FIRST_RULES]
                and not (
                    _is_default_egress(rule) and rule["ethertype"] in item.seen[_OPEN_FAMILIES]
                )
            ]
            for item in items
        ]

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        ids = [item.id for item in items]
        found: dict[str, list[Obstacle]] = {group: [] for group in ids}
        ports = await self.cloud.collect(NEUTRON, "/ports", "ports", {"security_groups": ids})
        ports = [port for port in ports if found.keys() & port["security_groups"]]
        server_ids = {*map(server_of, ports)} - {""}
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

    def fields_as_found(self, seen: Json, wanted: Json) -> Json:
        is_same = _meaning(seen) == _meaning(wanted)
        spelt = {name: wanted[name] for name in (*_MEANING, "description") if name in wanted}
        return super().fields_as_found(seen, wanted) | (spelt if is_same else {})

    def summary(self, fields: Json) -> str:
        return _summary(fields)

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

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        """A group's default rule stays when a resource that asked for the same is deleted."""
        return [
            None if item.deleting and isinstance(rule, dict) and _is_default_egress(rule) else rule
            for item, rule in zip(items, await super().read(items), strict=True)
        ]

    def outlives_entry(self, seen: Json) -> bool:
        """It is for the group's own update to delete such a rule."""
        return _is_default_egress(seen)

    async def delete(self, item: Item) -> None:
        if not self.outlives_entry(item.seen):
            await super().delete(item)

    async def mark(self, item: Item) -> None:
        """Neutron cannot change a rule."""

    unmark = mark

    async def survey(self) -> list[Marker]:
        return []
