"""From a stack's spec to its wanted entries. It reads nothing and writes nothing."""

import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from stoker.base.errors import BadInput, suggestion
from stoker.base.values import UNKNOWN, Json, NotKnownYet, Unknown
from stoker.drivers.registry import TYPES
from stoker.engine.model.plan import DesiredResource, Fact, Plan, in_order
from stoker.hot.bundle import Bundle
from stoker.hot.environment import Registry, is_template
from stoker.hot.findings import TemplateError, TooMuch
from stoker.hot.template import Template
from stoker.schema.limits import DEEPEST_VALUE
from stoker.stacks.container_types import GROUPS
from stoker.stacks.leaves import ExternalLeaf, Leaf
from stoker.stacks.nesting import Nested
from stoker.stacks.nodes import Faulty, Position, Stack, TemplateNode
from stoker.stacks.scope import Scope
from stoker.stacks.spec import Membership, StackInputs


@dataclass(frozen=True)
class StackPlan:
    stack: Stack
    root: Scope

    @property
    def plan(self) -> Plan:
        return self.stack.plan

    def outputs(self) -> tuple[Json, dict[str, TemplateError]]:
        """The outputs as far as the plan knows by now, and the error of each that fails."""
        values: Json = dict.fromkeys(self.root.template.outputs)
        errors = {}
        self.stack.outputs.clear()
        for name in values:
            try:
                values[name] = self.root.output(name)
            except TemplateError as error:
                errors[name] = error
        return values, errors


def _make_node(type_name: str, position: Position) -> TemplateNode:
    stack = position.stack
    stack.resources += 1
    stack.budget.add_resource()
    if stack.resources > stack.spec.most_resources:
        message = f"the stack would have more than {stack.spec.most_resources} resources"
        stack.findings.error(TooMuch(position.written.place, message))
    if position.path.count("/") > DEEPEST_VALUE:  # Each level takes some of Python's stack.
        message = f"groups and templates are nested more than {DEEPEST_VALUE} deep"
        stack.findings.error(TooMuch(position.written.place, message))
    node: TemplateNode = Faulty(position, type_name, "")
    with stack.findings.noting(position.path, position.through):
        node = _of_type(type_name, position) if type_name else node
    stack.nodes[position.path] = node
    return node


def _check_facade(position: Position, type_name: str, template: Template) -> None:
    """A template that one resource has in place of its type's usual one has to fit its users."""
    usual, _ = Registry(position.registry.types, {}).resolve(type_name, "", position.file)
    if usual == template.file or not is_template(usual):
        return
    if not (facade := position.stack.bundle.template(usual, position.through)):
        return
    required = {name for name, each in facade.parameters.items() if each.default is None}
    for noun, lacking in (
        ("parameter", required - template.parameters.keys()),
        ("output", facade.outputs.keys() - template.outputs.keys()),
    ):
        for name in sorted(lacking):
            message = f"{template.file} stands in for {usual}, but lacks its {noun} {name!r}"
            raise position.error("type", message)


def _of_type(type_name: str, position: Position) -> TemplateNode:
    target, registry = position.registry.resolve(
        type_name, position.path.rpartition("/")[2], position.file
    )
    if is_template(target):
        if not (
            template := position.stack.bundle.template(
                target, (*position.through, position.written.at("type"))
            )
        ):
            return Faulty(position, type_name, target)
        nested = Nested(position, type_name, target, registry)
        nested.template = template
        _check_facade(position, type_name, template)
        return nested
    if target in GROUPS:
        return GROUPS[target](position, type_name, target, registry)
    if target not in TYPES:
        hint = suggestion(target, [*TYPES, *GROUPS, *position.registry.types], cutoff=0.87)
        raise position.error("type", f"unknown or unsupported type {target!r}{hint}")
    if TYPES[target].needs_signals:
        position.stack.signal_users.append(position.path)
    external_id = position.given("external_id", False)
    if isinstance(external_id, Unknown) and position.stack.unset_parameters:
        return Faulty(position, type_name, target)
    return (ExternalLeaf if external_id else Leaf)(position, type_name, target)


def plan_stack(
    spec: StackInputs,
    name: str,
    stack_id: str,
    project_id: str,
    membership: Membership | None = None,
    *,
    is_partial: bool = False,
) -> StackPlan:
    """It raises all that is wrong at once."""
    membership = membership or Membership()
    stack = Stack(name, stack_id, project_id, spec, membership, _make_node, is_partial)
    stack.bundle.note_secrets()
    # A group whose shape comes later must not forget meanwhile.
    stack.memory = {
        path: each for path, each in spec.groups.items() if path in stack.membership.members
    }
    if not (template := stack.bundle.template(stack.bundle.root)):
        stack.findings.check()
    assert template
    planned = StackPlan(stack, Scope(stack, template, lambda final: stack.bundle.parameters))
    desired_resources = planned.root.expand()
    stack.findings.check()
    stack.plan.desired_resources = stack.admit(desired_resources)

    def outputs() -> tuple[Json, dict[str, str]]:
        values, errors = planned.outputs()
        return values, {name: str(error) for name, error in errors.items()}

    stack.plan.outputs = outputs
    return planned


def check_name(name: str, noun: str = "stack") -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,254}", name):
        raise BadInput(
            f"{name!r} cannot be a {noun}'s name: start with a letter, then use letters, digits, "
            "'_', '.' and '-'"
        )


def validate(bundle: Bundle, name: str, *, is_partial: bool = False) -> StackPlan:
    """Check all that needs no cloud, including what follows from plain values.

    With `is_partial`, parameters may lack values, and what depends on those is not checked.
    """
    check_name(name)
    inputs, stack_id = StackInputs(bundle, signal_url=""), str(uuid.UUID(int=0))
    planned = plan_stack(inputs, name, stack_id, "0" * 32, is_partial=is_partial)
    findings, facts = bundle.findings, planned.plan.facts

    def settle(
        desired: DesiredResource, unfold: Callable[[], list[DesiredResource]] | None
    ) -> None:
        facts[desired.path] = Fact(UNKNOWN, UNKNOWN)
        with findings.noting(), suppress(NotKnownYet):
            for inner in in_order(unfold()) if unfold else ():
                settle(inner, inner.unfold)
            fields = desired.fields()
            if desired.kind == "record":
                facts[desired.path] = Fact("", fields)

    for desired in in_order(planned.plan.desired_resources):
        settle(desired, desired.unfold)
    findings.check()
    with suppress(NotKnownYet):
        for error in planned.outputs()[1].values():
            findings.warn(error)
    return planned
