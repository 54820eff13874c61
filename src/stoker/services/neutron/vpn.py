"""VPN services, their policies and their connections."""

from collections.abc import Sequence
from dataclasses import replace

from stoker.base.values import Json
from stoker.drivers.base import READY, Condition, Item, State
from stoker.drivers.hot_type import Expansion, ResourceType, same, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.order import After
from stoker.drivers.purge_rules import Delete
from stoker.schema.properties import Prop, Schema, at_least, link, one_of
from stoker.schema.samples import example_of
from stoker.services.neutron.base import NeutronDriver, where
from stoker.services.neutron.properties import DESCRIPTION, ENABLED, NAME, address_range

_CONNECTIONS = "/vpn/ipsec-site-connections"
_AES = [f"aes-{bits}" for bits in (128, 192, 256)]
_MODES = ("", *(f"-{mode}-{size}" for mode in ("ccm", "gcm") for size in (8, 12, 16)), "-ctr")
# Neutron refuses to change a policy that is in use.
_POLICY: Schema = {
    "name": NAME,
    "description": DESCRIPTION,
    "auth_algorithm": one_of(
        *("sha1", "sha256", "sha384", "sha512", "aes-xcbc", "aes-cmac"),
        default="sha1",
        samples=["sha384", "sha512"],
        fixed=True,
        doc="The hash.",
    ),
    "encryption_algorithm": one_of(
        "3des",
        *(aes + mode for mode in _MODES for aes in _AES),
        default="aes-128",
        samples=["aes-192", "aes-256"],
        fixed=True,
        doc="The cipher.",
    ),
    "pfs": one_of(
        *(f"group{n}" for n in (2, 5, *range(14, 32))),
        default="group5",
        fixed=True,
        doc="The Diffie-Hellman group.",
    ),
    "lifetime": Prop(
        keys={
            "units": one_of(
                "seconds", "kilobytes", default="seconds", samples=["seconds"], doc="Its unit."
            ),
            "value": at_least(60, default=3600, doc="How many of those."),
        },
        default={},
        fixed=True,
        doc="How long a key is used.",
    ),
}
# The newest Neutron answers SHA-1, which is Heat's default and its own, with 500.
_STRONG = {"auth_algorithm": "sha256"}
_ROUTER = example_of("router", external_gateway_info={"network": "public"})


class _VpnDriver(NeutronDriver):
    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        field = f"{self.key}_id"
        listed = await where(self.cloud, _CONNECTIONS, field, [item.id for item in items])
        return [
            [
                Obstacle.about(
                    each,
                    Nature.FOREIGN,
                    Connection.name,
                    relation=f"uses the {self.name}",
                    command=openstack(f"{Connection.cli} delete", each["id"]),
                )
                for each in listed
                if each[field] == item.id
            ]
            for item in items
        ]


class IkePolicy(_VpnDriver):
    name, path, key, list_key = "IKE policy", "/vpn/ikepolicies", "ikepolicy", "ikepolicies"
    cli = "vpn ike policy"
    hot_types = (
        ResourceType(
            "OS::Neutron::IKEPolicy",
            {
                **_POLICY,
                "phase1_negotiation_mode": one_of(
                    "main", default="main", fixed=True, doc="Its mode."
                ),
                "ike_version": one_of("v1", "v2", default="v1", fixed=True, doc="IKE's version."),
            },
            same(*_POLICY, "ike_version", "phase1_negotiation_mode", "tenant_id"),
            with_name,
            doc="How the ends of a VPN agree on keys.",
            example=_STRONG,
        ),
    )
    lookup, purge = Lookup(), Delete()


class IpsecPolicy(_VpnDriver):
    name, path, key, list_key = "IPsec policy", "/vpn/ipsecpolicies", "ipsecpolicy", "ipsecpolicies"
    cli = "vpn ipsec policy"
    hot_types = (
        ResourceType(
            "OS::Neutron::IPsecPolicy",
            {
                **_POLICY,
                "transform_protocol": one_of(
                    "esp", "ah", "ah-esp", default="esp", fixed=True, doc="The protocol."
                ),
                "encapsulation_mode": one_of(
                    "tunnel", "transport", default="tunnel", fixed=True, doc="The mode."
                ),
            },
            same(*_POLICY, "transform_protocol", "encapsulation_mode", "tenant_id"),
            with_name,
            doc="How a VPN's traffic is protected.",
            example=_STRONG,
        ),
    )
    lookup, purge = Lookup(), Delete()


