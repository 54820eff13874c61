"""Keeps two commands from working on one owner, and a plan from outliving what it was made from."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TypeVar

from stoker.base.errors import Conflict
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.store.errors import Fenced, Stale
from stoker.store.records import Owner
from stoker.store.specs import Command

T = TypeVar("T")

TRIES = 4


class InUse(Conflict):
    """Another command that is still running has submitted the owner's spec."""

    def __init__(self, owner: Owner, command: Command) -> None:
        super().__init__(
            f"{owner.sort} {owner.name!r} is {owner.status}, in a command that is still "
            f"running: {command.account}, process {command.process}"
        )


async def refuse_if_in_use(context: Context, owner: Owner) -> None:
    command = owner.spec.command
    if command and command != context.command and await context.store.locks.is_alive(command.lock):
        raise InUse(owner, command)


async def retry_if_stale(attempt: Callable[[], Awaitable[T]]) -> T:
    """`attempt` reads an owner, decides and submits. It is repeated if the owner has changed."""
    for _ in range(TRIES - 1):
        try:
            return await attempt()
        except Stale:
            continue
    return await attempt()


async def submit_when_settled(
    context: Context,
    read: Callable[[], Owner],
    attempt: Callable[[Owner, bool], Awaitable[T]],
    *,
    take_over: bool,
) -> T:
    """As `retry_if_stale`, for a plan that a person reviews and that therefore has to be true.

    `attempt` is told whether another process is at work on the owner. It then shows its plan and
    raises `Stale`. That process is made to stop before the next attempt.
    """
    async with AsyncExitStack() as held:
        attempts = 0

        async def once() -> T:
            nonlocal attempts
            await held.aclose()
            owner, attempts = read(), attempts + 1
            if not take_over:
                await refuse_if_in_use(context, owner)
            if attempts == 1 or not owner.version:
                return await attempt(owner, context.store.locks.is_taken(owner.id))
            await held.enter_async_context(_holding_still(context, owner))
            return await attempt(owner, False)

        return await retry_if_stale(once)


@asynccontextmanager
async def _holding_still(context: Context, owner: Owner) -> AsyncIterator[None]:
    """Stop whoever is at work. The spec stays, so a worker resumes it if we submit no other."""
    if context.store.locks.is_taken(owner.id):
        context.store.submit(owner, None)
    async with AsyncExitStack() as held:
        try:
            await held.enter_async_context(runner.holding(context.store, owner))
            # The last holder may have finished while we waited for it.
            is_current = context.store.refresh(owner)
        except (Fenced, Conflict):
            raise Stale(owner) from None
        if not is_current:
            raise Stale(owner)
        yield
