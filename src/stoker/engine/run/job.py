"""What the jobs that converge and remove an entry share: polling, retries, errors and status."""

import logging
import math
import shlex
from bisect import bisect
from dataclasses import asdict

from stoker.base.errors import StokerError
from stoker.base.paths import lineage
from stoker.base.status import COMPLETE, FAILED, IN_PROGRESS, Status
from stoker.cloud.errors import NeedsCredentials, Refused, Unavailable
from stoker.drivers.base import Condition, Driver, Impeded, Item, State
from stoker.drivers.obstacle import Obstacle
from stoker.drivers.records import Record
from stoker.engine.model.outcome import AGAIN, Blocked, Blocker, Done, Failed, Held, Outcome, Wait
from stoker.engine.run.context import THEN
from stoker.engine.run.recovery import GRACE, is_anothers, is_result_of
from stoker.engine.run.scheduler import Halted, Job, Need
from stoker.engine.run.state import EntryWork, RunState
from stoker.store.database import StoreError
from stoker.store.errors import Fenced
from stoker.store.records import Entry, Phase, Progress

REFUSED_READS = 8
NOTABLE_WAIT = 10.0
SLOWER_AFTER = (4, 16, 32)  # Polls are half as frequent after so many times `Driver.pace`.
log = logging.getLogger(__name__)


def blocker(obstacle: Obstacle, cleared_by: str = "", more: str = "") -> Blocker:
    relation = obstacle.relation + more
    return Blocker(
        obstacle.kind, obstacle.id, obstacle.name, relation, obstacle.command, cleared_by
    )


