"""`stoker cluster`: parse, call, print."""

import re
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from stoker.cli import completion, options

if TYPE_CHECKING:
    from stoker.operations.types import Context, Result, Review

_name = click.argument("name", shell_complete=completion.clusters)
_cluster = click.argument("name", metavar="CLUSTER", shell_complete=completion.clusters)
_file_option = partial(click.option, metavar="FILE", shell_complete=completion.files)
_least = click.option("--min", "least", type=click.IntRange(0), help="The smallest size allowed.")
_most = click.option("--max", "most", type=click.IntRange(-1), help="The largest; -1 for none.")


@click.group()
def cluster() -> None:
    """Run clusters that keep their size and heal themselves.

    \b
    Example:
      stoker cluster apply web --profile server.yaml --size 3 --policy health.yaml
    """


def _operate(
    common: dict[str, Any],
    work: Callable[["Context", "Review"], Awaitable["Result"]],
    *,
    creates_state: bool = False,
) -> None:
    from stoker.cli.output.cluster_report import conclude
    from stoker.cli.session import Session

    session = Session(**common)
    sys.exit(
        session.operate(
            lambda context: work(context, session.review),
            creates_state=creates_state,
            conclude=conclude,
        )
    )


@cluster.command()
@_name
@_file_option("--profile", required=True, help="What each node is made from.")
@click.option("--size", type=click.IntRange(0), help="How many nodes. By default as many as now.")
@_least
@_most
@_file_option("--policy", "policies", multiple=True, help="Give all, each time.")
@options.overrides
@options.deleting
def apply(
    name: str,
    profile: str,
    size: int | None,
    least: int | None,
    most: int | None,
    policies: tuple[str, ...],
    take_over: bool,
    allow_duplicate: bool,
    **common: Any,
) -> None:
    """Create a cluster, or change its profile, size or policies.

    \b
    Example:
      stoker cluster apply web --profile server.yaml --size 3 --max 10 --policy health.yaml
    """
    from stoker.operations import clusters

    request = clusters.read_request(name, profile, policies, size, least, most)
    overrides = clusters.Overrides(take_over, allow_duplicate)
    _operate(
        common,
        lambda context, review: clusters.apply(context, request, review, overrides),
        creates_state=True,
    )


@cluster.command(context_settings={"ignore_unknown_options": True})
@_name
@click.argument("change", metavar="[SIZE]", required=False)
@click.option("--size", type=click.IntRange(0), help="The same as a plain SIZE.")
@click.option("--out", "grows", is_flag=True, help="By the scale-out policy, or else by one.")
@click.option("--in", "shrinks", is_flag=True, help="By the scale-in policy, or else by one.")
@_least
@_most
@options.deleting
def scale(
    name: str,
    change: str | None,
    size: int | None,
    grows: bool,
    shrinks: bool,
    least: int | None,
    most: int | None,
    **common: Any,
) -> None:
    """Resize a cluster: to 5, by +2 or -2, or by +50%. With no size, bring it to the one it has.

    \b
    Example:
      stoker cluster scale web +2
    """
    from stoker.operations import clusters
    from stoker.services.senlin import policies

    match = re.fullmatch(r"([+-]?)(\d{1,9})(%?)", change or str(size or 0))
    if not match or (match[3] and not match[1]):
        raise click.UsageError(f"{change!r} is no option, and no size such as 5, +2, -2 or +50%")
    given = [change is not None, size is not None, grows, shrinks]
    if sum(given) > 1:
        raise click.UsageError("give just one of SIZE, --size, --out and --in")
    sort = policies.BY_PERCENT if match[3] else policies.BY_COUNT if match[1] else policies.EXACT
    step: clusters.Adjustment | str | None = None
    if grows or shrinks:
        step = policies.SCALE_OUT if grows else policies.SCALE_IN
    elif any(given):
        step = clusters.Adjustment(sort, int(match[1] + match[2]))
    _operate(
        common, lambda context, review: clusters.scale(context, name, step, least, most, review)
    )


@cluster.command()
@_name
@options.deleting
def check(name: str, **common: Any) -> None:
    """Check each node now, and change nothing. It exits with 4 if anything is wrong.

    \b
    Example:
      stoker cluster check web
    """
    from stoker.cli.output import cluster_report
    from stoker.cli.session import Session
    from stoker.operations import clusters

    session = Session(**common, only_reads=True)
    found = session.run(lambda context: clusters.check(context, name))
    sys.exit(cluster_report.show_check(found, as_json=session.as_json))


@cluster.command()
@_name
@click.argument("nodes", nargs=-1)
@click.option(
    "--action",
    type=click.Choice(["REBOOT", "REBUILD", "RECREATE"], case_sensitive=False),
    help="Start with this. By default with the health policy's, or else a reboot.",
)
@options.deleting
def recover(name: str, nodes: tuple[str, ...], action: str | None, **common: Any) -> None:
    """Recover the nodes that are unhealthy, or those that are named.

    \b
    Example:
      stoker cluster recover web
    """
    from stoker.operations import clusters

    _operate(common, lambda context, review: clusters.recover(context, name, nodes, action, review))


_OPERATIONS = "start stop pause unpause suspend resume lock unlock rescue unrescue evacuate migrate"


