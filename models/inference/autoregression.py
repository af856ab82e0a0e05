"""The covariance of a fit to a series, whose quantile residuals are taken for a first-order autoregression.

A row's score is a function of its quantile residual. In Hermite polynomials of that residual, the m-th terms of two
rows have the correlation ρ^m (Mehler's formula), and that gives the variance of the total score. ρ is not known,
so intervals are averaged over its restricted likelihood (Patterson and Thompson 1971).
"""

import numpy as np
from scipy.linalg import solve_banded
from scipy.special import ndtr, stdtr, stdtrit

from models.core.arrays import Array, Integers
from models.core.records import Refusal
from models.distributions.counts import CountFamily
from models.inference.expansion import SCORE
from models.inference.jackknife import Spread
from models.inference.latent import Stretch, hermite_terms, restricted, with_basis
from models.likelihood.likelihood import Likelihood
from models.likelihood.residuals import expected_quantile_residuals
from models.likelihood.series import Series
from models.numerics.weighted import weighted_quantiles

_HIGHEST_CORRELATION = 0.995
"""At 1 the series has no mean."""
_GRID_REACH, _WIDEST_GRID = 5, 2.5
"""The grid of atanh ρ reaches this many standard errors from the residuals' own correlation, and at most so far."""
_GRID_POINTS, _LONG_SERIES = 21, 20_000
"""A longer series has its ρ so well determined that one point serves."""
_BISECTIONS = 20
_LIKELY = np.arange(0.05, 1, 0.1)


def serial_spread(
    series: Series, likelihood: Likelihood, coefficients: Array, independent: Spread, axes: Array, forms: Array
) -> Spread:
    """`independent` holds if the rows are. The first of the `forms` are dual to the columns of `axes`."""
    columns = likelihood.by_coefficient(dict.fromkeys(range(len(likelihood.designs)), np.ones(len(likelihood))))
    residuals, stepped = expected_quantile_residuals(likelihood, coefficients), series.by_step(columns)
    correlations, chances, variances, df = _restricted_likelihood(
        series.by_step(residuals), stepped[likelihood.scale_span], series.gaps
    )
    terms = hermite_terms(likelihood, coefficients)
    whole = columns[:, series.rows] @ columns[:, series.rows].T
    within, factor = whole - stepped @ stepped.T, independent.factor
    sizes, rotation = np.linalg.eigh(factor.T @ (whole * (terms.T @ terms)) @ factor)
    standard = factor @ (rotation / np.sqrt(np.maximum(sizes, 1e-12 * sizes.max()))) @ rotation.T

    covariances, kept, plain = [], _kept_correlation(likelihood, residuals), likelihood.family.without_zero
    has_spread = likelihood.is_shape.any() or (isinstance(plain, CountFamily) and plain.held_shape is not None)
    for correlation, variance in zip(correlations, variances / np.mean(residuals[series.rows] ** 2), strict=True):
        # Correlated residuals understate the errors' spread, which the scale's score is measured in.
        spread = np.where(likelihood.is_shape, 1, np.sqrt(variance) if has_spread else 1)
        latent, meat = np.clip(correlation / kept, -_HIGHEST_CORRELATION, _HIGHEST_CORRELATION), 0 * whole
        for m, term in enumerate(terms, 1):
            between = correlated(stepped, latent ** (m * series.gaps))
            meat += np.outer(term, term) * (between * np.outer(spread, spread) + within)
        covariances.append(factor @ standard.T @ meat @ standard @ factor.T)
    by_form = np.maximum(np.einsum("fi,gij,fj->gf", forms, covariances, forms, optimize=True), 1e-300)
    errors, own_df = _matched_student(by_form, chances, df)
    # The covariance at the median ρ, with each axis given the error that the average has.
    middle, count = np.searchsorted(np.cumsum(chances), 0.5), axes.shape[1]
    sizes, rotation = np.linalg.eigh(forms[:count] @ covariances[middle] @ forms[:count].T)
    factor = axes * (errors / np.sqrt(by_form[middle]))[:count] @ (rotation * np.sqrt(np.maximum(sizes, 0)))
    likely = np.clip(
        weighted_quantiles(correlations, chances, _LIKELY) / kept, -_HIGHEST_CORRELATION, _HIGHEST_CORRELATION
    )
    stretch = Stretch.of(variances * df / np.sum(series.by_step(residuals) ** 2), chances, df)
    return Spread(
        factor, np.maximum(np.minimum(own_df, independent.df), 1), independent.unsupported, stretch, likely.tolist()
    )


def _kept_correlation(likelihood: Likelihood, residuals: Array) -> float:
    """The share of the responses' correlation that censored residuals show. A score may keep all of it.

    It is at least the share of the variance that they keep, and at most 1. This is the geometric mean of the two.
    """
    return 1.0 if likelihood.observations.upper is None else min(float(np.sqrt(np.mean(residuals**2))), 1.0)


def _restricted_likelihood(residuals: Array, columns: Array, gaps: Integers) -> tuple[Array, Array, Array, int]:
    """A grid of ρ, each one's chance under a flat prior, the errors' variance there, and its degrees of freedom."""
    both, count = with_basis(residuals, columns), len(residuals)
    if (df := count - both.shape[1] + 1) < 2:
        raise Refusal("too_few_rows", f"A series of {count} steps is too short for this formula. Use fewer terms.")
    centred = residuals - residuals.mean()
    own = np.clip(centred[1:] @ centred[:-1] / (centred @ centred), -_HIGHEST_CORRELATION, _HIGHEST_CORRELATION)
    reach = min(_GRID_REACH / np.sqrt(count * (1 - own**2)) + 2 * both.shape[1] / count, _WIDEST_GRID)
    ends = np.clip(
        np.arctanh(own) + np.array([-reach, reach]), *np.arctanh([-_HIGHEST_CORRELATION, _HIGHEST_CORRELATION])
    )
    correlations = np.tanh(np.linspace(ends[0], ends[1], _GRID_POINTS)) if count < _LONG_SERIES else np.array([own])
    triangles, log_determinants = np.empty((len(correlations), both.shape[1])), np.empty(len(correlations))
    for k, correlation in enumerate(correlations):
        carried = (correlation**gaps)[:, None]
        innovations = np.vstack([both[:1], (both[1:] - carried * both[:-1]) / np.sqrt(1 - carried**2)])
        triangles[k], log_determinants[k] = np.linalg.qr(innovations).R.diagonal(), np.log1p(-(carried**2)).sum()
    return correlations, *restricted(triangles, log_determinants, np.log1p(-(correlations**2)), df), df


def correlated(columns: Array, carried: Array) -> Array:
    """X R X', where neighbouring steps have the correlations `carried`, and others their products."""
    running = solve_banded((1, 0), [np.ones(len(carried) + 1), np.append(-carried, 0)], columns.T, check_finite=False)
    one_way = columns @ running
    return np.asarray(one_way + one_way.T - columns @ columns.T)


def _matched_student(variances: Array, chances: Array, df: int) -> tuple[Array, Array]:
    """From [ρ, form]: the error and degrees of freedom of one Student law with the 95% interval of their mixture."""
    logs, tail = np.log(variances) / 2, ndtr(SCORE)
    low, high = np.array([logs.min(axis=0), logs.max(axis=0)]) + np.log(stdtrit(df, tail))
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_short = chances @ stdtr(df, np.exp(middle - logs)) < tail
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    own_df = np.maximum(1 / (2 * chances @ (logs - chances @ logs) ** 2 + 1 / df), 1)
    return np.exp(high) / stdtrit(own_df, tail), own_df
