"""Predictions with their intervals, for any number of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, logit, logsumexp

from models.core.arrays import BLOCK, Array, blocks, quietly
from models.core.lazy import lazy
from models.core.records import Note, row_notes
from models.core.table import Table, require_columns
from models.distributions.quantiles import log_odds_at, log_quantiles, normal_log_odds
from models.inference.model import Model
from models.numerics.jets import Jet, constants, variables
from models.numerics.predictor import LinearPredictors
from models.numerics.special import LOG_ROOT_2PI
from models.optimise.maximum import is_runaway
from models.prediction.quantities import Distribution, NewObservation, Quantity, log_point, natural, point_columns

_SIDES = np.array([[-1.0], [1.0]])
_BLOCK_CELLS = 200 * BLOCK
"""Rows times coefficients, so that a wide model's derivatives stay a few megabytes."""
_QUADRATURES = ("mean", "variance", "restricted_mean")


@dataclass(frozen=True)
class Predicted:
    values: Array
    """By quantity, then estimate, lower and upper, then row."""
    notes: list[Note]


@dataclass(frozen=True)
class Rows(LinearPredictors):
    """A model's designs on some complete rows."""

    model: Model
    table: Table

    @lazy
    def fitted(self) -> list[Array]:
        return self.predictors(self.model.estimate[None])

    @lazy
    def unbiased(self) -> list[Array]:
        return self.predictors(self.model.unbiased[None])

    def standard_error(self, quantity: Jet) -> Array:
        """By the delta method. NaN for a quantity that depends on a coefficient that runs away."""
        firm = self.along(quantity.first, self.model.covariance_factor)
        error: Array = np.sqrt(np.vecdot(firm.T, firm.T))
        if self.model.at_boundary:
            runs_away = is_runaway(self.model.covariance_factor, self.model.runaway_factor)
            on_shape = any(i and runs_away[self.model.spans[i]].any() for i in quantity.first)
            error[on_shape | is_runaway(firm.T, self.along(quantity.first, self.model.runaway_factor).T)] = np.nan
        return error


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


def is_instant(model: Model, rows: int, quantities: Sequence[Quantity]) -> bool:
    """Whether a prediction takes no more than a millisecond or two."""
    return (
        rows <= 100
        and len(quantities) <= 8
        and block_size(model, quantities) == BLOCK
        and len(model.coefficients) <= 100
    )


@quietly()
def predict(model: Model, table: Table, quantities: Sequence[Quantity]) -> Predicted:
    needed = needed_columns(model, quantities)
    require_columns(needed, table.columns)
    incomplete = table.incomplete(needed)
    complete = table.take(np.flatnonzero(~incomplete)) if incomplete.any() else table
    found = np.empty((len(quantities), 3, len(complete)))
    notes = row_notes(
        "missing_value", "These rows have a missing value, so their predictions are null.", table.rows[incomplete]
    )
    if len(complete):
        for span, rows in row_blocks(model, complete, block_size(model, quantities)):
            for line, quantity in zip(found, quantities, strict=True):
                line[0, span], line[1, span], line[2, span] = _with_interval(rows, quantity)
        notes += [note for plan in model.plans for note in plan.notes_beyond_range(complete)]
    if not np.isfinite(found).all():
        notes += _null_notes(model, complete, quantities, found)
    if complete is table:
        return Predicted(found, notes)
    values = np.full((len(quantities), 3, len(table)), np.nan)
    values[..., ~incomplete] = found
    return Predicted(values, notes)


def working(rows: Rows, quantity: Quantity, predictors: Sequence[Jet]) -> Jet:
    at, given = (log_point(vars(quantity).get(name), rows.table) for name in ("at", "given"))
    return Distribution(rows.model.family, predictors, given).working(quantity, at)


