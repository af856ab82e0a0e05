"""New rows under a model, and the quantities that are predicted for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from models.core.arrays import BLOCK, Array, blocks
from models.core.lazy import lazy
from models.core.table import Table
from models.inference.model import Model
from models.numerics.jets import Jet, constants, variables
from models.numerics.predictor import LinearPredictors
from models.optimise.maximum import is_runaway
from models.prediction.quantities import Distribution, Quantity, log_point, point_columns

_BLOCK_CELLS = 200 * BLOCK
"""Rows times coefficients, so that a wide model's derivatives stay a few megabytes."""


_QUADRATURES = ("mean", "variance", "restricted_mean")


@dataclass(frozen=True)
class Rows(LinearPredictors):
    """A model's designs on some complete rows."""

    model: Model
    table: Table

    @lazy
    def fitted(self) -> list[Array]:
        return self.predictors(self.model.estimate[None])


def row_blocks(model: Model, table: Table, size: int = BLOCK) -> Iterator[tuple[slice, Rows]]:
    columns = [plan.columns(table) for plan in model.plans]
    offsets = [plan.offset(table) for plan in model.plans]
    for rows in blocks(len(table), max(1, min(size, _BLOCK_CELLS // len(model.coefficients)))):
        designs = tuple(part.take(rows) for part in columns)
        own_offsets = tuple(None if offset is None else offset[rows] for offset in offsets)
        yield (
            rows,
            Rows(designs, own_offsets, model, table if rows.stop - rows.start == len(table) else table.take(rows)),
        )


def needed_columns(model: Model, quantities: Sequence[Quantity]) -> list[str]:
    return list(dict.fromkeys([*model.inputs, *(name for q in quantities for name in point_columns(q))]))


def block_size(model: Model, quantities: Sequence[Quantity]) -> int:
    nodes = 64 if any(quantity.kind in _QUADRATURES for quantity in quantities) else 1
    return max(1, BLOCK // nodes // max(1, len(model.draws) // 16))


@dataclass(frozen=True)
class RowQuantity:
    """One quantity for each of some rows, as estimands on its working scale."""

    rows: Rows
    quantity: Quantity

    def at(self, predictors: Sequence[Jet]) -> Jet:
        at, given = (log_point(vars(self.quantity).get(name), self.rows.table) for name in ("at", "given"))
        return Distribution(self.rows.model.family, predictors, given).working(self.quantity, at)

    def _filled(self, values: Array, points: int) -> Array:
        return np.broadcast_to(values, (points, len(self.rows.table)))

    def values(self, points: Array) -> Array:
        return self._filled(self.at(constants(self.rows.predictors(points))).value, len(points))

    def slopes(self, point: Array, directions: Array) -> tuple[Array, Array]:
        model, own = self.rows.model, self.at(variables(self.rows.predictors(point[None])))
        slopes = self.rows.along(own.first, directions)
        if model.at_boundary:  # At a shape's limit the slope vanishes, though the dependence does not.
            runs_away = is_runaway(model.covariance_factor, model.runaway_factor)
            if any(i and runs_away[model.spans[i]].any() for i in own.first):
                slopes[:] = np.nan
        return self._filled(own.value, 1)[0], slopes
