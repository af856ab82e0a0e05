"""The rows that deserve a look, as the user's file has them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from app.figures import figure
from app.pictures.subjects import FitSubject
from app.reports.checks import FEWEST_EVENTS
from models.core.days import day
from models.core.table import Categorical, Column
from models.inference.fitted import Fitted
from models.inference.information import events

ROWS_SHOWN = 10
_COVARIATES_SHOWN, _LABELS_TRIED = 4, 3
_CHANCE = 0.025
"""That a true model has any row so far out, on each side."""


class UnusualRow(NamedTuple):
    row: int
    about: str
    """Its label and its covariates."""
    recorded: str
    median: float
    why: str


def unusual_rows(subject: FitSubject, results: Mapping[str, Any]) -> tuple[list[UnusualRow], int]:
    """The first few, and how many there are: the influential ones, then those far from their prediction."""
    residuals, fitted, reasons = subject.residuals, subject.fitted, dict[int, list[str]]()
    if "influence" in results and events(fitted.likelihood.observations) >= FEWEST_EVENTS:
        cook = np.nan_to_num(subject.columns("influence")["generalized_cook"], nan=np.inf)
        for index in np.argsort(-cook, kind="stable")[: np.count_nonzero(cook > results["influence"]["threshold"])]:
            reasons[index] = ["moves the estimates"]
    scores = np.where(residuals["censored"], 0, residuals["quantile"])
    is_far = np.abs(scores) > -ndtri(_CHANCE / fitted.problem.n)
    for index in np.argsort(-np.abs(scores))[: is_far.sum()]:
        reasons.setdefault(index, []).append(f"unusually {'high' if scores[index] > 0 else 'low'}")
    shown, rows = list(reasons)[:ROWS_SHOWN], residuals["row"]
    about = _descriptions(subject, rows[shown] - 1) if shown else []
    return [
        UnusualRow(int(rows[k]), words, _recorded(fitted, k), residuals["median"][k], " and ".join(reasons[k]))
        for k, words in zip(shown, about, strict=True)
    ], len(reasons)


def _recorded(fitted: Fitted, index: int) -> str:
    lower, upper = (float(np.exp(end[0, index])) for end in fitted.likelihood.observations.ends)
    if not np.isnan(
        value := fitted.likelihood.observations.take(slice(index, index + 1)).recorded(fitted.problem.family).item()
    ):
        return figure(value, 6)
    if fitted.problem.family.is_count:
        return (
            f"{lower + 0.5:,.0f} or more" if np.isinf(upper) else f"{np.floor(lower + 0.75):,.0f} to {upper - 0.5:,.0f}"
        )
    if np.isinf(upper) or not lower:
        return f"over {figure(lower, 6)}" if lower else f"at most {figure(upper, 6)}"
    return f"{figure(lower, 6)} to {figure(upper, 6)}"


def _descriptions(subject: FitSubject, positions: Any) -> list[str]:
    dataset, inputs = subject.loader.dataset_of(subject.fit_id), subject.fitted.model.inputs[:_COVARIATES_SHOWN]
    tried = [name for name, kind in dataset.types.items() if kind in ("text", "date") and name not in inputs]
    table = subject.loader.table(dataset, [*tried[:_LABELS_TRIED], *inputs])
    labels = [name for name in tried[:_LABELS_TRIED] if _is_a_label(table[name])][:1]

    def cell(name: str, position: int) -> str:
        if isinstance(column := table[name], Categorical):
            return column.levels[column.codes[position]][:60] if column.codes[position] >= 0 else "–"
        value = float(column[position])
        return day(value) if dataset.types[name] == "date" and np.isfinite(value) else figure(value, 6)

    return [
        ", ".join([*(cell(name, k) for name in labels), *(f"{name} {cell(name, k)}" for name in inputs)])
        for k in positions
    ]


def _is_a_label(column: Column) -> bool:
    """Whether most rows have a value of their own."""
    return 2 * len(column.levels if isinstance(column, Categorical) else np.unique(column)) > len(column)
