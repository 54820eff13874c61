"""Commands that bring existing objects under management: generate and recover."""

import shlex
from pathlib import Path
from typing import Any

import click

from stoker.base.errors import BadInput
from stoker.cli import completion, options
from stoker.cli.commands import purge, templates


@click.command()
@click.option(
    "-o",
    "--out",
    type=Path,
    required=True,
    metavar="FILE",
    shell_complete=completion.files,
    help="Where to write the template.",
)
@purge.selectors
@click.option("--no-import", is_flag=True, help="Write a template that builds a copy.")
@options.writing
def generate(out: Path, no_import: bool, **given: Any) -> None:
    """Write a template of the objects that nobody owns. Applying it takes them over.

    \b
    Example:
      stoker stack generate -o project.yaml --keep 'volume:scratch-*'
    """
    from stoker.cli.output import report
    from stoker.cli.session import Session
    from stoker.operations import generation
    from stoker.operations.purge import parse_selectors

    selectors = parse_selectors(*(given.pop(key) for key in purge.SELECTORS))
    session = Session(**given, only_reads=True)
    if out.is_file() and out.stat().st_size and not session.yes:
        raise BadInput(f"{out} exists already. To overwrite it, pass --yes")
    made = session.run(
        lambda context: generation.generate(context, selectors, out.name, is_copy=no_import)
    )
    report.write_file(out, made.text)
    for warning in made.warnings:
        report.prose(report.errors(), f"Warning: {warning}", "yellow")
    if session.as_json:
        report.print_json(
            {"file": str(out), "resources": made.resources, "warnings": made.warnings}
        )
    elif str(out) != "-":
        report.show_resources(report.results(), made.resources, ("path", "type", "id"))
        aim = "build the copy" if no_import else "take them over"
        text = f"Wrote {out}. To {aim}: stoker stack apply NAME -t {shlex.quote(str(out))}"
        report.line(report.results(), text, "bold")


@click.command()
@click.argument("name")
@options.template()
@click.option(
    "--match",
    "objects",
    multiple=True,
    callback=options.pairs,
    metavar="PATH=ID",
    help="The object of a resource, where that is in doubt. With no id, it has none.",
)
@click.option(
    "--secret",
    "secrets",
    multiple=True,
    callback=options.pairs,
    metavar="PATH=VALUE",
    help="The value of a random string, or the private key of a key pair.",
)
@click.option(
    "--marked",
    callback=purge.owner_id,
    metavar="OWNER_ID",
    help="Which of several stacks of this name it is.",
)
@options.signal_url
@options.writing
def recover(
    name: str,
    objects: dict[str, str],
    secrets: dict[str, str],
    marked: str,
    signal_url: str | None,
    **given: Any,
) -> None:
    """Rebuild a lost state from the template and the markers. It changes nothing in the cloud.

    \b
    Example:
      stoker stack recover web -t web.yaml --parameter count=3
    """
    from stoker.cli.output import recovery_report
    from stoker.cli.session import Session
    from stoker.hot.bundle import Bundle
    from stoker.operations import recovery
    from stoker.stacks.proposal import StackRequest

    bundle = Bundle.read(*(given.pop(key) for key in ("template", "environments", "parameters")))
    templates.checked(name, bundle)
    request = recovery.RecoveryRequest(
        StackRequest(name, bundle, signal_url), marked, objects, secrets
    )
    session = Session(**given)
    done = session.run(lambda context: recovery.recover(context, request), creates_state=True)
    recovery_report.show(done, as_json=session.as_json)
