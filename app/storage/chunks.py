"""Tables in the database, by column and in runs of rows, so that a reader takes only what it uses."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby

import pyarrow as pa
import sqlalchemy as sa

from models.core.records import Refusal

CHUNK_ROWS = 131_072
"""Part of the stored format: the length of a run, unless its table gives another."""
_MOST_BYTES = 64 * 2**20
"""In a run of one column. PostgreSQL sends a value as hexadecimal text, and cannot send 1 GiB of that."""


def chunk_rows(table: pa.Table) -> int:
    """Shorter runs, for a table with long text."""
    rows, large = CHUNK_ROWS, [column for column in table.columns if column.nbytes > _MOST_BYTES]
    while rows > 1 and any(own.slice(k, rows).nbytes > _MOST_BYTES for own in large for k in range(0, len(own), rows)):
        rows //= 2
    return rows


def write_table(
    connection: sa.Connection, chunks: sa.Table, owner_id: str, table: pa.Table, length: int = CHUNK_ROWS
) -> None:
    for number, start in enumerate(range(0, max(len(table), 1), length)):
        run = table.slice(start, length)
        rows = [
            {"owner_id": owner_id, "position": position, "number": number, "data": _bytes(run.select([position]))}
            for position in range(table.num_columns)
        ]
        connection.execute(chunks.insert(), rows)


def _bytes(column: pa.Table) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, column.schema) as writer:
        writer.write_table(column.combine_chunks())
    return memoryview(sink.getvalue()).cast("B")


def read_table(
    connection: sa.Connection,
    chunks: sa.Table,
    owner_id: str,
    positions: Sequence[int] | None = None,
    rows: range | None = None,
    length: int = CHUNK_ROWS,
) -> pa.Table:
    """`rows` must start within the table, or at 0."""
    first, last = (0, 2**31 - 1) if rows is None else (rows.start // length, max(rows.start, rows.stop - 1) // length)
    wanted = {"owner_id": owner_id, "first": first, "last": last, "positions": positions}
    found = connection.execute(_query(chunks, by_position=positions is not None), wanted)
    columns = [
        pa.concat_tables(pa.ipc.open_stream(run.data).read_all() for run in runs)
        for _, runs in groupby(found, lambda run: run.position)
    ]
    if not columns and (positions is None or positions):
        raise Refusal("not_found", "It was deleted while it was being read.")
    table = pa.table([c.column(0) for c in columns], pa.schema(c.field(0) for c in columns))
    return table if rows is None else table.slice(rows.start % length, len(rows))


@cache
def _query(chunks: sa.Table, *, by_position: bool) -> sa.Select[int, bytes]:
    query = sa.select(chunks.c.position, chunks.c.data).order_by(chunks.c.position, chunks.c.number)
    query = query.where(chunks.c.owner_id == sa.bindparam("owner_id"))
    query = query.where(chunks.c.number.between(sa.bindparam("first"), sa.bindparam("last")))
    return query.where(chunks.c.position.in_(sa.bindparam("positions", expanding=True))) if by_position else query


def page_of(total: int, offset: int, limit: int | None) -> range:
    return range(total)[offset:][:limit] or range(0)
