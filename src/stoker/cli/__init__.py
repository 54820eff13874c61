"""The `stoker` command. Heavy modules are imported inside commands, so that help is quick."""

import gc
import io
import sys
from typing import Any

import click

from stoker import __version__
from stoker.cli.cluster import cluster
from stoker.cli.demo import demo
from stoker.cli.host import host
from stoker.cli.lease import lease
from stoker.cli.options import ExitCode, printable
from stoker.cli.purge import purge
from stoker.cli.stack import stack
from stoker.cli.worker import serve, worker
from stoker.errors import BadInput, StokerError


class _Main(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # A narrow locale must not cost a report.
            sys.stdout.reconfigure(errors="backslashreplace")
        gc.set_threshold(100_000)  # Nearly all that a command makes lives until it ends.
        try:
            return super().invoke(ctx)
        except StokerError as error:
            lines = "\n       ".join(map(printable, str(error).split("\n")))
            click.echo(f"Error: {lines}", err=True)
            ctx.exit(ExitCode.BAD_INPUT if isinstance(error, BadInput) else ExitCode.FAILED)
        except (KeyboardInterrupt, click.Abort):
            click.echo("\nInterrupted. The same command resumes.", err=True)
            ctx.exit(ExitCode.INTERRUPTED)


@click.group(cls=_Main, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="stoker")
def main() -> None:
    """Run stacks, self-healing clusters and host leases on OpenStack. Its teardown finishes.

    \b
    Example:
      stoker demo
      stoker stack apply web -t web.yaml --os-cloud mycloud
    """


main.add_command(stack)
main.add_command(cluster)
main.add_command(lease)
main.add_command(host)
main.add_command(purge)
main.add_command(worker)
main.add_command(serve)
main.add_command(demo)
