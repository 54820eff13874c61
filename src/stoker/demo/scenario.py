"""What the demos share. Each claim that a demo prints is first checked against the cloud."""

from pathlib import Path
from typing import Any, Protocol

from stoker.base.errors import StokerError
from stoker.base.values import Json
from stoker.demo.simulation import Simulation

FILES = Path(__file__).parent
USER, ADMIN = "demo", "admin"
BLOCKED = 3


class Presenter(Protocol):
    """Shows a demo to the user."""

    def heading(self, text: str) -> None: ...

    def sabotage(self, text: str) -> None: ...

    def confirm(self, text: str) -> None: ...

    def stoker(self, *arguments: str) -> int:
        """Run a command against the simulated cloud, and return its exit code."""


class Scenario:
    """One demo: real commands, with faults and changes by hand between them."""

    def __init__(self, simulation: Simulation, state: Path, presenter: Presenter) -> None:
        self._simulation = simulation
        self._cloud = simulation.cloud
        self._user = self._cloud.keystone.add_user(USER)
        self._cinder = f"/v3/{self._user.project_id}"
        self._state = state
        self._presenter = presenter

    def play(self) -> None:
        raise NotImplementedError

    def _call(
        self, service: str, method: str, path: str, body: Json | None = None, by: str = USER
    ) -> Any:
        user = self._cloud.keystone.users[by]
        status, reply = self._cloud.request(user, service, method, path, body)
        if status >= 400:
            raise StokerError(f"the demo went wrong: {method} {path} gave {reply}")
        return reply

    def _run_worker(self, seconds: int, *more: str) -> None:
        self._presenter.stoker("worker", "--timeout", f"{seconds}s", *more)

    def _counts(self) -> dict[str, int]:
        return {name: len(found) for name, found in self._cloud.inventory(self._user).items()}

    def _check(self, holds: bool, claim: str) -> None:
        if not holds:
            raise StokerError(f"the demo went wrong: the project holds {self._counts()}")
        self._presenter.confirm(claim)
