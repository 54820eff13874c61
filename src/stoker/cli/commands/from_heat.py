"""The commands for stacks of a real Heat."""

import sys
from typing import Any

import click

from stoker.base.errors import BadInput
from stoker.cli import options


@click.command()
@click.argument("name")
@click.option("--dry-run", is_flag=True, help="Show why Heat is stuck and what would go, and stop.")
@options.force
@options.deleting
def rescue(name: str, dry_run: bool, force: bool, **common: Any) -> None:
    """Tear down a stack that a real Heat is stuck on, then have Heat drop its record.

    \b
    Example:
      stoker stack rescue web --os-cloud mycloud
    """
    from stoker.cli.output import heat_report, report
    from stoker.cli.session import Session, ask, ask_for_name
    from stoker.operations import from_heat as operations

    session = Session(**common, only_reads=dry_run)

    def review(diagnosis: operations.Diagnosis) -> None:
        session.end_view()
        heat_report.show_diagnosis(report.errors(), diagnosis)
        is_healthy, shown = diagnosis.is_healthy, diagnosis.stack.name
        # The stack's own resources were agreed to in the first round, but nothing else was.
        if diagnosis.round == 1 or any(each.verb for each in diagnosis.preview.encounters):
            session.confirm(
                lambda: ask_for_name("stack", shown) if is_healthy else ask("Go ahead?")
            )
        session.begin()

    if not dry_run:
        sys.exit(
            session.operate(
                lambda context: operations.rescue(context, name, review, force=force),
                creates_state=True,
            )
        )
    found = session.run(lambda context: operations.diagnose(context, name, force=force))
    heat_report.show_dry_run(found, as_json=session.as_json)


def _ask_for_hidden(names: list[str]) -> dict[str, str]:
    from stoker.cli.session import has_terminal

    if not has_terminal():
        wanted = " ".join(f"--parameter {name}=VALUE" for name in names)
        raise BadInput(f"Heat does not reveal hidden parameters: pass {wanted}")
    questions = {name: f"Hidden parameter {options.printable(name)}" for name in names}
    return {name: click.prompt(text, hide_input=True, err=True) for name, text in questions.items()}


@click.command()
@click.argument("name")
@click.option("--from-heat", is_flag=True, required=True, expose_value=False, help="It is Heat's.")
@options.parameters("The value of a hidden parameter, which Heat does not reveal.")
@options.signal_url
@options.writing
def adopt(name: str, parameters: dict[str, str], signal_url: str | None, **common: Any) -> None:
    """Take over a healthy stack from a real Heat, with its template. It replaces nothing.

    \b
    Example:
      stoker stack adopt web --from-heat
    """
    from stoker.cli.output import heat_report
    from stoker.cli.session import Session, ask, has_terminal
    from stoker.operations import from_heat as operations

    session = Session(**common)
    request = operations.AdoptionRequest(name, parameters, _ask_for_hidden, signal_url)

    def confirm() -> None:
        if has_terminal():
            session.confirm(lambda: ask("Heat will be asked to let go of the stack. Go ahead?"))

    done = session.run(
        lambda context: operations.adopt(context, request, confirm), creates_state=True
    )
    heat_report.show_adoption(done, as_json=session.as_json)
