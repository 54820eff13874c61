"""Writes the manual's reference pages from the code. It takes no arguments."""

import inspect
import json
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import click

from stoker.base.values import OWN_PROJECT
from stoker.cli import main
from stoker.drivers.hot_type import ResourceType
from stoker.drivers.records import Generated
from stoker.drivers.registry import DRIVERS, TYPES
from stoker.operations.registry import CHILD_DRIVERS
from stoker.schema import coerce
from stoker.schema.formats import FORMATS
from stoker.schema.properties import Prop, Schema, Unsupported, anything, mapping, text_mapping
from stoker.services.senlin.policies import POLICIES
from stoker.services.senlin.profiles import PROFILES
from stoker.stacks.container_types import GROUPS

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by tools/reference.py. Change the code, then run `make docs`. -->"
INDEX = """\
A template can use these resource types. Any other type or property is refused by name.
[Templates](templates.md) says where a meaning differs from Heat's.

The last column of each table of properties says what changing that property does:

| A change | Meaning |
| --- | --- |
| In place | The object stays, with its id and its data. |
| Reboots | The same, but the server restarts. |
| Erases | The object keeps its id, but loses its data. `apply` asks first. |
| Replaces | A new object is made and the old one is deleted. `apply` asks first if that loses anything. |

Where the effect depends on the values, the column says so. `stoker stack plan`
tells you what one particular change does. Every type that makes a cloud object also has the
attribute `show`, which is the whole object."""  # noqa: E501
VALUE_NAMES: dict[object, str] = {
    coerce.integer: "integer",
    coerce.number: "number",
    coerce.boolean: "boolean",
    mapping: "mapping",
    text_mapping: "mapping",
    anything: "anything",
}
COMMON_FROM = 10  # An option that so many commands take is described only once.
DRIVER_BY_NAME = {driver.name: driver for driver in (*DRIVERS, *CHILD_DRIVERS)}


