"""Owners for tests of the store."""

from stoker.store.records import Event, Owner


def stack(name="web", owner_id="id", project="project"):
    return Owner(owner_id, "stack", name, "cloud", "region", project, "demo", 0, 0)


def submit(store, owner=None):
    owner = owner or stack()
    store.submit(owner, Event(owner.id, 0, "", owner.status, ""))
    return owner
