"""What is printed of a recovery. The JSON's shape is public."""

from stoker.cli.output import plans, report
from stoker.operations.recovery import Recovered
from stoker.stacks import view


def show(done: Recovered, *, as_json: bool) -> None:
    described = view.describe(done.owner, done.entries)
    if as_json:
        more = {"lost_secrets": done.lost_secrets, "warnings": done.warnings}
        report.print_json(described | more | {"plan": view.describe_preview(done.preview)})
    console, count = report.beside_json(as_json), len(described["resources"])
    noun = "resource" if count == 1 else "resources"
    report.line(console, f"Stack {done.owner.name} is recovered ({count} {noun}).", "bold green")
    for warning in done.warnings:
        report.prose(console, f"Warning: {warning}.", "yellow")
    if done.lost_secrets:
        text = (
            f"These generated secrets cannot be had back: {', '.join(done.lost_secrets)}. "
            "A private key is now empty. A random string has a new value, which outputs show but "
            "existing servers do not have. If you know the old ones, forget the stack with "
            "--force, and recover it again with --secret PATH=VALUE."
        )
        report.prose(console, text, "bold yellow")
    if done.preview.changes:
        report.line(console, "It differs from its template. The next apply would do this:")
    plans.show_preview(console, done.preview)
