"""The tables as the newest migration leaves them."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    false,
    text,
)

from stoker.store.text import Text

REVISION = "0005"
metadata = MetaData()

state = Table(
    "state",
    metadata,
    Column("id", Text, primary_key=True),
    Column("key_id", Text),
    Column("is_rotating", Boolean, nullable=False, server_default=false()),
)

owners = Table(
    "owners",
    metadata,
    Column("id", Text, primary_key=True),
    *(
        Column(name, Text, nullable=False)
        for name in ("sort", "name", "cloud", "region", "project_id", "project_name")
    ),
    *(Column(name, Text, nullable=False) for name in ("status", "status_reason")),
    *(Column(name, Integer, nullable=False) for name in ("revision", "epoch", "good_revision")),
    *(Column(name, JSON, nullable=False) for name in ("spec", "outputs", "good_spec")),
    *(Column(name, Double, nullable=False) for name in ("created_at", "updated_at")),
    Column("deleted_at", Double),
    Column("authority", Text, nullable=False, server_default=""),
    Column("is_paused", Boolean, nullable=False, server_default=false()),
    Column("protection", JSON, nullable=False, server_default="{}"),
    Column("title", Text),
    *(
        Column(name, Text, nullable=False, server_default="")
        for name in ("tags", "description", "user_name")
    ),
    Column("size", Integer, nullable=False, server_default="0"),
    Index("owners_by_project", "project_id", "sort", "created_at"),
    Index("owners_by_age", "sort", "created_at"),
    Index("owners_by_status", "deleted_at", "sort", "status"),
    Index(
        "owners_by_name",
        *("sort", "name", "project_id", "region"),
        unique=True,
        sqlite_where=text("deleted_at IS NULL"),
        postgresql_where=text("deleted_at IS NULL"),
    ),
)

entries = Table(
    "entries",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner_id", Text, ForeignKey("owners.id"), nullable=False, index=True),
    *(
        Column(name, Text, nullable=False)
        for name in ("path", "kind", "label", "phase", "cloud_id", "status", "progress", "reason")
    ),
    *(Column(name, Integer, nullable=False) for name in ("revision", "attempt")),
    *(
        Column(name, JSON, nullable=False)
        for name in ("fields", "seen", "names", "after", "tries", "blockers")
    ),
    *(
        Column(name, Boolean, nullable=False)
        for name in ("retain", "snapshot", "retired", "duplicate", "proven")
    ),
    Column("sent_at", Double, nullable=False),
    *(Column(name, Double) for name in ("started_at", "finished_at", "delete_sent_at")),
    Column("ignored", JSON, nullable=False, server_default="[]"),
    Column("needs_marker", Boolean, nullable=False, server_default=false()),
    Column("public_id", Text, index=True),
    Index("entries_by_object", "kind", "cloud_id"),
    Index("entries_by_path", "owner_id", "path"),
    Index("entries_by_phase", "phase", "duplicate"),
)

history = Table(
    "history",
    metadata,
    Column("owner_id", Text, ForeignKey("owners.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("at", Double, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("author", "summary", "status")),
    Column("status_reason", Text, nullable=False),
    Column("spec", JSON),
)

events = Table(
    "events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("owner_id", Text, ForeignKey("owners.id"), nullable=False, index=True),
    Column("at", Double, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("path", "status", "reason", "cloud_id")),
    Column("notice", Boolean, nullable=False),
    # It is for the webhooks, and has not been queued for them yet.
    Column("is_news", Boolean, nullable=False, server_default=false(), index=True),
)

signals = Table(
    "signals",
    metadata,
    Column("id", Integer, primary_key=True),
    Column(
        "entry_id", Text, ForeignKey("entries.id", ondelete="CASCADE"), nullable=False, index=True
    ),
    Column("body", JSON, nullable=False),
)

hosts = Table(
    "hosts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    *(Column(name, JSON, nullable=False) for name in ("facts", "properties", "blockers")),
    *(Column(name, Text, nullable=False) for name in ("origin", "status", "reason", "outcome")),
    Column("is_going", Boolean, nullable=False),
    Column("offers", JSON, nullable=False, server_default="{}"),
    *(Column(name, Double, nullable=False) for name in ("cleaning", "created_at", "updated_at")),
    sqlite_autoincrement=True,
)

leases = Table(
    "leases",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False, index=True),
    *(Column(name, Text, nullable=False) for name in ("project_id", "project_name")),
    *(Column(name, JSON, nullable=False) for name in ("reservations", "blockers")),
    *(Column(name, Text, nullable=False) for name in ("origin", "status", "reason", "outcome")),
    *(Column(name, Boolean, nullable=False) for name in ("is_going", "is_degraded")),
    *(Column(name, Double, nullable=False) for name in ("start", "end", "created_at")),
    Column("updated_at", Double, nullable=False),
    *(Column(name, Double) for name in ("notice", "ended_at", "deleted_at", "warned_of")),
    Column("user_id", Text, nullable=False, server_default=""),
    Index("leases_under_way", "ended_at", "start"),
)

bookings = Table(
    "bookings",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("host_id", Integer, ForeignKey("hosts.id", ondelete="CASCADE"), nullable=False),
    Column("lease_id", Text, ForeignKey("leases.id"), nullable=False, index=True),
    *(Column(name, Text, nullable=False) for name in ("reservation_id", "stage")),
    *(Column(name, Double, nullable=False) for name in ("start", "end")),
    Column("is_replaced", Boolean, nullable=False),
    Index("bookings_by_end", "end", "start", "host_id", "lease_id"),
)

allotments = Table(
    "allotments",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("lease_id", Text, ForeignKey("leases.id"), nullable=False, index=True),
    Column("host_id", Integer, ForeignKey("hosts.id", ondelete="CASCADE")),
    *(Column(name, Text, nullable=False) for name in ("reservation_id", "address")),
    *(Column(name, Double, nullable=False) for name in ("start", "end")),
    Column("count", Integer, nullable=False),
    Column("size", JSON, nullable=False),
    Index("allotments_by_end", "end", "start"),
)

documents = Table(
    "documents",
    metadata,
    Column("id", Text, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("sort", "project_id", "name", "status")),
    Column("about", Text, nullable=False, index=True),
    Column("body", JSON, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double),
    Index("documents_by_project", "project_id", "sort"),
    Index("documents_by_age", "sort", "created_at"),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("target", Text, nullable=False, index=True),
    Column("message", JSON, nullable=False),
    *(Column(name, Double, nullable=False) for name in ("created_at", "due_at")),
    Column("tries", Integer, nullable=False),
)

holds = Table(
    "holds",
    metadata,
    Column("name", Text, primary_key=True),
    Column("token", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
)

# The columns whose values may be encrypted.
SEALABLE = {
    owners: ("spec", "good_spec", "outputs"),
    entries: ("fields", "seen", "names"),
    history: ("spec",),
    signals: ("body",),
    documents: ("body",),
}
