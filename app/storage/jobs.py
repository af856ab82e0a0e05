"""Stored jobs. A job ends by one guarded update, so it ends once however often it is run."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

import pyarrow as pa
import sqlalchemy as sa

from app.labels import UNLABELLED, Labels
from app.problems import ProblemDetails
from app.storage import events
from app.storage.chunks import CHUNK_ROWS, page_of, read_table, write_table
from app.storage.database import Scope, new_id, now, require_same_request
from app.storage.finding import Filters
from app.storage.tables import jobs, result_chunks
from models.core.records import Refusal
from models.core.specification import FamilyName

UNFINISHED = ("queued", "running")
INTERNAL_KINDS = ("residuals", "likelihood_ratio", "picture", "report", "piece", "table")
"""Jobs that the service makes for itself, which no list shows."""

ENVELOPE = (
    "id", "kind", "name", "tags", "comparison_id", "status", "progress", "spec", "error",
    "created_at", "started_at", "finished_at",
)  # fmt: skip
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]

_is_open = jobs.c.finished_at.is_(None)
_OPEN_JOB = jobs.update().where(jobs.c.id == sa.bindparam("job_id"), _is_open)
_BY_ID = sa.select(jobs).where(jobs.c.id == sa.bindparam("id"), jobs.c.workspace == sa.bindparam("workspace"))
_START = _OPEN_JOB.values(
    status="running",
    attempts=jobs.c.attempts + 1,
    started_at=sa.func.coalesce(jobs.c.started_at, sa.bindparam("now", type_=jobs.c.started_at.type)),
).returning(jobs)
_END = _OPEN_JOB.returning(
    *(jobs.c[name] for name in ("id", "workspace", "kind", "name", "tags", "dataset_id", "parent_id"))
)
_WHOLE_OF = sa.select(jobs.c.parent_id).where(jobs.c.id == sa.bindparam("id"), jobs.c.kind == "piece")
_WAITING = sa.select(sa.func.count()).where(
    jobs.c.status == "queued", jobs.c.workspace == sa.bindparam("workspace"), jobs.c.kind != "piece"
)


class JobFilters(Filters):
    status: Status | None = None
    kind: str | None = None
    dataset_id: str | None = None
    family: FamilyName | None = None
    comparison_id: str | None = None
    """The candidates of this comparison."""
    candidates: bool = True
    """False leaves out the fits that comparisons made."""


def add(scope: Scope, job_id: str, kind: str, spec: Any, labels: Labels = UNLABELLED, **links: str | None) -> None:
    """The `links` are `dataset_id`, `parent_id` and `comparison_id`."""
    family = spec.get("family")
    row = {"id": job_id, "workspace": scope.workspace, "kind": kind, "spec": spec, "created_at": now()}
    row |= {"name": labels.name, "tags": labels.tags, "family": family["name"] if isinstance(family, dict) else family}
    scope.connection.execute(jobs.insert(), row | links | {"status": "queued", "progress": 0, "attempts": 0})


def relabel(scope: Scope, job_id: str, kind: str, labels: Labels) -> None:
    get(scope, job_id, kind)
    if changes := labels.model_dump(exclude_unset=True):
        scope.connection.execute(jobs.update().where(jobs.c.id == job_id).values(changes))


def get(scope: Scope, job_id: str, kind: str | None = None) -> sa.RowMapping:
    """`kind` may be `job`, for any that a user made."""
    job = scope.one(_BY_ID, kind or "job", job_id, id=job_id, workspace=scope.workspace)
    if kind not in (None, job["kind"]) and (kind != "job" or job["kind"] in INTERNAL_KINDS):
        raise Refusal("not_found", f"The job {job_id} is not a {kind}.")
    return job


def created_at(scope: Scope, job_id: str) -> datetime | None:
    """It tells a job from a deleted one that had the same idempotency key, and so the same id."""
    moment: datetime | None = scope.connection.scalar(scope.select(jobs, jobs.c.created_at).where(jobs.c.id == job_id))
    return moment


def is_repeat(scope: Scope, job_id: str, digest: str | None) -> bool:
    """Whether the job exists. Refuses if another request made it."""
    found = scope.connection.execute(scope.select(jobs, jobs.c.request_digest).where(jobs.c.id == job_id)).first()
    require_same_request(found[0] if found else None, digest)
    return found is not None


def sign(scope: Scope, job_id: str, digest: str | None) -> None:
    if digest:
        scope.connection.execute(_OPEN_JOB, {"job_id": job_id, "request_digest": digest})


def exists(scope: Scope, job_id: str) -> bool:
    return created_at(scope, job_id) is not None


def succeeded(scope: Scope, job_id: str, kind: str) -> sa.RowMapping:
    job = get(scope, job_id, kind)
    if job["status"] != "succeeded":
        advice = (
            job["error"]["detail"] if job["error"] else "Wait for it with ?wait=60." * (job["status"] in UNFINISHED)
        )
        raise Refusal(
            "not_succeeded", f"The {kind} {job_id} has no result: its status is {job['status']}. {advice}".strip()
        )
    return job


def page(scope: Scope, filters: JobFilters, parent_id: str | None = None) -> dict[str, Any]:
    query = scope.select(jobs, *(jobs.c[name] for name in ENVELOPE))
    query = query.where(jobs.c.kind.not_in(INTERNAL_KINDS), *filters.conditions(jobs))
    query = query if filters.candidates else query.where(jobs.c.comparison_id.is_(None))
    query = query if parent_id is None else query.where(jobs.c.parent_id == parent_id)
    return scope.page(query.order_by(jobs.c.created_at.desc(), jobs.c.id), filters.offset, filters.limit)


def children(scope: Scope, parent_id: str, kind: str) -> Sequence[sa.RowMapping]:
    query = scope.select(jobs).where(jobs.c.parent_id == parent_id, jobs.c.kind == kind)
    return scope.connection.execute(query.order_by(jobs.c.created_at, jobs.c.id)).mappings().all()


def table(scope: Scope, job: sa.RowMapping, offset: int = 0, limit: int | None = None) -> pa.Table:
    rows, length = page_of(job["table_rows"], offset, limit), job["spec"].get("chunk_rows", CHUNK_ROWS)
    return read_table(scope.connection, result_chunks, job["id"], rows=rows, length=length)


def add_table(scope: Scope, owner_id: str, name: str, table: pa.Table, length: int = CHUNK_ROWS) -> None:
    """As that of a finished job, which is deleted with its owner. Its id is `new_id(owner_id, name)`."""
    add(scope, own_id := new_id(owner_id, name), "table", {"chunk_rows": length}, parent_id=owner_id)
    end(scope.connection, own_id, "succeeded", table_rows=len(table))
    write_table(scope.connection, result_chunks, own_id, table, length)


def count_waiting(scope: Scope) -> int:
    return int(scope.connection.execute(_WAITING, {"workspace": scope.workspace}).scalar_one())


def count(connection: sa.Connection, status: str) -> int:
    return int(connection.execute(sa.select(sa.func.count()).where(jobs.c.status == status)).scalar_one())


def open_since(connection: sa.Connection, moment: datetime) -> dict[str, str]:
    """The jobs that should have a workflow, with their workspaces: all that are open and wait for no piece."""
    piece = jobs.alias()
    waits = sa.exists().where(piece.c.parent_id == jobs.c.id, piece.c.kind == "piece", piece.c.finished_at.is_(None))
    query = sa.select(jobs.c.id, jobs.c.workspace).where(
        jobs.c.status.in_(UNFINISHED), jobs.c.created_at < moment, ~waits
    )
    return {job.id: job.workspace for job in connection.execute(query)}


def start(connection: sa.Connection, job_id: str) -> sa.RowMapping | None:
    """The job, unless it has ended."""
    return connection.execute(_START, {"job_id": job_id, "now": now()}).mappings().first()


def advance_whole(connection: sa.Connection, piece_id: str) -> str | None:
    """Show a piece's progress on its whole job. Gives that job's id once all its pieces are done."""
    whole = connection.scalar(_WHOLE_OF, {"id": piece_id})
    if whole is None:
        return None
    tally = sa.select(sa.func.count(), sa.func.count(jobs.c.finished_at)).where(jobs.c.parent_id == whole)
    count, done = connection.execute(tally).one()
    progress = min(done / max(count, 1), 0.99)
    begun = sa.func.coalesce(jobs.c.started_at, sa.literal(now(), jobs.c.started_at.type))
    connection.execute(_OPEN_JOB.values(started_at=begun), {"job_id": whole, "status": "running", "progress": progress})
    return str(whole) if done == count else None


def is_wanted(connection: sa.Connection, job_id: str) -> bool:
    """Whether its process has work left. That of a finished piece may be putting the whole together."""
    wanted = sa.select(jobs.c.id).where(jobs.c.id == job_id, _is_open | (jobs.c.kind == "piece"))
    return connection.scalar(wanted) is not None


def set_progress(connection: sa.Connection, job_id: str, progress: float) -> None:
    connection.execute(_OPEN_JOB, {"job_id": job_id, "progress": progress})


def end(connection: sa.Connection, job_id: str, status: str, **values: Any) -> sa.Row[Any] | None:
    """The job's kind and links. None if it had ended already, in which case nothing has changed."""
    return connection.execute(_END, {"job_id": job_id, "status": status, "finished_at": now(), **values}).first()


