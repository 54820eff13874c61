"""Creates and deletes a stack in the simulated cloud, and sends the signals that it awaits."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from stoker.base.values import Json, Named
from stoker.cloud.client import Cloud
from stoker.demo.assumed_hosts import AssumedHost, AssumedLease
from stoker.demo.simulation import Simulation
from stoker.drivers.directory import Directory
from stoker.drivers.marker import Marker
from stoker.engine.model.outcome import Verdict
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.engine.run.runner import Result
from stoker.hot.bundle import Bundle
from stoker.operations import stacks as operations
from stoker.operations.registry import CHILD_DRIVERS
from stoker.services.heat.signalled import Deployment, WaitCondition
from stoker.sim.assumptions import Assumptions
from stoker.sim.faults import bad_luck
from stoker.stacks import view
from stoker.stacks.proposal import STACKS, StackRequest
from stoker.stacks.signals import Target
from stoker.store.records import Entry, Event, Phase
from stoker.store.store import Store

NAME = "rehearsal"
SIGNAL_URL = "http://stoker.invalid"
RUNS_UNDER_CHAOS = 3
LONGEST_DELAY = 300.0  # Of a request that the simulated cloud holds up.
_SAMPLES = {"String": NAME, "Number": 0, "Boolean": True, "Json": {}, "CommaDelimitedList": []}


@dataclass
class RehearsedRun:
    """How the create or the delete ended."""

    result: Result
    seconds: float
    described: Json
    secrets: list[str]


@dataclass
class RehearsalResult:
    """Both runs, the objects that were assumed to exist, and any that were left behind."""

    create: RehearsedRun
    delete: RehearsedRun
    assumed: list[Named]
    faults: int
    leftovers: list[str]

    @property
    def is_clean(self) -> bool:
        verdicts = {run.result.verdict for run in (self.create, self.delete)}
        return verdicts == {Verdict.DONE} and not self.leftovers


class _AssumingDirectory(Directory):
    """Creates an image, flavor or other object that the template names and the cloud lacks."""

    def __init__(self, assume: Callable[[Named], Json | None], cloud: Cloud) -> None:
        super().__init__(cloud)
        self._assume = assume

    async def missing(self, named: Named) -> Json:
        return self._assume(named) or await super().missing(named)


class _Rehearsal:
    def __init__(
        self, simulation: Simulation, store: Store, chaos: int | None, timeout: float
    ) -> None:
        self._simulation = simulation
        self._store = store
        self._timeout = timeout
        self._runs = 1 if chaos is None else RUNS_UNDER_CHAOS
        # An admin, so that flavors, aggregates and provider networks can be rehearsed too.
        self._user = simulation.cloud.keystone.add_user(NAME, admin=True)
        self._assumptions = Assumptions(simulation.cloud, self._user)
        self._assumed: dict[Named, Json | None] = {}
        self._answered: set[tuple[str, float]] = set()
        if chaos is not None:
            simulation.cloud.faults.rules += bad_luck(random.Random(chaos), NAME)

    async def play(self, bundle: Bundle) -> RehearsalResult:
        sim = self._simulation.cloud
        request = StackRequest(NAME, bundle, SIGNAL_URL)
        async with self._simulation.connect(NAME) as cloud:
            context = Context(
                self._store,
                cloud,
                0,
                watcher=self._watch,
                directory=partial(_AssumingDirectory, self._assume),
                child_drivers=[
                    *CHILD_DRIVERS,
                    *(partial(k, self._assumptions) for k in (AssumedHost, AssumedLease)),
                ],
            )
            create = await self._run(
                context, lambda: operations.apply(context, request, lambda _: None)
            )
            delete = await self._run(context, lambda: STACKS.delete(context, NAME, lambda _: None))
            faults = sum(rule.fired for rule in sim.faults.rules)
            # A delayed create may still arrive. On a real cloud, the next command deletes it.
            if faults:
                sim.faults.rules.clear()
                await asyncio.sleep(LONGEST_DELAY)
                context.deadline = cloud.clock.now() + self._timeout
                await runner.sweep(context)
        assumed = [named for named, made in self._assumed.items() if made]
        return RehearsalResult(create, delete, assumed, faults, self._leftovers(delete))

    async def _run(
        self, context: Context, operation: Callable[[], Awaitable[Result]]
    ) -> RehearsedRun:
        now = context.cloud.clock.now
        started = now()
        for _ in range(self._runs):  # As a user would run the same command again.
            context.deadline = now() + self._timeout
            if (result := await operation()).verdict is Verdict.DONE:
                break
        described = view.describe(result.owner, result.entries)
        return RehearsedRun(result, now() - started, described, result.owner.spec.secrets)

    def _assume(self, named: Named) -> Json | None:
        if named not in self._assumed:
            self._assumed[named] = self._assumptions.make(named.kind, named.name)
        return self._assumed[named]

    def _watch(self, changed: Sequence[Entry], events: Sequence[Event]) -> None:
        for entry in changed:
            listens = entry.kind in (WaitCondition.name, Deployment.name)
            if (
                listens
                and entry.seen.get("state") == "waiting"
                and (key := (entry.id, entry.seen["since"])) not in self._answered
            ):
                self._answered.add(key)
                self._simulation.cloud.later(0, partial(self._answer, entry))

    def _answer(self, entry: Entry) -> None:
        fields = entry.fields
        if entry.kind == Deployment.name:
            values: Json = {
                each["name"]: _SAMPLES[each["type"]]
                for each in fields["outputs"]
                if not each["error_output"]
            }
            values |= {"deploy_stdout": "", "deploy_stderr": "", "deploy_status_code": 0}
            Target.at(self._store, fields["url"]).receive(values)
            return
        handle = self._store.entries(entry.owner_id, fields["handle"])[0]
        target = Target.at(self._store, handle.fields["url"])
        for number in range(1, fields["count"] + 1):
            target.receive({"id": str(number), "data": NAME})

    def _leftovers(self, delete: RehearsedRun) -> list[str]:
        """List what leaked. If the template retains anything, only marked objects count."""
        keeps = any(entry.phase is Phase.KEPT for entry in delete.result.entries)
        return [
            f"{table} {each.get('id', each.get('name'))}"
            for table, held in self._simulation.cloud.inventory(self._user).items()
            for each in held
            if not each.get("assumed")
            and (not keeps or (Marker.on(each) and table != "server_groups"))
        ]


def rehearse(bundle: Bundle, chaos: int | None, timeout: float) -> RehearsalResult:
    with (
        Simulation(chaos or 0) as simulation,
        Store(str(simulation.folder / "state"), create=False) as store,
    ):
        rehearsal = _Rehearsal(simulation, store, chaos, timeout)
        return simulation.loop.run_until_complete(rehearsal.play(bundle))
