"""What a user of the service can reach: their own project's part of the state, within limits."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

from stoker.base.errors import BadInput, Conflict, Forbidden
from stoker.base.masking import Secrets
from stoker.base.values import Json
from stoker.cloud.errors import NeedsCredentials
from stoker.engine.run.context import Context as Context
from stoker.operations.access import Access, Author
from stoker.operations.authorities import Authorities, author_of
from stoker.operations.config import Config, Quotas
from stoker.operations.policy import Policy
from stoker.store import listing
from stoker.store.database import StoreError as StoreError
from stoker.store.documents import Document as Document
from stoker.store.documents import Documents
from stoker.store.errors import Fenced as Fenced
from stoker.store.listing import Selection
from stoker.store.paging import Page as Page
from stoker.store.paging import PageRequest as PageRequest
from stoker.store.records import Entry as Entry
from stoker.store.records import Event as Event
from stoker.store.records import Owner as Owner

T = TypeVar("T")
LARGEST_DOCUMENT = 256 * 2**10
SIGNATURE = re.compile(r"\b[0-9a-f]{64}\b")  # The secret part of a signed URL.


class TooLarge(BadInput):
    pass


class Backend:
    """What all requests share: the state, the operator's cloud and the stored authorities."""

    def __init__(self, operator: Context, authorities: Authorities, config: Config) -> None:
        self.operator = operator
        self.authorities = authorities
        self.config, self.policy = config, Policy(config.policy_file)
        self.store, self.clock = operator.store, operator.cloud.clock
        self.region = operator.cloud.identity.region

    async def acting_for(self, owner: Owner, authority: str, *, must_last: bool = False) -> Context:
        """The context for a request that has no token, such as an alarm's.

        What only commands have changed has no authority, and needs a service in the same project.
        """
        is_ours = (self.operator.cloud.project_id, self.region) == (owner.project_id, owner.region)
        if is_ours and not author_of(authority):
            return self.operator.in_background()
        if not authority:
            raise NeedsCredentials("it needs credentials: update it once through this service")
        return await self.authorities.working(authority, must_last=must_last)


