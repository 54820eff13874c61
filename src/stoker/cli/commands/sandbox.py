"""`stoker sandbox`: a simulated cloud to practise in."""

import json
import os
import socket
import sys
from typing import Any

import click

from stoker.base.errors import BadInput

# A start-up file could set OS_CLOUD, and so lead the commands back to a real cloud.
SHELL = ("bash", "--norc")


@click.group()
def sandbox() -> None:
    """Practise in a simulated cloud, and break things in it by hand.

    \b
    Example:
      stoker sandbox shell
    """


@sandbox.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1)
def shell(command: tuple[str, ...]) -> None:
    """Open a shell in which every command uses a new simulated cloud and an empty state.

    Both are gone when you exit. With a COMMAND, run that instead of a shell. The cloud has the
    images cirros and ubuntu, the flavors m1.tiny and m1.small, and the external network public.
    Its clouds.yaml has the clouds demo (the default) and admin.

    \b
    Example:
      stoker sandbox shell
    """
    import asyncio

    from stoker.demo.sandbox import run_in_sandbox

    if not command:
        click.echo("This shell uses a simulated cloud. To discard it, type exit.", err=True)
    sys.exit(asyncio.run(run_in_sandbox(command or SHELL)))


def _send(words: tuple[str, ...]) -> Any:
    """Only the sandbox's own socket is used, so these commands cannot reach a real cloud."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(os.environ["STOKER_SANDBOX"])
        except (KeyError, OSError):
            raise BadInput("this works only inside `stoker sandbox shell`") from None
        connection.sendall(json.dumps(words).encode())
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile() as answer:
            return json.load(answer)


def _perform(*words: str) -> Any:
    if "error" in (answer := _send(words)):
        raise BadInput(answer["error"])
    return answer["objects"]


@sandbox.command("list")
def list_objects() -> None:
    """List what the project holds in the simulated cloud.

    \b
    Example:
      stoker sandbox list
    """
    from stoker.cli.output import report

    keys = ("kind", "name", "status", "id")
    report.listing(_perform("list"), keys, "The project is empty.", as_json=False)


@sandbox.command()
@click.argument("kind")
@click.argument("name")
def delete(kind: str, name: str) -> None:
    """Delete an object in the simulated cloud, without telling Stoker.

    \b
    Example:
      stoker sandbox delete server web-server
    """
    _perform("delete", kind, name)


@sandbox.command()
@click.argument("kind")
@click.argument("name")
@click.argument("new_name")
def rename(kind: str, name: str, new_name: str) -> None:
    """Rename an object in the simulated cloud, without telling Stoker.

    \b
    Example:
      stoker sandbox rename network web-network scratch
    """
    _perform("rename", kind, name, new_name)


@sandbox.command()
@click.argument("volume")
@click.argument("name")
def snapshot(volume: str, name: str) -> None:
    """Take a snapshot of a volume in the simulated cloud, as a colleague might.

    \b
    Example:
      stoker sandbox snapshot web-data backup
    """
    _perform("snapshot", volume, name)
