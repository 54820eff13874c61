"""Lists of owners and events. They read no spec, and filter, sort and page in the database."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import sqlalchemy as sa

from stoker.base.status import Status
from stoker.store.paging import Column, Page, PageRequest, read_page
from stoker.store.records import Event, Owner, Phase
from stoker.store.schema import entries, events, owners
from stoker.store.store import LISTED, Store


class Listed(NamedTuple):
    """An owner, or a nested template or group in one, as a list shows it."""

    id: str
    owner_id: str
    path: str
    title: str
    status: Status
    status_reason: str
    project_id: str
    revision: int
    created_at: float
    updated_at: float
    deleted_at: float | None
    tags: str
    description: str
    user_name: str
    parent_id: str | None


@dataclass(frozen=True)
class Selection:
    """Which owners a list has."""

    sort: str
    region: str
    project_id: str | None  # None for all.
    deleted_too: bool = False
    nested_too: bool = False
    # By a field of `Listed`, or `action` or `state`, the values of which it must have one.
    having: Mapping[str, Collection[str]] = field(default_factory=dict)
    tags: Mapping[str, Collection[str]] = field(default_factory=dict)  # By a key of `TAG_TESTS`.
    shown_statuses: Mapping[str, str] = field(default_factory=dict)  # Where an API has other words.


TAG_TESTS = {
    "tags": lambda found: sa.and_(*found),
    "tags_any": lambda found: sa.or_(*found),
    "not_tags": lambda found: ~sa.and_(*found),
    "not_tags_any": lambda found: ~sa.or_(*found),
}


def tags_as_stored(tags: Collection[str]) -> str:
    return f",{','.join(tags)}," if tags else ""


def _is_in(chosen: Selection) -> list[Column]:
    found = [owners.c.sort == chosen.sort, owners.c.region == chosen.region]
    return found + [owners.c.project_id == chosen.project_id] * (chosen.project_id is not None)


def _rows_of(chosen: Selection) -> sa.Subquery:
    status: Column = owners.c.status
    if chosen.shown_statuses:
        status = sa.case(dict(chosen.shown_statuses), value=status, else_=status)
    own = {"owner_id": owners.c.id, "path": sa.literal(""), "status": status}
    own["parent_id"] = sa.cast(sa.null(), sa.Text)
    whole = _select(own).where(*_is_in(chosen), owners.c.title != "")
    if not chosen.nested_too:
        return whole.subquery()
    above = entries.alias()
    # This cuts off the last step: it trims every character that the path has, but for the slash.
    steps = sa.func.rtrim(entries.c.path, sa.func.replace(entries.c.path, "/", ""))
    parent = sa.select(sa.func.max(above.c.public_id)).where(
        above.c.owner_id == entries.c.owner_id, above.c.path == sa.func.rtrim(steps, "/")
    )
    own |= {name: entries.c[name] for name in ("path", "status")}
    own |= {
        "id": entries.c.public_id,
        "title": owners.c.title + "-" + sa.func.replace(entries.c.path, "/", "-"),
        "status_reason": entries.c.reason,
        "description": sa.literal(""),
        "parent_id": sa.func.coalesce(parent.scalar_subquery(), owners.c.id),
    }
    nested = _select(own).where(
        *_is_in(chosen),
        entries.c.owner_id == owners.c.id,
        entries.c.public_id.is_not(None),
        entries.c.phase.not_in([Phase.GONE.value, Phase.KEPT.value]),
        ~entries.c.retired,
    )
    return sa.union_all(whole, nested).subquery()


def _select(own: Mapping[str, Column]) -> sa.Select[Any]:
    columns = ({**owners.c, **own}[name].label(name) for name in Listed._fields)
    return sa.select(*columns)


def _has(columns: Any, name: str, values: Collection[str]) -> Column:
    if name == "action":
        return sa.or_(*(columns.status.startswith(f"{v}_", autoescape=True) for v in values))
    if name == "state":
        endings = (columns.status.endswith(f"_{v}", autoescape=True) for v in values)
        return sa.or_(columns.status.in_(values), *endings)
    found: Column = columns[name].in_(values)
    return found


def list_owners(store: Store, chosen: Selection, asked: PageRequest) -> Page[Listed]:
    rows = _rows_of(chosen)
    filters = [_has(rows.c, name, values) for name, values in chosen.having.items()]
    filters += [rows.c.deleted_at.is_(None)] * (not chosen.deleted_too)
    for test, tags in chosen.tags.items():
        # Unlike LIKE in SQLite, this tells capitals from small letters.
        without = (sa.func.replace(rows.c.tags, tags_as_stored([tag]), "") for tag in tags)
        filters.append(TAG_TESTS[test]([each != rows.c.tags for each in without]))
    keys = {name: rows.c[name] for name in ("id", "title", "status", "created_at", "updated_at")}
    page = read_page(store, sa.select(rows), filters, keys, asked)
    return page.map(lambda row: Listed(**{**row, "status": Status(row["status"])}))


def find_owners(store: Store, chosen: Selection, key: str) -> list[str]:
    """The ids of the living owners whose title is this, or whose id starts with it."""
    is_named = (owners.c.title == key) | owners.c.id.startswith(key, autoescape=True)
    query = sa.select(owners.c.id).where(*_is_in(chosen), owners.c.deleted_at.is_(None), is_named)
    return [row.id for row in store.rows(query.where(owners.c.title != "").limit(10))]


def find_nested(store: Store, public_id: str) -> tuple[str, str] | None:
    """The id of the stack that has this nested template or group, and its path there."""
    query = sa.select(entries.c.owner_id, entries.c.path).where(entries.c.public_id == public_id)
    return next((tuple(row) for row in store.rows(query.where(~entries.c.retired))), None)


def usage(store: Store, project_id: str, sort: str, but: str = "") -> tuple[int, int]:
    """How many living owners of a sort a project has, and their size. `but` is one's id."""
    query = sa.select(sa.func.count(), sa.func.coalesce(sa.func.sum(owners.c.size), 0)).where(
        owners.c.project_id == project_id,
        owners.c.sort == sort,
        owners.c.deleted_at.is_(None),
        owners.c.id != but,
    )
    count, size = store.rows(query)[0]
    return count, int(size)


