"""Profiles and policies. A cluster keeps its own copy of each."""

from functools import partial

from stoker.base.masking import MASK
from stoker.base.values import Json
from stoker.operations.caller import Document
from stoker.operations.clustering import records, specs
from stoker.operations.clustering.records import POLICY, PROFILE
from stoker.schema.properties import MAPPING, TEXT, Prop, Schema, mapping
from stoker.server.call import ApiRequest
from stoker.server.clustering import common
from stoker.server.clustering.common import NAME, REQUIRED_NAME
from stoker.server.routes import READ, WRITE, Reply, Routes

routes = Routes("/v1")
_PLURALS = {PROFILE: "profiles", POLICY: "policies"}
_CHANGES: Schema = {"name": NAME, "metadata": MAPPING}
# Old clients still send the last two.
_NEW: Schema = {**_CHANGES, "spec": Prop(mapping, required=True), "cooldown": TEXT, "level": TEXT}
# These are hidden from readers, who could log in with them.
_PRIVATE = ("admin_pass", "user_data", "parameters", "environment", "files", "template", "hooks")


def _describe(call: ApiRequest, document: Document) -> Json:
    body, spec = document.body, document.body["spec"]
    if call.caller.is_reader:
        given = (spec.get("properties") or {}).items()
        spec = spec | {"properties": {k: MASK if k in _PRIVATE else v for k, v in given}}
    own = {"metadata": body["metadata"]} if document.sort == PROFILE else {"data": {}}
    made = document.project_id, body.get("user"), document.created_at, document.updated_at
    shown = {"id": document.id or None, "name": document.name, "type": body["type"], "spec": spec}
    return shown | own | common.provenance(*made)


async def index(sort: str, call: ApiRequest) -> Json:
    rows = common.documents(call, sort, partial(_describe, call), {"name": "name"}, "type")
    return {_PLURALS[sort]: rows}


async def create(sort: str, call: ApiRequest) -> Reply:
    given = common.wrapped(call, sort, {**_NEW, "name": REQUIRED_NAME})
    made = specs.create(call.caller, sort, given["name"], given["spec"], given.get("metadata", {}))
    return Reply(201, {sort: _describe(call, made)})


async def validate(sort: str, call: ApiRequest) -> Json:
    given = common.wrapped(call, sort, _NEW)
    draft = specs.validate(call.caller, sort, given["spec"], given.get("metadata", {}))
    return {sort: _describe(call, draft)}


async def show(sort: str, call: ApiRequest, key: str) -> Json:
    return {sort: _describe(call, records.document(call.caller, sort, key))}


async def update(sort: str, call: ApiRequest, key: str) -> Json:
    found = specs.update(call.caller, sort, key, common.wrapped(call, sort, _CHANGES))
    return {sort: _describe(call, found)}


async def delete(sort: str, call: ApiRequest, key: str) -> Reply:
    specs.delete(call.caller, sort, key)
    return Reply(204)


for _sort, _plural in _PLURALS.items():
    for _method, _tail, _handler in (
        ("GET", "", index),
        ("POST", "", create),
        ("POST", "/validate", validate),
        ("GET", "/{key}", show),
        ("PATCH", "/{key}", update),
        ("DELETE", "/{key}", delete),
    ):
        _access = READ if _method == "GET" else WRITE
        _rule = f"{_plural}:{'get' if _handler is show else _handler.__name__}"
        routes.on(_method, f"/{_plural}{_tail}", _access, _rule)(partial(_handler, _sort))
