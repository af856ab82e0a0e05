"""Compute children, each of which can be ended alone and at once."""

import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import LifoQueue

import psutil

from app.jobs import compute
from app.settings import Settings

_CONTEXT = multiprocessing.get_context("forkserver")


class Child:
    def __init__(self, settings: Settings, niceness: int) -> None:
        self.pipe, theirs = _CONTEXT.Pipe()
        self.process = _CONTEXT.Process(target=compute.serve, args=(theirs, settings, niceness), daemon=True)
        self.process.start()
        theirs.close()

    def memory(self) -> int:
        with suppress(psutil.Error):
            return int(psutil.Process(self.process.pid).memory_info().rss)
        return 0

    def kill(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


class Pool:
    """At most `workers` children, started when first needed and again after they die."""

    def __init__(self, settings: Settings, niceness: int) -> None:
        self.settings, self.niceness = settings, niceness
        self.idle: LifoQueue[Child | None] = LifoQueue()
        for _ in range(settings.workers):
            self.idle.put(None)

    @contextmanager
    def borrow(self) -> Iterator[Child]:
        child = self.idle.get()
        try:
            if child is not None and (child.pipe.closed or child.pipe.poll()):
                child.kill()
                child = None
            child = child or Child(self.settings, self.niceness)
            yield child
        finally:
            self.idle.put(child)
