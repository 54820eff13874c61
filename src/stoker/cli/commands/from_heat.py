"""The commands for stacks of a real Heat."""

import sys
from typing import TYPE_CHECKING, Any

import click

from stoker.base.errors import BadInput
from stoker.cli import options

if TYPE_CHECKING:
    from rich.console import Console

    from stoker.heat_migration.adoption import Adoption
    from stoker.heat_migration.diagnosis import Diagnosis


def _explain(console: "Console", diagnosis: "Diagnosis") -> None:
    from stoker.cli.output import plans, report

    stack = diagnosis.stack
    title = f"Heat's stack {stack.name} ({stack.id}) is {stack.status}."
    report.line(console, f"Round {diagnosis.round}. " * (diagnosis.round > 1) + title, "bold")
    if diagnosis.is_healthy:
        report.prose(console, "It is not stuck. This would destroy a stack that works.", "bold red")
    for cause in [] if diagnosis.is_healthy else diagnosis.causes:
        report.prose(console, f"  Heat says: {' '.join(cause.split())}", "yellow")
    plans.show_preview(console, diagnosis.preview)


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
    from stoker.cli.output import report
    from stoker.cli.session import Session, ask, ask_for_name
    from stoker.heat_migration import rescue as operations
    from stoker.heat_migration.diagnosis import diagnose
    from stoker.stacks import view

    session = Session(**common)

    def review(diagnosis: "Diagnosis") -> None:
        session.end_view()
        _explain(report.errors(), diagnosis)
        is_healthy, own = diagnosis.is_healthy, diagnosis.stack.name
        # The stack's own resources were agreed to in the first round, but nothing else was.
        if diagnosis.round == 1 or any(each.verb for each in diagnosis.preview.encounters):
            session.confirm(lambda: ask_for_name("stack", own) if is_healthy else ask("Go ahead?"))
        session.begin()

    if not dry_run:
        sys.exit(
            session.operate(
                lambda context: operations.rescue(context, name, review, force=force),
                creates_state=True,
            )
        )
    found = session.run(lambda context: diagnose(context, name, force=force))
    if session.as_json:
        heats = {"status": found.stack.status, "causes": found.causes, "notes": found.preview.notes}
        report.print_json(heats | view.describe_preview(found.preview))
    else:
        _explain(report.results(), found)


def _ask_for_hidden(names: list[str]) -> dict[str, str]:
    from stoker.cli.session import has_terminal

    if not has_terminal():
        wanted = " ".join(f"--parameter {name}=VALUE" for name in names)
        raise BadInput(f"Heat does not reveal hidden parameters: pass {wanted}")
    questions = {name: f"Hidden parameter {options.printable(name)}" for name in names}
    return {name: click.prompt(text, hide_input=True, err=True) for name, text in questions.items()}


def _show_adoption(console: "Console", adoption: "Adoption", count: int) -> None:
    from stoker.cli.output import plans, report

    owner, noun = adoption.owner, "resource" if count == 1 else "resources"
    report.line(console, f"Stack {owner.name}: {owner.status} ({count} {noun}).", "bold green")
    for warning in adoption.warnings:
        report.prose(console, f"Warning: {warning}", "yellow")
    if adoption.preview.changes:
        report.line(console, "It differs from its template. The next apply would do this:")
    plans.show_preview(console, adoption.preview)
    if adoption.kept_by_heat:
        text = (
            f"Heat still has its record of the stack: {adoption.kept_by_heat}. Deleting "
            "the stack in Heat would still destroy these resources, so leave it alone there. Run "
            "this again once the operator has set enable_stack_abandon."
        )
        report.prose(console, text, "bold yellow")
    else:
        report.line(console, "Heat has let go of it.")


@click.command()
@click.argument("name")
@click.option("--from-heat", is_flag=True, required=True, expose_value=False, help="Where it is.")
@options.parameters("The value of a hidden parameter, which Heat does not reveal.")
@options.signal_url
@options.writing
def adopt(name: str, parameters: dict[str, str], signal_url: str | None, **common: Any) -> None:
    """Take over a healthy stack from a real Heat, with its template. It replaces nothing.

    \b
    Example:
      stoker stack adopt web --from-heat
    """
    from stoker.cli.output import report
    from stoker.cli.session import Session, ask, has_terminal
    from stoker.heat_migration import adoption
    from stoker.stacks import view
    from stoker.store.store import Store

    session = Session(**common)
    request = adoption.Request(name, parameters, _ask_for_hidden, signal_url)

    def confirm() -> None:
        if has_terminal():
            session.confirm(lambda: ask("Heat will be asked to let go of the stack. Go ahead?"))

    done = session.run(
        lambda context: adoption.adopt(context, request, confirm), creates_state=True
    )
    with Store(session.state) as store:
        described = view.describe(done.owner, store.entries(done.owner.id))
    if session.as_json:
        report.print_json(described | {"released_by_heat": not done.kept_by_heat})
    console = report.beside_json(session.as_json)
    _show_adoption(console, done, len(described["resources"]))
