"""Software configs and deployments: those made here, and those of stacks, which are only shown."""

from stoker.base.errors import BadInput, Conflict, Missing
from stoker.base.masking import MASK
from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.schema.properties import (
    MAPPING,
    REQUIRED,
    TEXT,
    Prop,
    Schema,
    anything,
    checked,
    mapping,
    one_of,
)
from stoker.server.call import Call
from stoker.server.orchestration.lookup import ROOT
from stoker.server.routes import READ, WRITE, Reply, Routes
from stoker.services.heat.signalled import Deployment
from stoker.stacks.signals import Target
from stoker.stacks.spec import own_id
from stoker.store.documents import Document, Documents
from stoker.store.records import Entry, Phase
from stoker.store.store import Store

routes = Routes(ROOT)
CONFIG, DEPLOYMENT = "software config", "software deployment"
_CONFIG: Schema = {
    "name": Prop(default="", blank_counts=True),
    "group": Prop(default="Heat::Ungrouped"),
    "config": Prop(anything, default="", blank_counts=True),
    **dict.fromkeys(("inputs", "outputs"), Prop(items=MAPPING, default=[])),
    "options": Prop(mapping, default={}),
}
_DEPLOYMENT: Schema = {
    **dict.fromkeys(("config_id", "action", "status_reason"), TEXT),
    **dict.fromkeys(("input_values", "output_values"), MAPPING),
    "status": one_of("IN_PROGRESS", "COMPLETE", "FAILED"),
}
_NEW: Json = {
    "action": "INIT",
    "status": "COMPLETE",
    "status_reason": "",
    "input_values": {},
    "output_values": None,
}
# They often hold passwords, and nothing says which.
_PRIVATE = ("config", "inputs", "input_values", "output_values")


def _describe(document: Document) -> Json:
    times = {
        "creation_time": timestamp(document.created_at),
        "updated_time": document.updated_at and timestamp(document.updated_at),
    }
    return {"id": document.id} | {k: v for k, v in document.body.items() if k != "user"} | times


def _in_stacks(call: Call) -> list[Entry]:
    found = call.store.entries_in(call.project_id, Deployment.name)
    return [each for each in found if each.phase is Phase.LIVE and not each.retired]


def _config_of(entry: Entry) -> Json:
    made = {"id": own_id(entry.owner_id, f"{entry.path}/config")}
    made["creation_time"] = timestamp(entry.started_at or 0)
    return made | {name: entry.fields[name] for name in _CONFIG}


def _deployment_of(entry: Entry) -> Json:
    action, _, status = entry.status.partition("_")
    return {
        "id": own_id(entry.owner_id, entry.path),
        "config_id": _config_of(entry)["id"],
        "server_id": entry.fields["server"],
        "action": action,
        "status": status,
        "status_reason": entry.reason,
        "input_values": {each["name"]: each["value"] for each in entry.fields["inputs"]},
        "output_values": entry.seen.get("outputs"),
        "creation_time": timestamp(entry.started_at or 0),
        "updated_time": entry.finished_at and timestamp(entry.finished_at),
    }


def _all(call: Call, sort: str) -> list[Json]:
    of_stacks = map(_config_of if sort == CONFIG else _deployment_of, _in_stacks(call))
    found = [*map(_describe, call.documents(sort)), *of_stacks]
    private = _PRIVATE if call.is_reader else ()
    return [{k: MASK if k in private else v for k, v in each.items()} for each in found]


def _one(call: Call, sort: str, key: str) -> Json:
    for each in _all(call, sort):
        if each["id"] == key:
            return each
    raise Missing(f"there is no {sort} {key!r}")


def _own(call: Call, sort: str, key: str) -> Document:
    for document in call.documents(sort, id=key):
        return document
    _one(call, sort, key)
    raise Conflict(f"this {sort} belongs to a stack: update that")


def _offered(store: Store, project_id: str, server_id: str) -> list[Json]:
    deployments = Documents(store, DEPLOYMENT).all(project_id=project_id, about=server_id)
    configs = (Documents(store, CONFIG).one(id=each.body["config_id"]) for each in deployments)
    return [_describe(config) for config in configs if config]


def _by_name(configs: list[Json]) -> list[Json]:
    return sorted(configs, key=lambda config: config["name"])


def metadata_of(server: Target) -> Json:
    own = server.metadata()
    others = _offered(server.store, server.owner.project_id, server.entry.cloud_id)
    return own | {"deployments": _by_name(own["deployments"] + others)}


@routes.on("GET", "/software_configs", READ)
async def configs(call: Call) -> Json:
    brief = ("id", "name", "group", "creation_time")
    page = call.listed(_all(call, CONFIG), {})
    return {"software_configs": [{key: each[key] for key in brief} for each in page]}


@routes.on("POST", "/software_configs", WRITE)
async def create_config(call: Call) -> Json:
    said = checked(_CONFIG, call.body, strict=False)
    return {"software_config": _describe(call.add_document(CONFIG, said["name"], said))}


@routes.on("GET", "/software_configs/{key}", READ)
async def show_config(call: Call, key: str) -> Json:
    return {"software_config": _one(call, CONFIG, key)}


@routes.on("DELETE", "/software_configs/{key}", WRITE)
async def delete_config(call: Call, key: str) -> Reply:
    config = _own(call, CONFIG, key)
    if any(each.body["config_id"] == key for each in call.documents(DEPLOYMENT)):
        raise BadInput("a deployment uses this config")
    call.remove(config)
    return Reply(204)


@routes.on("GET", "/software_deployments", READ)
async def deployments(call: Call) -> Json:
    return {"software_deployments": call.listed(_all(call, DEPLOYMENT), {"server_id": "server_id"})}


@routes.on("POST", "/software_deployments", WRITE)
async def create_deployment(call: Call) -> Json:
    schema = {**_DEPLOYMENT, "config_id": REQUIRED, "server_id": REQUIRED}
    said = _NEW | checked(schema, call.body, strict=False)
    _own(call, CONFIG, said["config_id"])
    made = call.add_document(DEPLOYMENT, "", said, said["server_id"])
    return {"software_deployment": _describe(made)}


@routes.on("GET", "/software_deployments/metadata/{server_id}", WRITE)
async def metadata(call: Call, server_id: str) -> Json:
    found = _offered(call.store, call.project_id, server_id)
    for entry in _in_stacks(call):
        if entry.fields["server"] == server_id and "action" in entry.seen:
            if owner := call.store.owner(entry.owner_id):
                found.append(Target(call.store, owner, entry).as_config())
    return {"metadata": _by_name(found)}


@routes.on("GET", "/software_deployments/{key}", READ)
async def show_deployment(call: Call, key: str) -> Json:
    return {"software_deployment": _one(call, DEPLOYMENT, key)}


@routes.on("PUT", "/software_deployments/{key}", WRITE)
async def update_deployment(call: Call, key: str) -> Json:
    deployment = _own(call, DEPLOYMENT, key)
    deployment.body |= checked(_DEPLOYMENT, call.body, strict=False)
    _own(call, CONFIG, deployment.body["config_id"])
    call.save(deployment)
    return {"software_deployment": _describe(deployment)}


@routes.on("DELETE", "/software_deployments/{key}", WRITE)
async def delete_deployment(call: Call, key: str) -> Reply:
    call.remove(_own(call, DEPLOYMENT, key))
    return Reply(204)
