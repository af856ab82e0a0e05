"""The life of a delegate: answer the requests that are too large for the API process, with the same application."""

import asyncio
import os
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import IO

import sqlalchemy as sa
from starlette.types import ASGIApp, Message, Scope

from app.api import create_app
from app.jobs.queue import Queue
from app.node import Node
from app.settings import Settings
from app.web.delegation import Answered, pieces
from app.web.errors import answer_for
from app.web.submission import Accepted


def worker(
    engine: sa.Engine, settings: Settings, pipe: Connection
) -> Callable[[Scope], tuple[str, Answered | Accepted]]:
    # It puts jobs in the queue, and runs none.
    node = Node(settings, engine, Queue(engine, settings.model_copy(update={"workers": 0})))
    app, loop = create_app(node, "delegate"), asyncio.Runner()

    def work(scope: Scope) -> tuple[str, Answered | Accepted]:
        """The route's pattern, and the answer."""
        with os.fdopen(recv_handle(pipe), "r+b") as file:
            answer = loop.run(_answer(app, scope, file))
        return getattr(scope.get("route"), "path", "other"), answer

    return work


async def _answer(app: ASGIApp, scope: Scope, file: IO[bytes]) -> Answered | Accepted:
    size, starts = file.seek(0, os.SEEK_END), list[Message]()
    body = pieces(file.fileno(), 0, size)
    scope["asgi"] = {"spec_version": "2.4"}  # From this version on, a response does not listen for a disconnection.

    async def receive() -> Message:
        return {"type": "http.request", "body": (piece := next(body, b"")), "more_body": bool(piece)}

    async def send(message: Message) -> None:
        if message["type"] == "http.response.start":  # An error's answer takes the place of any that had begun.
            starts.append(message)
            file.truncate(file.seek(size))
        else:
            file.write(message["body"])

    try:
        await app(scope, receive, send)
    except Accepted as accepted:
        return Accepted(*accepted.args)
    except Exception as error:
        await answer_for(error, scope["request_id"])(scope, receive, send)
    return Answered(starts[-1]["status"], starts[-1]["headers"], size)
