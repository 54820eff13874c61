"""The stacks, clusters and leases of a project, which are kept or deleted as a whole."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from stoker.base.errors import Conflict
from stoker.base.times import created_at
from stoker.base.values import Json
from stoker.clusters import operations as clusters
from stoker.clusters.model import Cluster
from stoker.drivers.base import Item
from stoker.drivers.purge_rules import GoesWith
from stoker.drivers.records import External
from stoker.engine.children import ChildDriver
from stoker.engine.claims import Claim
from stoker.engine.model.plan import Plan
from stoker.engine.model.protection import protected_paths
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.heat_migration import history, order
from stoker.heat_migration.objects import was_made_by_heat, was_made_by_nova
from stoker.heat_migration.tree import HeatResource, HeatStack, list_stacks
from stoker.leases import operations as leases
from stoker.leases.drivers import BookedLease
from stoker.purge.candidates import (
    OWNER_KINDS,
    RULES,
    TAGGED,
    Candidate,
    Inventory,
    path_of,
    says_keep,
)
from stoker.stacks.proposal import STACKS
from stoker.stacks.spec import StackSpec
from stoker.store.book import Book, Lease
from stoker.store.records import Entry, Owner, Phase
from stoker.store.specs import Goal, RunOptions
from stoker.store.store import Store


class PurgedOwner(ChildDriver):
    """A stack or cluster of this state. It is deleted after its listed objects."""

    name = "purged owner"

    def read_child(self, item: Item) -> Json | None:
        if not (owner := self.context.store.owner(item.id)) or owner.deleted_at:
            return None
        return {
            "id": owner.id,
            "name": owner.name,
            "trouble": owner.status_reason,
            "is_going": True,
        }

    def remove(self, item: Item) -> str:
        return item.id

    async def work(self, child_id: str, context: Context) -> None:
        context = replace(context, defers=False)
        if (owner := context.store.owner(child_id)) and not owner.deleted_at:
            mark_for_deletion(context, owner)
            if owner.sort == clusters.CLUSTERS.sort:
                await clusters.resume(context, owner)
            else:
                await runner.execute(context, owner, Plan())

    def blockers(self, child_id: str) -> list[Json]:
        return [each for entry in self.context.store.entries(child_id) for each in entry.blockers]

    def delete_command(self, item: Item) -> str:
        return f"stoker {item.fields['sort']} delete {item.id}"


class PurgedLease(BookedLease):
    name = "purged lease"

    def find_lease(self, item: Item) -> Lease | None:
        lease = Book(self.context.store).find_lease(item.id)
        return lease if lease and not lease.deleted_at else None

    def claims(self, fields: Json) -> set[str]:
        return set()


def refuse_if_being_purged(store: Store, owner: Owner) -> None:
    """The purge, or a worker for it, would go on to delete whatever an apply makes."""
    for entry in store.entries_of_others(owner, PurgedOwner.name, owner.id):
        purge = store.owner(entry.owner_id)
        if purge and purge.status.is_in_progress and not purge.is_paused:
            raise Conflict(
                f"{owner.sort} {owner.name!r} is being purged. Run the purge again to finish that, "
                f"or with --keep {owner.sort}:{owner.name} to save what is left"
            )


def mark_for_deletion(context: Context, owner: Owner) -> None:
    """Stop every worker from healing the owner, or from finishing its apply."""
    submit = (
        clusters.submit_delete if owner.sort == clusters.CLUSTERS.sort else runner.submit_removal
    )
    submit(context, owner, RunOptions(Goal.ABSENT, skip_signals=True))


@dataclass(frozen=True)
class _Resource:
    """One resource of a stack or cluster."""

    kind: str
    id: str
    policy: str | None  # `delete`, `retain` or `snapshot`. None if that is not certain.
    references: set[str]  # The ids of the objects that it refers to.


def _add_holder(inventory: Inventory, holder: Candidate, resources: Sequence[_Resource]) -> None:
    """The holder's delete would take its resources, so they stay or go together.

    Selecting it selects only what that delete is known to destroy without making a copy.
    """
    parts = []
    for resource in resources:
        member, rule = inventory.get(resource.kind, resource.id), RULES.get(resource.kind)
        inventory.owned.add((member.kind if member else resource.kind, resource.id))
        holder.member_kinds.add(rule.kind if isinstance(rule, GoesWith) else resource.kind)
        holder.needs |= _containers(inventory, {resource.id, *resource.references})
        if isinstance(rule, GoesWith):
            parts.append((resource, rule))
        elif member:
            (member.uses if resource.policy == "retain" else member.needs).add(holder.id)
            if resource.policy == "delete":
                holder.holds.add(member)
    own = {each.id for each in resources if not isinstance(RULES.get(each.kind), GoesWith)}
    for resource, rule in parts:
        # The stack may have put a part on an object that is not its own, such as a rule in a group.
        ends = _containers(inventory, {resource.id, *resource.references})
        if resource.policy != "retain" and ends.isdisjoint(own):
            found = inventory.among(ends)
            for end in [each for each in found if each.kind == rule.kind] or found:
                end.uses.add(holder.id)
    inventory.add(holder)


def _containers(inventory: Inventory, ids: set[str]) -> set[str]:
    return {inventory.containers.get(each, each) for each in ids}


def _heat_resource(inventory: Inventory, resource: HeatResource) -> _Resource:
    written = map(resource.stack.value, resource.properties.values())
    joined = inventory.get(resource.kind, resource.id)
    references = {*filter(None, written), *(joined.needs if joined and joined.is_part else ())}
    return _Resource(resource.declared_kind, resource.id, resource.policy, references)


def _implicit_ports(inventory: Inventory, resource: HeatResource) -> list[_Resource]:
    """The ports that were made for a server of Heat's, and have no resource of their own."""
    if resource.kind != "server" or not (server := inventory.get("server", resource.id)):
        return []
    return [
        _Resource(port.kind, port.id, resource.policy, set())
        for port in inventory.among(server.needs)
        if port.kind == "port"
        if was_made_by_heat(port.seen, resource, server.seen)
        or was_made_by_nova(port.seen, server.seen)
    ]


