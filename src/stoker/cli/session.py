"""What a command needs to work on a cloud: log-in, state, progress, questions and Ctrl-C."""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import click

from stoker.base.clock import Clock
from stoker.base.errors import BadInput, StokerError
from stoker.cli.options import printable
from stoker.cli.output import plans, report
from stoker.cli.output.progress import ProgressView
from stoker.cloud.client import Cloud
from stoker.cloud.identity import KeystoneIdentity
from stoker.operations.lost_key import go_on_without_key
from stoker.operations.stacks import Duplicate, InUse, PlanRefused, Protected
from stoker.operations.state import OpenMode, command_context, delete_late_arrivals, open_state
from stoker.operations.types import Context, Preview, Result, Verdict

T = TypeVar("T")


class Runtime:
    """The clock, event loop and cloud. The demo and the tests replace them with simulated ones."""

    clock = Clock()
    has_processes = True  # Whether a daemon may do its work in child processes.

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run(work)

    async def connect(self, cloud_name: str | None, admin_of: str | None = None) -> Cloud:
        identity = KeystoneIdentity(cloud_name, self.clock, admin_of)
        await identity.log_in()
        return Cloud(identity, self.clock)

    async def open_clouds(
        self, stack: AsyncExitStack, cloud_name: str | None, admin_name: str | None
    ) -> tuple[Cloud, Cloud | None]:
        """Log in as the user and, if an admin's cloud is named, as the admin in the same region."""
        cloud = await stack.enter_async_context(await self.connect(cloud_name))
        if not admin_name:
            return cloud, None
        admin = await self.connect(admin_name, cloud.identity.region)
        return cloud, await stack.enter_async_context(admin)


def current_runtime() -> Runtime:
    runtime: Runtime = click.get_current_context().obj or Runtime()
    return runtime


class Declined(StokerError):
    def __init__(self) -> None:
        super().__init__("cancelled; nothing was changed")


def ask(question: str) -> None:
    if not click.confirm(question, err=True):
        raise Declined


def ask_for_name(noun: str, name: str) -> None:
    question = f"To go ahead, type the {noun}'s name ({printable(name)})"
    if click.prompt(question, default="", show_default=False, err=True).strip() != name:
        raise Declined


def has_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


@contextmanager
def explaining_refusals() -> Iterator[None]:
    """Add to an operation's refusal the options and commands that lead on from it."""
    try:
        yield
    except InUse as error:
        raise BadInput(f"{error}\nWait for it to end, or stop it with --take-over") from None
    except Duplicate as error:
        raise BadInput(
            f"{error}\nPass the state that has it as --state. If that is lost, restore a backup, "
            "or rebuild a stack's with: stoker stack recover NAME -t FILE. "
            "If you do want a second one, pass --allow-duplicate"
        ) from None
    except Protected as error:
        raise BadInput(
            f"{error}\n{plans.unprotect_advice(error.owner.name, error.paths)}"
        ) from None
    except PlanRefused as error:
        plans.show_preview(report.errors(), error.preview)
        lines = plans.violation_lines(error.owner.name, error.preview.violations)
        raise BadInput("\n".join(["nothing was changed.", *lines])) from None


@dataclass
class Session:
    """Runs one command's operation with the common options, and reports on it."""

    os_cloud: str | None
    state: str
    as_json: bool
    yes: bool
    timeout: float
    admin_cloud: str | None = None
    needs_key: bool = True
    only_reads: bool = False
    runtime: Runtime = field(default_factory=current_runtime)

    def __post_init__(self) -> None:
        self._view = ProgressView(report.errors(), self.runtime.clock)
        self._context: Context | None = None
        self._working = False

    def run(self, work: Callable[[Context], Awaitable[T]], *, creates_state: bool = False) -> T:
        async def connected() -> T:
            async with self._connect(creates_state) as context:
                with self._interruptible(context), self._view:
                    for warning in () if self.needs_key else await go_on_without_key(context):
                        report.prose(report.errors(), f"Warning: {warning}.", "yellow")
                    return await work(context)

        try:
            with explaining_refusals():
                return self.runtime.run(connected())
        except asyncio.CancelledError:
            raise KeyboardInterrupt(report.RESUME if self._working else "") from None

    def operate(
        self,
        work: Callable[[Context], Awaitable[Result]],
        *,
        creates_state: bool = False,
        conclude: report.Conclusion = report.conclude,
    ) -> int:
        """Run an operation, report on it, and return the exit code."""

        async def then_sweep(context: Context) -> Result:
            result = await work(context)
            if result.verdict not in (Verdict.INTERRUPTED, Verdict.TIMED_OUT):
                for entry in await delete_late_arrivals(context):
                    self._view.say(report.late_arrival(entry))
            return result

        started = self.runtime.clock.now()
        result = self.run(then_sweep, creates_state=creates_state)
        ended_at = result.owner.deleted_at
        if ended_at and ended_at <= started and not (result.entries or self.as_json):
            return report.nothing_to_do(result.owner)
        return conclude(result, self.runtime.clock.now() - started, self.as_json)

    def review(self, preview: Preview) -> None:
        """Show the plan, and ask before anything is destroyed."""
        plans.show_preview(report.errors(), preview)
        if preview.destroys:
            self.confirm()
        self.begin()

    def confirm(self, question: Callable[[], None] = lambda: ask("Go ahead?")) -> None:
        if self.yes:
            return
        if not has_terminal():
            raise BadInput(
                "this needs your agreement, and there is no terminal to ask on. "
                "Check the list above, then pass --yes"
            )
        asked_at = self.runtime.clock.now()
        with handling_signals(signal.default_int_handler):
            question()
        if self._context:
            self._context.deadline += self.runtime.clock.now() - asked_at

    def end_view(self) -> None:
        """Stop redrawing the progress, so that a question can be asked under it."""
        self._view.end()

    def begin(self) -> None:
        """Note that changes start now, so that Ctrl-C waits for the requests under way."""
        self._working = True

    @asynccontextmanager
    async def _connect(self, creates_state: bool) -> AsyncIterator[Context]:
        deadline = self.runtime.clock.now() + self.timeout
        async with AsyncExitStack() as stack:
            cloud, admin = await self.runtime.open_clouds(stack, self.os_cloud, self.admin_cloud)
            mode = OpenMode.READ if self.only_reads else OpenMode.WRITE
            store = stack.enter_context(open_state(self.state, create=creates_state, mode=mode))
            self._context = command_context(store, cloud, deadline, admin, self._view.update)
            yield self._context

    def _interruptible(self, context: Context) -> AbstractContextManager[None]:
        """The first signal waits for requests under way. A second stops at once, which is safe."""
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task

        def interrupt(*_: object) -> None:
            gently = self._working and not context.stop.is_set()
            loop.call_soon_threadsafe(context.stop.set if gently else task.cancel)

        return handling_signals(interrupt)


@contextmanager
def handling_signals(handler: Callable[..., object]) -> Iterator[None]:
    previous = {each: signal.signal(each, handler) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