def code(words: Iterable[object]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def sentences(*parts: object) -> str:
    """Join the parts that are not empty, and end each with a full stop."""
    return " ".join(str(part).removesuffix(".") + "." for part in parts if part)


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    if not (rows := list(rows)):
        return ""
    lines = [heading, ["---"] * len(heading), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def page(title: str, blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, [f"# {title}", NOTICE, *blocks])) + "\n"


def link_to(heading: str, file: str = "") -> str:
    anchor = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
    return f"[{heading}]({file}#{anchor})"


def value_of(prop: Prop) -> str:
    if prop.items:
        return f"list of: {value_of(prop.items)}"
    if prop.choices:
        return code(prop.choices)
    if prop.names:
        return "own project" if prop.names == OWN_PROJECT else f"{prop.names}, by name or id"
    if isinstance(prop.read, partial):
        return FORMATS[prop.read.args[0]][0]
    name = "mapping" if prop.keys is not None else VALUE_NAMES.get(prop.read, "string")
    if not prop.bounds:
        return name
    low, high = prop.bounds
    return f"{name}, at least {low}" if high is None else f"{name}, {low} to {high}"


def flattened(schema: Schema, prefix: str = "") -> Iterator[tuple[str, Prop | Unsupported]]:
    """Yield every property with its path, such as `networks[].port`."""
    for name, prop in schema.items():
        yield prefix + name, prop
        if isinstance(prop, Prop) and (inner := (prop.items or prop).keys):
            yield from flattened(inner, f"{prefix}{name}[]." if prop.items else f"{prefix}{name}.")


def properties(schema: Schema, effect: Callable[[str, Prop], str] | None = None) -> Iterator[str]:
    rows, refused = [], []
    for path, prop in flattened(schema):
        if isinstance(prop, Unsupported):
            refused.append(f"- `{path}`: {prop.why}.")
            continue
        description = sentences(
            prop.required and "**Required**",
            prop.doc,
            prop.default not in (None, [], {}, [{}]) and f"Default: `{json.dumps(prop.default)}`",
            prop.old_name and f"Also called `{prop.old_name}`",
        )
        row = [f"`{path}`", value_of(prop), description]
        rows.append([*row, effect(path, prop)] if effect else row)
    yield table(["Property", "Value", "Description", *(["A change"] if effect else [])], rows)
    if refused:
        yield "\n".join(["Not supported:", "", *refused])


def effect_of_change(declared: ResourceType, path: str, prop: Prop) -> str:
    if prop.on_change:
        return prop.on_change[0].upper() + prop.on_change[1:]
    if "." in path:  # The row of the property that holds it tells.
        return ""
    driver = DRIVER_BY_NAME[declared.kind]
    fields = {prop.api or path, *(field for field, name in declared.words.items() if name == path)}
    if fields & set(driver.fixed) or driver.forcing is Generated.forcing:
        return "Replaces"
    if fields & set(driver.erasing):
        return "Erases"
    return "Reboots" if fields & set(driver.restarting) else "In place"


def attribute_doc(declared: ResourceType, name: str) -> str:
    if doc := declared.attribute_docs.get(name):
        return sentences(doc)
    source = declared.attributes[name]
    return f"The object's `{source}`." if isinstance(source, str) else ""


def resource_type(declared: ResourceType) -> Iterator[str]:
    yield f"## {declared.name}"
    yield sentences(
        declared.doc,
        declared.aliases and f"Also called {code(declared.aliases)}",
        declared.properties is None and "It takes any properties, and every attribute is null",
        declared.needs_signals and "It needs [signals](../signals.md)",
        declared.can_be_external and "It takes `external_id`",
        declared.can_snapshot and "It takes the deletion policy `Snapshot`",
    )
    yield from properties(declared.properties or {}, partial(effect_of_change, declared))
    rows = ([f"`{name}`", attribute_doc(declared, name)] for name in sorted(declared.attributes))
    yield table(["Attribute", "Description"], rows)


def group_type(name: str) -> Iterator[str]:
    declared = GROUPS[name]
    yield f"## {name}"
    yield sentences(
        declared.doc,
        declared.aliases and f"Also called {code(declared.aliases)}",
        "A change adds, updates or removes [members](../groups.md)",
    )
    yield from properties(declared.properties)
    if declared.update_policy:
        yield "Its `update_policy`:"
        yield from properties(declared.update_policy)
    docs = declared.attribute_docs
    rows = ([f"`{each}`", sentences(docs.get(each))] for each in sorted(declared.attributes))
    yield table(["Attribute", "Description"], rows)


def type_pages() -> Iterator[tuple[str, str]]:
    """Yield a page for each service, and their index."""
    by_service = defaultdict(list)
    for name in sorted({each.name for each in (*TYPES.values(), *GROUPS.values())}):
        by_service[name.split("::")[1] if name.startswith("OS::") else "Heat"].append(name)
    index = [INDEX]
    for service, names in sorted(by_service.items()):
        file = f"reference/{service.lower()}.md"
        sections = (group_type(n) if n in GROUPS else resource_type(TYPES[n]) for n in names)
        introduction = "[Resource types](../types.md) explains the tables."
        yield file, page(f"{service} types", [introduction, *(b for s in sections for b in s)])
        index += [f"## {service}", "\n".join(f"- {link_to(name, file)}" for name in names)]
    yield "types.md", page("Resource types", index)


def spec_pages() -> Iterator[tuple[str, str]]:
    for title, family in (("Profiles", PROFILES), ("Policies", POLICIES)):
        blocks = [f"The types of {family.noun} that a [cluster](../clusters.md) can have."]
        for name, declared in family.types.items():
            facts = sentences(getattr(declared, "doc", ""), f"Versions: {code(declared.versions)}")
            blocks += [f"## {name}", facts, *properties(declared.properties)]
        refused = "\n".join(f"- `{name}`: {why}." for name, why in family.refused.items())
        yield f"reference/{title.lower()}.md", page(title, [*blocks, "## Not supported", refused])


def commands(context: click.Context) -> Iterator[click.Context]:
    """Yield the context of each command that is not a group."""
    group = context.command
    if not isinstance(group, click.Group):
        yield context
        return
    for name in group.list_commands(context):
        if (command := group.get_command(context, name)) and not command.hidden:
            yield from commands(click.Context(command, context, name))


def options_of(context: click.Context) -> list[tuple[str, str]]:
    options = (each for each in context.command.params if isinstance(each, click.Option))
    records = filter(None, (option.get_help_record(context) for option in options))
    return [(f"`{flags}`", " ".join(text.split())) for flags, text in records]


def command_section(context: click.Context, common: Sequence[tuple[str, str]]) -> Iterator[str]:
    command, options = context.command, options_of(context)
    text, _, example = inspect.cleandoc(command.help or "").partition("\b\nExample:\n")
    example, _, more = example.partition("\n\n")
    arguments = " ".join(command.collect_usage_pieces(context)[1:])
    shared = [flags for flags, help_text in options if (flags, help_text) in common]
    yield f"## {context.command_path}"
    yield text.replace("\b\n", "").strip()
    yield f"```sh\n{textwrap.dedent(example)}\n```"
    yield more.replace("\b\n", "").strip()
    yield sentences(
        arguments and f"Arguments: `{arguments}`",
        shared and f"{link_to('Common options')}: {', '.join(shared)}",
    )
    yield table(["Option", "Description"], (each for each in options if each not in common))


def command_page() -> tuple[str, str]:
    contexts = list(commands(click.Context(main, info_name="stoker")))
    uses = Counter(option for context in contexts for option in options_of(context))
    common = [option for option, count in uses.items() if count >= COMMON_FROM]
    summary = ([link_to(c.command_path), c.command.get_short_help_str(200)] for c in contexts)
    blocks = [
        "`--help` after any command prints the same. [The command line](../command-line.md) has "
        "what they share: credentials, exit codes and JSON.",
        table(["Command", "What it does"], summary),
        "## Common options",
        table(["Option", "Description"], common),
        *(block for context in contexts for block in command_section(context, common)),
    ]
    return "reference/commands.md", page("Commands", blocks)


def pages() -> dict[Path, str]:
    return {DOCS / name: text for name, text in (command_page(), *type_pages(), *spec_pages())}


if __name__ == "__main__":
    written = pages()
    for stale in set(DOCS.glob("reference/*.md")) - written.keys():
        stale.unlink()
    for path, text in written.items():
        path.write_text(text)
