"""What a user of the service can ask of a stack. Each change is stored, and left to a worker."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar

from msgspec import structs

from stoker.base.errors import BadInput, Conflict, Forbidden, LacksService, Missing
from stoker.base.masking import Secrets
from stoker.base.paths import is_under, lineage
from stoker.base.status import COMPLETE, Status
from stoker.base.values import Json
from stoker.drivers.registry import DRIVERS, TYPES
from stoker.engine.model.plan import is_in_snapshot
from stoker.engine.model.preview import Action as Action
from stoker.heat_migration import exports
from stoker.hot.bundle import Bundle
from stoker.operations import stack_actions, stacks
from stoker.operations.access import Access
from stoker.operations.caller import Caller, Page, PageRequest
from stoker.stacks import listing as stack_listing
from stoker.stacks import nested_removal, nested_view, planner
from stoker.stacks.as_built import as_built
from stoker.stacks.groups import SUCCESSORS
from stoker.stacks.nested_view import NestedView
from stoker.stacks.proposal import STACKS, Proposal, StackRequest, good_inputs, propose_request
from stoker.stacks.scope import identity
from stoker.stacks.spec import Settings, StackInputs, StackSpec, id_at
from stoker.store import listing
from stoker.store.listing import TAG_TESTS as TAG_TESTS
from stoker.store.listing import Listed as Listed
from stoker.store.listing import Selection
from stoker.store.records import Entry, Event, Owner
from stoker.store.records import Phase as Phase
from stoker.store.store import Store

T = TypeVar("T")
_SIGNALLED = {each.kind for each in TYPES.values() if each.needs_signals}
_SERVICES = {driver.name: getattr(driver, "service", None) for driver in DRIVERS}
_SECRET_FIELDS = {driver.name: driver.secret for driver in DRIVERS}


class _Contents:
    """What has been read of one stack. The records of its nested stacks share it."""

    def __init__(self, store: Store, owner: Owner) -> None:
        self._store, self._owner = store, owner

    @cached_property
    def entries(self) -> list[Entry]:
        found = self._store.entries(self._owner.id)
        found = [each for each in found if not is_in_snapshot(each.path)]
        return [each for each in found if each.phase not in (Phase.GONE, Phase.KEPT)]

    @cached_property
    def planned(self) -> planner.StackPlan:
        return as_built(self._owner, self.entries)

    @cached_property
    def under(self) -> dict[str, list[Entry]]:
        """By a path, the entries at or under it."""
        found = defaultdict[str, list[Entry]](list)
        for entry in self.entries:
            for path in lineage(entry.path):
                found[path].append(entry)
        return found

    @cached_property
    def secrets(self) -> Secrets:
        """The spec lists what a run has generated only once that run is complete."""
        found = Secrets(list(self._owner.spec.secrets))
        for entry in self.entries if self._owner.spec.secrets or not self.is_converged else ():
            for name in _SECRET_FIELDS.get(entry.kind, ()):
                found.add([entry.fields.get(name), entry.seen.get(name)])
        return found

    @cached_property
    def is_converged(self) -> bool:
        good, spec = good_inputs(self._owner), StackSpec.of(self._owner).stored_inputs
        return bool(good and spec and good.bundle == spec.bundle and self._owner.status.is_complete)


@dataclass(frozen=True)
class StackRecord:
    """A stack as its caller may see it. To Heat's clients, a nested template is one too."""

    caller: Caller
    owner: Owner
    path: str  # Of a nested one.
    contents: _Contents

    @staticmethod
    def of_owner(caller: Caller, owner: Owner, path: str = "") -> "StackRecord":
        return StackRecord(caller, owner, path, _Contents(caller.store, owner))

    @property
    def id(self) -> str:
        return id_at(self.owner, self.path) if self.path else self.owner.id

    @property
    def name(self) -> str:
        return str(identity(self.owner.name, self.path, "")["OS::stack_name"])

    @property
    def spec(self) -> StackInputs | None:
        """A deleted stack has none."""
        return StackSpec.of(self.owner).stored_inputs

    @property
    def entries(self) -> list[Entry]:
        """Of the whole owner."""
        return self.contents.entries

    def at(self, path: str) -> Self:
        return replace(self, path=path)

    def listed(self) -> Listed:
        """As a list would show it."""
        owner, above = self.owner, self.at(self.path.rpartition("/")[0])
        row: Json = {name: getattr(owner, name, None) for name in Listed._fields}
        row |= {"id": self.id, "owner_id": owner.id, "path": self.path, "title": self.name}
        for entry in self.caller.store.entries(owner.id, self.path) if self.path else ():
            status, reason = self.status_of(entry)
            row |= {"status": status, "status_reason": reason, "parent_id": above.id}
        return Listed(**row)

    def status_of(self, holder: Entry) -> tuple[Status, str]:
        """Of the nested template or group that has this entry."""
        whole, going = self.owner.status, nested_removal.path_of(self.owner)
        if going and is_under(holder.path, going):
            whole = Status.of("DELETE", whole.state)
        status, reason = nested_view.status_of(holder, self.contents.under[holder.path], whole)
        # As in Heat, a nested template that a rolling update has put in another's place is updated.
        group, _, name = holder.path.rpartition("/")
        memory = self.spec.groups.get(group, {}) if self.spec else {}
        if status == Status.of("CREATE", COMPLETE) and name in memory.get(SUCCESSORS, {}).values():
            return Status.of("UPDATE", COMPLETE), reason
        return status, reason

    def nested(self) -> NestedView:
        """It plans the whole stack again, so it is not for lists."""
        found = nested_view.view_of(self.contents.planned, self.path)
        return found if self.shows_values else NestedView(found.template | {"resources": {}})

    def type_of(self, entry: Entry) -> str:
        """What the registry makes of the type that was written."""
        assert self.spec
        registry, target = self.spec.bundle.root_registry, entry.label
        for path in reversed([*lineage(entry.path)][:-1]):
            label = next((e.label for e in self.contents.under[path] if e.path == path), "")
            target, registry = registry.resolve(label, path.rpartition("/")[2], "")
        return target

    def events(self, asked: PageRequest, **filters: Any) -> Page[Event]:
        store = self.caller.store
        return listing.list_events(store, self.owner.id, asked, under=self.path, **filters)

    def masked(self, value: T) -> T:
        """The value as the caller may see it."""
        return self.caller.masked(value, self.contents.secrets) if self.caller.is_reader else value

    @property
    def shows_values(self) -> bool:
        """Until a run is complete, what it has derived from a secret cannot be recognised."""
        return not self.caller.is_reader or self.contents.is_converged

    def whole(self) -> Owner:
        if self.path:
            raise BadInput(f"it is a part of stack {self.owner.name!r}: act on that")
        if self.owner.deleted_at:
            raise Missing(f"stack {self.name!r} is deleted")
        return self.owner

    def staying(self) -> Self:
        self.caller.require(Access.WRITE)
        stacks.require_staying(self.whole())
        return self


