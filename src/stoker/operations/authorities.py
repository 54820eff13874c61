"""Stored credentials, with which the service works for a user after their request has ended.

An owner's `authority` is the id of its last author's grant. If that grant is only a token, the id
of the lasting grant that the owner had before follows it, after a `+`. The author's own change runs
with their token. Alarms and healing, which go on after it has expired, use the lasting grant.
A command has no grant, so it leaves the author's place empty and keeps the rest.
"""

import asyncio
import hashlib
import json
import math
from collections import OrderedDict
from contextlib import suppress
from dataclasses import replace
from weakref import WeakValueDictionary

import msgspec

from stoker.cloud.client import Cloud
from stoker.cloud.delegation import Delegate, Grant, GrantSort
from stoker.cloud.errors import NeedsCredentials, Refused, Unavailable
from stoker.cloud.keystone import Credential, KeystoneClient
from stoker.cloud.web import AllowList
from stoker.clusters.journal import RECEIVER
from stoker.engine.run.context import THEN, Context, Permissions
from stoker.operations.access import Author, access_rules
from stoker.store.documents import Document, Documents
from stoker.store.retention import authorities_in_use

SORT = "authority"
RETIRED = "retired authority"  # Nothing uses it, but Keystone still has it.
IN_USE_FOR = 240.0  # No request takes longer from getting a grant to storing its change.
MOST_CACHED = 1000


def author_of(authority: str) -> str:
    """The grant of whoever made the last change. It is empty if a command did."""
    return authority.partition(THEN)[0]


def _grant_id(author: Author) -> str:
    """One grant serves a user for as long as their project, roles and way of logging in last."""
    details = author.token.details
    origin = [each and each.id for each in (details.application_credential, details.trust)]
    parts = [author.user.id, author.project.id, sorted(author.roles), origin]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


