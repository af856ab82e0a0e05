"""The options that several commands share, and how their text becomes a request's fields."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

MEDIA_TYPES = {
    ".csv": "text/csv",
    ".parquet": "application/vnd.apache.parquet",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


File = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="CSV, TSV, xlsx, Parquet, JSON or JSON Lines.")]


Sheet = Annotated[str | None, typer.Option(help="A workbook's sheet, by name or number.")]


Reading = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE", help="A reading option, such as decimal=, or encoding=latin-1."),
]


AsJson = Annotated[bool, typer.Option("--json", help="Print the service's JSON in place of tables.")]


Url = Annotated[
    str | None, typer.Option(envvar="SKEWFIT_URL", help="A running service. Without one, the command works on its own.")
]


Key = Annotated[str | None, typer.Option(envvar="SKEWFIT_KEY", help="The service's API key.")]


def pairs(given: list[str] | None) -> list[tuple[str, str]]:
    if wrong := [text for text in given or () if "=" not in text]:
        raise typer.BadParameter(f"Write {wrong[0]!r} as NAME=VALUE.")
    return [text.partition("=")[::2] for text in given or ()]


def json_value(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text, parse_constant=str)
    return text


def reading_options(sheet: str | None, read: list[str] | None) -> list[tuple[str, str]]:
    return pairs(read) + ([("sheet", sheet)] if sheet else [])


def quantity(text: str) -> dict[str, Any]:
    kind, _, value = text.partition("=")
    if not value:
        return {"kind": kind}
    if kind == "layer":
        return {"kind": kind} | dict(zip(("from", "to"), map(json_value, value.split(":")), strict=False))
    return {"kind": kind, {"quantile": "p", "tail_mean": "p", "interval": "level"}.get(kind, "at"): point(value)}


def point(text: str | None) -> Any:
    """A number, a list of them, or a column."""
    value = json_value(text) if text else None
    return {"column": text} if isinstance(value, str) else value


def family_from(text: str) -> Any:
    """A name; or a definition, as JSON or in a .json file."""
    try:
        written = Path(text).read_text("utf-8-sig") if text.endswith(".json") else text
        return json.loads(written) if written.lstrip().startswith("{") else text
    except (OSError, ValueError) as error:
        raise typer.BadParameter(f"The definition of a family cannot be read: {error}") from None
