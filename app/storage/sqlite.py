"""What only SQLite needs: its settings, its log, and its backup."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import sqlalchemy as sa
from tenacity import retry, stop_after_delay, wait_random

BUSY_SECONDS = 60
_CHECKPOINT_MILLISECONDS = 200
"""A checkpoint keeps every writer waiting for as long as it waits for a reader."""


def configure(connection: Any, _: Any) -> None:
    connection.executescript(
        "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
        "PRAGMA journal_size_limit = 16000000"
    )


@retry(stop=stop_after_delay(5), wait=wait_random(0, 0.1), reraise=True)
def use_write_ahead_log(engine: sa.Engine) -> None:
    """SQLite does not wait for this lock, and two processes that start at once both want it."""
    with engine.connect() as connection:
        # These two can be set only on a new file. Large pages make a column of numbers a few reads.
        if not connection.exec_driver_sql("PRAGMA page_count").scalar():
            connection.exec_driver_sql("PRAGMA page_size = 16384")
            connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")


@contextmanager
def changing_schema(engine: sa.Engine) -> Iterator[sa.Connection]:
    """SQLite changes a column by dropping its table, and with foreign keys on, that deletes all that refers to it."""
    with engine.connect() as connection:
        connection.detach()  # So that it never serves a request without its foreign keys.
        connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        version = connection.exec_driver_sql("PRAGMA schema_version").scalar()
        yield connection
        has_changed = connection.exec_driver_sql("PRAGMA schema_version").scalar() != version
        if has_changed and (broken := connection.exec_driver_sql("PRAGMA foreign_key_check").first()):
            raise sa.exc.InvalidRequestError(f"a migration would orphan rows of {broken[0]}, and was undone")
        connection.commit()


def flush_deleted(engine: sa.Engine) -> bool:
    """Give free pages back, and empty the log, which still holds what was deleted. False if a reader is in the way."""
    with engine.connect() as connection:
        own: Any = connection.connection.driver_connection
        own.executescript(f"PRAGMA incremental_vacuum; PRAGMA busy_timeout = {_CHECKPOINT_MILLISECONDS}")
        try:
            return not own.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        finally:
            own.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")


def back_up(engine: sa.Engine, target: Path) -> None:
    """One snapshot, which writers do not disturb. The target appears whole or not at all, and is never overwritten."""
    with TemporaryDirectory(dir=target.parent, prefix=f".{target.name}-") as folder, engine.connect() as connection:
        copy = Path(folder, "copy")
        connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")
        connection.exec_driver_sql("VACUUM INTO ?", (str(copy),))
        copy.chmod(0o600)
        with copy.open("rb") as written:  # VACUUM INTO does not sync its file.
            os.fsync(written.fileno())
        os.link(copy, target)