class Authorities:
    """Makes and stores users' grants, and gives contexts that act with them."""

    def __init__(self, operator: Context, allowed: AllowList) -> None:
        self.allowed = allowed
        self.web = operator.cloud.web.within(allowed)
        self._operator = operator
        self._keystone = KeystoneClient(operator.cloud)
        self._documents = Documents(operator.store, SORT)
        self._retired = Documents(operator.store, RETIRED)
        self._clouds: OrderedDict[Grant, Cloud] = OrderedDict()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def for_request(self, author: Author) -> Context:
        """Act with the author's token, and store nothing."""
        return self._context("", [_grant(author, GrantSort.TOKEN)])

    async def for_work(self, author: Author, previous: str = "") -> Context:
        """Act with a stored grant of the author's, which is made if none works."""
        grant_id = _grant_id(author)
        async with self._locks.setdefault(grant_id, asyncio.Lock()):
            known = self._stored(grant_id)
            if known and not known.is_temporary and await self._works(known):
                grant = _grant(author, known.sort, known.trust_id, known.credential)
            else:
                grant = await self._delegate(author)
            self._save(grant_id, grant)
            await self._revoke_retired(author.token.text, name=author.user.id)
        authority = self._keeping_lasting(grant_id, previous) if grant.is_temporary else grant_id
        return self._context(authority, [grant])

    async def take_trust(self, trust_id: str, api: str, *, keep: bool) -> str:
        """The authority for a trust that a peer was given. It is empty if we cannot use that."""
        try:
            token = await self._keystone.log_in_by_trust(trust_id)
        except (Refused, NeedsCredentials):
            return ""
        assert token.details.project
        author = Author(token, token.details.project, frozenset({api}))
        if keep:
            self._save(_grant_id(author), _grant(author, GrantSort.TRUST, trust_id))
        return _grant_id(author)

    def _save(self, grant_id: str, grant: Grant) -> None:
        """Its time says that a request is using it. What it replaces is retired."""
        now, body = self._operator.cloud.clock.now(), msgspec.to_builtins(grant)
        with self._operator.store.write():
            if (old := self._documents.one(id=grant_id)) and _grant_in(old) != grant:
                self._retire(old)
            for each in self._retired.all(name=grant.user.id):
                if _grant_in(each) == grant:  # It was retired while this request checked it.
                    self._retired.remove(id=each.id)
            self._documents.save(
                Document(grant_id, SORT, grant.project.id, grant.user.id, now, body)
            )

    def _retire(self, document: Document) -> None:
        self._documents.remove(id=document.id)
        if not _grant_in(document).is_temporary:
            new_id = self._operator.cloud.clock.new_id()
            self._retired.save(replace(document, id=new_id, sort=RETIRED, status=""))

    async def prune(self, unused_for: float) -> int:
        """Delete the grants that nothing needs, in Keystone too. It says how many it has there."""
        store, now = self._operator.store, self._operator.cloud.clock.now()

        def unneeded() -> list[Document]:
            receivers = Documents(store, RECEIVER).all()
            used = [*authorities_in_use(store), *(each.body["authority"] for each in receivers)]
            needed = {grant_id for each in used for grant_id in each.split(THEN)}
            found = (self._documents.one(id=key) for key in self._documents.names().keys() - needed)
            before = now - max(unused_for, IN_USE_FOR)
            return [each for each in found if each and each.created_at < before]

        if unneeded():
            with store.write():
                for document in unneeded():
                    self._retire(document)
        return await self._revoke_retired(await self._operator.cloud.identity.token(), status="")

    async def _revoke_retired(self, token: str, **columns: str) -> int:
        """Keystone lets only a grant's own user and an admin delete it.

        If the service is no admin, the grant therefore stays until its user's next change.
        """
        count = 0
        for document in self._retired.all(**columns):
            try:
                count += await self._revoke(token, _grant_in(document))
                self._retired.remove(id=document.id)
            except Refused:
                self._retired.save(replace(document, status="refused"))
            except Unavailable:
                break
        return count

    async def _revoke(self, token: str, grant: Grant) -> bool:
        """False if it was gone already."""
        try:
            if grant.credential:
                await self._keystone.delete_credential(token, grant.user.id, grant.credential.id)
            else:
                await self._keystone.delete_trust(token, grant.trust_id)
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return False
        return True

    def as_author(self, authority: str) -> Context:
        """Act as whoever last changed an owner, to carry that change out."""
        return self._context(authority, self._grants(authority))

    async def unattended(self, authority: str) -> Context:
        """Act on an owner by itself, as for an alarm or to heal it."""
        return self.as_author(await self._lasting_first(authority))

    async def working(self, authority: str, *, must_last: bool = False) -> Context:
        """As `unattended`, but raise `NeedsCredentials` unless Keystone honours the grant now."""
        authority = await self._lasting_first(authority)
        grants = self._grants(authority)
        if must_last and grants[0].is_temporary:
            raise NeedsCredentials("it needs credentials that outlast its author's token")
        await self._check(grants[0])
        return self._context(authority, grants)

    async def _lasting_first(self, authority: str) -> str:
        authority = authority.removeprefix(THEN)
        author, *others = self._grants(authority)
        if not (author.is_temporary and others):
            return authority
        # An admin's grant must not run what someone without that role has written.
        is_allowed = author.is_admin or not others[0].is_admin
        if is_allowed and await self._works(others[0]):
            return THEN.join(reversed(authority.split(THEN)))
        return authority

    def _keeping_lasting(self, own: str, previous: str) -> str:
        for grant_id in previous.split(THEN):
            if grant_id != own and (grant := self._stored(grant_id)) and not grant.is_temporary:
                return f"{own}{THEN}{grant_id}"
        return own

    def _stored(self, grant_id: str) -> Grant | None:
        document = self._documents.one(id=grant_id)
        return _grant_in(document) if document else None

    def _grants(self, authority: str) -> list[Grant]:
        grants = list(map(self._stored, authority.split(THEN)))
        if not all(grants):
            raise NeedsCredentials("it needs credentials: its author's are not on record")
        return list(filter(None, grants))

    def _context(self, authority: str, grants: list[Grant]) -> Context:
        """It acts with the first grant, and may use only the APIs that all of them may."""
        acting = grants[0]
        permissions = Permissions(
            authority,
            frozenset(acting.apis).intersection(*(grant.apis for grant in grants)),
            self._operator.cloud if acting.is_admin else None,
        )
        return replace(
            self._operator.in_background(),
            cloud=self._connect(acting),
            deadline=math.inf,
            permissions=permissions,
        )

    def _connect(self, grant: Grant) -> Cloud:
        if grant not in self._clouds:
            operator = self._operator.cloud
            self._clouds[grant] = operator.as_user(Delegate(operator, grant), self.web)
            if len(self._clouds) > MOST_CACHED:
                self._clouds.popitem(last=False)
        self._clouds.move_to_end(grant)
        return self._clouds[grant]

    async def _check(self, grant: Grant) -> None:
        identity = self._connect(grant).identity
        assert isinstance(identity, Delegate)
        await identity.check()

    async def _works(self, grant: Grant) -> bool:
        try:
            await self._check(grant)
        except NeedsCredentials:
            return False
        return True

    async def _delegate(self, author: Author) -> Grant:
        """The most lasting grant that Keystone allows, and that gives no more than the token."""
        token = author.token
        if access_rules(token) is None:  # No grant but the token itself would keep the rules.
            with suppress(Refused):
                trust_id = await self._keystone.create_trust(token, author.project.id)
                if await self._works(grant := _grant(author, GrantSort.TRUST, trust_id)):
                    return grant
                # An operator who logs in by application credential can use no trust.
                await self._keystone.delete_trust(token.text, trust_id)
            if not token.details.trust:  # A credential would outlive the trust that it came from.
                with suppress(Refused):
                    credential = await self._keystone.create_credential(token)
                    return _grant(author, GrantSort.CREDENTIAL, credential=credential)
        return _grant(author, GrantSort.TOKEN)


def _grant_in(document: Document) -> Grant:
    return msgspec.convert(document.body, Grant)


def _grant(
    author: Author, sort: GrantSort, trust_id: str = "", credential: Credential | None = None
) -> Grant:
    apis, token = tuple(sorted(author.apis)), author.token
    grant = Grant(sort, author.user, author.project, author.is_admin, apis, trust_id, credential)
    if sort is GrantSort.TOKEN:
        return msgspec.structs.replace(grant, token=token.text, expires_at=token.expires_at)
    return grant
