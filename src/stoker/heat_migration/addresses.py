"""The signed alarm URLs that Heat has given out. They go on working once a stack has moved."""

import hashlib
from urllib.parse import parse_qs, urlsplit

from stoker.stacks.signals import NoSuchAddress, Target
from stoker.stacks.spec import StackSpec
from stoker.store.documents import Document, Documents
from stoker.store.records import Owner, Phase
from stoker.store.store import Store

SORT = "heat address"


def _key(signature: str) -> str:
    return hashlib.sha256(signature.encode()).hexdigest()


def keep(store: Store, owner: Owner) -> None:
    for key, attributes in StackSpec.of(owner).inputs.kept_attributes.items():
        query = parse_qs(urlsplit(attributes.get("alarm_url", "")).query)
        for signature in query.get("Signature", ()):
            place = (_key(signature), SORT, owner.project_id, key, owner.created_at)
            Documents(store, SORT).save(Document(*place, about=owner.id))


def target_of(store: Store, signature: str) -> Target:
    found = Documents(store, SORT).one(id=_key(signature))
    owner = store.owner(found.about) if found else None
    if found and owner and (inputs := StackSpec.of(owner).stored_inputs):
        for entry in store.entries(owner.id, inputs.path_at(found.name) or ""):
            if entry.phase is Phase.LIVE and not entry.retired:
                return Target(store, owner, entry)
    raise NoSuchAddress
