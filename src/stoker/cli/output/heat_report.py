"""What is printed of a rescue or an adoption. The JSON's shapes are public."""

from rich.console import Console

from stoker.cli.output import plans, report
from stoker.operations.from_heat import Adoption, Diagnosis
from stoker.stacks import view


def show_diagnosis(console: Console, diagnosis: Diagnosis) -> None:
    stack = diagnosis.stack
    title = f"Heat's stack {stack.name} ({stack.id}) is {stack.status}."
    report.line(console, f"Round {diagnosis.round}. " * (diagnosis.round > 1) + title, "bold")
    if diagnosis.is_healthy:
        report.prose(console, "It is not stuck. This would destroy a stack that works.", "bold red")
    for cause in [] if diagnosis.is_healthy else diagnosis.causes:
        report.prose(console, f"  Heat says: {' '.join(cause.split())}", "yellow")
    plans.show_preview(console, diagnosis.preview)


def show_dry_run(diagnosis: Diagnosis, *, as_json: bool) -> None:
    if not as_json:
        show_diagnosis(report.results(), diagnosis)
        return
    status, preview = diagnosis.stack.status, diagnosis.preview
    about = {"status": status, "causes": diagnosis.causes, "notes": preview.notes}
    report.print_json(about | view.describe_preview(preview))


def show_adoption(adoption: Adoption, *, as_json: bool) -> None:
    owner, described = adoption.owner, view.describe(adoption.owner, adoption.entries)
    if as_json:
        report.print_json(described | {"released_by_heat": not adoption.kept_by_heat})
    console, count = report.beside_json(as_json), len(described["resources"])
    noun = "resource" if count == 1 else "resources"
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
