"""Changes that are reviewed first: the plan in one request, and its apply in the next."""

import hashlib
import json
from functools import partial

from stoker.base.errors import Conflict, Missing
from stoker.base.values import Json
from stoker.cloud.errors import CloudError
from stoker.clusters import view as cluster_view
from stoker.clusters.operations import CLUSTERS
from stoker.drivers.registry import CONSTRAINT_KINDS, LOOKUPS
from stoker.engine.model.preview import Preview
from stoker.leases import operations as lease_operations
from stoker.operations import clusters, leases, orchestration, stacks
from stoker.operations.access import Access
from stoker.operations.caller import Caller
from stoker.operations.orchestration import StackRecord
from stoker.stacks import view
from stoker.stacks.proposal import STACKS, StackRequest
from stoker.store.records import Owner

MOST_CHOICES = 500


def digest(preview: Preview) -> str:
    """Of what a plan destroys."""
    going = sorted((each.action, each.path, each.id) for each in preview.changes)
    cleared = sorted(each.key for each in preview.encounters if each.verb)
    return hashlib.sha256(json.dumps([going, cleared]).encode()).hexdigest()


def _require_same(preview: Preview, reviewed: str) -> None:
    if digest(preview) != reviewed:
        raise Conflict("the plan has changed since it was shown: look at it again")


async def plan_apply(caller: Caller, request: StackRequest) -> tuple[Json, str]:
    """The plan, and the text that `apply` takes. The text has no secret that can be read."""
    caller.require(Access.WRITE)
    preview, file = await stacks.plan_to_save(caller.request_context(), request)
    return view.describe_preview(preview), json.dumps(file)


async def apply(caller: Caller, name: str, file: str) -> Owner:
    context = await caller.work_context(STACKS.bound(caller.request_context(), name))
    return await stacks.submit_saved(
        context, name, file, partial(orchestration.check_rules, caller)
    )


async def choices(caller: Caller, constraint: str) -> list[str]:
    """The names that a parameter with this `custom_constraint` can have."""
    lookup = LOOKUPS.get(CONSTRAINT_KINDS.get(constraint, ""))
    if not (lookup and lookup.service):
        return []
    try:
        cloud = caller.request_context().cloud
        listed = await cloud.collect(lookup.service, lookup.path, lookup.key, lookup.query)
    except CloudError:
        return []
    names = (lookup.unwrap(each).get(lookup.name_field) for each in listed)
    return sorted(set(filter(None, names)))[:MOST_CHOICES]


async def plan_delete(stack: StackRecord) -> Preview:
    stack.caller.require_writable(owner := stack.whole())
    return await STACKS.plan_delete(stack.caller.request_context(), owner.id)


async def delete(stack: StackRecord, reviewed: str) -> None:
    _require_same(await plan_delete(stack), reviewed)
    await orchestration.delete(stack)


def cluster(caller: Caller, key: str) -> tuple[Owner, Json]:
    owner = caller.store.owner(key)
    if not (owner and owner.sort == CLUSTERS.sort and caller.can_see(owner)) or owner.deleted_at:
        raise Missing(f"there is no cluster {key!r}")
    shown = cluster_view.describe(owner, caller.store.entries(owner.id))
    return owner, caller.masked(shown, owner.spec.secrets)


async def resize(caller: Caller, owner: Owner, size: int, reviewed: str) -> None:
    context = await caller.work_context(owner)
    with caller.store.write():
        caller.store.refresh(owner)
        _require_same(clusters.plan_resize(context, owner, size), reviewed)
        caller.check_quotas(clusters.submit_resize(context, owner, size))


async def plan_lease_end(caller: Caller, key: str) -> Preview:
    return await lease_operations.predict_delete(
        caller.request_context(), leases.find_for(caller, key)
    )


async def end_lease(caller: Caller, key: str, reviewed: str) -> None:
    caller.require(Access.WRITE)
    _require_same(await plan_lease_end(caller, key), reviewed)
    lease_operations.delete(caller.request_context(), key)
