"""Resample a table's rows, as a weight for each."""

from collections.abc import Iterator

import numpy as np

from models.core.arrays import Array, Integers
from models.core.records import Refusal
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


def held_out_weights(problem: Problem, folds: int) -> Iterator[Array]:
    """For each fold, the weight that it holds out of each row. Groups, clusters and runs of time stay whole."""
    case_weights, rng = (problem.likelihood.observations.case_weights[0], np.random.default_rng([problem.spec.seed, 2]))
    clusters = _whole(problem, folds)
    groups = len(case_weights) if clusters is None else int(clusters.max()) + 1
    if folds > (problem.n if clusters is None else groups):
        raise Refusal("too_few_rows", f"{folds} folds need as many rows, or clusters or groups. Use fewer.")
    if problem.allows_for_series:
        fold = np.argsort(problem.time_order) * folds // len(case_weights)
    elif problem.has_frequencies and clusters is None:
        left = case_weights.astype(int)
        for remaining in range(folds, 0, -1):
            left = left - (held := rng.binomial(left, 1 / remaining))
            yield held.astype(float)
        return
    else:
        fold = (rng.permutation(groups) % folds)[slice(None) if clusters is None else clusters]
    yield from (case_weights * (fold == k) for k in range(folds))


def _whole(problem: Problem, folds: int) -> Integers | None:
    """The clusters; or of the groupings, the one with the fewest levels that are enough."""
    every = sorted((problem.table.distinct(names)[1] for names in problem.formulas.groups), key=np.max)
    return next((codes for codes in every if codes.max() >= folds - 1), every[-1]) if every else problem.clusters