def _with_interval(rows: Rows, quantity: Quantity) -> tuple[Array, Array, Array]:
    model = rows.model
    estimate = working(rows, quantity, constants(rows.fitted)).value
    if isinstance(quantity, NewObservation):
        return np.exp(estimate), *_new_observation(rows, quantity)
    if model.draws:
        drawn = working(rows, quantity, constants(rows.predictors(model.posterior))).value
        tails = (1 + np.array([-1, 1]) * model.spec.level) / 2
        # A mean that does not exist at a draw is infinite there.
        ends = np.quantile(np.where(np.isnan(drawn), np.inf, drawn), tails, axis=0, method="inverted_cdf")
    else:
        centre = working(rows, quantity, variables(rows.unbiased))
        ends = centre.value + model.critical * _SIDES * np.where(np.isinf(centre.value), 0, rows.standard_error(centre))
    lower, upper = natural(quantity.kind, ends)[:: -1 if quantity.kind == "survival" else 1]
    return natural(quantity.kind, estimate), lower, upper


def _new_observation(rows: Rows, quantity: NewObservation) -> tuple[Array, Array]:
    model, log_given = rows.model, log_point(quantity.given, rows.table)
    level = quantity.level or model.spec.level
    if model.draws:
        logs = _posterior_predictive(rows, log_given, level)
    else:
        # Student's interval for a normal model, carried over through the fitted cdf.
        fitted = Distribution(model.family, variables(rows.fitted), log_given)
        median = fitted.log_quantile(0.5)
        log_density = model.family.law(median.value, constants(rows.fitted)).log_density - fitted.log_passed
        leverage = (rows.standard_error(median) * np.exp(log_density.value + LOG_ROOT_2PI)) ** 2
        score = model.residual_student.critical(level) * np.sqrt(1 + leverage)
        log_odds = fitted.target_log_odds(normal_log_odds(np.concatenate([-score, score]))).value
        logs = log_quantiles(model.family, log_odds, rows.fitted, tabulated=True)
    lower, upper = np.exp(logs) - (np.exp(log_given) if quantity.remaining and log_given is not None else 0)
    return lower, upper


def _posterior_predictive(rows: Rows, log_given: Array | None, level: float) -> Array:
    """The quantiles of the mixture over the draws, by the Illinois form of false position."""
    family, drawn = rows.model.family, rows.predictors(rows.model.posterior)
    passed = Distribution(family, constants(drawn), log_given).log_passed.value
    target = logit((1 + np.array([-1, 1]) * level) / 2)[:, None, None]
    each = Distribution(family, constants(drawn), log_given).target_log_odds(target).value

    def miss(log_y: Array) -> Array:
        beyond = log_expit(-log_odds_at(family, log_y, drawn))
        survival = logsumexp(beyond, axis=1, keepdims=True) - logsumexp(passed + 0 * beyond, axis=1, keepdims=True)
        return np.asarray(np.arcsinh(np.log(-np.expm1(survival)) - survival) - np.arcsinh(target))

    own = log_quantiles(family, each, drawn)
    old, new = own.min(axis=1, keepdims=True), own.max(axis=1, keepdims=True)
    old_miss, new_miss = miss(old), miss(new)
    for _ in range(60):
        if not (moving := np.abs(new_miss) > 1e-9).any():
            break
        trial = np.where(moving, new - new_miss * (new - old) / (new_miss - old_miss), new)
        trial = np.where(np.isfinite(trial) & np.isfinite(old_miss), trial, (old + new) / 2)
        trial = np.where(moving, trial, new)
        trial_miss = miss(trial)
        crossed = trial_miss * new_miss < 0
        old, old_miss = np.where(crossed, new, old), np.where(crossed, new_miss, old_miss / 2)
        new, new_miss = trial, trial_miss
    return np.asarray(new[:, 0])


def _null_notes(model: Model, table: Table, quantities: Sequence[Quantity], found: Array) -> list[Note]:
    notes = []
    for quantity, lost in zip(quantities, ~np.isfinite(found), strict=True):
        if quantity.kind in ("mean", "variance"):
            message = f"The {quantity.kind} does not exist: the upper tail is too heavy. Use the median."
            notes += row_notes("moment_does_not_exist", message, table.rows[lost[0]])
        else:
            message = f"The {quantity.kind} is infinite, or beyond the range of floating point."
            notes += row_notes("not_finite", message, table.rows[lost[0]])
        cause = "depends on a coefficient that runs away" if model.at_boundary else "has no finite end"
        message = f"The interval of the {quantity.kind} {cause}."
        notes += row_notes("no_interval", message, table.rows[lost[1:].any(axis=0) & ~lost[0]])
    return notes
