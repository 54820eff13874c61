"""What the demos share. Each claim is checked against the cloud."""

from pathlib import Path
from typing import Any, Protocol

from stoker.base.errors import StokerError
from stoker.base.values import Json
from stoker.demo.simulation import Simulation

FILES = Path(__file__).parent
USER, ADMIN = "demo", "admin"
BLOCKED = 3


class Stage(Protocol):
    def heading(self, text: str) -> None: ...

    def sabotage(self, text: str) -> None: ...

    def confirm(self, text: str) -> None: ...

    def stoker(self, *arguments: str) -> int:
        """Run a command against the simulated cloud, and give its exit code."""


class Story:
    def __init__(self, simulation: Simulation, state: Path, stage: Stage) -> None:
        self._simulation = simulation
        self._cloud = simulation.cloud
        self._user = self._cloud.keystone.add_user(USER)
        self._cinder = f"/v3/{self._user.project_id}"
        self._state = state
        self._stage = stage

    def tell(self) -> None:
        raise NotImplementedError

    def _call(
        self, service: str, method: str, path: str, body: Json | None = None, by: str = USER
    ) -> Any:
        user = self._cloud.keystone.users[by]
        status, reply = self._cloud.request(user, service, method, path, body)
        if status >= 400:
            raise StokerError(f"the demo went wrong: {method} {path} gave {reply}")
        return reply

    def _work(self, seconds: int, *more: str) -> None:
        self._stage.stoker("worker", "--timeout", f"{seconds}s", *more)

    def _held(self) -> dict[str, int]:
        return {name: len(found) for name, found in self._cloud.inventory(self._user).items()}

    def _check(self, holds: bool, claim: str) -> None:
        if not holds:
            raise StokerError(f"the demo went wrong: the project holds {self._held()}")
        self._stage.confirm(claim)
