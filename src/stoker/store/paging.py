"""Sorts and pages a list in the database, so that a page costs the same in a list of any length."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from stoker.base.errors import BadInput
from stoker.store.store import Store

T = TypeVar("T")
U = TypeVar("U")
Column = sa.ColumnElement[Any]


@dataclass(frozen=True)
class PageRequest:
    limit: int
    marker: str | None = None  # The id of the last row of the page before.
    order: Sequence[tuple[str, str]] = ()  # Each has a key, and `asc` or `desc`.
    with_count: bool = False


@dataclass(frozen=True)
class Page(Generic[T]):
    rows: list[T]
    has_more: bool = False
    count: int | None = None  # Of the whole list, if that was asked for.

    def map(self, convert: Callable[[T], U]) -> "Page[U]":
        return Page(list(map(convert, self.rows)), self.has_more, self.count)


def read_page(
    store: Store,
    visible: sa.Select[Any],
    filters: Sequence[Column],
    keys: Mapping[str, Column],
    asked: PageRequest,
) -> Page[Any]:
    """`keys` has the columns that can be sorted by, none of which may be null.

    Its `id` is unique, and breaks ties. The marker need not pass the filters any more, since its
    row may have changed since the last page.
    """
    for key, direction in asked.order:
        if key not in keys or direction not in ("asc", "desc"):
            raise BadInput(f"this list cannot be sorted by {key!r}, {direction!r}")
    last_direction = asked.order[-1][1] if asked.order else "asc"
    order = [(keys[key], way == "asc") for key, way in (*asked.order, ("id", last_direction))]
    query, count = visible.where(*filters), None
    if asked.with_count:
        count = store.rows(sa.select(sa.func.count()).select_from(query.subquery()))[0][0]
    if asked.marker is not None:
        at = visible.with_only_columns(*(column.label(None) for column, _ in order))
        if not (marked := store.rows(at.where(keys["id"] == asked.marker))):
            raise BadInput(f"the marker {asked.marker!r} is not in this list")
        query = query.where(_after(order, marked[0]))
    sorting = (column.asc() if is_rising else column.desc() for column, is_rising in order)
    rows = store.read(query.order_by(*sorting).limit(asked.limit + 1))
    return Page(list(rows[: asked.limit]), len(rows) > asked.limit, count)


def _after(order: Sequence[tuple[Column, bool]], values: Sequence[Any]) -> Column:
    (column, is_rising), value = order[0], values[0]
    is_later: Column = column > value if is_rising else column < value
    if len(order) == 1:
        return is_later
    # The first test is implied by the second, but lets the database start within an index.
    reached = column >= value if is_rising else column <= value
    return sa.and_(reached, sa.or_(is_later, _after(order[1:], values[1:])))
