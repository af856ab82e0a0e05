"""The total of some new rows, with an interval for what it will turn out to be.

Its mean has the fit's own confidence distribution. Chance is simulated about that, at several draws of the
coefficients, so that the shapes' uncertainty counts too.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import Literal, Self

import numpy as np
from pydantic import model_validator
from scipy.special import ndtr

from models.core.arrays import Array, quietly
from models.core.records import Note, Number, Record, Refusal, in_rows, listing, not_applicable
from models.core.specification import Seed, Weights
from models.core.table import Table, require_columns
from models.inference.model import Model
from models.inference.neighbourhood import Neighbourhood
from models.inference.signed_roots import approximation_notes
from models.likelihood.known import log_divisor
from models.prediction.averages import Average, Combined
from models.prediction.drawn_totals import simulated_totals
from models.prediction.failures import failure_quantiles
from models.prediction.population import extended
from models.prediction.predict import extrapolation_notes
from models.prediction.quantities import AtPoint, IntervalOptions, Point, Quantity, Summary, natural, working_jet
from models.prediction.rivals import SCORES, averaged_quantiles
from models.prediction.rows import (
    RowQuantity,
    block_size,
    needed_columns,
    row_blocks,
    row_means,
)

_MOST_UNITS = 1e12
_UNBOUNDED = 50
"""In logs, from the estimate."""
_MEAN = Summary(kind="mean")


class TotalSpec(IntervalOptions):
    kind: Literal["sum", "count"] = "sum"
    """The sum of the rows' responses, or how many of them are at most `at`."""
    at: Point | None = None
    given: Point | None = None
    remaining: bool = False
    """For a count: each unit has passed `given`, and with `remaining`, `at` is measured from there."""
    weights: str | Weights | None = None
    """A column that says how many units each row stands for."""
    seed: Seed = 0

    @model_validator(mode="after")
    def _has_its_period(self) -> Self:
        if self.kind == "count" and self.at is None:
            raise ValueError("a `count` needs `at`, the end of its period")
        if self.kind == "sum" and (self.at is not None or self.given is not None or self.remaining):
            raise ValueError('`at`, `given` and `remaining` go with "kind": "count"')
        return self

    @property
    def weight_column(self) -> str | None:
        return self.weights.column if isinstance(self.weights, Weights) else self.weights

    @property
    def quantity(self) -> Quantity:
        """What each unit is expected to add."""
        return _MEAN if self.at is None else AtPoint(kind="cdf", at=self.at, given=self.given, remaining=self.remaining)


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
    needed = needed_columns(model, [Summary(kind="variance"), spec.quantity], available)
    named = [own for own in (spec.kind == "sum" and model.divisor, spec.weight_column) if isinstance(own, str)]
    return list(dict.fromkeys([*needed, *named]))