@dataclass
class Caller:
    """A user of the service. Operations reach the state through this, so they stay in a project."""

    backend: Backend
    author: Author

    def __post_init__(self) -> None:
        self.store, self.clock = self.backend.store, self.backend.clock
        self.project_id, self.is_admin = self.author.project.id, self.author.is_admin
        self.user_id, self.user_name = self.author.user.id, self.author.user.name
        self._names: dict[str, str | None] = {}
        # A reader is shown no secret: with a signed URL or a password, they could write.
        self.is_reader = not self.author.has(Access.WRITE)

    @classmethod
    def admitted(cls, backend: Backend, author: Author, access: Access, rule: str) -> Self:
        """The operator's rule of this name decides, if there is one, and otherwise `access`."""
        caller = cls(backend, author)
        if caller.allows(rule, access) and not author.has(access):
            return cls(backend, replace(author, granted=access))
        caller.enforce(rule, access)
        return caller

    def allows(self, rule: str, access: Access) -> bool:
        verdict = self.backend.policy.verdict(rule, self.author)
        return self.author.has(access) if verdict is None else verdict

    def enforce(self, rule: str, access: Access) -> None:
        if not self.allows(rule, access):
            self.require(access)
            raise Forbidden(f"the operator's rule {rule} does not allow that")

    def require(self, access: Access) -> None:
        self.author.require(access)

    @cached_property
    def quotas(self) -> Quotas:
        return self.backend.config.quotas_of(self.project_id)

    def quotas_for(self, owner: Owner) -> Quotas:
        return self.backend.config.quotas_of(owner.project_id)

    # Contexts

    def request_context(self) -> Context:
        """For what ends with the request."""
        return self.backend.authorities.for_request(self.author)

    async def work_context(self, owner: Owner | None = None) -> Context:
        """For a change that a worker carries out later, with the caller's authority.

        If that lasts only as long as a token, the owner also keeps the lasting one that it has.
        """
        self.require_writable(owner)
        return await self.backend.authorities.for_work(
            self.author, owner.authority if owner else ""
        )

    async def standing_context(self, owner: Owner) -> Context:
        """For a request that brings no template: the owner keeps an authority that works."""
        self.require_writable(owner)
        try:
            return await self.backend.acting_for(owner, owner.authority, must_last=True)
        except NeedsCredentials:
            return await self.work_context(owner)

    async def removal_context(self, owner: Owner) -> Context:
        """An admin's delete in another project runs with the owner's authority, while that works.

        Some objects, such as key pairs, are in reach only for the user who made them.
        """
        try:
            return await self.changing_context(owner)
        except NeedsCredentials:
            if owner.project_id == self.project_id:
                raise
            return self._as_admin(await self.work_context())

    async def changing_context(self, owner: Owner) -> Context:
        """An admin's token would create objects in the wrong project, so the owner's is used."""
        if owner.project_id == self.project_id:
            return await self.work_context(owner)
        self.require(Access.ADMIN)
        return self._as_admin(await self.backend.acting_for(owner, owner.authority, must_last=True))

    def _as_admin(self, context: Context) -> Context:
        return replace(context, requester=f"{self.user_name} (an admin, through the API)")

    # Owners

    def require_writable(self, owner: Owner | None) -> None:
        self.require(Access.WRITE)
        if owner and owner.project_id != self.project_id:
            raise Forbidden(f"an admin cannot do that to another project's {owner.sort}")

    def can_see(self, owner: Owner) -> bool:
        is_in_reach = owner.project_id == self.project_id or self.is_admin
        return is_in_reach and owner.region == self.backend.region

    def living(self, sort: str) -> list[Owner]:
        return list(filter(self.can_see, self.store.living(sort, self.project_id)))

    def selection(self, sort: str, *, everywhere: bool = False) -> Selection:
        return Selection(sort, self.backend.region, None if everywhere else self.project_id)

    def check_owner_room(self, sort: str) -> None:
        most = getattr(self.quotas, f"{sort}s")
        check_room(sort, listing.usage(self.store, self.project_id, sort)[0], most)

    def check_quotas(self, owner: Owner) -> None:
        """Call it in the transaction that has stored the owner, so that requests cannot race."""
        used = {
            sort: listing.usage(self.store, owner.project_id, sort, but=owner.id)
            for sort in ("stack", "cluster")
        }
        quotas = self.quotas_for(owner)
        if owner.revision == 1:
            check_room(owner.sort, used[owner.sort][0], getattr(quotas, f"{owner.sort}s"))
        most = quotas.stored_megabytes
        if owner.size and owner.size + sum(size for _, size in used.values()) > most * 2**20:
            raise TooLarge(f"this project's stacks and clusters may store {most} MB in all")

    # Documents

    def documents(self, sort: str, **columns: str) -> list[Document]:
        return Documents(self.store, sort).all(project_id=self.project_id, **columns)

    def document_name(self, sort: str, key: str) -> str | None:
        if key not in self._names:
            self._names[key] = Documents(self.store, sort).names(id=key).get(key)
        return self._names[key]

    def page_of_documents(
        self, sort: str, asked: PageRequest, having: Mapping[str, Collection[str]]
    ) -> Page[Document]:
        return Documents(self.store, sort).page(asked, having, project_id=self.project_id)

    def add_document(self, sort: str, name: str, body: Json, about: str = "") -> Document:
        count = Documents(self.store, sort).count(project_id=self.project_id)
        check_room(sort, count, self.quotas.documents)
        body, now = body | {"user": self.user_id}, self.clock.now()
        document = Document(self.clock.new_id(), sort, self.project_id, name, now, body, about)
        self._save(document)
        return document

    def save_document(self, document: Document) -> None:
        """Read it in the same transaction, or another request's change may be lost."""
        document.updated_at = self.clock.now()
        self._save(document)

    def remove_document(self, document: Document) -> None:
        self.require(Access.WRITE)
        Documents(self.store, document.sort).remove(id=document.id)

    def _save(self, document: Document) -> None:
        self.require(Access.WRITE)
        if len(json.dumps(document.body)) > LARGEST_DOCUMENT:
            raise TooLarge(f"a {document.sort} may have up to {LARGEST_DOCUMENT // 2**10} kB")
        Documents(self.store, document.sort).save(document)

    # Secrets

    def masked(self, value: T, secrets: Iterable[str] = ()) -> T:
        """The value as this caller may see it."""
        if not self.is_reader:
            return value
        known = secrets if isinstance(secrets, Secrets) else Secrets(list(secrets))
        known.add(SIGNATURE.findall(json.dumps(value)))
        shown: T = known.masked(value)
        return shown


class LocalCaller(Caller):
    """The one user of a console on their own machine. It stores no grant, as a command does not."""

    def request_context(self) -> Context:
        own = self.backend.operator.in_background()
        return replace(own, requester=f"{self.user_name} (in the console)")

    async def work_context(self, owner: Owner | None = None) -> Context:
        self.require_writable(owner)
        return self.request_context()

    async def standing_context(self, owner: Owner) -> Context:
        return await self.work_context(owner)

    async def changing_context(self, owner: Owner) -> Context:
        return await self.work_context(owner)


def check_room(sort: str, count: int, most: int) -> None:
    if count >= most:
        raise Conflict(f"this project has reached its limit of {most} for: {sort}")
