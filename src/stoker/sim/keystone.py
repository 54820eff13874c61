"""Users, each with a project of the same name; their tokens; and the catalog."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from stoker.sim.api import (
    ApiError,
    Json,
    Reply,
    Request,
    Service,
    User,
    matching,
    require_admin,
    route,
)

if TYPE_CHECKING:
    from stoker.sim.cloud import SimulatedCloud

PASSWORD = "sim"
REGION = "RegionOne"


class Keystone(Service):
    name, catalog_type = "keystone", "identity"
    version = catalog_path = "/v3"

    def __init__(self, cloud: "SimulatedCloud") -> None:
        super().__init__(cloud)
        self.users: dict[str, User] = {}
        self.tokens: dict[str, tuple[User, float]] = {}
        self.token_life = 3600.0

    def error_body(self, error: ApiError) -> Json:
        return {"error": {"code": error.status, "message": error.message}}

    @route("GET", "/(projects|users)")
    def index(self, request: Request, table: str) -> Reply:
        require_admin(request, f"identity:list_{table}")
        listed = ({"id": user.project_id, "name": user.name} for user in self.users.values())
        return 200, {table: matching(request, listed)}

    @route("GET", "/(projects|users)/*")
    def show(self, request: Request, table: str, project_id: str) -> Reply:
        if not self.project_name(project_id):
            raise ApiError(404, f"Could not find {table[:-1]}: {project_id}.")
        return 200, {table[:-1]: {"id": project_id, "name": self.project_name(project_id)}}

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
        }

    def answer(self, method: str, body: Json, base_url: str) -> tuple[Reply, dict[str, str]]:
        if method == "GET":
            links = [{"rel": "self", "href": f"{base_url}/keystone/v3/"}]
            return (200, {"version": {"id": "v3.14", "status": "stable", "links": links}}), {}
        given = body["auth"]["identity"].get("password", {}).get("user", {})
        user = self.users.get(given.get("name"))
        if not user or given.get("password") != PASSWORD:
            message = "The request you have made requires authentication."
            return (401, {"error": {"code": 401, "title": "Unauthorized", "message": message}}), {}
        now, place = (
            self.cloud.now(),
            {"interface": "public", "region": REGION, "region_id": REGION},
        )
        who = {
            "id": user.project_id,
            "name": user.name,
            "domain": {"id": "default", "name": "Default"},
        }
        token = {
            "methods": ["password"],
            "issued_at": datetime.fromtimestamp(now, UTC).isoformat(),
            "expires_at": datetime.fromtimestamp(now + self.token_life, UTC).isoformat(),
            "user": who,
            "project": who,
            "catalog": [
                {"type": kind, "name": kind, "endpoints": [place | {"url": url}]}
                for kind, url in self.endpoints(user.project_id, base_url).items()
            ],
        }
        return (201, {"token": token}), {"X-Subject-Token": self.issue(user)}
