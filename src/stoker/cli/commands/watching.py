"""`stoker stack watch`: parse, call, print."""

from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import click

from stoker.cli import options

if TYPE_CHECKING:
    from stoker.operations.watching import WatchStatus


def _webhook(ctx: click.Context, param: click.Parameter, url: str | None) -> str:
    try:
        parts = urlsplit(url or "")
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if url is not None and not is_valid:
        raise click.BadParameter("it must be an http:// or https:// address")
    return url or ""


@click.command()
@options.stack_name
@click.option("--every", type=options.Span(), help="How often to check, such as 15m or 1h.")
@click.option("--repair", is_flag=True, help="Also repair the drift whose repair loses no data.")
@click.option("--notify", callback=_webhook, metavar="URL", help="Post new drift to this webhook.")
@click.option("--off", is_flag=True, help="Stop watching it.")
@options.reading
def watch(
    name: str, every: float | None, repair: bool, notify: str, off: bool, state: str, as_json: bool
) -> None:
    """Have the worker check a stack for drift at intervals. With no option, show how that goes.

    \b
    Example:
      stoker stack watch web --every 1h --repair
    """
    from stoker.operations import watching
    from stoker.operations.state import open_state, read_state

    if off and (every is not None or repair or notify):
        raise click.UsageError("--off does not go with --every, --repair or --notify.")
    if every is None and (repair or notify):
        raise click.UsageError("Say how often to check, such as with --every 1h.")
    with (open_state if off or every is not None else read_state)(state) as store:
        if every is not None:
            status = watching.start(store, name, every, notify, repair=repair)
        else:
            status = (watching.stop if off else watching.status)(store, name)
    _show(status, as_json=as_json)


def _show(status: "WatchStatus", *, as_json: bool) -> None:
    from stoker.base.times import shown_span, timestamp
    from stoker.cli.output import report

    name, own, console = status.owner.name, status.watch, report.results()
    # The rest of a webhook's URL may be a secret.
    host = urlsplit(own.notify).hostname if own else None
    checked_at = timestamp(own.checked_at) if own and own.checked_at else None
    if as_json:
        settings = own and {
            "every": own.every,
            "repair": own.repair,
            "notifies": host,
            "checked_at": checked_at,
            "drift": own.findings,
            "trouble": own.trouble,
        }
        report.print_json({"stack": name, "watch": settings, "has_worker": status.has_worker})
        return
    if not own:
        report.line(console, f"Stack {name} is not watched.", "bold")
        return
    terms = [f"Stack {name} is checked every {shown_span(own.every)}."]
    terms += ["Drift is repaired where that loses no data."] * own.repair
    terms += [f"New drift is posted to {host}."] * bool(host)
    report.prose(console, " ".join(terms), "bold")
    if checked_at:
        paths = ", ".join(dict.fromkeys(each["path"] for each in own.findings))
        report.prose(console, f"At {checked_at}: {f'drift in {paths}' if paths else 'no drift'}.")
    if own.trouble:
        report.prose(console, f"The last try failed: {own.trouble}", "yellow")
    if not status.has_worker:
        text = "No worker is running, so nothing checks it yet. Start one: stoker worker"
        report.prose(console, text, "yellow")
