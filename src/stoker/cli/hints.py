"""Points users of other tools to Stoker's name for the command or option that they typed."""

import click

# For each group of commands: the words of Heat, Senlin, Blazar, Terraform and the `openstack`
# client, and what to run instead.
_COMMANDS: dict[str, dict[str, str]] = {
    "": {
        "apply create update up deploy stack-create stack-update": "stack apply NAME -t FILE",
        "destroy delete down stack-delete": "stack delete NAME",
        "plan preview diff": "stack plan NAME -t FILE",
        "validate template-validate orchestration": "stack validate -t FILE",
        "list ls stacks stack-list": "stack list",
        "show status stack-show resource-list": "stack show NAME",
        "output output-show": "stack output NAME KEY",
        "graph": "stack graph NAME",
        "refresh check": "stack check NAME",
        "reservation lease-create lease-list lease-show lease-update lease-delete": "lease --help",
        "host-create host-list host-show host-update host-delete": "host --help",
        "node profile policy cluster-create cluster-list": "cluster --help",
        "project cleanup": "purge",
        "help init": "--help",
        "version": "--version",
    },
    "stack": {
        "create update up deploy": "stack apply NAME -t FILE",
        "repair": "stack apply NAME",
        "destroy remove rm down": "stack delete NAME",
        "preview": "stack plan NAME -t FILE",
        "mv rename": "stack move NAME PATH NEW_PATH",
        "rollback": "stack apply NAME --revision N",
        "taint": "stack apply NAME --replace PATH",
        "abandon": "stack forget NAME",
        "import": "stack generate -o FILE",
        "drift refresh": "stack check NAME",
        "ls": "stack list",
        "status describe get resource resources failures outputs": "stack show NAME",
        "event log logs": "stack events NAME",
    },
    "cluster": {
        "create update profile policy": "cluster apply NAME --profile FILE --policy FILE",
        "resize scale-in scale-out expand shrink": "cluster scale NAME SIZE",
        "destroy remove rm": "cluster delete NAME",
        "heal repair": "cluster recover NAME",
        "ls": "cluster list",
        "status describe get members nodes": "cluster show NAME",
        "event action log logs": "cluster events NAME",
    },
    "cluster node": {
        "create": "cluster node add NAME",
        "delete destroy rm": "cluster node remove NAME NODE",
        "list ls show": "cluster show NAME",
        "check": "cluster check NAME",
        "recover": "cluster recover NAME NODE",
    },
    "lease": {
        "apply add book reserve": "lease create NAME --hosts N --for DURATION",
        "update edit": "lease set NAME",
        "prolong renew": "lease extend NAME DURATION",
        "destroy remove rm cancel end": "lease delete NAME",
        "ls": "lease list",
    },
    "host": {
        "create enrol enroll": "host add HOST",
        "update edit unset": "host set HOST",
        "delete destroy rm": "host remove HOST",
        "ls": "host list",
        "allocation": "lease calendar",
    },
}
# Other tools' options, and Stoker's. A hint is given only if the command has that option.
_OPTIONS = {
    "--auto-approve -a": "--yes",  # click reads Terraform's `-auto-approve` as `-a`.
    "-P --parameters --var -v": "--parameter",
    "--template-file --file": "--template",
    "--environment-file --var-file": "--environment",
    "--enable-rollback": "--rollback",
    "-f --format": "--json",
    "--cloud": "--os-cloud",
    "--desired-capacity --capacity": "--size",
}
# Options that need no counterpart, with the option that marks the commands to which that applies.
_NOT_NEEDED = {
    "--wait": ("--timeout", "Leave it out: the command always waits, for up to --timeout."),
    "--existing": ("--rollback", "Leave out -t, and the stack keeps its template and parameters."),
    "--dry-run": ("--rollback", "To see what would change, run: stoker stack plan NAME"),
}


def _look_up(word: str, table: dict[str, str]) -> str:
    return next((value for words, value in table.items() if word in words.split()), "")


def _command_hint(context: click.Context, word: str) -> str:
    names: list[str] = []
    while context.parent:
        names.insert(0, str(context.info_name))
        context = context.parent
    instead = _look_up(word, _COMMANDS.get(" ".join(names), {}))
    return f"Use: stoker {instead}" if instead else ""


def _option_hint(context: click.Context, word: str) -> str:
    known = {flag for option in context.command.params for flag in option.opts}
    if (instead := _look_up(word, _OPTIONS)) in known:
        return f"Use {instead}."
    marker, hint = _NOT_NEEDED.get(word, ("", ""))
    return hint if marker in known else ""


def with_hint(error: click.NoSuchCommand | click.NoSuchOption) -> click.UsageError:
    """A hint takes the place of click's guess at a misspelling."""
    assert error.ctx
    if isinstance(error, click.NoSuchCommand):
        hint = _command_hint(error.ctx, error.command_name)
    else:
        hint = _option_hint(error.ctx, error.option_name)
    return click.UsageError(f"{error.message} {hint}", error.ctx) if hint else error