class EntryJob(EntryWork):
    """A job on one entry. Whatever must survive a crash is stored on the entry, not here."""

    def __init__(self, run: RunState, entry: Entry) -> None:
        super().__init__(entry.path)
        self.run = run
        self.ledger = run.ledger
        self.gateway = run.gateway
        self.clock = run.ledger.clock
        self.entry = entry
        self.awaited: dict[Job, Need] = {}  # Prerequisites that a step has discovered.
        self._begun: Entry | None = None
        self._errors = 0
        self._stepped_at_change = 0
        self._told: set[str] = set()
        self._reason, self._reason_since = "", 0.0
        self._previous_state: State | None = None

    @property
    def driver(self) -> Driver:
        return self.ledger.driver(self.entry)

    @property
    def item(self) -> Item:
        return self.ledger.item(self.entry)

    @property
    def action(self) -> str:
        """The first half of the entry's status."""
        raise NotImplementedError

    async def advance(self) -> Outcome:
        raise NotImplementedError

    async def step(self) -> Outcome:
        self._stepped_at_change = self.run.changes
        try:
            outcome = await self.advance()
        except (Unavailable, Refused) as error:  # Writes handle their own refusals.
            self._errors += 1
            # A 404 that gets this far is not about our object, and so says nothing.
            is_answer = isinstance(error, Refused) and (error.status != 404 or error.is_final)
            if is_answer and self._errors >= REFUSED_READS:
                return Failed(str(error))
            return self.pause(str(error), self.clock.backoff(self._errors, first=0.5, most=8))
        except NeedsCredentials as error:
            owner = self.ledger.owner
            cloud = owner.cloud
            command = (
                "any update or delete, by any member"
                if owner.authority.partition(THEN)[0]
                else "openstack token issue"
            )
            return Blocked((Blocker("credentials for", cloud, "", f"fail: {error}", command),))
        except Impeded as error:
            return Blocked(tuple(map(blocker, error.obstacles)))
        except (Halted, Fenced, StoreError):
            raise
        except StokerError as error:
            return Failed(str(error))
        except MemoryError:  # It is the whole run that is too large, and not this entry.
            raise
        except Exception as error:  # Not even a bug may stop the work on other entries.
            log.debug("unexpected error at %s", self.name, exc_info=True)
            return Failed(f"unexpected {type(error).__name__}: {error}")
        self._errors = 0
        return outcome

    # Waiting

    def pause(self, reason: str, seconds: float) -> Wait:
        return Wait(reason, self.clock.now() + seconds, trouble=True)

    def poll(self, reason: str) -> Wait:
        """Polls fall on a grid, so that all who wait for one kind share a call."""
        slower = bisect(SLOWER_AFTER, self.waited_for(reason) / self.driver.pace)
        interval = self.driver.pace * 2**slower
        return Wait(reason, (math.floor(self.clock.now() / interval + 0.25) + 1) * interval)

    def after_write(self, reason: str) -> Wait:
        return AGAIN if self.driver.synchronous else self.poll(reason)

    def waited_for(self, reason: str) -> float:
        return self.clock.now() - self._reason_since if reason == self._reason else 0.0

    def wait_for(self, other: Job, need: Need) -> bool:
        """Make another job a prerequisite, and say whether that leaves anything to wait for."""
        if isinstance(other.ending, Done):
            return False
        if (other.ending and need is not Need.SUCCESS) or need <= self.waived.get(other, 0):
            return False
        self.awaited[other] = need
        return True

    def needs_second_read(self, condition: Condition) -> bool:
        """A broken state is acted on only when two reads in a row show it."""
        previous, self._previous_state = self._previous_state, condition.state
        return condition.state in (State.BROKEN, State.STUCK) and previous is not condition.state

    def blocked_by_protection(self) -> Blocked | None:
        if not (protector := self.run.protector(self.entry)):
            return None
        owner, path = self.ledger.owner, protector.path
        relation = "is protected" if protector is self.entry else "is protected, and needs it"
        command = shlex.join(["stoker", owner.sort, "unprotect", owner.name, path])
        return Blocked((Blocker(protector.kind, protector.cloud_id, path, relation, command),))

    # Bounded tries

    def tries(self, action: str) -> int:
        return int(self.entry.tries.get(action, (0, 0))[0])

    def next_try(self, action: str) -> float:
        return float(self.entry.tries.get(action, (0, 0))[1])

    def count_try(self, action: str, weight: int = 1) -> None:
        pause = self.clock.backoff(self.tries(action) + 1)
        self.entry.tries[action] = [self.tries(action) + weight, self.clock.now() + pause]
        self.ledger.touch(self.entry)

    def allow_now(self, action: str) -> None:
        if action in self.entry.tries:
            self.entry.tries[action][1] = 0

    def until_next_try(self, action: str, reason: str) -> Wait | None:
        if self.next_try(action) <= self.clock.now():
            return None
        return Wait(reason, min(self.poll(reason).until, self.next_try(action)))

    # Creates whose fate is unknown

    async def recover(self, entry: Entry) -> Wait | None:
        """Search for the result of an unanswered create. The entry ends up live, or given up."""
        searched_at = self.clock.now()
        found = await self.gateway.search(entry)
        if entry.phase not in (Phase.UNANSWERED, Phase.TOMBSTONE):  # Another job has searched too.
            return None
        if ours := [each for each in found if is_result_of(entry, each, self.ledger)]:
            entry.phase, entry.cloud_id, entry.seen = Phase.LIVE, ours[0]["id"], ours[0]
            self.ledger.save(entry)
            self.run.changes += 1
            for twin in ours[1:]:
                self.run.remove_duplicate(entry, twin)
            return None
        if (left := entry.sent_at + GRACE - searched_at) > 0:
            # If the clock was set back, the wait must still end after the grace period.
            entry.sent_at = min(entry.sent_at, searched_at)
            next_search = searched_at + min(left, max(1.0, (GRACE - left) / 2))
            return Wait("a create got no answer, and may still land", next_search, trouble=True)
        # A tombstone with no marker could take someone else's object, so it is left only while a
        # request may still be under way and no other owner has made the same object.
        is_over = entry in self.gateway.ended_creates or any(
            is_anothers(entry, each, self.ledger) for each in found
        )
        entry.phase = (
            Phase.GONE if is_over and self.ledger.driver(entry).has_natural_key else Phase.TOMBSTONE
        )
        self.ledger.save(entry)
        return None

    def may_yet_appear(self) -> bool:
        """Whether a 404 could just be a lagging copy of the service's database."""
        entry = self.entry
        return (
            not (entry.seen or self.driver.has_natural_key)
            and self.clock.now() < entry.sent_at + GRACE
        )

    # Entries with no cloud object

    def follow(self, driver: Record) -> Condition:
        entry = self.entry
        if driver.condition(entry.seen).state is State.BUSY:
            seen = driver.follow(self.item, self.ledger.signals(entry, entry.fields))
            if seen != entry.seen:
                entry.seen = seen
                self.ledger.save(entry)
        return driver.condition(entry.seen)

    # Status and events

    @property
    def has_begun(self) -> bool:
        return self._begun is self.entry

    def begin(self, reason: str = "") -> None:
        entry = self.entry
        if not self.has_begun:
            self._begun = entry
            self.run.begun.update(lineage(entry.path))
            entry.status, entry.progress = Status.of(self.action, IN_PROGRESS), Progress.WORKING
            entry.reason, entry.started_at = self.ledger.mask(reason), self.clock.now()
            self.ledger.touch(entry)
            self.ledger.add_event(entry, reason)
        elif reason:
            self.add_event(reason)

    def add_event(self, reason: str, *, notice: bool = False) -> None:
        """Add an event, once."""
        self.begin()
        if reason not in self._told:
            self._told.add(reason)
            self.ledger.add_event(self.entry, reason, notice=notice)

    def queue(self, behind: Job) -> None:
        self.entry.reason = f"waiting for {behind.name}"
        self.ledger.touch(self.entry)

    def record(self, outcome: Outcome | Held) -> None:
        entry = self.entry
        if isinstance(outcome, Wait):
            self._record_wait(outcome)
            return
        # A blocker may have been cleared while it was being read.
        is_blocked = isinstance(outcome, Blocked)
        self.ended_at_change = self._stepped_at_change if is_blocked else self.run.changes
        reason, previous = self.ledger.mask(outcome.reason), (entry.status, entry.reason)
        entry.reason, entry.finished_at, entry.blockers = reason, self.clock.now(), []
        self.ledger.touch(entry)
        if isinstance(outcome, Held):
            entry.progress = Progress.HELD
        elif isinstance(outcome, Done):
            entry.progress = Progress.DONE
            if self.has_begun or not self.keeps_status(previous[0]):
                entry.status = Status.of(self.action, COMPLETE)
                entry.started_at = entry.started_at or entry.finished_at
                self.ledger.add_event(entry, reason)
        else:
            is_blocked = isinstance(outcome, Blocked)
            # Other work may yet clear a blocker, so only the end of the run calls it a failure.
            entry.status = Status.of(self.action, IN_PROGRESS if is_blocked else FAILED)
            if reason not in self._told:
                self._told.add(reason)
                self.ledger.add_event(entry, reason)
            is_untouched = isinstance(outcome, Failed) and outcome.is_untouched
            entry.status = previous[0] if is_untouched else Status.of(self.action, FAILED)
            entry.progress = Progress.FAILED
            if isinstance(outcome, Blocked):
                entry.progress = Progress.BLOCKED
                masked = (each.masked(self.ledger.mask) for each in outcome.blockers)
                entry.blockers = [asdict(each) for each in masked]

    def keeps_status(self, status: Status) -> bool:
        """Whether an entry that needed no work can keep this status."""
        return False

    def _record_wait(self, wait: Wait) -> None:
        if not wait.reason:
            return
        if wait.trouble or self.waited_for(wait.reason) > NOTABLE_WAIT:
            self.add_event(wait.reason)
        self.begin()
        if wait.reason != self._reason:
            self._reason, self._reason_since = wait.reason, self.clock.now()
        shown = Progress.WORKING, self.ledger.mask(wait.reason)
        if shown != (self.entry.progress, self.entry.reason):
            self.entry.progress, self.entry.reason = shown
            self.ledger.touch(self.entry)
