"""Listeners."""

from stoker.base.ref import Ref
from stoker.base.values import Json
from stoker.drivers.hot_type import ResourceType, same, with_name
from stoker.drivers.lookup import Lookup
from stoker.schema import coerce
from stoker.schema.properties import TEXT, Prop, between, link
from stoker.schema.samples import example_of
from stoker.services.barbican.dialect import id_in
from stoker.services.neutron.properties import address_range
from stoker.services.octavia.children import BalancerChild
from stoker.services.octavia.properties import COMMON, PROJECT, certificates, protocol

_NO_CERTIFICATES = "it needs a real certificate, so an example in the manual tests it"
_STORED_AS = ("secret", "secret container")


class Listener(BalancerChild):
    name, path, key, cli = "listener", "/lbaas/listeners", "listener", "loadbalancer listener"
    child_fields = {"L7 policy": "l7policies"}
    check_before_delete = True  # Its delete takes its L7 policies along.
    hot_types = (
        ResourceType(
            "OS::Octavia::Listener",
            {
                **COMMON,
                "loadbalancer": link(
                    "load balancer",
                    api="loadbalancer_id",
                    required=True,
                    fixed=True,
                    doc="The load balancer that it belongs to.",
                ),
                "protocol": protocol("The protocol that clients speak.", "TCP", "HTTP"),
                "protocol_port": between(
                    1, 65535, required=True, fixed=True, doc="The port that it listens on."
                ),
                # This is no link, since Octavia clears it when the pool is deleted.
                "default_pool": Prop(
                    api="default_pool_id",
                    names="pool",
                    unset=None,
                    set_by_others=True,
                    samples=[example_of("pool"), example_of("pool", name="second")],
                    doc="The pool that gets its requests, unless that pool names the listener.",
                ),
                "connection_limit": Prop(
                    coerce.integer, default=-1, doc="The most connections at once, or -1 for any."
                ),
                "allowed_cidrs": Prop(
                    items=Prop(address_range),
                    unset=None,
                    samples=[["192.0.2.0/24", "198.51.100.0/24"], ["203.0.113.0/24"]],
                    doc="The address ranges that may connect. By default, all.",
                ),
                "default_tls_container_ref": Prop(
                    unset=None,
                    untested=_NO_CERTIFICATES,
                    doc="The URL of the certificate for TERMINATED_HTTPS.",
                ),
                "sni_container_refs": Prop(
                    items=TEXT,
                    unset=[],
                    untested=_NO_CERTIFICATES,
                    doc="The URLs of more certificates, chosen by the name that a client asks for.",
                ),
                "tenant_id": PROJECT,
            },
            same("loadbalancers", "default_pool_id"),
            with_name,
            doc="A port on which a load balancer accepts connections.",
            example={
                "loadbalancer": example_of("load balancer"),
                "protocol": "HTTP",
                "protocol_port": 80,
            },
            can_be_external=True,
            aliases=("OS::Neutron::LBaaS::Listener",),
        ),
    )
    lookup = Lookup(("octavia.listener", "neutron.lbaas.listener"))

    def needs(self, fields: Json, seen: Json) -> set[Ref]:
        """Octavia reads the certificates again at each change, and Barbican does not guard them."""
        own = {self.ref(kind, id_in(url)) for url in certificates(fields) for kind in _STORED_AS}
        return super().needs(fields, seen) | own

    def claims(self, fields: Json) -> set[str]:
        family = fields["protocol"] if fields["protocol"] in ("UDP", "SCTP") else "TCP"
        return {f"listener:{fields['loadbalancer_id']}:{family}:{fields['protocol_port']}"}
