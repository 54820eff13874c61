"""`stoker demo`: the real commands, run against the simulated cloud."""

import click

from stoker.cli.commands.worker import console_address, url_of


@click.command()
@click.argument(
    "subject", type=click.Choice(["stack", "cluster", "lease", "purge", "console"]), default="stack"
)
@console_address
@click.pass_context
def demo(ctx: click.Context, subject: str, bind: tuple[str, int]) -> None:
    """Watch Stoker build something in a simulated cloud, and cope with sabotage.

    It needs no credentials, and touches no real cloud and none of your state.

    \b
    Example:
      stoker demo cluster
    """
    from stoker.cli.simulated import play_demo, serve_demo

    if subject == "console":
        serve_demo(ctx.find_root().command, bind, url_of(bind))
    else:
        play_demo(ctx.find_root().command, subject)
