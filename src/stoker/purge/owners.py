"""The things in a project that hold others: stacks, clusters and leases."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from stoker.base.times import created_at
from stoker.base.values import Json
from stoker.clusters import operations as clusters
from stoker.clusters.model import Cluster
from stoker.drivers.base import Item
from stoker.engine.children import ChildDriver
from stoker.engine.claims import Claim
from stoker.engine.model.plan import Plan
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.heat_migration import history, order
from stoker.heat_migration.tree import HeatStack, list_stacks
from stoker.leases import operations as leases
from stoker.leases.drivers import BookedLease
from stoker.purge.candidates import Inventory, Thing, path_of, why_spared
from stoker.stacks.proposal import STACKS
from stoker.stacks.spec import StackSpec
from stoker.store.book import Book, Lease
from stoker.store.records import Owner, Phase
from stoker.store.specs import Goal, RunOptions


class PurgedOwner(ChildDriver):
    """A stack or cluster of this state. By its turn, the purge has deleted what it could see."""

    name = "purged owner"

    def look(self, item: Item) -> Json | None:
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
            await runner.execute(context, owner, Plan())

    def blockers(self, child_id: str) -> list[Json]:
        return [each for entry in self.context.store.entries(child_id) for each in entry.blockers]

    def delete_command(self, item: Item) -> str:
        return f"stoker {item.fields['sort']} delete {item.id}"


class PurgedLease(BookedLease):
    name = "purged lease"

    def find_lease(self, item: Item) -> Lease | None:
        return next((e for e in Book(self.context.store).leases(item.id) if not e.deleted_at), None)

    def claims(self, fields: Json) -> set[str]:
        return set()


def mark_for_deletion(context: Context, owner: Owner) -> None:
    """From now on nothing heals it, or finishes an apply."""
    runner.submit_removal(context, owner, RunOptions(Goal.ABSENT, skip_signals=True))


def _enclose(inventory: Inventory, holder: Thing, policies: Mapping[str, str | None]) -> None:
    """Its delete would take these ids, so they stay or go together, and it goes last.

    Selecting it selects only what its own delete is known to destroy without a copy.
    """
    wholes = {part: thing.id for thing in inventory.things.values() for part in thing.parts}
    for member in filter(None, map(inventory.things.get, policies)):
        (member.uses if policies[member.id] == "retain" else member.needs).add(holder.id)
        holder.needs.add(member.id)
        if policies[member.id] == "delete":
            holder.holds.add(member.id)
    holder.needs |= {wholes[part] for part in policies.keys() & wholes.keys()}
    inventory.things[holder.id] = holder


async def add_heats(context: Context, inventory: Inventory) -> None:
    listed = await list_stacks(context.cloud)
    trees = (HeatStack.read(context.cloud, each["stack_name"], each["id"]) for each in listed)
    things = inventory.things
    for shown, stack in zip(listed, await asyncio.gather(*trees), strict=True):
        await history.recall(context.cloud, stack)
        resources = [
            each for each in stack.walk() if each.id and each.written("external_id") is None
        ]
        ours = [(each, things[each.id].claims[0]) for each in resources if each.id in things]
        ours += [(r, j) for r in resources for j in inventory.joints if j.id == r.id]
        heats = order.left_to_heat(stack, lambda each: bool(order.kind_of(each)))
        turns = order.in_turns(stack, heats, ours, path_of("stack", stack.name, stack.id))
        thing = Thing("stack", stack.id, stack.name, created_at(shown), turns[::-1], runner="Heat")
        thing.spared = why_spared({"tags": shown.get("tags")})
        _enclose(inventory, thing, {each.id: each.policy for each in resources})
        thing.needs |= {each.id for each in stack.walk()}
        thing.needs |= {i for _, claim in ours for i in claim.fields.values() if isinstance(i, str)}


def add_stokers(context: Context, inventory: Inventory) -> None:
    store, cloud = context.store, context.cloud
    for lease in Book(store).leases():
        if lease.project_id == cloud.project_id:
            claim = Claim(
                path_of("lease", lease.name, lease.id), PurgedLease.name, {"id": lease.id}
            )
            thing = Thing("lease", lease.id, lease.name, lease.created_at, [claim])
            inventory.things[lease.id] = thing
            hosts = leases.host_ids(store, lease) if lease.start <= cloud.clock.now() else {}
            for server in inventory.of("server"):
                if server.seen.get("hostId") in hosts:  # Its end would delete the server.
                    server.needs.add(lease.id)
                    thing.holds.add(server.id)
    # Clusters first, as a stack may hold one.
    for owner in (*clusters.CLUSTERS.living(store), *STACKS.living(store)):
        if (owner.project_id, owner.region) == (cloud.project_id, cloud.identity.region):
            _add_owner(context, inventory, owner)


def _add_owner(context: Context, inventory: Inventory, owner: Owner) -> None:
    path, ledger = path_of(owner.sort, owner.name, owner.id), context.in_background().ledger(owner)
    claim = Claim(path, PurgedOwner.name, {"id": owner.id}, fields={"sort": owner.sort})
    thing = Thing(owner.sort, owner.id, owner.name, owner.created_at, [claim], ledger.marker())
    thing.runner = "Stoker" * (owner.sort == STACKS.sort)
    metadata = Cluster.of(owner).metadata if owner.sort == clusters.CLUSTERS.sort else {}
    tags = StackSpec.of(owner).settings.tags if owner.sort == STACKS.sort else []
    thing.spared = why_spared({"metadata": metadata, "tags": tags})
    entries = [each for each in ledger.entries.values() if each.phase is Phase.LIVE]
    policies = {
        e.cloud_id: "retain" if e.retain else "snapshot" if e.snapshot else "delete"
        for e in entries
    }
    _enclose(inventory, thing, policies)
    for entry in entries:
        thing.needs |= {ref.id for ref in ledger.driver(entry).needs(entry.fields, entry.seen)}
        thing.needs |= {entry.seen["id"]} if entry.kind == "external" else set()
    for member in filter(None, map(inventory.things.get, policies)):
        member.claims[0].needs.add(owner.id)
