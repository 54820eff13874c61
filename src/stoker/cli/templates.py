"""Commands that try out a template without a cloud. They load little, so that they are quick."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stoker.cli import options
from stoker.cli.options import ExitCode, printable

if TYPE_CHECKING:
    from stoker.hot.bundle import Bundle
    from stoker.hot.findings import TemplateError
    from stoker.stacks.planner import StackPlan

ANY_NAME = "stack"


def read(template: Path, environments: tuple[Path, ...], parameters: dict[str, str]) -> "StackPlan":
    from stoker.hot.bundle import Bundle

    return checked(ANY_NAME, Bundle.read(template, environments, parameters))


def checked(name: str, bundle: "Bundle") -> "StackPlan":
    """Check a template, and print any warnings."""
    from stoker.stacks import planner

    try:
        return planner.validate(bundle, name)
    finally:
        for warning in bundle.findings.warnings:
            click.secho(f"Warning: {printable(warning)}", fg="yellow", err=True)


def _described(finding: "TemplateError") -> dict[str, Any]:
    return {
        "file": finding.place.file,
        "line": finding.place.line or None,
        "subject": finding.subject,
        "through": [str(place) for place in finding.through],
        "message": finding.message,
    }


@click.command()
@options.template()
@options.offline
def validate(as_json: bool, **source: Any) -> None:
    """Check a template without a cloud, and list all that is wrong with it.

    \b
    Example:
      stoker stack validate -t web-tier.yaml -e production.yaml
    """
    from stoker.hot.findings import Invalid

    try:
        stack = read(**source).stack
    except Invalid as invalid:
        if as_json:
            errors, warnings = (
                list(map(_described, each)) for each in (invalid.errors, invalid.warnings)
            )
            click.echo(
                json.dumps({"valid": False, "errors": errors, "warnings": warnings}, indent=2)
            )
        raise
    if as_json:
        warnings = list(map(_described, stack.findings.warnings))
        click.echo(json.dumps({"valid": True, "errors": [], "warnings": warnings}, indent=2))
        return
    count = sum(bool(want.label) and want.kind != "group" for want in stack.wants.values())
    more = " or more" if any(want.unfold for want in stack.wants.values()) else ""
    noun = "resource" if count == 1 and not more else "resources"
    click.echo(printable(f"{stack.bundle.root} is valid: {count}{more} {noun}."))
    if stack.signal_users:
        click.echo("To apply it, pass --signal-url or --skip-signals.")


@click.command()
@options.template()
@click.option("--chaos", type=int, metavar="SEED", help="Add faults. The same seed gives the same.")
@options.timeout
@options.offline
def rehearse(chaos: int | None, timeout: float, as_json: bool, **source: Any) -> None:
    """Create and delete a stack in a simulated cloud. It needs no credentials.

    Images, flavors, networks and the like that the template names are taken to exist.

    \b
    Example:
      stoker stack rehearse -t web-tier.yaml --parameter count=3 --chaos 1
    """
    bundle = read(**source).stack.bundle

    from stoker.cli import report
    from stoker.demo import rehearsal
    from stoker.engine.outcome import Verdict

    review = rehearsal.rehearse(bundle, chaos, timeout)
    create, delete = review.create, review.delete
    if as_json:
        report.print_json(create.described)
    console = report.errors() if as_json else report.results()
    if review.assumed:
        named = ", ".join(f"{each.kind} {each.name!r}" for each in review.assumed)
        report.prose(console, f"Taken to exist: {bundle.findings.secrets.mask(named)}.", "dim")
    if not as_json:
        report.show_resources(console, create.described["resources"], ("path", "type", "status"))
        report.line(console)
    for act in (create, delete):
        shown: dict[str, Any] = act.described | ({"outputs": {}} if as_json else {})
        report.closing_report(console, act.result, shown, act.seconds, act.secrets)
        if shown["outputs"]:
            report.line(console)
    if chaos is not None:
        report.line(console, f"Seed {chaos} spoilt {review.faults} requests on the way.")
    if review.leftovers:
        report.prose(console, f"Left behind: {', '.join(review.leftovers)}.", "red")
    else:
        report.line(console, "Nothing was left behind. The cloud and its times were simulated.")
    is_clean = {create.result.verdict, delete.result.verdict} == {
        Verdict.DONE
    } and not review.leftovers
    sys.exit(ExitCode.DONE if is_clean else ExitCode.FAILED)
