"""Encrypts the values that hold secrets, with a key that is not in the database.

The key file has one key on each line, the newest first. The state names the one that it is
encrypted with. The others are for what a rotation has not reached yet, and for backups.
"""

import base64
import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stoker.base.errors import BadState

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

KEY_VARIABLE = "STOKER_KEY_FILE"
_PREFIX = "sealed:"  # Whatever is not sealed is a mapping, or null.
_NONCE = 12


def key_file_of(state: Path | str) -> Path | None:
    """None for a state file that does not exist."""
    if isinstance(state, str):
        from platformdirs import user_config_path

        usual = user_config_path("stoker") / "key"
    elif state.exists():
        usual = state.with_name(state.name + ".key")
    else:
        return None
    return Path(os.environ.get(KEY_VARIABLE) or usual)


class Vault:
    """Encrypts and decrypts values. Without a key file, it uses a key that is only in memory."""

    def __init__(
        self, file: Path | None, key_id: Callable[[], str | None], register: Callable[[str], None]
    ) -> None:
        """`key_id` is that of the key that the state has been sealed with, if there is one."""
        self.file = file
        self._key_id = key_id
        self._register = register
        self._temporary_key = os.urandom(32)
        self._ciphers: dict[str, AESGCM] = {}  # By a key's id, the newest first.
        self._is_in_transaction = False
        self._chosen: AESGCM | None = None  # For the transaction that is open.

    @contextmanager
    def with_one_key(self) -> Iterator[None]:
        """For a transaction: ask only once which key the state has. A rotation may change it."""
        is_nested, self._is_in_transaction = self._is_in_transaction, True
        try:
            yield
        finally:
            if not is_nested:
                self._is_in_transaction, self._chosen = False, None

    def _current(self) -> "AESGCM":
        if self._chosen:
            return self._chosen
        if not (key_id := self._key_id()):
            if self.file and not self.file.exists():
                self.add_key()
            self._register(self.newest_key_id())
            key_id = self._key_id()
        if key_id not in self._ciphers:
            self._load()
        if key_id not in self._ciphers:
            raise BadState(
                f"{self.file} is not the key that this state's secrets are under. "
                f"Copy the right one there, or name it in {KEY_VARIABLE}"
            )
        self._chosen = self._ciphers[key_id] if self._is_in_transaction else None
        return self._ciphers[key_id]

    def newest_key_id(self) -> str:
        self._load()
        return next(iter(self._ciphers))

    def _load(self) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        keys = self._read(self.file) if self.file else [self._temporary_key]
        self._ciphers = {hashlib.sha256(b"id of " + k).hexdigest()[:16]: AESGCM(k) for k in keys}

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise BadState(
                f"cannot read the key to this state's secrets, {self.file}: "
                f"{getattr(error, 'strerror', error)}. Copy it there, or name it in {KEY_VARIABLE}"
            ) from error

    def _read(self, file: Path) -> list[bytes]:
        with self._explaining():
            keys = list(map(base64.b64decode, file.read_text("utf-8-sig").split()))
            if {len(key) for key in keys} != {32}:
                raise ValueError("it does not hold 32 bytes in base 64")
        return keys

    def add_key(self, *, to_existing: bool = False) -> None:
        """Write the key file atomically, and sync it before anything is encrypted with it."""
        assert self.file
        file = self.file.resolve()
        keys = [os.urandom(32), *(self._read(file) if to_existing else ())]
        with self._explaining():
            file.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=file.parent) as folder:
                (draft := Path(folder, "key")).touch(0o600)
                with draft.open("wb") as stream:
                    stream.writelines(base64.b64encode(key) + b"\n" for key in keys)
                    stream.flush()
                    os.fsync(stream.fileno())
                if to_existing:  # The service must still read it if root has rotated the key.
                    os.chown(draft, file.stat().st_uid, file.stat().st_gid)
                    draft.chmod(file.stat().st_mode)
                    draft.replace(file)
                else:
                    with suppress(FileExistsError):  # Another first user has been quicker.
                        os.link(draft, file)
            os.fsync(directory := os.open(file.parent, os.O_RDONLY))
            os.close(directory)

    def check(self) -> None:
        """Raise now if the key cannot be used, instead of at the first secret."""
        self._current()

    def check_if_used(self) -> None:
        """As `check`, but it makes no key for a state that has none."""
        if (key_id := self._key_id()) and key_id not in self._ciphers:
            self.check()

    def seal(self, value: Any) -> str:
        nonce, plain = os.urandom(_NONCE), json.dumps(value, separators=(",", ":")).encode()
        sealed = nonce + self._current().encrypt(nonce, plain, None)
        return _PREFIX + base64.b64encode(sealed).decode()

    def open(self, stored: Any) -> Any:
        if not isinstance(stored, str):
            return stored
        with suppress(ValueError):
            sealed = base64.b64decode(stored.removeprefix(_PREFIX))
            if not (plain := self._decrypt(sealed)):
                self._load()  # A rotation may have added a key since the file was read.
                self.check()
                plain = self._decrypt(sealed)
            return json.loads(plain)
        raise BadState("the state is damaged: one of its secrets cannot be decrypted")

    def _decrypt(self, sealed: bytes) -> bytes:
        """It is empty if no key fits."""
        from cryptography.exceptions import InvalidTag

        for cipher in self._ciphers.values():
            with suppress(InvalidTag):
                return cipher.decrypt(sealed[:_NONCE], sealed[_NONCE:], None)
        return b""
