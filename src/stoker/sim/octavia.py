"""Load balancers. A balancer's provisioning status is the lock on all that is under it."""

from collections.abc import Callable, Mapping

from stoker.sim.api import ApiError, Json, Reply, Request, User, matching, route
from stoker.sim.neutron import Neutron
from stoker.sim.service import Service, World

STATUS = "provisioning_status"
_COMMON = {
    "name": "",
    "description": "",
    "admin_state_up": True,
    "tags": [],
    STATUS: "PENDING_CREATE",
}
_HTTP_CHECK = {"http_method": "GET", "url_path": "/", "expected_codes": "200"}
_DEFAULTS: dict[str, Json] = {
    "loadbalancers": {"flavor_id": None, "provider": "amphora"},
    "listeners": {"default_pool_id": None, "connection_limit": -1, "allowed_cidrs": None}
    | {"default_tls_container_ref": None, "sni_container_refs": []},
    "pools": {"session_persistence": None, "tls_enabled": False},
    "healthmonitors": dict.fromkeys(_HTTP_CHECK),
    "l7policies": {"redirect_pool_id": None, "redirect_url": None},
    "rules": {"key": None, "invert": False},
    "members": {"weight": 1, "subnet_id": None, "monitor_address": None, "monitor_port": None},
}
_COLLECTION = "/lbaas/(loadbalancers|listeners|pools|healthmonitors|l7policies)"
_BELOW = "/lbaas/(pools|l7policies)/*/(members|rules)"


def _key(table: str) -> str:
    return "l7policy" if table == "l7policies" else table[:-1]


def _transport(listener: Json) -> str:
    return str(listener["protocol"]) if listener["protocol"] in ("UDP", "SCTP") else "TCP"


def _check_monitor(monitor: Json, sent: Json) -> None:
    if monitor["type"] not in ("HTTP", "HTTPS") and (refused := _HTTP_CHECK.keys() & sent.keys()):
        raise ApiError(400, f"{min(refused)} is not a valid option for health monitors")


def _check_ovn_supports(table: str, child: Json) -> None:
    is_layer_4 = child.get("protocol", "TCP") in ("TCP", "UDP", "SCTP") and table != "l7policies"
    if not is_layer_4 or child.get("lb_algorithm", "SOURCE_IP_PORT") != "SOURCE_IP_PORT":
        raise ApiError(501, "Provider 'ovn' does not support a requested option")


