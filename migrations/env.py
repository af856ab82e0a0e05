"""Runs migrations on the service's connection, or from the `alembic` command on its own."""

from typing import Any

import sqlalchemy as sa
from alembic import context

from app.settings import Settings
from app.storage.database import open_engine
from app.storage.tables import metadata


def _is_ours(name: str | None, kind: str, _: Any) -> bool:
    """On SQLite, DBOS keeps its own tables beside ours."""
    return kind != "table" or name in metadata.tables


def _run(connection: sa.Connection) -> None:
    context.configure(connection=connection, target_metadata=metadata, include_name=_is_ours, render_as_batch=True)
    context.run_migrations()


if "connection" in context.config.attributes:
    _run(context.config.attributes["connection"])
else:
    with open_engine(Settings()).begin() as own:
        _run(own)
