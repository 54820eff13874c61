"""Commands that read a stack's history. They need no cloud."""

import click

from stoker.base.errors import BadInput, suggestion
from stoker.cli import options


@click.command()
@options.stack_name
@options.reading
def history(name: str, state: str, as_json: bool) -> None:
    """List a stack's revisions: who changed what, when, and how it ended.

    \b
    Example:
      stoker stack history shop
    """
    from stoker.cli.output import report
    from stoker.operations import revisions
    from stoker.operations.state import read_state

    with read_state(state) as store:
        found = revisions.list_revisions(store, name)
    keys = ("revision", "time", "user", "status", "summary")
    report.listing(found, keys, f"Stack {name} has no revisions.", as_json=as_json)


@click.command()
@options.stack_name
@click.option("--revision", type=click.IntRange(1), metavar="N", help="By default, the latest.")
@click.option("--file", metavar="NAME", help="Print this nested template or file instead.")
@options.show_secrets
@options.reading
def template(
    name: str, revision: int | None, file: str | None, show_secrets: bool, state: str, as_json: bool
) -> None:
    """Print a stack's template. With --json, it gives all its files and its parameters.

    \b
    Example:
      stoker stack template shop --revision 3 > shop.yaml
    """
    from stoker.cli.output import report
    from stoker.operations import revisions
    from stoker.operations.state import read_state

    with read_state(state) as store:
        found = revisions.template(store, name, revision, show_secrets=show_secrets)
    files, chosen = found["files"], file or found["template"]
    if as_json:
        report.print_json(found)
        return
    chosen = (
        chosen if chosen in files else next((f for f in files if f.endswith(f"/{chosen}")), chosen)
    )
    if chosen not in files:
        raise BadInput(
            f"there is no file {chosen!r}{suggestion(chosen, files)}: it has {', '.join(files)}"
        )
    report.print_text(files[chosen])
    if not file and (others := [each for each in files if each != chosen]):
        report.prose(report.errors(), f"For --file, it also has: {', '.join(others)}", "dim")


@click.command()
@options.stack_name
@click.argument("old", type=click.IntRange(1), metavar="N")
@click.argument("new", type=click.IntRange(1), metavar="M")
@options.reading
def diff(name: str, old: int, new: int, state: str, as_json: bool) -> None:
    """Compare the templates and the parameters of two revisions.

    \b
    Example:
      stoker stack diff shop 3 4
    """
    from stoker.cli.output import report
    from stoker.operations import revisions
    from stoker.operations.state import read_state

    with read_state(state) as store:
        found = revisions.diff(store, name, old, new)
    if as_json:
        report.print_json([{"file": file, "diff": list(lines)} for file, lines in found.items()])
        return
    console = report.results()
    for file, lines in found.items():
        report.line(console, f"--- {file} (revision {old})", "bold")
        report.line(console, f"+++ {file} (revision {new})", "bold")
        for text in lines:
            report.line(console, text, report.diff_style(text))
    if not found:
        report.line(
            report.errors(), f"Revisions {old} and {new} have the same template and parameters."
        )
