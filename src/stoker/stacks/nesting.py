"""Resources that hold others: groups, and templates with their own parameters."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

from stoker.engine.plan import Want
from stoker.errors import suggestion
from stoker.hot import coerce
from stoker.hot.bundle import is_template
from stoker.hot.evaluate import Evaluator, dig
from stoker.hot.source import Map, TemplateError
from stoker.hot.template import Resource, Template
from stoker.stacks.nodes import Leaf, Node, Spot, Stack
from stoker.stacks.schema import (
    Prop,
    PropertyError,
    Schema,
    mapping,
    shaping,
    translate,
)
from stoker.stacks.types import TYPES
from stoker.values import UNKNOWN, Json, is_known, leaves, map_leaves

GROUP = "OS::Heat::ResourceGroup"
MOST_RESOURCES = 50_000
DEEPEST_NESTING = 10
_EMPTY = {"string": "", "number": 0, "boolean": False, "comma_delimited_list": [], "json": {}}


def make_node(type_name: str, spot: Spot) -> Node:
    stack, place = spot.stack, spot.written.at("type")
    stack.resources += 1
    if stack.resources > MOST_RESOURCES:
        raise TemplateError(place, f"the stack would have more than {MOST_RESOURCES} resources")
    target = stack.bundle.resolve_type(type_name, spot.file)
    if is_template(target):
        if target not in stack.bundle.files:
            raise TemplateError(place, f"{spot.path}: a template's name cannot be computed")
        return Nested(spot, type_name, target)
    if target == GROUP:
        return Group(spot, type_name, target)
    if target not in TYPES:
        hint = suggestion(target, [*TYPES, GROUP])
        raise TemplateError(place, f"{spot.path}: unknown or unsupported type {target!r}{hint}")
    return Leaf(spot, type_name, target)


class Container(Node):
    """A resource with others under it."""

    members: dict[str, Node] | None = None  # Until its shape is known.

    def _check_member(self, name: str, written: Any, file: str, depth: int) -> None:
        if isinstance(written, Map) and isinstance(written.get("type"), str):
            spot = Spot(self.stack, f"{self.path}/{name}", file, written, lambda _: UNKNOWN, depth)
            make_node(written["type"], spot).check_spelling()

    def _member_path(self, path: Sequence[Any]) -> tuple[Node, list[Any]] | None:
        """Reads Heat's `resource.NAME` and `resource.NAME.ATTRIBUTE`."""
        if not (path and str(path[0]).startswith("resource.") and self.members is not None):
            return None
        _, name, *more = path[0].split(".", 2)
        if name not in self.members:
            raise ValueError(f"{self.path} has no member {name!r}")
        return self.members[name], [*more, *path[1:]]

    def attribute(self, path: Sequence[Any]) -> Any:
        if self.members is None:
            return UNKNOWN
        if found := self._member_path(path):
            member, rest = found
            return member.attribute(rest) if rest else member.reference(final=True)
        return self._own_attribute(self.members, path)

    def _own_attribute(self, members: dict[str, Node], path: Sequence[Any]) -> Any:
        raise NotImplementedError


_MEMBER: Schema = {"type": Prop(required=True), "properties": Prop(mapping), "metadata": None}
_GROUP: Schema = {
    "count": Prop(coerce.integer, default=1, bounds=(0, MOST_RESOURCES)),
    "index_var": Prop(default="%index%"),
    "resource_def": Prop(keys=_MEMBER, required=True),
    "removal_policies": None,
    "removal_policies_mode": None,
}


