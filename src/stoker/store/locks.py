"""Locks that show who is at work. A lock is freed when its holder dies, however that happens."""

import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout

from stoker.store.database import StoreError


class Lock(Protocol):
    def release(self) -> None: ...


class Locks:
    """Named locks, shared by all processes that use one state."""

    def __init__(self) -> None:
        self._kept: dict[str, Lock] = {}

    def take(self, name: str) -> Lock | None:
        raise NotImplementedError

    def is_taken(self, name: str) -> bool:
        raise NotImplementedError

    def taken(self, names: Collection[str]) -> set[str]:
        return set(filter(self.is_taken, names))

    def has_worker(self, project_id: str) -> bool:
        raise NotImplementedError

    def discard(self, name: str) -> None:
        """Clean up after a lock whose name will never be used again."""

    async def is_alive(self, name: str) -> bool:
        """Whether a living process holds it. Unlike `is_taken`, it waits to be sure."""
        return self.is_taken(name)

    def keep(self, name: str) -> None:
        """Hold a lock with a unique name until the store is closed."""
        while name not in self._kept:
            if lock := self.take(name):  # It fails only while `is_taken` probes it.
                self._kept[name] = lock

    def close(self) -> None:
        while self._kept:
            name, lock = self._kept.popitem()
            lock.release()
            self.discard(name)

    @contextmanager
    def as_worker(self, project_id: str) -> Iterator[None]:
        """Show that a worker serves this project. Several may do so at once."""
        name = f"worker-{project_id}-{uuid.uuid4().hex}"
        while not (lock := self.take(name)):  # It fails only while `is_taken` probes it.
            pass
        try:
            yield
        finally:
            lock.release()
            self.discard(name)


class FileLocks(Locks):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder

    def take(self, name: str) -> Lock | None:
        lock = FileLock(self._folder / name, thread_local=False)
        try:
            self._folder.mkdir(exist_ok=True)
            lock.acquire(blocking=False)
        except Timeout:
            return None
        except OSError as error:
            raise StoreError(f"cannot make a lock in {self._folder}: {error.strerror}") from error
        return lock

    def is_taken(self, name: str) -> bool:
        if not (self._folder / name).exists():
            return False
        if lock := self.take(name):
            lock.release()
        return lock is None

    def has_worker(self, project_id: str) -> bool:
        return any(self.is_taken(file.name) for file in self._folder.glob(f"worker-{project_id}-*"))

    def discard(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)
