"""Acts for another user: by a trust, an application credential of theirs, or their token."""

import asyncio

from stoker.base.times import parse_iso
from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.cloud.errors import NeedsCredentials, NotDelivered, Refused, Unavailable
from stoker.cloud.identity import RENEW_AHEAD
from stoker.cloud.service import Service

TRUST, CREDENTIAL, TOKEN = "trust", "application credential", "token"


def expiry(token: Json) -> float:
    return parse_iso(token["expires_at"])


def endpoints_in(token: Json, operator: Cloud) -> dict[str, str]:
    """By catalog type, in the operator's region."""
    place = operator.identity.interface, operator.identity.region
    return {
        "block-storage" if entry["type"] in ("volumev3", "block-store") else entry["type"]: each[
            "url"
        ]
        for entry in token.get("catalog", [])
        for each in entry["endpoints"]
        if (each["interface"], each.get("region_id") or "") == place
    }


class Delegate:
    """An identity. `grant` has its `sort` and secrets, `user`, `project` and `endpoints`."""

    def __init__(self, operator: Cloud, grant: Json) -> None:
        own = operator.identity
        self._operator = operator
        self.grant = grant
        self._lock = asyncio.Lock()
        self._token, self._renew_at = "", 0.0
        self.label, self.user_id = f"user {grant['user']['name']}", grant["user"]["id"]
        self.project_id, self.project_name = grant["project"]["id"], grant["project"]["name"]
        self.region, self.tls, self.interface = own.region, own.tls, own.interface
        self.catalog_types = own.catalog_types

    def endpoint(self, service: Service) -> str | None:
        # State format 0003 has them by the name of the service.
        urls = self.grant["endpoints"]
        url: str | None = urls.get(service.catalog_type) or urls.get(service.name)
        return url

    def proxy(self, url: str) -> str | None:
        return self._operator.identity.proxy(url)

    async def token(self, rejected: str | None = None) -> str:
        grant, now = self.grant, self._operator.clock.now
        if grant["sort"] == TOKEN:
            if rejected or now() >= grant["expires_at"]:
                raise NeedsCredentials(
                    "it needs credentials: its author's token is no longer taken"
                )
            return str(grant["token"])
        async with self._lock:
            if self._token == rejected or now() >= self._renew_at:
                about, self._token = await self._log_in()
                life = expiry(about["token"]) - now()
                self._renew_at = now() + max(life - RENEW_AHEAD, life / 2)
            return self._token

    async def _log_in(self) -> tuple[Json, str]:
        grant, own = self.grant, self._operator.identity
        try:
            if grant["sort"] == CREDENTIAL:
                return await self._ask("application_credential", grant["credential"], {})
            scope = {"scope": {"OS-TRUST:trust": {"id": grant["trust_id"]}}}
            try:
                return await self._ask("token", {"id": (token := await own.token())}, scope)
            except Refused:  # It may be our own token that is at fault.
                return await self._ask("token", {"id": await own.token(rejected=token)}, scope)
        except Refused as refusal:
            why = f"its author's {grant['sort']} no longer works ({refusal.message})"
            raise NeedsCredentials(f"it needs credentials: {why}") from refusal
        except Unavailable as error:
            raise NotDelivered(str(error)) from error

    async def _ask(self, method: str, proof: Json, scope: Json) -> tuple[Json, str]:
        body = {"auth": {"identity": {"methods": [method], method: proof}, **scope}}
        return await self._operator.ask_keystone("POST", "/auth/tokens?nocatalog", {}, body)
