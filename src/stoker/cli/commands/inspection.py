"""Commands that read only the state."""

from typing import Any

import click

from stoker.cli import completion, options
from stoker.cli.commands.templates import read


@click.command("list")
@options.projects
@options.reading
def list_stacks(project: str | None, all_projects: bool, state: str, as_json: bool) -> None:
    """List the stacks in the state.

    \b
    Example:
      stoker stack list --json
    """
    from stoker.base.times import timestamp
    from stoker.cli.output import report
    from stoker.operations import inspection, projects
    from stoker.operations.state import read_state
    from stoker.stacks import view

    with read_state(state) as store:
        owners = projects.within(project, inspection.list_stacks(store))
    if as_json:
        report.print_json([view.summary(owner) for owner in owners])
    elif owners:
        heading = ["NAME", "STATUS", "PROJECT" if all_projects else "CLOUD", "UPDATED", "ID"]
        places = (each.project_name if all_projects else each.cloud for each in owners)
        rows = (
            (each.name, report.status_of(each), place, timestamp(each.updated_at), each.id)
            for each, place in zip(owners, places, strict=True)
        )
        report.table(report.results(), heading, rows)
    else:
        report.line(report.errors(), f"There are no stacks in {store.path}.")


@click.command()
@options.stack_name
@options.show_secrets
@options.project
@options.reading
def show(name: str, show_secrets: bool, project: str | None, state: str, as_json: bool) -> None:
    """Show a stack as it was last seen: status, resources, blockers and outputs.

    \b
    Example:
      stoker stack show web
    """
    from stoker.cli.output import report
    from stoker.operations import inspection, projects
    from stoker.operations.state import read_state
    from stoker.stacks import view

    with read_state(state) as store:
        stack = inspection.show(store, projects.key_of(store, "stack", name, project))
    described = view.describe(stack.owner, stack.entries, show_secrets=show_secrets)
    if as_json:
        report.print_json(described)
    else:
        report.show_stack(stack.owner, described, stalled=stack.is_stalled)


@click.command()
@options.stack_name
@click.argument("key", shell_complete=completion.outputs)
@options.reading
def output(name: str, key: str, state: str, as_json: bool) -> None:
    """Print one output: a string as it is, and anything else as JSON.

    \b
    Example:
      curl "http://$(stoker stack output web vip)/"
    """
    from stoker.cli.output import report
    from stoker.operations import inspection
    from stoker.operations.state import read_state

    with read_state(state) as store:
        value = inspection.output(store, name, key)
    if as_json:
        report.print_json(value)
    else:
        report.print_text(report.plain(value) + "\n")


@click.command()
@options.stack_name
@options.reading
def events(name: str, state: str, as_json: bool) -> None:
    """List what has happened to a stack. It works for a deleted stack too.

    \b
    Example:
      stoker stack events web
    """
    from stoker.cli.output import report
    from stoker.operations import inspection
    from stoker.operations.state import read_state

    with read_state(state) as store:
        report.show_events(inspection.events(store, name), "stack", as_json=as_json)


@click.command()
@click.argument("name", required=False, shell_complete=completion.stacks)
@options.template(required=False)
@click.option(
    "--format",
    "style",
    type=click.Choice(["mermaid", "dot"]),
    default="mermaid",
    show_default=True,
    help="The language of the drawing.",
)
@options.reading
def graph(name: str | None, style: str, state: str, as_json: bool, **source: Any) -> None:
    """Draw the dependencies between a stack's resources. With -t, draw a template's.

    \b
    Example:
      stoker stack graph web --format dot | dot -Tsvg > web.svg
    """
    from stoker.cli.output import report
    from stoker.operations import inspection
    from stoker.operations.state import read_state
    from stoker.stacks.graph import Graph

    if source["template"]:
        stack = read(**source).stack
        desired_resources = [
            desired
            for desired in stack.desired_resources.values()
            if not desired.scope or desired.scope not in stack.desired_resources
        ]
        drawn = Graph.of_desired(
            desired_resources, {path: node.label for path, node in stack.nodes.items()}
        )
    elif any(source.values()):
        raise click.UsageError("-e and --parameter are for a template: give one with -t")
    elif name:
        with read_state(state) as store:
            drawn = inspection.graph(store, name)
    else:
        raise click.UsageError("give a stack's name, or a template with -t")
    if as_json:
        resources = [{"path": path, "type": label} for path, label in drawn.types.items()]
        report.print_json(
            {"resources": resources, "edges": [{"from": a, "to": b} for a, b in drawn.edges]}
        )
    else:
        click.echo("\n".join(drawn.dot() if style == "dot" else drawn.mermaid()))
