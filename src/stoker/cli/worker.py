"""`stoker worker`."""

from typing import Any

import click

from stoker.cli import options


@click.command()
@options.serving
def worker(**common: Any) -> None:
    """Heal clusters, start and end leases, and finish what killed commands have left.

    It runs until it is stopped. With no cloud chosen, it uses the one that each was made with.

    \b
    Example:
      stoker worker --os-cloud mycloud
    """
    from stoker.cli.attendance import attend

    attend(**common)
