"""Whether a live object already is what was asked for."""

import ipaddress
import re
from typing import Any

from stoker.base.values import Json


def covers(live: Any, wanted: Any) -> bool:
    """The cloud fills in keys, reorders lists and respells addresses. None of that is drift."""
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(covers(live.get(k), v) for k, v in wanted.items())
    if isinstance(wanted, list):
        left = list(live or [])
        # Items with more keys are matched first, so that a vaguer one cannot take their match.
        for part in sorted(wanted, key=lambda part: -len(part) if isinstance(part, dict) else 0):
            match = next((n for n, other in enumerate(left) if covers(other, part)), None)
            if match is None:
                return False
            del left[match]
        return not left
    return bool(live == wanted or canonical(live) == canonical(wanted))


def canonical(value: Any) -> Any:
    if not isinstance(value, str) or not (":" in value or "/" in value):
        return value
    if re.fullmatch(r"(\w\w:){5}\w\w", value):
        return value.lower()
    try:
        return ipaddress.ip_network(value, strict=False)
    except ValueError:
        return value


def either(old: Any, new: Any) -> Any:
    """All the keys and items of both. Where only one value fits, the old one stays."""
    if isinstance(old, dict) and isinstance(new, dict):
        return new | old | {key: either(old[key], new[key]) for key in old.keys() & new.keys()}
    if isinstance(old, list) and isinstance(new, list):
        return [*old, *(item for item in new if item not in old)]
    return old


def merge_tags(live: list[str], sent: list[str], wanted: list[str]) -> list[str]:
    """Tags that someone else added stay."""
    kept = [tag for tag in live if tag in wanted or tag not in sent]
    return list(dict.fromkeys([*kept, *wanted]))


def metadata_changes(live: Json, sent: Json, wanted: Json) -> Json:
    """Keys to set, and with None those to remove. Keys that someone else added stay."""
    removed = {key: None for key in sent if key in live and key not in wanted}
    return removed | {key: value for key, value in wanted.items() if live.get(key) != value}
