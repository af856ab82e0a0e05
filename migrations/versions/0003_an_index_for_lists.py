"""An index from which a list of jobs is counted."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.drop_index("jobs_by_workspace_created_at", "jobs")
    op.create_index("jobs_by_workspace_created_at_kind_status", "jobs", ["workspace", "created_at", "kind", "status"])
