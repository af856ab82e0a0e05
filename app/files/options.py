"""What a request can say about its file, where the file alone leaves doubt."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from app.labels import Labels
from models.core.records import quoted


class ReadOptions(Labels):
    """A dataset's name is by default the uploaded file's."""

    encoding: str = "utf-8"
    """The text's encoding, such as `windows-1252` or `utf-16`."""
    delimiter: Annotated[str, Field(pattern=r"^[\t !#-~]$")] | None = None
    """By default whichever of tab, semicolon, bar, comma and space splits the lines evenly."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only where a number such as `1,234` can be read both ways."""
    date_order: Literal["dmy", "mdy"] | None = None
    """Needed only where a date such as `03/04/2020` can be read both ways."""
    header_row: Annotated[int, Field(ge=1, le=100)] | None = None
    """The row of the column names, counting blank ones. By default the first that fills the table."""
    sheet: str | None = None
    """A workbook's sheet, by name or by number from 1. By default the first with a table."""
    missing: list[str] | None = None
    """The only spellings of a missing value, beside a blank. By default the usual ones."""
    text: list[str] = Field(default_factory=list)
    """Columns to keep as text and as typed, whatever they look like. A name that the file lacks is passed over."""
    number: list[str] = Field(default_factory=list)
    """Columns to read as numbers, even with leading zeros or in quotes. Likewise."""

    categories: list[str] = Field(default_factory=list)
    """Parquet columns that are to keep their own order of categories, whose first is the reference. They are text."""

    @model_validator(mode="after")
    def _gives_a_column_one_type(self) -> Self:
        if both := set(self.text) & set(self.number):
            raise ValueError(f"{quoted(min(both))} cannot be both `text` and `number`")
        return self

    def earlier_format(self, name: str) -> str | None:
        return None


class AppendOptions(ReadOptions):
    formats: dict[str, str]
    """The decimal comma or the order of dates that a column's earlier rows showed."""

    def earlier_format(self, name: str) -> str | None:
        return self.formats.get(name)
