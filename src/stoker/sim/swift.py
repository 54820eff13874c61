"""Containers, and the names of their objects."""

import json
from collections.abc import Iterable, Mapping

from stoker.sim.api import ApiError, Json, Reply, Request, raw
from stoker.sim.service import Service, World

_OWN = {"X-Trans-Id": "tx0"}


class Swift(Service):
    name, catalog_type = "swift", "object-store"
    version, catalog_path = "/v1/AUTH_", "/v1/AUTH_{}"

    def __init__(self, cloud: World) -> None:
        super().__init__(cloud)
        self.containers: dict[str, Json] = {}  # By project and name, with a slash between.
        self.accounts: dict[str, Json] = {}

    def all_holdings(self) -> Mapping[str, Mapping[str, Json]]:
        return {"swift containers": self.containers}

    def error_body(self, error: ApiError) -> Json:
        return raw(error.status, error.message, _OWN)[1] or {}

    def _route(self, request: Request, path: str) -> Reply:
        project_id, name, item = [*path.split("/", 2), "", ""][:3]
        if not request.user.owns({"project_id": project_id}):
            raise ApiError(403, "Access was denied to this resource.")
        if not name:
            _set(self.accounts.setdefault(project_id, {}), request, "x-account-")
            own = (e["name"] for e in self.containers.values() if e["project_id"] == project_id)
            return _listing(request, own)
        key, status = f"{project_id}/{name}", 202
        if request.method == "PUT" and not item and key not in self.containers:
            own_fields = {"name": name, "project_id": project_id, "objects": []}
            born = {"headers": {"x-timestamp": str(self.cloud.now())}}
            self.containers[key], status = own_fields | born, 201
        if key not in self.containers:
            raise ApiError(404, "The resource could not be found.")
        if item:
            return _at_object(request, self.containers[key], item)
        return self._at_container(request, key, status)

    def _at_container(self, request: Request, key: str, status: int) -> Reply:
        found = self.containers[key]
        _set(found["headers"], request, "x-container-")
        if request.method == "GET":
            return _listing(request, found["objects"])
        if request.method == "DELETE":
            if found["objects"]:
                raise ApiError(409, "There was a conflict when trying to complete your request.")
            del self.containers[key]
        count = {"x-container-object-count": str(len(found["objects"]))}
        return raw(status if request.method == "PUT" else 204, "", _OWN | found["headers"] | count)


def _set(headers: Json, request: Request, start: str) -> None:
    for name, value in request.headers.items():
        if name.startswith(start):
            headers.pop(name, None)
            headers |= {name: value} if value else {}


def _listing(request: Request, names: Iterable[str]) -> Reply:
    later = sorted(name for name in names if name > (request.param("marker") or ""))
    return raw(
        200, json.dumps([{"name": n} for n in later[: int(request.param("limit") or 10**4)]]), _OWN
    )


def _at_object(request: Request, container: Json, name: str) -> Reply:
    objects, texts = container["objects"], container.setdefault("texts", {})
    if request.method == "PUT":
        objects += [name] * (name not in objects)
        texts[name] = json.dumps(request.body)
    elif request.method == "GET" and name in objects:
        return raw(200, texts.get(name, ""), _OWN)
    elif name not in objects:
        raise ApiError(404, "The resource could not be found.")
    elif request.method == "DELETE":
        objects.remove(name)
    return raw(201 if request.method == "PUT" else 204, "", _OWN)
