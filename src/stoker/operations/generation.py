"""Writes a template for what nobody owns in a project, and checks it against the cloud."""

from dataclasses import dataclass

import yaml

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.engine.model.preview import Action
from stoker.engine.run.context import Context
from stoker.generator.objects import describe_project
from stoker.generator.writer import Writer
from stoker.hot.bundle import Bundle
from stoker.hot.files import Files
from stoker.purge.selection import Selectors
from stoker.stacks.proposal import STACKS, StackRequest, propose_request

VERSION = "2021-04-16"


@dataclass(frozen=True)
class GeneratedTemplate:
    text: str
    resources: list[Json]  # The name, type and object of each.
    warnings: list[str]


class _Dumper(yaml.SafeDumper):
    """Writes references on one line and scripts as blocks, as people do."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_dict(self, data: Json) -> yaml.MappingNode:  # type: ignore[override]
        is_short = len(data) == 1 and data.keys() <= {"get_resource", "get_attr", "import"}
        return self.represent_mapping("tag:yaml.org,2002:map", data, flow_style=is_short)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


_Dumper.add_representer(dict, _Dumper.represent_dict)
_Dumper.add_representer(str, _Dumper.represent_str)


def _dump(value: Json) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


async def generate(
    context: Context, selectors: Selectors, file_name: str, *, is_copy: bool
) -> GeneratedTemplate:
    objects, warnings = await describe_project(context, selectors, is_copy=is_copy)
    project = context.cloud.identity.project_name
    if not objects:
        raise BadInput(f"project {project} has nothing selected that no stack or cluster owns")
    writer = Writer(objects, context.directory(context.cloud), is_copy=is_copy)
    resources = await writer.resources()
    about = f"Builds objects like those of project {project}, without their data."
    head = {
        "heat_template_version": VERSION,
        "description": about if is_copy else f"The objects of project {project}.",
    }
    blocks = (_dump({"resources": {name: body}}) for name, body in resources.items())
    body = "\n".join(block.removeprefix("resources:\n") for block in blocks)
    text = f"{_dump(head)}\nresources:\n{body}"
    warnings += writer.warnings
    if not (is_copy or selectors.marked):
        warnings += await _differences(context, file_name, text)
    rows = [
        {"path": name, "type": body["type"], "id": writer.id_of(name)}
        for name, body in resources.items()
    ]
    return GeneratedTemplate(text, rows, warnings)


async def _differences(context: Context, file_name: str, text: str) -> list[str]:
    """What an apply would do besides importing. It is nothing, unless a type falls short."""
    try:
        request = StackRequest(
            "generated", Bundle.read(file_name, [], {}, Files({file_name: text}))
        )
        owner = STACKS.new(context, request.name)
        preview = (await propose_request(context, owner, request, wait_for_cloud=True)).preview
    except BadInput as error:
        return [f"it needs editing before it can be applied: {error}"]
    return [
        f"{each.path}: applying it would change {', '.join(d.name for d in each.differences)}"
        if each.action is Action.IMPORT
        else f"{each.path}: applying it would {each.action} a {each.kind}"
        for each in preview.changes
        if each.differences or each.action is not Action.IMPORT
    ]
