"""What a correlation among the rows' normal scores does to their spread, and so to a family's shapes.

Correlated residuals understate their spread, and most of all when they also understate their correlation. The
restricted likelihood (Patterson and Thompson 1971) allows for both.
"""

from math import factorial
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss, hermevander
from scipy.special import ndtr, softmax

from models.core.arrays import Array, Integers, spaced_rows
from models.distributions.quantiles import log_quantiles, normal_log_odds
from models.inference.expansion import SCORE
from models.likelihood.likelihood import Likelihood
from models.likelihood.observations import Observations
from models.likelihood.residuals import expected_quantile_residuals
from models.likelihood.rows import row_logliks
from models.numerics.design import sums_by_code
from models.numerics.jets import variables
from models.numerics.roots import bracketed_roots
from models.optimise.starts import PILOT_ROWS, subsample_size

_TERMS = 3
"""Hermite terms. They hold nearly all of a score's variance, and the rest is barely correlated."""
_NODES = 16
_MOST_CLUSTERS = 300
"""With more, the spread's bias is under a tenth of its error."""
_LOG_RATIOS = np.linspace(0, 14, 141)
"""A grid for the log variance of an average cluster's mean over what independent rows would give. Jeffreys's prior
is flat in it."""


class Stretch(NamedTuple):
    """In logs, how much more spread the rows have than their residuals would show if they were independent."""

    median: float = 0
    excess: float = 0
    """The error on the side of more spread, beyond that on the other side, in quadrature."""

    @classmethod
    def of(cls, ratios: Array, chances: Array, df: int) -> "Stretch":
        """For each correlation of a grid: the variance over that of independent rows, and its chance."""
        logs, error, scores = np.log(ratios)[:, None] / 2, 1 / np.sqrt(2 * df), np.array([-SCORE, 0, SCORE])
        lower, median, upper = bracketed_roots(
            lambda end: chances @ ndtr((end - logs) / error) - ndtr(scores),
            logs.min() + scores * error,
            logs.max() + scores * error,
        )
        return cls(median, np.sqrt(max((upper - median) ** 2 - (median - lower) ** 2, 0)) / SCORE)


def with_basis(residuals: Array, columns: Array) -> Array:
    """[row, column]: an orthonormal basis of `columns`, and then the residuals."""
    basis, sizes, _ = np.linalg.svd(columns.T, full_matrices=False)
    return np.column_stack([basis[:, sizes > 1e-8 * sizes[0]], residuals])


def restricted(triangles: Array, log_determinants: Array, log_priors: Array | float, df: int) -> tuple[Array, Array]:
    """For each correlation of a grid, its chance and the variance there.

    `triangles` is the diagonal of R, where QR is `with_basis` made independent under that correlation.
    """
    sizes = np.log(np.abs(triangles))
    heights = log_priors - log_determinants / 2 - sizes[:, :-1].sum(axis=1) - df * sizes[:, -1]
    return softmax(heights), triangles[:, -1] ** 2 / df


def cluster_stretch(likelihood: Likelihood, coefficients: Array, clusters: Integers) -> Stretch:
    """Under a correlation that is the same for any two rows of a cluster."""
    sizes = np.bincount(clusters)
    if not len(sizes) < min(_MOST_CLUSTERS, len(clusters) - likelihood.width):
        return Stretch()
    both = with_basis(expected_quantile_residuals(likelihood, coefficients), likelihood.scale_design.matrix())
    means, df = sums_by_code(clusters, len(sizes), both.T) / sizes, len(both) - both.shape[1] + 1
    within, between = np.linalg.qr(both - means.T[clusters]).R, np.expm1(_LOG_RATIOS) / sizes.mean()
    inflations = 1 + between[:, None] * sizes
    triangles = np.array(
        [np.linalg.qr(np.vstack([within, (means * np.sqrt(sizes / own)).T])).R.diagonal() for own in inflations]
    )
    chances, variances = restricted(triangles, np.log(inflations).sum(axis=1), 0, df)
    return Stretch.of(variances * (1 + between) / variances[0], chances, df)


def hermite_terms(likelihood: Likelihood, coefficients: Array) -> Array:
    """[term, coefficient]: the score of a middle row, in orthonormal Hermite polynomials of its quantile residual."""
    nodes, weights = hermegauss(_NODES)
    predictors = likelihood.take(np.array([len(likelihood) // 2])).predictors(coefficients[None])
    if likelihood.family.holds_zeros:  # Their scores jump, so the nodes must be close together.
        nodes = np.linspace(-5, 5, 201)
        weights = np.exp(-(nodes**2) / 2)
    logs = log_quantiles(likelihood.family, normal_log_odds(nodes)[None], predictors)
    slopes = row_logliks(
        likelihood.family, Observations(logs).recording(likelihood.family, logs), variables(predictors)
    ).first
    scores = np.nan_to_num([np.broadcast_to(slopes.get(k, 0), logs.shape)[0] for k in range(len(predictors))])
    polynomials = hermevander(nodes, _TERMS)[:, 1:] / np.sqrt([factorial(m) for m in range(1, _TERMS + 1)])
    widths = [design.width for design in likelihood.designs]
    return np.repeat((scores * weights / weights.sum() @ polynomials).T, widths, axis=1)


def stretching(likelihood: Likelihood, coefficients: Array) -> Array:
    """The slopes of the coefficients in the log spread of the normal scores.

    Zero if the family has no shape, or has an atom: three Hermite terms cannot then tell its scores apart.
    """
    if not likelihood.is_shape.any() or likelihood.family.holds_zeros:
        return np.zeros(likelihood.width)
    some, rest = (
        hermite_terms(likelihood, coefficients),
        likelihood.take(spaced_rows(len(likelihood), subsample_size(likelihood, PILOT_ROWS))),
    )
    columns = rest.by_coefficient(dict.fromkeys(range(len(rest.designs)), np.ones(len(rest))))
    # The slope of a score's mean is its covariance with z² - 1, which is √2 times the second polynomial.
    return np.asarray(
        np.linalg.lstsq(columns @ columns.T * (some.T @ some), np.sqrt(2) * some[1] * columns.sum(axis=1))[0]
    )
