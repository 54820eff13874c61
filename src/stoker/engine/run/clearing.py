"""Decides whose each obstacle is, and clears those that are ours to clear."""

import shlex
from collections.abc import Iterable
from dataclasses import replace
from enum import Enum, auto

from stoker.cloud.errors import Refused
from stoker.drivers.obstacle import Nature, Obstacle
from stoker.engine.model.ledger import Ledger
from stoker.engine.model.outcome import AGAIN, Blocked, Blocker, ClearedBy, Outcome
from stoker.engine.run.job import EntryJob, blocker
from stoker.engine.run.scheduler import Need
from stoker.store.records import Entry, Phase
from stoker.store.specs import RunOptions

REMEDY_TRIES = 6
OPTIONAL_REMEDY_TRIES = 4


class Ownership(Enum):
    OURS = auto()
    CLEARABLE = auto()  # A part or a link.
    FORCEABLE = auto()  # Foreign, but the user may have it cleared.
    UNTOUCHABLE = auto()


def entry_of(obstacle: Obstacle, ledger: Ledger) -> Entry | None:
    """Only a recorded id makes an object ours. Markers get copied."""
    return next(iter(ledger.with_id(obstacle.kind, obstacle.id)), None)


def ownership(obstacle: Obstacle, ledger: Ledger) -> Ownership:
    entry = entry_of(obstacle, ledger)
    if entry and entry.phase is not Phase.KEPT:
        return Ownership.OURS
    if obstacle.project not in (None, ledger.owner.project_id):
        # An admin's stack can have objects in another project, and those have parts there.
        is_inside = obstacle.nature is Nature.PART and obstacle.project in ledger.other_projects
        if not is_inside or (obstacle.remedy and not obstacle.part_of):
            return Ownership.UNTOUCHABLE
    if obstacle.nature is Nature.LINK:
        return Ownership.CLEARABLE
    if (obstacle.kind, obstacle.id) in ledger.protected_elsewhere:
        return Ownership.UNTOUCHABLE
    if entry or obstacle.id in ledger.spared:  # The user has asked for it to stay.
        cuts = obstacle.remedy and obstacle.remedy.cuts
        return Ownership.FORCEABLE if cuts else Ownership.UNTOUCHABLE
    if obstacle.nature is Nature.FOREIGN:
        return Ownership.FORCEABLE if obstacle.remedy else Ownership.UNTOUCHABLE
    homes = ledger.with_ref(obstacle.part_of) if obstacle.part_of else []
    lives_elsewhere = obstacle.part_of and not any(home.phase is Phase.LIVE for home in homes)
    if lives_elsewhere or _is_another_owners(obstacle, ledger):
        return Ownership.FORCEABLE
    return Ownership.CLEARABLE


def _is_another_owners(obstacle: Obstacle, ledger: Ledger) -> bool:
    marker = obstacle.marker if ledger.spares_other_owners else None
    return marker is not None and marker.owner != ledger.marker().owner


def as_blocker(obstacle: Obstacle, ledger: Ledger) -> Blocker:
    cleared_by = ClearedBy.FORCE if ownership(obstacle, ledger) is Ownership.FORCEABLE else ""
    if entry := entry_of(obstacle, ledger):
        whose = f"was kept from {entry.path}" if entry.phase is Phase.KEPT else f"is {entry.path}"
    elif obstacle.id in ledger.spared:
        whose = ledger.spared[obstacle.id]
    elif protector := ledger.protected_elsewhere.get((obstacle.kind, obstacle.id)):
        whose = f"is protected in {protector}"
    elif obstacle.project not in (None, ledger.owner.project_id):
        whose = f"belongs to project {obstacle.project}"
    elif obstacle.marker and _is_another_owners(obstacle, ledger):
        whose = f"belongs to a stack or cluster of another state ({obstacle.marker.owner[:8]})"
        if other := ledger.owner_of(obstacle.marker):
            whose = f"belongs to {other.sort} {other.name!r}"
            # Its owner would only make the object again if it were deleted by hand.
            command = shlex.join(["stoker", other.sort, "delete", other.name])
            obstacle = replace(obstacle, command=command)
    else:
        return blocker(obstacle, cleared_by)
    return blocker(obstacle, cleared_by, f", and {whose}")