# Finding


def _fill_in(caller: Caller, chosen: Selection) -> None:
    for owner in filter(None, map(caller.store.owner, listing.without_title(caller.store, chosen))):
        stack_listing.fill_in(caller.store, owner)


def list_stacks(caller: Caller, chosen: Selection, asked: PageRequest) -> Page[Listed]:
    _fill_in(caller, chosen)
    return listing.list_owners(caller.store, chosen, asked)


def find(caller: Caller, key: str) -> StackRecord:
    """By name, id or ARN. As in Heat, its id finds a deleted one too, and an admin any one."""
    key, store = key.rpartition("/")[2], caller.store

    def at(owner_id: str, path: str = "") -> StackRecord | None:
        owner = store.owner(owner_id)
        is_visible = owner and owner.sort == STACKS.sort and caller.can_see(owner)
        return StackRecord.of_owner(caller, owner, path) if owner and is_visible else None

    def nested_with_id() -> StackRecord | None:
        return at(*place) if (place := listing.find_nested(store, key)) else None

    def named(*, nested_too: bool) -> StackRecord | None:
        chosen = replace(own, nested_too=nested_too, having={"title": [key]})
        found = list_stacks(caller, chosen, PageRequest(1)).rows
        return at(found[0].owner_id, found[0].path) if found else None

    own = caller.selection(STACKS.sort)
    if stack := at(key) or named(nested_too=False) or nested_with_id() or named(nested_too=True):
        return stack
    raise Missing(f"The Stack ({key}) could not be found.")


