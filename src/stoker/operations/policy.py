"""The operator's own access rules: an oslo.policy file, with the peers' names for the rules."""

from pathlib import Path
from typing import Any

from stoker.base.errors import BadInput
from stoker.operations.access import Author

_ADMIN_OR_OWNER = "rule:admin or project_id:%(project_id)s"
# Heat, Senlin and Blazar define these, so a file that was written for them may refer to them.
_BASE_RULES = {
    **dict.fromkeys(("admin", "context_is_admin", "project_admin"), "is_admin:True"),
    "admin_or_owner": _ADMIN_OR_OWNER,
    "deny_stack_user": "not role:heat_stack_user",
    "deny_everybody": "!",
    "allow_everybody": "",
}


class Policy:
    """The file is read again whenever it has changed."""

    def __init__(self, file: Path | None) -> None:
        self._enforcer = _enforcer(file) if file else None

    def verdict(self, rule: str, author: Author) -> bool | None:
        """None if the file does not have the rule, so that Stoker's own applies."""
        if not self._enforcer:
            return None
        self._enforcer.load_rules()
        if rule not in self._enforcer.file_rules:
            return None
        credentials = {
            "user_id": author.user.id,
            "project_id": author.project.id,
            "roles": sorted(author.roles),
            "is_admin": author.is_admin,
            "is_admin_project": author.token.details.is_admin_project,
        }
        return bool(self._enforcer.enforce(rule, {"project_id": author.project.id}, credentials))


def _enforcer(file: Path) -> Any:
    from oslo_config import cfg
    from oslo_policy import policy

    (settings := cfg.ConfigOpts())(args=[], default_config_files=[], default_config_dirs=[])
    enforcer = policy.Enforcer(settings, policy_file=str(file))
    enforcer.register_defaults([policy.RuleDefault(*each) for each in _BASE_RULES.items()])
    try:
        policy.parse_file_contents(file.read_text("utf-8-sig")).items()
        enforcer.load_rules()
        enforcer.check_rules(raise_on_violation=True)
    except (OSError, ValueError, AttributeError, policy.InvalidDefinitionError) as error:
        why = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise BadInput(f"cannot use the policy file {file}: {why}") from error
    return enforcer
