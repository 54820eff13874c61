"""What a user of the service can reach: their own project's part of the state, within limits."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from stoker.base.errors import BadInput, BadState, Conflict
from stoker.base.masking import Secrets
from stoker.base.values import Json
from stoker.cloud.errors import NeedsCredentials
from stoker.engine.run.context import Context as Context
from stoker.operations.access import Access, Author
from stoker.operations.authorities import Authorities, author_of
from stoker.store.database import StoreError as StoreError
from stoker.store.documents import Document as Document
from stoker.store.documents import Documents
from stoker.store.records import Entry as Entry
from stoker.store.records import Event as Event
from stoker.store.records import Owner as Owner
from stoker.store.store import Fenced as Fenced

T = TypeVar("T")
MOST_IN_A_PROJECT = 1000  # Of each sort of thing that a request can create.
LARGEST_DOCUMENT = 256 * 2**10  # A list reads all of a project's, so each has to be small.
SIGNATURE = re.compile(r"\b[0-9a-f]{64}\b")  # The secret part of a signed URL.


class TooLarge(BadInput):
    pass


class Backend:
    """What all requests share: the state, the operator's cloud and the stored authorities."""

    def __init__(self, operator: Context, authorities: Authorities) -> None:
        self.operator = operator
        self.authorities = authorities
        self.store, self.clock = operator.store, operator.cloud.clock
        self.region = operator.cloud.identity.region

    def can_read_state(self) -> bool:
        try:
            self.store.owner("")
        except (StoreError, BadState):
            return False
        return True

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
        # A reader is shown no secret: with a signed URL or a password, they could write.
        self.is_reader = not self.author.has(Access.WRITE)

    def require(self, access: Access) -> None:
        self.author.require(access)

    # Contexts

    def request_context(self) -> Context:
        """For what ends with the request."""
        return self.backend.authorities.for_request(self.author)

    async def work_context(self, owner: Owner | None = None) -> Context:
        """For a change that a worker carries out later, with the caller's authority.

        If that lasts only as long as a token, the owner also keeps the lasting one that it has.
        """
        self.require(Access.WRITE)
        return await self.backend.authorities.for_work(
            self.author, owner.authority if owner else ""
        )

    async def standing_context(self, owner: Owner) -> Context:
        """For a request that brings no template: the owner keeps an authority that works."""
        self.require(Access.WRITE)
        try:
            return await self.backend.acting_for(owner, owner.authority, must_last=True)
        except NeedsCredentials:
            return await self.work_context(owner)

    # Owners

    def can_see(self, owner: Owner) -> bool:
        return (owner.project_id, owner.region) == (self.project_id, self.backend.region)

    def living(self, sort: str) -> list[Owner]:
        return list(filter(self.can_see, self.store.living(sort, self.project_id)))

    def check_owner_room(self, sort: str) -> None:
        check_room(sort, sum(each.sort == sort for each in self.store.outlines(self.project_id)))

    # Documents

    def documents(self, sort: str, **columns: str) -> list[Document]:
        return Documents(self.store, sort).all(project_id=self.project_id, **columns)

    def add_document(self, sort: str, name: str, body: Json, about: str = "") -> Document:
        check_room(sort, Documents(self.store, sort).count(project_id=self.project_id))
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


def check_room(sort: str, count: int) -> None:
    if count >= MOST_IN_A_PROJECT:
        raise Conflict(f"this project has reached its limit of {MOST_IN_A_PROJECT} for: {sort}")
