"""A plan as Markdown, for a comment on a pull request."""

import io
import re

from rich.console import Console

from stoker.cli.options import printable
from stoker.cli.output import plans
from stoker.operations.types import Preview

# A `diff` block colours a line by its first character.
_SIGNS = {"+": "+", "<": "+", "-": "-", "±": "-", "!": "-", "■": "-", "~": "!", ">": "!"}


def plan(name: str, preview: Preview) -> str:
    """All that comes from a template or from the cloud is in code blocks, so it stays text."""
    text = io.StringIO()
    plans.show_preview(
        Console(file=text, force_terminal=False, highlight=False, markup=False, emoji=False),
        preview,
    )
    *details, summary = text.getvalue().splitlines()
    parts = [f"### Stack `{name}`", f"**{summary}**"]
    if preview.violations:
        refusal = list(plans.violation_lines(name, preview.violations))
        parts += ["**Apply would refuse this plan:**", _block("text", refusal)]
    if details:
        parts.append(_block("diff", [_signed(line) for line in details]))
    return "\n\n".join(parts)


def _signed(line: str) -> str:
    is_indented = line.startswith("  ")
    return _SIGNS.get(line.lstrip()[:1], " ") + line[1:] if is_indented else f"  {line}"


def _block(language: str, lines: list[str]) -> str:
    body = "\n".join(map(printable, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}"
