"""A plan in a file, which is applied later only if it still has the same effects."""

import hashlib
import json
from typing import Any

import msgspec
from msgspec import Struct

from stoker.base.errors import BadInput, BadState, Conflict
from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.engine.run.context import Context
from stoker.engine.run.runner import abridged
from stoker.stacks import view
from stoker.stacks.proposal import Proposal, StackRequest
from stoker.stacks.spec import StackSpec
from stoker.store.store import Store

FORMAT = 1


class PlanFile(Struct):
    """The file. People can read `plan`, in which secrets are masked. The rest is in `sealed`."""

    stoker_plan: int
    stack: str
    state: str
    author: str
    time: str
    plan: Json
    sealed: str  # A `SavedPlan`, encrypted with the state's key.


class SavedPlan(Struct):
    id: str
    request: StackRequest
    place: tuple[str, str]  # The project and the region.
    base: str  # A digest of the stack's template and parameters when the plan was made.
    effects: dict[str, str]  # A digest of each thing that the plan does, by its description.
    readable: str  # A digest of `PlanFile.plan`, so that an edited file is refused.


class OutdatedPlan(Conflict):
    def __init__(self, why: str) -> None:
        super().__init__(f"the plan is out of date: {why}. Make a new plan")


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _base(proposal: Proposal) -> str:
    owner, inputs = proposal.owner, StackSpec.of(proposal.owner).stored_inputs
    return _digest([owner.id, inputs.bundle.to_json()] if inputs else None)


def _effects(proposal: Proposal) -> dict[str, str]:
    """Warnings, outputs, and additions that stay are left out, as an apply does nothing to them."""
    described = view.describe_preview(proposal.preview)
    effects = {
        f"what {key.replace(':', ' ', 1)} is": v for key, v in proposal.preview.resolved.items()
    }
    for change in (*described["changes"], *described["rollback_deletes"]):
        name = f"{change['action']} {change['path']}"
        effects[name] = _digest([effects.get(name), change])
    for each in (*described["clears"], *described["prunes"]):
        effects[f"{each['action']}: {each['kind']} {each['id']}"] = each["path"]
    return effects


def save(context: Context, request: StackRequest, proposal: Proposal) -> Json:
    identity, clock = context.cloud.identity, context.cloud.clock
    readable = view.describe_preview(proposal.preview)
    place = (identity.project_id, identity.region)
    saved = SavedPlan(
        clock.new_id(), request, place, _base(proposal), _effects(proposal), _digest(readable)
    )
    sealed = context.store.vault.seal(msgspec.to_builtins(saved))
    now = timestamp(clock.now()) or ""
    file = PlanFile(FORMAT, request.name, context.store.id, context.author, now, readable, sealed)
    return msgspec.structs.asdict(file)


def load(store: Store, text: str | bytes, name: str) -> SavedPlan:
    try:
        file = msgspec.convert(json.loads(text), PlanFile)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"that is not a plan that `stack plan --out` wrote ({error})") from None
    if file.stoker_plan != FORMAT:
        raise BadInput(f"the plan has format {file.stoker_plan}, and this Stoker reads {FORMAT}")
    if file.state != store.id:
        raise BadInput(f"the plan was made with another state than {store.path}")
    store.vault.check()
    try:
        saved = msgspec.convert(store.vault.open(file.sealed), SavedPlan)
    except BadState:
        raise BadInput("the plan's file is damaged. Make a new plan") from None
    if saved.readable != _digest(file.plan):
        raise BadInput("the plan's file has been edited. Make a new plan")
    if saved.request.name != name:
        raise BadInput(f"the plan is for stack {saved.request.name!r}, not {name!r}")
    return saved


def verify(context: Context, saved: SavedPlan, proposal: Proposal) -> None:
    """Refuse a fresh proposal that would not do just what was reviewed."""
    identity, effects = context.cloud.identity, _effects(proposal)
    if saved.place != (identity.project_id, identity.region):
        raise BadInput("the plan was made for another project or region")
    if _base(proposal) != saved.base:
        raise OutdatedPlan("the stack has been given another template or other parameters since")
    differing = [
        name for name in effects | saved.effects if effects.get(name) != saved.effects.get(name)
    ]
    if differing:
        raise OutdatedPlan(f"it would now differ in this: {abridged(differing)}")
