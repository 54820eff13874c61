"""Placement's providers and classes, as far as reserved slots need them."""

from collections.abc import Mapping

from stoker.sim.api import ApiError, Json, Reply, Request, require_admin, route
from stoker.sim.hosts import Hosts
from stoker.sim.service import Service, World


class Placement(Service):
    name, catalog_type, version = "placement", "placement", ""

    def __init__(self, cloud: World, nova: Hosts) -> None:
        super().__init__(cloud)
        self._nova = nova
        self.classes: dict[str, Json] = {}

    def all_holdings(self) -> Mapping[str, Mapping[str, Json]]:
        return {"placement classes": self.classes, "placement providers": self._nova.providers}

    def error_body(self, error: ApiError) -> Json:
        return {"errors": [{"status": error.status, "title": "Error", "detail": error.message}]}

    def handle(self, request: Request) -> Reply:
        require_admin(request, "placement")
        return super().handle(request)

    def _all(self) -> dict[str, Json]:
        usual: Json = {"inventories": {}, "traits": [], "generation": 0}
        roots = {
            name: usual
            | {"uuid": name, "name": name, "host": name}
            | self._nova.devices.get(name, {})
            for name in self._nova.hosts
        }
        return roots | self._nova.providers

    def _provider(self, key: str) -> Json:
        if key not in (found := self._all()):
            raise ApiError(404, f"No resource provider with uuid {key} found")
        return found[key]

    @route("GET", "/resource_providers")
    def index(self, request: Request) -> Reply:
        name, tree = request.param("name"), request.param("in_tree")
        found = [
            e
            for e in self._all().values()
            if name in (None, e["name"]) and tree in (None, e["host"])
        ]
        return 200, {"resource_providers": found}

    @route("POST", "/resource_providers")
    def create(self, request: Request) -> Reply:
        if (key := request.body["uuid"]) in self._nova.providers:
            raise ApiError(409, f"Conflicting resource provider uuid: {key} already exists.")
        own = {"host": request.body["parent_provider_uuid"], "generation": 0, "traits": []}
        self._nova.providers[key] = request.body | own | {"inventories": {}}
        return 200, self._nova.providers[key]

    @route("GET", "/resource_providers/*")
    def show_provider(self, request: Request, key: str) -> Reply:
        return 200, self._provider(key)

    @route("GET", "/resource_providers/*/(inventories|traits)")
    def show(self, request: Request, key: str, part: str) -> Reply:
        found = self._provider(key)
        return 200, {part: found[part], "resource_provider_generation": found["generation"]}

    @route("PUT", "/resource_providers/*/inventories")
    def set_inventories(self, request: Request, key: str) -> Reply:
        found, given = self._provider(key), request.body["inventories"]
        if request.body["resource_provider_generation"] != found["generation"]:
            raise ApiError(409, "resource provider generation conflict")
        if not given.keys() <= self.classes.keys():
            raise ApiError(400, "Unknown resource class in inventory")
        found["inventories"] = {name: {"reserved": 0} | each for name, each in given.items()}
        found["generation"] += 1
        return self.show(request, key, "inventories")

    @route("DELETE", "/resource_providers/*/inventories/*")
    def delete_inventory(self, request: Request, key: str, name: str) -> Reply:
        if name not in (found := self._provider(key))["inventories"]:
            raise ApiError(404, f"No inventory of class {name} found for delete")
        if self._nova.slots_used(found["host"], name):
            raise ApiError(409, f"Unable to delete inventory of class {name}: it is in use.")
        del found["inventories"][name]
        found["generation"] += 1
        return 204, None

    @route("DELETE", "/resource_providers/*")
    def delete(self, request: Request, key: str) -> Reply:
        found = self._provider(key)
        if any(self._nova.slots_used(found["host"], name) for name in found["inventories"]):
            raise ApiError(409, "Resource provider has allocations.")
        del self._nova.providers[key]
        return 204, None

    @route("GET", "/resource_classes/*")
    def show_class(self, request: Request, name: str) -> Reply:
        if name not in self.classes:
            raise ApiError(404, f"No such resource class {name}.")
        return 200, self.classes[name]

    @route("PUT", "/resource_classes/*")
    def put_class(self, request: Request, name: str) -> Reply:
        self.classes[name] = {"name": name}
        return 204, None

    @route("DELETE", "/resource_classes/*")
    def delete_class(self, request: Request, name: str) -> Reply:
        self.show_class(request, name)
        if any(name in each["inventories"] for each in self._nova.providers.values()):
            raise ApiError(409, "Cannot delete resource class. Class is in use in inventory.")
        del self.classes[name]
        return 204, None
