"""The marker that lets a create be found when its reply is lost. Its text is a stored format."""

import hashlib
import re
from dataclasses import dataclass
from typing import Self

from stoker.base.values import Json
from stoker.cloud.service import MarkerField

_PATTERN = r"stoker:([0-9a-f]{8}):([0-9a-f]{6}):([0-9a-f]{12}):([0-9a-f]{12}):(\d+)"
_IN_DESCRIPTION = re.compile(rf" ?\[{_PATTERN}\]")
_OWNER_TAG = re.compile(r"stoker:[0-9a-f]{12}")
MARKER_KEY, OWNER_KEY = "stoker_marker", "stoker_owner"
DESCRIPTION_LENGTH = 255


@dataclass(frozen=True)
class Marker:
    """Names the state, owner, entry and attempt that created an object.

    The ids are shortened, so that it fits the 60 characters of a Nova tag.
    """

    state: str
    name: str
    owner: str
    entry: str
    attempt: int

    @classmethod
    def of(cls, state_id: str, name: str, owner_id: str, entry_id: str, attempt: int) -> Self:
        digest = hashlib.sha256(name.encode()).hexdigest()
        owner, entry = (whole.replace("-", "")[:12] for whole in (owner_id, entry_id))
        return cls(state_id[:8], digest[:6], owner, entry, attempt)

    @classmethod
    def on(cls, found: Json) -> Self | None:
        texts = [
            found.get("description"),
            (found.get("metadata") or {}).get(MARKER_KEY),
            *(found.get("tags") or []),
            found.get(MARKER_KEY),
            found.get("name"),
        ]
        for text in texts:
            if match := re.search(_PATTERN, text or ""):
                return cls(match[1], match[2], match[3], match[4], int(match[5]))
        return None

    def __str__(self) -> str:
        return f"stoker:{self.state}:{self.name}:{self.owner}:{self.entry}:{self.attempt}"

    def shares_owner(self, other: "Marker | None") -> bool:
        return other is not None and other.owner == self.owner

    def names_owner(self, owner_id: str) -> bool:
        return owner_id.replace("-", "")[:12] == self.owner

    @property
    def owner_tag(self) -> str:
        """Shared by all of an owner's objects, so that one list call reads them."""
        return f"stoker:{self.owner}"

    def added_to(self, fields: Json, name: MarkerField, longest_text: int) -> Json:
        """The fields of a create, with the marker in the named one."""
        if name == "tags":
            return fields | {name: self.in_tags(fields.get(name))}
        if name == "metadata":
            return fields | {name: self.in_metadata(fields.get(name))}
        return fields | {name: self.in_description(fields.get(name), longest_text)}

    def in_description(self, text: str | None, longest: int = DESCRIPTION_LENGTH) -> str:
        """The user's text is cut if both do not fit. It is put back once the id is known."""
        mark = f"[{self}]"
        return f"{text[: longest - len(mark) - 1]} {mark}" if text else mark

    def in_tags(self, tags: list[str] | None) -> list[str]:
        return [*(tags or []), self.owner_tag, str(self)]

    def in_metadata(self, metadata: Json | None) -> Json:
        return {**(metadata or {}), OWNER_KEY: self.owner_tag, MARKER_KEY: str(self)}


def unmarked(found: Json) -> Json:
    """A copy of an object without Stoker's markers."""
    plain = dict(found)
    for name in ("description", "name"):
        if text := found.get(name):
            plain[name] = _IN_DESCRIPTION.sub("", text)
    if tags := found.get("tags"):
        plain["tags"] = [
            tag for tag in tags if not (re.fullmatch(_PATTERN, tag) or _OWNER_TAG.fullmatch(tag))
        ]
    if metadata := found.get("metadata"):
        plain["metadata"] = {k: v for k, v in metadata.items() if k not in (MARKER_KEY, OWNER_KEY)}
    return plain
