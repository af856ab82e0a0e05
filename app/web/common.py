"""What the routes share: their context, their parameters, and the forms of an answer."""

import json
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from math import inf
from typing import Annotated, Any, Generic, Literal, TypeVar

import orjson
import pyarrow as pa
from fastapi import Depends, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict

from app.files.writing import TABLE_WRITERS
from app.loader import Loader
from app.node import Node
from app.storage.database import Workspace, new_id
from models.core.records import Record

Item = TypeVar("Item")
PAGE_ROWS = 10_000
_QUICK_ROWS = 10_000


class Template(Record):
    """For a generic record. To look for docstrings, pydantic would search every module at each use of one."""

    model_config = ConfigDict(use_attribute_docstrings=False)


class Page(Template, Generic[Item]):
    items: list[Item]
    total: int


Role = Literal["server", "delegate", "private"]
"""A server hands what is not small to its delegates. A private service has one user, and does everything itself."""


@dataclass
class NotSmall(Exception):  # noqa: N818
    """The request is to be begun again in a delegate, so it must have changed nothing so far."""

    lane: str = "long"
    instead: dict[str, Any] = field(default_factory=dict)
    """What differs in the request that the delegate gets."""
    location: str | None = None
    """Of what was created, if the answer is to be a 201."""


@dataclass(frozen=True)
class Caller:
    request: Request

    @property
    def node(self) -> Node:
        node: Node = self.request.app.state.node
        return node

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.node.engine, self.request.scope["workspace"])

    @property
    def loader(self) -> Loader:
        return Loader(self.workspace, self.node.settings)

    @property
    def role(self) -> Role:
        role: Role = self.request.app.state.role
        return role

    def needs_delegate(self, rows: float = inf) -> None:
        """Before any work that is not provably small. Work on few `rows` does not wait behind the rest."""
        if self.role == "server":
            raise NotSmall("quick" if rows <= _QUICK_ROWS else "long")

    def preferred(self, media_types: Collection[str]) -> str | None:
        """The first of these that the client accepts, unless it asks for JSON before."""
        if (accept := self.request.headers.get("accept")) in (None, "*/*"):
            return None
        asked = [kind.partition(";")[0].strip() for kind in accept.split(",") if not re.search(r"q=0(\.0*)?\s*$", kind)]
        first = next((kind for kind in asked if kind in (*media_types, "application/json")), None)
        return first if first in media_types else None

    @property
    def table_format(self) -> str | None:
        """The media type of a file, if the client asks for one."""
        return self.preferred(TABLE_WRITERS)

    def deleted(self, job_ids: Iterable[str]) -> None:
        """After a deletion's commit."""
        for job_id in job_ids:
            self.request.app.state.models.forget(self.workspace, job_id)
        self.node.queue.flush_deleted()

    def row_limit(self, limit: int | None) -> int | None:
        return PAGE_ROWS if limit is None and self.table_format is None else limit

    def new_id(self, idempotency_key: str | None) -> str:
        """A repeated key gives the same id, and so finds the first request's resource."""
        path = self.request.url.path.removeprefix(self.request.scope["root_path"])
        return new_id(self.workspace.name, path, idempotency_key) if idempotency_key else new_id()

    async def digest(self, idempotency_key: str | None) -> str | None:
        """Of the JSON body, however it was spaced or ordered. None without a key."""
        if not idempotency_key:
            return None
        return sha256(json.dumps(await self.request.json(), sort_keys=True).encode()).hexdigest()

    def table(self, table: pa.Table, **others: Any) -> Response:
        if self.table_format is None:
            return answer(others | {"columns": table.to_pydict()})
        return self.file([table])

    def file(self, parts: Iterable[pa.Table]) -> Response:
        """One table, which is never whole in memory as text."""
        assert self.table_format is not None
        return StreamingResponse(TABLE_WRITERS[self.table_format](parts), media_type=self.table_format)


async def _caller(request: Request) -> Caller:
    return Caller(request)


def answer(content: Any, status: int = 200, location: str | None = None) -> Response:
    """orjson writes NaN and the infinities as null."""
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_UTC_Z
    body = orjson.dumps(content, default=BaseModel.model_dump, option=options)
    return Response(body, status, {"Location": location} if location else None, "application/json")


Call = Annotated[Caller, Depends(_caller)]
Offset = Annotated[int, Query(ge=0, le=10**12, description="How many to skip.")]
Limit = Annotated[int, Query(ge=1, le=1_000, description="How many to give.")]
RowLimit = Annotated[
    int | None,
    Query(ge=1, le=1_000_000, description="How many rows to give: by default 10,000 as JSON, and all as a file."),
]
Wait = Annotated[
    float,
    Query(
        ge=0,
        le=60,
        description="Answer when the job ends, or after this many seconds.",
        json_schema_extra={"example": 30},
    ),
]
IdempotencyKey = Annotated[
    str | None,
    Header(
        max_length=255,
        description="A POST repeated with the same key returns the first one's resource. Its body must be the same.",
    ),
]
Cascade = Annotated[bool, Query(description="Delete what depends on it too.")]
AS_FILES: dict[int | str, dict[str, Any]] = {200: {"content": {kind: {} for kind in TABLE_WRITERS}}}
