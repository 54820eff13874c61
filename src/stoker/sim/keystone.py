"""Users and their projects, tokens, trusts, application credentials, and the catalog."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from stoker.sim.api import (
    ApiError,
    Json,
    Reply,
    Request,
    User,
    route,
)
from stoker.sim.identities import Identities
from stoker.sim.service import Service, World

PASSWORD = "sim"
REGION = "RegionOne"


class Keystone(Service):
    name, catalog_type = "keystone", "identity"
    version = catalog_path = "/v3"

    def __init__(self, cloud: World) -> None:
        super().__init__(cloud)
        self.users: dict[str, User] = {}
        self.tokens: dict[str, tuple[User, float]] = {}
        self.token_life = 3600.0
        self.grants: dict[str, tuple[User, Json]] = {}  # Trusts and application credentials.
        self.offers = {"trust", "application_credential"}
        self.identities = Identities(cloud, lambda: self.users.values())
        self.extensions.append(self.identities)

    def error_body(self, error: ApiError) -> Json:
        return {"error": {"code": error.status, "message": error.message}}

    def _grant(self, request: Request, sort: str, **more: str) -> Reply:
        if request.user.through or sort not in self.offers:
            raise ApiError(403, f"You are not authorized to perform: identity:create_{sort}.")
        terms = request.body[sort] | more | {"id": self.cloud.new_id()}
        self.grants[terms["id"]] = replace(request.user, through=terms["id"]), terms
        return 201, {sort: terms}

    @route("GET", "/OS-TRUST/trusts")
    def list_trusts(self, request: Request) -> Reply:
        grants = (terms | {"id": key} for key, (_, terms) in self.grants.items())
        return 200, {"trusts": [e for e in grants if e.get("trustee_user_id") == request.user.id]}

    @route("POST", "/OS-TRUST/trusts")
    def create_trust(self, request: Request) -> Reply:
        return self._grant(request, "trust")

    @route("POST", "/users/*/application_credentials")
    def create_credential(self, request: Request, user_id: str) -> Reply:
        return self._grant(request, "application_credential", secret=self.cloud.new_id())

    @route("DELETE", "/OS-TRUST/trusts/*")
    def delete_trust(self, request: Request, key: str) -> Reply:
        if key not in self.grants:
            raise ApiError(404, f"Could not find trust or application credential: {key}.")
        user = request.user
        if user.through or not (user.admin or user.id == self.grants[key][0].id):
            raise ApiError(403, "You are not authorized to perform the requested action.")
        del self.grants[key]
        self.tokens = {k: each for k, each in self.tokens.items() if each[0].through != key}
        return 204, None

    @route("DELETE", "/users/*/application_credentials/*")
    def delete_credential(self, request: Request, user_id: str, key: str) -> Reply:
        return self.delete_trust(request, key)

    @route("GET", "/auth/projects")
    def own_projects(self, request: Request) -> Reply:
        own = request.user.project_id
        return 200, {"projects": [{"id": own, "name": self.project_name(own)}]}

    def add_colleague(self, name: str, of: User, *, is_reader: bool = False) -> User:
        self.users[name] = User(name, of.project_id, False, is_reader, self.cloud.new_id())
        return self.users[name]

    def remove_user(self, name: str) -> None:
        """With all that they have been given, or have handed on."""
        del self.users[name]
        self.tokens = {k: each for k, each in self.tokens.items() if each[0].name != name}
        self.grants = {k: each for k, each in self.grants.items() if each[0].name != name}

    def add_user(self, name: str, *, admin: bool = False) -> User:
        self.users[name] = User(name, self.cloud.new_id().replace("-", ""), admin)
        return self.users[name]

    def project_name(self, project_id: str) -> str:
        return next((u.name for u in self.users.values() if u.project_id == project_id), "")

    def issue(self, user: User) -> str:
        token = self.cloud.new_id()
        self.tokens[token] = user, self.cloud.now() + self.token_life
        return token

    def user_of(self, token: str) -> User | None:
        user, expires = self.tokens.get(token, (None, 0.0))
        return user if self.cloud.now() < expires else None

    def endpoints(self, project_id: str, base_url: str) -> dict[str, str]:
        return {
            service.catalog_type: f"{base_url}/{name}{service.catalog_path.format(project_id)}"
            for name, service in self.cloud.services.items()
            if name not in self.cloud.absent
        }

    def answer(
        self, method: str, path: str, body: Json, headers: Mapping[str, str], base_url: str
    ) -> tuple[Reply, dict[str, str]]:
        """What needs no token, or is about one."""
        if not path.startswith("v3/auth/tokens"):
            links = [{"rel": "self", "href": f"{base_url}/keystone/v3/"}]
            return (200, {"version": {"id": "v3.14", "status": "stable", "links": links}}), {}
        token = headers.get("X-Subject-Token", "")
        if method == "POST" and (user := self._authenticate(body["auth"])):
            token = self.issue(user)
        if not (user := self.user_of(token)):
            message = "The request you have made requires authentication."
            return (401, {"error": {"code": 401, "title": "Unauthorized", "message": message}}), {}
        is_impersonated = user.through and self.grants[user.through][1].get("impersonation")
        if method == "GET" and is_impersonated and headers.get("X-Auth-Token") == token:
            message = "You are not authorized to perform: identity:validate_token."
            return (403, {"error": {"code": 403, "title": "Forbidden", "message": message}}), {}
        about = {"token": self._describe(user, self.tokens[token][1], base_url)}
        return (201 if method == "POST" else 200, about), {"X-Subject-Token": token}

    def _authenticate(self, auth: Json) -> User | None:
        match auth:
            case {"identity": {"password": {"user": {"name": name, "password": password}}}}:
                return self.users.get(name) if password == PASSWORD else None
            case {"identity": {"application_credential": {"id": key, "secret": secret}}}:
                user, terms = self.grants.get(key, (None, {}))
                return user if terms.get("secret") == secret else None
            case {"identity": {"token": {"id": token}}, "scope": {"OS-TRUST:trust": {"id": key}}}:
                (user, terms), trustee = self.grants.get(key, (None, {})), self.user_of(token)
                return user if trustee and terms.get("trustee_user_id") == trustee.id else None
        return None

    def _describe(self, user: User, expires: float, base_url: str) -> Json:
        place = {"interface": "public", "region": REGION, "region_id": REGION}
        domain = {"domain": {"id": "default", "name": "Default"}}
        roles = ["reader", *["member"] * (not user.is_reader), *["admin"] * user.admin]
        about: Json = {
            "methods": ["password"],
            "issued_at": datetime.fromtimestamp(self.cloud.now(), UTC).isoformat(),
            "expires_at": datetime.fromtimestamp(expires, UTC).isoformat(),
            "user": domain | {"id": user.id, "name": user.name},
            "project": domain | {"id": user.project_id, "name": self.project_name(user.project_id)},
            "roles": [{"id": name, "name": name} for name in roles],
            "catalog": [
                {"type": kind, "name": kind, "endpoints": [place | {"url": url}]}
                for kind, url in self.endpoints(user.project_id, base_url).items()
            ],
        }
        if user.through:
            terms = self.grants[user.through][1]
            sort = "application_credential" if "secret" in terms else "OS-TRUST:trust"
            about[sort] = {key: terms[key] for key in ("id", "access_rules") if key in terms}
        return about
