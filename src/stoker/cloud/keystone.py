"""What the service asks Keystone about its users. Stoker's own log-in is in `identity`."""

from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec import Struct, field

from stoker.base.times import parse_iso
from stoker.base.values import Json
from stoker.cloud.client import Cloud, interpret
from stoker.cloud.errors import NeedsCredentials, NotDelivered, NotOffered, Refused, Unavailable
from stoker.cloud.identity import LOG_IN_TIMEOUT
from stoker.cloud.service import KEYSTONE, Call

TRUSTS = "/OS-TRUST/trusts"


class NamedId(Struct, frozen=True):
    id: str
    name: str = ""


class AccessRule(Struct, frozen=True):
    service: str
    method: str
    path: str


class Delegation(Struct, frozen=True):
    """The trust or application credential through which a token was issued."""

    id: str
    access_rules: list[AccessRule] | None = None


class TokenDetails(Struct, frozen=True):
    """The part of Keystone's description of a token that Stoker uses."""

    user: NamedId
    expires_at: str
    project: NamedId | None = None
    roles: list[NamedId] = []
    is_admin_project: bool = True
    application_credential: Delegation | None = None
    trust: Delegation | None = field(name="OS-TRUST:trust", default=None)


@dataclass(frozen=True)
class Token:
    text: str
    details: TokenDetails

    @property
    def expires_at(self) -> float:
        return parse_iso(self.details.expires_at)


class Credential(Struct, frozen=True):
    """An application credential."""

    id: str
    secret: str


def _as(token: str) -> dict[str, str]:
    return {"X-Auth-Token": token}


class KeystoneClient:
    """`Refused` is always Keystone's own verdict. Any other failure is `Unavailable`."""

    def __init__(self, operator: Cloud) -> None:
        self._operator = operator

    async def validate(self, token: str) -> Token | None:
        """None if the token is not valid."""
        call = Call(KEYSTONE, "GET", "/auth/tokens?nocatalog")
        # The second header is our word that we enforce access rules.
        about = {"X-Subject-Token": token, "OpenStack-Identity-Access-Rules": "1.0"}
        try:
            # Any token may ask about itself, so the service's own user needs no role for this.
            return await self._token(call, about | {"X-Auth-Token": token})
        except Refused as refusal:
            if refusal.status != 403:
                return None
        # Keystone makes an exception of a token from an impersonating trust.
        own = None
        for _ in range(2):  # A 401 is now about our own token, so the second try has a new one.
            own = await self._own_token(rejected=own)
            try:
                return await self._token(call, about | {"X-Auth-Token": own})
            except Refused as refusal:
                if refusal.status not in (401, 403):
                    return None
                if refusal.status == 403:
                    break
        raise NotDelivered(
            "Keystone does not let the service validate a token from a trust: the operator has "
            "to give the service's own user the role 'service'"
        )

    async def log_in_by_credential(self, credential: Credential) -> Token:
        return await self._log_in("application_credential", msgspec.to_builtins(credential), {})

    async def log_in_by_password(self, name: str, domain: str, password: str, code: str) -> Token:
        """`code` is the second factor, for a user who has one."""
        user = {"name": name, "domain": {"name": domain}}
        proofs: Json = {"password": {"user": user | {"password": password}}}
        proofs |= {"totp": {"user": user | {"passcode": code}}} if code else {}
        body = {"auth": {"identity": {"methods": list(proofs), **proofs}}}
        return await self._token(Call(KEYSTONE, "POST", "/auth/tokens?nocatalog", body), {})

    async def projects_of(self, token: str) -> list[NamedId]:
        body, _ = await self._exchange(Call(KEYSTONE, "GET", "/auth/projects"), _as(token))
        return sorted(msgspec.convert(body["projects"], list[NamedId]), key=lambda each: each.name)

    async def scoped(self, token: str, project_id: str) -> Token:
        return await self._log_in(
            "token", {"id": token}, {"scope": {"project": {"id": project_id}}}
        )

    async def log_in_by_trust(self, trust_id: str) -> Token:
        scope, own = {"scope": {"OS-TRUST:trust": {"id": trust_id}}}, await self._own_token()
        with suppress(Refused):  # It may be our own token that is at fault, and not the trust.
            return await self._log_in("token", {"id": own}, scope)
        return await self._log_in("token", {"id": await self._own_token(own)}, scope)

    async def create_trust(self, token: Token, project_id: str) -> str:
        """Let the service's own user act as the token's user, with the token's roles."""
        terms = {
            "trustor_user_id": token.details.user.id,
            "trustee_user_id": self._operator.identity.user_id,
            "project_id": project_id,
            "impersonation": True,
            "roles": [{"id": role.id} for role in token.details.roles],
        }
        return str((await self._create(token, TRUSTS, "trust", terms))["id"])

    async def delete_trust(self, token: str, trust_id: str) -> None:
        await self._exchange(Call(KEYSTONE, "DELETE", f"{TRUSTS}/{trust_id}"), _as(token))

    async def delete_credential(self, token: str, user_id: str, credential_id: str) -> None:
        path = f"/users/{user_id}/application_credentials/{credential_id}"
        await self._exchange(Call(KEYSTONE, "DELETE", path), _as(token))

    async def create_credential(self, token: Token) -> Credential:
        terms = {
            "name": f"stoker-{self._operator.clock.new_id()}",
            "description": "With this, Stoker works on your stacks and clusters.",
            "roles": [{"id": role.id} for role in token.details.roles],
        }
        path = f"/users/{token.details.user.id}/application_credentials"
        made = await self._create(token, path, "application_credential", terms)
        return msgspec.convert(made, Credential)

    async def _create(self, token: Token, path: str, key: str, terms: Json) -> Json:
        body, _ = await self._exchange(Call(KEYSTONE, "POST", path, {key: terms}), _as(token.text))
        if not (made := body.get(key)):
            raise Unavailable("Keystone did not say what it had created")
        return dict(made)

    async def _own_token(self, rejected: str | None = None) -> str:
        """A fault in the service's own credentials must not pass for one in a user's."""
        try:
            return await self._operator.identity.token(rejected)
        except NeedsCredentials as error:
            raise NotDelivered("the service cannot log in with its own credentials") from error

    async def _log_in(self, method: str, proof: Json, scope: Json) -> Token:
        body = {"auth": {"identity": {"methods": [method], method: proof}, **scope}}
        return await self._token(Call(KEYSTONE, "POST", "/auth/tokens?nocatalog", body), {})

    async def _token(self, call: Call, headers: dict[str, str]) -> Token:
        body, token = await self._exchange(call, headers)
        try:
            return Token(token, msgspec.convert(body.get("token"), TokenDetails))
        except msgspec.ValidationError as error:
            raise Unavailable("Keystone sent something other than a token") from error

    async def _exchange(self, call: Call, headers: dict[str, str]) -> tuple[Json, str]:
        """The body of the reply, and the token that it is about."""
        reply = await self._operator.request(call, headers, LOG_IN_TIMEOUT)
        try:
            body = interpret(call, reply)
        except Refused as refusal:
            if isinstance(refusal, NotOffered) or not KEYSTONE.own_error(reply):
                raise Unavailable(f"Keystone's address answered {reply.status}") from refusal
            raise
        return body, headers.get("X-Subject-Token") or reply.headers.get("X-Subject-Token", "")