async def clear(job: EntryJob, obstacles: Iterable[Obstacle]) -> Outcome | None:
    """Clear a job's obstacles, or return None if there are none left.

    If any one of them blocks, none is touched, since that would not free the object.
    """
    ledger = job.ledger
    clearable, blocking, leaving, waiting = [], [], [], False
    for obstacle in {each.command: each for each in obstacles}.values():
        whose = ownership(obstacle, ledger)
        links = (entry for ref in obstacle.made_by for entry in ledger.with_ref(ref))
        if any(_may_cut(job, obstacle, entry) for entry in links):
            clearable.append(obstacle)
        elif whose is Ownership.OURS:
            if obstacle.optional or (obstacle.nature is Nature.PART and not obstacle.remedy):
                continue  # Deleting our object removes it.
            if obstacle.nature is not Nature.LINK and _waits_for_ours(job, obstacle):
                waiting = True
            elif obstacle.nature is Nature.LINK or _may_cut(
                job, obstacle, entry_of(obstacle, ledger)
            ):
                clearable.append(obstacle)
            else:
                blocking.append(obstacle)
        elif obstacle.leaving:
            leaving.append(obstacle)
        elif whose is Ownership.CLEARABLE and _is_unforeseen(obstacle, job.run.options):
            late = f"{obstacle.relation}, and was not in the plan"
            blocking.append(replace(obstacle, relation=late))
        elif whose is Ownership.CLEARABLE or (
            whose is Ownership.FORCEABLE and obstacle.key in job.run.options.forced
        ):
            clearable.append(obstacle)
        else:
            blocking.append(obstacle)
    if waiting:
        return AGAIN
    if blocking:
        return Blocked(tuple(as_blocker(obstacle, ledger) for obstacle in blocking))
    if leaving:
        return job.poll(f"{leaving[0]} is being deleted")
    return await apply_remedies(job, clearable)


def _is_unforeseen(obstacle: Obstacle, options: RunOptions) -> bool:
    is_destroyed = obstacle.nature is Nature.PART and not obstacle.is_residue
    return (
        is_destroyed
        and options.planned_parts is not None
        and obstacle.key not in options.planned_parts
    )


def _waits_for_ours(job: EntryJob, obstacle: Obstacle) -> bool:
    entry = entry_of(obstacle, job.ledger)
    other = job.run.job_of(entry) if entry else None
    return other is not None and other is not job and job.wait_for(other, Need.ENDING)


def _may_cut(job: EntryJob, obstacle: Obstacle, entry: Entry | None) -> bool:
    """A link to another entry may be cut if that one is being removed, or is yet to converge."""
    if not (entry and obstacle.remedy and obstacle.remedy.cuts):
        return False
    other = job.run.job_of(entry)
    return entry in job.run.removals or (other is not None and other.ending is None)


async def apply_remedies(job: EntryJob, obstacles: list[Obstacle]) -> Outcome | None:
    outcome: Outcome | None = None
    for obstacle in obstacles:
        if not obstacle.remedy:
            continue
        action = f"{obstacle.remedy.verb}: {obstacle.command}"
        reason = f"clearing {obstacle}"
        if wait := job.until_next_try(action, reason):
            outcome = wait
        elif job.tries(action) < (OPTIONAL_REMEDY_TRIES if obstacle.optional else REMEDY_TRIES):
            outcome = job.poll(reason)
            try:
                await job.gateway.apply(obstacle.remedy)
            except Refused as refusal:
                job.count_try(action, weight=2)
                job.add_event(f"could not clear {obstacle}: {refusal}")
            else:
                job.count_try(action)
                job.add_event(
                    f"{obstacle} {obstacle.relation}: going to {obstacle.remedy.verb}", notice=True
                )
        elif not obstacle.optional:
            return Blocked((blocker(obstacle, more=", and could not be cleared"),))
    if outcome is None:
        for obstacle in obstacles:
            if not obstacle.remedy:
                job.add_event(f"{obstacle} {obstacle.relation}, and goes with it", notice=True)
    return outcome
