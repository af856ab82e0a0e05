"""What every part of the statistics reports with: records, notes and refusals."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from models.core.arrays import Integers

Checked = TypeVar("Checked", bound=BaseModel)

LISTED_ROWS = 100
_UNION_MEMBER = re.compile(r"int|float|bool|str|(constrained|function)-.*|(literal|list)\[.*")

Positive = Annotated[float, Field(gt=0)]
Number = float | None
"""A figure that may not exist. NaN and the infinities leave as JSON's null."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class Request(Record):
    # Any limit on text makes pydantic refuse half a surrogate pair, which JSON can spell and UTF-8 cannot.
    model_config = ConfigDict(allow_inf_nan=False, str_max_length=10**6)

    @classmethod
    def within(cls, wider: Mapping[str, Any] | BaseModel) -> Self:
        """The part of a wider request that is of this kind."""
        return cls(**{name: value for name, value in dict(wider).items() if name in cls.model_fields})


class Note(Record):
    """Something that a reader of the result should know."""

    code: str
    message: str
    rows: list[int] | None = Field(default=None, exclude_if=lambda rows: rows is None)
    """The first 100 rows that it concerns."""
    count: int | None = Field(default=None, exclude_if=lambda count: count is None)
    """How many rows, or replicates, it concerns."""


def row_notes(code: str, message: str, rows: Integers) -> list[Note]:
    """A note on these rows, or none if there are no rows."""
    if not rows.size:
        return []
    return [Note(code=code, message=message, rows=rows[:LISTED_ROWS].tolist(), count=len(rows))]


class Refusal(Exception):  # noqa: N818
    """The input cannot be answered. `detail` names the cause and the remedy."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


def not_applicable(detail: str) -> Refusal:
    return Refusal("not_applicable", detail)


class Failure(Record):
    """Why one part of a larger job could not be done."""

    code: str
    detail: str

    @classmethod
    def of(cls, refusal: Refusal) -> "Failure":
        return cls(code=refusal.code, detail=refusal.detail)


def listing(items: Iterable[object], most: int = 8) -> str:
    """Items for a message: text in quotes, and an ellipsis past the first few."""
    shown = [quoted(item) if isinstance(item, str) else str(item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most] + ["…"] * (len(shown) > most))


def quoted(text: str) -> str:
    return f"'{text}'" if len(text) <= 80 else f"'{text[:80]}…'"


def in_rows(rows: Integers) -> str:
    return f"row {rows[0]}" if len(rows) == 1 else f"{len(rows)} rows ({listing(rows, 5)})"


def validated(kind: type[Checked], value: Any) -> Checked:
    try:
        return kind.model_validate(value)
    except ValidationError as error:
        raise explain_invalid(error.errors()) from None


def explain_invalid(errors: Sequence[Any]) -> Refusal:
    """Pydantic's errors, as one sentence for each of the first few fields."""
    found: dict[str, str] = {}
    for error in errors[:20]:
        # The names of a union's members are part of pydantic's path, and not of the user's.
        path = [str(part)[:80] for part in error["loc"] if not _UNION_MEMBER.fullmatch(str(part))]
        message = "There is no such field" if error["type"] == "extra_forbidden" else error["msg"]
        found.setdefault(".".join(path), message.removeprefix("Value error, ")[:300])
    sentences = [f"{path}: {message}." if path else f"{message}." for path, message in found.items()]
    return Refusal("invalid_request", " ".join(sentences[:5]))
