"""One request for a page, and how pages are rendered. This runs in a child process."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cache
from typing import Any
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

from jinja2 import Environment, PackageLoader, StrictUndefined

from stoker.base.times import parse_iso
from stoker.server.handling import Answer

ROOT = "/console"


@dataclass(frozen=True)
class Visitor:
    """What every page shows of the session."""

    user: str = ""
    project: str = ""
    projects: Sequence[tuple[str, str]] = ()  # The id and the name of each.
    csrf: str = ""
    zone: str = ""
    is_local: bool = False
    tricks: Sequence[str] = ()  # What a visitor of the demo can break.

    @property
    def tz(self) -> tzinfo:
        with suppress(LookupError, ValueError, OSError):
            return ZoneInfo(self.zone)
        return UTC


def url(*steps: object, **query: object) -> str:
    given = {name: value for name, value in query.items() if value}
    path = "/".join([ROOT, *(quote(str(step), safe="") for step in steps)]) if steps else f"{ROOT}/"
    return path + f"?{urlencode(given)}" * bool(given)


def tone(status: str) -> str:
    """One of `bad`, `warn`, `busy`, `good` and `idle`. Each has a sign as well as a colour."""
    if status.endswith("_FAILED") or status in ("ERROR", "Failed", "Blocked", "Ill"):
        return "bad"
    if status in ("WARNING", "Drifted", "Ending soon", "Paused", "ENDING"):
        return "warn"
    if status in ("INIT_COMPLETE", "PENDING", "TERMINATED", "DELETED", "SUSPEND_COMPLETE"):
        return "idle"
    return "busy" if status.endswith(("_IN_PROGRESS", "ING")) else "good"


@cache
def _templates() -> Environment:
    loader = PackageLoader(__package__)
    found = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    found.globals |= {"url": url, "tone": tone}
    found.filters["words"] = lambda status: str(status).replace("_", " ").capitalize()
    return found


def render(name: str, visitor: Visitor, values: Mapping[str, Any], status: int = 200) -> Answer:
    def when(at: float | str | None, form: str = "%d %b %H:%M:%S") -> str:
        at = parse_iso(at) if isinstance(at, str) else at
        return datetime.fromtimestamp(at, visitor.tz).strftime(form) if at else ""

    text = _templates().get_template(f"{name}.html").render(values, visitor=visitor, when=when)
    return Answer(
        status, text.encode(errors="replace"), {"Content-Type": "text/html; charset=utf-8"}
    )


def failure(visitor: Visitor, status: int, message: str) -> Answer:
    return render("error", visitor, {"status": status, "message": message}, status)


def go_to(place: str) -> Answer:
    return Answer(303, b"", {"Location": place})
