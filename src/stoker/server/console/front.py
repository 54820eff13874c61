"""The console's side of the HTTP front: sessions, guards against other sites, and files."""

import hashlib
import hmac
import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib import resources
from urllib.parse import quote, urlencode

from aiohttp import web
from yarl import URL

from stoker.base.errors import BadInput, Forbidden
from stoker.base.values import Json
from stoker.cloud.service import KEYSTONE
from stoker.operations.access import Authenticator, Unauthenticated
from stoker.operations.caller import Backend, TooLarge
from stoker.server import bodies
from stoker.server.console import page
from stoker.server.console.job import PageJob
from stoker.server.console.page import ROOT, Visitor, go_to, url
from stoker.server.console.sessions import Session, Sessions
from stoker.server.handling import Answer, explain

LARGEST_FORM = 4 * bodies.LARGEST  # A form holds a plan, which holds the files in encrypted form.
_FILES = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_SSO_COOKIE = "stoker-sso"


@dataclass(frozen=True)
class Local:
    """A console for one user, who knows the secret."""

    secret: str = field(default_factory=secrets.token_urlsafe)
    tricks: Mapping[str, Callable[[], Awaitable[None]]] = field(default_factory=dict)


class ConsoleFront:
    def __init__(
        self,
        backend: Backend,
        authenticator: Authenticator,
        public_url: str,
        run: Callable[[PageJob, str, Json], Awaitable[Answer]],
        local: Local | None,
    ) -> None:
        self._operator, self._websso = backend.operator.cloud, backend.config.websso
        self._authenticator, self._run, self._local = authenticator, run, local
        self._url, self._sessions = URL(public_url), Sessions(self._operator)
        # A browser sends a host's cookies to all its ports.
        self._cookie = f"stoker-{self._url.port}"

    async def answer(self, request: web.BaseRequest, notes: Json) -> web.Response:
        visitor = Visitor(zone=request.cookies.get("zone", ""), is_local=bool(self._local))
        try:
            answer = await self._answer(request, visitor, notes)
        except Exception as error:
            answer = page.failure(visitor, *explain(error, notes))
        notes |= answer.notes
        headers = _HEADERS | answer.headers
        if request.method == "GET" and answer.status == 200:
            headers["ETag"] = f'"{hashlib.sha256(answer.content).hexdigest()[:32]}"'
            if request.headers.get("If-None-Match") == headers["ETag"]:
                return web.Response(status=304, headers=headers)
        return web.Response(status=answer.status, body=answer.content, headers=headers)

    async def _answer(self, request: web.BaseRequest, visitor: Visitor, notes: Json) -> Answer:
        path, is_post = request.rel_url.raw_path.removeprefix(ROOT), request.method == "POST"
        # Otherwise a page of another site could reach this one by pointing its own name here.
        if self._local and request.host not in (self._url.authority, f"localhost:{self._url.port}"):
            raise Forbidden(f"this console answers only at {self._url}")
        if (name := path.removeprefix("/static/")) in _FILES:
            content = (resources.files(__package__) / "static" / name).read_bytes()
            return Answer(200, content, {"Content-Type": _FILES[name], "Cache-Control": "no-cache"})
        origins = (None, str(self._url.origin()), f"{self._url.scheme}://{request.host}")
        if is_post and path != "/websso" and request.headers.get("Origin") not in origins:
            raise Forbidden("this request has come from another site")
        form, uploads = await _read_form(request) if is_post else ({}, {})
        if entered := await self._enter(request, path, form, visitor):
            return entered
        if not (session := self._sessions.find(request.cookies.get(self._cookie, ""))):
            return self._ask_to_log_in(request)
        if is_post and not hmac.compare_digest(
            form.get("csrf", "").encode(), session.csrf.encode()
        ):
            raise Forbidden("this form is from an earlier session: load the page again")
        if is_post and (done := await self._change_session(session, path, form)):
            return done
        try:
            author = await self._authenticator.author(
                session.token or await self._operator.identity.token()
            )
        except Unauthenticated:
            self._sessions.end(session)
            return self._ask_to_log_in(request)
        notes |= {
            "user": author.user.id,
            "user_name": author.user.name,
            "project": author.project.id,
        }
        visitor = replace(
            visitor, user=author.user.name, project=author.project.name, csrf=session.csrf
        )
        projects = [
            (each.id, each.name) for each in session.projects if each.id != author.project.id
        ]
        visitor = replace(
            visitor, projects=projects, tricks=[*self._local.tricks] if self._local else []
        )
        sent = (request.method, path, dict(request.query), form, uploads)
        return await self._run(
            PageJob(*sent, author, visitor, str(self._url)), author.project.id, notes
        )

    def _ask_to_log_in(self, request: web.BaseRequest) -> Answer:
        if self._local:
            raise Unauthenticated("open the address that `stoker console` has printed")
        return go_to(url("login", next=request.method == "GET" and request.rel_url.raw_path_qs))

    def _with_cookie(self, answer: Answer, name: str, value: str, terms: str) -> Answer:
        secure = "; Secure" * (self._url.scheme == "https")
        answer.headers["Set-Cookie"] = f"{name}={value}; Path={ROOT}; HttpOnly; {terms}{secure}"
        return answer

    def _welcome(self, session: Session, place: str = "") -> Answer:
        is_own = place.startswith(f"{ROOT}/") and place.isascii() and place.isprintable()
        return self._with_cookie(
            go_to(place if is_own else url()), self._cookie, session.key, "SameSite=Lax"
        )

    async def _enter(
        self, request: web.BaseRequest, path: str, form: Mapping[str, str], visitor: Visitor
    ) -> Answer | None:
        """The pages that need no session."""
        if self._local:
            given = request.query.get("secret", "").encode()
            is_right = hmac.compare_digest(given, self._local.secret.encode())
            return self._welcome(self._sessions.add(Session())) if is_right else None
        values = {"next": request.query.get("next", ""), "websso": self._websso, "trouble": ""}
        if path == "/websso" and self._websso:
            return await self._by_websso(request, form)
        if path != "/login":
            return None
        if request.method != "POST":
            return page.render("login", visitor, values)
        try:
            typed = {name: value for name, value in form.items() if name != "token"}
            return self._welcome(await self._sessions.log_in(typed), values["next"])
        except (Unauthenticated, Forbidden) as error:
            return page.render("login", visitor, values | {"trouble": str(error)}, 401)

    async def _by_websso(self, request: web.BaseRequest, form: Mapping[str, str]) -> Answer:
        """Keystone's page posts a token from its own site, so a cookie shows that we have asked."""
        if request.method == "POST":
            if _SSO_COOKIE not in request.cookies or not form.get("token"):
                raise Forbidden("that log-in was not started here")
            return self._welcome(await self._sessions.log_in({"token": form["token"]}))
        keystone = KEYSTONE.root(self._operator.identity.endpoint(KEYSTONE) or "")
        origin = urlencode({"origin": str(self._url.origin()) + url("websso")})
        place = f"{keystone}/auth/OS-FEDERATION/websso/{quote(self._websso)}?{origin}"
        return self._with_cookie(go_to(place), _SSO_COOKIE, "1", "SameSite=None; Max-Age=600")

    async def _change_session(
        self, session: Session, path: str, form: Mapping[str, str]
    ) -> Answer | None:
        if path == "/logout":
            self._sessions.end(session)
        elif path == "/project" and not self._local:
            await self._sessions.switch(session, form.get("project", ""))
        elif (
            path == "/trick"
            and self._local
            and (trick := self._local.tricks.get(form.get("name", "")))
        ):
            await trick()
        else:
            return None
        return go_to(url())


async def _read_form(request: web.BaseRequest) -> tuple[dict[str, str], dict[str, tuple[str, str]]]:
    form, uploads = {}, {}
    try:
        for name, value in (await request.clone(client_max_size=LARGEST_FORM).post()).items():
            if isinstance(value, web.FileField):
                with value.file:
                    uploads[value.filename] = name, value.file.read().decode("utf-8-sig")
            elif isinstance(value, str):
                form[name] = value.replace("\r\n", "\n")  # Browsers send each line's end so.
    except web.HTTPRequestEntityTooLarge:
        raise TooLarge(f"a form may have {LARGEST_FORM // 2**20} MB") from None
    except ValueError:
        raise BadInput("a file or a field is not text in UTF-8") from None
    return form, uploads
