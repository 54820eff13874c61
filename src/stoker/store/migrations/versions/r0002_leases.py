"""Hosts, leases, and the bookings that join them."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _columns(sort: Any, names: str, *, nullable: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, sort, nullable=nullable) for name in names.split()]


def upgrade() -> None:
    op.create_table(
        "hosts",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        *_columns(sa.JSON, "facts properties blockers"),
        *_columns(sa.Text, "origin status reason outcome"),
        *_columns(sa.Boolean, "is_going"),
        *_columns(sa.Double, "cleaning created_at updated_at"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "leases",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, index=True),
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
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("host_id", sa.Integer, host, nullable=False),
        sa.Column("lease_id", sa.Text, sa.ForeignKey("leases.id"), nullable=False, index=True),
        *_columns(sa.Text, "reservation_id stage"),
        *_columns(sa.Double, "start end"),
        *_columns(sa.Boolean, "is_replaced"),
    )
    op.create_index("bookings_by_end", "bookings", ["end", "start", "host_id", "lease_id"])
