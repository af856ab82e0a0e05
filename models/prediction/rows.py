"""New rows under a model, and the quantities that are predicted for them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from models.core.arrays import BLOCK, Array, Integers, blocks
from models.core.lazy import lazy
from models.core.table import Table
from models.distributions.family import Family
from models.inference.model import Model
from models.likelihood.known import log_divisor, offsets_of
from models.numerics.jets import Jet, constants, variables
from models.numerics.newton import Evaluation
from models.numerics.predictor import LinearPredictors
from models.prediction.distribution import Distribution
from models.prediction.population import Extended, extended, with_effects
from models.prediction.quantities import Quantity, Summary, log_point, natural, point_columns

_BLOCK_CELLS = 200 * BLOCK
"""Rows times coefficients, so that a wide model's derivatives stay a few megabytes."""


_QUADRATURES = ("mean", "variance", "restricted_mean", "tail_mean", "layer")
_OF_WHAT_IS_RECORDED = ("mean", "variance", "interval")
"""For a rounded response. Its other quantities are those of the value before rounding."""
_MEAN = Summary(kind="mean")
QUANTILES = ("median", "quantile", "interval")
_POWERS_OF_Y = dict.fromkeys(("scale", *_QUADRATURES, *QUANTILES), 1) | {"variance": 2}


@dataclass(frozen=True)
class Rows(LinearPredictors):
    """A model's designs on some complete rows."""

    model: Model
    table: Table

    @lazy
    def fitted(self) -> list[Array]:
        return self.predictors(self.model.estimate[None])


