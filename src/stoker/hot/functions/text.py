"""Functions that make or take apart text."""

import hashlib
import json
from typing import Any
from urllib.parse import quote, urlencode, urlunsplit

from stoker.base.errors import suggestion
from stoker.schema import limits
from stoker.schema.coerce import describe

_URL_PARTS = ("scheme", "username", "password", "host", "port", "path", "query", "fragment")


def _as_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _join(delimiter: str, items: list[Any], allowed: Any) -> str:
    for item in items:
        if not isinstance(item, allowed):
            raise ValueError(f"it cannot join {describe(item)}")
    return limits.join(
        delimiter, [_as_json(x) if isinstance(x, dict | list) else x or "" for x in items]
    )


def join_one(argument: Any) -> str:
    match argument:
        case [str(delimiter), list() | None as items]:
            return _join(delimiter, items or [], str | None)
    raise TypeError


def join_many(argument: Any) -> str:
    match argument:
        case [str(delimiter), *lists] if all(isinstance(x, list) for x in filter(None, lists)):
            items = [item for each in filter(None, lists) for item in each]
            return _join(delimiter, items, str | dict | list | None)
    raise TypeError


def replace(
    argument: Any, *, structures: bool = True, all_used: bool = False, blanks: bool = True
) -> str:
    match argument:
        case {"template": str(template), "params": dict(params)}:
            pass
        case _:
            raise TypeError
    for key, value in params.items():
        if not (key and isinstance(key, str)):
            raise ValueError(f"a placeholder must be a string with something in it, not {key!r}")
        if isinstance(value, dict | list) and not structures:
            raise ValueError(f"in this version, {key!r} cannot stand for {describe(value)}")
        if value in (None, "", [], {}) and not blanks:
            raise ValueError(f"{key!r} is empty")
    # Longer keys go first. The odd places hold what was put in, which is not searched again.
    pieces, unused = [template], []
    for key in sorted(params, key=lambda key: (-len(key), key)):
        value, before, pieces = params[key], pieces, []
        filler = (
            _as_json(value)
            if isinstance(value, dict | list)
            else ""
            if value is None
            else str(value)
        )
        for index, piece in enumerate(before):
            if index % 2 or key not in piece:
                pieces.append(piece)
            else:
                pieces += [each for part in piece.split(key) for each in (part, filler)][:-1]
        if len(pieces) == len(before):
            unused.append(key)
    if unused and all_used:
        raise ValueError(f"the template does not hold {', '.join(map(repr, unused))}")
    return limits.join("", pieces)


def split(argument: Any) -> Any:
    match argument:
        case [_, None, *_]:
            return None
        case ["", *_]:
            raise ValueError("its delimiter is empty")
        case [str() | None as delimiter, str(text)]:
            return text.split(delimiter)
        case [str() | None as delimiter, str(text), index, *_]:
            parts = text.split(delimiter)
            try:
                return parts[int(index)]
            except IndexError:
                raise ValueError(
                    f"there is no part {index}, as the text has {len(parts)}"
                ) from None
            except ValueError:
                raise ValueError("its index must be a whole number") from None
    raise TypeError


def digest(argument: Any) -> str:
    match argument:
        case [str(algorithm), str(text)]:
            known = sorted(name for name in hashlib.algorithms_available if "shake" not in name)
            if algorithm.lower() not in known:
                raise ValueError(f"its algorithm must be one of {', '.join(known)}")
            try:
                return hashlib.new(algorithm.lower(), text.encode("latin-1")).hexdigest()
            except UnicodeError:
                raise ValueError("as in Heat, it takes only text that fits Latin-1") from None
    raise TypeError


def make_url(parts: Any) -> str:
    if not isinstance(parts, dict):
        raise TypeError
    for name, part in parts.items():
        if name not in _URL_PARTS:
            raise ValueError(f"a URL has no part {name!r}{suggestion(name, _URL_PARTS)}")
        if name != "port" and not isinstance(part, dict if name == "query" else str):
            raise ValueError(f"its {name} cannot be {describe(part)}")
    port = str(parts.get("port", ""))
    if "port" in parts and not (port.isdecimal() and 0 < int(port) <= 65535):
        raise ValueError("its port must be from 1 to 65535")
    if ":" in parts.get("scheme", ""):
        raise ValueError("its scheme cannot hold ':'")
    user, password = (quote(parts.get(name, ""), safe="") for name in ("username", "password"))
    host = parts.get("host", "")
    host = quote(host[1:-1] if host[:1] + host[-1:] == "[]" else host, safe=":")
    authority = (
        (f"{user}:{password}@" if password else f"{user}@" if user else "")
        + (f"[{host}]" if ":" in host else host)
        + (port and f":{port}")
    )
    path, fragment = (quote(parts.get(name, "")) for name in ("path", "fragment"))
    query = urlencode(parts.get("query", {})).replace("%2F", "/")
    return str(urlunsplit((parts.get("scheme", ""), authority, path, query, fragment)))
