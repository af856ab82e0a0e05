"""Fit, compare and predict, from files."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

commands = typer.Typer()

File = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="CSV, TSV, xlsx, Parquet, JSON or JSON Lines.")]
Formula = Annotated[str, typer.Argument(help='Such as "cost ~ age + region".')]
Event = Annotated[
    str | None, typer.Option(metavar="COLUMN[=VALUE]", help="Rows without this event are right-censored.")
]
Rounded = Annotated[
    float | None, typer.Option(metavar="UNIT", help="Values are measurements that were rounded to this.")
]
Fields = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="FIELD=JSON", help='Any field of the request, such as estimator=\'{"method": "robust"}\'.'
    ),
]
Sheet = Annotated[str | None, typer.Option(help="A workbook's sheet, by name or number.")]
Reading = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE", help="A reading option, such as decimal=, or encoding=latin-1."),
]
Report = Annotated[Path | None, typer.Option(dir_okay=False, help="Write an HTML report here.")]
Save = Annotated[Path | None, typer.Option(dir_okay=False, help="Write the model here, for `skewfit predict`.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the service's JSON in place of tables.")]
Url = Annotated[
    str | None, typer.Option(envvar="SKEWFIT_URL", help="A running service. Without one, the command works on its own.")
]
Key = Annotated[str | None, typer.Option(envvar="SKEWFIT_KEY", help="The service's API key.")]


def _pairs(given: list[str] | None) -> list[tuple[str, str]]:
    if wrong := [text for text in given or () if "=" not in text]:
        raise typer.BadParameter(f"Write {wrong[0]!r} as NAME=VALUE.")
    return [text.partition("=")[::2] for text in given or ()]


def _value(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text, parse_constant=str)
    return text


def _reading(sheet: str | None, read: list[str] | None) -> list[tuple[str, str]]:
    return _pairs(read) + ([("sheet", sheet)] if sheet else [])


def _request(formula: str, event: str | None, rounded: float | None, fields: list[str] | None) -> dict[str, Any]:
    if event and rounded:
        raise typer.BadParameter("Give --event or --rounded, not both.")
    request: dict[str, Any] = {"formula": formula}
    if event:
        column, _, value = event.partition("=")
        request["censoring"] = {"type": "right", "event": column, "event_value": _value(value) if value else None}
    if rounded is not None:
        request["censoring"] = {"type": "rounded", "unit": rounded}
    return request | {name: _value(text) for name, text in _pairs(fields)}


@commands.command()
def fit(
    file: File,
    formula: Formula,
    family: Annotated[
        str | None, typer.Option(help="By default the best by AIC of those that suit the response.")
    ] = None,
    zero: Annotated[
        str | None, typer.Option(metavar="TERMS", help="Give zeros their own odds, as in --zero '~ age'.")
    ] = None,
    event: Event = None,
    rounded: Rounded = None,
    fields: Fields = None,
    sheet: Sheet = None,
    read: Reading = None,
    report: Report = None,
    save: Save = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Fit one model, and say what its effects mean."""
    from app.cli.client import connect, show_notes
    from app.cli.tables import say, show_fit

    request, options = _request(formula, event, rounded, fields), _reading(sheet, read)
    with connect(url, key) as client:
        request |= {"dataset_id": client.upload(file, options)} | ({"zero": zero} if zero else {})
        if family is None:
            ranked = client.run("/v1/comparisons", request, "Choosing a family")["result"]
            job = client.send("GET", f"/v1/fits/{ranked['recommended']}").json()
            chosen = job["spec"]["family"] + " with zero" * bool(job["spec"].get("zero"))
            typer.echo(
                f"Chose {chosen}. `skewfit compare` shows how the others rank.",
                err=True,
            )
            show_notes([note for note in ranked["notes"] if note["code"] in ("tie", "best_has_no_mean")])
        else:
            job = client.run("/v1/fits", request | {"family": family}, "Fitting")
        path = f"/v1/fits/{job['id']}"
        if as_json:
            typer.echo(json.dumps(job, indent=2))
        else:
            links = client.send("GET", f"/v1/families/{job['spec']['family']}").json()["links"] | {"zero": "logit"}
            show_fit(job, links, [each["reading"] for each in client.send("POST", f"{path}/effects").json()["ratios"]])
            show_notes(job["result"]["notes"])
            if url:
                say(f"The fit's id is {job['id']}.")
        if save:
            client.save(f"{path}/export", save)
        if report:
            client.save(f"{path}/report", report)


