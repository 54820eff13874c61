"""Commands that try out a template without a cloud. They load little, so that they are quick."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stoker.cli import options
from stoker.cli.options import printable

if TYPE_CHECKING:
    from stoker.hot.bundle import Bundle
    from stoker.hot.findings import TemplateError
    from stoker.stacks.planner import StackPlan

ANY_NAME = "stack"


def read(
    template: Path,
    environments: tuple[Path, ...],
    parameters: dict[str, str],
    *,
    is_partial: bool = False,
) -> "StackPlan":
    from stoker.hot.bundle import Bundle

    return checked(ANY_NAME, Bundle.read(template, environments, parameters), is_partial=is_partial)


def checked(name: str, bundle: "Bundle", *, is_partial: bool = False) -> "StackPlan":
    """Check a template, and print any warnings."""
    from stoker.stacks import planner

    try:
        return planner.validate(bundle, name, is_partial=is_partial)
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


def _print_findings(
    errors: Sequence["TemplateError"], warnings: Sequence["TemplateError"], **more: Any
) -> None:
    found = {"errors": list(map(_described, errors)), "warnings": list(map(_described, warnings))}
    click.echo(json.dumps({"valid": not errors} | found | more, indent=2))


@click.command()
@options.template()
@options.offline
def validate(as_json: bool, **source: Any) -> None:
    """Check a template without a cloud, and list all that is wrong with it.

    Parameters need no values, so a nested template can be checked alone.

    \b
    Example:
      stoker stack validate -t web-tier.yaml -e production.yaml
    """
    from stoker.hot.findings import Invalid

    try:
        stack = read(**source, is_partial=True).stack
    except Invalid as invalid:
        if as_json:
            _print_findings(invalid.errors, invalid.warnings)
        raise
    unset = sorted(stack.unset_parameters)
    if as_json:
        _print_findings([], stack.findings.warnings, unset_parameters=unset)
        return
    count = sum(
        bool(desired.label) and desired.kind != "group"
        for desired in stack.desired_resources.values()
    )
    more = " or more" if any(desired.unfold for desired in stack.desired_resources.values()) else ""
    noun = "resource" if count == 1 and not more else "resources"
    click.echo(printable(f"{stack.bundle.root} is valid: {count}{more} {noun}."))
    if unset:
        names = printable(", ".join(unset))
        click.echo(f"What depends on these parameters is unchecked, as they have no value: {names}")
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

    from stoker.cli.output import rehearsal_report
    from stoker.demo import rehearsal

    review = rehearsal.rehearse(bundle, chaos, timeout)
    sys.exit(rehearsal_report.conclude(review, bundle.findings.secrets, chaos, as_json=as_json))
