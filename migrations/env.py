"""Runs migrations on the service's connection, or from the `alembic` command on its own."""

from typing import Any, Literal

import sqlalchemy as sa
from alembic import context

from app.settings import Settings
from app.storage.database import changing_schema, open_engine
from app.storage.tables import metadata


def _is_ours(name: str | None, kind: str, _: Any) -> bool:
    """On SQLite, DBOS keeps its own tables beside ours."""
    return kind != "table" or name in metadata.tables


def _plain_type(kind: str, item: Any, _: Any) -> str | Literal[False]:
    """A revision outlives the code, so it names the type under one of ours."""
    return f"sa.{item.impl!r}" if kind == "type" and isinstance(item, sa.TypeDecorator) else False


def _run(connection: sa.Connection) -> None:
    context.configure(
        connection=connection,
        target_metadata=metadata,
        include_name=_is_ours,
        render_item=_plain_type,
        render_as_batch=True,
    )
    context.run_migrations()


if "connection" in context.config.attributes:
    _run(context.config.attributes["connection"])
else:
    with changing_schema(open_engine(Settings())) as own:
        _run(own)
