"""Fit and compare, from files."""

import json
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from app.cli.client import Client, connect
from app.cli.options import (
    MEDIA_TYPES,
    AsJson,
    File,
    Key,
    Reading,
    Sheet,
    Url,
    family_from,
    json_value,
    pairs,
    quantity,
    reading_options,
)
from skewfit.connection import log_notes
from skewfit.results import TABLE_FORMATS

commands = typer.Typer()


def _table_file(file: Path | None) -> Path | None:
    if file and file.suffix not in TABLE_FORMATS:
        raise typer.BadParameter(f"It must end in {', '.join(TABLE_FORMATS)}.")
    return file


Formula = Annotated[
    str, typer.Argument(help="In single quotes, so that backticks survive: 'cost ~ age + `home region`'.")
]
Event = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN[=VALUE]",
        help='Rows without this event are right-censored. Several values are a list: end=\'["a", "b"]\'.',
    ),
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
Form = Annotated[str | None, typer.Option(help="What the terms multiply: time, hazards or odds.")]
Cure = Annotated[str | None, typer.Option(metavar="TERMS", help="A share never fails, as in --cure '~ arm'.")]
Plots = Annotated[
    list[str] | None,
    typer.Option(
        "--plot", metavar="FILE[,OPTION=VALUE]", help="Write the plot of that name, as in survival.svg,column=arm."
    ),
]
PaperTable = Annotated[
    Path | None,
    typer.Option(dir_okay=False, callback=_table_file, help="Write a table for a paper: .csv, .xlsx, .md or .tex."),
]
Report = Annotated[Path | None, typer.Option(dir_okay=False, help="Write an HTML report here.")]
Save = Annotated[Path | None, typer.Option(dir_okay=False, help="Write the model here, for `skewfit predict`.")]


def _request(
    formula: str, event: str | None, rounded: float | None, fields: list[str] | None, **others: Any
) -> dict[str, Any]:
    if event and rounded:
        raise typer.BadParameter("Give --event or --rounded, not both.")
    request: dict[str, Any] = {"formula": formula} | {name: own for name, own in others.items() if own}
    if event:
        column, _, value = event.partition("=")
        request["censoring"] = {"type": "right", "event": column, "event_value": json_value(value) if value else None}
    if rounded is not None:
        request["censoring"] = {"type": "rounded", "unit": rounded}
    return request | {name: json_value(text) for name, text in pairs(fields)}


def _plots(plots: list[str] | None) -> list[tuple[Path, list[tuple[str, str]]]]:
    return [(Path(name), pairs(options)) for name, *options in (text.split(",") for text in plots or ())]


def _effects(contrasts: list[str] | None, averaged: str | None) -> dict[str, Any]:
    each = [
        {"column": column} | dict(zip(("from", "to"), map(json_value, text.split(":")), strict=False))
        for column, text in pairs(contrasts)
    ]
    return {"contrasts": each, "quantity": averaged and quantity(averaged)}


def _write(
    client: Client,
    path: str,
    fit_id: str,
    save: Path | None,
    report: Path | None,
    table: Path | None,
    plots: list[tuple[Path, list[tuple[str, str]]]],
) -> None:
    if save:
        client.save(f"/v1/fits/{fit_id}/export", save)
    if report:
        client.save(f"{path}/report", report)
    if table:
        client.save(f"{path}/table", table, params={"format": TABLE_FORMATS[table.suffix]})
    for plot, query in plots:
        client.save(f"{path}/plots/{quote(plot.name)}", plot, params=query)


def _fit_groups(client: Client, request: dict[str, Any], table: Path | None, as_json: bool, url: str | None) -> None:
    from app.cli.tables import say, show_batch

    job = client.run("/v1/batches", request)
    path, query = f"/v1/batches/{job['id']}", {"limit": 1_000_000}
    tables = {
        name: client.request("GET", f"{path}/{name}", params=query).json()["columns"]
        for name in ("groups", "coefficients")
    }
    if as_json:
        typer.echo(json.dumps(job | tables))
    else:
        show_batch(job, **tables)
        log_notes(job["result"]["notes"])
        if url:
            say(f"The batch's id is {job['id']}.")
    if table:
        client.save(f"{path}/coefficients", table, headers={"Accept": MEDIA_TYPES[table.suffix]})


