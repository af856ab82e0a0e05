"""See one job to its end in a child: watch its limits, heed a cancel, and try again after a crash."""

import time
from collections.abc import Callable

import sqlalchemy as sa
import structlog

from app import metrics
from app.jobs.children import Child, ChildLostError, Pool
from app.logs import log_failure
from app.settings import Settings
from app.storage import jobs
from models.core.records import Refusal

MAX_CRASHES = 4
_QUICK_SECONDS = 5
"""A job that takes longer in the quick lane gives way to those that wait there, and loses what it has done."""
log = structlog.get_logger()


class Runner:
    def __init__(self, engine: sa.Engine, settings: Settings, on_end: Callable[[str], None]) -> None:
        self.engine, self.settings, self.on_end = engine, settings, on_end
        # Requests come before small jobs, and small jobs before long ones.
        self.pools = {
            lane: Pool(settings, settings.workers, niceness, "app.jobs.compute")
            for lane, niceness in (("quick", 5), ("long", 15))
        }
        self.held: dict[str, list[str]] = {lane: [] for lane in self.pools}
        """The jobs that are in a child here, or waiting for one."""

    def run(self, job_id: str, lane: str, workspace: str) -> bool:
        """False if it proved too slow for its lane, and is still to be done."""
        self.held[lane].append(job_id)
        try:
            with metrics.JOB_SECONDS.labels(lane).time():
                has_ended = self._see_to_its_end(job_id, lane, workspace)
        finally:
            self.held[lane].remove(job_id)
        self.on_end(job_id)
        return has_ended

    def _see_to_its_end(self, job_id: str, lane: str, workspace: str) -> bool:
        """While the database is away, it waits."""
        crashes, cause, pause = 0, "", 0.25
        while True:
            try:
                if crashes == MAX_CRASHES:
                    detail = f"The job's process died {crashes} times. {cause}"
                    self._fail(job_id, Refusal("worker_crashed", detail))
                    return True
                with self.pools[lane].borrow(workspace) as child:
                    has_ended = self._watch(child, job_id, lane)
                if has_ended is None:
                    return not self._is_wanted(job_id)
                if has_ended:
                    return True
            except ChildLostError as error:
                crashes, cause = crashes + 1, str(error)
                log.warning("child_died", job_id=job_id, cause=cause)
                continue
            except sa.exc.SQLAlchemyError as error:
                log_failure("database_unavailable", error, job_id=job_id)
            time.sleep(pause)
            pause = min(2 * pause, 10)

    def _watch(self, child: Child, job_id: str, lane: str) -> bool | None:
        """Whether the job has ended. None if it was stopped."""
        overdue = time.monotonic() + _QUICK_SECONDS

        def may_go_on() -> bool:
            is_in_the_way = lane == "quick" and len(self.held[lane]) > self.settings.workers
            return not (is_in_the_way and time.monotonic() > overdue) and self._is_wanted(job_id)

        try:
            has_ended: bool | None = child.ask(job_id, may_go_on)
        except Refusal as refusal:
            self._fail(job_id, refusal)
            return True
        return has_ended

    def _is_wanted(self, job_id: str) -> bool:
        try:
            with self.engine.connect() as connection:
                return jobs.is_wanted(connection, job_id)
        except sa.exc.SQLAlchemyError:
            return True  # The database may be back before the child needs it.

    def _fail(self, job_id: str, refusal: Refusal) -> None:
        with self.engine.begin() as connection:
            jobs.fail(connection, job_id, refusal)
