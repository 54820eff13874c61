"""Adds what lists are sorted and filtered by, the webhooks' queue, and key rotation."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_INDEXES = {
    "owners_by_project": ("owners", ["project_id", "sort", "created_at"]),
    "owners_by_age": ("owners", ["sort", "created_at"]),
    "owners_by_status": ("owners", ["deleted_at", "sort", "status"]),
    "entries_by_path": ("entries", ["owner_id", "path"]),
    "entries_by_phase": ("entries", ["phase", "duplicate"]),
    "ix_entries_public_id": ("entries", ["public_id"]),
    "ix_events_is_news": ("events", ["is_news"]),
    "documents_by_age": ("documents", ["sort", "created_at"]),
    "ix_deliveries_target": ("deliveries", ["target"]),
}


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def upgrade() -> None:
    op.add_column("state", _flag("is_rotating"))
    # The values are in specs, which may be encrypted. The first list that needs them fills them in.
    op.add_column("owners", sa.Column("title", sa.Text))
    for name in ("tags", "description", "user_name"):
        op.add_column("owners", sa.Column(name, sa.Text, nullable=False, server_default=""))
    op.add_column("owners", sa.Column("size", sa.Integer, nullable=False, server_default="0"))
    op.add_column("entries", sa.Column("public_id", sa.Text))
    op.add_column("events", _flag("is_news"))
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("message", sa.JSON, nullable=False),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("created_at", "due_at")),
        sa.Column("tries", sa.Integer, nullable=False),
    )
    for name, (table, columns) in _INDEXES.items():
        op.create_index(name, table, columns)
    _add_allotments()


def _add_allotments() -> None:
    op.add_column("hosts", sa.Column("offers", sa.JSON, nullable=False, server_default="{}"))
    op.add_column("leases", sa.Column("warned_of", sa.Double))
    op.add_column("leases", sa.Column("user_id", sa.Text, nullable=False, server_default=""))
    op.create_table(
        "allotments",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("lease_id", sa.Text, sa.ForeignKey("leases.id"), nullable=False, index=True),
        sa.Column("host_id", sa.Integer, sa.ForeignKey("hosts.id", ondelete="CASCADE")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("reservation_id", "address")),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("start", "end")),
        sa.Column("count", sa.Integer, nullable=False),
        sa.Column("size", sa.JSON, nullable=False),
    )
    op.create_index("allotments_by_end", "allotments", ["end", "start"])
