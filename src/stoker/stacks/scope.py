"""One use of a template, with its own parameters: what its expressions see, and their order."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

from stoker.base.errors import suggestion
from stoker.base.values import UNKNOWN, Json, Named, NotKnownYet, Unknown
from stoker.drivers.registry import CONSTRAINT_KINDS
from stoker.engine.model.plan import DesiredResource
from stoker.hot.evaluate import Evaluator
from stoker.hot.findings import Malformed, Place, TemplateError, within_limits
from stoker.hot.source import Map
from stoker.hot.template import Resource, Template
from stoker.hot.versions import NEWTON
from stoker.stacks.containers import Container, NoSuchMember
from stoker.stacks.nodes import Position, Stack, TemplateNode

_EXPRESSIONS = ("properties", "metadata", "update_policy", "external_id")
_POLICIES = ("Delete", "Retain", "Snapshot")


def identity(stack_name: str, path: str, own_id: str) -> Json:
    """What the template at a path knows itself by."""
    name = "-".join([stack_name, *filter(None, path.split("/"))])
    return {"OS::stack_name": name, "OS::stack_id": own_id}


class Scope:
    def __init__(
        self,
        stack: Stack,
        template: Template,
        arguments: Callable[[bool], Json],
        parent: Container | None = None,
        through: tuple[Place, ...] = (),
        is_late: bool = False,
    ) -> None:
        """It is late if all that it was given is known, so that even its draft can have that."""
        self.stack = stack
        self.template = template
        self.parent = parent
        self.through = through
        self.is_late = is_late
        self.nodes: dict[str, TemplateNode] = {}
        self.parameters = cache(self._parameters)
        self._arguments = arguments
        self._prefix = f"{parent.path}/" if parent else ""
        self._draft, self._final = _View(self, final=False), _View(self, final=True)

    def _parameters(self, final: bool) -> Json:
        stack, parent = self.stack, self.parent
        given = stack.bundle.parameter_defaults | self._arguments(final)
        own = identity(stack.name, "", stack.id)
        if parent:
            own = identity(parent.origin.stack_name, parent.origin.path, parent.own_id)
        values = stack.spec.inherited(self._prefix, own) | {"OS::project_id": stack.project_id}
        for name, parameter in self.template.parameters.items():
            value = parameter.default if given.get(name) is None else given[name]
            if parameter.hidden:
                stack.findings.secrets.add(value)
            values[name] = UNKNOWN
            if value is None and stack.is_partial:
                stack.unset_parameters.add(name)
                continue
            with (self._final if final else self._draft).about(parent.path if parent else ""):
                if value is None:
                    message = f"parameter {name!r} has no value: pass --parameter {name}=VALUE"
                    raise TemplateError(parameter.place, message)
                with (
                    within_limits(parameter.place, f"parameter {name!r}"),
                    stack.budget.computing(),
                ):
                    values[name] = parameter.accept(value)
            if parameter.hidden:
                stack.findings.secrets.add(values[name])
            elif parameter.type != "string":
                stack.findings.secrets.add_pieces(values[name], value)
            for constraint, given_name in parameter.names(values[name]):
                named = Named(CONSTRAINT_KINDS[constraint], given_name)
                stack.plan.lookups.setdefault(named, f"{parameter.place}: parameter {name!r}")
        return values

    def expand(self) -> list[DesiredResource]:
        draft = self._draft
        self.parameters(False)
        for name in self.template.conditions:
            with draft.about(self._prefix[:-1]):
                draft.evaluator.check_condition(name)
        resources = [
            r
            for r in self.template.resources.values()
            if self._holds(r.body, self._prefix + r.name)
        ]
        self.nodes = {resource.name: self._node(resource) for resource in resources}
        needs = {}
        for resource in resources:
            start = len(draft.uses)
            for key in _EXPRESSIONS:
                self.nodes[resource.name].position.given(key, False)
            needs[resource.name] = [
                *self._depends_on(resource),
                *(use[0] for use in draft.uses[start:]),
            ]
        for name, output in self.template.outputs.items():
            if self._holds(output, subject := self._output_subject(name)):
                draft.is_in_output = True
                self._evaluate(output.get("value"), subject, False)
                draft.is_in_output = False
        desired_resources = []
        for name in self._in_order(needs):
            position = self.nodes[name].position
            exits = (path for other in needs[name] for path in self.nodes[other].exits)
            position.after = list(dict.fromkeys([*position.after, *exits]))
            desired_resources += self.nodes[name].expand()
        draft.check_uses()
        return desired_resources

    def _holds(self, body: Map, subject: str) -> bool:
        """One whose condition is faulty counts, so that it is checked too."""
        with self._draft.about(subject, body.at("condition")):
            return self._draft.evaluator.holds(body.get("condition"), body.at("condition"))
        return True

    def _evaluate(self, expression: Any, subject: str, final: bool) -> Any:
        view = self._final if final else self._draft
        if not isinstance(expression, dict | list):
            return expression
        with view.about(subject, getattr(expression, "place", None)):
            return view.evaluator.value(expression)
        return UNKNOWN

    def _node(self, resource: Resource) -> TemplateNode:
        parent, body, path = self.parent, resource.body, self._prefix + resource.name
        drafts: Json = {}

        def given(key: str, final: bool) -> Any:
            if final or key not in body:
                return self._evaluate(body.get(key), path, final)
            if key not in drafts:
                drafts[key] = self._evaluate(body[key], path, False)
            return drafts[key]

        registry = parent.registry if parent else self.stack.bundle.root_registry
        position = Position(
            self.stack, path, self.template.file, body, given, registry, self.through
        )
        with self._draft.about(path, body.at("deletion_policy")):
            position.policy = self._policy(
                self._evaluate(body.get("deletion_policy"), path, False), body
            )
        if parent:
            # As in Heat, nothing in a nested template starts before all that it was given.
            position.after = parent.position.after
            position.policy = "retain" if parent.position.policy == "retain" else position.policy
        return self.stack.make_node(resource.type, position)

    def _policy(self, given: Any, body: Map) -> str:
        if isinstance(given, Unknown):
            raise NotKnownYet
        spellings = [
            *_POLICIES,
            *map(str.lower, _POLICIES if self.template.version >= NEWTON else ()),
        ]
        if given is not None and given not in spellings:
            hint = suggestion(given, _POLICIES)
            message = f"deletion_policy must be one of {', '.join(_POLICIES)}{hint}"
            raise TemplateError(body.at("deletion_policy"), message)
        return str(given or "delete").lower()

    def _depends_on(self, resource: Resource) -> list[str]:
        found = []
        for name in resource.depends_on:
            with self._draft.about(self._prefix + resource.name):
                try:
                    found += [name] if self.node(name) else []
                except ValueError as error:
                    raise TemplateError(
                        resource.body.at("depends_on"), f"depends_on: {error}"
                    ) from None
        return found

    def _in_order(self, needs: dict[str, list[str]]) -> list[str]:
        while True:
            try:
                return list(TopologicalSorter(needs).static_order())
            except CycleError as error:
                cycle = error.args[1][::-1]
                place = self.template.resources[cycle[0]].body.place
                message = f"these resources form a dependency cycle: {' -> '.join(cycle)}"
                self.stack.findings.error(TemplateError(place, message).about("", self.through))
                for name in cycle:  # So that the rest can be checked.
                    needs[name] = []

    def node(self, name: str) -> TemplateNode | None:
        """None for a resource whose condition is false."""
        if name not in self.template.resources:
            raise ValueError(
                f"there is no resource {name!r}{suggestion(name, self.template.resources)}"
            )
        return self.nodes.get(name)

    def _output_subject(self, name: str) -> str:
        return f"output {name!r}" + (f" of {self.parent.path}" if self.parent else "")

    def output(self, name: str) -> Any:
        known, key = self.stack.outputs, (self._prefix, name)
        if key not in known:
            output, subject = self.template.outputs[name], self._output_subject(name)
            known[key] = (
                self._evaluate(output["value"], subject, True)
                if self._holds(output, subject)
                else None
            )
            with within_limits(output.place, subject):
                room = self.stack.budget.passed if self.parent else self.stack.budget.stored
                room.take(key, known[key])
        return known[key]


def _switched_off(resource: str) -> str:
    return f"the condition of resource {resource!r} is false, so it can be used only under an `if`"


class _View:
    """What the expressions of a scope see. A draft notes its errors, and a final value raises."""

    def __init__(self, scope: Scope, *, final: bool) -> None:
        self._scope = scope
        self._final = final
        self._findings = scope.stack.findings
        self._subject = ""
        self.secrets, self.budget = self._findings.secrets, scope.stack.budget
        self.evaluator = Evaluator(scope.template, self)
        self.is_in_output = False
        # Each resource that is used, with the check that can be made once it has its shape.
        self.uses: list[tuple[str, Callable[[], None]]] = []

    @contextmanager
    def about(self, subject: str, place: Place | None = None) -> Iterator[None]:
        outer, self._subject = self._subject, subject
        try:
            yield
        except TemplateError as error:
            self.report(error)
        except NotKnownYet:
            if self._final or self._scope.parent:
                raise
            # An earlier error or a missing parameter leaves unknown values too.
            if not (self._findings.has_errors or self.lacks_parameters or self.is_in_output):
                message = "a name, condition or policy cannot depend on a resource"
                self.report(TemplateError(place or Place(self._scope.template.file), message))
        finally:
            self._subject = outer

    @property
    def lacks_parameters(self) -> bool:
        return bool(self._scope.stack.unset_parameters) and not self._scope.parent

    def report(self, error: TemplateError) -> None:
        error.about(self._subject, self._scope.through)
        if self._final:
            raise error
        # As in Heat, a faulty output fails only itself and whatever uses its final value.
        is_fatal = isinstance(error, Malformed) and not self._scope.parent
        (self._findings.warn if self.is_in_output and not is_fatal else self._findings.error)(error)

    def warn(self, warning: TemplateError) -> None:
        self._findings.warn(warning.about(self._subject, self._scope.through))

    def parameter(self, name: str) -> Any:
        values = self._scope.parameters(self._final)
        if name not in values:
            raise ValueError(f"there is no parameter {name!r}{suggestion(name, values)}")
        return values[name]

    def reference(self, resource: str, place: Place) -> Any:
        return self._use(resource, [], place).reference(final=self._final)

    def attribute(self, resource: str, path: Sequence[Any], place: Place) -> Any:
        node = self._use(resource, path, place)
        return node.attribute(path) if self._final else UNKNOWN

    def file(self, name: str) -> Any:
        return self._scope.stack.bundle.files.get(name, UNKNOWN)  # If not, that has been noted.

    def facade(self, key: str) -> Any:
        if not (parent := self._scope.parent):
            if self._scope.stack.is_partial:
                return UNKNOWN
            raise ValueError("only a nested template stands for a resource")
        if key == "deletion_policy":
            return parent.position.policy.title()
        return parent.position.given(key, self._final or self._scope.is_late) or {}

    def zones(self) -> Any:
        zones = self._scope.stack.spec.zones
        return UNKNOWN if zones is None else zones

    def _use(self, resource: str, path: Sequence[Any], place: Place) -> TemplateNode:
        if not (node := self._scope.node(resource)):
            raise ValueError(_switched_off(resource))
        if not self._final:
            check = partial(self._check, node, path, place, self._subject, self.is_in_output)
            self.uses.append((resource, check))
        return node

    def _check(
        self,
        node: TemplateNode,
        path: Sequence[Any],
        place: Place,
        subject: str,
        is_in_output: bool,
    ) -> None:
        try:
            node.check_attribute(path)
        except ValueError as error:
            is_excused = is_in_output and isinstance(error, NoSuchMember)
            found = TemplateError(place, f"get_attr: {error}").about(subject, self._scope.through)
            (self._findings.warn if is_excused else self._findings.error)(found)

    def check_uses(self) -> None:
        for _, check in self.uses:
            check()
        self.uses = []
