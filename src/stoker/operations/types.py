"""The types that operations take and return, for front ends to name and print."""

from stoker.engine.model.ledger import Watcher
from stoker.engine.model.outcome import Blocker, ClearedBy, Verdict
from stoker.engine.model.preview import (
    Action,
    Change,
    Difference,
    Encounter,
    Ground,
    Preview,
    Violation,
)
from stoker.engine.owners import Review
from stoker.engine.run.context import Context
from stoker.engine.run.runner import Result, abridged
from stoker.store.records import Entry, Event, Owner, Phase, Progress
from stoker.store.store import Store

__all__ = [
    "Action",
    "Blocker",
    "Change",
    "ClearedBy",
    "Context",
    "Difference",
    "Encounter",
    "Entry",
    "Event",
    "Ground",
    "Owner",
    "Phase",
    "Preview",
    "Progress",
    "Result",
    "Review",
    "Store",
    "Verdict",
    "Violation",
    "Watcher",
    "abridged",
]
