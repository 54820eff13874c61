"""Keystone's projects, users, roles and catalog, as an admin manages them."""

from collections.abc import Callable, Iterable

from stoker.sim.api import ApiError, Json, Reply, Request, User, require_admin, route
from stoker.sim.service import Service, World
from stoker.sim.tables import Table, Tables

_GRANT = "/(project|domain)s/*/(user|group)s/*/roles/*"


class Identities(Service):
    name = "keystone"

    def __init__(self, cloud: World, users: Callable[[], Iterable[User]]) -> None:
        """`users` gives those who can log in. Each has a project of their name."""
        super().__init__(cloud)
        self._users = users
        self.grants: list[Json] = []
        self.members: set[tuple[str, str]] = set()  # Each has a group's id and a user's.

        def table(key: str, defaults: Json, *unique: str, built_in: Iterable[str] = ()) -> Table:
            rows = [{"id": name.lower(), "name": name} for name in built_in]
            return Table(
                f"/{key}s",
                key,
                defaults,
                is_global=True,
                unique=unique,
                built_in=rows.copy,
                on_delete=self._forget,
            )

        self.more = Tables(
            cloud.new_object,
            table("domain", {}, "name", built_in=["Default"]),
            table(
                "project",
                {"tags": [], "is_domain": False, "parent_id": "default"},
                "name",
                "domain_id",
            ),
            table("user", {"password_expires_at": None}, "name", "domain_id"),
            table("group", {}, "name", "domain_id"),
            table(
                "role",
                {"domain_id": None},
                "name",
                "domain_id",
                built_in=["admin", "member", "reader"],
            ),
            table("region", {"parent_region_id": None}),
            table("service", {}),
            table("endpoint", {"region_id": None}),
        )
        for name in ("projects", "users"):
            self.more[name].built_in = lambda: {
                u.project_id: {"id": u.project_id, "name": u.name, "domain_id": "default"}
                for u in reversed(list(users()))
            }.values()
        self.more["users"].view = lambda found: {k: v for k, v in found.items() if k != "password"}

    def _forget(self, found: Json) -> None:
        self.grants = [each for each in self.grants if found["id"] not in each.values()]
        self.members = {each for each in self.members if found["id"] not in each}

    def _route(self, request: Request, path: str) -> Reply | None:
        if path != f"/projects/{request.user.project_id}":
            require_admin(request, f"identity:{request.method} {path}")
        return super()._route(request, path)

    def _grant(
        self, request: Request, place: str, at: str, actor: str, who: str, role: str
    ) -> Json:
        grant = {place: at, actor: who, "role": role}
        for sort, key in grant.items():
            self.more[f"{sort}s"].get(request.user, key)
        return grant

    @route("PUT", _GRANT)
    def grant(self, request: Request, *parts: str) -> Reply:
        if (grant := self._grant(request, *parts)) not in self.grants:
            self.grants.append(grant)
        return 204, None

    @route("DELETE", _GRANT)
    def revoke(self, request: Request, *parts: str) -> Reply:
        if (grant := self._grant(request, *parts)) not in self.grants:
            raise ApiError(404, "Could not find role assignment.")
        self.grants.remove(grant)
        return 204, None

    @route("GET", "/role_assignments")
    def assignments(self, request: Request) -> Reply:
        if request.param("effective"):
            own = (e for e in self._users() if e.project_id == request.param("scope.project.id"))
            return 200, {"role_assignments": [{"user": {"id": each.id}} for each in own]}
        wanted = {name.split(".")[-2]: values[0] for name, values in request.query.items()}
        found = [
            {k: {"id": v} for k, v in each.items() if k not in ("project", "domain")}
            | {"scope": {k: {"id": each[k]} for k in each.keys() & {"project", "domain"}}}
            for each in self.grants
            if wanted.items() <= each.items()
        ]
        return 200, {"role_assignments": found}

    @route("PUT", "/groups/*/users/*")
    def join(self, request: Request, group: str, user: str) -> Reply:
        self.members.add((self.more["groups"].get(request.user, group)["id"], user))
        return 204, None

    @route("DELETE", "/groups/*/users/*")
    def leave(self, request: Request, group: str, user: str) -> Reply:
        self.members.discard((group, user))
        return 204, None

    @route("GET", "/users/*/groups")
    def groups_of(self, request: Request, user: str) -> Reply:
        self.more["users"].get(request.user, user)
        return 200, {
            "groups": [{"id": group} for group, each in sorted(self.members) if each == user]
        }
