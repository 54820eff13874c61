"""Neutron's API: the same few routes over every collection. Its bases have the rules."""

from stoker.sim.api import ApiError, Json, Reply, Request, matching, require_admin, route
from stoker.sim.fabric import TABLES
from stoker.sim.routing import Routing

_COLLECTION = "(?:/qos)?/(" + "|".join(name.replace("_", "-") for name in TABLES) + ")"


def _table(collection: str) -> str:
    return collection.replace("-", "_")


def _key(table: str) -> str:
    return table.replace("policies", "policys")[:-1]


class Neutron(Routing):
    name, catalog_type, version = "neutron", "network", "/v2.0"

    def error_body(self, error: ApiError) -> Json:
        name = error.name or "BadRequest"
        return {"NeutronError": {"type": name, "message": error.message, "detail": ""}}

    def handle(self, request: Request) -> Reply:
        if self.absent.isdisjoint(map(_table, request.path.split("/")[:4])):
            return super().handle(request)
        unknown = ApiError(404, "The resource could not be found.", "HTTPNotFound")
        return unknown.status, self.error_body(unknown)

    @route("GET", _COLLECTION)
    def index(self, request: Request, collection: str) -> Reply:
        table = _table(collection)
        if table == "security_groups":
            self.default_group(request.user)
        rows = self.tables[table]
        ids = request.query.get("id", rows)
        found = matching(request, (rows[each] for each in ids if each in rows))
        visible = [each for each in found if self.sees(request.user, each)]
        return self.page(request, table, (self.view(table, each) for each in visible))

    @route("GET", _COLLECTION + "/*")
    def show(self, request: Request, collection: str, object_id: str) -> Reply:
        table = _table(collection)
        return 200, {_key(table): self.view(table, self.get(request.user, table, object_id))}

    @route("POST", _COLLECTION)
    def create(self, request: Request, collection: str) -> Reply:
        table = _table(collection)
        if table not in request.body:
            made = self.add(request.user, table, request.body[_key(table)])
            return 201, {_key(table): self.view(table, made)}
        batch: list[Json] = []
        try:
            batch.extend(self.add(request.user, table, each) for each in request.body[table])
        except ApiError:
            for made in batch:
                self.discard(table, made)
            raise
        return 201, {table: [self.view(table, made) for made in batch]}

    def _writable(self, request: Request, table: str, object_id: str) -> Json:
        found = self.get(request.user, table, object_id)
        if not request.user.owns(found):
            require_admin(request, f"a change to {table}")
        expected = request.headers.get("if-match", "").removeprefix("revision_number=")
        if expected and int(expected) != found["revision_number"]:
            message = (
                f"Constrained to {expected}, but current revision is {found['revision_number']}"
            )
            raise ApiError(412, message, "RevisionNumberConstraintFailed")
        return found

    @route("PUT", _COLLECTION + "/*")
    def update(self, request: Request, collection: str, object_id: str) -> Reply:
        table = _table(collection)
        found = self._writable(request, table, object_id)
        self.change(request.user, table, found, request.body[_key(table)])
        return 200, {_key(table): self.view(table, found)}

    @route("PUT", _COLLECTION + "/*/tags")
    def set_tags(self, request: Request, collection: str, object_id: str) -> Reply:
        table = _table(collection)
        found = self._writable(request, table, object_id)
        self.change(request.user, table, found, {"tags": request.body["tags"]})
        return 200, request.body

    @route("DELETE", _COLLECTION + "/*")
    def delete(self, request: Request, collection: str, object_id: str) -> Reply:
        table = _table(collection)
        self.remove(request.user, table, self._writable(request, table, object_id))
        for segment in self.where("segments", network_id=object_id):
            self.discard("segments", segment)
        return 204, None

    @route("PUT", "/routers/*/(add|remove)_router_interface")
    def interface(self, request: Request, router_id: str, verb: str) -> Reply:
        router = self._writable(request, "routers", router_id)
        port = (self.plug if verb == "add" else self.unplug)(request.user, router, request.body)
        subnet_id = port["fixed_ips"][0]["subnet_id"]
        return 200, {"id": router_id, "port_id": port["id"], "subnet_id": subnet_id}

    @route("PUT", "/routers/*/(add|remove)_extraroutes")
    def routes(self, request: Request, router_id: str, verb: str) -> Reply:
        router, given = (
            self._writable(request, "routers", router_id),
            request.body["router"]["routes"],
        )
        others = [each for each in router["routes"] if each not in given]
        self.change(request.user, "routers", router, {"routes": others + given * (verb == "add")})
        return 200, {"router": router}

    @route("PUT", "/trunks/*/(add|remove)_subports")
    def subports(self, request: Request, trunk_id: str, verb: str) -> Reply:
        trunk, given = self._writable(request, "trunks", trunk_id), request.body["sub_ports"]
        if not trunk["admin_state_up"]:
            raise ApiError(409, f"Trunk {trunk_id} is currently disabled.", "TrunkDisabled")
        if verb == "add":
            self.add_to_trunk(request.user, trunk, given)
        named = {each["port_id"] for each in given}
        others = [each for each in trunk["sub_ports"] if each["port_id"] not in named]
        trunk["sub_ports"] = others + given * (verb == "add")
        return 200, trunk

    def view(self, table: str, found: Json) -> Json:
        shown = found | {"tenant_id": found["project_id"]}
        if table == "networks":
            shown["subnets"] = [s["id"] for s in self.where("subnets", network_id=found["id"])]
        elif table == "security_groups":
            rules = self.where("security_group_rules", security_group_id=found["id"])
            shown["security_group_rules"] = rules
        elif table == "policies":
            kinds = [each for each in self.more.tables.values() if each.path.startswith("/qos")]
            shown["rules"] = [r for each in kinds for r in each.where(qos_policy_id=found["id"])]
        elif table == "ports":
            for trunk in self.where("trunks", port_id=found["id"]):
                shown["trunk_details"] = {"trunk_id": trunk["id"], "sub_ports": trunk["sub_ports"]}
        return shown
