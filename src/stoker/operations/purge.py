"""Plans a purge, carries out exactly that plan, and lists the project again."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from stoker.base.errors import BadInput
from stoker.base.values import Named
from stoker.cloud.errors import CloudError, Refused
from stoker.drivers.base import Item
from stoker.drivers.lookup import NotFound
from stoker.engine import claims
from stoker.engine.model.ledger import Ledger
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.plan import Plan
from stoker.engine.model.preview import Encounter, Preview
from stoker.engine.owners import Owners
from stoker.engine.preview.forecast import predict_delete
from stoker.engine.run import runner
from stoker.engine.run.clearing import as_blocker
from stoker.engine.run.context import Context
from stoker.engine.run.runner import Result
from stoker.purge.candidates import KINDS as KINDS
from stoker.purge.candidates import Candidate as Candidate
from stoker.purge.candidates import kind_named
from stoker.purge.inventory import take_inventory
from stoker.purge.owners import PurgedOwner, mark_for_deletion
from stoker.purge.selection import Selection as Selection
from stoker.purge.selection import Selectors, select
from stoker.purge.teardown import claims_for
from stoker.store.records import Owner, Phase
from stoker.store.specs import Goal, OwnerSpec, RunOptions

PURGES = Owners("purge")
PLAN_LIFE = 15.0  # If its review takes more seconds than this, a plan is checked again.


@dataclass
class PurgeSpec:
    """What a purge stores, so that the same command can finish it after a kill."""

    selectors: str
    planned: list[str] = field(default_factory=list)  # The ids of what was agreed to go.


@dataclass(frozen=True)
class PurgeRequest:
    project: str | None  # By name or id, if it is not the user's own.
    selectors: Selectors
    force: bool = False


@dataclass(frozen=True)
class PurgedProject:
    id: str
    name: str  # Its id again, if it is deleted.
    is_closed: bool = False  # It is disabled or deleted.


@dataclass(frozen=True)
class PurgePlan:
    project: PurgedProject
    selection: Selection
    preview: Preview
    ledger: Ledger
    neighbours: list[Encounter]  # What other projects have on shared objects, which stay anyway.


@dataclass(frozen=True)
class PurgeResult:
    plan: PurgePlan
    run: Result
    left: Selection | None  # From a fresh inventory, unless the run was cut short.

    @property
    def verdict(self) -> Verdict:
        verdict = self.run.verdict
        if not self.left or verdict not in (Verdict.DONE, Verdict.BLOCKED):
            return verdict
        if self.left.inventory.unreachable or self.plan.selection.inventory.unreachable:
            return Verdict.FAILED
        if self.plan.neighbours or verdict is Verdict.BLOCKED:
            return Verdict.BLOCKED
        return Verdict.FAILED if self.left.going else Verdict.DONE

    @property
    def deleted(self) -> list[Candidate]:
        going = self.plan.selection.going
        ended = {(e.kind, e.cloud_id) for e in self.run.entries if e.phase is Phase.GONE}
        gone = {each for each in going if (each.claim.kind, each.claim.id) in ended}
        gone = gone.union(*(each.contents for each in gone))
        return [each for each in going if each in gone]


def parse_selectors(
    older_than: float | None, only: Collection[str], keep: Collection[str], marked: str
) -> Selectors:
    patterns = [each.partition(":") for each in keep]
    if not all(pattern for _, _, pattern in patterns):
        raise BadInput("write --keep as KIND:GLOB, such as 'volume:db-*' or 'image:*'")
    kept = tuple((kind_named(kind), pattern) for kind, _, pattern in patterns)
    kinds = tuple(kind_named(kind) for each in only for kind in each.split(","))
    return Selectors(older_than, kinds, kept, marked)


async def plan(context: Context, request: PurgeRequest) -> PurgePlan:
    context, project = await _enter_project(context, request.project)
    return await _plan(context, project, request, _agreed_before_a_kill(context, project, request))


async def purge(
    context: Context, request: PurgeRequest, review: Callable[[PurgePlan], None]
) -> PurgeResult:
    context, project = await _enter_project(context, request.project)
    clock = context.cloud.clock
    made = await _plan(context, project, request, _agreed_before_a_kill(context, project, request))
    shown_at = clock.now()
    review(made)
    reviewed, agreed = made.preview, {each.id for each in made.selection.going}
    if clock.now() - shown_at > PLAN_LIFE:  # Someone may have tagged an object keep meanwhile.
        made = await _plan(context, project, request, agreed)
    _submit(context, made, reviewed)
    run = await runner.execute(context, made.ledger.owner, Plan())
    if run.verdict in (Verdict.INTERRUPTED, Verdict.SUPERSEDED):
        return PurgeResult(made, run, None)
    return PurgeResult(made, run, await _select(context, project, request, agreed))


async def submit(context: Context, request: PurgeRequest, agreed: set[str]) -> Owner:
    """Leave the purge to a worker. Only objects with the ids that were agreed to go."""
    context, project = await _enter_project(context, request.project)
    made = await _plan(context, project, request, agreed)
    _submit(context, made, made.preview)
    return made.ledger.owner


async def _enter_project(context: Context, name: str | None) -> tuple[Context, PurgedProject]:
    """Find the project, and return a context in which it is ours."""
    identity = context.cloud.identity
    if name in (None, identity.project_id):
        return context, PurgedProject(identity.project_id, identity.project_name)
    cloud = context.admin or context.cloud
    try:
        found = await context.directory(cloud).object(Named("project", name))
        project = PurgedProject(found["id"], found["name"], not found.get("enabled", True))
    except Refused as error:
        if name == identity.project_name:
            return await _enter_project(context, None)
        raise BadInput(f"purging another project takes an admin, and {error}") from error
    except NotFound as error:
        if not re.fullmatch(r"[0-9a-f]{32}", name):
            raise BadInput(f"{error}. To purge a deleted project, give its id") from error
        project = PurgedProject(name, name, is_closed=True)
    return replace(context, cloud=cloud.acting_on(project.id), admin=cloud), project


def _unfinished(context: Context, project: PurgedProject) -> list[Owner]:
    named = context.store.owners(PURGES.sort, project.id)
    return [o for o in named if not o.deleted_at and o.region == context.cloud.identity.region]


def _stored_selectors(request: PurgeRequest) -> str:
    return repr(asdict(request.selectors))


def _agreed_before_a_kill(
    context: Context, project: PurgedProject, request: PurgeRequest
) -> set[str] | None:
    for earlier in _unfinished(context, project):
        spec = earlier.spec.details_as(PurgeSpec)
        if earlier.status.is_in_progress and spec.selectors == _stored_selectors(request):
            return set(spec.planned)
    return None


async def _select(
    context: Context, project: PurgedProject, request: PurgeRequest, agreed: set[str] | None
) -> Selection:
    now = context.cloud.clock.now()
    inventory = await take_inventory(context, is_closed=project.is_closed)
    return select(inventory, request.selectors, now, agreed)


async def _plan(
    context: Context, project: PurgedProject, request: PurgeRequest, agreed: set[str] | None
) -> PurgePlan:
    selection = await _select(context, project, request, agreed)
    owner = PURGES.new(context, project.id)
    owner.project_id, owner.project_name = project.id, project.name
    spec = PurgeSpec(_stored_selectors(request), [each.id for each in selection.going])
    owner.spec = OwnerSpec(takes_all=True, details=spec)
    # Even --force must not delete a kept object because it is in the way of another.
    owner.spec.spared = {each.id: "is to be kept" for each in selection.kept}
    ledger = claims.claim_all(context, owner, claims_for(selection), "it is purged")
    preview = await predict_delete(context, ledger, (), force=request.force, wait_for_cloud=True)
    unmatched = request.selectors.unmatched(selection.inventory)
    preview.warnings += [f"--keep {each} matches nothing" for each in unmatched]
    neighbours = await _neighbours(ledger, selection, request.selectors)
    return PurgePlan(project, selection, preview, ledger, neighbours)


async def _neighbours(
    ledger: Ledger, selection: Selection, selectors: Selectors
) -> list[Encounter]:
    """Find what other projects have on the shared objects that would otherwise be deleted."""
    found = []
    for each in selection.kept:
        is_spared = each in selection.unselected or selectors.why_kept(each, selection.taken_at)
        if is_spared or not each.seen.get("shared"):
            continue
        item = Item(each.id, ledger.marker(), {}, each.seen)
        with suppress(CloudError):  # The object stays in any case.
            (obstacles,) = await ledger.drivers[each.kind].obstacles([item])
            found += [
                Encounter(each.claim.path, obstacle.key, as_blocker(obstacle, ledger), "")
                for obstacle in obstacles
                if obstacle.project not in (None, ledger.owner.project_id)
            ]
    return found


def _submit(context: Context, made: PurgePlan, reviewed: Preview) -> None:
    store, parts = context.store, frozenset(each.key for each in reviewed.encounters if each.verb)
    options = RunOptions(Goal.ABSENT, forced=reviewed.forced, planned_parts=parts)
    with store.write():
        for earlier in _unfinished(context, made.project):
            PURGES.drop(store, context.cloud.clock, earlier, "a later purge has taken over")
        claims.commit(context, made.ledger, "DELETE", options)
        for entry in made.ledger.entries.values():
            owner = store.owner(entry.cloud_id) if entry.kind == PurgedOwner.name else None
            if owner and not owner.deleted_at:
                mark_for_deletion(context, owner)
