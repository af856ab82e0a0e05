"""The total of some new rows, with an interval for what it will turn out to be.

Its mean has the fit's own confidence distribution. Chance is simulated about that, at several draws of the
coefficients, so that the shapes' uncertainty counts too.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri

from models.core.arrays import Array, Integers, quietly
from models.core.records import Note, Number, Record, Refusal, in_rows
from models.core.specification import Seed, Weights
from models.core.table import Table, require_columns
from models.distributions.family import MeanFamily
from models.distributions.quantiles import drawn_logs, log_quantiles, normal_log_odds
from models.inference.expansion import Expansion
from models.inference.model import Model
from models.inference.neighbourhood import Neighbourhood
from models.inference.signed_roots import approximation_notes
from models.inference.widening import Widened
from models.likelihood.known import log_divisor
from models.numerics.special import log
from models.prediction.averages import Average, Combined
from models.prediction.predict import extrapolation_notes
from models.prediction.quantities import IntervalOptions, Summary
from models.prediction.rivals import SCORES, averaged_quantiles
from models.prediction.rows import (
    block_size,
    log_means,
    needed_columns,
    recording_step,
    row_blocks,
    row_means,
)

_DRAWS = 40
"""Of the coefficients."""
_FEWEST_TOTALS, _MOST_TOTALS = 50, 1000
"""For each draw. With the first, an end has a Monte Carlo error of 0.06 deviations, and with the second 0.013."""
_QUICK_VALUES, _SLOW_VALUES = 16_000_000, 1_600_000
"""How many responses are drawn at most: from a table or a generator, and by solving for each quantile."""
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
    p, uncertainty = spec.probabilities(spec.level or model.spec.level), model.uncertainty(neighbourhood)
    rivals = model.rivals if spec.rivals else []
    estimands = [_log_total(own, table, units * amounts) for own in (model, *(rival.model for rival in rivals))]
    estimate, wanted = estimands[0].values(model.estimate[None]).item(), np.append(ndtr(SCORES), p)
    if rivals:
        each = [
            partial(own.stored_uncertainty.quantiles, total)
            for own, total in zip((model, *(rival.model for rival in rivals)), estimands, strict=True)
        ]
        means = averaged_quantiles(each, np.array([1, *(rival.weight for rival in rivals)]), wanted)[:, 0]
    else:
        means = uncertainty.quantiles(estimands[0], wanted)[:, 0]
    gaps = np.where((SCORES == 0) & np.isinf(means[: len(SCORES)]), 0, means[: len(SCORES)] - estimate)
    confidence = np.nan_to_num(gaps, nan=0).clip(-_UNBOUNDED, _UNBOUNDED) + estimate
    if model.family.is_count:  # It is drawn as the count itself.
        amounts = amounts / np.exp(log_divisor(model.divisor, table))
    rng = np.random.default_rng(spec.seed)
    totals = _simulated(model, table, units, amounts, np.maximum.accumulate(confidence), rng)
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
        notes.append(Note(code="no_interval", message="The interval has an end that the data do not bound."))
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
    if (incomplete := table.incomplete(needed)).any():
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


def _sample(model: Model, table: Table, units: Array, amounts: Array, most: int) -> tuple[Integers, Array]:
    """The row of each unit that is simulated, and how many units it stands for.

    The largest stand for themselves, and the rest are spread evenly over the order of their means.
    """
    if units.sum() <= most:
        return np.repeat(np.arange(len(table)), units.astype(int)), np.ones(round(units.sum()))
    if model.widening and model.widening.correlations:  # A series keeps its neighbours.
        return np.cumsum(units).searchsorted(np.arange(most), side="right"), np.full(most, units.sum() / most)
    order, alone = np.argsort(-row_means(model, table) * amounts), most // 4
    share = (units.sum() - alone) / (most - alone)
    places = np.append(np.arange(alone), alone + share * (np.arange(most - alone) + 0.5))
    return order[np.cumsum(units[order]).searchsorted(places, side="right")], np.where(
        np.arange(most) < alone, 1, share
    )


def _coefficient_draws(model: Model, rng: np.random.Generator) -> Array:
    if model.draws:
        return np.asarray(rng.choice(model.posterior, _DRAWS))
    uncertainty, centre = model.stored_uncertainty, model.estimate + (model.widening.shift if model.widening else 0)
    factor = uncertainty.robust.covariance_factor if isinstance(uncertainty, Widened) else model.covariance_factor
    moves = rng.normal(size=(_DRAWS // 2, factor.shape[1])) @ factor.T
    return np.asarray(
        (uncertainty.centre if isinstance(uncertainty, Expansion) else centre) + np.vstack([moves, -moves])
    )


def _simulated(
    model: Model, table: Table, units: Array, amounts: Array, confidence: Array, rng: np.random.Generator
) -> Array:
    """Totals. `confidence` has the log of their mean at the `SCORES`."""
    family, correlations = model.predictive_family, model.widening.correlations if model.widening else []
    is_direct = isinstance(family, MeanFamily)
    has_table = not model.spec.precision_column and all(
        not plan.inputs for plan in family.shapes_of(model.plans)[: len(family.without_zero.shapes)]
    )
    is_quick = (
        not correlations
        if isinstance(family.without_zero, MeanFamily)
        else has_table and family.without_zero.is_scale_family
    )
    values = _QUICK_VALUES if is_quick else _SLOW_VALUES
    picks, shares = _sample(model, table, units, amounts, values // (_DRAWS * _FEWEST_TOTALS))
    count, draws = min(values // (_DRAWS * len(picks)), _MOST_TOTALS), _coefficient_draws(model, rng)
    parts = [rows for _, rows in row_blocks(model, table.take(picks), block_size(model, [_MEAN]))]
    means = np.exp([np.concatenate([log_means(rows, draw) for rows in parts]) for draw in draws]) * amounts[picks]
    # Each draw stands for its slice of the confidence distribution, in the order of their means.
    ranks = np.argsort(np.argsort(means @ shares))[:, None]
    targets = np.exp(np.interp(ndtri((ranks + (np.arange(count) + 0.5) / count) / _DRAWS), SCORES, confidence))
    factors, totals = np.nan_to_num(targets / (means @ shares)[:, None], nan=1, posinf=1), []
    step = recording_step(model, table.take(picks))
    for k, (draw, mean, factor) in enumerate(zip(draws, means, factors[:, :, None], strict=True)):
        predictors = _side_by_side([rows.predictors(draw[None]) for rows in parts], [rows.count for rows in parts])
        if is_direct:  # Its variance follows its mean.
            predictors[0], mean = predictors[0] + np.log(factor), mean * factor
        layout = count, len(picks)
        if correlations:
            logs = log_quantiles(
                family, normal_log_odds(_autoregression(rng, correlations[k % len(correlations)], layout)), predictors
            )
        else:
            logs = drawn_logs(family, rng, predictors, layout, tabulated=True)
        y = amounts[picks] * (np.exp(logs) if step is None else np.round(np.exp(logs - step)) * np.exp(step))
        # Many units vary about their mean as the root of their number.
        own = y @ shares if not np.isfinite(mean).all() else mean @ shares + (y - mean) @ np.sqrt(shares)
        totals.append(np.maximum(own, 0) * (1 if is_direct else factor[:, 0]))
    return np.round(totals) if family.is_count else np.where(np.array(totals) < 1e-12 * targets, 0, totals)


def _side_by_side(parts: Sequence[Sequence[Array]], counts: Sequence[int]) -> list[Array]:
    """The predictors of several blocks of rows. One that is the same for all stays a single value."""
    joined = [
        np.hstack([own + np.zeros((1, count)) for own, count in zip(each, counts, strict=True)])
        for each in zip(*parts, strict=True)
    ]
    return [own if np.ptp(own) else own[:, :1] for own in joined]


def _autoregression(rng: np.random.Generator, correlation: float, layout: tuple[int, int]) -> Array:
    noise = rng.normal(size=layout)
    noise[:, 1:] *= np.sqrt(1 - correlation**2)
    for before, own in pairwise(noise.T):
        own += correlation * before
    return noise
