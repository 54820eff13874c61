"""Profiles and policies. A cluster keeps its own copy of each."""

import json
from dataclasses import replace
from functools import partial

from stoker.base.errors import Conflict
from stoker.base.masking import MASK
from stoker.base.values import Json
from stoker.clusters import operations
from stoker.schema.properties import MAPPING, TEXT, Prop, Schema, mapping
from stoker.server.call import Call
from stoker.server.clustering import lookup
from stoker.server.clustering.lookup import NAME, POLICY, PROFILE, REQUIRED_NAME
from stoker.server.routes import READ, WRITE, Reply, Routes
from stoker.services.senlin import document as written
from stoker.services.senlin.policies import POLICIES
from stoker.services.senlin.profiles import PROFILES
from stoker.store.documents import Document

routes = Routes("/v1")
_PLURALS = {PROFILE: "profiles", POLICY: "policies"}
_CHANGES: Schema = {"name": NAME, "metadata": MAPPING}
# Old clients still send the last two.
_NEW: Schema = {**_CHANGES, "spec": Prop(mapping, required=True), "cooldown": TEXT, "level": TEXT}
# A reader could log in with them.
_PRIVATE = ("admin_pass", "user_data", "parameters", "environment", "files", "template", "hooks")


def parse(sort: str, spec: Json) -> written.Document:
    text = json.dumps(spec, ensure_ascii=False)
    if sort == POLICY:
        return POLICIES.parse(text, "spec")
    parsed = PROFILES.parse(text, "spec")
    return replace(parsed, spec=operations.whole_profile(parsed.spec, None))


def spec_of(document: Document) -> written.Document:
    return parse(document.sort, document.body["spec"])


def _check_urls(call: Call, policy: Json) -> None:
    modes = policy.get("detection", {}).get("detection_modes", [])
    urls = [mode["options"].get("poll_url") for mode in modes]
    for url in filter(None, [*urls, policy.get("hooks", {}).get("params", {}).get("url")]):
        call.shared.authorities.allowed.check(url.replace("{nodename}", "node"))


def _body(call: Call, sort: str, said: Json) -> Json:
    parsed = parse(sort, said["spec"])
    if sort == POLICY:
        _check_urls(call, parsed.fields)
    versioned = f"{parsed.spec['type']}-{parsed.spec['version']}"
    return {"spec": said["spec"], "type": versioned, "metadata": said.get("metadata", {})}


def add_profile(call: Call, name: str, spec: Json) -> Document:
    return call.add_document(PROFILE, name, _body(call, PROFILE, {"spec": spec}))


def _describe(call: Call, document: Document) -> Json:
    body, spec = document.body, document.body["spec"]
    if call.is_reader:
        given = (spec.get("properties") or {}).items()
        spec = spec | {"properties": {k: MASK if k in _PRIVATE else v for k, v in given}}
    own = {"metadata": body["metadata"]} if document.sort == PROFILE else {"data": {}}
    made = document.project_id, body.get("user"), document.created_at, document.updated_at
    shown = {"id": document.id or None, "name": document.name, "type": body["type"], "spec": spec}
    return shown | own | lookup.provenance(*made)


async def index(sort: str, call: Call) -> Json:
    rows = [_describe(call, each) for each in call.documents(sort)]
    return {_PLURALS[sort]: lookup.listed(call, rows, "name", "type")}


async def create(sort: str, call: Call) -> Reply:
    said = lookup.wrapped(call, sort, {**_NEW, "name": REQUIRED_NAME})
    made = call.add_document(sort, said["name"], _body(call, sort, said))
    return Reply(201, {sort: _describe(call, made)})


async def validate(sort: str, call: Call) -> Json:
    body = _body(call, sort, lookup.wrapped(call, sort, _NEW))
    draft = Document("", sort, call.project_id, f"validated_{sort}", call.clock.now(), body)
    return {sort: _describe(call, draft)}


async def show(sort: str, call: Call, key: str) -> Json:
    return {sort: _describe(call, lookup.document(call, sort, key))}


async def update(sort: str, call: Call, key: str) -> Json:
    said, found = lookup.wrapped(call, sort, _CHANGES), lookup.document(call, sort, key)
    found.name = said.pop("name", found.name)
    found.body |= said
    call.save(found)
    return {sort: _describe(call, found)}


async def delete(sort: str, call: Call, key: str) -> Reply:
    found = lookup.document(call, sort, key)
    for held in lookup.all_held(call):
        profiles = (held.profile(node) for node in (None, *held.cluster.nodes.values()))
        if found.id in (*held.bindings, *(each["profile_id"] for each in profiles)):
            user = "a node" if held.is_lone else f"cluster {held.name!r}"
            raise Conflict(f"{sort} {found.name!r} is in use by {user}")
    call.remove(found)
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
        routes.on(_method, f"/{_plural}{_tail}", _access)(partial(_handler, _sort))
