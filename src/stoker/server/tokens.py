"""Who is calling, and what they may do."""

import hashlib
import re
from collections import OrderedDict
from collections.abc import Iterable
from fnmatch import fnmatchcase

from stoker.base.errors import Forbidden
from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.cloud.delegation import expiry
from stoker.cloud.errors import Refused
from stoker.operations.authorities import Author
from stoker.server.routes import ADMIN, READ, WRITE, Access, Api, Refusal

MOST_CACHED = 1000
CACHED_FOR = 60.0  # So a revoked token is taken for this long at most.
_MEMBERS = {"admin", "member", "_member_"}


def has(author: Author, access: Access) -> bool:
    if access is ADMIN:
        return author.is_admin
    return not (_MEMBERS | ({"reader"} if access is READ else set())).isdisjoint(author.roles)


def _fits(pattern: list[str], steps: list[str]) -> bool:
    """Step by step, and not by a regular expression, which a user could make take for ever."""
    ends = {0}
    for part in pattern:
        if part == "**":
            ends = set(range(min(ends, default=len(steps) + 1), len(steps) + 1))
        else:
            glob = re.sub(r"{[^{}]*}", "*", part)
            ends = {n + 1 for n in ends if n < len(steps) and fnmatchcase(steps[n], glob)}
    return len(steps) in ends


def rules_allow(rules: list[Json] | None, api: str, method: str, path: str) -> bool:
    """A rule's path may be written with or without the step that names the API."""
    return rules is None or any(
        (rule["service"], rule["method"]) == (api, method)
        and _fits(rule["path"].split("/"), written.split("/"))
        for rule in rules
        for written in (path, f"/{api}{path}")
    )


def check(author: Author, access: Access, api: str, method: str, path: str) -> None:
    if not has(author, access):
        raise Forbidden(f"only {access.value} may do that")
    if not rules_allow(author.access_rules, api, method, path):
        raise Refusal(401, "the access rules of this application credential do not allow that")


class Tokens:
    def __init__(self, cloud: Cloud, apis: Iterable[Api]) -> None:
        self._cloud = cloud
        self._apis = list(apis)
        self._known: OrderedDict[bytes, tuple[float, Author]] = OrderedDict()

    async def author(self, token: str) -> Author:
        if not re.fullmatch(r"[!-~]{1,8192}", token):
            raise Refusal(401, "this needs a Keystone token in X-Auth-Token")
        key, now = hashlib.sha256(token.encode()).digest(), self._cloud.clock.now()
        if not (known := self._known.pop(key, None)) or now >= known[0]:
            author = await self._validate(token)
            known = min(now + CACHED_FOR, expiry(author.about)), author
        self._known[key] = known
        if len(self._known) > MOST_CACHED:
            self._known.popitem(last=False)
        return known[1]

    async def _validate(self, token: str) -> Author:
        """Any token may ask about itself, so the service's own user needs no right to."""
        headers = {
            "X-Auth-Token": token,
            "X-Subject-Token": token,
            "OpenStack-Identity-Access-Rules": "1.0",  # Our word that we enforce them.
        }
        try:
            about = (await self._cloud.ask_keystone("GET", "/auth/tokens", headers))[0]["token"]
        except Refused:
            raise Refusal(401, "Keystone does not accept this token") from None
        if "project" not in about:
            raise Forbidden("this needs a token that is scoped to a project")
        rules = Author(token, about, frozenset()).access_rules
        writable = (api.name for api in self._apis if _may_write_all(rules, api))
        return Author(token, about, frozenset(writable))


def _may_write_all(rules: list[Json] | None, api: Api) -> bool:
    """A template can do all that an API can, so nothing less will do."""
    writes = (route for route in api.routes if route.access is WRITE and not route.unbuilt)
    return all(rules_allow(rules, api.name, route.method, route.sample) for route in writes)
