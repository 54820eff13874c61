"""Takes over a healthy stack from a real Heat, and replaces nothing."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from stoker.base.errors import BadInput, Conflict
from stoker.base.masking import Secrets
from stoker.base.status import Status
from stoker.base.times import parse_iso
from stoker.cloud.errors import CloudError
from stoker.cloud.service import Call
from stoker.drivers.marker import Marker
from stoker.engine.model.edits import Edits
from stoker.engine.model.preview import Preview
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.heat_migration import addresses
from stoker.heat_migration.bundle import bundle_of
from stoker.heat_migration.diagnosis import refuse_if_adopted
from stoker.heat_migration.hidden import verify_hidden
from stoker.heat_migration.matching import HeatMatching, inherit
from stoker.heat_migration.tree import HeatStack, find_stack
from stoker.services.heat.dialect import HEAT
from stoker.services.heat.stack import ask_heat, stack_path
from stoker.stacks import history, planner
from stoker.stacks.corrections import corrected_parameters, corrections
from stoker.stacks.proposal import STACKS, StackRequest, inputs_for, propose
from stoker.stacks.spec import Settings, StackSpec
from stoker.store.records import Entry, Owner
from stoker.store.specs import Goal

HEALTHY = tuple(
    f"{each}_COMPLETE"
    for each in ("CREATE", "UPDATE", "CHECK", "RESUME", "ADOPT", "RESTORE", "SNAPSHOT", "ROLLBACK")
)


@dataclass(frozen=True)
class AdoptionRequest:
    """A stack of Heat's that a user wants Stoker to take over."""

    name: str
    parameters: Mapping[str, str]
    ask: Callable[[list[str]], Mapping[str, str]]  # For the hidden parameters that are not given.
    signal_url: str | None = None


@dataclass
class Adoption:
    """The result of an adoption."""

    owner: Owner
    entries: list[Entry]
    preview: Preview  # What the next apply would do.
    kept_by_heat: str  # Why Heat still has its record, if it has.
    warnings: list[str] = field(default_factory=list)


async def adopt(
    context: Context, request: AdoptionRequest, confirm: Callable[[], None]
) -> Adoption:
    """Until one transaction has stored it all, nothing is written anywhere."""
    owner = STACKS.bound(context, request.name)
    if owner and not StackSpec.of(owner).adopted_from:
        raise BadInput(f"Stoker has a stack {request.name!r} already")
    if owner and owner.spec.options.goal != Goal.PRESENT:
        raise BadInput(f"stack {owner.name!r} is {owner.status}")
    if owner:
        _correct(context, owner, request.parameters)
    owner = owner or await _take_over(context, request, confirm)
    warnings = await mark(context, owner)
    proposal = await propose(context, owner, StackSpec.of(owner).inputs, wait_for_cloud=False)
    if users := list(dict.fromkeys(proposal.planned.stack.signal_users)):
        warnings.append(
            f"{runner.abridged(users)} now have new addresses, but servers and alarms that were "
            "given Heat's still use those"
        )
    kept_by_heat, entries = await _release(context, owner), context.store.entries(owner.id)
    return Adoption(owner, entries, proposal.preview, kept_by_heat, warnings)


async def _take_over(
    context: Context, request: AdoptionRequest, confirm: Callable[[], None]
) -> Owner:
    cloud, found = context.cloud, await find_stack(context.cloud, request.name)
    stack = await HeatStack.read(cloud, found["stack_name"], found["id"])
    if stack.status not in HEALTHY:
        raise BadInput(
            f"only a healthy stack can be adopted, and Heat's is {stack.status}. "
            f"To tear it down: stoker stack rescue {stack.name}"
        )
    matching = await match(context, STACKS.new(context, stack.name), stack, request)
    verified = await verify_hidden(matching)
    confirm()
    return store(matching, stack, verified)


async def match(
    context: Context,
    owner: Owner,
    stack: HeatStack,
    request: AdoptionRequest,
    *,
    keeps_addresses: bool = False,
) -> HeatMatching:
    """Find the objects of Heat's stack. The new owner gets that stack's id and times."""
    refuse_if_adopted(context, stack)
    planner.check_name(stack.name)
    if not context.store.outlines_of([stack.id]):  # It may have been adopted and forgotten before.
        owner.id = stack.id
    owner.created_at = parse_iso(stack.shown["creation_time"])
    bundle = await bundle_of(context.cloud, stack, request.parameters, request.ask)
    spec = await inputs_for(context, owner, StackRequest(owner.name, bundle, request.signal_url))
    inherit(spec, owner, stack)
    planned = planner.plan_stack(spec, owner.name, owner.id, owner.project_id)
    matching = HeatMatching(context, owner, stack, planned)
    matching.keeps_addresses = keeps_addresses
    await matching.run()
    return matching


