"""Looks after a state until it is stopped: it heals, and finishes what others have left."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial

from stoker.clock import Clock
from stoker.clusters import operations as clusters
from stoker.engine import runner
from stoker.engine.chores import back_off
from stoker.engine.context import Context
from stoker.engine.ledger import Watcher
from stoker.engine.outcome import Verdict
from stoker.engine.plan import Plan
from stoker.engine.runner import Result
from stoker.errors import StokerError
from stoker.leases import attend as leases
from stoker.stacks import operations as stacks
from stoker.store.records import Owner
from stoker.store.store import Outline, Store

LOOK_EVERY = 0.5
REST = 1.0  # After another command has made a wish, so that it can take the owner over.
SWEEP_EVERY = 300.0
LONGEST_PAUSE = 600.0
LONGEST_RUN = 3600.0

_Resume = Callable[[Context, Owner], Awaitable[Result]]
_NEVER_DONE: dict[str, _Resume] = {
    "cluster": partial(clusters.resume, forever=True),
    "site": leases.resume,
}
_RESUMABLE: dict[str, _Resume] = {
    "stack": stacks.resume,
    **dict.fromkeys(("purge", "rescue"), lambda context, o: runner.pursue(context, o, Plan())),
}

log = logging.getLogger(__name__)


@dataclass
class _Duty:
    task: asyncio.Task[None] | None = None
    due_at: float = 0.0
    failures: int = 0


@dataclass
class Worker:
    store: Store
    clock: Clock
    stop: asyncio.Event
    # For the cloud that an owner was made with. It may give one of another project.
    context_for: Callable[[str], Awaitable[Context]]
    watcher_for: Callable[[Owner], Watcher]
    say: Callable[[str], None]
    _duties: dict[str, _Duty] = field(default_factory=dict)
    _contexts: dict[tuple[str, str], Context] = field(default_factory=dict)
    _presence: ExitStack = field(default_factory=ExitStack)

    def serve(self, context: Context) -> None:
        """Show that a project is looked after."""
        place = context.cloud.project_id, context.cloud.identity.region
        if place not in self._contexts:
            self._contexts[place] = context
            self._presence.enter_context(self.store.locks.as_worker(place[0]))

    async def run(self, deadline: float) -> None:
        try:
            while not self.stop.is_set() and self.clock.now() < deadline:
                self._look()
                await asyncio.sleep(LOOK_EVERY)
            self.stop.set()
            if tasks := [duty.task for duty in self._duties.values() if duty.task]:
                await asyncio.wait(tasks)
        finally:
            self._presence.close()

    def _look(self) -> None:
        try:
            outlines = self.store.outlines()
        except StokerError as error:  # The next look may work.
            self.say(str(error))
            return
        for outline in outlines:
            # A purge that is blocked is not tried again: much later, its plan is nobody's wish.
            is_retried = outline.status == "DELETE_FAILED" and outline.sort != "purge"
            is_unfinished = is_retried or outline.status.endswith("_IN_PROGRESS")
            if outline.sort in _NEVER_DONE or (outline.sort in _RESUMABLE and is_unfinished):
                self._start(outline.id, partial(self._work_on, outline))
        for place, context in list(self._contexts.items()):
            self._start(str(place), partial(self._sweep, context))

    def _start(self, name: str, work: Callable[[_Duty], Awaitable[float]]) -> None:
        async def guarded() -> None:
            try:
                pause = await work(duty)
            except Exception as error:  # Not even a bug may stop the care of other owners.
                log.debug("error at %s", name, exc_info=True)
                duty.failures += 1
                pause = back_off(duty.failures, 60)
                why = error if isinstance(error, StokerError) else f"unexpected {error!r}"
                self.say(f"{why}; trying again in {pause:.0f} s")
            duty.task, duty.due_at = None, self.clock.now() + pause

        duty = self._duties.setdefault(name, _Duty())
        if not duty.task and self.clock.now() >= duty.due_at:
            duty.task = asyncio.create_task(guarded())

    def _own(self, context: Context, owner: Owner | None, life: float) -> Context:
        watcher = self.watcher_for(owner) if owner else None
        deadline = self.clock.now() + life
        return replace(context.aside(), deadline=deadline, watcher=watcher, stop=self.stop)

    async def _sweep(self, context: Context, duty: _Duty) -> float:
        for entry in await runner.sweep(self._own(context, None, LONGEST_RUN)):
            self.say(f"{entry.kind} {entry.cloud_id} appeared after its owner was deleted")
        return SWEEP_EVERY

    async def _work_on(self, outline: Outline, duty: _Duty) -> float:
        """It gives the seconds until it is worth another look."""
        if self.store.locks.is_taken(outline.id):
            return 0
        place = outline.project_id, outline.region
        if place not in self._contexts:
            self.serve(await self.context_for(outline.cloud))
        if not (owner := self.store.owner(outline.id)) or owner.deleted_at:
            return 0
        served = self._contexts.get(place)
        if owner.sort == leases.SITES.sort:  # An admin's cloud that was named will do.
            served = next((c for c in self._contexts.values() if leases.operator(c, owner)), None)
        if not served:
            self.say(
                f"{owner.sort} {owner.name} is left alone: it is in project {owner.project_name}"
            )
            return math.inf
        if owner.status_reason == runner.INTERRUPTED:  # Its user has called a halt.
            return REST
        is_lasting = owner.sort in _NEVER_DONE and not clusters.is_going(owner)
        context = self._own(served, owner, math.inf if is_lasting else LONGEST_RUN)
        result = await (_NEVER_DONE | _RESUMABLE)[owner.sort](context, owner)
        if result.verdict in (Verdict.DONE, Verdict.SUPERSEDED):
            duty.failures = 0
            return REST
        duty.failures += 1
        return back_off(duty.failures + 2, LONGEST_PAUSE)
