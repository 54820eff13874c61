"""Who is logged in. Tokens stay in this process, and a browser gets only a random key."""

import secrets
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field

from stoker.base.errors import Forbidden
from stoker.cloud.client import Cloud
from stoker.cloud.errors import Refused
from stoker.cloud.keystone import Credential, KeystoneClient, NamedId
from stoker.operations.access import Unauthenticated

MOST_SESSIONS = 10_000


@dataclass
class Session:
    token: str = ""  # For the chosen project. It is empty in a local console.
    first_token: str = ""  # From the log-in. It is exchanged for each project's.
    projects: list[NamedId] = field(default_factory=list)
    csrf: str = field(default_factory=secrets.token_urlsafe)
    key: str = field(default_factory=secrets.token_urlsafe)


class Sessions:
    def __init__(self, operator: Cloud) -> None:
        self._keystone = KeystoneClient(operator)
        self._known: OrderedDict[str, Session] = OrderedDict()

    def find(self, key: str) -> Session | None:
        if found := self._known.get(key):
            self._known.move_to_end(key)
        return found

    def add(self, session: Session) -> Session:
        self._known[session.key] = session
        if len(self._known) > MOST_SESSIONS:
            self._known.popitem(last=False)
        return session

    def end(self, session: Session) -> None:
        self._known.pop(session.key, None)

    async def log_in(self, form: Mapping[str, str]) -> Session:
        """By a password, an application credential, or the token that WebSSO has sent."""
        keystone = self._keystone
        try:
            if form.get("credential"):  # Its token cannot be exchanged for another project's.
                credential = Credential(form["credential"].strip(), form.get("secret", ""))
                return self.add(Session((await keystone.log_in_by_credential(credential)).text))
            if form.get("token"):
                token = await keystone.validate(form["token"])
            else:
                given = (form.get(name, "") for name in ("user", "domain", "password", "code"))
                token = await keystone.log_in_by_password(*given)
            projects = await keystone.projects_of(token.text) if token else []
        except Refused as refusal:
            why = (
                "Keystone does not accept that. If your account has a second factor, give its code"
            )
            raise Unauthenticated(why) from refusal
        if not (token and projects):
            raise Forbidden("you have no role in any project")
        session = Session(token.text, token.text, projects)
        if not token.details.project:
            await self.switch(session, projects[0].id)
        return self.add(session)

    async def switch(self, session: Session, project_id: str) -> None:
        try:
            session.token = (await self._keystone.scoped(session.first_token, project_id)).text
        except Refused as refusal:
            raise Forbidden("Keystone gives you no token for that project") from refusal
