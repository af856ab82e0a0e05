"""The total of some new rows, with an interval for what it will turn out to be.

Its mean has the fit's own confidence distribution. Chance is simulated about that, at several draws of the
coefficients, so that the shapes' uncertainty counts too.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import Literal

import numpy as np
from scipy.special import ndtr

from models.core.arrays import Array, quietly
from models.core.records import Note, Number, Record, Refusal, in_rows
from models.core.specification import Seed, Weights
from models.core.table import Table, require_columns
from models.inference.model import Model
from models.inference.neighbourhood import Neighbourhood
from models.inference.signed_roots import approximation_notes
from models.likelihood.known import log_divisor
from models.numerics.special import log
from models.prediction.averages import Average, Combined
from models.prediction.drawn_totals import simulated_totals
from models.prediction.population import extended
from models.prediction.predict import extrapolation_notes
from models.prediction.quantities import IntervalOptions, Summary
from models.prediction.rivals import SCORES, averaged_quantiles
from models.prediction.rows import (
    needed_columns,
    row_means,
)

_MOST_UNITS = 1e12
_UNBOUNDED = 50
"""In logs, from the estimate."""
_MEAN = Summary(kind="mean")


class TotalSpec(IntervalOptions):
    kind: Literal["sum"] = "sum"
    weights: str | Weights | None = None
    """A column that says how many units each row stands for."""
    seed: Seed = 0

    @property
    def weight_column(self) -> str | None:
        return self.weights.column if isinstance(self.weights, Weights) else self.weights


class Total(Record):
    n: int
    estimate: Number
    """The mean of the total. Where the response is one column over another, it is the total of the first."""
    lower: Number
    upper: Number
    """For the total as it will turn out."""
    mean_lower: Number
    mean_upper: Number
    """For its mean."""
    notes: list[Note]


def total_columns(model: Model, spec: TotalSpec, available: Collection[str]) -> list[str]:
    needed = needed_columns(model, [Summary(kind="variance")], available)
    named = [own for own in (model.divisor, spec.weight_column) if isinstance(own, str)]
    return list(dict.fromkeys([*needed, *named]))


@quietly()
def total(
    model: Model, table: Table, spec: TotalSpec, neighbourhood: Callable[[], Neighbourhood] | None = None
) -> Total:
    table, units, amounts = _units(model, table, spec)
    if model.random:
        model = extended(model, table, units * amounts * row_means(model, table), for_means=True)
    p, uncertainty = spec.probabilities(spec.level or model.spec.level), model.uncertainty(neighbourhood)
    rivals = model.rivals if spec.rivals else []
    models = [model, *(extended(rival.model, table, units * amounts, for_means=True) for rival in rivals)]
    estimands = [_log_total(own, table, units * amounts) for own in models]
    estimate, wanted = estimands[0].values(model.estimate[None]).item(), np.append(ndtr(SCORES), p)
    if rivals:
        each = [partial(own.stored_uncertainty.quantiles, total) for own, total in zip(models, estimands, strict=True)]
        means = averaged_quantiles(each, np.array([1, *(rival.weight for rival in rivals)]), wanted)[:, 0]
    else:
        means = uncertainty.quantiles(estimands[0], wanted)[:, 0]
    gaps = np.where((SCORES == 0) & np.isinf(means[: len(SCORES)]), 0, means[: len(SCORES)] - estimate)
    confidence = np.nan_to_num(gaps, nan=0).clip(-_UNBOUNDED, _UNBOUNDED) + estimate
    if model.family.is_count:  # It is drawn as the count itself.
        amounts = amounts / np.exp(log_divisor(model.divisor, table))
    rng = np.random.default_rng(spec.seed)
    ends = p * np.nan
    if not model.spec.is_lasso:
        totals = simulated_totals(model, table, units, amounts, np.maximum.accumulate(confidence), rng)
        ends = np.quantile(np.nan_to_num(totals, nan=np.inf, posinf=np.inf), p, method="inverted_cdf")
    mean_ends, notes = (
        np.exp(means[len(SCORES) :]),
        extrapolation_notes(model, table, [_MEAN]) + approximation_notes(uncertainty),
    )
    if np.isfinite(estimate):
        ends = np.where(np.isfinite(mean_ends), ends, mean_ends)
    else:
        notes.append(Note(code="moment_does_not_exist", message="The total has no mean: the upper tail is too heavy."))
    if not np.isfinite(ends).all():
        message = (
            "A lasso gives no interval."
            if model.spec.is_lasso
            else "The interval has an end that the data do not bound."
        )
        notes.append(Note(code="no_interval", message=message))
    if model.spec.covariance_type == "cluster":
        message = "The new rows are taken as independent. If they share clusters, their total varies more."
        notes.append(Note(code="assumes_independence", message=message))
    names = ("lower", "upper") if spec.side == "both" else (spec.side,)
    found = dict(zip(names, ends.tolist(), strict=True)) | {
        f"mean_{name}": end for name, end in zip(names, mean_ends.tolist(), strict=True)
    }
    every = {name: found.get(name) for name in ("lower", "upper", "mean_lower", "mean_upper")}
    return Total(n=round(units.sum()), estimate=np.exp(estimate), **every, notes=notes)


def _units(model: Model, table: Table, spec: TotalSpec) -> tuple[Table, Array, Array]:
    """The rows that count, how many units each stands for, and what turns a unit's response into its amount."""
    require_columns(needed := total_columns(model, spec, table.columns), table.columns)
    if (incomplete := table.incomplete(name for name in needed if name not in model.group_columns)).any():
        raise Refusal(
            "missing_value",
            f"A total cannot leave rows out, and a value is missing in {in_rows(table.rows[incomplete])}.",
        )
    units = table.numbers(spec.weight_column) if spec.weight_column else np.ones(len(table))
    is_amount = _is_amount(model, spec.weight_column)
    if (wrong := (units < 0) | ((units % 1 != 0) & (not is_amount)) | (units > _MOST_UNITS)).any():
        raise Refusal(
            "invalid_weight",
            f"A weight counts whole units, and it is {units[wrong][0]:g} in {in_rows(table.rows[wrong])}.",
        )
    if not units.any():
        raise Refusal("too_few_rows", "There are no rows to add up.")
    table, units = table.take(np.flatnonzero(units)), units[units > 0]
    amounts = table.numbers(model.divisor) if isinstance(model.divisor, str) else np.ones(len(table))
    if is_amount:
        return table, np.ones(len(table)), amounts if spec.weight_column == model.divisor else amounts * units
    return table, units, amounts


def _is_amount(model: Model, weight_column: str | None) -> bool:
    """Whether a row's response is an average over that many, and not one of that many alike."""
    return weight_column is not None and weight_column in (model.spec.precision_column, model.divisor)


def _log_total(model: Model, table: Table, weights: Array) -> Combined:
    return Combined([Average.of(model, table, weights, _MEAN)], lambda mean: log(mean) + np.log(weights.sum()))