def without_title(store: Store, chosen: Selection) -> list[str]:
    """The ids of the owners that no list shows yet, because an earlier release has stored them."""
    query = sa.select(owners.c.id).where(*_is_in(chosen), owners.c.title.is_(None))
    return [row.id for row in store.rows(query)]


def fill_in(store: Store, owner: Owner, public_ids: Mapping[str, str]) -> None:
    """Store what lists need of such an owner. `public_ids` is by the ids of its entries."""
    with store.write() as connection:
        unfilled = sa.update(owners).where(owners.c.id == owner.id, owners.c.title.is_(None))
        connection.execute(unfilled.values({name: getattr(owner, name) for name in LISTED}))
        for entry_id, public_id in public_ids.items():
            own = sa.update(entries).where(entries.c.id == entry_id)
            connection.execute(own.values(public_id=public_id))


def list_events(
    store: Store,
    owner_id: str,
    asked: PageRequest,
    *,
    under: str = "",
    depth: int = 0,
    paths: Sequence[Collection[str]] = (),
    having: Mapping[str, Collection[str]] | None = None,
) -> Page[Event]:
    """The events at a path and up to `depth + 1` steps below it, in the order of their ids.

    The path must be in each of `paths`. `having` is as in a `Selection`.
    """
    path = events.c.path
    filters: list[Column] = [path.in_(each) for each in paths]
    slashes = sa.func.length(path) - sa.func.length(sa.func.replace(path, "/", ""))
    filters.append(slashes <= depth + (under.count("/") + 1 if under else 0))
    if under:
        filters.append(sa.func.substr(path + "/", 1, len(under) + 1) == f"{under}/")
    filters += [_has(events.c, name, values) for name, values in (having or {}).items()]
    if asked.marker is not None:  # It need not exist, since old events are pruned.
        is_falling = ("id", "desc") in asked.order
        number = int(asked.marker)
        filters.append(events.c.id < number if is_falling else events.c.id > number)
    own = sa.select(*(events.c[each.name] for each in fields(Event)))
    own = own.where(events.c.owner_id == owner_id)
    page = read_page(store, own, filters, {"id": events.c.id}, replace(asked, marker=None))
    return page.map(lambda row: Event(**row))