def store(matching: HeatMatching, stack: HeatStack, verified: list[str]) -> Owner:
    state, owner, inputs = (
        matching.context.store,
        matching.ledger.owner,
        matching.planned.stack.spec,
    )
    details = StackSpec(
        inputs, _settings(stack), adopted_from=stack.id, verified_parameters=verified
    )
    details.is_suspended = stack.status.startswith("SUSPEND")
    with state.write():
        matching.store(details, f"adopt from Heat's stack {stack.id}")
        addresses.keep(state, owner)
        if stack.status not in HEALTHY:
            owner.status = Status(stack.status)
            owner.status_reason = matching.ledger.mask(stack.shown["stack_status_reason"])
            if owner.status.is_failed:
                owner.good_spec, owner.good_revision = None, 0
            matching.ledger.flush(conclude=True)
        if changed_at := stack.shown.get("updated_time"):
            owner.updated_at = parse_iso(changed_at)
            state.submit(owner, None)
    return owner


def _correct(context: Context, owner: Owner, parameters: Mapping[str, str]) -> None:
    """Store other values of hidden parameters, for a stack that was adopted with wrong ones."""
    with context.store.write():
        context.store.refresh(owner)
        spec = StackSpec.of(owner)
        bundle = spec.inputs.bundle.given(dict(parameters))
        corrected, old = corrected_parameters(owner, bundle), spec.inputs.bundle.root_values()
        for name, (parameter, value) in bundle.root_values().items():
            if name not in corrected and parameter.accept(value) != parameter.accept(old[name][1]):
                raise BadInput(f"the stack is adopted already: change {name} with an apply")
        if not corrected:
            return
        if owner.status.is_in_progress:
            raise Conflict(f"stack {owner.name!r} is {owner.status}: wait for that")
        edits = Edits(fields=corrections(context.in_background().ledger(owner), corrected))
        spec.inputs.bundle = bundle
        owner.spec.secrets = sorted({*owner.spec.secrets, *Secrets(list(corrected.values()))})
        context.store.submit(owner, None)
        runner.store_edits(context.store, owner, edits)
        history.record(context, owner, f"correct {', '.join(corrected)}", owner.status)


def _settings(stack: HeatStack) -> Settings:
    return Settings(
        user=stack.shown.get("stack_owner"),
        tags=stack.shown.get("tags") or [],
        timeout_mins=stack.shown.get("timeout_mins"),
        disable_rollback=stack.shown.get("disable_rollback", True),
    )


async def mark(context: Context, owner: Owner) -> list[str]:
    """Only the recorded id makes an object ours, but the marker tells other owners so."""

    async def one(entry: Entry) -> str:
        try:
            if (seen := await gateway.read(entry)) and not Marker.on(seen):
                await gateway.set_marker(entry, is_ours=True)
        except CloudError as error:
            return ledger.mask(f"{entry.path} has no marker ({error}): run this again")
        return ""

    async def wait_until_idle(entry: Entry) -> None:
        with suppress(CloudError):
            async with ledger.driver(entry).turn(ledger.item(entry)):
                pass

    async with runner.holding(context.store, owner):
        ledger = context.in_background().ledger(owner)
        gateway = context.gateway(ledger)
        entries = [each for each in ledger.entries.values() if each.cloud_id]
        try:
            failures = await asyncio.gather(*map(one, entries))
            await asyncio.gather(*map(wait_until_idle, entries))
        finally:
            await gateway.close()
        ledger.flush()
    return list(filter(None, failures))


async def _release(context: Context, owner: Owner) -> str:
    """Ask Heat to abandon the stack, and return its reason if it refuses."""
    path = stack_path(owner.name, StackSpec.of(owner).adopted_from)
    try:
        reply = await ask_heat(context.cloud, path, resolve_outputs="False")
        if reply and not reply["stack"]["stack_status"].startswith("DELETE"):
            await context.cloud.send(Call(HEAT, "DELETE", f"{path}/abandon"))
    except CloudError as error:
        return str(error).rstrip(".")
    return ""