def new_stack(caller: Caller, name: str) -> StackRecord:
    """It is stored only by `apply`."""
    caller.require(Access.WRITE)
    planner.check_name(name)
    if STACKS.bound(context := caller.request_context(), name):
        raise Conflict(f"The Stack ({name}) already exists.")
    caller.check_owner_room(STACKS.sort)
    return StackRecord.of_owner(caller, STACKS.new(context, name))


# Creating and updating


@dataclass(frozen=True)
class Submission:
    """What a client sends for a stack."""

    bundle: Bundle
    settings: Settings
    service_url: str  # Where servers and alarms reach the service.


def request_for(stack: StackRecord, sent: Submission) -> StackRequest:
    """A signal URL is in servers' user data, so a stack that uses one keeps it."""
    if not stack.spec:
        takes_url = True
    elif stack.spec.signal_url or any(entry.kind in _SIGNALLED for entry in stack.entries):
        takes_url = False
    else:
        takes_url = bool(planner.validate(replace(sent.bundle), stack.name).stack.signal_users)
    url = sent.service_url if takes_url else None
    most = stack.caller.quotas_for(stack.owner).resources_per_stack
    return StackRequest(stack.owner.name, sent.bundle, url, most_resources=most)


async def preview(stack: StackRecord, sent: Submission) -> Proposal:
    caller, request = stack.caller, request_for(stack, sent)
    caller.require(Access.WRITE)
    is_own = stack.owner.project_id == caller.project_id
    context = caller.request_context() if is_own else await caller.changing_context(stack.owner)
    return await propose_request(context, stack.owner, request, wait_for_cloud=True)


async def apply(
    read_stack: Callable[[], StackRecord],
    read_submission: Callable[[StackRecord], Awaitable[Submission]],
) -> StackRecord:
    """Both are read again if the stack changes meanwhile, since a patch builds on the last."""

    async def prepare() -> tuple[Owner, StackRequest, Settings]:
        sent = await read_submission(stack := read_stack())
        return stack.owner, request_for(stack, sent), sent.settings

    first = read_stack()  # A request that is refused here leaves no credentials behind.
    context = await first.caller.changing_context(first.owner)
    try:
        owner = await stacks.submit_apply(context, prepare, partial(check_rules, first.caller))
    except LacksService as error:
        raise _unavailable(str(error)) from None
    return StackRecord.of_owner(first.caller, owner)


def check_rules(caller: Caller, proposal: Proposal) -> None:
    caller.check_quotas(proposal.owner)
    check_types(caller, proposal.planned)


def may_use(caller: Caller, type_name: str) -> bool:
    """As in Heat, the operator's rule may be for one type, or for all of one service."""
    for name in (type_name, f"{type_name.rpartition('::')[0]}::*"):
        verdict = caller.backend.policy.verdict(f"resource_types:{name}", caller.author)
        if verdict is not None:
            return verdict
    return caller.is_admin or not (type_name in TYPES and TYPES[type_name].is_for_admins)


