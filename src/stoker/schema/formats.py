"""The custom constraints: formats that can be checked at once, and sorts of cloud object."""

import json
import re
import time
from collections.abc import Callable
from ipaddress import ip_address, ip_network

from stoker.base.times import parse_iso


def _range(text: str) -> object:
    return "/" in text and ip_network(text, strict=False)


def _dns_name(text: str) -> bool:
    labels = text.removesuffix(".").split(".")
    numeric_top = text.endswith(".") and len(labels) > 1 and labels[-1].isdigit()
    fine = all(re.fullmatch(r"(?!-)[a-z0-9-]{1,63}(?<!-)", label) for label in labels)
    return fine and not numeric_top and len(text.removesuffix(".")) <= 255


def _zone(text: str) -> object:
    from zoneinfo import ZoneInfo

    return ZoneInfo(text)


def _schedule(text: str) -> object:
    from croniter import croniter

    return croniter.is_valid(text)


_MAC = "|".join(
    rf"([0-9a-f]{{{digits}}}[:.-]){{{groups - 1}}}[0-9a-f]{{{digits}}}"
    for groups, digits in ((6, "1,2"), (3, "1,4"), (2, "5,6"), (1, "11,12"))
)
# What each is called in a message, and a test that gives something true or raises.
FORMATS: dict[str, tuple[str, Callable[[str], object]]] = {
    "ip_addr": ("an IP address", ip_address),
    "net_cidr": ("a CIDR, such as 10.0.0.0/24", _range),
    "ip_or_cidr": ("an IP address or a CIDR", lambda text: _range(text) or ip_address(text)),
    "mac_addr": ("a MAC address", lambda text: re.fullmatch(_MAC, text, re.IGNORECASE)),
    "dns_name": ("a DNS name in lower case", _dns_name),
    "dns_domain": ("a DNS name that ends in a dot", lambda t: t.endswith(".") and _dns_name(t)),
    "rel_dns_name": (
        "a DNS name that does not end in a dot",
        lambda text: not text.endswith(".") and len(text) <= 252 and _dns_name(text),
    ),
    "iso_8601": ("a time in ISO 8601", lambda text: [parse_iso(text.strip())]),
    "expiration": ("a future time in ISO 8601", lambda text: parse_iso(text.strip()) > time.time()),
    "timezone": ("a time zone, such as Europe/Paris", _zone),
    "cron_expression": ("a cron expression", _schedule),
    "json_string": ("JSON", lambda text: [json.loads(text)]),
}
# These name an object, which is looked for in the cloud before anything is created.
OBJECTS = (
    *("glance.image", "nova.flavor", "nova.keypair"),
    *("nova.network", "nova.server", "neutron.address_scope"),
    *("neutron.network", "neutron.port", "neutron.qos_policy"),
    *("neutron.router", "neutron.security_group", "neutron.segment"),
    *("neutron.subnet", "neutron.subnetpool", "neutron.lbaas.listener"),
    *("neutron.lbaas.loadbalancer", "neutron.lbaas.pool", "cinder.backup"),
    *("cinder.snapshot", "cinder.volume", "cinder.vtype"),
    *("octavia.flavor", "octavia.l7policy", "octavia.listener"),
    *("octavia.loadbalancer", "octavia.pool", "keystone.project"),
    "keystone.user",
)
# Heat has these too. They are about things that no type here uses.
UNCHECKED = (
    *("barbican.container", "barbican.secret", "blazar.reservation", "cinder.qos_specs"),
    *("designate.zone", "ironic.node", "ironic.portgroup", "magnum.cluster_template"),
    *("keystone.domain", "keystone.group", "keystone.region", "keystone.role", "keystone.service"),
    *("manila.share_network", "manila.share_snapshot", "manila.share_type", "mistral.workflow"),
    *("neutron.flow_classifier", "neutron.port_pair", "neutron.port_pair_group", "nova.host"),
    *("neutron.lbaas.provider", "neutron.taas.tap_flow", "neutron.taas.tap_service"),
    *("octavia.availabilityzone", "octavia.availabilityzoneprofile", "octavia.flavorprofile"),
    *("test_constr", "trove.flavor", "zaqar.queue"),
)


def conform(name: str, value: object) -> str:
    """The value, if it is in the format."""
    description, test = FORMATS[name]
    try:
        if isinstance(value, str) and test(value):
            return value
    except (ValueError, LookupError, OSError, RecursionError):
        pass
    raise ValueError(f"must be {description}")
