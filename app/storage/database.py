"""Connect to the database, and bring its schema up to date."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from importlib.resources import files
from typing import Any
from uuid import uuid4

import orjson
import sqlalchemy as sa
from tenacity import retry, stop_after_delay, wait_random

from app.problems import not_found
from app.settings import Settings

_MIGRATION_LOCK = 0x736B6577


def open_engine(settings: Settings) -> sa.Engine:
    url = sa.make_url(settings.database_url.get_secret_value())
    options: dict[str, Any] = {
        "json_serializer": lambda value: orjson.dumps(value).decode(),
        "json_deserializer": orjson.loads,
        "hide_parameters": True,  # Errors are logged, and parameters are users' data.
        "max_overflow": 40,
    }
    if url.get_backend_name() not in ("sqlite", "postgresql", "postgres") or url.database in (None, "", ":memory:"):
        raise sa.exc.ArgumentError("it must be sqlite:///FILE or postgresql://USER@HOST/DATABASE")
    if url.get_backend_name() != "sqlite":
        limits = {"connect_timeout": 5, "options": "-c idle_in_transaction_session_timeout=20s"}
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg"), pool_pre_ping=True, connect_args=limits, **options
        )
    engine = sa.create_engine(
        url, connect_args={"timeout": 60, "isolation_level": "IMMEDIATE"}, pool_size=10, **options
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.executescript(
            "PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
            "PRAGMA journal_size_limit = 16000000"
        )

    return engine


@retry(stop=stop_after_delay(5), wait=wait_random(0, 0.1), reraise=True)
def _use_write_ahead_log(engine: sa.Engine) -> None:
    """SQLite does not wait for this lock, and two processes that start at once both want it."""
    with engine.connect() as connection:
        # Large pages make a column of numbers a few reads. They can be set only on a new file.
        connection.exec_driver_sql("PRAGMA page_size = 16384")
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")


def migrate(engine: sa.Engine) -> None:
    """Under a lock, so that processes which start together take turns."""
    from alembic import command  # Compute children never need it.
    from alembic.config import Config

    is_sqlite = engine.dialect.name == "sqlite"
    if is_sqlite:
        _use_write_ahead_log(engine)
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "BEGIN IMMEDIATE" if is_sqlite else f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
        )
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(files("migrations")).replace("%", "%%"))
        command.upgrade(config, "head")


def now() -> datetime:
    return datetime.now(UTC)


def new_id(*origin: str) -> str:
    """Random, or the same every time for the same origin."""
    return sha256(orjson.dumps(origin)).hexdigest()[:32] if origin else uuid4().hex


@dataclass(frozen=True)
class Scope:
    """A transaction in one workspace. Every lookup of a user's things goes through one."""

    connection: sa.Connection
    workspace: str

    def select(self, table: sa.Table, *columns: sa.ColumnElement[Any]) -> sa.Select[*tuple[Any, ...]]:
        return sa.select(*(columns or [table])).where(table.c.workspace == self.workspace)

    def one(self, query: sa.Select[*tuple[Any, ...]], kind: str, name: str, **values: Any) -> sa.RowMapping:
        found = self.connection.execute(query, values).mappings().first()
        if found is None:
            raise not_found(kind, name)
        return found

    def page(self, query: sa.Select[*tuple[Any, ...]], offset: int, limit: int) -> dict[str, Any]:
        total = self.connection.scalar(sa.select(sa.func.count()).select_from(query.order_by(None).subquery()))
        items = self.connection.execute(query.offset(offset).limit(limit)).mappings()
        # orjson refuses SQLAlchemy's subclass of str as a key.
        return {"items": [{str(name): value for name, value in item.items()} for item in items], "total": total}


@dataclass(frozen=True)
class Workspace:
    engine: sa.Engine
    name: str

    @contextmanager
    def begin(self) -> Iterator[Scope]:
        with self.engine.begin() as connection:
            yield Scope(connection, self.name)

    def flush_deleted(self) -> None:
        """SQLite keeps old pages in its log until the log is emptied."""
        if self.engine.dialect.name == "sqlite":
            with self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
