"""Profiles and policies. A cluster keeps its own copy of each."""

import json
from dataclasses import replace

from stoker.base.errors import BadInput, Conflict
from stoker.base.values import Json
from stoker.clusters import operations, preview
from stoker.clusters.model import Cluster
from stoker.engine.run.context import Context
from stoker.operations.caller import Caller
from stoker.operations.clustering import records
from stoker.operations.clustering.records import POLICY
from stoker.services.senlin.document import SpecFile
from stoker.services.senlin.policies import POLICIES
from stoker.services.senlin.profiles import PROFILES
from stoker.store.documents import Document
from stoker.store.records import Owner


def _parse(sort: str, spec: Json) -> SpecFile:
    text = json.dumps(spec, ensure_ascii=False)
    if sort == POLICY:
        return POLICIES.parse(text, "spec")
    parsed = PROFILES.parse(text, "spec")
    return replace(parsed, spec=operations.whole_profile(parsed.spec, None))


def parse(document: Document) -> SpecFile:
    return _parse(document.sort, document.body["spec"])


def _check_urls(caller: Caller, policy: Json) -> None:
    modes = policy.get("detection", {}).get("detection_modes", [])
    urls = [mode["options"].get("poll_url") for mode in modes]
    for url in filter(None, [*urls, policy.get("hooks", {}).get("params", {}).get("url")]):
        caller.backend.authorities.allowed.check(url.replace("{nodename}", "node"))


def body_of(sort: str, spec: Json, metadata: Json) -> Json:
    parsed = _parse(sort, spec).spec
    return {"spec": spec, "type": f"{parsed['type']}-{parsed['version']}", "metadata": metadata}


def validate(caller: Caller, sort: str, spec: Json, metadata: Json) -> Document:
    """Return the document that it would be, without storing it."""
    body = body_of(sort, spec, metadata)
    if sort == POLICY:
        _check_urls(caller, _parse(sort, spec).fields)
    return Document("", sort, caller.project_id, f"validated_{sort}", caller.clock.now(), body)


def create(caller: Caller, sort: str, name: str, spec: Json, metadata: Json) -> Document:
    return caller.add_document(sort, name, validate(caller, sort, spec, metadata).body)


def update(caller: Caller, sort: str, key: str, changes: Json) -> Document:
    with caller.store.write():
        found = records.document(caller, sort, key)
        found.name = changes.get("name", found.name)
        found.body["metadata"] = changes.get("metadata", found.body["metadata"])
        caller.save_document(found)
    return found


def delete(caller: Caller, sort: str, key: str) -> None:
    with caller.store.write():
        found = records.document(caller, sort, key)
        for each in records.clusters(caller, lone_too=True):
            profiles = map(each.profile_id, (None, *each.cluster.nodes.values()))
            if found.id in (*each.bindings, *profiles):
                user = "a node" if each.is_lone else f"cluster {each.name!r}"
                raise Conflict(f"{sort} {found.name!r} is in use by {user}")
        caller.remove_document(found)


def require_stored(caller: Caller, document: Document) -> None:
    """For the transaction that starts to use it: it may have been deleted since it was read."""
    records.referred(document.sort, document.id, caller.documents(document.sort, id=document.id))


async def usable_profile(context: Context, owner: Owner, profile: Document) -> Json:
    """Its spec, once the cloud is known to have all that this names."""
    parsed, trial = parse(profile), Cluster()
    trial.profile = trial.add_profile(parsed.spec)
    await preview.check_names(context, owner, trial, [parsed])
    return parsed.spec


def check_same_type(cluster: Cluster, spec: Json) -> None:
    if cluster.profile and (has := cluster.profiles[cluster.profile]["type"]) != spec["type"]:
        raise BadInput(f"the profile's type is {spec['type']}, where it has to be {has}")