class VpnService(_VpnDriver):
    name, path, key, cli = "VPN service", "/vpn/vpnservices", "vpnservice", "vpn service"
    created_after = (After("router interface", "router_id", "router_id"), After("router gateway"))
    hot_types = (
        ResourceType(
            "OS::Neutron::VPNService",
            {
                # Neutron refuses to change one that has no connection yet.
                "name": replace(NAME, on_change="replaces, unless it has a connection"),
                "description": replace(
                    DESCRIPTION, on_change="replaces, unless it has a connection"
                ),
                "admin_state_up": replace(
                    ENABLED, on_change="replaces, unless it has a connection"
                ),
                **{
                    kind: link(
                        kind,
                        api=f"{kind}_id",
                        old_name=f"{kind}_id",
                        required=True,
                        fixed=True,
                        untested="the router and the subnet have to be joined",
                        doc=f"The {kind} at our end.",
                    )
                    for kind in ("router", "subnet")
                },
            },
            same(
                "admin_state_up",
                "description",
                "name",
                "router_id",
                "status",
                "subnet_id",
                "tenant_id",
            ),
            with_name,
            doc="Our end of VPN connections.",
            example={
                "router": _ROUTER,
                "subnet": example_of("subnet"),
                "depends_on": [example_of("router interface", router=_ROUTER)],
            },
        ),
    )
    lookup, purge = Lookup(), Delete()

    def forcing_when_seen(self, item: Item, wanted: Json) -> list[str]:
        is_unused = item.seen.get("status") == "PENDING_CREATE"
        return list(self.changes(item, wanted)) if is_unused else []


def _connection(fields: Json, expansion: Expansion) -> Json:
    expansion.here.secrets.add(fields["psk"])
    return with_name(fields, expansion)


_DETECTION: Schema = {
    "actions": one_of(
        *("clear", "disabled", "hold", "restart", "restart-by-peer"),
        api="action",
        default="hold",
        doc="What happens when the peer is dead.",
    ),
    "interval": at_least(1, default=30, doc="Seconds between probes."),
    "timeout": at_least(1, default=120, samples=[200, 300], doc="Seconds until it counts as dead."),
}
_ENDS = {"ikepolicy_id": IkePolicy, "ipsecpolicy_id": IpsecPolicy, "vpnservice_id": VpnService}
_TERMS: Schema = {
    "name": NAME,
    "description": DESCRIPTION,
    "admin_state_up": ENABLED,
    "peer_address": Prop(
        required=True, samples=["192.0.2.2", "192.0.2.3"], doc="The peer's address."
    ),
    "peer_id": Prop(required=True, doc="The peer's identity."),
    "peer_cidrs": Prop(
        items=Prop(address_range),
        required=True,
        samples=[["172.16.0.0/24", "172.17.0.0/24"], ["172.18.0.0/24"]],
        doc="The address ranges behind the peer.",
    ),
    "psk": Prop(required=True, doc="The shared key, which Stoker never shows."),
    "mtu": at_least(68, default=1500, samples=[1400, 1300], doc="The largest packet."),
    "initiator": one_of(
        "bi-directional", "response-only", default="bi-directional", doc="Who may connect."
    ),
    "dpd": Prop(keys=_DETECTION, default={}, doc="How a dead peer is noticed."),
    **{
        k: link(end.name, required=True, fixed=True, doc=f"Its {end.name}.")
        for k, end in _ENDS.items()
    },
}


class Connection(NeutronDriver):
    name, path, key = "VPN connection", _CONNECTIONS, "ipsec_site_connection"
    cli, secret = "vpn ipsec site connection", ("psk",)
    deletes_while_busy = True
    hot_types = (
        ResourceType(
            "OS::Neutron::IPsecSiteConnection",
            _TERMS,
            same(*_TERMS, "auth_mode", "route_mode", "status", "tenant_id"),
            _connection,
            doc="A VPN to another site.",
            example={
                "peer_address": "192.0.2.1",
                "peer_id": "192.0.2.1",
                "peer_cidrs": ["172.20.0.0/24"],
                "psk": "open sesame",
                **{field: example_of(end.name) for field, end in _ENDS.items()},
            },
        ),
    )
    purge = Delete()

    def condition(self, seen: Json) -> Condition:
        """One is DOWN while its peer is away, which is not our fault."""
        is_pending = seen["status"].startswith("PENDING")
        return Condition(State.BUSY, f"it is {seen['status']}") if is_pending else READY
