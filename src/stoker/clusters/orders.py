"""Senlin's actions that take nothing but parameters, as a request or a receiver gives them."""

from typing import Any

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.clusters import sizing
from stoker.clusters.check import check
from stoker.clusters.draft import Draft, Edit
from stoker.clusters.model import ClusterStatus
from stoker.clusters.operations import CLUSTERS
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


def no_change(draft: Draft) -> None:
    """The edit for a check: the controller starts every new revision with one."""


def _resizing(given: Json) -> Edit:
    if ("adjustment_type" in given) != ("number" in given):
        raise BadInput("adjustment_type and number go together")

    def edit(draft: Draft) -> None:
        cluster, size, is_strict = draft.cluster, draft.cluster.size, given.get("strict", True)
        draft.resize(size, given.get("min_size"), given.get("max_size"))
        if "number" in given:
            step = sizing.Adjustment(given["adjustment_type"], given["number"], given["min_step"])
            size = step.applied_to(cluster)
        cluster.size = size if is_strict else sizing.within_bounds(cluster, size)

    return edit


async def prepare(
    context: Context, owner: Owner, action: str, raw: Any
) -> tuple[ClusterStatus, Edit]:
    """The cluster's status meanwhile, and the change. Unknown parameters are ignored."""
    given = checked(PARAMETERS[action], raw, strict=False)
    if action == RESIZE:
        return ClusterStatus.RESIZING, _resizing(given)
    if action == RECOVER:
        ill = (await check(context, owner)).with_ill_servers
        return ClusterStatus.RECOVERING, lambda d: d.recover(
            ill, given.get("operation"), is_forced=False
        )
    if action == CHECK:
        return ClusterStatus.CHECKING, no_change
    return ClusterStatus.RESIZING, lambda draft: draft.scale(action, given.get("count"))


async def for_receiver(
    context: Context, receiver: Json, body: Json
) -> tuple[Owner, ClusterStatus, Edit]:
    """What the call sends wins over the receiver's own `params`."""
    sent = inner if isinstance(inner := body.get("params"), dict) else body
    owner = CLUSTERS.existing(context, receiver["cluster_id"])
    return owner, *await prepare(context, owner, receiver["action"], receiver["params"] | sent)
