"""Orders that the cloud needs and templates leave out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from stoker.engine.plan import Want, is_under
from stoker.values import UNKNOWN, IdOf, Named, leaves


def add_implicit_edges(new: Sequence[Want], wants: Mapping[str, Want]) -> None:
    """Order each new want behind those that it needs, unless they are themselves behind it."""
    subnets, interfaces = defaultdict(list), defaultdict(list)
    by_name: dict[Named, Want] = {}
    for want in wants.values():
        if want.kind == "subnet":
            subnets[_network(want.draft["network_id"])].append(want)
        elif want.kind == "router interface":
            end = want.draft.get("subnet_id") or want.draft["port_id"]
            interfaces[_network_of(end, wants)].append(want)
        if isinstance(name := want.draft.get("name"), str):
            by_name[Named(want.kind, name)] = want
    subnets.pop(UNKNOWN, None)

    def leaders(want: Want) -> Iterator[Want]:
        draft = want.draft
        yield from (by_name[x] for x in leaves(draft) if isinstance(x, Named) and x in by_name)
        if want.kind == "port" and not _names_its_subnets(draft.get("fixed_ips")):
            yield from subnets.get(_network(draft["network_id"]), ())
        elif want.kind == "router" and isinstance(gate := draft.get("external_gateway_info"), dict):
            yield from subnets.get(_network(gate["network_id"]), ())
        elif want.kind == "floating ip":
            yield from subnets.get(_network(draft["floating_network_id"]), ())
            if "port_id" in draft:
                network = _network_of(draft["port_id"], wants)
                for other, found in interfaces.items():
                    if network == other or UNKNOWN in (network, other):
                        yield from found

    followers: defaultdict[Want, list[Want]] = defaultdict(list)
    for want in new:
        for leader in leaders(want):
            followers[leader].append(want)
    for leader, behind in followers.items():
        ahead = _ahead_of(leader, wants)
        # A gate that is unfolding will come behind all of its new wants.
        scopes = [wants[path].scope for path in ahead if wants[path].unfold]
        for want in behind:
            inside = any(is_under(want.path, scope) for scope in scopes)
            if want.path not in ahead and not inside and leader.path not in want.after:
                want.after = [*want.after, leader.path]


def _names_its_subnets(addresses: Any) -> bool:
    if not isinstance(addresses, list):
        return False
    return all(isinstance(address, dict) and "subnet_id" in address for address in addresses)


def _network(value: Any) -> Any:
    return value if isinstance(value, IdOf) or getattr(value, "kind", "") == "network" else UNKNOWN


def _network_of(port_or_subnet: Any, wants: Mapping[str, Want]) -> Any:
    want = wants.get(port_or_subnet.path) if isinstance(port_or_subnet, IdOf) else None
    return _network(want.draft.get("network_id")) if want else UNKNOWN


def _ahead_of(want: Want, wants: Mapping[str, Want]) -> set[str]:
    ahead, unvisited = {want.path}, [want]
    while unvisited:
        fresh = set(unvisited.pop().after) - ahead
        ahead |= fresh
        unvisited += [wants[path] for path in fresh]
    return ahead
