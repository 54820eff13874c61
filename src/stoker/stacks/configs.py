"""Software configs that a stack names by id, and that another stack or the API has made."""

import copy
import json
from collections.abc import Mapping

from stoker.base.masking import Secrets
from stoker.base.values import Json
from stoker.drivers.directory import UUID
from stoker.drivers.records import Record
from stoker.hot.bundle import Bundle
from stoker.stacks.spec import id_at
from stoker.store.documents import Documents
from stoker.store.records import Entry, Owner, Phase
from stoker.store.store import Store

CONFIG = "software config"  # The sort of the documents that the API makes.
_OF_THE_API = "OS::Heat::SoftwareConfig"
_BLANK: Json = {
    "name": "",
    "group": "Heat::Ungrouped",
    "config": "",
    "inputs": [],
    "outputs": [],
    "options": {},
}


def complete(fields: Json) -> Json:
    """All the parts of a config, and nothing else."""
    return {name: fields.get(name, blank) for name, blank in copy.deepcopy(_BLANK).items()}


def in_stacks(store: Store, project_id: str) -> dict[str, Entry]:
    """The config resources of a project's stacks, by their ids."""
    return {
        id_at(owner, entry.path): entry
        for entry in store.entries_in(project_id, Record.name)
        if entry.phase is Phase.LIVE and not entry.retired
        if entry.label and "config" in entry.fields and (owner := store.owner(entry.owner_id))
    }


def named_in(
    store: Store, owner: Owner, bundle: Bundle, known: Mapping[str, Json]
) -> dict[str, Json]:
    """Copies of the project's other configs whose ids a template or its parameters hold.

    A config never changes under its id, so one that is `known` from an earlier apply stays.
    """
    texts = json.dumps(
        [bundle.templates, bundle.parameters, bundle.parameter_defaults], default=str
    )
    ids = set(UUID.findall(texts))
    found = {key: config for key, config in known.items() if key in ids}
    for key, entry in in_stacks(store, owner.project_id).items() if ids else ():
        if key in ids and entry.owner_id != owner.id and (other := store.owner(entry.owner_id)):
            secrets = [each for each in other.spec.secrets if Secrets([each]).taint(entry.seen)]
            found[key] = {"type": entry.label, "config": complete(entry.seen), "secrets": secrets}
    for key in sorted(ids - found.keys()):
        if made := Documents(store, CONFIG).one(id=key, project_id=owner.project_id):
            found[key] = {"type": _OF_THE_API, "config": complete(made.body), "secrets": []}
    return found
