"""The API process does only what is provably small. Any other request is answered by a child, a delegate.

A delegate runs the same application on the same request, under a job's limits, and is ended if the caller leaves.
The body goes to it in a file with no name, and it writes its answer after the body.
"""

import asyncio
import os
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryFile
from types import SimpleNamespace
from typing import Any, NamedTuple

from anyio import CapacityLimiter, to_thread
from fastapi import Request
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.jobs.children import ChildLostError, Pool
from app.node import Node
from app.web.common import Caller, NotSmall
from app.web.submission import Accepted, submitted
from models.core.records import Refusal

_SMALL_BYTES = 32_768
"""A body that is read and checked in a few milliseconds."""
_PIECE_BYTES = 2**20
_SHARED = ("type", "method", "scheme", "root_path", "path", "query_string", "headers", "workspace", "request_id")
"""What a delegate is told of a request."""


class Answered(NamedTuple):
    status: int
    headers: list[tuple[bytes, bytes]]
    start: int
    """Where its body begins in the file."""


class Delegation:
    def __init__(self, app: ASGIApp, node: Node) -> None:
        self.app, settings = app, node.settings
        self.pools = {
            lane: Pool(settings, settings.delegates, niceness, "app.delegate")
            for lane, niceness in (("quick", 2), ("long", 12))
        }
        self.turns = defaultdict[tuple[str, str], CapacityLimiter](partial(CapacityLimiter, settings.delegates))
        """By lane and workspace, so that a request which waits holds no thread."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].startswith(f"{scope['root_path']}/pages/"):  # It only relays.
            return await self.app(scope, receive, send)
        head: dict[str, Any] = {"type": "http.request", "body": b"", "more_body": True}
        while head["more_body"] and len(head["body"]) <= _SMALL_BYTES:
            message = await _next_piece(receive)
            head |= {"body": head["body"] + message["body"], "more_body": message.get("more_body", False)}
        try:
            if len(head["body"]) > _SMALL_BYTES and scope["method"] in ("POST", "PUT", "PATCH"):
                await self._delegate(scope, head, receive, send, NotSmall())
            else:
                await self.app(scope, beginning_with(head, receive), send)
        except NotSmall as large:
            await self._delegate(scope, head | {"more_body": False}, receive, send, large)
        return None

    async def _delegate(self, scope: Scope, message: Message, receive: Receive, send: Send, large: NotSmall) -> None:
        with TemporaryFile() as file:
            file.write(message["body"])
            while message.get("more_body"):
                file.write((message := await _next_piece(receive))["body"])
            file.flush()
            task = {name: scope[name] for name in _SHARED} | large.instead
            route, answer = await self._answer(task, file.fileno(), receive, large.lane, scope["workspace"])
            scope.setdefault("route", SimpleNamespace(path=route))
            if isinstance(answer, Accepted):
                response = await submitted(Caller(Request(scope, receive)), answer)
            else:
                response = StreamingResponse(pieces(file.fileno(), answer.start), answer.status)
                response.raw_headers = [own for own in answer.headers if own[0] != b"content-length"]
                response.headers["Content-Length"] = str(os.fstat(file.fileno()).st_size - answer.start)
                if large.location and answer.status == 200:
                    response.status_code, response.headers["Location"] = 201, large.location
            await response(scope, receive, send)

    async def _answer(
        self, task: Scope, descriptor: int, receive: Receive, lane: str, workspace: str
    ) -> tuple[str, Answered | Accepted]:
        gone = asyncio.ensure_future(receive())  # Once a body has been read, the only message left says so.

        def ask() -> Any:
            with self.pools[lane].borrow(workspace) as child:
                return None if gone.done() else child.ask(task, lambda: not gone.done(), descriptor)

        try:
            answer: tuple[str, Answered | Accepted] | None = await to_thread.run_sync(
                ask, limiter=self.turns[lane, workspace]
            )
        except ChildLostError as error:
            raise Refusal("worker_lost", f"The process that was answering this died. {error}") from None
        finally:
            gone.cancel()
        if answer is None:
            raise ClientDisconnect
        return answer


async def _next_piece(receive: Receive) -> Message:
    if (message := await receive())["type"] == "http.disconnect":
        raise ClientDisconnect
    return message


def beginning_with(head: Message, receive: Receive) -> Receive:
    left = [head]

    async def again() -> Message:
        return left.pop() if left else await receive()

    return again


def pieces(descriptor: int, start: int, stop: int = 2**63) -> Iterator[bytes]:
    while piece := os.pread(descriptor, min(_PIECE_BYTES, stop - start), start):
        start += len(piece)
        yield piece