@cluster.command()
@_name
@click.argument(
    "operation", type=click.Choice([*_OPERATIONS.split(), "change_password"]), metavar="OPERATION"
)
@click.argument("nodes", nargs=-1)
@options.parameters("admin_pass, or image for a rescue, or host for an evacuation.")
@options.deleting
def operate(
    name: str, operation: str, nodes: tuple[str, ...], parameters: dict[str, str], **common: Any
) -> None:
    """Have Nova start, stop, pause, suspend, lock, rescue or move the named nodes, or all.

    OPERATION is one of start, stop, pause, unpause, suspend, resume, lock, unlock, rescue,
    unrescue, evacuate, migrate and change_password.

    \b
    Example:
      stoker cluster operate web stop web-2
    """
    from stoker.operations import clusters

    _operate(
        common, lambda context, _: clusters.operate(context, name, nodes, operation, parameters)
    )


@cluster.command()
@_name
@options.force
@options.project
@options.deleting
def delete(name: str, force: bool, project: str | None, **common: Any) -> None:
    """Delete a cluster with all its nodes, whatever it is doing.

    \b
    Example:
      stoker cluster delete web
    """
    from stoker.operations import clusters, projects
    from stoker.operations.types import Context, Result, Review

    async def work(context: Context, review: Review) -> Result:
        place = await projects.enter(context, "cluster", name, project)
        return await clusters.delete(*place, review, force=force)

    _operate(common, work)


@cluster.command()
@_name
@options.project
@options.reading
def show(name: str, project: str | None, state: str, as_json: bool) -> None:
    """Show a cluster and its nodes as they were last seen.

    \b
    Example:
      stoker cluster show web
    """
    from stoker.cli.output import cluster_report, report
    from stoker.operations import clusters, projects
    from stoker.operations.state import read_state

    with read_state(state) as store:
        owner, described = clusters.show(store, projects.key_of(store, "cluster", name, project))
    if as_json:
        report.print_json(described)
    else:
        cluster_report.show(owner, described)
    if not described["has_worker"]:
        report.prose(report.errors(), f"Warning: {cluster_report.NO_WORKER}", "yellow")


@cluster.command("list")
@options.projects
@options.reading
def list_clusters(project: str | None, all_projects: bool, state: str, as_json: bool) -> None:
    """List the clusters in the state.

    \b
    Example:
      stoker cluster list --json
    """
    from stoker.cli.output import report
    from stoker.operations import clusters
    from stoker.operations.state import read_state

    with read_state(state) as store:
        found = clusters.list_clusters(store, project)
    keys = ("name", "status", "size", "active", *["project"] * all_projects, "id")
    report.listing(found, keys, f"There are no clusters in {store.path}.", as_json=as_json)


@cluster.command()
@_name
@options.reading
def events(name: str, state: str, as_json: bool) -> None:
    """List what has happened to a cluster and why, also to a deleted one.

    \b
    Example:
      stoker cluster events web
    """
    from stoker.cli.output import report
    from stoker.operations import clusters
    from stoker.operations.state import read_state

    with read_state(state) as store:
        report.show_events(clusters.events(store, name), "cluster", as_json=as_json)


@cluster.group()
def node() -> None:
    """Add, adopt, remove and replace single nodes.

    \b
    Example:
      stoker cluster node replace web web-2
    """


@node.command()
@_cluster
@_file_option("--profile", help="One of its own, which updates leave as it is.")
@options.deleting
def add(name: str, profile: str | None, **common: Any) -> None:
    """Add a node.

    \b
    Example:
      stoker cluster node add web --profile canary.yaml
    """
    from stoker.operations import clusters

    spec = clusters.read_profile(profile).spec if profile else None
    _operate(common, lambda context, review: clusters.add_node(context, name, spec, review))


@node.command()
@_cluster
@click.argument("server")
@options.deleting
def adopt(name: str, server: str, **common: Any) -> None:
    """Make an existing server a node. From then on it is healed, and deleted, like any other.

    \b
    Example:
      stoker cluster node adopt web my-server
    """
    from stoker.operations import clusters

    _operate(common, lambda context, review: clusters.adopt_node(context, name, server, review))


@node.command()
@_cluster
@click.argument("nodes", nargs=-1, required=True)
@click.option("--keep", is_flag=True, help="Leave its server, ports and volumes in the cloud.")
@options.deleting
def remove(name: str, nodes: tuple[str, ...], keep: bool, **common: Any) -> None:
    """Remove nodes.

    \b
    Example:
      stoker cluster node remove web web-2 --keep
    """
    from stoker.operations import clusters

    _operate(
        common,
        lambda context, review: clusters.remove_nodes(context, name, nodes, review, keep=keep),
    )


@node.command()
@_cluster
@click.argument("old", metavar="NODE")
@click.option("--with", "server", metavar="SERVER", help="Adopt this server in its place.")
@options.deleting
def replace(name: str, old: str, server: str | None, **common: Any) -> None:
    """Replace a node. It goes once its successor serves.

    \b
    Example:
      stoker cluster node replace web web-2
    """
    from stoker.operations import clusters

    _operate(
        common, lambda context, review: clusters.replace_node(context, name, old, server, review)
    )


@node.command()
@_cluster
@click.argument("which", metavar="NODE")
@options.deleting
def complete(name: str, which: str, **common: Any) -> None:
    """Let a node go that waits for its deletion hook. The hook's token serves as its name.

    \b
    Example:
      stoker cluster node complete web web-3
    """
    from stoker.operations import clusters

    _operate(common, lambda context, review: clusters.complete_hook(context, name, which, review))
