"""Compute children, each of which can be ended alone and at once."""

import multiprocessing
import pickle
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import LifoQueue

import psutil

from app.jobs import entry
from app.settings import Settings

_CONTEXT = multiprocessing.get_context("forkserver")
_EXIT_SECONDS = 1
"""Time for a child whose pipe has closed to finish dying, and so to show of what."""


class ChildLostError(Exception):
    """Its text is the likely cause, for the job's error."""


def _not_started(reason: object) -> ChildLostError:
    return ChildLostError(f"It could not start: {reason}")


class Child:
    def __init__(self, settings: Settings, niceness: int) -> None:
        try:
            self.pipe, theirs = _CONTEXT.Pipe()
            with theirs:
                arguments = theirs, pickle.dumps(settings), niceness
                self.process = _CONTEXT.Process(target=entry.main, args=arguments, daemon=True)
                self.process.start()
        except (EOFError, OSError) as error:
            raise _not_started(f"the fork server made no process ({error}). The service's log may say more.") from error

    def give(self, job_id: str) -> None:
        with suppress(OSError):  # It is dead, as `answer` will find.
            self.pipe.send(job_id)

    def answer(self) -> bool:
        """Whether its job has ended."""
        try:
            answer: bool | str = self.pipe.recv()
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
