"""Senlin's actions that take nothing but parameters, as a request or a receiver gives them."""

from typing import Any

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.clusters import operations, sizing
from stoker.clusters.draft import Draft
from stoker.clusters.operations import CLUSTERS, Edit
from stoker.engine.run.context import Context
from stoker.schema import coerce
from stoker.schema.properties import FLAG, Prop, Schema, at_least, checked, one_of
from stoker.services.senlin.policies import ACTIONS, ADJUSTMENTS, SCALE_IN, SCALE_OUT
from stoker.store.records import Owner

RESIZE, RECOVER, CHECK = "CLUSTER_RESIZE", "CLUSTER_RECOVER", "CLUSTER_CHECK"
_COUNT: Schema = {"count": at_least(1)}
PARAMETERS: dict[str, Schema] = {
    SCALE_IN: _COUNT,
    SCALE_OUT: _COUNT,
    RESIZE: {
        "adjustment_type": one_of(*ADJUSTMENTS),
        "number": Prop(coerce.number, bounds=(-(10**6), 10**6)),
        "min_step": at_least(0, default=1),
        "min_size": at_least(0),
        "max_size": at_least(-1),
        "strict": FLAG,
    },
    RECOVER: {"operation": Prop(lambda word: coerce.text(word).upper(), choices=ACTIONS)},
    CHECK: {},
}


def _resizing(said: Json) -> Edit:
    if ("adjustment_type" in said) != ("number" in said):
        raise BadInput("adjustment_type and number go together")

    def edit(draft: Draft) -> None:
        cluster, size, is_strict = draft.cluster, draft.cluster.size, said.get("strict", True)
        draft.resize(size, said.get("min_size"), said.get("max_size"))
        if "number" in said:
            step = sizing.Adjustment(said["adjustment_type"], said["number"], said["min_step"])
            size = step.applied_to(cluster)
        cluster.size = size if is_strict else sizing.within_bounds(cluster, size)

    return edit


async def prepare(context: Context, owner: Owner, action: str, given: Any) -> tuple[str, Edit]:
    """The cluster's status meanwhile, and the change. Parameters that it has no use for pass."""
    said = checked(PARAMETERS[action], given, strict=False)
    if action == RESIZE:
        return "RESIZING", _resizing(said)
    if action == RECOVER:
        nodes = await operations.ill(context, owner.id)
        return "RECOVERING", operations.recovery(nodes, said.get("operation"))
    if action == CHECK:  # Whoever takes up a new wish starts with one.
        return "CHECKING", lambda draft: None
    return "RESIZING", operations.scaling(action, said.get("count"))


async def for_receiver(context: Context, receiver: Json, body: Json) -> tuple[Owner, str, Edit]:
    """What the call sends wins over the receiver's own `params`."""
    sent = inner if isinstance(inner := body.get("params"), dict) else body
    owner = CLUSTERS.existing(context, receiver["cluster_id"])
    return owner, *await prepare(context, owner, receiver["action"], receiver["params"] | sent)
