"""The schema. A change here needs a migration: `alembic revision --autogenerate`."""

from datetime import UTC, datetime

import sqlalchemy as sa


class Text(sa.TypeDecorator[str]):
    """PostgreSQL cannot hold the NUL character, which users' text may have."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, _: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd")


class Moment(sa.TypeDecorator[datetime]):
    """A time in UTC. SQLite forgets the zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, _: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Tags(sa.TypeDecorator[list[str]]):
    """Each between two line breaks, which no tag has, so that either database can look for one."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: list[str] | None, _: sa.Dialect) -> str | None:
        return "\n".join(["", *value, ""]) if value else None

    def process_result_value(self, value: str | None, _: sa.Dialect) -> list[str]:
        return value.split("\n")[1:-1] if value else []


metadata = sa.MetaData(
    naming_convention={
        "pk": "%(table_name)s_key",
        "fk": "%(table_name)s_%(column_0_name)s_link",
        "ix": "%(table_name)s_by_%(column_0_N_name)s",
        "uq": "%(table_name)s_one_%(column_0_name)s",
    }
)
Json = sa.JSON(none_as_null=True)


def _owned_by(name: str, owner: str) -> sa.Column[str]:
    return sa.Column(name, Text, sa.ForeignKey(owner, ondelete="CASCADE"), primary_key=True)


def _chunks(name: str, owner: str) -> sa.Table:
    """A table's columns, cut into runs of rows. Each run is an Arrow IPC stream."""
    return sa.Table(
        name,
        metadata,
        _owned_by("owner_id", owner),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )


datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("id", Text, primary_key=True),
    sa.Column("workspace", Text, nullable=False),
    sa.Column("name", Text),
    sa.Column("n_rows", sa.BigInteger, nullable=False),
    sa.Column("columns", Json, nullable=False),
    sa.Column("notes", Json, nullable=False),
    sa.Column("created_at", Moment, nullable=False),
    sa.Column("chunk_rows", sa.Integer),
    sa.Column("request_digest", Text),
    sa.Column("tags", Tags),
    sa.Column("reading", Json, nullable=False, server_default="{}"),
    # The dataset whose rows come before this one's own. If that is deleted, it stays until none builds on it.
    sa.Column("base_id", Text, index=True),
    sa.Column("is_deleted", sa.Boolean, nullable=False, server_default=sa.false()),
    # Whether it came in a job's request.
    sa.Column("is_inline", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Index(None, "workspace", "created_at"),
)
dataset_chunks = _chunks("dataset_chunks", "datasets.id")

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", Text, primary_key=True),
    sa.Column("workspace", Text, nullable=False),
    sa.Column("kind", Text, nullable=False),
    sa.Column("status", Text, nullable=False),
    sa.Column("progress", sa.Double, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("dataset_id", Text, sa.ForeignKey("datasets.id", ondelete="CASCADE"), index=True),
    # The fit of an analysis, or the job of a piece.
    sa.Column("parent_id", Text, sa.ForeignKey("jobs.id", ondelete="CASCADE"), index=True),
    sa.Column("created_at", Moment, nullable=False),
    sa.Column("started_at", Moment),
    sa.Column("finished_at", Moment),
    sa.Column("spec", Json, nullable=False),
    sa.Column("error", Json),
    sa.Column("table_rows", sa.BigInteger),
    sa.Column("result", Json),
    sa.Column("request_digest", Text),
    sa.Column("name", Text),
    sa.Column("tags", Tags),
    sa.Column("family", Text),
    sa.Column("comparison_id", Text, index=True),
    # With the usual filters, so that counting a list reads no row.
    sa.Index(None, "workspace", "created_at", "kind", "status"),
    sa.Index(None, "status", "workspace"),
)
result_chunks = _chunks("result_chunks", "jobs.id")

events = sa.Table(
    "events",
    metadata,
    sa.Column("workspace", Text, primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("job_id", Text, sa.ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, index=True),
)

fits = sa.Table(
    "fits",
    metadata,
    _owned_by("id", "jobs.id"),
    sa.Column("family", Text, nullable=False),
    sa.Column("formula", Text, nullable=False),
    sa.Column("estimator", Text, nullable=False),
    sa.Column("outcome", Text, nullable=False),
    sa.Column("n", sa.BigInteger, nullable=False),
    sa.Column("model", Json, nullable=False),
)

coefficients = sa.Table(
    "coefficients",
    metadata,
    _owned_by("fit_id", "fits.id"),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("parameter", Text, nullable=False),
    sa.Column("term", Text, nullable=False),
    *(sa.Column(name, sa.Double) for name in ("estimate", "se", "statistic", "p_value", "lower", "upper")),
)

diagnostics = sa.Table(
    "diagnostics",
    metadata,
    _owned_by("fit_id", "fits.id"),
    _owned_by("job_id", "jobs.id"),
    sa.Column("name", Text, primary_key=True),
    sa.Column("value", sa.Double),
    sa.Index(None, "job_id"),
)

model_versions = sa.Table(
    "model_versions",
    metadata,
    sa.Column("workspace", Text, primary_key=True),
    sa.Column("name", Text, primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("fit_id", Text, nullable=False),
    sa.Column("restores", sa.Integer),
    sa.Column("rollback_id", Text),
    sa.Column("created_at", Moment, nullable=False),
)

model_names = sa.Table(
    "model_names",
    metadata,
    sa.Column("workspace", Text, primary_key=True),
    sa.Column("name", Text, primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("fit_id", Text, sa.ForeignKey("fits.id"), nullable=False, index=True),
)

keys = sa.Table(
    "keys",
    metadata,
    sa.Column("id", Text, primary_key=True),
    sa.Column("workspace", Text, nullable=False),
    sa.Column("name", Text),
    sa.Column("digest", Text, nullable=False, unique=True),
    sa.Column("created_at", Moment, nullable=False),
    sa.Column("revoked_at", Moment),
)

nodes = sa.Table(
    "nodes",
    metadata,
    sa.Column("id", Text, primary_key=True),
    sa.Column("host", Text, nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("workers", sa.Integer, nullable=False),
    sa.Column("seen_at", Moment, nullable=False),
)
