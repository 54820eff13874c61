"""Gives the objects of a restored stack the data of a snapshot, in place of the template's."""

import json

from stoker.base.values import Json
from stoker.drivers.registry import DRIVERS
from stoker.engine.model.plan import DesiredResource
from stoker.stacks.nodes import Stack

RESTORABLE = {driver.name: driver for driver in DRIVERS if driver.sources}


def source_of(desired: DesiredResource) -> str:
    """What the template gives it to start from. The text is stored."""
    sources = [desired.draft.get(name) for name in RESTORABLE[desired.kind].sources]
    return json.dumps(sources, default=lambda x: getattr(x, "key", getattr(x, "path", "")))


def apply_to(desired: DesiredResource, stack: Stack) -> None:
    key = stack.spec.origin(stack.name, stack.id, desired.path).key
    if not (restored := stack.spec.restored.get(key)):
        return
    if desired.kind not in RESTORABLE or source_of(desired) != restored.source:
        stack.lapsed.add(key)
        return
    driver, usual = RESTORABLE[desired.kind], desired.fields
    if not restored.copy_id:
        desired.frozen = [*desired.frozen, *driver.sources]
        return

    def fields() -> Json:
        others = {name: value for name, value in usual().items() if name not in driver.sources}
        return others | driver.restored(restored.copy_id, restored.count)

    desired.fields = fields
