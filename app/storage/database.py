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

from app.problems import not_found
from app.settings import Settings
from app.storage import sqlite
from models.core.records import Refusal

_MIGRATION_LOCK = 0x736B6577


def open_engine(settings: Settings) -> sa.Engine:
    try:
        url = sa.make_url(settings.database_url.get_secret_value())
    except ValueError:
        raise sa.exc.ArgumentError("its port is not a number. Give several hosts as ?host=A:5432&host=B:5432") from None
    options: dict[str, Any] = {
        "json_serializer": lambda value: orjson.dumps(value).decode(),
        "json_deserializer": orjson.loads,
        "hide_parameters": True,  # Errors are logged, and parameters are users' data.
        "max_overflow": 40,
    }
    if url.get_backend_name() not in ("sqlite", "postgresql", "postgres") or url.database in (None, "", ":memory:"):
        raise sa.exc.ArgumentError("it must be sqlite:///FILE or postgresql://USER@HOST/DATABASE")
    if url.get_backend_name() == "sqlite":
        arguments = {"timeout": sqlite.BUSY_SECONDS, "isolation_level": "IMMEDIATE"}
        engine = sa.create_engine(url, connect_args=arguments, pool_size=10, **options)
        sa.event.listen(engine, "connect", sqlite.configure)
        return engine
    url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "5", **url.query})
    # A pooler may hand each transaction to another session, which lacks this one's prepared statements.
    engine = sa.create_engine(url, pool_pre_ping=True, connect_args={"prepare_threshold": None}, **options)
    sa.event.listen(engine, "connect", _limit_idling)
    return engine


def _limit_idling(connection: Any, _: Any) -> None:
    """A frozen node must not hold its locks for ever. PgBouncer would refuse this among the connection's options."""
    connection.execute("SET idle_in_transaction_session_timeout = '20s'")
    connection.commit()


@contextmanager
def changing_schema(engine: sa.Engine) -> Iterator[sa.Connection]:
    """One transaction under a lock, so that processes which start together take turns."""
    if engine.dialect.name == "sqlite":
        sqlite.use_write_ahead_log(engine)
        with sqlite.changing_schema(engine) as connection:
            yield connection
    else:
        with engine.begin() as connection:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            yield connection


def migrate(engine: sa.Engine) -> None:
    from alembic import command  # Compute children never need it.
    from alembic.config import Config

    with changing_schema(engine) as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(files("migrations")).replace("%", "%%"))
        command.upgrade(config, "head")


def require_same_request(stored: str | None, given: str | None) -> None:
    """Of two digests. What was stored in format 1 has none."""
    if stored and given and stored != given:
        raise Refusal(
            "idempotency_key_reused", "This Idempotency-Key was first sent with another request. Use a new key."
        )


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