class Octavia(Service):
    name, catalog_type, version = "octavia", "load-balancer", "/v2"

    def __init__(self, cloud: World, neutron: Neutron) -> None:
        super().__init__(cloud)
        self.neutron = neutron
        self.tables: dict[str, dict[str, Json]] = {table: {} for table in _DEFAULTS}

    def holdings(self) -> Mapping[str, Mapping[str, Json]]:
        return self.tables

    def error_body(self, error: ApiError) -> Json:
        if error.name == "plain":
            return {"code": error.status, "title": "Bad Request", "description": error.message}
        return {"faultcode": "Client", "faultstring": error.message, "debuginfo": None}

    def _get(self, user: User, table: str, object_id: str, style: str = "") -> Json:
        found = self.tables[table].get(object_id)
        if not found:
            raise ApiError(404, f"{_key(table).title()} {object_id} not found.", style)
        if not user.owns(found):
            raise ApiError(403, "Policy does not allow this request to be performed.")
        return found

    def _where(self, table: str, field: str, value: str) -> list[Json]:
        return [found for found in self.tables[table].values() if found.get(field) == value]

    def _view(self, table: str, found: Json) -> Json:
        def references(table: str, field: str) -> list[Json]:
            return [{"id": each["id"]} for each in self._where(table, field, found["id"])]

        more: Json = {"loadbalancers": [{"id": found["loadbalancer_id"]}]}
        if table == "loadbalancers":
            more = {name: references(name, "loadbalancer_id") for name in ("listeners", "pools")}
        elif table == "listeners":
            more["l7policies"] = references("l7policies", "listener_id")
        elif table == "l7policies":
            more["rules"] = references("rules", "l7policy_id")
        elif table == "healthmonitors":
            more["pools"] = [{"id": found["pool_id"]}]
        elif table == "pools":
            more["listeners"] = references("listeners", "default_pool_id")
            more["members"] = references("members", "pool_id")
            for monitor in references("healthmonitors", "pool_id"):
                more["healthmonitor_id"] = monitor["id"]
        return found | more

    def _work(
        self, balancer_id: str, subjects: list[Json], then: Callable[[], object] = dict
    ) -> None:
        """Hold the balancer's lock while the worker is busy."""
        balancer = self.tables["loadbalancers"][balancer_id]
        balancer[STATUS] = "PENDING_UPDATE"

        def finish() -> None:
            for found in (balancer, *subjects):
                found[STATUS] = "ACTIVE"
            then()

        self.cloud.later(0.7, finish)

    def _require_mutable(self, balancer_id: str) -> None:
        if self.tables["loadbalancers"][balancer_id][STATUS] != "ACTIVE":
            raise ApiError(409, f"Load Balancer {balancer_id} is immutable and cannot be updated.")

    @route("GET", _COLLECTION)
    def index(self, request: Request, table: str) -> Reply:
        found = filter(request.user.owns, matching(request, self.tables[table].values()))
        return self.page(request, table, (self._view(table, each) for each in found))

    @route("GET", _COLLECTION + "/*")
    def show(self, request: Request, table: str, object_id: str) -> Reply:
        return 200, {_key(table): self._view(table, self._get(request.user, table, object_id))}

    @route("POST", _COLLECTION)
    def create(self, request: Request, table: str) -> Reply:
        sent = request.body[_key(table)]
        made = self.cloud.new_object(request.user, _COMMON, _DEFAULTS[table], sent)
        if table == "healthmonitors":
            _check_monitor(made, sent)
            made |= _HTTP_CHECK | sent if made["type"] in ("HTTP", "HTTPS") else {}
        if table == "loadbalancers":
            self._add_balancer(request.user, made)
        else:
            self._add_child(request.user, table, made)
            self._work(made["loadbalancer_id"], [made])
        return 201, {_key(table): self._view(table, made)}

    def _add_balancer(self, user: User, balancer: Json) -> None:
        if "vip_port_id" in balancer:  # Octavia leaves no mark on a port that it is given.
            port = self.neutron.get(user, "ports", balancer["vip_port_id"])
        else:
            port = self._add_port(user, balancer)
        address = port["fixed_ips"][0]
        balancer |= {"vip_port_id": port["id"], "vip_address": address["ip_address"]}
        balancer |= {"vip_network_id": port["network_id"], "vip_subnet_id": address["subnet_id"]}
        balancer["loadbalancer_id"] = balancer["id"]
        self.tables["loadbalancers"][balancer["id"]] = balancer
        self.cloud.later(3, lambda: balancer.update({STATUS: "ACTIVE"}))

    def _add_port(self, user: User, balancer: Json) -> Json:
        neutron = self.neutron
        try:
            if "vip_subnet_id" not in balancer:
                on_network = neutron.where("subnets", network_id=balancer["vip_network_id"])
                balancer["vip_subnet_id"] = on_network[0]["id"]
            subnet = neutron.get(user, "subnets", balancer["vip_subnet_id"])
        except ApiError as error:
            raise ApiError(400, f"Validation failure: {error.message}") from None
        address = {"subnet_id": subnet["id"], "ip_address": balancer.get("vip_address")}
        device = {"device_id": f"lb-{balancer['id']}", "device_owner": "Octavia"}
        fields = {
            "name": f"octavia-lb-{balancer['id']}",
            "fixed_ips": [address],
            "security_groups": [],
        }
        return neutron.add(user, "ports", {"network_id": subnet["network_id"], **fields, **device})

    def _add_child(self, user: User, table: str, child: Json) -> None:
        parent_table = next(
            t
            for t in ("l7policies", "pools", "listeners", "loadbalancers")
            if f"{_key(t)}_id" in child
        )
        parent = self._get(user, parent_table, child[f"{_key(parent_table)}_id"])
        child["loadbalancer_id"] = parent["loadbalancer_id"]
        self._require_mutable(child["loadbalancer_id"])
        if self.tables["loadbalancers"][child["loadbalancer_id"]].get("provider") == "ovn":
            _check_ovn_supports(table, child)
        unique = {
            "listeners": ("loadbalancer_id", "protocol_port"),
            "members": ("pool_id", "address", "protocol_port"),
            "healthmonitors": ("pool_id",),
        }.get(table, ("id",))
        takes_listener = table == "pools" and parent_table == "listeners"
        if (takes_listener and parent["default_pool_id"]) or any(
            all(other[field] == child[field] for field in unique)
            and (table != "listeners" or _transport(other) == _transport(child))
            for other in self.tables[table].values()
        ):
            raise ApiError(409, f"Duplicate {_key(table)}.")
        if takes_listener:
            parent["default_pool_id"] = child["id"]
            del child["listener_id"]
        self.tables[table][child["id"]] = child
        if table == "l7policies":
            self._renumber(child, child.get("position"))

    def _renumber(self, policy: Json, position: int | None) -> None:
        others = [
            each
            for each in self._where("l7policies", "listener_id", policy["listener_id"])
            if each is not policy
        ]
        others.sort(key=lambda each: each["position"])
        others.insert(position - 1 if position else len(others), policy)
        for number, each in enumerate(others, 1):
            each["position"] = number

    @route("PUT", _COLLECTION + "/*")
    def update(self, request: Request, table: str, object_id: str) -> Reply:
        found = self._get(request.user, table, object_id)
        self._require_mutable(found["loadbalancer_id"])
        changes = dict(request.body[_key(table)])
        if table == "healthmonitors":
            _check_monitor(found, changes)
        if table == "rules" and (found | changes)["type"] not in ("HEADER", "COOKIE"):
            changes["key"] = None
        if changes.get("allowed_cidrs") == []:
            changes["allowed_cidrs"] = None
        found[STATUS] = "PENDING_UPDATE"
        if "position" in changes:
            self._renumber(found, changes.pop("position"))
        if "action" in changes:
            changes = _DEFAULTS[table] | changes
        self._work(found["loadbalancer_id"], [found], lambda: found.update(changes))
        return 200, {_key(table): self._view(table, found)}

    @route("DELETE", _COLLECTION + "/*")
    def delete(self, request: Request, table: str, object_id: str) -> Reply:
        found = self._get(request.user, table, object_id)
        if table == "loadbalancers":
            self._delete_balancer(found, cascade=request.param("cascade") in ("true", "True"))
            return 204, None
        if table == "pools" and self._where("l7policies", "redirect_pool_id", object_id):
            raise ApiError(409, f"Pool {object_id} is in use by an L7 policy")
        self._require_mutable(found["loadbalancer_id"])
        found[STATUS] = "PENDING_DELETE"
        self._work(found["loadbalancer_id"], [], lambda: self._discard(table, object_id))
        return 204, None

    def _delete_balancer(self, balancer: Json, *, cascade: bool) -> None:
        shown = self._view("loadbalancers", balancer)
        if not cascade and (shown["listeners"] or shown["pools"]):
            raise ApiError(400, f"Cannot delete Load Balancer {balancer['id']} - it has children")
        if balancer[STATUS].startswith("PENDING"):
            raise ApiError(
                409, f"Invalid state {balancer[STATUS]} of loadbalancer {balancer['id']}"
            )
        balancer[STATUS] = "PENDING_DELETE"

        def finish() -> None:
            self._discard("loadbalancers", balancer["id"])
            for port in self.neutron.where(
                "ports", id=balancer["vip_port_id"], device_owner="Octavia"
            ):
                self.neutron.discard("ports", port)

        self.cloud.later(2, finish)

    def _discard(self, table: str, object_id: str) -> None:
        del self.tables[table][object_id]
        for listener in self._where("listeners", "default_pool_id", object_id):
            listener["default_pool_id"] = None
        for other, rows in self.tables.items():
            for child in self._where(other, f"{_key(table)}_id", object_id):
                if child["id"] in rows:
                    self._discard(other, child["id"])

    # Members and rules live under their parent's path.

    @route("GET", _BELOW)
    def list_below(self, request: Request, above: str, parent_id: str, table: str) -> Reply:
        self._get(request.user, above, parent_id, "plain")
        return self.page(request, table, self._where(table, f"{_key(above)}_id", parent_id))

    @route("GET", _BELOW + "/*")
    def show_below(self, request: Request, above: str, parent_id: str, *child: str) -> Reply:
        self._get(request.user, above, parent_id, "plain")
        return self.show(request, *child)

    @route("POST", _BELOW)
    def create_below(self, request: Request, above: str, parent_id: str, table: str) -> Reply:
        request.body[_key(table)] = request.body[_key(table)] | {f"{_key(above)}_id": parent_id}
        return self.create(request, table)

    @route("PUT", _BELOW + "/*")
    def update_below(self, request: Request, above: str, parent_id: str, *child: str) -> Reply:
        return self.update(request, *child)

    @route("DELETE", _BELOW + "/*")
    def delete_below(self, request: Request, above: str, parent_id: str, *child: str) -> Reply:
        return self.delete(request, *child)

    @route("PUT", "/lbaas/pools/*/members")
    def set_members(self, request: Request, pool_id: str) -> Reply:
        pool = self._get(request.user, "pools", pool_id, "plain")
        self._require_mutable(pool["loadbalancer_id"])
        known = {
            (m["address"], m["protocol_port"]): m
            for m in self._where("members", "pool_id", pool_id)
        }
        place = {"pool_id": pool_id, "loadbalancer_id": pool["loadbalancer_id"]}
        listed = []
        for asked in request.body["members"]:
            member = known.pop((asked["address"], asked["protocol_port"]), None)
            member = member or self.cloud.new_object(
                request.user, _COMMON, _DEFAULTS["members"], place
            )
            member |= asked
            self.tables["members"][member["id"]] = member
            listed.append(member)
        if request.param("additive_only") not in ("true", "True"):
            for member in known.values():
                self._discard("members", member["id"])
        self._work(pool["loadbalancer_id"], listed)
        return 202, None
