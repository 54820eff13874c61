"""Moves all the stacks of a cloud's Heat into the state, with the operator's credentials."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.cloud.errors import CloudError
from stoker.cloud.web import AllowList
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.heat_migration import adoption
from stoker.heat_migration.database import HeatDatabase, StoredStack
from stoker.heat_migration.tree import HeatStack
from stoker.operations import projects
from stoker.operations.authorities import Authorities
from stoker.operations.moves import Fate, Move
from stoker.senlin_migration.source import lone_id
from stoker.services.heat.dialect import HEAT
from stoker.stacks.proposal import STACKS, propose
from stoker.stacks.spec import StackSpec
from stoker.store.records import Owner


@dataclass(frozen=True)
class MoveRequest:
    projects: Sequence[str]  # Names or ids. None stands for all.
    heat_config: Path | None
    signal_url: str | None
    is_dry: bool


async def move_all(context: Context, request: MoveRequest) -> AsyncIterator[Move]:
    """Each stack is stored in one transaction, so the command can be repeated after a kill."""
    names = await projects.of_the_cloud(context)
    chosen = {projects.id_among(names, each) for each in request.projects}
    database = HeatDatabase(request.heat_config) if request.heat_config else None
    listed = await context.cloud.collect(HEAT, "/stacks", "stacks", {"show_hidden": "True"})
    for found in sorted(listed, key=lambda each: (each["creation_time"], each["id"])):
        project_id = found.get("project") or context.cloud.project_id
        if (chosen and project_id not in chosen) or context.stop.is_set():
            continue
        move = Move(found["id"], found["stack_name"], names.get(project_id, project_id))
        own = replace(context, cloud=context.cloud.acting_on(project_id))
        with move.attempt():
            if project_id not in names:
                raise BadInput("its project is deleted: purge that")
            await _move(own, move, found, request, database)
        yield move


def _hidden(stored: StoredStack | None, names: list[str]) -> Mapping[str, str]:
    if not stored:
        raise BadInput(f"Heat hides the value of {', '.join(names)}: pass --heat-config")
    return {name: stored.values[name] for name in names}


async def _move(
    context: Context, move: Move, found: Json, request: MoveRequest, database: HeatDatabase | None
) -> None:
    owner = context.store.owner(move.id)
    if owner and owner.deleted_at:
        move.fate, move.reason = Fate.MOVED, "it has been deleted here since"
        return
    tags = dict(each.partition("=")[::2] for each in found.get("tags") or ())
    if (node_id := tags.get("cluster_node_id")) and context.store.outlines_of(
        [tags.get("cluster_id") or lone_id(node_id)]
    ):
        move.fate, move.reason = Fate.MOVED, "it is a node of a cluster that has moved"
        return
    if not owner:
        _check_status(found["stack_status"], move.name)
        if STACKS.bound(context, move.name, only_here=True):
            raise BadInput("Stoker has another stack of that name in the project")
        stored = database.stack(move.id) if database else None
        stack = await HeatStack.read(context.cloud, move.name, move.id)
        owner = STACKS.new(context, move.name)
        owner.project_id, owner.project_name = context.cloud.project_id, move.project
        wanted = adoption.AdoptionRequest("", {}, partial(_hidden, stored), request.signal_url)
        matching = await adoption.match(context, owner, stack, wanted, keeps_addresses=True)
        if matching.planned.stack.signal_users and not request.signal_url:
            raise BadInput("it takes signals: pass the service's address as --signal-url")
        authority = await _take_trust(context, stored, keep=not request.is_dry)
        if matching.planned.stack.spec.kept_attributes and not authority:
            move.warnings.append("it scales only once a member has updated it through the service")
        if request.is_dry:
            move.fate = Fate.CAN_MOVE
            return
        with context.store.write():
            adoption.store(matching, stack, [])
            context.store.set_authority(owner, authority)
    move.fate = Fate.MOVED
    if not request.is_dry:
        await _finish(context, owner, move)


def _check_status(status: str, name: str) -> None:
    if status.endswith("_IN_PROGRESS"):
        raise BadInput(f"it is {status}: wait for that")
    if status.startswith("DELETE"):  # Heat no longer tells which resources are to be retained.
        raise BadInput(f"it is {status}: finish that with stoker stack rescue {name}")


async def _take_trust(context: Context, stored: StoredStack | None, *, keep: bool) -> str:
    """Only its trustee can use a trust, so this works if Stoker logs in as Heat's own user."""
    if not (stored and stored.trust_id):
        return ""
    authorities = Authorities(context, AllowList())
    return await authorities.take_trust(stored.trust_id, HEAT.catalog_type, keep=keep)


async def _finish(context: Context, owner: Owner, move: Move) -> None:
    """A stack that its users have changed since is theirs, and is left alone."""
    if owner.status.is_in_progress:
        return
    try:
        move.warnings += await adoption.mark(context, owner)
        inputs = StackSpec.of(owner).inputs
        preview = (await propose(context, owner, inputs, wait_for_cloud=True)).preview
    except (CloudError, BadInput) as error:
        move.fate, move.reason = Fate.DIFFERS, f"it could not be checked: {error}"
        return
    if owner.status.is_failed or StackSpec.of(owner).is_suspended:
        move.reason = f"it is {owner.status}, as it was in Heat"
    elif changes := [f"{each.action} {each.path} ({each.reason})" for each in preview.changes]:
        move.fate, move.reason = Fate.DIFFERS, f"an update would {runner.abridged(changes)}"
