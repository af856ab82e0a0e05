"""Names and tags, datasets that build on others, candidates' comparisons, and events."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_JOBS = sa.table(
    "jobs",
    *map(sa.column, ("id", "kind", "family", "comparison_id")),
    sa.column("spec", sa.JSON),
    sa.column("result", sa.JSON),
)


def upgrade() -> None:
    for table, names in (("datasets", ("tags", "base_id")), ("jobs", ("name", "tags", "family", "comparison_id"))):
        for name in names:
            op.add_column(table, sa.Column(name, sa.Text()))
    op.add_column("datasets", sa.Column("reading", sa.JSON(), nullable=False, server_default="{}"))
    for name in ("is_deleted", "is_inline"):
        op.add_column("datasets", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_index("datasets_by_base_id", "datasets", ["base_id"])
    op.create_index("jobs_by_comparison_id", "jobs", ["comparison_id"])
    op.create_table(
        "events",
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="events_job_id_link", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("workspace", "number", name="events_key"),
    )
    op.create_index("events_by_job_id", "events", ["job_id"])

    specs = sa.select(_JOBS.c.id, _JOBS.c.spec).where(
        _JOBS.c.kind.in_(("fit", "comparison", "selection", "simulation"))
    )
    families = {job_id: spec.get("family") for job_id, spec in op.get_bind().execute(specs)}
    _fill("family", {key: own["name"] if isinstance(own, dict) else own for key, own in families.items() if own})
    results = op.get_bind().execute(sa.select(_JOBS.c.id, _JOBS.c.result).where(_JOBS.c.kind == "comparison"))
    _fill("comparison_id", {line["fit_id"]: key for key, result in results if result for line in result["ranking"]})


def _fill(column: str, values: dict[str, str]) -> None:
    if values:
        change = _JOBS.update().where(_JOBS.c.id == sa.bindparam("key")).values({column: sa.bindparam("value")})
        op.get_bind().execute(change, [{"key": key, "value": value.replace("\0", "")} for key, value in values.items()])
