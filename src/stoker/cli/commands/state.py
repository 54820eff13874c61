"""`stoker state`: the key, backups and the check."""

import sys
from pathlib import Path

import click

from stoker.cli import completion, options

_file = click.argument("file", type=Path, shell_complete=completion.files)


@click.group()
def state() -> None:
    """Back up, restore and check the state, and rotate its key.

    \b
    Example:
      stoker state backup stoker-backup.db
    """


def _report(result: dict[str, object], text: str, *, as_json: bool) -> None:
    from stoker.cli.output import report

    if as_json:
        report.print_json(result)
    else:
        report.prose(report.results(), text)


@state.command("rotate-key")
@options.reading
def rotate_key(state: str, as_json: bool) -> None:
    """Encrypt every secret with a new key. The service can keep running.

    \b
    Example:
      stoker state rotate-key
    """
    from stoker.operations import maintenance
    from stoker.operations.state import open_state

    with open_state(state) as store:
        count, file = maintenance.rotate_key(store), store.vault.file
    text = (
        f"{count} values are now encrypted with the key on the first line of {file}. Back that "
        "file up. Its other lines are older keys, which only older backups need."
    )
    _report({"encrypted": count, "key_file": str(file)}, text, as_json=as_json)


@state.command()
@_file
@options.reading
def backup(file: Path, state: str, as_json: bool) -> None:
    """Copy the state, as it is at one moment, to a new file. The service can keep running.

    \b
    Example:
      stoker state backup stoker-backup.db
    """
    from stoker.operations import maintenance

    maintenance.back_up(state, file)
    text = f"Backed up to {file}. The key is not in it: keep a copy of that in another place."
    _report({"file": str(file)}, text, as_json=as_json)


@state.command()
@_file
@options.reading
def restore(file: Path, state: str, as_json: bool) -> None:
    """Copy a backup, or any state file, to a new file or an empty database.

    \b
    Example:
      stoker state restore stoker-backup.db --state postgresql://stoker@db/stoker
    """
    from stoker.operations import maintenance

    maintenance.copy_to_empty(str(file), state)
    text = f"Restored {file}. Put its key in place, and run: stoker state check"
    _report({"file": str(file)}, text, as_json=as_json)


@state.command()
@options.reading
def check(state: str, as_json: bool) -> None:
    """Read and decrypt the whole state, and report any damage. It exits with 1 if there is some.

    \b
    Example:
      stoker state check
    """
    from stoker.cli.output import report
    from stoker.operations import maintenance
    from stoker.operations.state import read_state

    with read_state(state) as store:
        found = maintenance.check(store)
    for problem in () if as_json else found.problems:
        report.line(report.results(), problem)
    verdict = "is damaged" if found.problems else "is whole"
    text = f"{store.path} {verdict}. Stacks, clusters and other owners in it: {found.owners}."
    _report({"owners": found.owners, "problems": found.problems}, text, as_json=as_json)
    sys.exit(options.ExitCode.FAILED if found.problems else options.ExitCode.DONE)