def is_offered(caller: Caller, type_name: str) -> bool:
    """Whether the cloud has the service that a type needs."""
    service = _SERVICES.get(TYPES[type_name].kind) if type_name in TYPES else None
    return not service or bool(caller.backend.operator.cloud.identity.endpoint(service))


def check_types(caller: Caller, planned: planner.StackPlan) -> None:
    for type_name in sorted({node.target for node in planned.stack.nodes.values()}):
        if not may_use(caller, type_name):
            raise Forbidden(f"you may not use the type {type_name}")
        if not is_offered(caller, type_name):
            raise _unavailable(f"the cloud has no service for {type_name}")


def _unavailable(cause: str) -> BadInput:
    return BadInput(f"ResourceTypeUnavailable: {cause}")  # Clients look for that word.


async def adopt(stack: StackRecord, sent: Submission, exported: Json) -> StackRecord:
    """Make a new stack of the objects that an export names."""
    caller = stack.caller

    def check(planned: planner.StackPlan) -> None:
        check_types(caller, planned)
        caller.check_quotas(stack.owner)

    context = await caller.work_context()
    await exports.adopt(
        context, stack.owner, request_for(stack, sent), sent.settings, exported, check
    )
    return stack


async def restore(read_stack: Callable[[], StackRecord], key: str) -> None:
    async def prepare() -> tuple[Owner, StackRequest, Settings]:
        stacks.require_at_rest(owner := read_stack().staying().owner)
        request = stack_actions.restoring(caller.store, owner, key)
        most = caller.quotas_for(owner).resources_per_stack
        return owner, structs.replace(request, most_resources=most), StackSpec.of(owner).settings

    caller = (first := read_stack()).caller
    await stacks.submit_apply(
        await caller.changing_context(first.whole()), prepare, partial(check_rules, caller)
    )


# The other changes


async def delete(stack: StackRecord) -> None:
    if (owner := stack.owner).deleted_at:
        return
    if stack.path:
        context = await stack.caller.changing_context(owner)
        stack_actions.submit_nested_delete(context, owner, stack.path)
    else:
        stacks.submit_delete(await stack.caller.removal_context(owner), owner)


async def abandon(stack: StackRecord) -> None:
    owner = stack.whole()
    stacks.submit_forget(await stack.caller.work_context(owner), owner)


async def check(stack: StackRecord) -> None:
    owner = stack.whole()
    stacks.submit_check(await stack.caller.standing_context(owner), owner)


async def switch(stack: StackRecord, action: str) -> None:
    owner = stack.whole()
    stack_actions.submit_suspension(await stack.caller.changing_context(owner), owner, action)


async def snapshot(stack: StackRecord, name: str) -> Json:
    owner = stack.whole()
    return stack_actions.submit_snapshot(await stack.caller.changing_context(owner), owner, name)


async def delete_snapshot(stack: StackRecord, key: str) -> None:
    stack_actions.show_snapshot(stack.caller.store, owner := stack.whole(), key)
    stack_actions.submit_snapshot_delete(await stack.caller.changing_context(owner), owner, key)


def clear_hook(stack: StackRecord, entry: Entry, name: str) -> None:
    stack.caller.require_writable(stack.owner)
    stack_actions.clear_hooks(stack.caller.store, stack.owner, [entry.path], name)


async def cancel_with_rollback(stack: StackRecord) -> None:
    owner = stack.whole()
    stacks.cancel_with_rollback(await stack.caller.standing_context(owner), owner)


async def cancel(stack: StackRecord) -> None:
    stack.caller.require_writable(stack.owner)
    stacks.cancel(stack.caller.request_context(), stack.whole())


def mark_unhealthy(
    stack: StackRecord, entry: Entry, *, is_unhealthy: bool, reason: str, shown_id: str
) -> None:
    stack.caller.require_writable(stack.owner)
    context = stack.caller.request_context()
    stacks.mark_unhealthy(
        context, stack.owner, entry, is_unhealthy=is_unhealthy, reason=reason, shown_id=shown_id
    )
