"""Plans a purge, carries out exactly that plan, and looks again."""

import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

from stoker.base.errors import BadInput, StokerError
from stoker.base.values import Named
from stoker.cloud.errors import CloudError, Refused
from stoker.drivers.base import Item
from stoker.drivers.lookup import NotFound
from stoker.engine import claims
from stoker.engine.claims import Claim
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
from stoker.purge.candidates import Inventory, Thing
from stoker.purge.inventory import take_inventory
from stoker.purge.owners import PurgedOwner, mark_for_deletion
from stoker.purge.selection import Selectors, why_kept
from stoker.services.heat.dialect import HEAT
from stoker.services.nova.server import holding
from stoker.store.records import Owner
from stoker.store.specs import Goal, OwnerSpec, RunOptions

PURGES = Owners("purge")


@dataclass
class PurgeSpec:
    """What a purge stores, so that the same command can finish it after a kill."""

    selectors: str
    planned: list[str] = field(default_factory=list)  # The ids of what was agreed to go.


@dataclass(frozen=True)
class Project:
    id: str
    name: str  # Its id again, if it is deleted.
    is_closed: bool = False  # It is disabled or deleted.


@dataclass
class Stock:
    """An inventory, and what is to become of each thing."""

    project: Project
    inventory: Inventory
    kept: dict[Thing, str]
    taken_at: float

    @property
    def going(self) -> list[Thing]:
        return [thing for thing in self.inventory.things.values() if thing not in self.kept]


@dataclass
class Proposal:
    stock: Stock
    preview: Preview
    ledger: Ledger
    held: list[Encounter]  # What strangers have on the shared networks, which stay anyway.


@dataclass
class Outcome:
    proposal: Proposal
    result: Result
    left: Stock

    @property
    def verdict(self) -> Verdict:
        verdict = self.result.verdict
        if verdict is Verdict.DONE and self.proposal.held:
            verdict = Verdict.BLOCKED
        is_blind = self.left.inventory.unreachable or self.proposal.stock.inventory.unreachable
        is_unfinished = is_blind or (verdict is Verdict.DONE and self.left.going)
        return (
            Verdict.FAILED
            if is_unfinished and verdict in (Verdict.DONE, Verdict.BLOCKED)
            else verdict
        )


async def aim(context: Context, name: str | None) -> tuple[Context, Project]:
    """With a context in which that project is ours."""
    identity = context.cloud.identity
    if name in (None, identity.project_id):
        return context, Project(identity.project_id, identity.project_name)
    cloud = context.admin or context.cloud
    try:
        found = await context.directory(cloud).object(Named("project", name))
        project = Project(found["id"], found["name"], not found.get("enabled", True))
    except Refused as error:
        if name == identity.project_name:
            return await aim(context, None)
        raise BadInput(f"purging another project takes an admin, and {error}") from error
    except NotFound as error:
        if not re.fullmatch(r"[0-9a-f]{32}", name):
            raise BadInput(f"{error}. One that is deleted goes by its id") from error
        project = Project(name, name, is_closed=True)
    return replace(context, cloud=cloud.acting_on(project.id), admin=cloud), project


def _owner(context: Context, project: Project, selectors: Selectors) -> Owner:
    owner = PURGES.new(context, project.id)
    owner.project_id, owner.project_name = project.id, project.name
    owner.spec = OwnerSpec(takes_all=True, details=PurgeSpec(repr(asdict(selectors))))
    return owner


def _unfinished(context: Context, project: Project) -> list[Owner]:
    named = context.store.owners(PURGES.sort, project.id)
    return [o for o in named if not o.deleted_at and o.region == context.cloud.identity.region]


async def _take_stock(
    context: Context, project: Project, selectors: Selectors, planned: set[str] | None
) -> Stock:
    now = context.cloud.clock.now()
    inventory = await take_inventory(context, is_closed=project.is_closed)
    return Stock(project, inventory, why_kept(inventory, selectors, now, planned), now)


