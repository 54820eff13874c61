"""A resource that is a template of its own."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from stoker.base.errors import BadInput, suggestion
from stoker.base.values import UNKNOWN, Json, NotKnownYet, is_known, shaping
from stoker.engine.model.plan import DesiredResource
from stoker.hot.evaluate import dig
from stoker.hot.findings import Place, TooMuch
from stoker.hot.template import Template
from stoker.schema.coerce import describe
from stoker.schema.limits import DEEPEST_NESTING
from stoker.schema.properties import TEXT, PropertyError, PropertyErrors, mapping, misnamed
from stoker.stacks.containers import Container, NoSuchMember
from stoker.stacks.nodes import TemplateNode
from stoker.stacks.scope import Scope, identity

# What Heat makes of a null, even for a parameter that has a default.
_EMPTY = {"string": "", "number": 0, "boolean": False, "comma_delimited_list": [], "json": {}}


def _as_heat_passes_it(items: list[Any]) -> str:
    """As text, so an item with a comma becomes two, and mappings become `.member.` lines."""
    return ",".join(
        ",".join(f".member.{index}.{key}={value}" for key, value in item.items())
        if isinstance(item, dict)
        else str("" if item is None else item)
        for index, item in enumerate(items)
    )


class Nested(Container):
    template: Template
    scope: Scope

    @property
    def _through(self) -> tuple[Place, ...]:
        return (*self.position.through, self.position.written.at("type"))

    def _takes(self, term: str) -> bool:
        return term == "update_policy"  # The template can read it, with `resource_facade`.

    def _arguments(self, final: bool) -> Json:
        given, declared = mapping(shaping(self._properties(final))), self.template.parameters
        self._count(self.stack.budget.passed, "properties", given)
        defaults = self.stack.bundle.parameter_defaults
        unknown = misnamed(dict.fromkeys(declared, TEXT), given)
        arguments, faulty = {}, []
        for name, parameter in declared.items():
            has_default = parameter.default is not None or name in defaults
            if (value := given.get(name)) is not None:
                if parameter.type == "string" and isinstance(value, dict | list):
                    faulty.append(PropertyError([name], f"must be a string, not {describe(value)}"))
                is_list = parameter.type == "comma_delimited_list" and isinstance(value, list)
                arguments[name] = (
                    _as_heat_passes_it(value) if is_list and is_known(value) else value
                )
            elif name in given and not (has_default and self.position.skips_nulls):
                arguments[name] = _EMPTY.get(parameter.type, UNKNOWN)
            elif not has_default:
                arguments[name] = UNKNOWN
                if not any(suggestion(error.path[-1], [name]) for error in unknown):
                    faulty.append(PropertyError([name], "is required"))
        if unknown or faulty:
            with self.stack.findings.noting(), self._blaming():
                raise PropertyErrors([*unknown, *faulty])
            if final:
                self.stack.findings.check()
        return arguments

    def _shape(self, *, final: bool) -> list[DesiredResource]:
        if len(self.position.through) >= DEEPEST_NESTING:
            message = f"templates are nested more than {DEEPEST_NESTING} deep"
            raise TooMuch(self.position.written.at("type"), message)
        scope = Scope(
            self.stack,
            self.template,
            lambda f: self._arguments(final or f),
            self,
            self._through,
            final,
        )
        desired_resources = scope.expand()
        self.scope, self.members = scope, scope.nodes
        return self._gate(desired_resources, self._digest)

    def _digest(self) -> Json:
        """New parameters make it count as updated, even if none of its resources change."""
        with suppress(BadInput, NotKnownYet):
            if is_known(given := self._properties(True)):
                text = json.dumps(given, sort_keys=True, default=repr)
                return {"parameters": self.stack.spec.signature(f"//{text}")[:16]}
        return {}

    def check_spelling(self) -> None:
        with self.stack.findings.noting():
            self._check_names(dict.fromkeys(self.template.parameters, TEXT))
        # A template that uses itself under a condition may yet stop in time.
        if self.target not in {place.file for place in self._through}:
            for name, resource in self.template.resources.items():
                self._check_member(
                    name, resource.type or None, resource.body, self.target, self._through
                )

    def reference(self, *, final: bool) -> Any:
        if final and "OS::stack_id" in self.template.outputs:
            return self.attribute(["OS::stack_id"])
        if not (final and self.stack.spec.has_arns):
            return super().reference(final=final)
        own = identity(self.origin.stack_name, self.origin.path, self.own_id)
        name = self.stack.spec.inherited(f"{self.path}/", own)["OS::stack_name"]
        arn = f"arn:openstack:heat::{self.stack.project_id}:stacks/{name}/{self.own_id}"
        self.stack.by_reference[arn] = self
        return arn

    def _check_own_attribute(self, path: Sequence[Any]) -> None:
        if path[0] not in (*self.template.outputs, "show"):
            raise NoSuchMember(str(self._refuse_attribute(path[0], list(self.template.outputs))))

    def _own_attribute(self, members: dict[str, TemplateNode], path: Sequence[Any]) -> Any:
        if not path:
            return {name: self.scope.output(name) for name in self.template.outputs}
        return (
            dig(self.scope.output(path[0]), path[1:]) if path[0] in self.template.outputs else None
        )
