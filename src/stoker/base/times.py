"""Moments and spans of time, as people write and read them."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from stoker.base.errors import BadInput
from stoker.base.values import Json

LATEST = datetime(9000, 1, 1, tzinfo=UTC).timestamp()
_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,9}(?:\.\d+)?) ?([wdhms]) ?"


@dataclass(frozen=True)
class Moment:
    at: float
    understood: str = ""  # How its zone was taken, for one that was not written in UTC.


def span(text: str) -> float:
    """In seconds. There is no bare number: nobody could be sure of its unit."""
    if text.strip() == "0":
        return 0
    if not re.fullmatch(f"({_PART})+", text.strip(), re.ASCII):
        raise BadInput(f"{text!r} is not a span of time such as 90s, 1h30m or 7d")
    return sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, text))


def moment(text: str, now: float) -> Moment:
    """With no zone it is in UTC, as Blazar's times are."""
    text = text.strip()
    if text.lower() == "now":
        return Moment(now)
    try:
        if relative := re.fullmatch(r"(?:(?:now ?)?\+|in) ?(.+)", text):
            at = span(relative[1])
        else:
            written = datetime.fromisoformat(re.sub(r" ?(UTC|z)$", "Z", text))
            at = (written if written.tzinfo else written.replace(tzinfo=UTC)).timestamp()
    except (BadInput, ValueError, OverflowError):
        raise BadInput(
            f"{text!r} is not a time: write 2027-03-01T09:00+01:00, '2027-03-01 08:00' (in UTC), "
            "now or +2h"
        ) from None
    if not 0 <= at <= LATEST:
        raise BadInput(f"{text!r} is too far from now")
    if relative:
        return Moment(now + at)
    if not written.tzinfo:
        return Moment(at, f"{text!r} names no zone, so it is taken as UTC")
    return Moment(at, f"{text!r} is {shown(at)}" if written.utcoffset() else "")


def shown(at: float) -> str:
    """In a form that `moment` reads."""
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def shown_span(seconds: float) -> str:
    """Its two largest units."""
    left, parts = round(seconds), list[str]()
    for unit in "dhms":
        count, left = divmod(left, _UNITS[unit])
        parts += [f"{count}{unit}" if count else ""] * bool(count or parts)
    return "".join(parts[:2]) or "0s"


def parse_iso(text: str) -> float:
    """A time in ISO 8601. With no zone it is in UTC, as all the services' times are."""
    at = datetime.fromisoformat(text)
    return (at if at.tzinfo else at.replace(tzinfo=UTC)).timestamp()


def created_at(found: Json) -> float | None:
    """When a cloud object was created, if it says."""
    try:
        return parse_iso(
            found.get("created_at") or found.get("created") or found.get("creation_time") or ""
        )
    except ValueError:
        return None


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
