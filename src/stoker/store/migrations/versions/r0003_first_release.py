"""The tables of the first release."""

import uuid
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = None


def _columns(sort: Any, names: str, *, nullable: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, sort, nullable=nullable) for name in names.split()]


def _id(sort: Any) -> sa.Column[Any]:
    return sa.Column("id", sort, primary_key=True)


def _indexed(name: str, *constraints: sa.ForeignKey) -> sa.Column[str]:
    return sa.Column(name, sa.Text, *constraints, nullable=False, index=True)


def upgrade() -> None:
    state = op.create_table("state", _id(sa.Text), sa.Column("key_id", sa.Text))
    op.bulk_insert(state, [{"id": str(uuid.uuid4())}])
    _create_ledger()
    _create_calendar()
    op.create_table(
        "documents",
        _id(sa.Text),
        *_columns(sa.Text, "sort project_id name status"),
        _indexed("about"),
        *_columns(sa.JSON, "body"),
        *_columns(sa.Double, "created_at"),
        sa.Column("updated_at", sa.Double),
    )
    op.create_index("documents_by_project", "documents", ["project_id", "sort"])
    op.create_table(
        "holds",
        sa.Column("name", sa.Text, primary_key=True),
        *_columns(sa.Text, "token"),
        *_columns(sa.Double, "expires_at"),
    )


def _create_ledger() -> None:
    op.create_table(
        "owners",
        _id(sa.Text),
        *_columns(sa.Text, "sort name cloud region project_id project_name status status_reason"),
        *_columns(sa.Integer, "revision epoch good_revision"),
        *_columns(sa.JSON, "spec outputs good_spec"),
        *_columns(sa.Double, "created_at updated_at"),
        sa.Column("deleted_at", sa.Double),
        sa.Column("authority", sa.Text, nullable=False, server_default=""),
    )
    alive = sa.text("deleted_at IS NULL")
    op.create_index(
        "owners_by_name",
        "owners",
        ["sort", "name", "project_id", "region"],
        unique=True,
        sqlite_where=alive,
        postgresql_where=alive,
    )
    op.create_table(
        "entries",
        _id(sa.Text),
        _indexed("owner_id", sa.ForeignKey("owners.id")),
        *_columns(sa.Text, "path kind label phase cloud_id status progress reason"),
        *_columns(sa.Integer, "revision attempt"),
        *_columns(sa.JSON, "fields seen names after tries blockers"),
        *_columns(sa.Boolean, "retain snapshot retired duplicate proven"),
        *_columns(sa.Double, "sent_at"),
        *_columns(sa.Double, "started_at finished_at", nullable=True),
    )
    op.create_table(
        "events",
        _id(sa.Integer),
        _indexed("owner_id", sa.ForeignKey("owners.id")),
        *_columns(sa.Double, "at"),
        *_columns(sa.Text, "path status reason cloud_id"),
        *_columns(sa.Boolean, "notice"),
    )
    op.create_table(
        "signals",
        _id(sa.Integer),
        _indexed("entry_id", sa.ForeignKey("entries.id", ondelete="CASCADE")),
        *_columns(sa.JSON, "body"),
    )


def _create_calendar() -> None:
    op.create_table(
        "hosts",
        _id(sa.Integer),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        *_columns(sa.JSON, "facts properties blockers"),
        *_columns(sa.Text, "origin status reason outcome"),
        *_columns(sa.Boolean, "is_going"),
        *_columns(sa.Double, "cleaning created_at updated_at"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "leases",
        _id(sa.Text),
        _indexed("name"),
        *_columns(sa.Text, "project_id project_name origin status reason outcome"),
        *_columns(sa.JSON, "reservations blockers"),
        *_columns(sa.Boolean, "is_going is_degraded"),
        *_columns(sa.Double, "start end created_at updated_at"),
        *_columns(sa.Double, "notice ended_at deleted_at", nullable=True),
    )
    op.create_index("leases_under_way", "leases", ["ended_at", "start"])
    host = sa.ForeignKey("hosts.id", ondelete="CASCADE")
    op.create_table(
        "bookings",
        _id(sa.Integer),
        sa.Column("host_id", sa.Integer, host, nullable=False),
        _indexed("lease_id", sa.ForeignKey("leases.id")),
        *_columns(sa.Text, "reservation_id stage"),
        *_columns(sa.Double, "start end"),
        *_columns(sa.Boolean, "is_replaced"),
    )
    op.create_index("bookings_by_end", "bookings", ["end", "start", "host_id", "lease_id"])
