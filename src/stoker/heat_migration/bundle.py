"""The template, files and parameters of a Heat stack, as a bundle."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from stoker.cloud.client import Cloud
from stoker.cloud.service import Call
from stoker.heat_migration.tree import MASKED, HeatStack
from stoker.hot.bundle import Bundle
from stoker.hot.files import Files
from stoker.services.heat.dialect import HEAT

TEMPLATE, ENVIRONMENT = "heat-template.json", "heat-environment.json"
_SECTIONS = ("parameters", "parameter_defaults")


async def bundle_of(
    cloud: Cloud,
    stack: HeatStack,
    given: Mapping[str, str],
    ask: Callable[[list[str]], Mapping[str, str]],
) -> Bundle:
    """`ask` gives the values of the hidden parameters that Heat has masked."""
    files = await cloud.get(Call(HEAT, "GET", f"{stack.address}/files"))
    sections: dict[str, Any] = {name: dict(stack.environment.get(name) or {}) for name in _SECTIONS}
    masked = {k for values in sections.values() for k, value in values.items() if value == MASKED}
    given = {**given, **(ask(sorted(masked - given.keys())) if masked - given.keys() else {})}
    for values in sections.values():
        values |= {name: given[name] for name in masked & values.keys()}
    environment = sections | {"resource_registry": stack.environment.get("resource_registry") or {}}
    texts = {
        name.removeprefix("file://"): text if isinstance(text, str) else json.dumps(text)
        for name, text in files.items()
    }
    for name, content in ((TEMPLATE, stack.template), (ENVIRONMENT, environment)):
        texts[name] = json.dumps(content, indent=1, ensure_ascii=False)
    others = {name: value for name, value in given.items() if name not in masked}
    return Bundle.read(TEMPLATE, [ENVIRONMENT], others, Files(texts))