@commands.command()
def compare(
    file: File,
    formula: Formula,
    families: Annotated[
        list[str] | None, typer.Option("--family", help="Repeat it. By default those that suit the response.")
    ] = None,
    criterion: Annotated[
        str | None, typer.Option(help="aic (the default), aicc, bic, hqic, log_score or crps.")
    ] = None,
    folds: Annotated[int | None, typer.Option(help="Rank by cross-validation.")] = None,
    event: Event = None,
    rounded: Rounded = None,
    fields: Fields = None,
    sheet: Sheet = None,
    read: Reading = None,
    report: Report = None,
    save: Save = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Rank many families on the same rows. --save writes the recommended one."""
    from app.cli.client import connect, show_notes
    from app.cli.tables import show_ranking

    request = {"families": families, "criterion": criterion, "folds": folds} | _request(formula, event, rounded, fields)
    options = _reading(sheet, read)
    with connect(url, key) as client:
        job = client.run("/v1/comparisons", request | {"dataset_id": client.upload(file, options)}, "Comparing")
        if as_json:
            typer.echo(json.dumps(job, indent=2))
        else:
            show_ranking(job["result"])
            show_notes(job["result"]["notes"])
        if save:
            client.save(f"/v1/fits/{job['result']['recommended']}/export", save)
        if report:
            client.save(f"/v1/comparisons/{job['id']}/report", report)


@commands.command()
def predict(
    model: Annotated[str, typer.Argument(help="A file from --save; or with --url, a fit's id or a model's name.")],
    file: File,
    quantities: Annotated[
        list[str] | None,
        typer.Option(
            "--quantity",
            help="Such as mean, quantile=0.9, survival=365 or layer=500:2000. By default the median and an interval.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Write every row to this .csv or .parquet file.")
    ] = None,
    level: Annotated[float | None, typer.Option(help="Of the intervals. By default the fit's.")] = None,
    side: Annotated[str, typer.Option(help="both, or lower or upper for a bound alone.")] = "both",
    rivals: Annotated[bool, typer.Option(help="Allow for the families that fitted nearly as well.")] = True,
    sheet: Sheet = None,
    read: Reading = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Predict for the rows of a file."""
    from app.cli.client import connect, show_notes
    from app.cli.tables import show_predictions

    if not url and not Path(model).is_file():
        raise typer.BadParameter(f"There is no model file {model!r}. Write one with `skewfit fit --save`.")
    if output and output.suffix not in (".csv", ".parquet"):
        raise typer.BadParameter("--output must end in .csv or .parquet.")
    asked = [_quantity(text) for text in quantities or ()]
    with connect(url, key) as client:
        path, text_columns = client.model_at(model)
        options = _reading(sheet, read) + [("text", name) for name in text_columns]
        body: dict[str, Any] = {"dataset_id": client.upload(file, options), "quantities": asked or None}
        body |= {"level": level, "side": side, "rivals": rivals}
        if output:
            accept = "application/vnd.apache.parquet" if output.suffix == ".parquet" else "text/csv"
            client.save(f"{path}/predict", output, json=body, headers={"Accept": accept})
        answer = client.send(
            "POST", f"{path}/predict", json=body, params={"limit": 1_000_000} if as_json else {}
        ).json()
        if as_json:
            typer.echo(json.dumps(answer))
            return
        if not output:
            show_predictions(answer)
        show_notes(answer["notes"])


def _quantity(text: str) -> dict[str, Any]:
    kind, _, value = text.partition("=")
    if not value:
        return {"kind": kind}
    if kind == "layer":
        return {"kind": kind} | dict(zip(("from", "to"), map(_value, value.split(":")), strict=False))
    point = _value(value)
    return {
        "kind": kind,
        {"quantile": "p", "tail_mean": "p", "interval": "level"}.get(kind, "at"): {"column": value}
        if isinstance(point, str)
        else point,
    }
