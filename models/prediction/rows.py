"""New rows under a model, and the quantities that are predicted for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from models.core.arrays import BLOCK, Array, Integers, blocks
from models.core.lazy import lazy
from models.core.table import Table
from models.distributions.family import Family
from models.inference.model import Model
from models.numerics.jets import Jet, constants, variables
from models.numerics.newton import Evaluation
from models.numerics.predictor import LinearPredictors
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

    rows: LinearPredictors
    family: Family
    quantity: Quantity
    log_at: Array | None
    log_given: Array | None
    """Each is [1, row], or [1, 1] for all the rows, on y's own axis."""

    @classmethod
    def of(cls, rows: Rows, quantity: Quantity) -> "RowQuantity":
        fields = vars(quantity)
        at, given = log_point(fields.get("at"), rows.table), log_point(fields.get("given"), rows.table)
        if at is not None and given is not None and fields["remaining"]:
            at = np.logaddexp(at, given)
        return cls(rows, rows.model.family, quantity, at, given)

    def at(self, predictors: Sequence[Jet]) -> Jet:
        return Distribution(self.family, predictors, self.log_given).working(self.quantity, self.log_at)

    def values(self, points: Array) -> Array:
        return np.broadcast_to(self.at(constants(self.rows.predictors(points))).value, (len(points), self.rows.count))

    def near(self, point: Array) -> "RowJets":
        return RowJets(self.rows, self.at(variables(self.rows.predictors(point[None]))))

    def each(self, points: Array, which: Integers) -> Evaluation:
        rows = self.rows.some(which)
        at, given = (own if own is None or own.size == 1 else own[:, which] for own in (self.log_at, self.log_given))
        moves = zip(rows.paired(points.T), rows.offsets, strict=True)
        predictors = variables(own[None] + (0 if offset is None else offset) for own, offset in moves)
        jet = replace(self, log_at=at, log_given=given).at(predictors)
        columns, spans = [design.matrix().T for design in rows.designs], rows.spans
        hessian = np.zeros((len(which), rows.width, rows.width))
        for (i, j), curvature in jet.second.items():
            hessian[:, spans[i], spans[j]] = (
                np.reshape(curvature, (-1, 1, 1)) * columns[i][:, :, None] * columns[j][:, None]
            )
            hessian[:, spans[j], spans[i]] = hessian[:, spans[i], spans[j]].mT
        return Evaluation(RowJets(rows, jet).values.copy(), rows.by_coefficient(jet.first).T, -hessian)


@dataclass(frozen=True)
class RowJets:
    """A quantity for each row, with its derivatives in that row's predictors."""

    rows: LinearPredictors
    jet: Jet

    @property
    def values(self) -> Array:
        value = self.jet.value
        return value[0] if value.shape == (1, self.rows.count) else np.full(self.rows.count, value.item())

    def slopes(self, directions: Array) -> Array:
        return self.rows.along(self.jet.first, directions)

    def curvatures(self, directions: Array) -> Array:
        moves, total = self.rows.paired(directions), np.zeros((1, self.rows.count))
        for (i, j), curvature in self.jet.second.items():
            total += (1 if i == j else 2) * curvature * moves[i] * moves[j]
        return np.asarray(total[0])
