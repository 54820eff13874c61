"""Acts for another user: by a trust, an application credential of theirs, or their token."""

import asyncio
import math
from enum import StrEnum

from msgspec import Struct

from stoker.cloud.client import Cloud
from stoker.cloud.errors import NeedsCredentials, NotDelivered, Refused, Unavailable
from stoker.cloud.identity import renewal_time
from stoker.cloud.keystone import Credential, KeystoneClient, NamedId
from stoker.cloud.service import Service

TRUSTED_FOR = 10.0  # Seconds after a log-in during which a grant is taken to work still.


class GrantSort(StrEnum):
    TRUST = "trust"
    CREDENTIAL = "application credential"
    TOKEN = "token"


class Grant(Struct, frozen=True, omit_defaults=True):
    """What it takes to act for a user. The encoded names are a stored format."""

    sort: GrantSort
    user: NamedId
    project: NamedId
    is_admin: bool
    apis: tuple[str, ...]  # Those of Stoker's APIs that the user may write to.
    trust_id: str = ""
    credential: Credential | None = None
    token: str = ""
    expires_at: float = math.inf

    @property
    def is_temporary(self) -> bool:
        return self.sort is GrantSort.TOKEN


class Delegate:
    """The identity that a grant gives."""

    def __init__(self, operator: Cloud, grant: Grant) -> None:
        self._own, self._now = operator.identity, operator.clock.now
        self._keystone = KeystoneClient(operator)
        self._grant = grant
        self._lock = asyncio.Lock()
        self._token, self._logged_in_at, self._renew_at = grant.token, -math.inf, -math.inf
        self.label = f"user {grant.user.name}"
        self.user_id, self.user_name = grant.user.id, grant.user.name
        self.project_id, self.project_name = grant.project.id, grant.project.name
        self.region, self.tls = self._own.region, self._own.tls
        self.catalog_types = self._own.catalog_types

    def endpoint(self, service: Service) -> str | None:
        """The service's own endpoint, which is up to date and follows the operator's settings."""
        url = self._own.endpoint(service)
        return url and url.replace(self._own.project_id, self.project_id)

    def proxy(self, url: str) -> str | None:
        return self._own.proxy(url)

    async def token(self, rejected: str | None = None) -> str:
        if self._grant.is_temporary:
            if rejected or self._now() >= self._grant.expires_at:
                raise NeedsCredentials(
                    "it needs credentials: its author's token has expired, was revoked, or has "
                    "access rules that do not allow this"
                )
            return self._token
        async with self._lock:
            if self._token == rejected or self._now() >= self._renew_at:
                await self._log_in()
            return self._token

    async def check(self) -> None:
        """Raise `NeedsCredentials` if Keystone no longer honours the grant."""
        if self._grant.is_temporary:
            if not await self._keystone.validate(await self.token()):
                await self.token(rejected=self._token)
        elif self._now() >= self._logged_in_at + TRUSTED_FOR:
            await self.token(rejected=self._token)

    async def _log_in(self) -> None:
        grant = self._grant
        try:
            if grant.credential:
                token = await self._keystone.log_in_by_credential(grant.credential)
            else:
                token = await self._keystone.log_in_by_trust(grant.trust_id)
        except Refused as refusal:
            why = f"its author's {grant.sort} no longer works ({refusal.message})"
            raise NeedsCredentials(f"it needs credentials: {why}") from refusal
        except Unavailable as error:
            raise NotDelivered(str(error)) from error
        self._token, self._logged_in_at = token.text, self._now()
        self._renew_at = renewal_time(self._now(), token.expires_at - self._now())
