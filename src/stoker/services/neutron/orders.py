"""The orders of creation that several Neutron types share."""

from collections.abc import Callable
from typing import Any

from stoker.base.values import UNKNOWN, IdOf, Json, Named
from stoker.drivers.order import After, Drafts

# For a resource that creates ports of its own, on networks that the template does not show.
AFTER_NETWORKING = tuple(map(After, ("subnet", "router interface", "router gateway")))


def _network(value: Any) -> Any:
    is_known = isinstance(value, IdOf) or (isinstance(value, Named) and value.kind == "network")
    return value if is_known else UNKNOWN


def _network_of(port_or_subnet: Any, drafts: Drafts) -> Any:
    return _network(drafts.of(port_or_subnet).get("network_id"))


def after_subnets(network: Callable[[Json], Any]) -> After:
    """For an object that takes an address from whichever subnet a network has."""
    return After("subnet", lambda draft, drafts: _network(network(draft)), "network_id")


def after_way_out(applies: Callable[[Json, Drafts], bool]) -> tuple[After, ...]:
    """A floating IP can lead to a port only once a router joins it to the external network."""

    def network_of_port(draft: Json, drafts: Drafts) -> Any:
        return _network_of(draft.get("port_id"), drafts) if applies(draft, drafts) else []

    def network_of_interface(draft: Json, drafts: Drafts) -> Any:
        return _network_of(draft.get("subnet_id") or draft["port_id"], drafts)

    return (
        After("router gateway", applies),
        After("router interface", network_of_port, network_of_interface, if_unknown=True),
    )
