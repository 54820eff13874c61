"""A simulated cloud in virtual time, and connections to it."""

import asyncio
import math
import random
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from stoker.base.clock import Clock
from stoker.cloud.client import Cloud
from stoker.cloud.errors import NeedsCredentials
from stoker.cloud.service import Service
from stoker.sim.cloud import SimulatedCloud
from stoker.sim.keystone import REGION
from stoker.sim.loop import VirtualLoop

EPOCH = 1_800_000_000.0


@dataclass
class _Identity:
    """Logs in to the simulated Keystone directly, since keystoneauth needs real time."""

    cloud: SimulatedCloud
    base_url: str
    label: str
    project_id: str
    project_name: str
    region: str = REGION
    tls: ssl.SSLContext | bool = False
    user_id: str = field(init=False)
    user_name: str = field(init=False)
    catalog_types: list[str] = field(init=False)
    _token: str | None = None

    def __post_init__(self) -> None:
        self.user_id, self.user_name = self.project_id, self.label
        self.catalog_types = sorted(self.cloud.keystone.endpoints("", ""))

    def endpoint(self, service: Service) -> str | None:
        endpoints = self.cloud.keystone.endpoints(self.project_id, self.base_url)
        return endpoints.get(service.catalog_type)

    def proxy(self, url: str) -> str | None:
        return None

    async def token(self, rejected: str | None = None) -> str:
        if self._token is None or self._token == rejected:
            if self.label not in self.cloud.keystone.users:
                raise NeedsCredentials("Keystone refused the credentials")
            self._token = self.cloud.keystone.issue(self.cloud.keystone.users[self.label])
        return self._token


class Simulation:
    """A cloud with its own event loop and clock. With no `speed`, waiting takes no real time."""

    def __init__(self, seed: int = 0, speed: float = math.inf) -> None:
        self.loop = VirtualLoop(speed)
        self.clock = Clock(lambda: EPOCH + self.loop.time(), random.Random(f"stoker {seed}"))
        self.cloud = SimulatedCloud(self.loop, self.clock.now, seed)
        self._folder = TemporaryDirectory(prefix="stoker-")
        self.folder = Path(self._folder.name)
        self._socket = str(self.folder / "cloud")
        self._base_url = self.loop.run_until_complete(self.cloud.serve(self._socket))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.loop.run_until_complete(self._close())
        self.loop.close()
        self._folder.cleanup()

    async def _close(self) -> None:
        await self.cloud.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    def sleep(self, seconds: float) -> None:
        self.loop.run_until_complete(asyncio.sleep(seconds))

    def connect(self, user_name: str) -> Cloud:
        user = self.cloud.keystone.users[user_name]
        identity = _Identity(self.cloud, self._base_url, user.name, user.project_id, user.name)
        return Cloud(identity, self.clock, self._socket)
