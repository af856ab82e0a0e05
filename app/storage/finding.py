"""The filters that lists of datasets and of jobs share."""

from datetime import UTC, datetime
from typing import Annotated

import sqlalchemy as sa
from pydantic import AfterValidator, Field

from app.labels import Tag
from models.core.records import Request


def _in_utc(moment: datetime) -> datetime:
    if not 1 < moment.year < 9999:  # The change of zone could overflow.
        raise ValueError("the year must be from 2 to 9998")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


Moment = Annotated[datetime, AfterValidator(_in_utc)]


class Filters(Request):
    name: str | None = None
    tag: Annotated[list[Tag], Field(max_length=20)] = Field(default_factory=list)
    """Repeat it to ask for several at once."""
    created_after: Moment | None = None
    """A date or a time, which is included. With no zone it is UTC."""
    created_before: Moment | None = None
    offset: Annotated[int, Field(ge=0, le=10**12)] = 0
    """How many to skip."""
    limit: Annotated[int, Field(ge=1, le=1_000)] = 100
    """How many to give."""

    def conditions(self, table: sa.Table) -> list[sa.ColumnElement[bool]]:
        """A field that is named like a column asks for that value."""
        found = [table.c[name] == value for name, value in self if name in table.c and value is not None]
        # LIKE would ignore case in SQLite, and mind it in PostgreSQL.
        tags = sa.cast(table.c.tags, sa.Text)
        found += [sa.func.replace(tags, f"\n{tag}\n", "") != tags for tag in self.tag]
        found += [table.c.created_at >= self.created_after] if self.created_after else []
        return found + ([table.c.created_at < self.created_before] if self.created_before else [])
