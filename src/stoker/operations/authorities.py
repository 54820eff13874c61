"""The credentials with which a wish that came through the service runs: its author's."""

import asyncio
import hashlib
import json
import math
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from stoker.base.values import Json
from stoker.cloud import delegation
from stoker.cloud.client import Cloud
from stoker.cloud.delegation import CREDENTIAL, TOKEN, TRUST, Delegate
from stoker.cloud.errors import NeedsCredentials, Refused
from stoker.cloud.web import AllowList
from stoker.engine.run.context import Context, Permissions
from stoker.store.documents import Document, Documents

SORT = "authority"
MOST_CACHED = 1000
PROVEN_FOR = 10.0  # One that has given a token so lately is taken to work.


@dataclass(frozen=True)
class Author:
    """A user, as Keystone describes their token."""

    token: str
    about: Json
    apis: frozenset[str]  # Those that they may write to.

    @property
    def roles(self) -> list[str]:
        return sorted(role["name"].lower() for role in self.about.get("roles", []))

    @property
    def is_admin(self) -> bool:
        return "admin" in self.roles and self.about.get("is_admin_project", True) is not False

    @property
    def project_id(self) -> str:
        return str(self.about["project"]["id"])

    @property
    def user_id(self) -> str:
        return str(self.about["user"]["id"])

    @property
    def access_rules(self) -> list[Json] | None:
        rules: list[Json] | None = self.about.get("application_credential", {}).get("access_rules")
        return rules


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class Authorities:
    """One serves all the wishes that a user makes with the same roles in the same project."""

    def __init__(self, operator: Context, allowed: AllowList, *, admin: Cloud | None) -> None:
        self._operator = operator
        self._cloud = operator.cloud
        self._cures = admin
        self._documents = Documents(operator.store, SORT)
        self._clouds: OrderedDict[str, Cloud] = OrderedDict()  # By the digest of their grant.
        self._proven: dict[str, float] = {}
        self._binding: dict[str, asyncio.Lock] = {}
        self.allowed = allowed
        self.web = self._cloud.web.within(allowed)

    def _grant(self, author: Author) -> Json:
        about = author.about
        return {
            **{key: {k: about[key][k] for k in ("id", "name")} for key in ("user", "project")},
            "endpoints": delegation.endpoints_in(about, self._cloud),
            "is_admin": author.is_admin,
            "apis": sorted(author.apis),
        }

    def _by_token(self, author: Author) -> Json:
        own = {"sort": TOKEN, "token": author.token, "expires_at": delegation.expiry(author.about)}
        return self._grant(author) | own

    def _connect(self, grant: Json) -> Cloud:
        if (key := _digest(grant)) not in self._clouds:
            self._clouds[key] = self._cloud.as_user(Delegate(self._cloud, grant), self.web)
            if len(self._clouds) > MOST_CACHED:
                self._proven.pop(self._clouds.popitem(last=False)[0], None)
        self._clouds.move_to_end(key)
        return self._clouds[key]

    def _context(self, grant: Json, authority: str) -> Context:
        operator = self._cloud if grant["is_admin"] else None
        return replace(
            self._operator.in_background(),
            cloud=self._connect(grant),
            admin=self._cures,
            deadline=math.inf,
            permissions=Permissions(authority, frozenset(grant["apis"]), operator),
        )

    def glance(self, author: Author) -> Context:
        """For what ends with the request. It stores nothing."""
        return self._context(self._by_token(author), "")

    def context(self, authority: str) -> Context:
        if not (document := self._documents.one(id=authority)):
            raise NeedsCredentials("it needs credentials: its author's are not on record")
        return self._context(document.body, authority)

    async def working(self, authority: str) -> Context:
        """For a new wish with a stored authority: a dead one must not oust one that works."""
        context = self.context(authority)
        identity = context.cloud.identity
        assert isinstance(identity, Delegate)
        await identity.token()
        if identity.grant["sort"] != TOKEN and not await self._works(identity.grant):
            raise NeedsCredentials("it needs credentials: its author's no longer work")
        return context

    async def bind(self, author: Author) -> Context:
        """For a wish, which outlasts the request."""
        origin = [
            author.about.get(key, {}).get("id")
            for key in ("application_credential", "OS-TRUST:trust")
        ]
        key = _digest(author.user_id, author.project_id, author.roles, origin)
        async with self._binding.setdefault(key, asyncio.Lock()):
            known = self._documents.one(id=key)
            grant = known and known.body | self._grant(author)
            if not (grant and grant["sort"] != TOKEN and await self._works(grant)):
                grant = await self._delegate(author)
            if not known or known.body != grant:
                now = self._cloud.clock.now()
                self._documents.save(
                    Document(key, SORT, author.project_id, author.user_id, now, grant)
                )
        return self._context(grant, key)

    async def _works(self, grant: Json) -> bool:
        identity, key, now = self._connect(grant).identity, _digest(grant), self._cloud.clock.now()
        try:
            cached = await identity.token()
            if now >= self._proven.setdefault(key, now) + PROVEN_FOR:
                await identity.token(rejected=cached)
                self._proven[key] = now
        except NeedsCredentials:
            return False
        return True

    async def _delegate(self, author: Author) -> Json:
        """Anything but the token itself would shed its access rules."""
        for make in () if author.access_rules is not None else (self._trust, self._credential):
            with suppress(Refused):
                if grant := await make(author):
                    return grant
        return self._by_token(author)

    async def _ask(self, author: Author, method: str, path: str, body: Json | None = None) -> Json:
        headers = {"X-Auth-Token": author.token}
        return (await self._cloud.ask_keystone(method, path, headers, body))[0]

    async def _trust(self, author: Author) -> Json | None:
        terms = {
            "trustor_user_id": author.user_id,
            "trustee_user_id": self._cloud.identity.user_id,
            "project_id": author.project_id,
            "impersonation": True,
            "roles": [{"id": role["id"]} for role in author.about["roles"]],
        }
        made = (await self._ask(author, "POST", "/OS-TRUST/trusts", {"trust": terms}))["trust"]
        grant = self._grant(author) | {"sort": TRUST, "trust_id": made["id"]}
        if await self._works(grant):
            return grant
        # An operator who logs in by application credential can use no trust.
        await self._ask(author, "DELETE", f"/OS-TRUST/trusts/{made['id']}")
        return None

    async def _credential(self, author: Author) -> Json | None:
        terms = {
            "name": f"stoker-{self._cloud.clock.new_id()}",
            "description": "With this, Stoker works on your stacks and clusters.",
            "roles": [{"id": role["id"]} for role in author.about["roles"]],
        }
        path = f"/users/{author.user_id}/application_credentials"
        reply = await self._ask(author, "POST", path, {"application_credential": terms})
        made = {key: reply["application_credential"][key] for key in ("id", "secret")}
        return self._grant(author) | {"sort": CREDENTIAL, "credential": made}
