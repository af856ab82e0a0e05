"""Quantities averaged over rows, and functions of those averages, as estimands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from models.core.arrays import BLOCK, Array, Integers
from models.core.table import Table
from models.inference.estimands import Local
from models.inference.model import Model
from models.inference.results import Estimated
from models.inference.uncertainty import Uncertainty, tails
from models.numerics.design import sums_by_code
from models.numerics.jets import Jet, constants, variables
from models.numerics.newton import Evaluation
from models.prediction.quantities import FALLING, Quantity, natural, natural_jet
from models.prediction.rows import RowQuantity, block_size, needed_columns, row_blocks


@dataclass(frozen=True)
class Average:
    """A quantity averaged over rows, on its own scale: one estimand."""

    parts: list[tuple[RowQuantity, Array]]
    """Blocks of rows, each with its rows' shares of the weight."""

    @classmethod
    def of(cls, model: Model, table: Table, case_weights: Array, quantity: Quantity) -> "Average":
        if (size := block_size(model, [quantity])) < BLOCK:  # A row is costly, and in a rating table many are alike.
            first, codes = table.distinct(needed_columns(model, [quantity], table.columns))
            table, case_weights = table.take(first), sums_by_code(codes, len(first), case_weights)
        shares, blocks = case_weights / case_weights.sum(), row_blocks(model, table, size)
        return cls([(RowQuantity.of(rows, quantity), shares[span]) for span, rows in blocks])

    def values(self, points: Array) -> Array:
        sums = [natural(own.quantity.kind, own.values(points)) @ shares for own, shares in self.parts]
        return np.asarray(np.sum(sums, axis=0))

    def at(self, point: Array) -> Evaluation:
        """With its gradient in the coefficients, and minus its Hessian."""
        value, gradient, hessian = np.zeros(()), np.zeros(len(point)), np.zeros((1, len(point), len(point)))
        for own, shares in self.parts:
            designs, spans = own.rows.designs, own.rows.spans
            terms = natural_jet(own.quantity.kind, own.near(point).jet) * shares[None]
            value = value + terms.value.sum()
            for i, slope in terms.first.items():
                gradient[spans[i]] += designs[i].sums(slope)[0]
            for (i, j), curvature in terms.second.items():
                designs[i].add_cross(designs[j], curvature, hessian[:, spans[i], spans[j]])
        return Evaluation(value, gradient, -np.triu(hessian[0]) - np.triu(hessian[0], 1).T)


@dataclass(frozen=True)
class Combined:
    """One estimand that is a function of some averages."""

    averages: Sequence[Average]
    function: Callable[..., Jet]

    def values(self, points: Array) -> Array:
        return self.function(*constants(each.values(points) for each in self.averages)).value[:, None]

    def _at(self, point: Array) -> Evaluation:
        values, gradients, bends = zip(*(each.at(point) for each in self.averages), strict=True)
        found = self.function(*variables(values))
        bend = np.sum([slope * bends[k] for k, slope in found.first.items()], axis=0)
        for (i, j), curvature in found.second.items():
            cross = curvature * np.outer(gradients[i], gradients[j])
            bend -= cross if i == j else cross + cross.T
        return Evaluation(found.value, np.sum([slope * gradients[k] for k, slope in found.first.items()], axis=0), bend)

    def near(self, point: Array) -> Local:
        return _Quadratic(self._at(point))

    def each(self, points: Array, which: Integers) -> Evaluation:
        return Evaluation(*map(np.array, zip(*map(self._at, points), strict=True)))

    def estimated(self, model: Model, uncertainty: Uncertainty, kind: str | None) -> Estimated:
        """The function gives the working scale of this `kind` of quantity, or with none its own scale."""
        value, se = self.values(model.estimate[None])[0], uncertainty.standard_errors(self)
        ends = uncertainty.quantiles(self, tails(model.spec.level))[:, 0]
        if kind is not None:
            jet, ends = natural_jet(kind, variables([value])[0]), natural(kind, ends)
            value, se = jet.value, se * np.abs(jet.first[0])
        lower, upper = ends[::-1] if kind in FALLING else ends
        return Estimated(estimate=value.item(), se=se.item(), lower=lower, upper=upper)


@dataclass(frozen=True)
class _Quadratic:
    """One estimand near a point."""

    at: Evaluation

    @property
    def values(self) -> Array:
        return np.reshape(self.at.value, 1)

    def slopes(self, directions: Array) -> Array:
        return (self.at.gradient @ directions)[:, None]

    def curvatures(self, directions: Array) -> Array:
        return np.asarray(-np.vecdot(directions.T @ self.at.information, directions.T))
