"""Wake the requests that wait for a job as soon as this process ends it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


class Waiters:
    def __init__(self) -> None:
        self._events: dict[str, set[asyncio.Event]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None

    @contextmanager
    def watch(self, job_id: str) -> Iterator[asyncio.Event]:
        self._loop, event = asyncio.get_running_loop(), asyncio.Event()
        self._events.setdefault(job_id, set()).add(event)
        try:
            yield event
        finally:
            self._events[job_id].discard(event)
            if not self._events[job_id]:
                del self._events[job_id]

    def notify(self, job_id: str) -> None:
        """From any thread."""
        if self._loop is not None and not self._loop.is_closed():
            for event in list(self._events.get(job_id, ())):
                self._loop.call_soon_threadsafe(event.set)
