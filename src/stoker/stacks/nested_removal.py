"""Deletes one nested template or group, and leaves the rest of its stack as it is."""

from msgspec.structs import replace

from stoker.base.errors import Conflict
from stoker.base.paths import is_under
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.plan import Plan
from stoker.engine.model.protection import refuse_removal
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.engine.run.runner import Result
from stoker.stacks import history
from stoker.stacks.spec import StackSpec
from stoker.store.records import Owner, Phase

ACTION = "UPDATE"  # Of the whole stack, which stays.


def submit(context: Context, owner: Owner, path: str) -> None:
    """Call it in a transaction in which the owner has been read."""
    ledger = context.ledger(owner)
    refuse_removal(owner, going := ledger.under(path))
    for entry in going:
        for user in ledger.users(entry):
            if user.phase is not Phase.GONE and not is_under(user.path, path):
                raise Conflict(f"{user.path} needs {entry.path}: update stack {owner.name!r}")
    StackSpec.of(owner).is_edited = True
    runner.submit(context, owner, ACTION, replace(owner.spec.options, removing=path), Plan())
    history.record(context, owner, f"delete {path}")


def path_of(owner: Owner) -> str:
    """Of the one that is being deleted, or whose delete has failed. Empty if there is none."""
    return owner.spec.options.removing if owner.status.action == ACTION else ""


async def carry_out(context: Context, owner: Owner) -> Result:
    path = path_of(owner)

    def end(verdict: Verdict) -> None:
        if verdict is Verdict.DONE:
            owner.spec.options = replace(owner.spec.options, removing="")
            owner.status_reason = f"{path} is deleted, and the next update creates it again"

    return await runner.execute_aside(context, owner, Plan(), path, end=end)
