"""Liveness, readiness and metrics."""

from typing import Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, Gauge, generate_latest

from app.storage import jobs, keys, nodes
from app.web.common import Call
from models.core.records import Record, Refusal

router = APIRouter(tags=["Operations"])

# Here, so that a worker, which never reads them from the database, does not report them as 0.
_JOBS = Gauge("skewfit_jobs", "Unfinished jobs, on all nodes.", ["status"])
_WORKERS = Gauge("skewfit_workers", "Workers, on all nodes.")


class Health(Record):
    status: Literal["ok"] = "ok"


class Readiness(Health):
    workers: int
    """On all nodes. With none, jobs are accepted and wait."""


@router.get("/health")
async def health() -> Health:
    """The process answers."""
    return Health()


@router.get("/ready")
def ready(call: Call) -> Readiness:
    """The database answers, and this node's last write to it succeeded. Otherwise 503."""
    with call.node.engine.connect() as connection:
        workers = nodes.count_workers(connection)
    if not call.node.queue.is_well:
        raise Refusal("not_ready", "This node cannot write to the database, or is stopping.")
    return Readiness(workers=workers)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def get_metrics(call: Call) -> Response:
    """Requests, queue depth and job times, for Prometheus. Only the workspace `default` may see them."""
    if call.workspace.name != keys.DEFAULT_WORKSPACE:
        raise Refusal("operators_only", "Metrics cover every workspace. Use a key of the workspace 'default'.")
    with call.node.engine.connect() as connection:
        _WORKERS.set(nodes.count_workers(connection))
        for status in jobs.UNFINISHED:
            _JOBS.labels(status).set(jobs.count(connection, status))
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
