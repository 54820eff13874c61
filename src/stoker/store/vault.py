"""Encrypts the values that hold secrets, with a key that is not in the database."""

import base64
import hashlib
import json
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stoker.base.errors import BadState

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

KEY_VARIABLE = "STOKER_KEY_FILE"
_PREFIX = "sealed:"  # Whatever is not sealed is a mapping, or null.
_NONCE = 12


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

    @cached_property
    def _cipher(self) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        key = self._key()
        own = hashlib.sha256(b"id of " + key).hexdigest()[:16]
        if not self._key_id():
            self._register(own)
        if self._key_id() != own:
            raise BadState(
                f"{self.file} is not the key that this state's secrets are under. "
                f"Copy the right one there, or name it in {KEY_VARIABLE}"
            )
        return AESGCM(key)

    def _key(self) -> bytes:
        if not self.file:
            return self._temporary_key
        try:
            if not self.file.exists() and not self._key_id():
                self._make(self.file)
            if len(key := base64.b64decode(self.file.read_bytes())) != 32:
                raise ValueError("it does not hold 32 bytes in base 64")
        except (OSError, ValueError) as error:
            raise BadState(
                f"cannot read the key to this state's secrets, {self.file}: "
                f"{getattr(error, 'strerror', error)}. Copy it there, or name it in {KEY_VARIABLE}"
            ) from error
        return key

    def _make(self, file: Path) -> None:
        """Create the key file atomically, and sync it before anything is encrypted with it."""
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent) as draft:
            draft.write(base64.b64encode(os.urandom(32)) + b"\n")
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):  # Another first user has been quicker.
                os.link(draft.name, file)
        folder = os.open(file.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)

    def check(self) -> None:
        """Raise now if the key cannot be used, instead of at the first secret."""
        self.seal(None)

    def check_if_used(self) -> None:
        """As `check`, but it makes no key for a state that has none."""
        if "_cipher" not in vars(self) and self._key_id():
            self.check()

    def recheck_key(self) -> None:
        """Check the key again at its next use. A rollback may have undone its registration."""
        vars(self).pop("_cipher", None)

    def seal(self, value: Any) -> str:
        nonce, plain = os.urandom(_NONCE), json.dumps(value, separators=(",", ":")).encode()
        return _PREFIX + base64.b64encode(nonce + self._cipher.encrypt(nonce, plain, None)).decode()

    def open(self, stored: Any) -> Any:
        if not isinstance(stored, str):
            return stored
        from cryptography.exceptions import InvalidTag

        try:
            sealed = base64.b64decode(stored.removeprefix(_PREFIX))
            return json.loads(self._cipher.decrypt(sealed[:_NONCE], sealed[_NONCE:], None))
        except (InvalidTag, ValueError):
            raise BadState("the state is damaged: one of its secrets cannot be decrypted") from None
