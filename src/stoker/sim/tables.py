"""Collections that need only the usual five routes, declared as data."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from stoker.sim.api import ApiError, Json, Reply, Request, User, matching, require_admin


@dataclass
class Table:
    path: str  # Of the collection. A `*` stands for the id of the parent.
    key: str  # Of one object in a body.
    defaults: Json = field(default_factory=dict)
    plural: str = ""
    id_field: str = "id"
    has_envelope: bool = True
    is_global: bool = False  # Its objects have no project, and only an admin writes them.
    unique: tuple[str, ...] = ()
    # The field with the id of the object that this one is deleted with, and those objects.
    parent: tuple[str, Mapping[str, Json]] | None = None
    keeps: Mapping[str, "Table"] = field(default_factory=dict)  # What cannot go while this is here.
    missing: Callable[[str], ApiError] = lambda key: ApiError(404, f"{key} could not be found.")
    built_in: Callable[[], Iterable[Json]] = tuple  # Objects that are there from the start.
    on_create: Callable[[Json], object] = lambda made: None
    on_delete: Callable[[Json], object] = lambda found: None
    view: Callable[[Json], Json] = lambda found: found
    _rows: dict[str, Json] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.plural or f"{self.key}s"

    @property
    def rows(self) -> dict[str, Json]:
        if self.parent and self._rows:
            name, parents = self.parent
            for key in [key for key, each in self._rows.items() if each[name] not in parents]:
                del self._rows[key]
        return self._rows

    def visible(self, user: User) -> list[Json]:
        every = (*self.built_in(), *self.rows.values())
        return [each for each in every if self.is_global or user.owns(each)]

    def get(self, user: User, key: str) -> Json:
        if found := [each for each in self.visible(user) if each[self.id_field] == key]:
            return found[0]
        raise self.missing(key)

    def where(self, **fields: object) -> list[Json]:
        return [each for each in self.rows.values() if fields.items() <= each.items()]


class Tables:
    """The part of a service that is such collections."""

    def __init__(self, new_object: Callable[..., Json], *tables: Table) -> None:
        self._new_object = new_object
        self.tables = {table.name: table for table in tables}

    def __getitem__(self, name: str) -> Table:
        return self.tables[name]

    def handle(self, request: Request, path: str) -> Reply | None:
        for table in self.tables.values():
            pattern = table.path.replace("*", "(?P<parent>[^/]+)") + "(?:/(?P<key>[^/]+))?"
            if match := re.fullmatch(pattern, path):
                if table.is_global and request.method != "GET":
                    require_admin(request, f"a change to {table.name}")
                own = self._parent_of(table, match.groupdict().get("parent"))
                if match["key"] in (None, "detail"):
                    return self._at_collection(request, table, own)
                return self._at_object(request, table, table.get(request.user, match["key"]))
        return None

    def _parent_of(self, table: Table, parent_id: str | None) -> Json:
        if not (table.parent and parent_id):
            return {}
        if parent_id not in table.parent[1]:
            raise table.missing(parent_id)
        return {table.parent[0]: parent_id}

    def _at_collection(self, request: Request, table: Table, own: Json) -> Reply:
        if request.method == "GET":
            query = {k: v for k, v in request.query.items() if v not in (["None"], ["all"])}
            found = matching(replace(request, query=query), table.visible(request.user))
            return 200, {table.name: [table.view(e) for e in found if own.items() <= e.items()]}
        fields = request.body[table.key] if table.has_envelope else request.body
        return 201, _shown(table, self.add(request.user, table, fields | own))

    def add(self, user: User, table: Table, fields: Json) -> Json:
        made = self._new_object(user, table.defaults, fields)
        made.setdefault(table.id_field, made["id"])
        if table.is_global:
            made["made_by"] = made.pop("project_id")
        table.on_create(made)
        self._refuse_twin(table, made)
        table.rows[made[table.id_field]] = made
        return made

    def _refuse_twin(self, table: Table, made: Json) -> None:
        for each in (*table.built_in(), *table.rows.values()) if table.unique else ():
            is_same = all(each.get(name) == made.get(name) for name in table.unique)
            if is_same and each.get("id") != made["id"]:
                raise ApiError(409, f"Duplicate {table.key}", f"duplicate_{table.key}")

    def _at_object(self, request: Request, table: Table, found: Json) -> Reply:
        if request.method == "DELETE":
            self._refuse_if_in_use(table, found)
            table.on_delete(found)
            del table.rows[found[table.id_field]]
            return 204, None
        if request.method != "GET":
            changes = request.body[table.key] if table.has_envelope else request.body
            self._refuse_twin(table, found | changes)
            found |= changes
        return 200, _shown(table, found)

    def _refuse_if_in_use(self, table: Table, found: Json) -> None:
        for other in self.tables.values():
            for name, kept in other.keeps.items():
                if kept is table and other.where(**{name: found[table.id_field]}):
                    raise ApiError(409, f"{table.key} {found[table.id_field]} is in use.")


def _shown(table: Table, found: Json) -> Json:
    return {table.key: table.view(found)} if table.has_envelope else table.view(found)
