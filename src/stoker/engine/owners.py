"""Finds, deletes and forgets owners. That is the same for stacks and clusters."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from stoker.base.clock import Clock
from stoker.base.errors import BadInput, Missing, suggestion
from stoker.base.status import COMPLETE, IN_PROGRESS, Status
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.plan import Plan, is_under
from stoker.engine.model.preview import Preview
from stoker.engine.model.protection import refuse_removal
from stoker.engine.preview.forecast import predict_delete
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.engine.run.runner import Result
from stoker.engine.submission import retry_if_stale
from stoker.store.errors import JustDeleted, Stale
from stoker.store.records import Event, Owner
from stoker.store.specs import Goal, OwnerSpec, RunOptions
from stoker.store.store import Store

# Is given the plan before anything changes, and raises to cancel the operation.
Review = Callable[[Preview], None]
Resume = Callable[[Context, Owner], Awaitable[Result]]


@dataclass(frozen=True)
class Owners:
    sort: str

    def living(self, store: Store) -> list[Owner]:
        return store.living(self.sort)

    def find(self, store: Store, name: str, *, deleted_too: bool = False) -> Owner:
        owners = store.owners(self.sort, name)
        alive = [owner for owner in owners if owner.deleted_at is None]
        if len(alive) > 1:
            raise BadInput(f"{name!r} is ambiguous: use one of {', '.join(o.id for o in alive)}")
        if alive or (owners and deleted_too):
            return (alive or owners)[-1]
        if owners:
            raise BadInput(f"{self.sort} {name!r} no longer exists ({owners[-1].status})")
        hint = suggestion(name, (owner.name for owner in self.living(store)))
        raise BadInput(f"there is no {self.sort} {name!r} in {store.path}{hint}")

    def bound(self, context: Context, name: str, *, only_here: bool = False) -> Owner | None:
        """The living owner of this name in the credentials' project and region.

        One that is bound elsewhere is refused, because all its objects would read as gone.
        """
        identity = context.cloud.identity
        alive = [
            owner for owner in context.store.owners(self.sort, name) if owner.deleted_at is None
        ]
        for owner in alive:
            if (owner.project_id, owner.region) == (context.cloud.project_id, identity.region):
                return owner
        # A user of the service learns of no other project's.
        if alive and not (context.permissions or only_here):
            owner = alive[0]
            raise BadInput(
                f"{self.sort} {name!r} is bound to project {owner.project_name} "
                f"({owner.project_id}) in region {owner.region!r}, but these credentials are "
                "for project "
                f"{identity.project_name} ({identity.project_id}) in region {identity.region!r}. "
                f"It was created with cloud {owner.cloud!r}"
            )
        return None

    def existing(self, context: Context, name: str) -> Owner:
        if not (owner := self.bound(context, name)) and context.permissions:
            raise Missing(f"there is no {self.sort} {name!r}")
        return owner or self.find(context.store, name)

    def new(self, context: Context, name: str) -> Owner:
        identity, clock = context.cloud.identity, context.cloud.clock
        binding = (identity.label, identity.region, identity.project_id, identity.project_name)
        return Owner(clock.new_id(), self.sort, name, *binding, clock.now(), clock.now())

    def _paths_to_keep(
        self, context: Context, owner: Owner, paths: Sequence[str]
    ) -> frozenset[str]:
        """With the ids of their entries, which stay the same if one is moved meanwhile."""
        entries = context.store.entries(owner.id) if paths else []
        known = [entry.path for entry in entries]
        for path in paths:
            if not any(is_under(each, path.rstrip("/")) for each in known):
                hint = suggestion(path, known)
                raise BadInput(f"{self.sort} {owner.name!r} has nothing at {path!r} to keep{hint}")
        kept = frozenset(path.rstrip("/") for path in paths)
        return kept | {e.id for e in entries if any(is_under(e.path, path) for path in kept)}

    def _ended_before(self, context: Context, name: str) -> Result:
        """Succeed for an owner that is deleted already, so that a delete can be repeated."""
        return Result(Verdict.DONE, self.find(context.store, name, deleted_too=True), [])

    def deleted_meanwhile(self, context: Context, owner: Owner) -> Result:
        return Result(Verdict.DONE, context.store.owner(owner.id) or owner, [])

    async def plan_delete(
        self, context: Context, name: str, *, keep: Sequence[str] = (), force: bool = False
    ) -> Preview:
        if not (owner := self.bound(context, name)):
            self._ended_before(context, name)
            return Preview()
        refuse_removal(owner, context.store.entries(owner.id))
        kept = self._paths_to_keep(context, owner, keep)
        return await predict_delete(
            context, context.ledger(owner), kept, force=force, wait_for_cloud=True
        )

    async def delete(
        self,
        context: Context,
        name: str,
        review: Review,
        *,
        keep: Sequence[str] = (),
        force: bool = False,
        skip_signals: bool = False,
    ) -> Result:
        if not (owner := self.bound(context, name)):
            return self._ended_before(context, name)
        refuse_removal(owner, context.store.entries(owner.id))
        kept = self._paths_to_keep(context, owner, keep)

        async def attempt() -> Preview:
            ledger, planned_at = context.ledger(owner), context.cloud.clock.now()
            planned = set(ledger.entries)
            # Only what the plan lists is forced, so a forced delete waits for a complete list.
            preview = await predict_delete(context, ledger, kept, force=force, wait_for_cloud=force)
            review(preview)
            options = RunOptions(
                Goal.ABSENT, keep=kept, forced=preview.forced, skip_signals=skip_signals
            )
            with context.store.write():
                for entry in context.store.entries(owner.id):
                    # An older object has been moved or imported into it, and was not reviewed.
                    if entry.id not in planned and entry.proven and entry.cloud_id:
                        if entry.sent_at < planned_at:
                            raise Stale(owner)
                if not runner.submit_removal(context, owner, options):
                    preview.readings.forget_objects()
            return preview

        try:
            preview = await retry_if_stale(attempt)
        except JustDeleted:
            return self.deleted_meanwhile(context, owner)
        result = await runner.execute(context, owner, Plan(), preview.readings)
        return await self.follow_delete(context, result, partial(runner.execute, plan=Plan()))

    async def follow_delete(self, context: Context, result: Result, resume: Resume) -> Result:
        """If another delete has taken this one over, wait for that, or finish it if it has died."""
        store, clock, held_at = context.store, context.cloud.clock, context.cloud.clock.now()
        while result.verdict is Verdict.SUPERSEDED and not context.defers:
            owner = store.owner(result.owner.id)
            if owner and owner.status == Status.of("DELETE", COMPLETE):
                return self.deleted_meanwhile(context, owner)
            if not owner or owner.status != Status.of("DELETE", IN_PROGRESS) or owner.is_paused:
                break
            if context.stop.is_set() or clock.now() > context.deadline:
                break
            held_at = clock.now() if store.locks.is_taken(owner.id) else held_at
            if clock.now() > held_at + runner.HANDOVER:
                result, held_at = await resume(context, owner), clock.now()
            await asyncio.sleep(runner.FLUSH_EVERY)
        return result

    async def forget(self, context: Context, name: str) -> Result:
        """Remove the markers from the owner's objects, and delete only its records."""
        if not (owner := self.bound(context, name)):
            return self._ended_before(context, name)
        runner.submit_removal(context, owner, RunOptions(Goal.FORGOTTEN))
        return await runner.execute(context, owner, Plan())

    async def forget_offline(self, store: Store, clock: Clock, name: str) -> Result:
        """Forget an owner without the cloud, which may be gone for good. The markers stay."""
        store.tolerate_lost_key()
        owner = self.find(store, name, deleted_too=True)
        if owner.deleted_at is None:
            with store.write():
                store.refresh(owner)
                refuse_removal(owner, store.entries(owner.id))
                owner.status, owner.status_reason = Status.of("ABANDON", IN_PROGRESS), ""
                owner.spec.options, owner.authority = RunOptions(Goal.FORGOTTEN), ""
                store.submit(owner, Event(owner.id, clock.now(), "", owner.status, "", owner.id))
            async with runner.holding(store, owner):
                self.drop(store, clock, owner, "its markers were not removed")
        return Result(Verdict.DONE, owner, [])

    def drop(self, store: Store, clock: Clock, owner: Owner, why: str) -> None:
        """Delete an owner's records. Whoever is at work on it is fenced off."""
        with store.write():
            store.fence(owner)
            owner.status, owner.status_reason = Status.of("ABANDON", COMPLETE), why
            owner.deleted_at, owner.spec, owner.good_spec = clock.now(), OwnerSpec(), None
            event = Event(owner.id, clock.now(), "", owner.status, why, owner.id)
            dropped = [entry.id for entry in store.entries(owner.id)]
            store.commit(owner, dropped=dropped, happened=[event], conclude=True)
