"""What the service needs: authorities, its APIs' documents, a key's id, and locks in rows."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("state", sa.Column("key_id", sa.Text))
    op.add_column("owners", sa.Column("authority", sa.Text, nullable=False, server_default=""))
    op.create_table(
        "documents",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(n, sa.Text, nullable=False) for n in ("sort", "project_id", "name", "status")),
        sa.Column("about", sa.Text, nullable=False, index=True),
        sa.Column("body", sa.JSON, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("updated_at", sa.Double),
    )
    op.create_index("documents_by_project", "documents", ["project_id", "sort"])
    op.create_table(
        "holds",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("token", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
