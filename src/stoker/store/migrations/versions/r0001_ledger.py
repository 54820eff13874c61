"""Owners, their entries and events, and the signals that servers send."""

import uuid
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(sort: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, sort, nullable=False) for name in names.split()]


def _owner_id() -> sa.Column[str]:
    return sa.Column("owner_id", sa.Text, sa.ForeignKey("owners.id"), nullable=False, index=True)


def upgrade() -> None:
    state = op.create_table("state", sa.Column("id", sa.Text, primary_key=True))
    op.bulk_insert(state, [{"id": str(uuid.uuid4())}])
    op.create_table(
        "owners",
        sa.Column("id", sa.Text, primary_key=True),
        *_required(sa.Text, "sort name cloud region project_id project_name status status_reason"),
        *_required(sa.Integer, "revision epoch good_revision"),
        *_required(sa.JSON, "spec outputs good_spec"),
        *_required(sa.Double, "created_at updated_at"),
        sa.Column("deleted_at", sa.Double),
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
        sa.Column("id", sa.Text, primary_key=True),
        _owner_id(),
        *_required(sa.Text, "path kind label phase cloud_id status progress reason"),
        *_required(sa.Integer, "revision attempt"),
        *_required(sa.JSON, "fields seen names after tries blockers"),
        *_required(sa.Boolean, "retain snapshot retired duplicate proven"),
        *_required(sa.Double, "sent_at"),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
    )
    op.create_table(
        "events",
        sa.Column("id", sa.Integer, primary_key=True),
        _owner_id(),
        *_required(sa.Double, "at"),
        *_required(sa.Text, "path status reason cloud_id"),
        *_required(sa.Boolean, "notice"),
    )
    entry = sa.ForeignKey("entries.id", ondelete="CASCADE")
    op.create_table(
        "signals",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("entry_id", sa.Text, entry, nullable=False, index=True),
        *_required(sa.JSON, "body"),
    )
