"""Keeps each part of an owner at its goal: once for each goal, and again after a failure."""

from collections.abc import Callable
from dataclasses import dataclass, field

from stoker.base.errors import BadInput
from stoker.engine.controller.pool import ANYTHING, Crew, Report
from stoker.engine.model.ledger import Ledger
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.plan import Plan, Wish, is_under
from stoker.engine.run.context import Context
from stoker.store.records import Entry, Phase

PATIENCE = 1800.0
TRIES = 3  # After so many, a command that is waiting gives up. A worker never does.


def back_off(failures: int, most: float = 300.0) -> float:
    return min(2.0 ** min(failures, 20), most) if failures else 0.0


def _is_surplus(entry: Entry) -> bool:
    return entry.duplicate and entry.phase is Phase.LIVE


@dataclass(eq=False)
class Chore:
    goal: object
    plan: Plan = field(default_factory=Plan)
    is_done: bool = False
    failures: int = 0
    ended_at: float = 0.0
    due_at: float = 0.0
    reason: str = ""  # Of the last failure.
    verdict: Verdict | None = None

    @property
    def has_ended(self) -> bool:
        """At least once, however."""
        return self.is_done or self.failures > 0

    @property
    def is_hopeless(self) -> bool:
        return not self.is_done and (self.failures >= TRIES or self.verdict is Verdict.BLOCKED)


class Chores:
    def __init__(self, context: Context, ledger: Ledger, longest_pause: float) -> None:
        self._ledger = ledger
        self._longest_pause = longest_pause
        self._crew = Crew(context, ledger)
        self._chores: dict[str, Chore] = {}
        self._under_way: dict[str, Chore] = {}

    def get(self, scope: str) -> Chore | None:
        return self._chores.get(scope)

    def is_under_way(self, scope: str) -> bool:
        return scope in self._under_way

    def pursue(
        self,
        scope: str,
        goal: object,
        plan: Callable[[], Plan],
        wish: Wish = ANYTHING,
        patience: float = PATIENCE,
    ) -> Chore:
        """Called again and again. Work starts only when the goal is new, or another try is due."""
        chore = self._chores.get(scope)
        if not chore or chore.goal != goal:
            chore = self._chores[scope] = Chore(goal)
            if scope in self._under_way:
                self._crew.call_off(scope)
        if chore.is_done or scope in self._under_way or self._ledger.clock.now() < chore.due_at:
            return chore
        try:
            chore.plan = plan()
        except BadInput as error:
            self._end(chore, Report(scope, Verdict.FAILED, str(error)))
        else:
            self._under_way[scope] = chore
            self._crew.start(scope, chore.plan, wish, patience)
        return chore

    def clear(self, scope: str, wish: Wish = ANYTHING, patience: float = PATIENCE) -> Chore:
        """Have nothing under a scope. What the wish keeps is let go of."""
        if not self._ledger.under(scope) and scope not in self._under_way:
            self._chores.pop(scope, None)
            return Chore(None, is_done=True)
        chore = self.pursue(scope, ("nothing", self.sweeps(scope)), Plan, wish, patience)
        for entry in self._ledger.under(scope) if chore.is_done else ():
            if entry.phase is Phase.KEPT:
                self._ledger.drop(entry)
        return chore

    def sweeps(self, scope: str) -> int:
        """It rises ever more slowly while a create that was given up may land, or has landed."""
        entries = self._ledger.under(scope)
        sent = [e.sent_at for e in entries if e.phase is Phase.TOMBSTONE or _is_surplus(e)]
        return int(self._ledger.clock.now() - max(sent)).bit_length() if sent else 0

    def assume(self, scope: str, goal: object) -> None:
        """The ledger shows that it was reached before."""
        self._chores.setdefault(scope, Chore(goal, is_done=True))

    def redo(self, scope: str) -> None:
        """It has drifted, and so is not to be assumed either."""
        if (chore := self._chores.setdefault(scope, Chore(None))).is_done:
            self._chores[scope] = Chore(chore.goal)

    def forget(self, scope: str) -> None:
        """What is pursued there next starts with a clean record."""
        if scope not in self._under_way:
            self._chores.pop(scope, None)

    def under(self, scope: str) -> dict[str, Chore]:
        return {each: chore for each, chore in self._chores.items() if is_under(each, scope)}

    def pardon(self, scope: str) -> None:
        """Try again at once under a scope, as if nothing had failed there."""
        for chore in self.under(scope).values():
            chore.failures, chore.due_at, chore.verdict = 0, 0, None

    def collect(self) -> bool:
        """Whether anything has ended."""
        reports = self._crew.reports()
        for report in reports:
            self._end(self._under_way.pop(report.scope), report)
        return bool(reports)

    def _end(self, chore: Chore, report: Report) -> None:
        chore.is_done = report.verdict is Verdict.DONE
        chore.failures = 0 if chore.is_done else chore.failures + 1
        chore.verdict, chore.reason = report.verdict, report.reason
        chore.ended_at = self._ledger.clock.now()
        chore.due_at = chore.ended_at + back_off(chore.failures, self._longest_pause)

    async def close(self, *, gently: bool) -> None:
        await self._crew.disband(gently=gently)
