"""Results as tables for a terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from app.cli.setup import printable
from app.figures import figure

_MOST_ROWS = 50


def say(words: str, style: str = "") -> None:
    Console().print(Text(printable(words), style), soft_wrap=True)


def _table(heads: Sequence[str], lines: Iterable[Sequence[str]], words: Sequence[int]) -> None:
    """`words` are the columns that hold text. A Text is never read as markup."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, head in enumerate(heads):
        table.add_column(Text(printable(head)), justify="left" if index in words else "right", overflow="fold")
    for line in lines:
        table.add_row(*(Text(printable(cell)) for cell in line))
    console = Console()
    (console if console.is_terminal else Console(width=200)).print(table)


def show_fit(job: dict[str, Any], readings: Iterable[str]) -> None:
    spec, result = job["spec"], job["result"]
    criteria = result["criteria"] or result["plug_in_criteria"]
    say(f"{spec['formula']}  ({spec['family']}, {spec['estimator']['method']})", "bold")
    say(
        f"{result['n']:,} rows, {result['outcome']}. Log-likelihood "
        f"{figure(result['loglik'], 6)}, AIC {figure(criteria['aic'], 6)}."
    )
    lines = (
        [
            line["parameter"],
            line["term"],
            *(figure(line[name]) for name in ("estimate", "se", "lower", "upper")),
            figure(line["p_value"], 2),
        ]
        for line in result["coefficients"]
    )
    _table(["parameter", "term", "estimate", "se", "lower", "upper", "p"], lines, words=(0, 1))
    for reading in list(dict.fromkeys(readings))[:_MOST_ROWS]:
        say(reading)


def show_ranking(result: dict[str, Any]) -> None:
    criterion = result["criterion"]
    say(f"{len(result['ranking'])} models on {result['n']:,} rows, best first by {criterion}", "bold")
    lines = (
        [
            str(line["rank"]),
            line["family"] + " (at a limit)" * (line["outcome"] == "boundary"),
            figure(line.get(criterion) or (line["criteria"] or line["plug_in_criteria"]).get(criterion), 6),
            figure(line["delta"], 3),
            f"{line['weight'] or 0:.0%}",
            *(figure(line[name], 3) for name in ("ks", "a_star")),
        ]
        for line in result["ranking"]
    )
    _table(["", "family", criterion, "behind", "weight", "KS", "A*"], lines, words=(1,))
    for line in result["failed"]:
        say(f"{line['family']} failed: {line['error']['detail']}")


def show_predictions(answer: dict[str, Any]) -> None:
    heads, columns = ["row"], []
    for entry in answer["predictions"]:
        name = " ".join(
            str(entry[key]["column"] if isinstance(entry[key], dict) else entry[key])
            for key in ("kind", "p", "at")
            if key in entry
        )
        ends = (
            {"new: lower": "lower", "new: upper": "upper"}
            if name == "interval"
            else {name: "estimate", "lower": "lower", "upper": "upper"}
        )
        heads += ends
        columns += [entry[end] for end in ends.values()]
    lines = (
        [str(row), *map(figure, values)]
        for row, values in enumerate(zip(*columns, strict=True), 1)
        if row <= _MOST_ROWS
    )
    _table(heads, lines, words=())
    if answer["total"] > _MOST_ROWS:
        say(f"The first {_MOST_ROWS} of {answer['total']:,} rows. Write them all with --output FILE.csv.")
