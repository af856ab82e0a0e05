"""Compute children, each of which can be ended alone and at once."""

import multiprocessing
import pickle
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.reduction import send_handle
from queue import LifoQueue
from typing import Any

import psutil

from app.jobs import entry
from app.problems import too_large
from app.settings import Settings

_CONTEXT = multiprocessing.get_context("forkserver")
_WATCH_SECONDS = 0.2
_EXIT_SECONDS = 1
"""Time for a child whose pipe has closed to finish dying, and so to show of what."""


class ChildLostError(Exception):
    """Its text is the likely cause, for the job's error."""


def _not_started(reason: object) -> ChildLostError:
    return ChildLostError(f"It could not start: {reason}")


class Child:
    def __init__(self, settings: Settings, niceness: int, role: str) -> None:
        """`role` is the module whose `worker` answers what the child is given."""
        self.settings = settings
        try:
            self.pipe, theirs = _CONTEXT.Pipe()
            with theirs:
                arguments = theirs, pickle.dumps(settings), niceness, role
                self.process = _CONTEXT.Process(target=entry.main, args=arguments, daemon=True)
                self.process.start()
        except (EOFError, OSError) as error:
            raise _not_started(f"the fork server made no process ({error}). The service's log may say more.") from error

    def ask(self, task: object, is_wanted: Callable[[], bool], descriptor: int | None = None) -> Any:
        """Its answer, or None if that is no longer wanted. Refuses past a job's limits. A child is never left busy."""
        settings, deadline = self.settings, time.monotonic() + self.settings.max_job_seconds
        try:
            with suppress(OSError):  # It is dead, as `_answer` will find.
                self.pipe.send(task)
                if descriptor is not None:
                    send_handle(self.pipe, descriptor, self.process.pid)
            while not self.pipe.poll(_WATCH_SECONDS):
                if time.monotonic() > deadline:
                    raise too_large("seconds for a job", settings.max_job_seconds, "max_job_seconds", "time_limit")
                if self._memory() > settings.max_job_bytes:
                    raise too_large(
                        "bytes of memory for a job", settings.max_job_bytes, "max_job_bytes", "memory_limit"
                    )
                if not is_wanted():
                    self.kill()
                    return None
            return self._answer()
        except BaseException:
            self.kill()
            raise

    def _answer(self) -> Any:
        try:
            answer = self.pipe.recv()
        except (EOFError, OSError) as error:
            raise ChildLostError(self._cause_of_death()) from error
        if isinstance(answer, str):
            raise _not_started(answer)
        return answer

    def _cause_of_death(self) -> str:
        self.process.join(_EXIT_SECONDS)
        if self.process.exitcode == -signal.SIGKILL:  # The kernel's answer to a lack of memory.
            return "It may need more memory than there is."
        return f"Its exit code was {self.process.exitcode}. The service's log may say more."

    def _memory(self) -> int:
        with suppress(psutil.Error):
            return int(psutil.Process(self.process.pid).memory_info().rss)
        return 0

    def kill(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


SPARE = 1
"""Children that one workspace cannot take, so that it never keeps a second one waiting."""


class Pool:
    """Each workspace may have `share` children at once. They start when first needed, and again after they die."""

    def __init__(self, settings: Settings, share: int, niceness: int, role: str) -> None:
        self.start_child = partial(Child, settings, niceness, role)
        self.shares = defaultdict[str, threading.Semaphore](partial(threading.Semaphore, share))
        self.idle: LifoQueue[Child | None] = LifoQueue()
        for _ in range(share + SPARE):
            self.idle.put(None)

    @contextmanager
    def borrow(self, workspace: str) -> Iterator[Child]:
        with self.shares[workspace]:
            child = self.idle.get()
            try:
                if child is not None and (child.pipe.closed or child.pipe.poll()):
                    child.kill()
                    child = None
                child = child or self.start_child()
                yield child
            finally:
                self.idle.put(child)

    def warm(self) -> None:
        """So that the first task does not wait for the imports. If they fail, it will say why."""
        with suppress(ChildLostError), self.borrow(""):
            pass
