"""Creates and deletes a stack in the simulated cloud, playing the part of its servers."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from stoker.base.values import Json, Named
from stoker.cloud.client import Cloud
from stoker.demo.obliging import AnyHost, AnyLease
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
LATEST_LANDING = 300.0
_SAMPLES = {"String": NAME, "Number": 0, "Boolean": True, "Json": {}, "CommaDelimitedList": []}


@dataclass
class Act:
    result: Result
    seconds: float
    described: Json
    secrets: list[str]


@dataclass
class Review:
    create: Act
    delete: Act
    assumed: list[Named]
    faults: int
    leftovers: list[str]

    @property
    def is_clean(self) -> bool:
        verdicts = {act.result.verdict for act in (self.create, self.delete)}
        return verdicts == {Verdict.DONE} and not self.leftovers


class _AssumingDirectory(Directory):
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

    async def play(self, bundle: Bundle) -> Review:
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
                    *(partial(k, self._assumptions) for k in (AnyHost, AnyLease)),
                ],
            )
            create = await self._act(
                context, lambda: operations.apply(context, request, lambda _: None)
            )
            delete = await self._act(context, lambda: STACKS.delete(context, NAME, lambda _: None))
            faults = sum(rule.fired for rule in sim.faults.rules)
            # A request that was held up may yet land. Any later command would see to it.
            if faults:
                sim.faults.rules.clear()
                await asyncio.sleep(LATEST_LANDING)
                context.deadline = cloud.clock.now() + self._timeout
                await runner.sweep(context)
        assumed = [named for named, made in self._assumed.items() if made]
        return Review(create, delete, assumed, faults, self._leftovers(delete))

    async def _act(self, context: Context, operation: Callable[[], Awaitable[Result]]) -> Act:
        now = context.cloud.clock.now
        started = now()
        for _ in range(self._runs):  # As a user would run the same command again.
            context.deadline = now() + self._timeout
            if (result := await operation()).verdict is Verdict.DONE:
                break
        described = view.describe(result.owner, result.entries)
        return Act(result, now() - started, described, result.owner.spec.secrets)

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
            said: Json = {
                each["name"]: _SAMPLES[each["type"]]
                for each in fields["outputs"]
                if not each["error_output"]
            }
            said |= {"deploy_stdout": "", "deploy_stderr": "", "deploy_status_code": 0}
            Target.at(self._store, fields["url"]).receive(said)
            return
        handle = self._store.entries(entry.owner_id, fields["handle"])[0]
        target = Target.at(self._store, handle.fields["url"])
        for number in range(1, fields["count"] + 1):
            target.receive({"id": str(number), "data": NAME})

    def _leftovers(self, delete: Act) -> list[str]:
        """What is kept on purpose has lost its marker, and may have parts that never had one."""
        keeps = any(entry.phase is Phase.KEPT for entry in delete.result.entries)
        return [
            f"{table} {each.get('id', each.get('name'))}"
            for table, held in self._simulation.cloud.inventory(self._user).items()
            for each in held
            if not each.get("assumed")
            and (not keeps or (Marker.on(each) and table != "server_groups"))
        ]


def rehearse(bundle: Bundle, chaos: int | None, timeout: float) -> Review:
    with (
        Simulation(chaos or 0) as simulation,
        Store(str(simulation.folder / "state"), create=False) as store,
    ):
        rehearsal = _Rehearsal(simulation, store, chaos, timeout)
        return simulation.loop.run_until_complete(rehearsal.play(bundle))
