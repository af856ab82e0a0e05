"""What a saved model can say: predictions, totals, competing risks and draws."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.client import Client, connect
from app.cli.options import MEDIA_TYPES, AsJson, File, Key, Reading, Sheet, Url, pairs, point, quantity, reading_options
from skewfit.connection import log_notes

commands = typer.Typer()

_MODEL = "A file from --save; or with --url, a fit's or a batch's id, or a model's name."
Model = Annotated[str, typer.Argument(help=_MODEL)]
Output = Annotated[
    Path | None, typer.Option(dir_okay=False, help="Write every row to this .csv, .xlsx or .parquet file.")
]
Level = Annotated[float | None, typer.Option(help="Of the intervals. By default the fit's.")]
Side = Annotated[str, typer.Option(help="both, or lower or upper for a bound alone.")]
Rivals = Annotated[bool, typer.Option(help="Allow for the families that fitted nearly as well.")]
Given = Annotated[str | None, typer.Option(metavar="VALUE|COLUMN", help="Each row has lasted this long.")]
Remaining = Annotated[bool, typer.Option("--remaining", help="Measure times from --given.")]


def _check(models: list[str], url: str | None, output: Path | None = None) -> None:
    for model in models:
        if not url and not Path(model).is_file():
            raise typer.BadParameter(f"There is no model file {model!r}. Write one with `skewfit fit --save`.")
    if output and output.suffix not in MEDIA_TYPES:
        raise typer.BadParameter(f"--output must end in {' or '.join(MEDIA_TYPES)}.")


def _condition(given: str | None, remaining: bool) -> dict[str, Any]:
    return ({"given": point(given)} if given else {}) | ({"remaining": True} if remaining else {})


def _rows(client: Client, file: Path, options: list[tuple[str, str]], text_columns: list[str]) -> dict[str, Any]:
    return {"dataset_id": client.dataset_id(file, options + [("text", name) for name in text_columns])}


def _give(client: Client, path: str, body: dict[str, Any], output: Path | None, as_json: bool) -> None:
    from app.cli.tables import show_predictions

    if output:
        client.save(path, output, json=body, headers={"Accept": MEDIA_TYPES[output.suffix]})
    answer = client.request("POST", path, json=body, params={"limit": 1_000_000} if as_json else {}).json()
    if as_json:
        typer.echo(json.dumps(answer))
        return
    if not output:
        show_predictions(answer)
    log_notes(answer["notes"])


@commands.command()
def predict(
    model: Model,
    file: File,
    quantities: Annotated[
        list[str] | None,
        typer.Option(
            "--quantity",
            help="Such as mean, quantile=0.9, survival=365 or layer=500:2000. By default the median and an interval.",
        ),
    ] = None,
    given: Given = None,
    remaining: Remaining = False,
    keep: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Give it back beside each row.")] = None,
    output: Output = None,
    level: Level = None,
    side: Side = "both",
    rivals: Rivals = True,
    sheet: Sheet = None,
    read: Reading = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Predict for the rows of a file."""

    _check([model], url, output)
    asked = [quantity(text) | _condition(given, remaining) for text in quantities or ("median", "interval")]
    with connect(url, key) as client:
        path, text_columns = client.model_at(model)
        body = _rows(client, file, reading_options(sheet, read), text_columns) | ({"keep": keep} if keep else {})
        _give(
            client,
            f"{path}/predict",
            body | {"quantities": asked, "level": level, "side": side, "rivals": rivals},
            output,
            as_json,
        )


@commands.command()
def total(
    model: Model,
    file: File,
    at: Annotated[str | None, typer.Option(metavar="VALUE|COLUMN", help="Count the units that fail by then.")] = None,
    weights: Annotated[str | None, typer.Option(metavar="COLUMN", help="How many units each row stands for.")] = None,
    given: Given = None,
    remaining: Remaining = False,
    level: Level = None,
    side: Side = "both",
    rivals: Rivals = True,
    sheet: Sheet = None,
    read: Reading = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """The sum of the responses of a file's rows, or with --at how many of them fail."""
    from app.cli.tables import show_total

    _check([model], url)
    body = {"kind": "count" if at else "sum", "at": point(at), "weights": weights} | _condition(given, remaining)
    with connect(url, key) as client:
        path, text_columns = client.model_at(model)
        body |= _rows(client, file, reading_options(sheet, read), text_columns)
        answer = client.request(
            "POST", f"{path}/total", json=body | {"level": level, "side": side, "rivals": rivals}
        ).json()
    if as_json:
        typer.echo(json.dumps(answer))
    else:
        show_total(answer)
        log_notes(answer["notes"])


@commands.command()
def risks(
    file: File,
    causes: Annotated[list[str], typer.Option("--cause", metavar="NAME=MODEL", help=f"Repeat it. {_MODEL}")],
    at: Annotated[str, typer.Option(metavar="VALUE|COLUMN", help="The end of the period.")],
    given: Given = None,
    remaining: Remaining = False,
    output: Output = None,
    level: Level = None,
    side: Side = "both",
    rivals: Rivals = True,
    sheet: Sheet = None,
    read: Reading = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """The chance of failing from each of several causes, and of surviving them all."""

    models = dict(pairs(causes))
    _check(list(models.values()), url, output)
    body = {"at": point(at), "level": level, "side": side, "rivals": rivals} | _condition(given, remaining)
    with connect(url, key) as client:
        found = {name: client.model_at(model) for name, model in models.items()}
        body |= _rows(client, file, reading_options(sheet, read), [name for _, own in found.values() for name in own])
        body["fits"] = {name: path.rpartition("/")[2] for name, (path, _) in found.items()}
        _give(client, "/v1/competing-risks", body, output, as_json)


@commands.command()
def draws(
    model: Model,
    output: Annotated[Path, typer.Argument(dir_okay=False, help="A .csv or .parquet file.")],
    count: int = 1000,
    seed: int = 0,
    url: Url = None,
    key: Key = None,
) -> None:
    """Write draws of the coefficients, for a sensitivity analysis elsewhere."""

    _check([model], url, output)
    with connect(url, key) as client:
        path = f"{client.model_at(model)[0]}/draws"
        log_notes(client.request("GET", path, params={"count": 1}).json()["notes"])
        client.save(path, output, params={"count": count, "seed": seed}, headers={"Accept": MEDIA_TYPES[output.suffix]})
