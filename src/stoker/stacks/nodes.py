"""A template's resources, flattened into paths: what all sorts of them have in common.

Everything is evaluated twice. The *draft* has holes for what only the cloud can tell, and gives the
shape of the stack and its order. The *final* value is asked for once the entries before it exist.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from stoker.base.errors import suggestion
from stoker.base.values import UNKNOWN, Json, NotKnownYet
from stoker.engine.model.plan import DesiredResource, Plan, is_in_snapshot
from stoker.hot.budget import Budget, Room
from stoker.hot.environment import Registry
from stoker.hot.evaluate import dig, is_call
from stoker.hot.findings import Invalid, Place, TemplateError, within_limits
from stoker.hot.source import Map
from stoker.schema.properties import PropertyError, PropertyErrors, Schema, misnamed
from stoker.stacks.hints import Hints, misplaced_hints, read_hints
from stoker.stacks.implicit import add_implicit_edges
from stoker.stacks.spec import Membership, Origin, StackInputs


@dataclass
class Stack:
    """What all the nodes of one stack share."""

    name: str
    id: str
    project_id: str
    spec: StackInputs
    membership: Membership
    make_node: Callable[[str, "Position"], "TemplateNode"]
    is_partial: bool = False  # It is only checked, and may lack its parameters and its parent.
    is_as_built: bool = False  # It is only shown, so a group tells of the members that exist.
    unset_parameters: set[str] = field(default_factory=set)
    desired_resources: dict[str, DesiredResource] = field(default_factory=dict)
    nodes: dict[str, "TemplateNode"] = field(default_factory=dict)  # By path.
    by_reference: dict[str, "TemplateNode"] = field(default_factory=dict)  # Those with no cloud id.
    outputs: dict[tuple[str, str], Any] = field(default_factory=dict)  # Members share them.
    memory: dict[str, Json] = field(default_factory=dict)  # What the groups are to remember.
    signal_users: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)  # For the plan.
    hints: dict[str, Hints] = field(default_factory=dict)  # By path.
    lapsed: set[str] = field(default_factory=set)  # Of the keys in the spec's `restored`.
    resources: int = 0
    budget: Budget = field(default_factory=Budget)

    def __post_init__(self) -> None:
        self.bundle, self.findings = self.spec.bundle, self.spec.bundle.findings
        self.plan = Plan(secrets=self.findings.secrets, leaves_out=is_in_snapshot)

    def admit(self, desired_resources: list[DesiredResource]) -> list[DesiredResource]:
        self.desired_resources |= {desired.path: desired for desired in desired_resources}
        add_implicit_edges(desired_resources, self.desired_resources)
        return desired_resources


@dataclass
class Position:
    """Where a resource stands, and what its surroundings decide for it."""

    stack: Stack
    path: str
    file: str
    written: Map  # Its definition, for line numbers.
    given: Callable[[str, bool], Any]  # A part of that, evaluated: the final value, or the draft.
    registry: Registry
    through: tuple[Place, ...] = ()  # Where each template around it was used.
    policy: str = "delete"
    after: list[str] = field(default_factory=list)
    skips_nulls: bool = False  # A null property leaves a nested template's default in force.

    def error(self, key: str, message: str) -> TemplateError:
        return TemplateError(self.written.at(key), message).about(self.path, self.through)


class TemplateNode:
    def __init__(self, position: Position, label: str, target: str) -> None:
        self.position = position
        self.stack = position.stack
        self.path = position.path
        self.label = label
        self.target = target
        self.exits = [position.path]  # What comes after this resource waits for these.

    def expand(self) -> list[DesiredResource]:
        with self.stack.findings.noting(self.path, self.position.through):
            try:
                self._read_hints()
                self._check_terms()
                return self._shape(final=False)
            except NotKnownYet:
                self.check_spelling()
                gate = DesiredResource(
                    self.path + "/", "group", "", self.position.after, dict, scope=self.path
                )
                gate.unfold = self._unfold
                self.exits = [gate.path]
                return [gate]
        self.exits = [self.path]  # It is faulty, and only stands in while the rest is checked.
        return self._gate([])

    def _unfold(self) -> list[DesiredResource]:
        desired_resources = self._shape(final=True)
        self.stack.findings.check()
        return self.stack.admit(desired_resources)

    def _read_hints(self) -> None:
        metadata = self.position.given("metadata", False)
        with self._blaming("metadata"):
            hints = read_hints(metadata)
        if hints:
            self.stack.hints[self.path] = hints
            if hints.protect:
                self.stack.plan.protected.add(self.path)
            for term, value in (
                ("ignore_changes", hints.ignore_changes),
                ("import", hints.imports),
            ):
                if value and not self._takes(term):
                    message = f"{self.label} takes no {term}: it has no cloud object of its own"
                    raise self.position.error("metadata", message)
        properties = self.position.written.get("properties")
        for section, warning in misplaced_hints(metadata, properties):
            self.stack.findings.warn(self._located(warning, section))

    def _check_terms(self) -> None:
        """Refuse the parts of a definition that this sort of resource would ignore."""
        for key in ("update_policy", "external_id"):
            if self.position.given(key, False) and not self._takes(key):
                raise self.position.error(key, f"{self.label} takes no {key}")
        if self.position.policy == "snapshot" and not self._takes("snapshot"):
            message = f"{self.label} takes no Snapshot policy: only a volume and a server do"
            raise self.position.error("deletion_policy", message)

    def _takes(self, term: str) -> bool:
        return False

    def _shape(self, *, final: bool) -> list[DesiredResource]:
        return self._gate([])

    def check_spelling(self) -> None:
        """Refuse unknown types and properties now, although the rest has to wait."""

    def reference(self, *, final: bool) -> Any:
        return self.own_id if final else UNKNOWN

    def attribute(self, path: Sequence[Any]) -> Any:
        """Always final: in a draft, every attribute is unknown."""
        return UNKNOWN

    def check_attribute(self, path: Sequence[Any]) -> None:
        """It raises `ValueError`."""

    @cached_property
    def origin(self) -> Origin:
        return self.stack.spec.origin(self.stack.name, self.stack.id, self.path)

    @cached_property
    def own_id(self) -> str:
        self.stack.by_reference[reference := self.origin.own_id] = self
        return reference

    def _properties(self, final: bool) -> Any:
        return self.position.given("properties", final) or {}

    def _count(self, room: Room, section: str, value: Any) -> None:
        """Charge a part of the definition to the stack's budget."""
        what = "a property" if section == "properties" else f"its {section}"
        try:
            with within_limits(self.position.written.at(section), what):
                room.take((self.path, section), value)
        except TemplateError as error:
            raise error.about(self.path, self.position.through) from None

    def _gate(
        self, members: list[DesiredResource], fields: Callable[[], Json] = dict
    ) -> list[DesiredResource]:
        after = [*self.position.after, *(desired.path for desired in members)]
        gate = DesiredResource(self.path, "group", self.label, after, fields)
        gate.public_id = self.origin.own_id
        return [*members, gate]

    def _check_names(self, schema: Schema) -> None:
        written = self.position.written.get("properties")
        if isinstance(written, Map) and not is_call(written):
            with self._blaming():
                if errors := misnamed(schema, written):
                    raise PropertyErrors(errors)

    def _refuse_attribute(self, name: Any, known: Sequence[str]) -> ValueError:
        hint = suggestion(name, known)
        return ValueError(
            f"{self.path.rpartition('/')[2]} ({self.label}) has no attribute {name!r}{hint}"
        )

    def _located(self, error: PropertyError, section: str = "properties") -> TemplateError:
        place, written = self.position.written.place, self.position.written
        for step in (section, *error.path):
            if isinstance(written, Map) and step in written:
                place = written.at(step)
            written = dig(written, [step])
        name = ".".join(map(str, error.path))
        noun = "property" if section == "properties" else section
        located = TemplateError(
            place, f"{noun} {name!r} {error}" if name else f"its {section} {error}"
        )
        return located.about(f"{self.path} ({self.label})", self.position.through)

    @contextmanager
    def _blaming(self, section: str = "properties") -> Iterator[None]:
        try:
            yield
        except (PropertyError, PropertyErrors) as error:
            errors = error.errors if isinstance(error, PropertyErrors) else [error]
            raise Invalid([self._located(each, section) for each in errors]) from None


class Faulty(TemplateNode):
    """It stands in for a resource of a type that is not known, so that the rest can be checked."""

    def _takes(self, term: str) -> bool:
        return True
