"""`stoker demo`: the real commands, run against the simulated cloud."""

import click


@click.command()
@click.argument(
    "subject", type=click.Choice(["stack", "cluster", "lease", "purge"]), default="stack"
)
@click.pass_context
def demo(ctx: click.Context, subject: str) -> None:
    """Build something in a simulated cloud, sabotage it, and see Stoker cope.

    It needs no credentials, and touches no real cloud and none of your state.

    \b
    Example:
      stoker demo cluster
    """
    from stoker.cli.simulated import play_demo

    play_demo(ctx.find_root().command, subject)
