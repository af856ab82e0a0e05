"""Predictions averaged over a table with one column set to a value: curves and contrasts."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field

from models.core.arrays import BLOCK, Array, quietly, spaced_rows
from models.core.days import day
from models.core.records import Note, Number, Record, Refusal, Request, listing, not_applicable, quoted
from models.core.table import Table
from models.inference.model import Model
from models.inference.neighbourhood import Neighbourhood
from models.inference.results import Estimated
from models.inference.signed_roots import approximation_notes
from models.numerics.special import log
from models.prediction.averages import Average, Combined
from models.prediction.population import extended
from models.prediction.quantities import Quantity, Summary, working_jet
from models.prediction.ratios import Ratio
from models.prediction.rows import QUANTILES, block_size, needed_columns
from models.prediction.settings import Value, default_values, set_to

_CURVE_ROWS, _CONTRAST_ROWS = 2_000, 200_000


class Along(Request):
    column: str
    values: Annotated[list[Value], Field(min_length=1, max_length=200)] | None = None
    """By default 25 values across its range, or its levels."""


class Contrast(Request):
    model_config = ConfigDict(serialize_by_alias=True)

    column: str
    start: Value = Field(alias="from")
    to: Value


class EffectsSpec(Request):
    along: Along | None = None
    """A curve along one covariate."""
    contrasts: Annotated[list[Contrast], Field(max_length=50)] = Field(default_factory=list)
    quantity: Quantity | None = None
    """What the curve and the contrasts average: by default the median, or for a family with zeros the mean."""

    def quantity_of(self, model: Model) -> Quantity:
        return self.quantity or Summary(kind="mean" if model.family.holds_zeros else "median")


class EffectCurve(Record):
    column: str
    values: list[Value]
    dates: list[str] | None = Field(default=None, exclude_if=lambda dates: dates is None)
    """For a column of dates, whose default `values` are days since 1970."""
    estimate: list[Number]
    lower: list[Number]
    upper: list[Number]


class ContrastResult(Contrast):
    difference: Estimated
    ratio: Estimated


class Effects(Record):
    ratios: list[Ratio]
    curve: EffectCurve | None
    contrasts: list[ContrastResult]
    notes: list[Note]


@quietly()
def averaged_effects(
    model: Model,
    table: Table,
    case_weights: Array,
    spec: EffectsSpec,
    neighbourhood: Callable[[], Neighbourhood] | None = None,
) -> tuple[EffectCurve | None, list[ContrastResult], list[Note]]:
    """`table` holds complete rows, and `case_weights` their weights."""
    if (quantity := spec.quantity_of(model)).kind == "interval":
        raise not_applicable("The interval for a new observation cannot be averaged. Ask for a quantile.")
    if model.family.holds_zeros and quantity.kind in QUANTILES:
        raise not_applicable(
            f"The {quantity.kind} of a family with zeros jumps, and has no average effect. Ask for the mean."
        )
    for name in (each.column for each in (spec.along, *spec.contrasts) if each):
        if name in model.group_columns:
            raise not_applicable(f"{quoted(name)} has random effects, which have a table and a plot of their own.")
        if name not in needed_columns(model, [quantity]):
            raise Refusal(
                "unknown_column", f"The model does not use {quoted(name)}. It uses {listing(model.inputs, 20)}."
            )
    notes: dict[object, Note] = {}
    model = extended(model, table, case_weights, for_means=quantity.kind == "mean")

    def at(name: str, value: Value, most_rows: int) -> Average:
        most_rows = max(200, most_rows * block_size(model, [quantity]) // BLOCK)
        if len(table) > most_rows:
            notes[most_rows] = Note(
                code="subsample", message=f"An average is over {most_rows:,} rows from all over the table."
            )
        rows = spaced_rows(len(table), most_rows)
        changed = set_to(table.take(rows), name, value)
        for note in (note for plan in model.plans for note in plan.notes_beyond_range(changed, model.dates)):
            notes[note.message] = Note(code=note.code, message=note.message)
        return Average.of(model, changed, case_weights[rows], quantity)

    curve, contrasts, uncertainty = None, [], model.uncertainty(neighbourhood)
    if along := spec.along:
        values = along.values or default_values(model, table, along.column)
        kind, averages = quantity.kind, (at(along.column, value, _CURVE_ROWS) for value in values)
        points = [Combined([each], partial(working_jet, kind)).estimated(model, uncertainty, kind) for each in averages]
        ends = {end: [getattr(point, end) for point in points] for end in ("estimate", "lower", "upper")}
        dates = (
            [day(set_to(table.take(slice(1)), along.column, own).numbers(along.column)[0]) for own in values]
            if along.column in table.dates
            else None
        )
        curve = EffectCurve(column=along.column, values=values, dates=dates, **ends)
    for contrast in spec.contrasts:
        both = [at(contrast.column, value, _CONTRAST_ROWS) for value in (contrast.start, contrast.to)]
        difference = Combined(both, lambda start, to: to - start).estimated(model, uncertainty, None)
        ratio = Combined(both, lambda start, to: log(to) - log(start)).estimated(model, uncertainty, "ratio")
        contrasts.append(ContrastResult(**contrast.model_dump(), difference=difference, ratio=ratio))
    figures = [
        *(curve.upper if curve else ()),
        *(end.upper for each in contrasts for end in (each.difference, each.ratio)),
    ]
    if not np.isfinite(np.array(figures, dtype=float)).all():
        notes[0] = Note(
            code="not_finite",
            message="A null is a ratio or a moment that does not exist, or an end that the data do not bound.",
        )
    return curve, contrasts, [*notes.values(), *approximation_notes(uncertainty)]