def _claims(stock: Stock) -> list[Claim]:
    going = {thing.id for thing in stock.going}
    found = [claim for thing in stock.going for claim in thing.claims]
    for claim in (each for each in found if each.kind == "server"):
        # A volume that stays is one to be spared.
        volumes = [each["uuid"] for each in claim.fields["block_device_mapping_v2"]]
        claim.fields = holding(claim.fields["ports"], [each for each in volumes if each in going])
    found += [each for each in stock.inventory.joints if going & set(each.fields.values())]
    # A subnet goes with its network, so one that a stranger holds on to stays whole.
    homes = {
        each.id: each.seen["network_id"]
        for each in stock.inventory.of("subnet")
        if {each.id, each.seen["network_id"]} <= going
    }
    for subnet in map(stock.inventory.things.__getitem__, homes):
        network = stock.inventory.things[homes[subnet.id]].claims[0]
        network.needs |= subnet.claims[0].needs | ({subnet.seen["subnetpool_id"]} - {None})
    for claim in found:
        ids = claim.needs | {claim.fields.get("subnet_id", "")}
        claim.needs |= {homes[each] for each in ids & homes.keys()}
    return [each for each in found if each.id not in homes]


async def propose(
    context: Context, project: Project, selectors: Selectors, *, force: bool
) -> Proposal:
    """After a kill, it is what is left of the plan that was agreed to."""
    owner, planned = _owner(context, project, selectors), None
    for earlier in _unfinished(context, project):
        if (
            earlier.status.is_in_progress
            and earlier.spec.details_as(PurgeSpec).selectors
            == owner.spec.details_as(PurgeSpec).selectors
        ):
            planned = set(earlier.spec.details_as(PurgeSpec).planned)
    stock = await _take_stock(context, project, selectors, planned)
    if (why := stock.inventory.unreachable.get(HEAT.name)) and selectors != Selectors():
        raise StokerError(f"nothing was deleted: only Heat knows what its stacks need, and {why}")
    owner.spec.details_as(PurgeSpec).planned = [thing.id for thing in stock.going]
    ledger = claims.claim_all(context, owner, _claims(stock), "it is purged")
    preview = await predict_delete(context, ledger, (), force=force, wait_for_cloud=True)
    preview.warnings += [
        f"--keep {kind.replace(' ', '-')}:{pattern} matches nothing"
        for kind, pattern in selectors.keep
        if not any(Selectors(keep=[(kind, pattern)]).keeps(thing, 0) for thing in stock.kept)
    ]
    return Proposal(stock, preview, ledger, await _strangers(ledger, stock, selectors))


async def _strangers(ledger: Ledger, stock: Stock, selectors: Selectors) -> list[Encounter]:
    shared = [
        thing
        for thing in stock.inventory.of("network")
        if thing.seen["shared"]
        and selectors.picks(thing)
        and not selectors.keeps(thing, stock.taken_at)
    ]
    items = [Item(thing.id, ledger.marker(), {}, thing.seen) for thing in shared]
    try:
        found = await ledger.drivers["network"].obstacles(items) if items else []
    except CloudError:
        return []
    return [
        Encounter(thing.claims[0].path, each.key, as_blocker(each, ledger), "")
        for thing, obstacles in zip(shared, found, strict=True)
        for each in obstacles
        if each.project not in (None, stock.project.id)
    ]


async def purge(
    context: Context,
    project: Project,
    selectors: Selectors,
    review: Callable[[Proposal], None],
    *,
    force: bool = False,
) -> Outcome:
    proposal = await propose(context, project, selectors, force=force)
    review(proposal)
    ledger, preview, store = proposal.ledger, proposal.preview, context.store
    foreseen = frozenset(each.key for each in preview.encounters if each.verb)
    with store.write():
        for earlier in _unfinished(context, project):
            PURGES.drop(store, context.cloud.clock, earlier, "a later purge has taken over")
        claims.commit(
            context,
            ledger,
            "DELETE",
            RunOptions(Goal.ABSENT, forced=preview.forced, planned_parts=foreseen),
        )
        for entry in ledger.entries.values():
            if (
                entry.kind == PurgedOwner.name
                and (held := store.owner(entry.cloud_id))
                and not held.deleted_at
            ):
                mark_for_deletion(context, held)
    result = await runner.execute(context, ledger.owner, Plan())
    if result.verdict in (Verdict.INTERRUPTED, Verdict.SUPERSEDED):
        return Outcome(proposal, result, proposal.stock)
    planned = {thing.id for thing in proposal.stock.going}
    return Outcome(proposal, result, await _take_stock(context, project, selectors, planned))
