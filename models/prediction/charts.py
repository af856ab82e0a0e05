"""What the pictures of smooth terms and of centiles show."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from models.core.arrays import Array
from models.core.records import listing, not_applicable
from models.core.table import Categorical, Table
from models.formula.functions import evaluate
from models.formula.plan import Curve
from models.formula.smooths import smooth_columns
from models.formula.syntax import columns_in, operands
from models.inference.estimands import LinearForms
from models.inference.model import Model
from models.inference.uncertainty import tails
from models.prediction.population import extended
from models.prediction.quantities import Quantile
from models.prediction.rows import RowQuantity, row_blocks

CENTILES = (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97)
_CURVE_POINTS, _SURFACE_POINTS = 200, 30


class Band(NamedTuple):
    parameter: int
    curve: Curve
    seen: list[Array]
    """Each variable in the rows."""
    grid: Sequence[Array]
    values: Array
    """The estimate and its two ends, on the link, at each point of the grid."""


def bands(model: Model, table: Table) -> Iterator[Band]:
    """Each has the error of its parameter's level too, or a straight one's would pinch to nothing (Marra and Wood)."""
    for k, (plan, span) in enumerate(zip(model.plans, model.spans, strict=True)):
        for curve in plan.curves:
            seen, count = [evaluate(node, table) for node in operands(curve.call)], _CURVE_POINTS
            if "period" in curve.options:
                seen, grid = [seen[0] % curve.options["period"]], [np.linspace(0, curve.options["period"], count)]
            else:
                count = count if len(seen) == 1 else _SURFACE_POINTS
                grid = list(np.meshgrid(*(np.linspace(*ends, count) for ends in curve.variable.ranges)))
            forms = np.zeros((grid[0].size, len(model.coefficients)))
            forms[:, span] = plan.columns(table).take(slice(None)).sums(np.full((1, len(table)), 1 / len(table)))
            forms[:, span.start + curve.columns] = 0
            level = forms[0] @ model.estimate
            forms[:, span.start + curve.columns] = smooth_columns([x.ravel() for x in grid], curve.variable.learned).T
            own = LinearForms(forms, level)
            values = np.vstack(
                [own.values(model.estimate[None]), model.stored_uncertainty.quantiles(own, tails(model.spec.level))]
            )
            yield Band(k, curve, seen, grid, values.reshape(3, *grid[0].shape))


class Centiles(NamedTuple):
    column: str
    grid: Array
    values: Array
    """[centile, point]."""
    held: list[str]
    """The other columns, which are at their median or commonest level."""


def numeric_inputs(model: Model, table: Table) -> list[str]:
    """Those of smooth terms first."""
    coded = {
        name
        for plan in model.plans
        for v in plan.variables
        if v.levels and not v.is_made_factor
        for name in columns_in(v.expression)
    }
    smooth = [name for plan in model.plans for curve in plan.curves for name in columns_in(curve.call)]
    return [
        name
        for name in dict.fromkeys([*smooth, *model.inputs])
        if name not in coded and not isinstance(table[name], Categorical)
    ]


def rows_along(model: Model, table: Table, column: str | None, reach: float | None = None) -> tuple[str, Table]:
    """New rows across a column's range, and on to `reach`. The others are at their median or commonest level."""
    numeric = numeric_inputs(model, table)
    column = column or next(iter(numeric), "")
    if column not in numeric:
        raise not_applicable(
            f"This plot is drawn along a `column` of numbers that the model uses. It has {listing(numeric) or 'none'}."
        )
    held = [
        name
        for name in (*model.inputs, *[model.divisor] * model.family.is_count)
        if isinstance(name, str) and name != column
    ]
    typical = {name: table[name][np.full(_CURVE_POINTS, _typical_row(table, name))] for name in held}
    seen = np.append(table.numbers(column), [] if reach is None else [reach])
    return column, Table.of(typical | {column: np.linspace(seen.min(), seen.max(), _CURVE_POINTS)})


def centiles(model: Model, table: Table, column: str | None) -> Centiles:
    """Random effects are those of the population."""
    column, rows = rows_along(model, table, column)
    grid, held = rows.numbers(column), [name for name in rows.columns if name != column]
    own = extended(model, rows)
    quantities = [RowQuantity.of(next(row_blocks(own, rows))[1], Quantile(kind="quantile", p=p)) for p in CENTILES]
    return Centiles(column, grid, np.vstack([each.shown(each.values(own.estimate[None])) for each in quantities]), held)


def _typical_row(table: Table, name: str) -> int:
    if isinstance(column := table[name], Categorical):
        return int(np.argmax(column.codes == np.bincount(column.codes).argmax()))
    return int(np.argsort(column)[len(column) // 2])
