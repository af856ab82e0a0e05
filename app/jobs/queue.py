"""The queue: each job is a DBOS workflow, which any node can take over."""

import threading
import time
from datetime import timedelta
from functools import cached_property

import sqlalchemy as sa
import structlog
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, SetEnqueueOptions, SetWorkflowID

from app.jobs.children import SPARE
from app.jobs.runner import Runner
from app.jobs.waiters import Waiters
from app.logs import log_failure
from app.settings import Settings
from app.storage import jobs, nodes, sqlite
from app.storage.database import Scope, Workspace, new_id, now
from app.storage.keys import DEFAULT_WORKSPACE

APPLICATION = "skewfit"
WORKFLOW_VERSION = "1"
"""DBOS runs a waiting workflow only under the version that queued it, so this must not change."""

LANES = {"quick": 2, "long": 0}
"""Small jobs have children of their own. The number is how many more a node takes from the queue, to have ready."""

_QUICK_CELLS = 1_000_000
"""A job that reads or simulates more numbers than this goes in the long lane."""

_DIRECT_BACKLOG = 4
_POLL_SECONDS, _BEAT_SECONDS, _SWEEP_SECONDS = 0.1, 2.0, 30.0
log = structlog.get_logger()


def lane_for(cost: float) -> str:
    return "quick" if cost <= _QUICK_CELLS else "long"


def _workflow_id(job_id: str) -> str:
    return f"{job_id}-{new_id()[:12]}"


def _job_id(workflow_id: str) -> str:
    return workflow_id.partition("-")[0]


