"""The marginal likelihood of one grouping, by adaptive Gauss-Hermite quadrature (Liu and Pierce 1994).

The score is the posterior mean of the rows' scores, and the information is Louis's (1982). Rows are in the order of
their levels, and the nodes are the members of a batch.
"""

from functools import cache
from itertools import product

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from models.core.arrays import WIDE_BLOCK, Array, Integers, in_parallel
from models.likelihood.modes import Modes, ordered
from models.likelihood.rows import row_logliks, weighted_rows
from models.numerics.jets import constants, variables
from models.numerics.newton import Evaluation

_CELLS = 2 * WIDE_BLOCK
"""Nodes times rows in a thread's task."""


@cache
def _rule(nodes: int, dimensions: int) -> tuple[Array, Array]:
    """[node, dimension], and log weights for an integrand that has its own normal density."""
    points, weights = hermegauss(nodes)
    grid = np.array(list(product(range(nodes), repeat=dimensions)))
    return points[grid], (np.log(weights / weights.sum()) + points**2 / 2)[grid].sum(axis=1)


def quadrature(modes: Modes, nodes: int, *, derivatives: bool = True) -> Evaluation:
    """Of one member, with no axis for it. The coefficients are followed by the factor's entries."""
    (grouping,), covariances = modes.joint.groupings, modes.curvature.first
    starts = grouping.codes.searchsorted(np.arange(grouping.count + 1))
    cuts = np.unique(np.append(grouping.codes[:: max(_CELLS // nodes**grouping.width, 1)], grouping.count)).tolist()
    spreads = np.sqrt(covariances) if grouping.width == 1 else np.linalg.cholesky(covariances)

    def of_levels(levels: slice) -> Evaluation:
        return _of_levels(modes, nodes, levels, starts[levels.start : levels.stop + 1], spreads[levels], derivatives)

    return Evaluation(*map(sum, zip(*in_parallel(of_levels, list(map(slice, cuts, cuts[1:]))), strict=True)))  # type: ignore[arg-type]


def _of_levels(
    modes: Modes, nodes: int, levels: slice, starts: Integers, spreads: Array, derivatives: bool
) -> Evaluation:
    joint, run = modes.joint, slice(starts[0], starts[-1])
    part, grouping, sizes = joint.likelihood.take(run), joint.groupings[0].take(run), np.diff(starts)
    points, log_weights = _rule(nodes, grouping.width)

    def by_level(values: Array) -> Array:
        return np.add.reduceat(values, starts[:-1] - starts[0], axis=-1)

    def by_row(values: Array) -> Array:
        return np.repeat(values, sizes, axis=-1)

    scores = modes.scores[0][levels].T[:, None] + points @ spreads.transpose(1, 2, 0)  # [score, node, level]
    predictors = [own if own.shape[1] == 1 else own[:, run] for own in joint.predictors]
    for k, column, effects in zip(
        grouping.parameters, grouping.columns, np.tensordot(joint.factors[0], scores, 1), strict=True
    ):
        predictors[k] = predictors[k] + column * by_row(effects)
    rows = row_logliks(part.family, part.observations, (variables if derivatives else constants)(predictors))
    rows = part.filled(weighted_rows(rows, part.observations.weights), len(points))
    heights = (
        np.nan_to_num(by_level(rows.value), nan=-np.inf, neginf=-np.inf)
        - np.sum(scores**2, axis=0) / 2
        + log_weights[:, None]
    )
    chances = np.exp(heights - (top := heights.max(axis=0)))
    value = np.sum(top + np.log(total := chances.sum(axis=0))) + np.log(spreads.diagonal(axis1=1, axis2=2)).sum()
    if not derivatives:
        return Evaluation(value, np.zeros(0), np.zeros(0))
    chances /= total
    row_chances = by_row(chances)
    if not chances.all():  # A node so far out may have overflowed.
        rows = rows.map(lambda own: np.where(row_chances > 0, own, 0))

    entries, width = list(zip(*np.nonzero(grouping.free), strict=True)), part.width
    slopes, bend = np.zeros((width + len(entries), *chances.shape)), np.zeros((1, *[width + len(entries)] * 2))
    for k, own in rows.first.items():
        for place, column in enumerate(part.designs[k].matrix(), part.spans[k].start):
            slopes[place] = by_level(own * column)
    for (k, m), own in rows.second.items():
        mean = np.einsum("kn,kn->n", own, row_chances)[None]
        part.designs[k].add_cross(part.designs[m], mean, bend[:, part.spans[k], part.spans[m]])
    for place, (a, b) in enumerate(entries, width):
        k, column, moments = grouping.parameters[a], grouping.columns[a], by_row(chances * scores[b])
        slopes[place] = by_level(rows.first[k] * column) * scores[b]
        for m, (design, span) in enumerate(zip(part.designs, part.spans, strict=True)):
            if ordered(k, m) in rows.second:
                bend[:, span, place] = design.sums(
                    np.einsum("kn,kn->n", rows.second[ordered(k, m)], moments)[None] * column
                )
        for other, (c, d) in enumerate(entries[: place - width + 1], width):
            if (key := ordered(k, grouping.parameters[c])) in rows.second:
                bend[0, other, place] = np.sum(
                    by_level(rows.second[key] * (column * grouping.columns[c])) * chances * scores[b] * scores[d]
                )
    means = np.einsum("pkg,kg->pg", slopes, chances)
    gaps = ((slopes - means[:, None]) * np.sqrt(chances)).reshape(len(slopes), -1)
    return Evaluation(value, means.sum(axis=1), -np.triu(bend[0]) - np.triu(bend[0], 1).T - gaps @ gaps.T)
