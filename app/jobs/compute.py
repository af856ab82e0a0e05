"""The life of a compute child: take a job's id, compute it, store the outcome."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection

import sqlalchemy as sa
import structlog
from threadpoolctl import threadpool_limits

from app.kinds.catalogue import KINDS
from app.kinds.outcome import Outcome, store
from app.loader import Loader
from app.logs import configure_logs, log_failure
from app.settings import Settings
from app.storage import jobs
from app.storage.database import Workspace, open_engine
from models.core.progress import Progress
from models.core.records import Refusal

MAX_STARTS = 25
"""A job that has been started this often is what keeps bringing its service down."""

_PROGRESS_SECONDS = 0.25
log = structlog.get_logger()


def set_up(settings: Settings, niceness: int) -> sa.Engine:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    threading.Thread(target=_die_with_parent, daemon=True).start()
    configure_logs(settings)
    os.nice(niceness)
    threadpool_limits(1)
    return open_engine(settings)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def worker(engine: sa.Engine, settings: Settings, _: Connection) -> Callable[[str], bool]:
    return partial(attempt, engine, settings)


def attempt(engine: sa.Engine, settings: Settings, job_id: str) -> bool:
    """Whether the job has ended."""
    try:
        if (refusal := _compute(engine, settings, job_id)) is not None:
            with engine.begin() as connection:
                jobs.fail(connection, job_id, refusal)
        # Whoever finds every piece done puts the whole together. Two may, and one of them counts.
        with engine.begin() as connection:
            whole = jobs.advance_whole(connection, job_id)
        return whole is None or attempt(engine, settings, whole)
    except sa.exc.SQLAlchemyError as error:
        log_failure("database_unavailable", error, job_id=job_id)
        return False


def _compute(engine: sa.Engine, settings: Settings, job_id: str) -> Refusal | None:
    with engine.begin() as connection:
        job = jobs.start(connection, job_id)
        if job is not None and job["kind"] == "piece":
            jobs.advance_whole(connection, job_id)
    if job is None:
        return None
    if job["attempts"] > MAX_STARTS:
        return Refusal("worker_crashed", f"The job was started {MAX_STARTS} times, and its worker was lost each time.")
    workspace = Workspace(engine, job["workspace"])
    try:
        outcome = _outcome(job, Loader(workspace, settings), _progress(engine, job_id))
        with workspace.begin() as scope:
            store(scope, job_id, outcome)
    except Refusal as refusal:
        return refusal
    except MemoryError:
        return Refusal("memory_limit", "The job ran out of memory. Use fewer rows, terms or replicates.")
    except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError):
        raise
    except Exception as error:
        log_failure("job_crashed", error, job_id=job_id)
        return Refusal("internal_error", "The job met a fault in the service. Its id is in the service's log.")
    return None


def _outcome(job: sa.RowMapping, loader: Loader, progress: Progress) -> Outcome:
    if job["kind"] != "piece":
        return KINDS[job["kind"]].restore(job, loader).run(job["id"], progress)
    whole = loader.job(job["parent_id"])
    return KINDS[whole["kind"]].restore(whole, loader).run_piece(whole["id"], job["spec"]["number"], progress)


def _progress(engine: sa.Engine, job_id: str) -> Progress:
    last = time.monotonic()

    def report(share: float) -> None:
        nonlocal last
        if time.monotonic() > last + _PROGRESS_SECONDS:
            with engine.begin() as connection:
                jobs.set_progress(connection, job_id, round(min(float(share), 0.99), 3))
            last = time.monotonic()

    return report
