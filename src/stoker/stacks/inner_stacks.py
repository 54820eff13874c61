"""Resources that take a whole template as a property. Each is run as a nested template."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from stoker.base.values import Json, shaping
from stoker.engine.model.plan import DesiredResource
from stoker.hot.environment import beside
from stoker.hot.evaluate import dig
from stoker.schema import coerce
from stoker.schema.properties import Prop, Schema, Unsupported, mapping, translate
from stoker.stacks.nesting import Nested
from stoker.stacks.nodes import TemplateNode
from stoker.stacks.scope import identity

_ELSEWHERE = Unsupported("a stack has one cloud and one project: apply a second stack there")
_TIMEOUT = Prop(coerce.integer, doc="It is ignored: the whole stack has one time-out.")
_PARAMETERS = Prop(mapping, api="parameters", default={}, doc="The template's parameters.")


class InnerStack(Nested):
    name: ClassVar[str] = "OS::Heat::Stack"
    doc: ClassVar[str] = "A template that is given as text, in the same region."
    aliases: ClassVar[tuple[str, ...]] = ()
    properties: ClassVar[Schema] = {
        "template": Prop(required=True, doc="The template's text, usually from `get_file`."),
        "parameters": _PARAMETERS,
        "timeout": _TIMEOUT,
        "context": Prop(
            keys={
                "region_name": Prop(names="own region", doc="It must be the stack's own."),
                **dict.fromkeys(("credential_secret_id", "ca_cert", "insecure"), _ELSEWHERE),
            },
            doc="Where it is created.",
        ),
    }
    update_policy: ClassVar[Schema] = {}
    attributes: ClassVar[tuple[str, ...]] = ("stack_name", "outputs")
    attribute_docs: ClassVar[Mapping[str, str]] = {
        "stack_name": "Its name as a stack.",
        "outputs": "Its template's outputs, by name.",
    }

    def _settings(self, final: bool) -> Json:
        with self._blaming():
            return translate(self.properties, shaping(super()._properties(final)))

    def _properties(self, final: bool) -> Any:
        return self._settings(final)["parameters"]

    def _file(self, settings: Json) -> str:
        return self.stack.bundle.add_inline(shaping(settings["template"]), self.position.file)

    def _shape(self, *, final: bool) -> list[DesiredResource]:
        settings = self._settings(final)
        if region := shaping(dig(settings, ["context", "region_name"])):
            self.stack.plan.lookups[region] = f"{self.position.written.place}: {self.path}"
        if not (template := self.stack.bundle.template(self._file(settings), self._through)):
            return self._gate([])
        self.template = template
        return super()._shape(final=final)

    def check_spelling(self) -> None:
        self._check_names(self.properties)

    def reference(self, *, final: bool) -> Any:
        return TemplateNode.reference(self, final=final)

    def _check_own_attribute(self, path: Sequence[Any]) -> None:
        if path[0] not in (*self.attributes, "show"):
            raise self._refuse_attribute(path[0], self.attributes)

    def _own_attribute(self, members: dict[str, TemplateNode], path: Sequence[Any]) -> Any:
        if path[:1] == ["outputs"]:
            return super()._own_attribute(members, path[1:])
        name = identity(self.origin.stack_name, self.origin.path, "")["OS::stack_name"]
        return dig({"stack_name": name, "outputs": super()._own_attribute(members, [])}, path)


class CloudFormationStack(InnerStack):
    name, doc = "AWS::CloudFormation::Stack", "A template at a URL."
    properties: ClassVar[Schema] = {
        "TemplateURL": Prop(required=True, doc="Its URL, which cannot be computed."),
        "Parameters": _PARAMETERS,
        "TimeoutInMinutes": _TIMEOUT,
    }
    attributes = ("Outputs.NAME",)
    attribute_docs = {"Outputs.NAME": "The template's output of that name."}

    def _file(self, settings: Json) -> str:
        return beside(self.position.file, shaping(settings["TemplateURL"]))

    def _check_own_attribute(self, path: Sequence[Any]) -> None:
        if not path[0].startswith("Outputs."):
            raise self._refuse_attribute(path[0], self.attributes)

    def _own_attribute(self, members: dict[str, TemplateNode], path: Sequence[Any]) -> Any:
        inner = [str(step).removeprefix("Outputs.") for step in path[:1]]
        return Nested._own_attribute(self, members, [*inner, *path[1:]])
