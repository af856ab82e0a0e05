"""See one job to its end in a child: watch its limits, heed a cancel, and try again after a crash."""

import time
from collections.abc import Callable

import sqlalchemy as sa
import structlog

from app import metrics
from app.jobs.children import Child, ChildLostError, Pool
from app.logs import log_failure
from app.problems import too_large
from app.settings import Settings
from app.storage import jobs
from models.core.records import Refusal

MAX_CRASHES = 4
_WATCH_SECONDS = 0.2
log = structlog.get_logger()


class Runner:
    def __init__(self, engine: sa.Engine, settings: Settings, on_end: Callable[[str], None]) -> None:
        self.engine, self.settings, self.on_end = engine, settings, on_end
        # Requests come before small jobs, and small jobs before long ones.
        self.pools = {"quick": Pool(settings, niceness=5), "long": Pool(settings, niceness=15)}

        self.held: dict[str, list[str]] = {lane: [] for lane in self.pools}
        """The jobs that are in a child here, or waiting for one."""

    def run(self, job_id: str, lane: str) -> None:
        self.held[lane].append(job_id)
        try:
            with metrics.JOB_SECONDS.labels(lane).time():
                self._see_to_its_end(job_id, lane)
        finally:
            self.held[lane].remove(job_id)
        self.on_end(job_id)

    def _see_to_its_end(self, job_id: str, lane: str) -> None:
        """While the database is away, it waits."""
        crashes, cause, pause = 0, "", 0.25
        while True:
            try:
                if crashes == MAX_CRASHES:
                    detail = f"The job's process died {crashes} times. {cause}"
                    self._fail(job_id, Refusal("worker_crashed", detail))
                    break
                with self.pools[lane].borrow() as child:
                    if self._watch(child, job_id):
                        break
            except ChildLostError as error:
                crashes, cause = crashes + 1, str(error)
                log.warning("child_died", job_id=job_id, cause=cause)
                continue
            except sa.exc.SQLAlchemyError as error:
                log_failure("database_unavailable", error, job_id=job_id)
            time.sleep(pause)
            pause = min(2 * pause, 10)

    def _watch(self, child: Child, job_id: str) -> bool:
        """Whether the job has ended. A child is never left busy."""
        settings, deadline = self.settings, time.monotonic() + self.settings.max_job_seconds
        try:
            child.give(job_id)
            while not child.pipe.poll(_WATCH_SECONDS):
                refusal = None
                if time.monotonic() > deadline:
                    refusal = too_large("seconds for a job", settings.max_job_seconds, "max_job_seconds", "time_limit")
                elif child.memory() > settings.max_job_bytes:
                    refusal = too_large(
                        "bytes of memory for a job", settings.max_job_bytes, "max_job_bytes", "memory_limit"
                    )
                if refusal or not self._is_wanted(job_id):
                    child.kill()
                    if refusal:
                        self._fail(job_id, refusal)
                    return True
            return child.answer()
        except BaseException:
            child.kill()
            raise

    def _is_wanted(self, job_id: str) -> bool:
        try:
            with self.engine.connect() as connection:
                return jobs.is_wanted(connection, job_id)
        except sa.exc.SQLAlchemyError:
            return True  # The database may be back before the child needs it.

    def _fail(self, job_id: str, refusal: Refusal) -> None:
        with self.engine.begin() as connection:
            jobs.fail(connection, job_id, refusal)
