"""Adds protection, stacks' history, interrupted runs and unanswered deletes."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def upgrade() -> None:
    op.add_column("owners", _flag("is_paused"))
    op.add_column("owners", sa.Column("protection", sa.JSON, nullable=False, server_default="{}"))
    # Format 0003 told an interrupted run only by this sentence.
    op.execute(
        "UPDATE owners SET is_paused = true "
        "WHERE status_reason = 'interrupted; the same command resumes'"
    )
    op.add_column("entries", sa.Column("delete_sent_at", sa.Double))
    op.add_column("entries", sa.Column("ignored", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("entries", _flag("needs_marker"))
    op.create_index("entries_by_object", "entries", ["kind", "cloud_id"])
    op.create_table(
        "history",
        sa.Column("owner_id", sa.Text, sa.ForeignKey("owners.id"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        *(
            sa.Column(name, sa.Text, nullable=False)
            for name in ("author", "summary", "status", "status_reason")
        ),
        sa.Column("spec", sa.JSON),
    )
    op.execute(
        "INSERT INTO history (owner_id, number, at, author, summary, status, status_reason, spec) "
        "SELECT id, 1, updated_at, '', 'as it was when its history began', status, status_reason, "
        "spec FROM owners WHERE sort = 'stack' AND deleted_at IS NULL"
    )
