"""Records interrupted runs and unanswered deletes, and finds entries across owners."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    paused = sa.Column("is_paused", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("owners", paused)
    # Format 0003 told an interrupted run only by this sentence.
    op.execute(
        "UPDATE owners SET is_paused = true "
        "WHERE status_reason = 'interrupted; the same command resumes'"
    )
    op.add_column("entries", sa.Column("delete_sent_at", sa.Double))
    op.create_index("entries_by_object", "entries", ["kind", "cloud_id"])
