"""Who is calling the service, and what their roles and access rules allow."""

import hashlib
import re
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from fnmatch import fnmatchcase

from stoker.base.errors import BadInput, Forbidden
from stoker.cloud.client import Cloud
from stoker.cloud.keystone import AccessRule, KeystoneClient, NamedId, Token

MOST_CACHED = 1000
CACHED_FOR = 60.0  # A revoked token is accepted for this many seconds at most.
_MEMBER_ROLES = {"admin", "member", "_member_"}


class Access(Enum):
    PUBLIC = "anyone"  # The route reveals nothing, or its address is the secret.
    READ = "a reader"
    WRITE = "a member"
    ADMIN = "an admin"


class Unauthenticated(BadInput):
    """The token is missing or invalid, or its access rules exclude the request."""


@dataclass(frozen=True)
class Author:
    """A user of the service, in the project that their token is scoped to."""

    token: Token
    project: NamedId
    apis: frozenset[str]  # Those of the service's APIs that they may write to.
    granted: Access | None = None  # What the operator's rules give them for this one request.

    @property
    def user(self) -> NamedId:
        return self.token.details.user

    @property
    def roles(self) -> set[str]:
        return {role.name.lower() for role in self.token.details.roles}

    @property
    def is_admin(self) -> bool:
        return is_admin(self.token)

    def has(self, access: Access) -> bool:
        if self.granted and [*Access].index(access) <= [*Access].index(self.granted):
            return True
        if access is Access.ADMIN:
            return self.is_admin
        is_reader = access is Access.READ and "reader" in self.roles
        return is_reader or bool(self.roles & _MEMBER_ROLES)

    def require(self, access: Access) -> None:
        if not self.has(access):
            raise Forbidden(f"only {access.value} may do that")

    def check_access_rules(self, api: str, method: str, path: str) -> None:
        if not _rules_allow(access_rules(self.token), api, method, path):
            raise Unauthenticated(
                "the access rules of this application credential do not allow that"
            )


class Authenticator:
    """Turns tokens into authors, and remembers Keystone's answers briefly."""

    def __init__(self, operator: Cloud, writes: Mapping[str, Sequence[tuple[str, str]]]) -> None:
        """`writes` has, for each API, a method and a sample path of each route that writes."""
        self._keystone, self._now = KeystoneClient(operator), operator.clock.now
        self._writes = writes
        self._known: OrderedDict[bytes, tuple[float, Author]] = OrderedDict()

    async def author(self, token: str) -> Author:
        if not re.fullmatch(r"[!-~]{1,8192}", token):
            raise Unauthenticated("this needs a Keystone token in X-Auth-Token")
        key, now = hashlib.sha256(token.encode()).digest(), self._now()
        if not (known := self._known.pop(key, None)) or now >= known[0]:
            author = await self._validate(token)
            known = min(now + CACHED_FOR, author.token.expires_at), author
        self._known[key] = known
        if len(self._known) > MOST_CACHED:
            self._known.popitem(last=False)
        return known[1]

    async def _validate(self, text: str) -> Author:
        if not (token := await self._keystone.validate(text)):
            raise Unauthenticated("Keystone does not accept this token")
        if not token.details.project:
            raise Forbidden("this needs a token that is scoped to a project")
        # A template can do all that an API can, so its author needs every write of that API.
        writable = (
            api
            for api, writes in self._writes.items()
            if all(_rules_allow(access_rules(token), api, *write) for write in writes)
        )
        return Author(token, token.details.project, frozenset(writable))


def is_admin(token: Token) -> bool:
    has_role = any(role.name.lower() == "admin" for role in token.details.roles)
    return has_role and token.details.is_admin_project


def access_rules(token: Token) -> list[AccessRule] | None:
    credential = token.details.application_credential
    return credential.access_rules if credential else None


def _rules_allow(rules: list[AccessRule] | None, api: str, method: str, path: str) -> bool:
    """A rule's path may be written with or without the step that names the API."""
    return rules is None or any(
        (rule.service, rule.method) == (api, method)
        and _matches(rule.path.split("/"), written.split("/"))
        for rule in rules
        for written in (path, f"/{api}{path}")
    )


def _matches(pattern: list[str], steps: list[str]) -> bool:
    """It goes step by step, because a user could make a regular expression run for ever."""
    ends = {0}
    for part in pattern:
        if part == "**":
            ends = set(range(min(ends, default=len(steps) + 1), len(steps) + 1))
        else:
            glob = re.sub(r"{[^{}]*}", "*", part)
            ends = {n + 1 for n in ends if n < len(steps) and fnmatchcase(steps[n], glob)}
    return len(steps) in ends
