"""The scheme and the path prefix under which callers reach the service, where a proxy stands between."""

import re
from ipaddress import ip_address

from starlette.types import ASGIApp, Receive, Scope, Send

from app.settings import PATH_PREFIX, Settings


class Forwarded:
    """The proxy may strip the prefix or leave it on. From here on `path` has it, as ASGI wants."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app, self.settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            prefix = self.settings.root_path
            forwarded = {
                name: value.decode("latin-1") for name, value in scope["headers"] if name.startswith(b"x-forwarded-")
            }
            if forwarded and self._is_trusted(scope):
                if (scheme := forwarded.get(b"x-forwarded-proto")) in ("http", "https"):
                    scope["scheme"] = scheme
                if (given := forwarded.get(b"x-forwarded-prefix", "").rstrip("/")) and re.fullmatch(PATH_PREFIX, given):
                    prefix = given
            scope["root_path"] = prefix
            if not scope["path"].startswith(f"{prefix}/"):
                scope["path"] = prefix + ("/" if scope["path"] == prefix else scope["path"])
        await self.app(scope, receive, send)

    def _is_trusted(self, scope: Scope) -> bool:
        return bool(scope["client"]) and any(
            ip_address(scope["client"][0]) in own for own in self.settings.trusted_proxies
        )
