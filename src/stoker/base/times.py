"""Reads and writes times and durations. What could mean two things is refused."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone

from stoker.base.errors import BadInput
from stoker.base.values import Json

LATEST = datetime(9000, 1, 1, tzinfo=UTC).timestamp()
_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_UNIT_NAMES = {
    name: name[0]
    for word in ("week", "wk", "day", "hour", "hr", "minute", "min", "second", "sec")
    for name in (word[0], word, f"{word}s")
}
_AMOUNT = r"(\d{1,9}(?:\.\d+)?) ?([a-z]+)"
_DAY_FIRST = r"\d\d?[-/.]\d\d?[-/.]\d"
_TIME = re.compile(
    r"""(?:(?P<date>\d{4}-\d\d?-\d\d?|\d{8})(?:$|[t ]|(?=z|utc)))?
    (?:(?P<hour>\d\d(?=\d\d)|\d\d?)
       (?:(?P<mark>[:.h]?)(?P<minute>\d\d)(?:(?P=mark)(?P<second>\d\d(?:[.,]\d+)?))?)?
       \ ?(?P<half>am|pm)?)?
    \ ?(?P<zone>(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<east>\d\d|\d(?!\d))(?::?(?P<extra>[0-5]\d))?)?)
    """,
    re.VERBOSE | re.ASCII,
)


@dataclass(frozen=True)
class Moment:
    at: float
    understood: str = ""  # A note for the user, if the text left out its day or was not in UTC.


def span(text: str, *, bare_unit: str = "") -> float:
    """A duration such as `90min` or `1h30m`, in seconds. A bare number needs `bare_unit`."""
    written = " ".join(text.split())
    if re.fullmatch(r"[\d.]+", written) and (bare_unit or written == "0"):
        written += bare_unit or "s"
    written = re.sub(r"^(\d+[hH])([0-5]\d)$", r"\1\2m", written)
    try:
        return _seconds_in(written)
    except ValueError as error:
        raise BadInput(f"{text!r} is not a duration: {error}") from None


def _seconds_in(text: str) -> float:
    flags = re.ASCII | re.IGNORECASE
    if re.fullmatch(r"[\d.]+", text):
        raise ValueError("it has no unit. Add s, m, h, d or w")
    if re.fullmatch(r"\d+:\d\d", text):
        raise ValueError("it could be hours or minutes. Write it like 1h30m or 1m30s")
    if not re.fullmatch(f"{_AMOUNT}(?:,? ?(?:and )?{_AMOUNT})*", text, flags):
        raise ValueError("write it like 90s, 1h30m or 7d")
    amounts = re.findall(_AMOUNT, text, flags)
    counts: dict[str, float] = {}
    for count, name in amounts:
        if not (unit := _UNIT_NAMES.get(name.lower())):
            raise ValueError(f"{name!r} is not a unit. Use s, m, h, d or w")
        if unit in counts:
            raise ValueError(f"it has the unit {unit} twice")
        counts[unit] = float(count)
    if any(name == "M" for _, name in amounts) and not counts.keys() & {"h", "s"}:
        raise ValueError("M could be minutes or months. Write min for minutes, or count in days")
    return sum(count * _SECONDS[unit] for unit, count in counts.items())


def moment(text: str, now: float) -> Moment:
    """A time as a user writes it. With no zone it is in UTC, and with no date it is the next."""
    text = " ".join(text.split())
    if text.lower() == "now":
        return Moment(now)
    if relative := re.fullmatch(r"(?:(?:now ?)?\+|in) ?(.+)", text, re.IGNORECASE):
        found = Moment(now + span(relative[1]))
    else:
        try:
            found = _absolute(text, now)
        except (ValueError, OverflowError) as error:
            raise BadInput(f"{text!r} is not a time: {error}") from None
    if not 0 <= found.at <= LATEST + (now if relative else 0):
        raise BadInput(f"{text!r} is too far from now")
    return found


def _absolute(text: str, now: float) -> Moment:
    parts = None if re.match(_DAY_FIRST, text) else _TIME.fullmatch(text.lower())
    if not parts or not (parts["date"] or parts["half"] or parts["mark"] in (":", ".")):
        raise ValueError(_advice(text))
    offset = timedelta(hours=int(parts["east"] or 0), minutes=int(parts["extra"] or 0))
    if offset >= timedelta(days=1):
        raise ValueError("no zone is that far from UTC")
    zone = timezone(-offset if parts["sign"] == "-" else offset)
    if parts["date"]:
        day = date.fromisoformat(re.sub(r"-(\d)\b", r"-0\1", parts["date"]))
    else:
        day = datetime.fromtimestamp(now, zone).date()
    at = datetime(day.year, day.month, day.day, tzinfo=zone).timestamp() + _since_midnight(parts)
    if not parts["date"]:
        at += _SECONDS["d"] if at < now else 0
        return Moment(at, f"{text!r} names no day, so it is taken as {shown(at)}")
    if not parts["zone"]:
        return Moment(at, f"{text!r} names no zone, so it is taken as UTC")
    return Moment(at, f"{text!r} is {shown(at)}" if offset and 0 <= at <= LATEST else "")


def _since_midnight(parts: re.Match[str]) -> float:
    hour, minute = int(parts["hour"] or 0), int(parts["minute"] or 0)
    second = float((parts["second"] or "0").replace(",", "."))
    if parts["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(f"with {parts['half']}, the hour must be from 1 to 12")
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    if parts["sign"] and parts["zone"][0] in "+-" and not parts["hour"]:
        raise ValueError("it has a zone, but no time of day")
    total = hour * 3600 + minute * 60 + second
    if minute > 59 or second >= 60 or total > _SECONDS["d"]:
        raise ValueError("no day has that time")
    return total


def _advice(text: str) -> str:
    if re.match(_DAY_FIRST, text):
        return "its day and month could be either way round. Write the date like 2027-03-01"
    if re.search(r"\d:\d\d ?(?!AM|PM|UTC|GMT)[A-Z][\w/]{2,}$", text):
        return "zones are not read by name. Give the offset from UTC, like +01:00"
    return "write 2027-03-01T09:00+01:00, '2027-03-01 08:00' (in UTC), now or +2h"


def shown(at: float) -> str:
    """A time for people, in a form that `moment` reads."""
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def shown_span(seconds: float) -> str:
    """A duration for people, in its two largest units."""
    left, parts = round(seconds), list[str]()
    for unit in "dhms":
        count, left = divmod(left, _SECONDS[unit])
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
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
    """A time for JSON."""
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