class Group(Container):
    def _settings(self, final: bool) -> Json:
        with self._blaming_properties():
            return translate(_GROUP, shaping(self.spot.properties(final)))

    def _shape(self, *, final: bool) -> list[Want]:
        settings = cache(self._settings)
        known = settings(final)
        type_name = shaping(shaping(known["resource_def"])["type"])
        placeholder = shaping(known["index_var"])
        written = dig(self.spot.written, ["properties", "resource_def"])

        def properties(index: str, as_final: bool) -> Any:
            given = settings(final or as_final)["resource_def"].get("properties", {})
            return map_leaves(
                given, lambda x: x.replace(placeholder, index) if isinstance(x, str) else x
            )

        def member(index: str) -> Node:
            spot = Spot(
                self.stack,
                f"{self.path}/{index}",
                self.spot.file,
                written if isinstance(written, Map) else self.spot.written,
                partial(properties, index),
                self.spot.depth,
                self.spot.retain,
                self.spot.after,
            )
            return make_node(type_name, spot)

        members = {name: member(name) for name in map(str, range(shaping(known["count"])))}
        wants = [want for node in members.values() for want in node.expand()]
        self.members = members
        if not members:
            self.check_spelling()
        return self._gate(wants)

    def check_spelling(self) -> None:
        written = dig(self.spot.written, ["properties", "resource_def"])
        self._check_member("0", written, self.spot.file, self.spot.depth)

    def check_attribute(self, path: Sequence[Any]) -> None:
        if found := self._member_path(path):
            found[0].check_attribute(found[1])
        elif self.members and path and path[0] not in ("refs", "refs_map"):
            self.members["0"].check_attribute(path[1:] if path[0] == "attributes" else path)

    def _own_attribute(self, members: dict[str, Node], path: Sequence[Any]) -> Any:
        match path:
            case []:
                return {name: self.attribute([name]) for name in ("refs", "refs_map")}
            case ["refs", *rest]:
                return dig([node.reference(final=True) for node in members.values()], rest)
            case ["refs_map", *rest]:
                return dig(
                    {name: node.reference(final=True) for name, node in members.items()}, rest
                )
            case ["attributes", *rest]:
                return {name: node.attribute(rest) for name, node in members.items()}
        return [node.attribute(path) for node in members.values()]


class Nested(Container):
    _scope: "Scope"

    @property
    def _template(self) -> Template:
        return self.stack.bundle.template(self.target)

    def _arguments(self, final: bool) -> Json:
        given, declared = shaping(self.spot.properties(final)), self._template.parameters
        defaults = self.stack.bundle.parameter_defaults
        arguments = {}
        with self._blaming_properties():
            for name in given.keys() - declared.keys():
                raise PropertyError([name], f"is unknown{suggestion(name, declared)}")
            for name, parameter in declared.items():
                has_default = parameter.default is not None or name in defaults
                if given.get(name) is not None:
                    arguments[name] = given[name]
                elif name in given and not has_default:
                    arguments[name] = _EMPTY[parameter.type]
                elif not has_default:
                    raise PropertyError([name], "is required")
        return arguments

    def _shape(self, *, final: bool) -> list[Want]:
        if self.spot.depth >= DEEPEST_NESTING:
            message = f"templates are nested more than {DEEPEST_NESTING} deep, at {self.path}"
            raise TemplateError(self.spot.written.at("type"), message)
        scope = Scope(self.stack, self._template, lambda f: self._arguments(final or f), self)
        wants = scope.expand()
        self._scope, self.members = scope, scope.nodes
        return self._gate(wants)

    def check_spelling(self) -> None:
        # Past the limit, a template that uses itself under a condition may yet stop in time.
        if self.spot.depth < DEEPEST_NESTING:
            for name, resource in self._template.resources.items():
                self._check_member(name, resource.body, self.target, self.spot.depth + 1)

    def reference(self, *, final: bool) -> Any:
        if final and "OS::stack_id" in self._template.outputs:
            return self.attribute(["OS::stack_id"])
        return super().reference(final=final)

    def check_attribute(self, path: Sequence[Any]) -> None:
        if found := self._member_path(path):
            found[0].check_attribute(found[1])
        elif path and not str(path[0]).startswith("resource."):
            if path[0] not in (known := list(self._template.outputs)):
                raise self._refuse_attribute(path[0], known)

    def _own_attribute(self, members: dict[str, Node], path: Sequence[Any]) -> Any:
        self.check_attribute(path)
        return dig(self._scope.output(path[0]), path[1:]) if path else self._scope.outputs()


