"""A page's requests to the API. They pass every guard again, as the visitor's own would."""

import json
import shlex
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote

import httpx
from fastapi import Depends, Request, Response
from starlette.types import Message, Receive, Scope, Send

from app.web.delegation import beginning_with
from models.core.records import Refusal

_CARRIED = (b"host", b"authorization", b"x-api-key")


@dataclass(frozen=True)
class Relay:
    request: Request

    @property
    def _headers(self) -> list[tuple[bytes, bytes]]:
        return [own for own in self.request.scope["headers"] if own[0] in _CARRIED]

    async def send(self, method: str, path: str, content_type: str | None = None, **arguments: Any) -> Any:
        """The answer's JSON. A problem is raised as a refusal."""
        headers = self._headers + ([(b"content-type", content_type.encode("latin-1"))] if content_type else [])
        request = httpx.Request(method, f"http://localhost/v1/{quote(path)}", headers=headers, **arguments)
        response = await httpx.ASGITransport(self.request.app).handle_async_request(request)
        answer = json.loads(await response.aread() or "null")
        if response.is_error:
            raise Refusal(answer["code"], answer["detail"])
        return answer

    async def get(self, path: str, **query: Any) -> Any:
        return await self.send("GET", path, params={name: own for name, own in query.items() if own != ""})

    async def upload(self) -> Any:
        """The visitor's form, as it arrives."""
        return await self.send(
            "POST", "datasets", self.request.headers.get("content-type"), content=self.request.stream()
        )

    def download(self, path: str, body: Any, media_type: str, filename: str) -> Response:
        headers = [*self._headers, (b"content-type", b"application/json"), (b"accept", media_type.encode())]
        changes = {"method": "POST", "path": f"/v1/{path}", "query_string": b"", "headers": headers}
        return _Download(changes, json.dumps(body).encode(), filename)

    def curl(self, path: str, body: Any) -> str:
        """The request, as the visitor could send it."""
        key = ' -H "Authorization: Bearer $KEY"' * ("authorization" in self.request.headers)
        url, text = f"{self.request.base_url}v1/{path}", json.dumps(body, ensure_ascii=False)
        return f"curl {shlex.quote(url)}{key} -H 'Content-Type: application/json' \\\n  -d {shlex.quote(text)}"


class _Download(Response):
    """The API's answer to another request, which is never whole in memory."""

    def __init__(self, changes: Scope, body: bytes, filename: str) -> None:
        super().__init__(body)
        self.changes, self.filename = changes, filename

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def named(message: Message) -> None:
            if message.get("status") == 200:
                message["headers"].append((b"content-disposition", f"attachment; filename={self.filename}".encode()))
            await send(message)

        await receive()  # The visitor's own empty body.
        own = {name: scope[name] for name in ("type", "asgi", "scheme", "client", "server")} | dict(self.changes)
        await scope["app"](own, beginning_with({"type": "http.request", "body": self.body}, receive), named)


async def _relay(request: Request) -> Relay:
    return Relay(request)


Api = Annotated[Relay, Depends(_relay)]
