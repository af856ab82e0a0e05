"""One process of the service: its settings, its database and its share of the queue."""

import os
import sys
from dataclasses import dataclass
from typing import NoReturn

import sqlalchemy as sa
from threadpoolctl import threadpool_limits

from app.jobs.queue import Queue
from app.settings import Settings


@dataclass(frozen=True)
class Node:
    settings: Settings
    engine: sa.Engine
    queue: Queue

    @classmethod
    def start(cls, settings: Settings, engine: sa.Engine) -> "Node":
        threadpool_limits(1)
        node = cls(settings, engine, Queue(engine, settings))
        node.queue.start()
        return node

    def exit(self, status: int = 0) -> NoReturn:
        """Stopping takes the same path as a crash, so that path is the one that is always in use.

        Workflows stay pending for the next node, and children end when they see their parent gone.
        """
        self.queue.stop()
        sys.stderr.flush()
        os._exit(status)
