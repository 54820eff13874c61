"""`stoker demo`: the real commands, run against the simulated cloud."""

import click


@click.command()
@click.argument(
    "subject", type=click.Choice(["stack", "cluster", "lease", "purge"]), default="stack"
)
@click.pass_context
def demo(ctx: click.Context, subject: str) -> None:
    """Watch Stoker build something in a simulated cloud, and cope with sabotage.

    It needs no credentials, and touches no real cloud and none of your state.

    \b
    Example:
      stoker demo cluster
    """
    from stoker.cli.simulated import play_demo

    play_demo(ctx.find_root().command, subject)
