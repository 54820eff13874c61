"""The `stoker` command. Each module is imported only once it is needed, so that help is quick."""

import gc
import io
import sys
from importlib import import_module
from typing import Any

import click

from stoker import __version__

# Each command's module, and its line in the help.
_COMMANDS = {
    "cluster": ("cluster", "Run clusters that keep their size and heal themselves."),
    "console": ("worker", "Open the web console for yourself."),
    "demo": ("demo", "Watch Stoker cope with faults in a simulated cloud."),
    "host": ("host", "Manage the compute hosts that can be leased."),
    "lease": ("lease", "Book hosts, slots for servers and floating IPs, now or later."),
    "migrate": ("migrate", "Move all that a cloud's Heat or Blazar has into Stoker."),
    "purge": ("purge", "Delete everything in a project."),
    "sandbox": ("sandbox", "Practise in a simulated cloud, and break things in it by hand."),
    "serve": ("worker", "Serve the APIs of Heat, Senlin and Blazar, and run a worker."),
    "stack": ("stack", "Check templates, and plan, apply, inspect and delete stacks."),
    "state": ("state", "Back up, restore and check the state, and rotate its key."),
    "worker": ("worker", "Heal clusters, start and end leases, and resume unfinished work."),
}


class _Main(click.Group):
    def __init__(self, **settings: Any) -> None:
        # click needs only the names to list commands and to suggest one for a misspelling.
        super().__init__(commands=[click.Command(name) for name in _COMMANDS], **settings)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _ = _COMMANDS[cmd_name]
        command: click.Command = getattr(import_module(f"{__name__}.commands.{module}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, text) for name, (_, text) in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        from stoker.base.errors import BadInput, StokerError
        from stoker.cli.options import ExitCode, printable

        if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may lack some characters.
            sys.stdout.reconfigure(errors="backslashreplace")
        gc.set_threshold(100_000)  # Nearly every object lives until the command ends.
        try:
            return super().invoke(ctx)
        except StokerError as error:
            lines = "\n       ".join(map(printable, str(error).split("\n")))
            click.echo(f"Error: {lines}", err=True)
            ctx.exit(ExitCode.BAD_INPUT if isinstance(error, BadInput) else ExitCode.FAILED)
        except (click.NoSuchCommand, click.NoSuchOption) as error:
            from stoker.cli.hints import with_hint

            raise with_hint(error) from None
        except (KeyboardInterrupt, click.Abort) as interruption:
            click.echo(f"\nInterrupted. {interruption}".rstrip(), err=True)
            ctx.exit(ExitCode.INTERRUPTED)


@click.group(cls=_Main, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="stoker")
def main() -> None:
    """Run stacks, self-healing clusters and host leases on OpenStack.

    \b
    Example:
      stoker demo
      stoker stack apply web -t web.yaml --os-cloud mycloud
    """
