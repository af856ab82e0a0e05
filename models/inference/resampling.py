"""Resample a table's rows, as a weight for each."""

import numpy as np

from models.core.arrays import Array, Integers
from models.likelihood.problem import Problem


def resampled_weights(problem: Problem, rng: np.random.Generator, count: int) -> Array:
    """A line for each replicate. Clusters stay whole, and so do runs of a series."""
    case_weights = problem.likelihood.observations.case_weights
    rows = case_weights.shape[1]
    if problem.clusters is not None:
        clusters = int(problem.clusters.max()) + 1
        return _counts(rng.integers(clusters, size=(count, clusters)), clusters)[:, problem.clusters] * case_weights
    if problem.allows_for_series:
        length = max(2, round(2 * rows ** (1 / 3)))
        steps = rng.integers(rows, size=(count, -(-rows // length), 1)) + np.arange(length)
        return _counts(problem.time_order[steps.reshape(count, -1)[:, :rows] % rows], rows) * case_weights
    if problem.has_frequencies:
        return rng.multinomial(problem.n, case_weights[0] / case_weights.sum(), count).astype(float)
    return _counts(rng.integers(rows, size=(count, rows)), rows) * case_weights


def _counts(picks: Integers, choices: int) -> Array:
    lines = len(picks)
    flat = np.bincount((picks + choices * np.arange(lines)[:, None]).ravel(), minlength=lines * choices)
    return flat.reshape(lines, choices).astype(float)
