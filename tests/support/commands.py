"""The tree of commands, and the lines that people are told to type."""

import re
import shlex

import click

from stoker.cli import main

# Where a command can start, and up to the next of the shell's operators that is not quoted.
_CALL = re.compile(r"""(?:^|[|;&]|\$\(|^\$)\s*(?:\S*/)?stoker ((?:'[^']*'|"[^"]*"|[^|;&<>)])*)""")


def walk(command=main, words=()):
    """Each command and group, with the words that lead to it."""
    yield words, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from walk(command.get_command(context, name), (*words, name))


def calls_in(script):
    """The words after each `stoker` that some lines of shell would run."""
    for line in script.replace("\\\n", " ").splitlines():
        for call in _CALL.findall(line):
            yield shlex.split(call, comments=True)


def parse(words):
    """Raise what the real command would for such words, but run nothing. It gives their path."""
    command, context, path = main, None, ()
    try:
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            context = click.Context(command, context, **command.context_settings)
            name, command, words = command.resolve_command(context, list(words))
            path += (name,)
        if words or not isinstance(command, click.Group):
            parsed = command.make_context("stoker", list(words), context)
            # `cluster scale` takes any unknown option for a size such as -2, until it runs.
            if str(parsed.params.get("change")).startswith("--"):
                raise click.NoSuchOption(parsed.params["change"])
    except click.exceptions.Exit:  # It has printed its help or version.
        pass
    return path
