"""Secrets, containers and orders."""

from dataclasses import replace
from functools import partial

from stoker.sim.api import ApiError, Json, Reply, Request, User, raw, route
from stoker.sim.service import Service, World
from stoker.sim.tables import Table, Tables

_NOUNS = {"secret": "Secret", "container": "Secrets container", "order": "Order"}


def _view(key: str, found: Json) -> Json:
    hidden = ("id", "project_id", "payload", "payload_content_type", "payload_content_encoding")
    shown = {name: value for name, value in found.items() if name not in hidden}
    if "payload" in found:
        shown["content_types"] = {"default": found["payload_content_type"]}
    return shown | {f"{key}_ref": f"http://barbican.invalid/v1/{key}s/{found['id']}"}


class Barbican(Service):
    name, catalog_type, version = "barbican", "key-manager", "/v1"

    def __init__(self, cloud: World) -> None:
        super().__init__(cloud)
        self.more = Tables(cloud.new_object, *map(self._table, _NOUNS))
        self.more["containers"].defaults["consumers"] = []
        self.more["orders"].on_create = self._generate
        self.more["secrets"].on_delete = self._take_out_of_containers

    def _table(self, key: str) -> Table:
        return Table(
            f"/{key}s",
            key,
            {"status": "ACTIVE"},
            has_envelope=False,
            missing=lambda _: ApiError(404, f"{_NOUNS[key]} not found."),
            view=partial(_view, key),
        )

    def error_body(self, error: ApiError) -> Json:
        return {"code": error.status, "title": "Error", "description": error.message}

    def handle(self, request: Request) -> Reply:
        return super().handle(replace(request, user=replace(request.user, admin=False)))

    @route("GET", "/secrets/*/payload")
    def payload(self, request: Request, key: str) -> Reply:
        return raw(200, self.more["secrets"].get(request.user, key)["payload"])

    def _generate(self, order: Json) -> None:
        def add(key: str, fields: Json) -> str:
            own = fields | {"name": order["meta"].get("name")}
            made = self.more.add(User("", order["project_id"]), self.more[f"{key}s"], own)
            return str(_view(key, made)[f"{key}_ref"])

        key = {"payload": "generated", "payload_content_type": "application/octet-stream"}
        if order["type"] == "key":
            order["secret_ref"] = add("secret", key)
        else:
            parts = [
                {"name": f"{e}_key", "secret_ref": add("secret", key)}
                for e in ("private", "public")
            ]
            order["container_ref"] = add("container", {"type": "rsa", "secret_refs": parts})

    def _take_out_of_containers(self, secret: Json) -> None:
        for each in self.more["containers"].rows.values():
            each["secret_refs"] = [
                e for e in each["secret_refs"] if secret["id"] not in e["secret_ref"]
            ]
