"""The functions that HOT's first versions took over from CloudFormation."""

import re
from collections import defaultdict
from typing import Any

from stoker.hot.functions import text
from stoker.schema import coerce


def select(argument: Any) -> Any:
    """What is not there is an empty string."""
    index, choices = argument
    match coerce.structure(choices) if isinstance(choices, str) else choices, index:
        case "" | None, _:
            return ""
        case dict(choices), str():
            return choices.get(index, "")
        case list(choices), _:
            try:
                return choices[int(index)]
            except IndexError:
                return ""
            except ValueError:
                pass
    raise TypeError


def split(argument: Any) -> Any:
    if not all(isinstance(part, str) for part in argument):
        raise TypeError
    return text.split(argument)


def replace(argument: Any) -> str:
    params, template = argument
    return text.replace({"template": template, "params": params}, structures=False)


def as_it_is(argument: Any) -> str:
    """Heat does not encode it: user data is encoded on its way to Nova."""
    if not isinstance(argument, str):
        raise TypeError
    return argument


def members_to_map(argument: Any) -> dict[str, str]:
    key, value, lines = argument
    if not isinstance(lines, list) or not all(isinstance(x, str) for x in (key, value, *lines)):
        raise TypeError
    members: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for line in lines:
        if "=" not in line:
            raise ValueError("each item must be like .member.0.Name=text")
        if match := re.fullmatch(r"\.member\.(\d+)\.([^=]*)=(.*)", line, re.DOTALL):
            members[int(match[1])][match[2]] = match[3]
    whole = (each for _, each in sorted(members.items()) if key in each and value in each)
    return {each[key]: each[value] for each in whole}


def find(argument: Any) -> Any:
    """The template's `Mappings` come first in its argument."""
    found, *keys = argument
    for key in keys:
        if not isinstance(found, dict) or str(key) not in (
            named := {str(k): v for k, v in found.items()}
        ):
            raise ValueError(f"the mappings have no {key!r} there")
        found = named[str(key)]
    return found
