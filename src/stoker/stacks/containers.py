"""What resources that hold others have in common."""

from collections.abc import Sequence
from typing import Any

from stoker.base.values import UNKNOWN
from stoker.hot.environment import Registry
from stoker.hot.findings import Place
from stoker.hot.source import Map
from stoker.stacks.nodes import Position, TemplateNode


class NoSuchMember(ValueError):
    """Heat finds that out only when it evaluates, so an output that asks is just null."""


class Container(TemplateNode):
    members: dict[str, TemplateNode] | None = None  # Until its shape is known.

    def __init__(self, position: Position, label: str, target: str, registry: Registry) -> None:
        super().__init__(position, label, target)
        self.registry = registry  # For its members.

    def _check_member(
        self, name: str, type_name: Any, written: Any, file: str, through: tuple[Place, ...]
    ) -> None:
        if isinstance(written, Map) and isinstance(type_name, str):
            position = Position(
                self.stack,
                f"{self.path}/{name}",
                file,
                written,
                lambda *_: None,
                self.registry,
                through,
            )
            with self.stack.findings.noting():
                self.stack.make_node(type_name, position).check_spelling()

    def _member(self, members: dict[str, TemplateNode], name: str) -> TemplateNode | None:
        return members.get(name)

    def _member_path(self, path: Sequence[Any]) -> tuple[TemplateNode, list[Any]] | None:
        """Reads Heat's `resource.NAME` and `resource.NAME.ATTRIBUTE`."""
        if not (path and str(path[0]).startswith("resource.") and self.members is not None):
            return None
        _, name, *more = path[0].split(".", 2)
        if not (member := self._member(self.members, name)):
            raise NoSuchMember(f"{self.path.rpartition('/')[2]} has no member {name!r}")
        return member, [*more, *path[1:]]

    def check_attribute(self, path: Sequence[Any]) -> None:
        if found := self._member_path(path):
            found[0].check_attribute(found[1])
        elif path and not str(path[0]).startswith("resource."):
            self._check_own_attribute(path)

    def attribute(self, path: Sequence[Any]) -> Any:
        if self.members is None:
            return UNKNOWN
        if found := self._member_path(path):
            member, rest = found
            return member.attribute(rest) if rest else member.reference(final=True)
        if path:
            self._check_own_attribute(path)
        members, facts = self.members, self.stack.plan.facts
        if self.stack.is_as_built:
            members = {name: node for name, node in members.items() if node.path in facts}
        return self._own_attribute(members, path)

    def _check_own_attribute(self, path: Sequence[Any]) -> None:
        raise NotImplementedError

    def _own_attribute(self, members: dict[str, TemplateNode], path: Sequence[Any]) -> Any:
        raise NotImplementedError
