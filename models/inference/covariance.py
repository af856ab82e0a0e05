"""Covariances of coefficients. Each is kept as a root: a matrix that times its transpose gives it."""

from collections.abc import Callable, Iterator

import numpy as np

from models.core.arrays import BLOCK, Array, Integers, Rows, blocks
from models.core.records import Refusal
from models.core.specification import SerialCovariance
from models.likelihood.likelihood import Likelihood
from models.likelihood.outcomes import uncensored_outcomes
from models.likelihood.problem import Problem
from models.likelihood.rows import row_logliks
from models.numerics.design import sums_by_code
from models.numerics.jets import variables

Scores = Callable[[Rows, Likelihood], Array]
"""The unweighted estimating function of some rows, one line for each coefficient."""

_NODES = 48
_MOST_SCORES = 500_000_000


def expected_factor(likelihood: Likelihood, coefficients: Array) -> Array:
    """Fisher's information: the observed one, averaged over responses by quadrature."""
    information = np.zeros((likelihood.width, likelihood.width))
    for rows in blocks(len(likelihood), BLOCK // 4):
        part = likelihood.take(rows)
        predictors = part.predictors(coefficients[None])
        outcomes, chances = uncensored_outcomes(part.family, part.observations, predictors, _NODES)
        for (i, j), curvature in row_logliks(part.family, outcomes, variables(predictors)).second.items():
            mean = -np.where(chances > 0, chances * curvature, 0).sum(axis=0) * part.observations.case_weights
            part.designs[i].add_cross(part.designs[j], mean, information[None, part.spans[i], part.spans[j]])
    try:
        covariance_factor: Array = np.linalg.inv(np.linalg.cholesky(information, upper=True))
    except np.linalg.LinAlgError:
        raise Refusal(
            "singular_information", "The expected information is singular here. Use the `observed` covariance."
        ) from None
    return covariance_factor


def sandwich_factor(problem: Problem, bread: Array, scores: Scores) -> Array:
    """`bread` is the inverse slope of the summed scores."""
    meat = np.zeros((len(bread), len(bread)))
    for piece in _independent_scores(problem, scores):
        meat += piece @ piece.T
    variances, axes = np.linalg.eigh(meat)
    covariance_factor: Array = bread @ axes * np.sqrt(np.maximum(variances, 0))
    return covariance_factor


def _independent_scores(problem: Problem, scores: Scores) -> Iterator[Array]:
    """Columns whose outer products add up to the variance of the total score."""
    if problem.clusters is not None:
        count = int(problem.clusters.max()) + 1
        if count < 2:
            raise Refusal("too_few_clusters", "The rows are all in one cluster. A cluster covariance needs several.")
        yield _summed_by(problem, scores, problem.clusters) * np.sqrt(count / (count - 1))
    elif isinstance(problem.spec.covariance, SerialCovariance):
        series = _series(problem, scores, problem.spec.covariance)
        lags = newey_west_lags(problem.spec.covariance, series.shape[1])
        # Bartlett's weights are the overlaps of moving sums over lags + 1 steps.
        running = np.pad(series, ((0, 0), (lags + 1, lags))).cumsum(axis=1)
        yield (running[:, lags + 1 :] - running[:, : -lags - 1]) / np.sqrt(lags + 1)
    else:
        for rows, part in problem.likelihood.parts:
            case_weights = part.observations.case_weights
            yield scores(rows, part) * (np.sqrt(case_weights) if problem.has_frequencies else case_weights)


def newey_west_lags(covariance: SerialCovariance, steps: int) -> int:
    lags = int(4 * (steps / 100) ** (2 / 9)) if covariance.lags is None else covariance.lags
    if lags >= steps:
        raise Refusal("too_few_rows", f"A series of {steps} steps is too short for {lags} lags. Use fewer.")
    return lags


def _series(problem: Problem, scores: Scores, covariance: SerialCovariance) -> Array:
    """The score of each step in time. Rows that share a time are one step."""
    if covariance.time is not None:
        return _summed_by(problem, scores, np.unique(problem.table.numbers(covariance.time), return_inverse=True)[1])
    series = _summed_by(problem, scores, np.arange(len(problem.table)))
    if not problem.has_frequencies:
        return series
    _require_room(problem, problem.n)
    repeats = problem.likelihood.observations.case_weights[0]
    return np.repeat(series / repeats, repeats.astype(int), axis=1)


def _summed_by(problem: Problem, scores: Scores, codes: Integers) -> Array:
    count = int(codes.max()) + 1
    _require_room(problem, count)
    total = np.zeros((problem.likelihood.width, count))
    for rows, part in problem.likelihood.parts:
        present, local = np.unique(codes[rows], return_inverse=True)
        total[:, present] += sums_by_code(local, len(present), scores(rows, part) * part.observations.case_weights)
    return total


def _require_room(problem: Problem, units: int) -> None:
    if units * problem.likelihood.width > _MOST_SCORES:
        raise Refusal(
            "too_large",
            f"Clusters or time steps times coefficients may come to at most {_MOST_SCORES:,}. "
            "Use fewer terms, or the `sandwich` covariance.",
        )
