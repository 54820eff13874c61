"""Locks that show who is at work. A lock is freed when its holder dies, however that happens."""

import fcntl
import os
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol

from stoker.store.database import StoreError

_UNIQUE = ("holder-", "worker-", "command-", "daemon ")  # Nobody takes these a second time.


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

    def starting_with(self, start: str) -> list[str]:
        """The names of the locks that are taken."""
        raise NotImplementedError

    def has_worker(self, project_id: str) -> bool:
        return bool(self.starting_with(f"worker-{project_id}-"))

    def machines(self) -> set[str]:
        """The names of the other machines on which a process holds a lock."""
        return set()

    async def is_alive(self, name: str) -> bool:
        """Whether a living process holds it. Unlike `is_taken`, it waits to be sure."""
        return self.is_taken(name)

    def keep(self, name: str) -> None:
        """Hold a lock with a unique name until the store is closed."""
        if name not in self._kept and (lock := self.take(name)):
            self._kept[name] = lock

    def close(self) -> None:
        while self._kept:
            self._kept.popitem()[1].release()

    @contextmanager
    def as_worker(self, project_id: str) -> Iterator[None]:
        """Show that a worker serves this project. Several may do so at once."""
        lock = self.take(f"worker-{project_id}-{uuid.uuid4().hex}")
        assert lock, "its name is unique"
        try:
            yield
        finally:
            lock.release()


class NoLocks(Locks):
    """For a private copy of a state, on which nobody works."""

    def is_taken(self, name: str) -> bool:
        return False

    def starting_with(self, start: str) -> list[str]:
        return []


@dataclass
class _Link:
    path: Path
    holder: BinaryIO

    def release(self) -> None:
        if not self.holder.closed:  # Otherwise another process may have taken it since.
            self.path.unlink(missing_ok=True)


class FileLocks(Locks):
    """Each lock is a hard link to one file that its holder keeps locked with `flock`.

    So any number of locks takes one file descriptor, and the system frees them all at its death.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._own: BinaryIO | None = None

    def take(self, name: str) -> Lock | None:
        try:
            if not self._own:
                self._folder.mkdir(exist_ok=True)
                self._own = self._new_holder()
            self._clear_if_stale(link := self._folder / name)
            os.link(self._own.name, link)
        except FileExistsError:
            return None
        except OSError as error:
            raise StoreError(f"cannot make a lock in {self._folder}: {error.strerror}") from error
        return _Link(link, self._own)

    def _new_holder(self) -> BinaryIO:
        for left in (each for start in _UNIQUE for each in self._folder.glob(f"{start}*")):
            # A young one may not be locked yet.
            with suppress(FileNotFoundError):
                if left.stat().st_mtime < time.time() - 60:
                    self._clear_if_stale(left)
        file = (self._folder / f"holder-{uuid.uuid4().hex}").open("wb")
        fcntl.flock(file, fcntl.LOCK_EX)
        return file

    def _clear_if_stale(self, link: Path) -> None:
        with suppress(FileNotFoundError, BlockingIOError), link.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Another process may have cleared and taken it since it was opened.
            if os.path.samestat(os.fstat(file.fileno()), link.stat()):
                link.unlink()

    def is_taken(self, name: str) -> bool:
        try:
            with (self._folder / name).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        except OSError as error:
            raise StoreError(f"cannot read a lock in {self._folder}: {error.strerror}") from error
        return False

    def starting_with(self, start: str) -> list[str]:
        return [file.name for file in self._folder.glob(f"{start}*") if self.is_taken(file.name)]

    def close(self) -> None:
        super().close()
        if own := self._own:
            Path(own.name).unlink(missing_ok=True)
            own.close()
            self._own = None
