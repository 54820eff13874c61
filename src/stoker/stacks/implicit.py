"""Orders that the cloud needs and templates leave out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from stoker.base.values import UNKNOWN, IdOf, Named, leaves
from stoker.engine.model.plan import DesiredResource, is_under


class _Index:
    def __init__(self, desired_resources: Mapping[str, DesiredResource]) -> None:
        self._desired_resources = desired_resources
        self._of_kind: defaultdict[str, list[DesiredResource]] = defaultdict(list)
        self._subnets: defaultdict[Any, list[DesiredResource]] = defaultdict(list)
        self._by_name: dict[Named, DesiredResource] = {}
        for desired in desired_resources.values():
            self._of_kind[desired.kind].append(desired)
            if (
                desired.kind == "subnet"
                and (network := _network(desired.draft["network_id"])) != UNKNOWN
            ):
                self._subnets[network].append(desired)
            if isinstance(name := desired.draft.get("name"), str):
                self._by_name[Named(desired.kind, name)] = desired

    def leaders(self, desired: DesiredResource) -> Iterator[DesiredResource]:
        draft = desired.draft
        yield from (
            self._by_name[x] for x in leaves(draft) if isinstance(x, Named) and x in self._by_name
        )
        match desired.kind, draft:
            case "port", _ if not _names_its_subnets(draft.get("fixed_ips")):
                yield from self._subnets.get(_network(draft["network_id"]), ())
            case ("router", {"external_gateway_info": {"network_id": network}}) | (
                "router gateway",
                {"network_id": network},
            ):
                yield from self._subnets.get(_network(network), ())
            case "floating ip", _:
                yield from self._subnets.get(_network(draft["floating_network_id"]), ())
                if "port_id" in draft or self._of_kind["floating ip association"]:
                    yield from self._way_out(draft.get("port_id"))
            case "floating ip association", _:
                yield from self._way_out(draft.get("port_id"))
            case (("cluster" | "cluster node" | "policy binding"), _):  # It makes its own ports.
                for kind in ("subnet", "router interface", "router gateway"):
                    yield from self._of_kind[kind]
            case "lease", _:
                yield from self._of_kind["managed host"]
            case "route", {"router_id": router}:
                for other in (*self._of_kind["router interface"], *self._of_kind["router gateway"]):
                    if _may_be_same(router, other.draft["router_id"]):
                        yield other
            case "server", {"ports": list(ports)}:  # A port that is bound can get no trunk.
                yield from (
                    each for each in self._of_kind["trunk"] if each.draft["port_id"] in ports
                )
            case "L7 policy", {"position": int(position)}:  # Octavia closes any gap at once.
                for other in self._of_kind["L7 policy"]:
                    earlier = (
                        isinstance(place := other.draft.get("position"), int) and place < position
                    )
                    if earlier and _may_be_same(draft["listener_id"], other.draft["listener_id"]):
                        yield other

    def _way_out(self, port: Any) -> Iterator[DesiredResource]:
        network = _network_of(port, self._desired_resources)
        yield from self._of_kind["router gateway"]
        for interface in self._of_kind["router interface"]:
            end = interface.draft.get("subnet_id") or interface.draft["port_id"]
            if _may_be_same(network, _network_of(end, self._desired_resources)):
                yield interface


def _may_be_same(one: Any, other: Any) -> bool:
    return bool(one == other or UNKNOWN in (one, other))


def add_implicit_edges(
    new: Sequence[DesiredResource], desired_resources: Mapping[str, DesiredResource]
) -> None:
    """Order each new want behind those that it needs, unless they are themselves behind it."""
    index = _Index(desired_resources)
    followers: defaultdict[DesiredResource, list[DesiredResource]] = defaultdict(list)
    for desired in new:
        for leader in index.leaders(desired):
            followers[leader].append(desired)
    for leader, behind in followers.items():
        ahead = _ahead_of(leader, desired_resources)
        # A gate that is unfolding will come behind all of its new wants.
        scopes = [desired_resources[path].scope for path in ahead if desired_resources[path].unfold]
        for desired in behind:
            inside = any(is_under(desired.path, scope) for scope in scopes)
            if desired.path not in ahead and not inside and leader.path not in desired.after:
                desired.after = [*desired.after, leader.path]


def _names_its_subnets(addresses: Any) -> bool:
    if not isinstance(addresses, list):
        return False
    return all(isinstance(address, dict) and "subnet_id" in address for address in addresses)


def _network(value: Any) -> Any:
    return value if isinstance(value, IdOf) or getattr(value, "kind", "") == "network" else UNKNOWN


def _network_of(port_or_subnet: Any, desired_resources: Mapping[str, DesiredResource]) -> Any:
    desired = (
        desired_resources.get(port_or_subnet.path) if isinstance(port_or_subnet, IdOf) else None
    )
    return _network(desired.draft.get("network_id")) if desired else UNKNOWN


def _ahead_of(
    desired: DesiredResource, desired_resources: Mapping[str, DesiredResource]
) -> set[str]:
    ahead, unvisited = {desired.path}, [desired]
    while unvisited:
        fresh = set(unvisited.pop().after) - ahead
        ahead |= fresh
        unvisited += [desired_resources[path] for path in fresh if path in desired_resources]
    return ahead
