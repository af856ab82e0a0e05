"""Tell a caller when jobs end."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from math import inf
from typing import Annotated

import orjson
from fastapi import APIRouter, Header, Query
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from app.storage import events
from app.storage.database import Scope
from app.web.common import Call, Caller, Item
from models.core.records import Refusal

router = APIRouter(prefix="/v1", tags=["Jobs"])

_POLL_SECONDS = 0.2
_SILENCE_SECONDS = 15
"""A proxy closes a connection that stays silent for long."""
_MEDIA_TYPE = "text/event-stream"


@router.get(
    "/events",
    response_class=StreamingResponse,
    responses={200: {"content": {_MEDIA_TYPE: {"schema": {"type": "string"}}}}},
)
async def follow_events(
    call: Call,
    last_event_id: Annotated[
        int | None, Header(ge=0, lt=2**63, description="0 gives every job that is still stored.")
    ] = None,
    seconds: Annotated[float | None, Query(ge=0, le=86_400, description="End the stream after so long.")] = None,
) -> StreamingResponse:
    """A server-sent event as each job of the workspace ends, from now on or from `Last-Event-ID`.

    Its data has the job's `id`, `kind`, `status`, `name`, `tags`, `error` and `finished_at`.
    """
    start = await _stored(call, events.last) if last_event_id is None else last_event_id
    stream = _stream(call, start, time.monotonic() + (inf if seconds is None else seconds))
    return StreamingResponse(
        stream, headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"}, media_type=_MEDIA_TYPE
    )


async def _stored(call: Caller, read: Callable[[Scope], Item]) -> Item:
    def in_a_transaction() -> Item:
        with call.workspace.begin() as scope:
            return read(scope)

    return await run_in_threadpool(in_a_transaction)


async def _stream(call: Caller, number: int, deadline: float) -> AsyncIterator[bytes]:
    spoke_at = -inf
    with suppress(Refusal):
        while await call.request.scope["admit"]():
            if time.monotonic() > spoke_at + _SILENCE_SECONDS:
                # An id alone is no event. It lets a caller who has seen none resume without a gap.
                yield b"id: %d\n\n" % number
                spoke_at = time.monotonic()
            found = await _stored(call, partial(events.after, number=number))
            for event in found:
                number, job = event["number"], {str(name): own for name, own in event.items() if name != "number"}
                yield b"id: %d\ndata: %s\n\n" % (number, orjson.dumps(job, option=orjson.OPT_UTC_Z))
            if not found:
                if time.monotonic() >= deadline:
                    return
                await asyncio.sleep(_POLL_SECONDS)
