"""Observed against expected: how often each value came, and the responses' total in groups of rows."""

from typing import NamedTuple

import numpy as np

from models.core.arrays import Array, Integers
from models.core.records import not_applicable, quoted
from models.core.table import Categorical, Column
from models.diagnostics.marginal import empirical_cdf, fitted_cdf
from models.diagnostics.patterns import amounts, observed_values
from models.distributions.family import ZERO
from models.inference.fitted import Fitted
from models.numerics.design import sums_by_code
from models.prediction.rows import row_means

_MOST_BARS, _SHOWN_SHARE = 30, 0.995
"""The last bar takes in all that lies beyond this share of the rows."""
_GROUPS, _MOST_LEVELS = 10, 30


class Frequencies(NamedTuple):
    edges: Array
    """Latent values between the bars. The first bar and the last are open."""
    observed: Array
    expected: Array
    step: float | None
    """If the values are recorded in steps."""


def frequencies(fitted: Fitted) -> Frequencies:
    """For a rootogram (Kleiber and Zeileis 2016). Censored rows are spread as the data's own cdf has them."""
    data, family, unit = empirical_cdf(fitted.likelihood), fitted.problem.family, fitted.model.spec.rounding
    values = np.exp(data.logs[: data.cdf.searchsorted(_SHOWN_SHARE) + 1])
    if step := 1 if family.is_count else unit if fitted.model.divisor == 1 else None:
        width = step * np.ceil((values[-1] - values[0] + step) / step / _MOST_BARS)
        edges = values[0] + width * np.arange(np.floor((values[-1] - values[0]) / width + 1e-9) + 1)
    else:
        above = values[values > 0] if values.any() else np.ones(1)
        edges = np.append([0.0] * family.has_atom, np.geomspace(above[0], above[-1], _MOST_BARS // 2)[1:])
    logs = np.maximum(np.log(edges), ZERO)
    observed = np.append(0, data.cdf)[data.logs.searchsorted(logs + 1e-9)]
    found, expected = fitted.problem.n * np.maximum(
        np.diff([observed, fitted_cdf(fitted, logs)], prepend=0, append=1), 0
    )
    return Frequencies(edges, found, expected, step)


class Experience(NamedTuple):
    """For each group of rows. All but the first are for one unit of exposure, which is an offset's exponential."""

    exposure: Array
    observed: Array
    expected: Array
    error: Array
    """Of `observed`, from the rows' own residuals."""
    places: Array | tuple[str, ...]
    """Its level, or the mean of what it was grouped by."""


def experience(fitted: Fitted, column: Column | None) -> Experience:
    """By a column's levels or tenths; with none, by tenths of the expected rate. Tenths have equal exposure."""
    observations, problem = fitted.likelihood.observations, fitted.problem
    if observations.floor is not None or observations.open_above.any():
        raise not_applicable("Rows with `censoring` that is open above, or with `truncation`, have no total to draw.")
    y, means, weights = observed_values(fitted), row_means(fitted.model, problem.table), amounts(problem)
    if not np.isfinite(means).all():
        raise not_applicable(
            f"This fit of {quoted(problem.family.name)} has no finite mean to set against the responses."
        )
    exposure = weights * np.exp(fitted.likelihood.scale_offset)
    # Equal rates differ by rounding once they have been multiplied by an exposure and divided by it.
    values = np.exp(np.log(means * weights / exposure).round(9)) if column is None else column
    codes = _groups(values, exposure)
    if not (codes >= 0).any():
        raise not_applicable("The `column` has no value in the rows that were fitted.")

    def total(by_row: Array) -> Array:
        return sums_by_code(codes[codes >= 0], codes.max() + 1, by_row[codes >= 0])

    sizes, squares = total(exposure), (y - means) ** 2 * (weights if problem.has_frequencies else weights**2)
    kept = np.flatnonzero(sizes)
    observed, expected, error = (
        own[kept] / sizes[kept] for own in (total(weights * y), total(weights * means), np.sqrt(total(squares)))
    )
    places = (
        tuple(values.levels[k] for k in kept)
        if isinstance(values, Categorical)
        else total(exposure * values)[kept] / sizes[kept]
    )
    return Experience(sizes[kept], observed, expected, error, places)


def _groups(values: Column, exposure: Array) -> Integers:
    """Negative for a row that is left out: its value is missing, or its level is not among the largest."""
    if isinstance(values, Categorical):
        sizes = np.bincount(values.codes[values.codes >= 0], exposure[values.codes >= 0])
        return np.where(np.isin(values.codes, np.argsort(-sizes)[:_MOST_LEVELS]), values.codes, -1)
    distinct, codes = np.unique(values, return_inverse=True)
    sizes = np.bincount(codes, exposure * ~np.isnan(values))
    if len(distinct) > 2 * _GROUPS:
        codes = np.floor((np.cumsum(sizes) - sizes / 2) / sizes.sum() * _GROUPS).astype(np.intp)[codes]
    return np.where(np.isnan(values), -1, codes)
