"""Fit each group, and keep what its own fit would report."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from models.batches.groups import Groups
from models.batches.stacking import stacked_fits
from models.core.arrays import Array, Integers, quietly
from models.core.progress import Progress
from models.core.records import Note, Record, Refusal, listing, not_applicable, quoted, row_notes
from models.core.specification import FitSpec, Limits
from models.core.table import require_columns
from models.estimators.fit import fit
from models.inference.model import Model
from models.likelihood.formulas import Formulas, read_formulas
from models.likelihood.problem import prepare

FIGURES = ("estimate", "se", "p_value", "lower", "upper")
_LEFT_OUT_NOTES = ("rows_dropped", "censored_cells", "no_information", "integer_as_number", "serial_correlation")
"""They speak of the table as a whole; or, in thousands of groups, they would mostly be false alarms."""
_ROWS_IN_A_FIT = 50
"""What any fit costs, however few its rows."""


class BatchSpec(FitSpec):
    by: Annotated[list[str], Field(min_length=1, max_length=10)]
    """The columns whose values make a group."""


class BatchResult(Record):
    groups: int
    converged: int
    boundary: int
    failed: int
    notes: list[Note]


class GroupFit(NamedTuple):
    group: int
    outcome: str
    n: int | None = None
    loglik: float | None = None
    aic: float | None = None
    notes: str | None = None
    error_code: str | None = None
    error: str | None = None
    labels: Sequence[tuple[str, str]] = ()
    figures: Array = np.empty((0, len(FIGURES)))
    """[coefficient, figure]."""
    model: Model | None = None
    """None for a group that was stacked. It is quick to fit again."""


def batch_formulas(spec: FitSpec, by: Sequence[str], names: Sequence[str], limits: Limits) -> Formulas:
    """A dot stands for the columns other than `by`."""
    require_columns(by, names)
    if len(set(by)) < len(by):
        raise not_applicable("`by` names a column twice.")
    try:
        return read_formulas(spec, [name for name in names if name not in by], limits)
    except Refusal:
        used = set(read_formulas(spec, names, limits).columns) & set(by)
        if not used:
            raise
        raise not_applicable(
            f"{quoted(min(used))} is in `by`, so it is the same throughout a group. Take it out of the model."
        ) from None


def share_of(groups: Groups, number: int, count: int) -> Integers:
    """One of `count` shares of about equal work. Groups of one size stay together, to be stacked."""
    order = np.argsort(groups.sizes, kind="stable")
    work = groups.sizes[order] + _ROWS_IN_A_FIT
    return np.extract((np.cumsum(work) - work // 2) * count // max(work.sum(), 1) == number, order)


@quietly()
def fit_groups(
    formulas: Formulas, groups: Groups, some: Integers, limits: Limits, progress: Progress
) -> list[GroupFit]:
    found: dict[int, GroupFit] = {}
    for stack in stacked_fits(formulas, groups, some, limits):
        aics = 2 * len(stack.labels) - 2 * stack.logliks
        for group, loglik, aic, figures in zip(
            stack.groups.tolist(), stack.logliks.tolist(), aics.tolist(), stack.figures, strict=True
        ):
            found[group] = GroupFit(group, "converged", stack.n, loglik, aic, labels=stack.labels, figures=figures)
        progress(len(found) / len(some))
    for group in some.tolist():
        if group not in found:
            found[group] = own_fit(formulas, groups, group, limits)
            progress(len(found) / len(some))
    return list(found.values())


def own_fit(formulas: Formulas, groups: Groups, group: int, limits: Limits) -> GroupFit:
    try:
        done = fit(prepare(formulas, groups.rows_of(np.array([group])), limits))
    except Refusal as refusal:
        return GroupFit(group, "failed", error_code=refusal.code, error=refusal.detail)
    result = done.result
    return GroupFit(
        group,
        result.outcome,
        result.n,
        result.loglik,
        result.criteria.aic if result.criteria else None,
        " ".join(note.message for note in result.notes if note.code not in _LEFT_OUT_NOTES) or None,
        labels=done.model.labels,
        figures=np.array([[getattr(line, name) for name in FIGURES] for line in result.coefficients], dtype=float),
        model=done.model,
    )


def summary(formulas: Formulas, groups: Groups, outcomes: Sequence[str]) -> BatchResult:
    table = groups.table
    lacks_group = table.incomplete(groups.by)
    if not len(groups):
        raise Refusal("too_few_rows", f"Every row lacks a value in {listing(groups.by)}, so there is no group.")
    notes = row_notes(
        "no_group", f"Rows with a missing value in {listing(groups.by)} are in no group.", table.rows[lacks_group]
    )
    with suppress(Refusal):  # An infinite value has failed its own group.
        dropped = table.incomplete(formulas.required) & ~lacks_group
        notes += row_notes("rows_dropped", "Rows with a missing value were dropped.", table.rows[dropped])
    counts = {name: outcomes.count(name) for name in ("converged", "boundary", "failed")}
    return BatchResult(groups=len(groups), notes=notes, **counts)
