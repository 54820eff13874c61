"""Reads what Heat's API does not tell from Heat's database. It only ever selects."""

import base64
import configparser
import json
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa
from cryptography.fernet import Fernet, InvalidToken

from stoker.base.errors import BadInput
from stoker.base.values import Json

_ENVIRONMENT = sa.text(
    "SELECT t.environment FROM stack s JOIN raw_template t ON t.id = s.raw_template_id"
    " WHERE s.id = :id"
)
_TRUST = sa.text(
    "SELECT c.trust_id, c.decrypt_method FROM stack s JOIN user_creds c ON c.id = s.user_creds_id"
    " WHERE s.id = :id"
)


class StoredStack(NamedTuple):
    values: Json  # Of its parameters, with the hidden ones.
    trust_id: str


class HeatDatabase:
    def __init__(self, config_file: Path) -> None:
        config = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            config.read_string(config_file.read_text(encoding="utf-8-sig"), str(config_file))
            url = config.get("database", "connection").strip("'\"")
            self._engine = sa.create_engine(url, poolclass=sa.NullPool)
        except ModuleNotFoundError as error:
            raise BadInput(f"to read Heat's database, install {error.name} with pip") from None
        except (OSError, ValueError, configparser.Error, sa.exc.ArgumentError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__  # It holds a password.
            raise BadInput(
                f"cannot get [database] connection from {config_file}: {cause}"
            ) from None
        self._key = config.get("DEFAULT", "auth_encryption_key", fallback="").strip("'\"")
        self._row(_TRUST, "")

    def _row(self, query: sa.TextClause, stack_id: str) -> Any:
        try:
            with self._engine.connect() as connection:
                return connection.execute(query, {"id": stack_id}).first()
        except sa.exc.DBAPIError as error:
            raise BadInput(f"cannot read Heat's database: {error.orig}") from None

    def _decrypted(self, method: str | None, text: str) -> str:
        if not method:
            return text
        try:
            return Fernet(base64.b64encode(self._key[:32].encode())).decrypt(text).decode()
        except (InvalidToken, ValueError):
            raise BadInput(f"auth_encryption_key does not open its values ({method})") from None

    def stack(self, stack_id: str) -> StoredStack:
        if not (row := self._row(_ENVIRONMENT, stack_id)):
            raise BadInput("Heat's database does not have it: is it that of another cloud?")
        environment = json.loads(row[0] or "{}")
        values = (environment.get("parameter_defaults") or {}) | (
            environment.get("parameters") or {}
        )
        for name in environment.get("encrypted_param_names") or ():
            values[name] = self._decrypted(*values[name])
        trust = self._row(_TRUST, stack_id)
        return StoredStack(
            values, self._decrypted(trust[1], trust[0]) if trust and trust[0] else ""
        )
