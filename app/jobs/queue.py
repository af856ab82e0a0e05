"""The queue. A job's row and its DBOS workflow are made in one transaction."""

import threading
import time
from datetime import timedelta

import sqlalchemy as sa
import structlog
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer

from app.jobs.runner import Runner
from app.jobs.waiters import Waiters
from app.logs import log_failure
from app.settings import Settings
from app.storage import nodes
from app.storage.database import new_id, now

APPLICATION = "skewfit"
WORKFLOW_VERSION = "1"
"""DBOS runs a waiting workflow only under the version that queued it, so this must not change."""

LANES = {"quick": 2, "long": 0}
"""Small jobs have children of their own. The number is how many more a node holds ready."""

_POLL_SECONDS = 0.1
_BEAT_SECONDS = 2.0
log = structlog.get_logger()


class Queue:
    def __init__(self, engine: sa.Engine, settings: Settings) -> None:
        self.engine, self.settings, self.node_id = engine, settings, new_id()
        self.waiters = Waiters()
        self.runner = Runner(engine, settings, self.waiters.notify)
        self.stopping = threading.Event()
        self.last_beat = time.monotonic()

    @property
    def is_well(self) -> bool:
        return not self.stopping.is_set() and time.monotonic() < self.last_beat + 3 * _BEAT_SECONDS

    def start(self) -> None:
        serializer = DBOSPortableJSONSerializer()
        DBOS(
            config={
                "name": APPLICATION,
                "system_database_url": self.engine.url.render_as_string(hide_password=False),
                "system_database_engine": self.engine,
                "application_version": WORKFLOW_VERSION,
                "executor_id": self.node_id,
                "serializer": serializer,
                "use_listen_notify": False,
                "log_level": "ERROR",
            }
        )
        DBOS.workflow(name="job", max_recovery_attempts=None)(
            lambda job_id, lane: self._run(job_id, lane)
        )
        DBOS.listen_queues(list(LANES) if self.settings.workers else [])
        with self.engine.begin() as connection:
            nodes.beat(connection, self.node_id, self.settings.workers)
        DBOS.launch()
        for lane, spare in LANES.items():
            DBOS.register_queue(
                lane,
                worker_concurrency=max(self.settings.workers, 1) + spare,
                polling_interval_sec=_POLL_SECONDS,
                on_conflict="always_update" if self.settings.workers else "never_update",
            )
        self.client = DBOSClient(
            system_database_engine=self.engine,
            serializer=serializer,
            application_name=APPLICATION,
            retry_connection_errors=False,
        )
        if self.settings.workers:
            with self.runner.pools["quick"].borrow():
                pass  # The first job should not wait for the imports.
        threading.Thread(target=self._keep_house, daemon=True).start()

    def stop(self) -> None:
        """Running jobs are not waited for: the process ends, and another node or the next start takes them."""
        self.stopping.set()
        try:
            with self.engine.begin() as connection:
                nodes.retire(connection, self.node_id)
        except sa.exc.SQLAlchemyError as error:
            log_failure("database_unavailable", error)

    def enqueue(self, connection: sa.Connection, job_id: str, lane: str) -> None:
        """Call `wake` after the commit."""
        options = {
            "workflow_name": "job",
            "queue_name": lane,
            "workflow_id": new_id(),
            "app_version": WORKFLOW_VERSION,
        }
        self.client.enqueue_in_transaction(connection, options, job_id, lane)  # type: ignore[arg-type]

    def wake(self, lane: str) -> None:
        if self.settings.workers:
            DBOS.wake_queue(lane)

    def _run(self, job_id: str, lane: str) -> None:
        self.runner.run(job_id, lane)
        self.wake(lane)

    def _keep_house(self) -> None:
        """Show that this node lives, hand on the jobs of those that do not, and prune DBOS's history."""
        next_pruning = time.monotonic()
        while not self.stopping.is_set():
            try:
                self._take_over()
                if time.monotonic() > next_pruning:
                    next_pruning = time.monotonic() + 60
                    self._prune()
            except Exception as error:
                log_failure("housekeeping_failed", error)
            self.stopping.wait(min(_BEAT_SECONDS, self.settings.takeover_seconds / 4))

    def _take_over(self) -> None:
        # In this order, a node that starts in between is not taken for dead.
        pending = self.client.list_workflows(status="PENDING", load_input=False, load_output=False)
        with self.engine.begin() as connection:
            nodes.beat(connection, self.node_id, self.settings.workers)
            living = nodes.living(connection, self.node_id, self.settings.takeover_seconds)
        self.last_beat = time.monotonic()
        if dead := {workflow.executor_id for workflow in pending if workflow.executor_id} - living:
            log.warning(
                "taking_over", nodes=sorted(dead), jobs=len(DBOS.recover_workflows(sorted(dead)))
            )

    def _prune(self) -> None:
        before = (now() - timedelta(minutes=10)).isoformat()
        while done := self.client.list_workflows(
            status="SUCCESS", end_time=before, limit=500, load_input=False, load_output=False
        ):
            self.client.delete_workflows([workflow.workflow_id for workflow in done])
