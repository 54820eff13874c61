"""What a user of the service can ask of a stack. Each change is stored, and left to a worker."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

from stoker.base.errors import BadInput, Conflict, Missing
from stoker.base.masking import Secrets
from stoker.drivers.records import Group
from stoker.drivers.registry import DRIVERS, TYPES
from stoker.engine.model.preview import Action as Action
from stoker.hot.bundle import Bundle
from stoker.operations import stacks
from stoker.operations.access import Access
from stoker.operations.caller import Caller
from stoker.stacks import planner
from stoker.stacks.proposal import STACKS, Proposal, StackRequest, propose_request
from stoker.stacks.scope import identity
from stoker.stacks.spec import Settings, StackInputs, StackSpec, id_at
from stoker.store.records import Entry, Event, Owner
from stoker.store.records import Phase as Phase

T = TypeVar("T")
_SIGNALLED = {each.kind for each in TYPES.values() if each.needs_signals}
_SECRET_FIELDS = {driver.name: driver.secret for driver in DRIVERS}


@dataclass(frozen=True)
class StackRecord:
    """A stack as its caller may see it. To Heat's clients, a nested template is one too."""

    caller: Caller
    owner: Owner
    path: str = ""  # Of a nested one.

    @property
    def id(self) -> str:
        return id_at(self.owner, self.path) if self.path else self.owner.id

    @property
    def name(self) -> str:
        return str(identity(self.owner.name, self.path, "")["OS::stack_name"])

    @cached_property
    def spec(self) -> StackInputs | None:
        """A deleted stack has none."""
        return StackSpec.of(self.owner).stored_inputs

    @cached_property
    def entries(self) -> list[Entry]:
        """Of the whole owner."""
        found = self.caller.store.entries(self.owner.id)
        return [each for each in found if each.phase not in (Phase.GONE, Phase.KEPT)]

    def at(self, path: str) -> Self:
        return replace(self, path=path)

    def group_entry(self) -> Entry:
        """The entry that has a nested stack's status."""
        return self.caller.store.entries(self.owner.id, self.path)[-1]

    def events(self) -> list[Event]:
        return self.caller.store.events(self.owner.id, self.path)

    def masked(self, value: T) -> T:
        """The value as the caller may see it."""
        return self.caller.masked(value, self._secrets) if self.caller.is_reader else value

    @cached_property
    def _secrets(self) -> Secrets:
        """The spec lists what a run has generated only once that run is complete."""
        found = Secrets(list(self.owner.spec.secrets))
        for entry in self.entries:
            for name in _SECRET_FIELDS.get(entry.kind, ()):
                found.add([entry.fields.get(name), entry.seen.get(name)])
        return found

    @property
    def shows_values(self) -> bool:
        """Until a run is complete, what it has derived from a secret cannot be recognised."""
        good = self.owner.good_spec and self.owner.good_spec.details_as(StackSpec).stored_inputs
        is_converged = good and self.spec and good.bundle == self.spec.bundle
        return not self.caller.is_reader or bool(is_converged and self.owner.status.is_complete)

    def whole(self) -> Owner:
        if self.path:
            raise BadInput(f"it is a part of stack {self.owner.name!r}: act on that")
        if self.owner.deleted_at:
            raise Missing(f"stack {self.name!r} is deleted")
        return self.owner

    def staying(self) -> Self:
        stacks.require_staying(self.whole())
        return self


# Finding


def list_stacks(caller: Caller, *, deleted_too: bool, nested_too: bool) -> list[StackRecord]:
    """The newest first."""
    if deleted_too:
        stored = caller.store.owners(STACKS.sort, None, caller.project_id)
        owners = list(filter(caller.can_see, stored))
    else:
        owners = caller.living(STACKS.sort)
    found = [StackRecord(caller, owner) for owner in reversed(owners)]
    return found + (_nested(caller) if nested_too else [])


def _nested(caller: Caller) -> list[StackRecord]:
    groups = caller.store.entries_in(caller.project_id, Group.name)
    owners = {owner.id: owner for owner in caller.living(STACKS.sort)} if groups else {}
    return [
        StackRecord(caller, owners[each.owner_id], each.path)
        for each in groups
        if each.label and each.owner_id in owners and not each.retired
    ]


