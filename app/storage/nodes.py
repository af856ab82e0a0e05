"""The processes that share the database, and which of them live. Times are the database's."""

import os
import socket
from datetime import timedelta
from pathlib import Path

import psutil
import sqlalchemy as sa

from app.storage.tables import Moment, nodes

_HOST = f"{socket.gethostname()} {Path('/proc/self/ns/pid').stat().st_ino}"
"""With its namespace of process ids: two containers may share a name, and not see each other's processes."""
_NOW = sa.func.current_timestamp(type_=Moment)


def beat(connection: sa.Connection, node_id: str, workers: int) -> None:
    if not connection.execute(nodes.update().where(nodes.c.id == node_id).values(seen_at=_NOW)).rowcount:
        connection.execute(
            nodes.insert().values(id=node_id, host=_HOST, pid=os.getpid(), workers=workers, seen_at=_NOW)
        )


def retire(connection: sa.Connection, node_id: str) -> None:
    connection.execute(nodes.delete().where(nodes.c.id == node_id))


def living(connection: sa.Connection, own_id: str, patience: float) -> set[str]:
    """Forgets the rest. A process on this host that is gone needs no waiting for."""
    found = set()
    for node in connection.execute(sa.select(nodes, _NOW.label("now"))).all():
        gone = node.host == _HOST and (node.pid == os.getpid() or not _is_running(node.pid))
        if node.id != own_id and (gone or node.now - node.seen_at > timedelta(seconds=patience)):
            retire(connection, node.id)
        else:
            found.add(node.id)
    return found


def _is_running(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def count_workers(connection: sa.Connection) -> int:
    return int(connection.scalar(sa.select(sa.func.sum(nodes.c.workers))) or 0)