class Scope:
    """One use of a template, with its own parameters."""

    def __init__(
        self,
        stack: Stack,
        template: Template,
        arguments: Callable[[bool], Json],
        parent: Node | None = None,
    ) -> None:
        self.stack = stack
        self.template = template
        self.nodes: dict[str, Node] = {}
        self.parameters = cache(self._parameters)
        self.output = cache(self._output)
        self._arguments = arguments
        self._parent = parent
        self._draft_view = _View(self, final=False)
        self._draft = Evaluator(template, self._draft_view)
        self._final = Evaluator(template, _View(self, final=True))

    def _parameters(self, final: bool) -> Json:
        stack, parent = self.stack, self._parent
        given = stack.bundle.parameter_defaults | self._arguments(final)
        values = {
            "OS::stack_name": "-".join([stack.name, *(parent.path.split("/") if parent else ())]),
            "OS::stack_id": parent.own_id if parent else stack.id,
            "OS::project_id": stack.project_id,
        }
        for name, parameter in self.template.parameters.items():
            value = parameter.default if given.get(name) is None else given[name]
            if value is None:
                message = f"parameter {name!r} has no value: pass --parameter {name}=VALUE"
                raise TemplateError(parameter.place, message)
            values[name] = parameter.accept(value)
            if parameter.hidden:
                stack.plan.secrets.update(str(x) for x in leaves(values[name]) if is_known(x))
        return values

    def expand(self) -> list[Want]:
        self.parameters(False)
        resources = [
            resource
            for resource in self.template.resources.values()
            if self._draft.holds(resource.condition, resource.body.at("condition"))
        ]
        self.nodes = {resource.name: self._node(resource) for resource in resources}
        needs, uses = {}, []
        used: list[tuple[str, Sequence[Any]]]
        for resource in resources:
            self._draft_view.uses = used = []
            self.nodes[resource.name].spot.properties(False)
            needs[resource.name] = [*self._depends_on(resource), *(name for name, _ in used)]
            uses += [(resource.body.place, use) for use in used]
        for output in self.template.outputs.values():
            self._draft_view.uses = used = []
            if self._draft.holds(output.condition, output.place):
                self._draft.value(output.value)
            uses += [(output.place, use) for use in used]
        wants = []
        for name in self._in_order(needs):
            spot = self.nodes[name].spot
            exits = (path for other in needs[name] for path in self.nodes[other].exits)
            spot.after = list(dict.fromkeys([*spot.after, *exits]))
            wants += self.nodes[name].expand()
        for place, (name, path) in uses:
            try:
                self.nodes[name].check_attribute(path)
            except ValueError as error:
                raise TemplateError(place, f"get_attr: {error}") from None
        return wants

    def _node(self, resource: Resource) -> Node:
        parent = self._parent.spot if self._parent else None
        policy = self._draft.value(resource.deletion_policy) or "Delete"
        if shaping(policy) not in ("Delete", "delete", "Retain", "retain"):
            message = f"{resource.name}: the supported deletion policies are Delete and Retain"
            raise TemplateError(resource.body.at("deletion_policy"), message)
        draft = cache(lambda: self._draft.value(resource.properties) or {})
        spot = Spot(
            self.stack,
            f"{parent.path}/{resource.name}" if parent else resource.name,
            self.template.file,
            resource.body,
            lambda final: (self._final.value(resource.properties) or {}) if final else draft(),
            parent.depth + 1 if parent else 0,
            policy.lower() == "retain" or bool(parent and parent.retain),
            # As in Heat, nothing in a nested template starts before all that it was given.
            parent.after if parent else [],
        )
        return make_node(resource.type, spot)

    def _depends_on(self, resource: Resource) -> list[str]:
        try:
            return [name for name in resource.depends_on if self.node(name)]
        except ValueError as error:
            raise TemplateError(resource.body.at("depends_on"), f"depends_on: {error}") from None

    def _in_order(self, needs: dict[str, list[str]]) -> list[str]:
        try:
            return list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            place = self.template.resources[cycle[0]].body.place
            message = f"these resources form a dependency cycle: {' -> '.join(cycle)}"
            raise TemplateError(place, message) from None

    def node(self, name: str) -> Node | None:
        """None for a resource whose condition is false."""
        if name not in self.template.resources:
            hint = suggestion(name, self.template.resources)
            raise ValueError(f"there is no resource {name!r}{hint}")
        return self.nodes.get(name)

    def _output(self, name: str) -> Any:
        output = self.template.outputs[name]
        holds = self._draft.holds(output.condition, output.place)
        return self._final.value(output.value) if holds else None

    def outputs(self) -> Json:
        return {name: self.output(name) for name in self.template.outputs}


class _View:
    """What the expressions of a scope see."""

    def __init__(self, scope: Scope, *, final: bool) -> None:
        self._scope = scope
        self._final = final
        self.uses: list[tuple[str, Sequence[Any]]] = []  # Resources, and attributes of them.

    def parameter(self, name: str) -> Any:
        values = self._scope.parameters(self._final)
        if name not in values:
            raise ValueError(f"there is no parameter {name!r}{suggestion(name, values)}")
        return values[name]

    def reference(self, resource: str) -> Any:
        node = self._use(resource, [])
        return node and node.reference(final=self._final)

    def attribute(self, resource: str, path: Sequence[Any]) -> Any:
        node = self._use(resource, path)
        return node and (node.attribute(path) if self._final else UNKNOWN)

    def file(self, name: str) -> str:
        if name not in self._scope.stack.bundle.files:
            raise ValueError("a file cannot be read here")
        return self._scope.stack.bundle.files[name]

    def _use(self, resource: str, path: Sequence[Any]) -> Node | None:
        node = self._scope.node(resource)
        if node and not self._final:
            self.uses.append((resource, path))
        return node
