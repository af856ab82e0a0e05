"""The digest of a request that had an idempotency key, and the length of a dataset's runs of rows."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("chunk_rows", sa.Integer(), nullable=True))
    op.add_column("datasets", sa.Column("request_digest", sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("request_digest", sa.Text(), nullable=True))