async def add_heat_stacks(context: Context, inventory: Inventory) -> None:
    async def read(shown: Json) -> HeatStack:
        stack = await HeatStack.read(context.cloud, shown["stack_name"], shown["id"])
        await history.recall(context.cloud, stack)
        return stack

    listed = await list_stacks(context.cloud)
    for shown, stack in zip(listed, await asyncio.gather(*map(read, listed)), strict=True):
        own = [each for each in stack.walk() if each.id and each.written("external_id") is None]
        members = ((each, inventory.get(each.kind, each.id)) for each in own)
        ours = [(r, member.claim) for r, member in members if member]
        heats = order.left_to_heat(stack, lambda each: bool(each.kind))
        turns = order.in_turns(stack, heats, ours, path_of("stack", stack.name, stack.id))
        holder = Candidate("stack", stack.id, stack.name, created_at(shown), turns[::-1])
        holder.managed_by = "Heat"
        holder.protection = TAGGED if says_keep({"tags": shown.get("tags")}) else ""
        holder.needs |= {each.id for each in stack.walk()}
        resources = [_heat_resource(inventory, each) for each in own]
        resources += [port for each in own for port in _implicit_ports(inventory, each)]
        _add_holder(inventory, holder, resources)


def add_own(context: Context, inventory: Inventory) -> None:
    """Add the leases, clusters and stacks of this state."""
    store, cloud = context.store, context.cloud
    for lease in Book(store).leases():
        if lease.project_id == cloud.project_id:
            _add_lease(context, inventory, lease)
    # Clusters come first, as a stack may hold one.
    for owner in (*clusters.CLUSTERS.living(store), *STACKS.living(store)):
        if (owner.project_id, owner.region) == (cloud.project_id, cloud.identity.region):
            _add_owner(context, inventory, owner)


def _add_lease(context: Context, inventory: Inventory, lease: Lease) -> None:
    claim = Claim(path_of("lease", lease.name, lease.id), PurgedLease.name, {"id": lease.id})
    inventory.add(holder := Candidate("lease", lease.id, lease.name, lease.created_at, [claim]))
    if lease.start > context.cloud.clock.now():
        return
    # The end of a lease deletes the servers on its hosts.
    holder.member_kinds.add("server")
    hosts = leases.host_ids(context.store, lease)
    for server in inventory.of("server"):
        if server.seen.get("hostId") in hosts:
            server.needs.add(lease.id)
            holder.holds.add(server)


def _member(inventory: Inventory, entry: Entry) -> Candidate | None:
    """The candidate for an entry's object, which may be a cluster or lease of this state."""
    children = (inventory.get(kind, entry.cloud_id) for kind in OWNER_KINDS)
    return inventory.get(entry.kind, entry.cloud_id) or next(filter(None, children), None)


def _kept_by_its_labels(context: Context, owner: Owner) -> str:
    if owner.id in context.store.unreadable:
        # Only the API and an adoption can give a stack tags.
        is_adopted = any(e.status.startswith("ADOPT") for e in context.store.events(owner.id))
        has_labels = owner.sort != STACKS.sort or owner.authority or is_adopted
        return "without the key, it is not known whether it is tagged keep" if has_labels else ""
    if owner.sort == STACKS.sort:
        return TAGGED if says_keep({"tags": StackSpec.of(owner).settings.tags}) else ""
    return TAGGED if says_keep({"metadata": Cluster.of(owner).metadata}) else ""


def _add_owner(context: Context, inventory: Inventory, owner: Owner) -> None:
    path, ledger = path_of(owner.sort, owner.name, owner.id), context.in_background().ledger(owner)
    claim = Claim(path, PurgedOwner.name, {"id": owner.id}, fields={"sort": owner.sort})
    holder = Candidate(owner.sort, owner.id, owner.name, owner.created_at, [claim], ledger.marker())
    holder.managed_by = "Stoker" if owner.sort == STACKS.sort else ""
    holder.protection = _kept_by_its_labels(context, owner)
    if protected_paths(owner.protection, ledger.entries.values()):
        holder.protection = "it is protected, in whole or in part"
    resources = []
    for entry in ledger.entries.values():
        driver = ledger.driver(entry)
        holder.uses |= set(entry.names.values())
        if entry.phase in (Phase.UNANSWERED, Phase.TOMBSTONE):
            # Its create may have landed, and the owner's delete would then find it by its marker.
            marker = ledger.item(entry).marker
            landed = [each.id for each in inventory.of(entry.kind) if each.marker == marker]
            resources += [_Resource(entry.kind, each, None, set()) for each in landed]
        elif entry.phase is Phase.LIVE and isinstance(driver, External):
            holder.needs |= _containers(inventory, {entry.seen["id"]})
        elif entry.phase is Phase.LIVE and entry.cloud_id:
            member = _member(inventory, entry)
            kind = member.kind if member else entry.kind
            policy = "retain" if entry.retain else "snapshot" if entry.snapshot else "delete"
            needs = {ref.id for ref in driver.needs(entry.fields, entry.seen)}
            resources.append(_Resource(kind, entry.cloud_id, policy, needs))
            if member:
                member.claim.needs.add(owner.id)
    _add_holder(inventory, holder, resources)
