"""Software configs and deployments: those made through the API, and those that stacks hold."""

from stoker.base.errors import BadInput, Conflict, Missing
from stoker.base.masking import MASK
from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.operations.access import Access
from stoker.operations.caller import Caller
from stoker.services.heat.signalled import Deployment
from stoker.stacks import configs, signals
from stoker.stacks.configs import CONFIG as CONFIG
from stoker.stacks.spec import id_at
from stoker.store.documents import Document, Documents
from stoker.store.records import Entry, Owner, Phase
from stoker.store.store import Store

DEPLOYMENT = "software deployment"
_NEW_DEPLOYMENT: Json = {
    "action": "INIT",
    "status": "COMPLETE",
    "status_reason": "",
    "input_values": {},
    "output_values": None,
}
# They often hold passwords, and nothing says which.
_PRIVATE = ("config", "inputs", "options", "input_values", "output_values")


def _describe(document: Document) -> Json:
    times = {
        "creation_time": timestamp(document.created_at),
        "updated_time": document.updated_at and timestamp(document.updated_at),
    }
    return {"id": document.id} | {k: v for k, v in document.body.items() if k != "user"} | times


def _config_of(entry: Entry, config_id: str) -> Json:
    made = {"id": config_id, "creation_time": timestamp(entry.started_at or 0)}
    return made | configs.complete({"name": entry.path} | entry.fields)


def _derived_id(owner: Owner, deployment: Entry) -> str:
    """As in Heat, a stack's deployment has a config of its own, with its inputs filled in."""
    return id_at(owner, f"{deployment.path}/config")


def _deployment_of(owner: Owner, entry: Entry) -> Json:
    return {
        "id": id_at(owner, entry.path),
        "config_id": _derived_id(owner, entry),
        "server_id": entry.fields["server"],
        "action": entry.status.action,
        "status": entry.status.partition("_")[2],
        "status_reason": entry.reason,
        "input_values": {each["name"]: each["value"] for each in entry.fields["inputs"]},
        "output_values": entry.seen.get("outputs"),
        "creation_time": timestamp(entry.started_at or 0),
        "updated_time": entry.finished_at and timestamp(entry.finished_at),
    }


def _of_stacks(store: Store, project_id: str, sort: str) -> list[tuple[Entry, Json]]:
    stored = store.entries_in(project_id, Deployment.name)
    live = [each for each in stored if each.phase is Phase.LIVE and not each.retired]
    owners = {key: store.owner(key) for key in {each.owner_id for each in live}}
    deployments = [(owner, each) for each in live if (owner := owners[each.owner_id])]
    if sort == DEPLOYMENT:
        return [(entry, _deployment_of(owner, entry)) for owner, entry in deployments]
    by_id = configs.in_stacks(store, project_id) | {_derived_id(o, e): e for o, e in deployments}
    return [(entry, _config_of(entry, config_id)) for config_id, entry in by_id.items()]


def list_all(caller: Caller, sort: str) -> list[Json]:
    found = list(map(_describe, caller.documents(sort)))
    for entry, row in _of_stacks(caller.store, caller.project_id, sort):
        if caller.is_reader and "name" in row and (owner := caller.store.owner(entry.owner_id)):
            row["name"] = caller.masked(row["name"], owner.spec.secrets)
        found.append(row)
    private = _PRIVATE if caller.is_reader else ()
    return [{k: MASK if k in private else v for k, v in each.items()} for each in found]


def show(caller: Caller, sort: str, key: str) -> Json:
    for each in list_all(caller, sort):
        if each["id"] == key:
            return each
    raise Missing(f"there is no {sort} {key!r}")


def _document(caller: Caller, sort: str, key: str) -> Document:
    for document in caller.documents(sort, id=key):
        return document
    show(caller, sort, key)
    raise Conflict(f"this {sort} belongs to a stack: update that")


def create_config(caller: Caller, fields: Json) -> Json:
    return _describe(caller.add_document(CONFIG, fields["name"], fields))


def delete_config(caller: Caller, key: str) -> None:
    """A stack that deploys it has a copy."""
    with caller.store.write():
        config = _document(caller, CONFIG, key)
        if any(each.body["config_id"] == key for each in caller.documents(DEPLOYMENT)):
            raise BadInput("a deployment uses this config")
        caller.remove_document(config)


def create_deployment(caller: Caller, fields: Json) -> Json:
    with caller.store.write():
        show(caller, CONFIG, fields["config_id"])
        body = _NEW_DEPLOYMENT | fields
        return _describe(caller.add_document(DEPLOYMENT, "", body, fields["server_id"]))


def update_deployment(caller: Caller, key: str, changes: Json) -> Json:
    with caller.store.write():
        deployment = _document(caller, DEPLOYMENT, key)
        if "config_id" in changes:
            show(caller, CONFIG, changes["config_id"])
        deployment.body |= changes
        caller.save_document(deployment)
    return _describe(deployment)


def delete_deployment(caller: Caller, key: str) -> None:
    caller.remove_document(_document(caller, DEPLOYMENT, key))


def server_metadata(caller: Caller, server_id: str) -> list[Json]:
    caller.require(Access.WRITE)
    return offered(caller.store, caller.project_id, server_id)


def offered(store: Store, project_id: str, server_id: str) -> list[Json]:
    """The configs that a server's agent is to run, whoever in its project has deployed them."""
    found = signals.deployed_to(store, project_id, server_id)
    for deployment in Documents(store, DEPLOYMENT).all(project_id=project_id, about=server_id):
        if config := Documents(store, CONFIG).one(id=(key := deployment.body["config_id"])):
            found.append(_describe(config))
        else:
            found += [row for _, row in _of_stacks(store, project_id, CONFIG) if row["id"] == key]
    return sorted(found, key=lambda config: config["name"])