@commands.command()
def fit(
    file: File,
    formula: Formula,
    family: Annotated[
        str | None,
        typer.Option(
            help=(
                "A name, or a definition as JSON or a .json file. By default the best by AIC of those that suit the "
                "response."
            )
        ),
    ] = None,
    zero: Annotated[
        str | None, typer.Option(metavar="TERMS", help="Give zeros their own odds, as in --zero '~ age'.")
    ] = None,
    event: Event = None,
    rounded: Rounded = None,
    form: Form = None,
    cure: Cure = None,
    threshold: Annotated[bool, typer.Option("--threshold", help="Nothing fails before some time.")] = False,
    fixed: Annotated[list[str] | None, typer.Option(metavar="SHAPE=VALUE", help="A shape that is known.")] = None,
    contrasts: Annotated[
        list[str] | None, typer.Option("--contrast", metavar="COLUMN=FROM:TO", help="Compare two values of a column.")
    ] = None,
    averaged: Annotated[
        str | None, typer.Option("--quantity", help="What --contrast compares, such as restricted_mean=10.")
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Fit each group of rows. --table gets the coefficients.")
    ] = None,
    fields: Fields = None,
    sheet: Sheet = None,
    read: Reading = None,
    report: Report = None,
    plots: Plots = None,
    table: PaperTable = None,
    save: Save = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Fit one model, and say what its effects mean."""
    from app.cli.tables import say, show_fit

    known = {name: json_value(text) for name, text in pairs(fixed)}
    request = _request(
        formula, event, rounded, fields, zero=zero, form=form, cure=cure, threshold=threshold, fixed=known
    )
    options, drawn, effects = reading_options(sheet, read), _plots(plots), _effects(contrasts, averaged)
    if by and (not family or report or plots or save or contrasts or (table and table.suffix not in MEDIA_TYPES)):
        raise typer.BadParameter(
            "--by needs --family. It takes no --report, --plot, --save or --contrast, and its --table is .csv or .xlsx."
        )
    with connect(url, key) as client:
        request |= {"dataset_id": client.dataset_id(file, options)}
        if by and family:
            _fit_groups(client, request | {"family": family_from(family), "by": by}, table, as_json, url)
            return
        if family is None:
            ranked = client.run("/v1/comparisons", request)["result"]
            job = client.request("GET", f"/v1/fits/{ranked['recommended']}").json()
            chosen = job["spec"]["family"] + " with zero" * bool(job["spec"].get("zero"))
            typer.echo(
                f"Chose {chosen}. `skewfit compare` shows how the others rank.",
                err=True,
            )
            log_notes([note for note in ranked["notes"] if note["code"] in ("tie", "best_has_no_mean")])
        else:
            job = client.run("/v1/fits", request | {"family": family_from(family)})
        path = f"/v1/fits/{job['id']}"
        if as_json:
            found = {"effects": client.request("POST", f"{path}/effects", json=effects).json()} if contrasts else {}
            typer.echo(json.dumps(job | found, indent=2))
        else:
            show_fit(job, found := client.request("POST", f"{path}/effects", json=effects).json())
            log_notes(job["result"]["notes"] + found["notes"])
            if url:
                say(f"The fit's id is {job['id']}.")
        _write(client, path, job["id"], save, report, table, drawn)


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
    form: Form = None,
    cure: Cure = None,
    fields: Fields = None,
    sheet: Sheet = None,
    read: Reading = None,
    report: Report = None,
    plots: Plots = None,
    table: PaperTable = None,
    save: Save = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Rank many families on the same rows. --save writes the recommended one."""
    from app.cli.tables import show_ranking

    request = {
        "families": families and list(map(family_from, families)),
        "criterion": criterion,
        "folds": folds,
    } | _request(formula, event, rounded, fields, form=form, cure=cure)
    options, drawn = reading_options(sheet, read), _plots(plots)
    with connect(url, key) as client:
        job = client.run("/v1/comparisons", request | {"dataset_id": client.dataset_id(file, options)})
        if as_json:
            typer.echo(json.dumps(job, indent=2))
        else:
            show_ranking(job["result"])
            log_notes(job["result"]["notes"])
        _write(client, f"/v1/comparisons/{job['id']}", job["result"]["recommended"], save, report, table, drawn)


@commands.command("families")
def list_families(
    name: Annotated[str | None, typer.Argument(help="Describe this one: a name, or a definition.")] = None,
) -> None:
    """List the families, or describe one."""
    from app.cli.tables import show_families

    show_families(family_from(name) if name else None)
