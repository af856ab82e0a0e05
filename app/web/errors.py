"""Every error becomes a problem object here."""

import errno
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.logs import log_failure
from app.problems import MEDIA_TYPE, ProblemDetails
from models.core.records import Refusal, explain_invalid

_CODES = {404: "not_found", 405: "method_not_allowed", 413: "body_too_large"}
_HEADERS = {401: {"WWW-Authenticate": 'Basic realm="skewfit"'}, 429: {"Retry-After": "5"}, 503: {"Retry-After": "5"}}


def problem_response(problem: ProblemDetails, status: int | None = None) -> Response:
    problem = problem if status is None else problem.model_copy(update={"status": status})
    return Response(problem.model_dump_json(), problem.status, _HEADERS.get(problem.status), MEDIA_TYPE)


def answer_for(error: Exception, request_id: str) -> Response:
    response = problem_response(ProblemDetails.of(_refusal(error, request_id)))
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response


def _refusal(error: Exception, request_id: str) -> Refusal:
    match error:
        case Refusal():
            # Half of a surrogate pair, which JSON can spell, has no UTF-8.
            return Refusal(error.code, error.detail.encode(errors="replace").decode())
        case RequestValidationError():
            return _refusal(_invalid(error.errors(), error.body), request_id)
        case HTTPException():
            return Refusal(_CODES.get(error.status_code, "bad_request"), f"{error.detail.rstrip('.')}.")
        case MemoryError():
            return Refusal("memory_limit", "The request ran out of memory. Ask for fewer rows.")
        case ClientDisconnect():
            return Refusal("bad_request", "The client went away.")
    log_failure("request_failed", error, request_id=request_id)
    if isinstance(error, sa.exc.IntegrityError):
        return Refusal("in_use", "Another request changed or deleted what this one uses. Try again.")
    database = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError, sa.exc.TimeoutError)
    if isinstance(error, database) or getattr(error, "errno", None) in (errno.ENOSPC, errno.EFBIG):
        return Refusal("unavailable", "The database is away, or its disk is full. Nothing was stored: try again.")
    return Refusal("internal_error", f"A fault in the service. Its log has the request id {request_id}.")


def _invalid(errors: Sequence[Any], body: Any) -> Refusal:
    if isinstance(body, bytes) and body:
        return Refusal("unsupported_media_type", "Send the body as JSON, with 'Content-Type: application/json'.")
    if errors[0]["type"] == "json_invalid":
        return Refusal(
            "invalid_json", f"The JSON cannot be read at position {errors[0]['loc'][-1]}: {errors[0]['ctx']['error']}."
        )
    return explain_invalid([error | {"loc": error["loc"][1:] or error["loc"]} for error in errors])


def install(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> Response:
        return answer_for(error, request.scope["request_id"])

    for kind in (RequestValidationError, HTTPException):
        app.add_exception_handler(kind, handle)