def announce(connection: sa.Connection, ended: sa.Row[Any]) -> None:
    if ended.kind not in INTERNAL_KINDS:
        events.add(Scope(connection, ended.workspace), ended.id)


def fail(connection: sa.Connection, job_id: str, refusal: Refusal) -> None:
    """A piece that fails takes its whole job with it."""
    whole = connection.scalar(_WHOLE_OF.where(_is_open), {"id": job_id})
    _stop(
        connection, whole or job_id, "failed", error=ProblemDetails.of(refusal, whole or job_id).model_dump(mode="json")
    )


def cancel(scope: Scope, job_id: str) -> None:
    status = get(scope, job_id, "job")["status"]
    if not _stop(scope.connection, job_id, "cancelled") and status != "cancelled":
        raise Refusal("already_finished", f"The job {job_id} has finished, and cannot be cancelled.")


def _stop(connection: sa.Connection, job_id: str, status: str, **values: Any) -> bool:
    stopped = end(connection, job_id, status, **values)
    delete_pieces(connection, job_id)
    if stopped:
        announce(connection, stopped)
    return stopped is not None


def delete_pieces(connection: sa.Connection, job_id: str) -> None:
    connection.execute(jobs.delete().where(jobs.c.parent_id == job_id, jobs.c.kind == "piece"))
