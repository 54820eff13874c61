"""`stoker worker`, `stoker serve` and `stoker console`."""

import re
from typing import Any

import click

from stoker.cli import options

_EVERYWHERE = ("0.0.0.0", "::")


@click.command()
@options.serving
def worker(**common: Any) -> None:
    """Heal clusters, start and end leases, and finish what killed commands have left.

    It runs until it is stopped. With no cloud chosen, it uses the one that each was made with.

    \b
    Example:
      stoker worker --os-cloud mycloud
    """
    from stoker.cli.daemon import Daemon

    Daemon(**common).work()


def _address(ctx: click.Context, param: click.Parameter, written: str) -> str | tuple[str, int]:
    if written.startswith("/"):
        return written
    match = re.fullmatch(r"(?:\[([\w:]+)\]|([\w.-]+)):(\d{1,5})", written, re.ASCII)
    if not match or not 0 < int(match[3]) <= 65535:
        raise click.BadParameter("write HOST:PORT, or the whole path of a Unix socket")
    return match[1] or match[2], int(match[3])


@click.command()
@options.serving
@click.option(
    "--bind",
    default="127.0.0.1:8004",
    show_default=True,
    callback=_address,
    metavar="ADDRESS",
    help="Where to listen: HOST:PORT, or the path of a Unix socket.",
)
@click.option(
    "--public-url",
    callback=options.plain_url,
    metavar="URL",
    help="How clients and servers reach the service. By default where it listens.",
)
def serve(bind: str | tuple[str, int], public_url: str | None, **common: Any) -> None:
    """Answer the APIs of Heat, Senlin and Blazar, and do all that a worker does.

    \b
    Example:
      stoker serve --os-cloud stoker --bind 10.0.0.5:8004
    """
    from stoker.cli.daemon import Daemon

    if not public_url:
        if isinstance(bind, str) or bind[0] in _EVERYWHERE:
            raise click.UsageError("with that --bind, say in --public-url how clients reach it")
        public_url = url_of(bind)
    Daemon(**common).serve(bind, public_url)


def on_loopback(ctx: click.Context, param: click.Parameter, written: str) -> tuple[str, int]:
    address = _address(ctx, param, written)
    if isinstance(address, str) or not re.fullmatch(r"localhost|127(\.\d+){3}|::1", address[0]):
        raise click.BadParameter(
            "it has no TLS, so it listens only on loopback: use `stoker serve`"
        )
    return address


def url_of(address: tuple[str, int]) -> str:
    return (
        f"http://[{address[0]}]:{address[1]}"
        if ":" in address[0]
        else "http://{}:{}".format(*address)
    )


console_address = click.option(
    "--bind",
    default="127.0.0.1:8005",
    show_default=True,
    callback=on_loopback,
    metavar="ADDRESS",
    help="Where the console listens, on loopback.",
)


@click.command()
@options.serving
@console_address
def console(bind: tuple[str, int], **common: Any) -> None:
    """Open the web console for yourself, and do a worker's job meanwhile.

    \b
    Example:
      stoker console --os-cloud mycloud
    """
    from stoker.cli.daemon import Daemon

    Daemon(**common).console(bind, url_of(bind), {})
