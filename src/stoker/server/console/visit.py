"""What a page's handler is given."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stoker.operations.caller import Caller
from stoker.server.console import page
from stoker.server.handling import Answer


@dataclass(frozen=True)
class Visit:
    caller: Caller
    visitor: page.Visitor
    query: Mapping[str, str]
    form: Mapping[str, str]
    uploads: Mapping[str, tuple[str, str]]  # By a file's name, its field and its text.
    public_url: str

    def show(self, template: str, status: int = 200, /, **values: Any) -> Answer:
        values["can_write"] = not self.caller.is_reader
        return page.render(template, self.visitor, values, status)
