"""Results as tables for a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from app.cli.flags import in_flags
from app.cli.setup import fail, printable
from app.figures import family_name, figure, model_names, p_figure, parameter_lines

_MOST_ROWS = 50
_ENDS = ("estimate", "lower", "upper")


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


def show_fit(job: dict[str, Any], effects: Mapping[str, Any]) -> None:
    spec, result = job["spec"], job["result"]
    criteria = result["criteria"] or result["plug_in_criteria"]
    say(f"{spec['formula']}  ({family_name(spec)}, {spec['estimator']['method']})", "bold")
    say(
        f"{result['n']:,} rows, {result['outcome']}. Log-likelihood "
        f"{figure(result['loglik'], 6)}, AIC {figure(criteria['aic'], 6)}."
    )
    lines = (
        [
            line["parameter"],
            line["term"],
            *(figure(line[name]) for name in ("estimate", "se", "lower", "upper")),
            p_figure(line["p_value"]),
        ]
        for line in parameter_lines(job, result["links"])
    )
    _table(["parameter", "term", "estimate", "se", "lower", "upper", "p"], lines, words=(0, 1))
    readings = [own["reading"] for own in (*result["smooths"], *effects["ratios"])]
    for reading in readings[:_MOST_ROWS]:
        say(reading)
    if len(readings) > _MOST_ROWS:
        say(f"These are the first {_MOST_ROWS} of {len(readings):,} effects.")
    if effects["contrasts"]:
        changes = (
            [f"{own['column']}: {own['to']} against {own['from']}", kind, *(figure(own[kind][end]) for end in _ENDS)]
            for own in effects["contrasts"]
            for kind in ("difference", "ratio")
        )
        _table(["contrast", "", *_ENDS], changes, words=(0, 1))


def show_batch(job: dict[str, Any], groups: dict[str, list[Any]], coefficients: dict[str, list[Any]]) -> None:
    spec, result, count = job["spec"], job["result"], len(job["spec"]["by"])
    say(f"{spec['formula']}  ({family_name(spec)}, {spec['estimator']['method']})", "bold")
    say(", ".join(f"{result[name]:,} {name}" for name in ("groups", "converged", "boundary", "failed")) + ".")
    lines = [
        [*map(str, line[: count + 2]), *(figure(own) for own in (*line[-5:-3], *line[-2:])), p_figure(line[-3])]
        for line in islice(zip(*coefficients.values(), strict=True), _MOST_ROWS)
    ]
    _table([*spec["by"], "parameter", "term", "estimate", "se", "lower", "upper", "p"], lines, range(count + 2))
    say("Each is on the scale of its parameter's link.")
    if (total := len(coefficients["term"])) > _MOST_ROWS:
        say(f"These are the first {_MOST_ROWS} of {total:,}. Write them all with --table FILE.csv.")
    keys = zip(*list(groups.values())[:count], strict=True)
    troubled = (
        (key, error or notes)
        for key, error, notes in zip(keys, groups["error"], groups["notes"], strict=True)
        if error or notes
    )
    for key, words in islice(troubled, _MOST_ROWS):
        say(f"{', '.join(map(str, key))}: {in_flags(words)}")


def show_total(answer: dict[str, Any]) -> None:
    lines = [
        [name, *(figure(answer[own]) for own in ("estimate", f"{prefix}lower", f"{prefix}upper"))]
        for name, prefix in (("as it will turn out", ""), ("its mean", "mean_"))
    ]
    _table([f"total of {answer['n']:,} units", *_ENDS], lines, words=(0,))


def show_ranking(result: dict[str, Any]) -> None:
    criterion, names = result["criterion"], model_names(result["ranking"] + result["failed"])
    say(f"{len(result['ranking'])} models on {result['n']:,} rows, best first by {criterion}", "bold")
    lines = (
        [
            str(line["rank"]),
            name + " (at a limit)" * (line["outcome"] == "boundary"),
            figure(line.get(criterion) or (line["criteria"] or line["plug_in_criteria"]).get(criterion), 6),
            figure(line["delta"], 3),
            f"{line['weight'] or 0:.0%}",
            *(figure(line[distance], 3) for distance in ("ks", "a_star")),
        ]
        for name, line in zip(names, result["ranking"], strict=False)
    )
    _table(["", "family", criterion, "behind", "weight", "KS", "A*"], lines, words=(1,))
    for name, line in zip(names[len(result["ranking"]) :], result["failed"], strict=True):
        say(f"{name} failed: {in_flags(line['error']['detail'])}")


def show_predictions(answer: dict[str, Any]) -> None:
    kept = answer.get("kept") or {}
    heads, columns = ["row", *kept], [["" if cell is None else str(cell) for cell in own] for own in kept.values()]
    for entry in answer["predictions"]:
        name = " ".join(
            str(entry[key]["column"] if isinstance(entry[key], dict) else entry[key])
            for key in ("kind", "cause", "p", "at", "from", "to")
            if key in entry
        )
        ends = (
            {"new: lower": "lower", "new: upper": "upper"}
            if name == "interval"
            else {name: "estimate", "lower": "lower", "upper": "upper"}
        )
        heads += ends
        columns += [list(map(figure, entry[end][:_MOST_ROWS])) for end in ends.values()]
    lines = ([str(row), *cells] for row, cells in enumerate(zip(*columns, strict=False), 1))
    _table(heads, lines, words=())
    if answer["total"] > _MOST_ROWS:
        say(f"The first {_MOST_ROWS} of {answer['total']:,} rows. Write them all with --output FILE.csv.")


def show_families(wanted: Any) -> None:
    """It needs no service."""
    from models.core.records import Refusal, validated
    from models.core.specification import Definition
    from models.distributions.catalogue import FAMILIES, family_named
    from models.distributions.generators import GENERATORS

    if wanted is None:
        plain = (own for own in FAMILIES.values() if not own.generator)
        _table(
            ["family", "shapes", "cdf, with z = y / scale"],
            ([own.name, ", ".join(own.shape_names), own.cdf] for own in plain),
            (0, 1, 2),
        )
        each = ([own.name, ", ".join(shape.name for shape in own.shapes), own.cdf] for own in GENERATORS)
        _table(["generator", "shapes", "cdf, from a baseline's G and S = 1 - G"], each, (0, 1, 2))
        say(f"GENERATOR_BASELINE is a family too, such as gamma_maxwell. There are {len(FAMILIES)} in all.")
        return
    try:
        family = family_named(wanted if isinstance(wanted, str) else validated(Definition, wanted))
    except Refusal as refusal:
        fail(refusal.detail)
    say(family.name, "bold")
    say(f"Its cdf is {family.cdf}, where z = y / scale. The scale is {family.scale_is}.")
    _table(
        ["parameter", "range", "link"],
        ([name, link.domain, link.name] for name, link in zip(family.parameters, family.links, strict=True)),
        (0, 1, 2),
    )
