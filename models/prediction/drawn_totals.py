"""Totals as they might turn out."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.special import ndtri

from models.core.arrays import Array, Integers
from models.core.table import Table
from models.distributions.family import MeanFamily
from models.distributions.quantiles import drawn_logs, log_quantiles, normal_log_odds
from models.inference.draws import coefficient_draws
from models.inference.model import Model
from models.inference.penalised import root_of
from models.numerics.jets import constants
from models.prediction.distribution import Distribution
from models.prediction.population import Extended
from models.prediction.quantities import Summary
from models.prediction.rivals import SCORES
from models.prediction.rows import (
    block_size,
    log_means,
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


_MEAN = Summary(kind="mean")


def simulated_totals(
    model: Model, table: Table, units: Array, amounts: Array, confidence: Array, rng: np.random.Generator
) -> Array:
    """Totals. `confidence` has the log of their mean at the `SCORES`."""
    base = model.base if isinstance(model, Extended) else model
    family, correlations = base.predictive_family, model.widening.correlations if model.widening else []
    is_direct = isinstance(family, MeanFamily)
    has_table = not (
        model.spec.precision_column or (model.random and any(own.parameter for own in model.random.deviations))
    ) and all(not plan.inputs for plan in family.shapes_of(model.plans)[: len(family.without_zero.shapes)])
    is_quick = (
        not correlations
        if isinstance(family.without_zero, MeanFamily)
        else has_table and family.without_zero.is_scale_family
    )
    values = _QUICK_VALUES if is_quick else _SLOW_VALUES
    picks, shares = _sample(model, table, units, amounts, values // (_DRAWS * _FEWEST_TOTALS))
    count, draws = min(values // (_DRAWS * len(picks)), _MOST_TOTALS), coefficient_draws(model, _DRAWS, rng)
    parts = [rows for _, rows in row_blocks(model, table.take(picks), block_size(model, [_MEAN]))]
    means = np.exp([np.concatenate([log_means(rows, draw) for rows in parts]) for draw in draws]) * amounts[picks]
    # Each draw stands for its slice of the confidence distribution, in the order of their means.
    ranks = np.argsort(np.argsort(means @ shares))[:, None]
    targets = np.exp(np.interp(ndtri((ranks + (np.arange(count) + 0.5) / count) / _DRAWS), SCORES, confidence))
    factors, totals = np.nan_to_num(targets / (means @ shares)[:, None], nan=1, posinf=1), []
    step = recording_step(model, table.take(picks))
    for k, (draw, mean, factor) in enumerate(zip(draws, means, factors[:, :, None], strict=True)):
        predictors = _side_by_side([rows.predictors(draw[None]) for rows in parts], [rows.count for rows in parts])
        layout = count, len(picks)
        if isinstance(model, Extended) and model.mixed_by:
            predictors = _in_new_groups(
                model, table.take(picks), predictors[: len(family.parameters)], draw, layout, rng
            )
            if shares.max() > 1:  # Only then does it matter.
                mean = amounts[picks] * np.exp(Distribution(family, constants(predictors)).working(_MEAN, None).value)
        if is_direct:  # Its variance follows its mean.
            predictors[0], mean = predictors[0] + np.log(factor), mean * factor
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


def _in_new_groups(
    model: Extended,
    table: Table,
    predictors: list[Array],
    draw: Array,
    layout: tuple[int, int],
    rng: np.random.Generator,
) -> list[Array]:
    """The predictors with an effect drawn for each new level. Rows that name none have their own."""
    assert model.random is not None
    effects, predictors = model.random.on(table), list(predictors)
    for own, deviation in zip(model.mixed_by, draw[-len(model.mixed_by) :], strict=True):
        for block, codes, columns in zip(effects.blocks, effects.codes, effects.columns, strict=True):
            if block.parameter == own.parameter:
                levels = np.arange(len(table))
                if set(block.group) <= set(table.columns):
                    levels = np.where(
                        table.incomplete(block.group), levels, len(table) + table.distinct(block.group)[1]
                    )
                levels = np.unique(levels, return_inverse=True)[1]
                scores = rng.normal(size=(layout[0], levels.max() + 1, columns.shape[1]))[:, levels]
                loadings = (columns * (codes < 0)[:, None]) @ root_of(block.widened.values) * deviation / own.widened
                predictors[own.parameter] = predictors[own.parameter] + np.vecdot(scores, loadings)
    return predictors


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
