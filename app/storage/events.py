"""The ends of a workspace's jobs, numbered in the order in which they were committed."""

import time
import zlib
from collections.abc import Sequence

import sqlalchemy as sa

from app.storage.database import Scope
from app.storage.tables import events, jobs

_LOCK = 0x736B6578
_AT_ONCE = 200
_LAST = sa.select(sa.func.max(events.c.number)).where(events.c.workspace == sa.bindparam("workspace"))
_SHOWN = ("id", "kind", "status", "name", "tags", "error", "finished_at")


def add(scope: Scope, job_id: str) -> None:
    """As the last step of the transaction that ends the job, since others wait for its commit from here on."""
    if scope.connection.dialect.name == "postgresql":  # In SQLite, writers take turns anyway.
        turn = zlib.crc32(scope.workspace.encode()) // 2
        scope.connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK}, {turn})")
    # From the clock, so that a deleted job's number is not given again.
    number = max(last(scope) + 1, time.time_ns() // 1000)
    scope.connection.execute(events.insert(), {"workspace": scope.workspace, "number": number, "job_id": job_id})


def last(scope: Scope) -> int:
    return scope.connection.scalar(_LAST, {"workspace": scope.workspace}) or 0


def after(scope: Scope, number: int) -> Sequence[sa.RowMapping]:
    """The next few."""
    query = scope.select(events, events.c.number, *(jobs.c[name] for name in _SHOWN)).join_from(events, jobs)
    query = query.where(events.c.number > number).order_by(events.c.number).limit(_AT_ONCE)
    return scope.connection.execute(query).mappings().all()
