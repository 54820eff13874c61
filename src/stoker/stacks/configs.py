"""Software configs that a stack names by id, and that another stack or the API has made."""

import copy

from stoker.base.values import Json
from stoker.drivers.records import Record
from stoker.stacks.spec import id_at
from stoker.store.records import Entry, Phase
from stoker.store.store import Store

CONFIG = "software config"  # The sort of the documents that the API makes.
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