@quietly()
def total(
    model: Model, table: Table, spec: TotalSpec, neighbourhood: Callable[[], Neighbourhood] | None = None
) -> Total:
    table, units, amounts = _units(model, table, spec)
    quantity, weights, is_sum = spec.quantity, units * amounts, spec.kind == "sum"
    if model.random:
        model = extended(model, table, weights * (row_means(model, table) if is_sum else 1), for_means=is_sum)
    p, uncertainty = spec.probabilities(spec.level or model.spec.level), model.uncertainty(neighbourhood)
    rivals = model.rivals if spec.rivals else []
    models = [model, *(extended(rival.model, table, weights, for_means=is_sum) for rival in rivals)]
    estimands = [
        Combined([Average.of(own, table, weights, quantity)], partial(working_jet, quantity.kind)) for own in models
    ]
    working, wanted = estimands[0].values(model.estimate[None]).item(), np.append(ndtr(SCORES), p)
    if rivals:
        each = [partial(own.stored_uncertainty.quantiles, total) for own, total in zip(models, estimands, strict=True)]
        means = averaged_quantiles(each, np.array([1, *(rival.weight for rival in rivals)]), wanted)[:, 0]
    else:
        means = uncertainty.quantiles(estimands[0], wanted)[:, 0]
    gaps = np.where((SCORES == 0) & np.isinf(means[: len(SCORES)]), 0, means[: len(SCORES)] - working)
    confidence = np.maximum.accumulate(np.nan_to_num(gaps, nan=0).clip(-_UNBOUNDED, _UNBOUNDED) + working)
    estimate, mean_ends = (
        weights.sum() * natural(quantity.kind, own) for own in (np.array(working), means[len(SCORES) :])
    )
    if is_sum and model.family.log_never and not np.isfinite(estimate):
        raise not_applicable('A share never fails, so the rows have no sum. Ask for "kind": "count".')
    if model.spec.is_lasso:
        ends = p * np.nan
    elif is_sum:
        if model.family.is_count:  # It is drawn as the count itself.
            amounts = amounts / np.exp(log_divisor(model.divisor, table))
        totals = simulated_totals(
            model, table, units, amounts, confidence + np.log(weights.sum()), np.random.default_rng(spec.seed)
        )
        ends = np.quantile(np.nan_to_num(totals, nan=np.inf, posinf=np.inf), p, method="inverted_cdf")
    else:
        parts = (RowQuantity.of(rows, quantity) for _, rows in row_blocks(model, table, block_size(model, [quantity])))
        log_hazards = np.concatenate([own.values(model.estimate[None])[0] for own in parts])
        ends = failure_quantiles(log_hazards, units, confidence, p)
    notes = extrapolation_notes(model, table, [quantity]) + approximation_notes(uncertainty)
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
    return Total(n=round(units.sum()), estimate=estimate.item(), **every, notes=notes)


def _units(model: Model, table: Table, spec: TotalSpec) -> tuple[Table, Array, Array]:
    """The rows that count, how many units each stands for, and what turns a unit's response into its amount."""
    require_columns(needed := total_columns(model, spec, table.columns), table.columns)
    if (incomplete := table.incomplete(name for name in needed if name not in model.group_columns)).any():
        raise Refusal(
            "missing_value",
            f"A total cannot leave rows out, and a value is missing in {in_rows(table.rows[incomplete])}.",
        )
    units = table.numbers(spec.weight_column) if spec.weight_column else np.ones(len(table))
    is_amount = spec.kind == "sum" and _is_amount(model, spec.weight_column)
    if (wrong := (units < 0) | ((units % 1 != 0) & (not is_amount)) | (units > _MOST_UNITS)).any():
        raise Refusal(
            "invalid_weight",
            f"A weight counts whole units, and it is {units[wrong][0]:g} in {in_rows(table.rows[wrong])}.",
        )
    if not units.any():
        raise Refusal("too_few_rows", "There are no rows to add up.")
    table, units = table.take(np.flatnonzero(units)), units[units > 0]
    if spec.kind == "count":
        _require_independent(model, table, units)
        return table, units, np.ones(len(table))
    amounts = table.numbers(model.divisor) if isinstance(model.divisor, str) else np.ones(len(table))
    if is_amount:
        return table, np.ones(len(table)), amounts if spec.weight_column == model.divisor else amounts * units
    return table, units, amounts


def _is_amount(model: Model, weight_column: str | None) -> bool:
    """Whether a row's response is an average over that many, and not one of that many alike."""
    return weight_column is not None and weight_column in (model.spec.precision_column, model.divisor)


def _require_independent(model: Model, table: Table, units: Array) -> None:
    if model.widening and model.widening.correlations:
        raise not_applicable("The rows of a series are correlated, and a `count` needs independent units.")
    if model.random is None:
        return
    effects = model.random.on(table)
    for block, codes in zip(effects.blocks, effects.codes, strict=True):
        if set(block.group) <= set(table.columns):
            is_new = (codes < 0) & ~table.incomplete(block.group)
            if np.bincount(table.distinct(block.group)[1], units * is_new).max() > 1:
                raise not_applicable(
                    f"Units that share a new level of {listing(block.group)} share its random effect, and a `count` "
                    "needs independent ones. Count one unit for each level, or fit with that level's rows."
                )
