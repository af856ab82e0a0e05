"""The life of a compute child: take a job's id, compute it, store the outcome."""

import multiprocessing
import os
import signal
import threading
import time
from multiprocessing.connection import Connection

import pyarrow as pa
import sqlalchemy as sa
import structlog
from threadpoolctl import threadpool_limits

from app.jobs.kinds import KINDS
from app.jobs.work import Outcome, Work
from app.logs import configure_logs, log_failure
from app.settings import Settings
from app.storage import fits, jobs
from app.storage.chunks import write_table
from app.storage.database import Scope, Workspace, open_engine
from app.storage.tables import result_chunks
from models.core.progress import Progress
from models.core.records import Refusal
from models.inference.results import FitResult
from models.studies.specification import StudyResult

MAX_STARTS = 25
"""A job that has been started this often is what keeps bringing its service down."""

_PROGRESS_SECONDS = 0.25
log = structlog.get_logger()


def serve(pipe: Connection, settings: Settings, niceness: int) -> None:
    """Answer each id with whether its job has ended."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    threading.Thread(target=_die_with_parent, daemon=True).start()
    configure_logs(settings)
    os.nice(niceness)
    threadpool_limits(1)
    engine = open_engine(settings)
    try:
        while True:
            pipe.send(_attempt(engine, settings, pipe.recv()))
    except (EOFError, OSError):
        return


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _attempt(engine: sa.Engine, settings: Settings, job_id: str) -> bool:
    try:
        if (refusal := _compute(engine, settings, job_id)) is not None:
            with engine.begin() as connection:
                jobs.fail(connection, job_id, refusal)
        # Whoever finds every piece done puts the study together. Two may, and one of them counts.
        with engine.begin() as connection:
            study = jobs.advance_study(connection, job_id)
        return study is None or _attempt(engine, settings, study)
    except sa.exc.SQLAlchemyError as error:
        log_failure("database_unavailable", error, job_id=job_id)
        return False


def _compute(engine: sa.Engine, settings: Settings, job_id: str) -> Refusal | None:
    with engine.begin() as connection:
        job = jobs.start(connection, job_id)
        if job is not None and job["kind"] == "piece":
            jobs.advance_study(connection, job_id)
    if job is None:
        return None
    if job["attempts"] > MAX_STARTS:
        return Refusal("worker_crashed", f"The job was started {MAX_STARTS} times, and its worker was lost each time.")
    workspace = Workspace(engine, job["workspace"])
    try:
        outcome = KINDS[job["kind"]](Work(job, workspace, settings, _progress(engine, job_id)))
        with workspace.begin() as scope:
            store(scope, job_id, outcome, job["dataset_id"], job["parent_id"] if job["kind"] != "piece" else None)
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


def _progress(engine: sa.Engine, job_id: str) -> Progress:
    last = time.monotonic()

    def report(share: float) -> None:
        nonlocal last
        if time.monotonic() > last + _PROGRESS_SECONDS:
            with engine.begin() as connection:
                jobs.set_progress(connection, job_id, round(min(float(share), 0.99), 3))
            last = time.monotonic()

    return report


def store(
    scope: Scope, job_id: str, outcome: Outcome, dataset_id: str | None = None, fit_id: str | None = None
) -> None:
    """Everything, in the one transaction that ends the job. Nothing, if it had ended already."""
    table = None if outcome.table is None else pa.table(dict(outcome.table))
    result, rows = outcome.result.model_dump(), None if table is None else len(table)
    if not jobs.end(scope.connection, job_id, "succeeded", progress=1, result=result, table_rows=rows):
        return
    if isinstance(outcome.result, StudyResult):
        jobs.delete_pieces(scope.connection, job_id)
    if table is not None:
        write_table(scope.connection, result_chunks, job_id, table)
    if outcome.model is not None and isinstance(outcome.result, FitResult):
        fits.add(scope.connection, job_id, outcome.model, outcome.result)
    elif fit_id is not None:
        fits.add_diagnostics(scope.connection, fit_id, job_id, result)
    for own_id, own in outcome.fits.items():
        assert own.model is not None
        jobs.add(scope, own_id, "fit", own.model.model.spec.model_dump() | {"dataset_id": dataset_id}, dataset_id)
        jobs.start(scope.connection, own_id)
        store(scope, own_id, own)
