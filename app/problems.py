"""Problem objects (RFC 9457), and the HTTP status of each code."""

from http import HTTPStatus

from pydantic import Field

from models.core.records import Record, Refusal, quoted

MEDIA_TYPE = "application/problem+json"

_STATUS = {
    "bad_request": 400,
    "unauthorized": 401,
    "foreign_host": 403,
    "foreign_origin": 403,
    "operators_only": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "in_use": 409,
    "not_succeeded": 409,
    "already_finished": 409,
    "no_rows": 409,
    "nothing_to_roll_back": 409,
    "body_too_large": 413,
    "unsupported_media_type": 415,
    "queue_full": 429,
    "internal_error": 500,
    "unavailable": 503,
    "not_ready": 503,
    "worker_lost": 503,
}


class ProblemDetails(Record):
    type: str = "about:blank"
    title: str
    status: int
    code: str
    """A stable name for the kind of problem."""
    detail: str
    """The cause and the remedy."""
    job_id: str | None = Field(default=None, exclude_if=lambda job_id: job_id is None)
    """The job that failed with this problem."""

    @classmethod
    def of(cls, refusal: Refusal, job_id: str | None = None) -> "ProblemDetails":
        status = HTTPStatus(_STATUS.get(refusal.code, 422))
        return cls(title=status.phrase, status=status, code=refusal.code, detail=refusal.detail, job_id=job_id)


def not_found(kind: str, name: str) -> Refusal:
    return Refusal("not_found", f"There is no {kind} {quoted(name)}.")


def too_large(what: str, limit: float, setting: str, code: str = "too_large") -> Refusal:
    return Refusal(code, f"The limit is {limit:,.10g} {what}. The setting SKEWFIT_{setting.upper()} changes it.")
