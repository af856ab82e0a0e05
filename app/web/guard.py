"""What every request passes first: who may ask, how much they may send, and the record of it."""

import base64
import binascii
import os
import re
import time
from contextlib import suppress
from functools import lru_cache, partial
from ipaddress import ip_address
from urllib.parse import urlsplit

import structlog
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import metrics
from app.node import Node
from app.problems import too_large
from app.storage import keys
from app.web.errors import answer_for
from models.core.records import Refusal

OPEN_PATHS = ("/health", "/ready", "/docs", "/openapi.json")
_KEYS_FRESH_SECONDS = 0.25
_EXPORT_BYTES_PER_PAIR = 100
"""Of coefficients. An export has up to four square matrices, at 25 bytes a number."""
_FORM_BYTES = 2**18
_UPLOADS = re.compile(r"/v1/datasets(/[^/]+/append)?|/pages/(tables|models/[^/]+/predictions)")
_REQUEST_ID = re.compile(rb"[\w.-]{1,64}")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


class Guard:
    """Plain ASGI, because it is on the path of every prediction."""

    def __init__(self, app: ASGIApp, node: Node, on_loopback: bool) -> None:
        self.app, self.node, self.on_loopback = app, node, on_loopback
        self.workspaces: dict[str, str | None] = {}
        self.stale_at = 0.0
        self.log = structlog.get_logger().bind()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, headers, status = time.perf_counter(), dict(scope["headers"]), 0
        given = headers.get(b"x-request-id", b"")
        request_id = scope["request_id"] = given.decode() if _REQUEST_ID.fullmatch(given) else os.urandom(12).hex()

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *(_with_prefix(header, scope["root_path"]) for header in message["headers"]),
                    (b"x-request-id", request_id.encode()),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        try:
            path = scope["path"].removeprefix(scope["root_path"])
            scope["admit"] = partial(self._admit, path, headers)  # A stream asks again, in case its key is revoked.
            scope["workspace"] = await scope["admit"]()
            await self.app(scope, self._limited(path, headers, receive), stamped)
        except Exception as error:
            response = answer_for(error, request_id)
            if not status:
                await response(scope, receive, stamped)
        # The route's pattern, not the path or the query, which may hold a user's words.
        route, seconds = getattr(scope.get("route"), "path", "other"), time.perf_counter() - started
        method = scope["method"] if scope["method"] in ("GET", "POST", "PUT", "PATCH", "DELETE") else "other"
        metrics.request_seconds(method, route, status).observe(seconds)
        self.log.info(
            "request", request_id=request_id, method=method, route=route, status=status, seconds=round(seconds, 4)
        )
        return None

    async def _admit(self, path: str, headers: dict[bytes, bytes]) -> str | None:
        """The caller's workspace. Once any key has been made, even loopback needs one."""
        host, origin = headers.get(b"host", b"").decode("latin-1"), headers.get(b"origin")
        if origin is not None and origin.decode("latin-1").partition("://")[2] != host:
            raise Refusal("foreign_origin", "Requests from another site's pages are refused.")
        is_open = path in OPEN_PATHS or path.startswith("/assets/")
        # A probe must not wait for the database, unless the keys decide whether its host is allowed.
        needs_keys = not is_open or (self.on_loopback and not self.workspaces and not _names_loopback(host))
        if needs_keys and time.monotonic() > self.stale_at:
            self.workspaces = await run_in_threadpool(keys.workspaces, self.node.engine)
            self.stale_at = time.monotonic() + _KEYS_FRESH_SECONDS
        if self.on_loopback and not self.workspaces:
            if not _names_loopback(host):
                raise Refusal("foreign_host", "Without keys, the service answers only to localhost and 127.0.0.1.")
            return keys.DEFAULT_WORKSPACE
        workspace = self.workspaces.get(keys.digest(_key(headers)))
        if workspace is None and not is_open:
            raise Refusal(
                "unauthorized", "Send a valid key as 'Authorization: Bearer KEY', or in a browser as the password."
            )
        return workspace

    def _limited(self, path: str, headers: dict[bytes, bytes], receive: Receive) -> Receive:
        setting = "max_upload_bytes" if _UPLOADS.fullmatch(path) else "max_json_bytes"
        limit = getattr(self.node.settings, setting)
        if setting == "max_json_bytes" and path.startswith("/pages/"):  # The API process reads a page's form itself.
            limit = min(limit, _FORM_BYTES)
        if path == "/v1/fits/import":  # Whatever was exported must come back.
            limit = max(limit, _EXPORT_BYTES_PER_PAIR * self.node.settings.max_coefficients**2)
        left = limit

        def refusal() -> Refusal:
            return too_large("bytes in a request", limit, setting, "body_too_large")

        async def counted() -> Message:
            nonlocal left
            message = await receive()
            left -= len(message.get("body", b""))
            if left < 0:  # FastAPI lets only this type of error out of its reading of a body.
                raise HTTPException(413, refusal().detail)
            return message

        if int(headers.get(b"content-length", 0)) > limit:
            raise refusal()
        return counted


def _with_prefix(header: tuple[bytes, bytes], prefix: str) -> tuple[bytes, bytes]:
    name, value = header
    return (name, prefix.encode() + value) if name == b"location" and value.startswith(b"/v1/") else header


@lru_cache(maxsize=64)
def _names_loopback(host: str) -> bool:
    with suppress(ValueError):
        return "@" not in host and is_loopback(urlsplit(f"//{host}").hostname or "")
    return False


def _key(headers: dict[bytes, bytes]) -> str:
    scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(binascii.Error):
            user, _, password = base64.b64decode(credentials).partition(b":")
            credentials = password or user
    return (credentials or headers.get(b"x-api-key", b"")).strip().decode("latin-1")
