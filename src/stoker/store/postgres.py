"""Connections to a state in PostgreSQL. No message repeats its URL, which may hold a password."""

import json
from functools import cache
from typing import Any

import sqlalchemy as sa

from stoker.base.errors import BadInput

APPLICATION = "stoker"
NEEDS_EXTRA = "a state in PostgreSQL needs: pip install 'stoker[postgres]'"
# A transaction of a frozen process or a vanished machine must end, even if nobody evicts it.
_SETTINGS = (
    "SET idle_in_transaction_session_timeout = '60s'; SET lock_timeout = '30s';"
    "SET tcp_keepalives_idle = 30"
)
_USUAL = {
    "connect_timeout": 5,
    "tcp_user_timeout": 15000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
}
_FIXED = {"application_name": APPLICATION, "client_encoding": "utf8"}
_ESCAPED = "stoker:json"


def _dumps(value: Any) -> str:
    """YAML has infinities, which PostgreSQL's JSON lacks."""
    try:
        if not _is_escaped(value):
            return json.dumps(value, separators=(",", ":"), allow_nan=False)
    except ValueError:
        pass
    return json.dumps({_ESCAPED: json.dumps(value)})


def _loads(text: str | bytes) -> Any:
    value = json.loads(text)
    return json.loads(value[_ESCAPED]) if _is_escaped(value) else value


def _is_escaped(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and _ESCAPED in value


def _parse(location: str) -> sa.URL:
    try:
        if location.count("@") > 1:  # Part of the password would be taken for the host, and shown.
            raise ValueError
        url = sa.make_url(location)
    except (sa.exc.ArgumentError, ValueError):
        raise BadInput(
            "the state's URL cannot be read: write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with %40 for an @ in any of them"
        ) from None
    if url.drivername not in ("postgresql", "postgres"):
        raise BadInput("the state is a file, or a postgresql:// URL")
    return url


@cache
def engine_for(location: str) -> sa.Engine:
    url = _parse(location).set(drivername="postgresql+psycopg")
    settings = {name: str(value) for name, value in _USUAL.items() if name not in url.query}
    try:
        engine = sa.create_engine(
            url.update_query_dict(settings | _FIXED),
            poolclass=sa.NullPool,
            isolation_level="AUTOCOMMIT",  # `transaction` begins those that are needed.
            json_serializer=_dumps,
            json_deserializer=_loads,
        )
    except ImportError:
        raise BadInput(NEEDS_EXTRA) from None
    except sa.exc.ArgumentError:
        raise BadInput("the hosts and ports in the state's URL cannot be read") from None
    sa.event.listen(engine, "connect", lambda connection, _: connection.execute(_SETTINGS))
    return engine


def connection_terms(location: str) -> dict[str, Any]:
    """The URL as arguments for psycopg, whose own parser reads some URLs differently."""
    engine = engine_for(location)
    terms = engine.dialect.create_connect_args(engine.url)[1]
    return {name: value for name, value in terms.items() if name != "context"}


def shown(location: str) -> str:
    url = _parse(location)
    secrets = [name for name in url.query if "password" in name.lower() or "secret" in name]
    return url.difference_update_query(secrets).render_as_string(hide_password=True)