class Queue:
    def __init__(self, engine: sa.Engine, settings: Settings) -> None:
        self.engine, self.settings, self.node_id = engine, settings, new_id()
        self.waiters = Waiters()
        self.runner = Runner(engine, settings, self.waiters.notify)
        self.stopping = threading.Event()
        self.last_beat, self.next_sweep = time.monotonic(), 0.0
        self.idle_at_last_beat: set[str] = set()
        self.owes_flush = False

    @property
    def is_well(self) -> bool:
        return not self.stopping.is_set() and time.monotonic() < self.last_beat + 3 * _BEAT_SECONDS

    @cached_property
    def client(self) -> DBOSClient:
        return DBOSClient(
            system_database_engine=self.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            retry_connection_errors=False,
        )

    def start(self) -> None:
        workers = self.settings.workers
        DBOS(
            config={
                "name": APPLICATION,
                "system_database_url": self.engine.url.render_as_string(hide_password=False),
                "system_database_engine": self.engine,
                "application_version": WORKFLOW_VERSION,
                "executor_id": self.node_id,
                "serializer": DBOSPortableJSONSerializer(),
                "use_listen_notify": False,
                "log_level": "ERROR",
            }
        )

        @DBOS.workflow(name="job", max_recovery_attempts=None)
        def workflow(job_id: str, lane: str, queued: bool, workspace: str = DEFAULT_WORKSPACE) -> None:
            # DBOS may hand a recovered workflow to a node with no workers.
            if not (workers and self.runner.run(job_id, lane, workspace)):
                with SetWorkflowID(_workflow_id(job_id)), SetEnqueueOptions(queue_partition_key=workspace):
                    next_lane = "long" if workers else lane
                    DBOS.enqueue_workflow(next_lane, workflow, job_id, next_lane, True, workspace)
                self.wake("long")
            if queued:  # DBOS counts this workflow's slot as free only a moment after it returns.
                threading.Timer(0.004, self.wake, [lane]).start()

        self.workflow = workflow
        DBOS.listen_queues(list(LANES) if workers else [])
        with self.engine.begin() as connection:
            nodes.beat(connection, self.node_id, workers)
        DBOS.launch()
        for lane, ready in LANES.items():
            DBOS.register_queue(
                lane,
                worker_concurrency=max(workers, 1) + ready + SPARE,
                partition_worker_concurrency=max(workers, 1) + ready,
                polling_interval_sec=_POLL_SECONDS,
                on_conflict="always_update" if workers else "never_update",
            )
        if workers:
            self.runner.pools["quick"].warm()
        threading.Thread(target=self._keep_house, daemon=True).start()

    def stop(self) -> None:
        """Running jobs are not waited for: the process ends, and another node or the next start takes them."""
        self.stopping.set()
        try:
            with self.engine.begin() as connection:
                nodes.retire(connection, self.node_id)
        except sa.exc.SQLAlchemyError as error:
            log_failure("database_unavailable", error)

    def close(self) -> None:
        """For a process that goes on after its jobs have ended."""
        self.stopping.set()
        DBOS.destroy()

    def has_room(self, lane: str) -> bool:
        """Whether a job may start here without the queue, whose polling costs more than a small fit."""
        return lane == "quick" and len(self.runner.held[lane]) < _DIRECT_BACKLOG * self.settings.workers

    def start_here(self, workspace: str, job_id: str, lane: str) -> None:
        """After the job's commit. If the node dies in between, the next sweep queues the job."""
        with SetWorkflowID(_workflow_id(job_id)):
            DBOS.start_workflow(self.workflow, job_id, lane, False, workspace)

    def enqueue(self, scope: Scope, job_id: str, lane: str) -> None:
        """In the job's own transaction. Call `wake` after the commit."""
        options: EnqueueOptions = {
            "workflow_name": "job",
            "queue_name": lane,
            "workflow_id": _workflow_id(job_id),
            "app_version": WORKFLOW_VERSION,
            "queue_partition_key": scope.workspace,
        }
        self.client.enqueue_in_transaction(scope.connection, options, job_id, lane, True, scope.workspace)

    def wake(self, lane: str) -> None:
        if self.settings.workers:
            DBOS.wake_queue(lane)

    def flush_deleted(self) -> None:
        """Now, or once no reader is in the way."""
        self.owes_flush = False
        if self.engine.dialect.name == "sqlite" and not sqlite.flush_deleted(self.engine):
            self.owes_flush = True

    def _keep_house(self) -> None:
        self.next_sweep = time.monotonic() + 1
        while not self.stopping.is_set():
            try:
                self._beat_and_take_over()
                if self.owes_flush:
                    self.flush_deleted()
                if time.monotonic() > self.next_sweep:
                    self._adopt_orphans()
                    self._prune()
                    self.next_sweep = time.monotonic() + _SWEEP_SECONDS
            except Exception as error:
                log_failure("housekeeping_failed", error)
            self.stopping.wait(min(_BEAT_SECONDS, self.settings.takeover_seconds / 4))

    def _beat_and_take_over(self) -> None:
        # In this order, a node that starts in between is not taken for dead.
        pending = self.client.list_workflows(status="PENDING", load_input=False, load_output=False)
        with self.engine.begin() as connection:
            nodes.beat(connection, self.node_id, self.settings.workers)
            living = nodes.living(connection, self.node_id, self.settings.takeover_seconds)
        self.last_beat = time.monotonic()
        self._release_stranded({each.workflow_id for each in pending if each.executor_id == self.node_id})
        if dead := {workflow.executor_id for workflow in pending if workflow.executor_id} - living:
            log.warning("taking_over", nodes=sorted(dead), jobs=len(DBOS.recover_workflows(sorted(dead))))

    def _release_stranded(self, ours: set[str]) -> None:
        """A database outage can leave a workflow pending that nothing runs, and it would hold its slot for ever."""
        held = {job_id for lane in self.runner.held.values() for job_id in lane}
        idle = {workflow_id for workflow_id in ours if _job_id(workflow_id) not in held}
        for workflow_id in idle & self.idle_at_last_beat:
            log.warning("workflow_stranded", job_id=_job_id(workflow_id))
            self.client.cancel_workflow(workflow_id)
            self.next_sweep = 0.0
        self.idle_at_last_beat = idle

    def _adopt_orphans(self) -> None:
        """Queue the open jobs that have no workflow. One that has just ended is run for nothing, and no harm done."""
        with self.engine.connect() as connection:
            waiting = jobs.open_since(connection, now() - timedelta(seconds=1))
        alive = self.client.list_workflows(status=["PENDING", "ENQUEUED"], load_input=False, load_output=False)
        # Format 1 queued them with no workspace, and DBOS now takes none of those.
        if unclaimed := {
            each.workflow_id for each in alive if each.queue_name in LANES and not each.queue_partition_key
        }:
            self.client.delete_workflows(list(unclaimed))
        for job_id in set(waiting) - {_job_id(each.workflow_id) for each in alive if each.workflow_id not in unclaimed}:
            with Workspace(self.engine, waiting[job_id]).begin() as scope:
                self.enqueue(scope, job_id, "quick")

    def _prune(self) -> None:
        before = (now() - timedelta(minutes=5)).isoformat()
        while done := self.client.list_workflows(
            status=["SUCCESS", "ERROR", "CANCELLED"], end_time=before, limit=500, load_input=False, load_output=False
        ):
            self.client.delete_workflows([workflow.workflow_id for workflow in done])
