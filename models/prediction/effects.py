"""Predictions averaged over a table with one column set to a value: curves and contrasts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field

from models.core.arrays import BLOCK, Array, quietly, spaced_rows
from models.core.records import Note, Number, Record, Refusal, Request, listing, not_applicable, quoted
from models.core.table import Categorical, Column, Table, level_name, matching_level
from models.formula.syntax import columns_in
from models.inference.model import Model
from models.inference.results import Estimated
from models.inference.uncertainty import tails
from models.numerics.jets import Jet, constants, variables
from models.numerics.special import log
from models.prediction.quantities import Quantity, Summary, natural, natural_slope
from models.prediction.ratios import Ratio
from models.prediction.rows import RowQuantity, block_size, needed_columns, row_blocks

Value = bool | float | str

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
    quantity: Quantity = Field(default_factory=lambda: Summary(kind="median"))
    """What the curve and the contrasts average."""


class EffectCurve(Record):
    column: str
    values: list[Value]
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


@dataclass(frozen=True)
class _Average:
    """A quantity averaged over rows, on its own scale: one estimand."""

    parts: list[tuple[RowQuantity, Array]]
    """Blocks of rows, each with its rows' shares of the weight."""

    @classmethod
    def of(cls, model: Model, table: Table, case_weights: Array, quantity: Quantity) -> "_Average":
        shares, blocks = case_weights / case_weights.sum(), row_blocks(model, table, block_size(model, [quantity]))
        return cls([(RowQuantity(rows, quantity), shares[span]) for span, rows in blocks])

    def values(self, points: Array) -> Array:
        sums = [natural(own.quantity.kind, own.values(points)) @ shares for own, shares in self.parts]
        return np.asarray(np.sum(sums, axis=0))

    def slopes(self, point: Array, directions: Array) -> tuple[Array, Array]:
        value, total = np.zeros(()), np.zeros(directions.shape[1])
        for own, shares in self.parts:
            working, slopes = own.slopes(point, directions)
            value = value + natural(own.quantity.kind, working) @ shares
            total += slopes @ (natural_slope(own.quantity.kind, working) * shares)
        return value, total


@dataclass(frozen=True)
class _Combined:
    """One estimand that is a function of some averages."""

    averages: Sequence[_Average]
    function: Callable[..., Jet]

    def values(self, points: Array) -> Array:
        return self.function(*constants(each.values(points) for each in self.averages)).value[:, None]

    def slopes(self, point: Array, directions: Array) -> tuple[Array, Array]:
        values, slopes = zip(*(each.slopes(point, directions) for each in self.averages), strict=True)
        found = self.function(*variables(values))
        return found.value[None], np.sum([slopes[k] * by for k, by in found.first.items()], axis=0)[:, None]

    def estimated(self, model: Model, *, is_log: bool) -> Estimated:
        value, se = self.values(model.estimate[None]).item(), model.uncertainty.standard_errors(self).item()
        ends = model.uncertainty.quantiles(self, tails(model.spec.level))[:, 0]
        estimate, lower, upper = (np.exp if is_log else np.positive)([value, *ends])
        return Estimated(estimate=estimate, se=se * (estimate if is_log else 1), lower=lower, upper=upper)


def _set_to(table: Table, name: str, value: Value) -> Table:
    column: Column = table[name]
    if isinstance(column, Categorical):
        level = matching_level(value, column.levels) or level_name(value)
        levels = column.levels if level in column.levels else (level,)
        return table.with_column(name, Categorical(np.full(len(table), levels.index(level)), levels))
    if isinstance(value, str):
        raise Refusal("invalid_value", f"{quoted(name)} holds numbers, and cannot be set to {quoted(value)}.")
    return table.with_column(name, np.full(len(table), float(value)))


def _default_values(model: Model, table: Table, name: str) -> list[Value]:
    column = table[name]
    if isinstance(column, Categorical):
        return [column.levels[code] for code in np.unique(column.codes)[:200]]
    is_coded = any(v.levels and name in columns_in(v.expression) for plan in model.plans for v in plan.variables)
    distinct = np.unique(column)
    values: list[Value] = (
        distinct[:200] if is_coded or len(distinct) <= 10 else np.linspace(distinct[0], distinct[-1], 25)
    ).tolist()
    return values


@quietly()
def averaged_effects(
    model: Model, table: Table, case_weights: Array, spec: EffectsSpec
) -> tuple[EffectCurve | None, list[ContrastResult], list[Note]]:
    """`table` holds complete rows, and `mass` their weights."""
    if spec.quantity.kind == "interval":
        raise not_applicable("The interval for a new observation cannot be averaged. Ask for a quantile.")
    for name in (each.column for each in (spec.along, *spec.contrasts) if each):
        if name not in needed_columns(model, [spec.quantity]):
            raise Refusal(
                "unknown_column", f"The model does not use {quoted(name)}. It uses {listing(model.inputs, 20)}."
            )
    notes: dict[object, Note] = {}

    def at(name: str, value: Value, most_rows: int) -> _Average:
        most_rows = max(200, most_rows * block_size(model, [spec.quantity]) // BLOCK)
        if len(table) > most_rows:
            notes[most_rows] = Note(
                code="subsample", message=f"An average is over {most_rows:,} rows from all over the table."
            )
        rows = spaced_rows(len(table), most_rows)
        changed = _set_to(table.take(rows), name, value)
        for note in (note for plan in model.plans for note in plan.notes_beyond_range(changed)):
            notes[note.message] = Note(code=note.code, message=note.message)
        return _Average.of(model, changed, case_weights[rows], spec.quantity)

    curve, contrasts = None, []
    if along := spec.along:
        values = along.values or _default_values(model, table, along.column)
        points = [
            _Combined([at(along.column, value, _CURVE_ROWS)], log).estimated(model, is_log=True) for value in values
        ]
        ends = {end: np.array([getattr(point, end) for point in points]) for end in ("estimate", "lower", "upper")}
        most = 1 if spec.quantity.kind in ("cdf", "survival") else np.inf
        curve = EffectCurve(
            column=along.column, values=values, **{end: np.minimum(line, most).tolist() for end, line in ends.items()}
        )
    for contrast in spec.contrasts:
        both = [at(contrast.column, value, _CONTRAST_ROWS) for value in (contrast.start, contrast.to)]
        difference = _Combined(both, lambda start, to: to - start).estimated(model, is_log=False)
        ratio = _Combined(both, lambda start, to: log(to) - log(start)).estimated(model, is_log=True)
        contrasts.append(ContrastResult(**contrast.model_dump(), difference=difference, ratio=ratio))
    figures = [
        *(curve.upper if curve else ()),
        *(end.upper for each in contrasts for end in (each.difference, each.ratio)),
    ]
    if not np.isfinite(np.array(figures, dtype=float)).all():
        notes[0] = Note(
            code="not_finite",
            message="A null is a ratio or a moment that does not exist, or rests on a coefficient that runs away.",
        )
    return curve, contrasts, list(notes.values())
