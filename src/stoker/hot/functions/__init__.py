"""The intrinsic functions that only compute, and which of them each version of HOT has."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from stoker.hot.functions import cloudformation, query, structures, text
from stoker.hot.versions import ICEHOUSE, JUNO, KILO, LIBERTY, MITAKA, NEWTON, OCATA, PIKE


@dataclass(frozen=True)
class Function:
    """`compute` gets its argument evaluated. It raises `TypeError` if that is not as `usage` says,
    and `ValueError` with any other objection.
    """

    name: str
    since: str
    compute: Callable[[Any], Any]
    usage: str
    # How the argument must be written, whatever its parts come to: so many items, or these keys.
    shape: range | tuple[str, ...] | None = None
    until: str = "9"
    takes_holes: bool = False  # It can pass unknown values along.
    disguises: bool = False  # A secret that goes in cannot be recognised in what comes out.
    edits: str | int | None = None  # The part of its argument in which it replaces placeholders.

    def fits(self, written: Any) -> bool:
        if isinstance(self.shape, range):
            return isinstance(written, list) and len(written) in self.shape
        return not self.shape or (isinstance(written, dict) and written.keys() >= set(self.shape))


def _items(count: int) -> range:
    return range(count, count + 1)


def _replace(name: str, since: str, **rules: bool) -> Function:
    usage, shape = "{template: text, params: mapping}", ("template", "params")
    return Function(name, since, partial(text.replace, **rules), usage, shape, edits="template")


def _repeat(since: str, **rules: bool) -> Function:
    usage, shape = "{for_each: mapping of lists, template: value}", ("for_each", "template")
    compute = partial(structures.repeat, **rules)
    return Function("repeat", since, compute, usage, shape, takes_holes=True, edits="template")


_PAIR = _items(2)
# Of several with one name, the last that a version has is the one that it gets.
_FUNCTIONS = (
    Function("list_join", ICEHOUSE, text.join_one, "[delimiter, list of strings]", _PAIR),
    Function("list_join", LIBERTY, text.join_many, "[delimiter, list, ...]", range(2, 10**9)),
    _replace("str_replace", ICEHOUSE, structures=False),
    _replace("str_replace", LIBERTY),
    _replace("str_replace_strict", OCATA, all_used=True),
    _replace("str_replace_vstrict", PIKE, all_used=True, blanks=False),
    Function(
        "str_split",
        LIBERTY,
        text.split,
        "[delimiter, text] or [delimiter, text, index]",
        disguises=True,
    ),
    Function("digest", KILO, text.digest, "[algorithm, text]", disguises=True),
    Function("make_url", PIKE, text.make_url, "a mapping with the parts of a URL", disguises=True),
    _repeat(KILO, mappings=False, pairing=False),
    _repeat(NEWTON, pairing=False),
    _repeat(PIKE),
    Function("map_merge", MITAKA, structures.merge, "a list of mappings", takes_holes=True),
    Function(
        "map_replace", NEWTON, structures.replace, "[mapping, {keys: mapping, values: mapping}]"
    ),
    Function("filter", OCATA, structures.without, "[list of values, list]", _PAIR),
    Function("list_concat", PIKE, structures.concat, "a list of lists", takes_holes=True),
    Function("list_concat_unique", PIKE, structures.concat_unique, "a list of lists"),
    Function("contains", PIKE, structures.contains, "[value, list or text]", _PAIR),
    Function(
        "yaql",
        NEWTON,
        query.evaluate,
        "{expression: text, data: value}",
        ("expression",),
        disguises=True,
    ),
    Function(
        "Fn::Select",
        ICEHOUSE,
        cloudformation.select,
        "[index, list] or [key, mapping]",
        _PAIR,
        LIBERTY,
        disguises=True,
    ),
    Function("Fn::Join", ICEHOUSE, text.join_one, "[delimiter, list of strings]", _PAIR, JUNO),
    Function(
        "Fn::Split",
        ICEHOUSE,
        cloudformation.split,
        "[delimiter, text]",
        _PAIR,
        JUNO,
        disguises=True,
    ),
    Function(
        "Fn::Replace", ICEHOUSE, cloudformation.replace, "[mapping, text]", _PAIR, JUNO, edits=1
    ),
    Function("Fn::Base64", ICEHOUSE, cloudformation.as_it_is, "a string", None, JUNO),
    Function(
        "Fn::MemberListToMap",
        ICEHOUSE,
        cloudformation.members_to_map,
        "[name of the key, name of the value, list of strings]",
        _items(3),
        JUNO,
        disguises=True,
    ),
)
EQUALS = Function("equals", NEWTON, lambda pair: pair[0] == pair[1], "[value, value]", _PAIR)
_FIND = Function("Fn::FindInMap", "9", cloudformation.find, "[mapping's name, key, key]", _items(4))
CLOUDFORMATION = {each.name: each for each in (*_FUNCTIONS, _FIND) if each.name.startswith("Fn::")}
# The first version of each, and the first that no longer has it. The evaluator has the last few.
SPANS = {each.name: (each.since, each.until) for each in reversed(_FUNCTIONS)} | {
    **dict.fromkeys(
        ("get_param", "get_resource", "get_attr", "get_file", "resource_facade"), (ICEHOUSE, "9")
    ),
    **dict.fromkeys(("Ref", "Fn::GetAZs", "Fn::ResourceFacade"), (ICEHOUSE, JUNO)),
    "if": (NEWTON, "9"),
    _FIND.name: ("9", "9"),
}


@cache
def functions_of(version: str) -> dict[str, Function]:
    return {each.name: each for each in _FUNCTIONS if each.since <= version < each.until}