def row_blocks(model: Model, table: Table, size: int = BLOCK) -> Iterator[tuple[slice, Rows]]:
    columns, effects = [plan.columns(table) for plan in model.plans], model.random and model.random.on(table)
    family = model.base.family if isinstance(model, Extended) else model.family
    offsets = offsets_of(model.spec, family, model.divisor, model.plans, table)
    for rows in blocks(len(table), max(1, min(size, _BLOCK_CELLS // len(model.coefficients)))):
        own = LinearPredictors(
            tuple(part.take(rows) for part in columns),
            tuple(offset if offset is None or offset.size == 1 else offset[rows] for offset in offsets),
        )
        own = with_effects(model, own, effects.take(rows)) if effects else own
        yield (
            rows,
            Rows(own.designs, own.offsets, model, table if rows.stop - rows.start == len(table) else table.take(rows)),
        )


def needed_columns(model: Model, quantities: Sequence[Quantity], available: Collection[str] = ()) -> list[str]:
    """A precision, and what the response is divided by, are used if they are `available`.

    Only the mean of a rate is the same at every exposure, and under a hurdle not even that.
    """
    names, family = [*model.inputs, *(name for q in quantities for name in point_columns(q))], model.family
    if isinstance(model.divisor, str) and (family.is_count or model.spec.rounding):
        is_the_same = not family.positive and all(
            own.kind in ("scale", "mean") and vars(own).get("given") is None for own in quantities
        )
        names += [model.divisor] * (model.divisor in available or (family.is_count and not is_the_same))
    if (precision := model.spec.precision_column) and precision in available:
        names.append(precision)
    return list(dict.fromkeys(names + [name for name in model.group_columns if name in available]))


def block_size(model: Model, quantities: Sequence[Quantity]) -> int:
    nodes = 64 if any(_is_integrated_by_row(model, own) for own in quantities) else 1
    nodes *= prod(own.nodes // 4 for own in model.mixed_by) if isinstance(model, Extended) else 1
    # Each block works out afresh what depends on a draw's shapes alone, so blocks are large where memory allows.
    return max(1, BLOCK // nodes // max(1, len(model.draws) // (16 if nodes > 1 else 128)))


def _is_integrated_by_row(model: Model, quantity: Quantity) -> bool:
    """A plain moment may have a closed form, or one quadrature for all the rows."""
    if quantity.kind not in ("mean", "variance") or vars(quantity)["given"] is not None or model.spec.rounding:
        return quantity.kind in _QUADRATURES
    family = (model.base if isinstance(model, Extended) else model).family.without_zero
    if quantity.kind == "mean" and family.scale_is == "the mean":
        return False
    has_shared_shapes = (
        all(plan.is_constant or not plan.width for plan in model.plans[1:]) and not model.spec.precision_column
    )
    return not (family.is_standard and family.is_scale_family and has_shared_shapes) or isinstance(model, Extended)


@dataclass(frozen=True)
class RowQuantity:
    """One quantity for each of some rows, as estimands on its working scale."""

    rows: LinearPredictors
    family: Family
    quantity: Quantity
    log_at: Array | None
    log_given: Array | None
    log_start: Array | None = None
    log_step: Array | None = None
    """Each is [1, row], or [1, 1] for all the rows, on the likelihood's axis."""
    log_exposure: Array | None = None
    """For a rate, whose likelihood is of the count."""

    @classmethod
    def of(cls, rows: Rows, quantity: Quantity) -> "RowQuantity":
        fields, model, table = vars(quantity), rows.model, rows.table
        at, given, start = (
            log_point(own, table)
            for own in (fields.get("at", fields.get("to")), fields.get("given"), fields.get("start"))
        )
        if at is not None and given is not None and fields.get("remaining"):
            at = np.logaddexp(at, given)
        step = recording_step(model, table) if model.family.is_count or quantity.kind in _OF_WHAT_IS_RECORDED else None
        if not model.family.is_count:
            return cls(rows, model.family, quantity, at, given, start, step)
        exposure = log_divisor(model.divisor, table)[None]
        at, given, start = (None if own is None else own + exposure for own in (at, given, start))
        return cls(rows, model.family, quantity, at, given, start, step, exposure)

    def take(self, which: Integers) -> "RowQuantity":
        by_row = {
            name: own[:, which] for name, own in vars(self).items() if isinstance(own, np.ndarray) and own.size > 1
        }
        return replace(self, rows=self.rows.some(which), **by_row)  # type: ignore[arg-type]

    def distribution(self, predictors: Sequence[Jet]) -> Distribution:
        return Distribution(self.family, predictors, self.log_given, self.log_step)

    def at(self, predictors: Sequence[Jet]) -> Jet:
        found = self.distribution(predictors).working(self.quantity, self.log_at, self.log_start)
        return (
            found if self.log_exposure is None else found - _POWERS_OF_Y.get(self.quantity.kind, 0) * self.log_exposure
        )

    def shown(self, working: Array) -> Array:
        """On its own scale. The quantile of a value that is recorded in steps is one of them."""
        values = natural(self.quantity.kind, working)
        if self.log_step is None or self.quantity.kind not in QUANTILES:
            return values
        exposure, step = 1 if self.log_exposure is None else np.exp(self.log_exposure), _tidy(self.log_step)
        start = _tidy(self.log_given) if self.log_given is not None and vars(self.quantity)["remaining"] else 0
        return np.asarray(np.maximum(np.round((values * exposure + start) / step) * step - start, 0) / exposure)

    def values(self, points: Array) -> Array:
        return np.broadcast_to(self.at(constants(self.rows.predictors(points))).value, (len(points), self.rows.count))

    def near(self, point: Array) -> "RowJets":
        return RowJets(self.rows, self.at(variables(self.rows.predictors(point[None]))))

    def each(self, points: Array, which: Integers) -> Evaluation:
        rows = (some := self.take(which)).rows
        moves = zip(rows.paired(points.T), rows.offsets, strict=True)
        predictors = variables(own[None] + (0 if offset is None else offset) for own, offset in moves)
        jet = some.at(predictors)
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


def _tidy(logs: Array) -> Array:
    """Whole numbers come back from their logs whole."""
    values = np.exp(logs)
    return np.where(np.abs(values - np.round(values)) < 1e-13 * values, np.round(values), values)


def recording_step(model: Model, table: Table) -> Array | None:
    """Its log, on the likelihood's axis. None if the response is not rounded, or the rows do not say to what."""
    if model.family.is_count:
        return np.zeros((1, 1))
    if model.spec.rounding and (not isinstance(model.divisor, str) or model.divisor in table.columns):
        return np.asarray(np.log(model.spec.rounding) - log_divisor(model.divisor, table)[None])
    return None


def log_means(rows: Rows, coefficients: Array) -> Array:
    """[row], on the likelihood's axis: for a rate, that of its count."""
    return np.asarray(replace(RowQuantity.of(rows, _MEAN), log_exposure=None).values(coefficients[None])[0])


def row_means(model: Model, table: Table) -> Array:
    model = extended(model, table, for_means=True)
    parts = row_blocks(model, table, block_size(model, [_MEAN]))
    return np.asarray(np.exp(np.concatenate([log_means(rows, model.estimate) for _, rows in parts])))