def find(caller: Caller, key: str) -> StackRecord:
    """By name, id or ARN. As in Heat, its id finds a deleted one too."""
    key = key.rpartition("/")[2]
    for owner in caller.store.owners(STACKS.sort, key, caller.project_id):
        if caller.can_see(owner) and (owner.id == key or not owner.deleted_at):
            return StackRecord(caller, owner)
    for stack in _nested(caller):
        if key in (stack.id, stack.name):
            return stack
    raise Missing(f"The Stack ({key}) could not be found.")


def new_stack(caller: Caller, name: str) -> StackRecord:
    """It is stored only by `apply`."""
    caller.require(Access.WRITE)
    planner.check_name(name)
    if STACKS.bound(context := caller.request_context(), name):
        raise Conflict(f"The Stack ({name}) already exists.")
    caller.check_owner_room(STACKS.sort)
    return StackRecord(caller, STACKS.new(context, name))


# Creating and updating


@dataclass(frozen=True)
class Submission:
    """What a client sends for a stack."""

    bundle: Bundle
    settings: Settings
    service_url: str  # Where servers and alarms reach the service.


def _request(stack: StackRecord, sent: Submission) -> StackRequest:
    """A signal URL is in servers' user data, so a stack that uses one keeps it."""
    if not stack.spec:
        takes_url = True
    elif stack.spec.signal_url or any(entry.kind in _SIGNALLED for entry in stack.entries):
        takes_url = False
    else:
        takes_url = bool(planner.validate(replace(sent.bundle), stack.name).stack.signal_users)
    return StackRequest(stack.owner.name, sent.bundle, sent.service_url if takes_url else None)


async def preview(stack: StackRecord, sent: Submission) -> Proposal:
    stack.caller.require(Access.WRITE)
    context, request = stack.caller.request_context(), _request(stack, sent)
    return await propose_request(context, stack.owner, request, wait_for_cloud=True)


async def apply(
    read_stack: Callable[[], StackRecord],
    read_submission: Callable[[StackRecord], Awaitable[Submission]],
) -> StackRecord:
    """Both are read again if the stack changes meanwhile, since a patch builds on the last."""

    async def prepare() -> tuple[Owner, StackRequest, Settings]:
        sent = await read_submission(stack := read_stack())
        return stack.owner, _request(stack, sent), sent.settings

    first = read_stack()  # A request that is refused here leaves no credentials behind.
    context = await first.caller.work_context(first.owner)
    return StackRecord(first.caller, await stacks.submit_apply(context, prepare))


# The other changes


async def delete(stack: StackRecord) -> None:
    if not stack.owner.deleted_at:
        owner = stack.whole()
        stacks.submit_delete(await stack.caller.work_context(owner), owner)


async def abandon(stack: StackRecord) -> None:
    owner = stack.whole()
    stacks.submit_forget(await stack.caller.work_context(owner), owner)


async def check(stack: StackRecord) -> None:
    owner = stack.whole()
    stacks.submit_check(await stack.caller.standing_context(owner), owner)


async def cancel_with_rollback(stack: StackRecord) -> None:
    owner = stack.whole()
    stacks.cancel_with_rollback(await stack.caller.standing_context(owner), owner)


async def cancel(stack: StackRecord) -> None:
    stack.caller.require(Access.WRITE)
    stacks.cancel(stack.caller.request_context(), stack.whole())


def mark_unhealthy(
    stack: StackRecord, entry: Entry, *, is_unhealthy: bool, reason: str, shown_id: str
) -> None:
    stack.caller.require(Access.WRITE)
    if entry.kind == Group.name:
        raise BadInput(f"{entry.path.rpartition('/')[2]!r} holds other resources: mark those")
    context = stack.caller.request_context()
    stacks.mark_unhealthy(
        context, stack.owner, entry, is_unhealthy=is_unhealthy, reason=reason, shown_id=shown_id
    )
