"""What an operator can ask of the state itself: a new key, a backup, and a check."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from stoker.base.errors import BadInput, Conflict, StokerError
from stoker.base.masking import Secrets
from stoker.clusters.model import Cluster
from stoker.drivers.registry import DRIVERS
from stoker.engine.run.context import THEN
from stoker.operations import authorities
from stoker.operations.registry import CHILD_DRIVERS
from stoker.stacks.spec import StackSpec
from stoker.store import integrity, rotation
from stoker.store.backup import back_up as back_up
from stoker.store.backup import copy_to_empty as copy_to_empty
from stoker.store.documents import Documents
from stoker.store.records import Owner
from stoker.store.store import Store

_KINDS = {driver.name: driver.secret for driver in (*DRIVERS, *CHILD_DRIVERS)}


class KeyNotCopied(Conflict):
    def __init__(self, store: Store, machines: set[str]) -> None:
        super().__init__(
            f"a new key has been added to {store.vault.file}, and is not in use yet. Copy that "
            f"file to {', '.join(sorted(machines))}, and run this again"
        )


def _secrets_of(store: Store, owner: Owner) -> Secrets:
    found = Secrets([spec.secrets for spec in (owner.spec, owner.good_spec) if spec])
    for entry in store.entries(owner.id):
        for name in _KINDS.get(entry.kind, ()):
            found.add([entry.fields.get(name), entry.seen.get(name)])
    return found


def rotate_key(store: Store) -> int:
    """It says how many values it has encrypted. One that was cut short is carried on."""
    if not store.vault.file:
        raise BadInput(f"there is no state at {store.path}")
    store.vault.check()
    if not (lock := store.locks.take("rotation")):
        raise Conflict("another command is rotating the key")
    try:
        if not rotation.is_under_way(store):
            if not rotation.has_unused_key(store):
                store.vault.add_key(to_existing=True)
                if machines := store.locks.machines():
                    raise KeyNotCopied(store, machines)
            rotation.switch_key(store)
        owners = filter(None, map(store.owner, integrity.owner_ids(store)))
        return rotation.reseal(store, {each.id for each in owners if _secrets_of(store, each)})
    finally:
        lock.release()


@dataclass
class StateCheck:
    owners: int = 0
    problems: list[str] = field(default_factory=list)


def check(store: Store) -> StateCheck:
    """Read and decode all of the state."""
    if not store.vault.file:
        raise BadInput(f"there is no state at {store.path}")
    store.vault.check_if_used()
    found, secretive = StateCheck(problems=integrity.faults(store)), {}
    grants = Documents(store, authorities.SORT).names()
    for owner_id in integrity.owner_ids(store):
        try:
            if owner := store.owner(owner_id):
                about = f"{owner.sort} {owner.name!r} of project {owner.project_name}"
                found.problems += [f"{about}: {each}" for each in _faults(store, owner, grants)]
                found.owners += not owner.deleted_at
                secretive[owner_id] = _secrets_of(store, owner)
        except (StokerError, msgspec.ValidationError) as error:
            found.problems.append(f"owner {owner_id} cannot be read: {error}")
    found.problems += integrity.faults_in_secrets(store, secretive)
    return found


def _faults(store: Store, owner: Owner, grants: dict[str, str]) -> Iterator[str]:
    if decode := {"stack": StackSpec.of, "cluster": Cluster.of}.get(owner.sort):
        decode(owner)
    for kind in sorted({entry.kind for entry in store.entries(owner.id)} - _KINDS.keys()):
        yield f"this release does not know what a {kind} is"
    if not owner.deleted_at and {*owner.authority.split(THEN)} - {"", *grants}:
        yield "its credentials are not on record"
