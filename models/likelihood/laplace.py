"""Laplace's approximation to the marginal likelihood, for several groupings."""

from itertools import product

import numpy as np

from models.core.arrays import Array
from models.likelihood.modes import Modes, ordered

_STEP = 1e-6
"""In a predictor's unit, for the rows' third derivatives."""


def laplace_value(modes: Modes) -> float:
    return modes.height - modes.curvature.log_determinant / 2


def skews(modes: Modes, units: Array) -> tuple[dict[int, Array], list[Array]]:
    """The slopes of minus half the log determinant in each row's predictors, and how they move the scores.

    That move is also how far the scores' posterior means lie from their modes (Tierney and Kadane 1986).
    """
    joint, rows, every = modes.joint, modes.rows, range(len(modes.joint.predictors))
    shifts, zero = joint.shifts(modes.scores), np.zeros(len(joint.likelihood))
    pulls: dict[int, Array] = dict.fromkeys(every, zero)
    for m in joint.random:
        moved = joint.rows(shifts | {m: shifts[m] + _STEP * units[m]}, every).second
        for k in joint.random:
            half = modes.covariance(k, m) / (2 * _STEP * units[m])
            for other in (own for own in every if ordered(k, own) in moved):
                pulls[other] = pulls[other] + half * (moved[ordered(k, other)] - rows.second[ordered(k, other)])
    sides = [(own @ factor)[..., None] for own, factor in zip(joint.by_level(pulls), joint.factors, strict=True)]
    return pulls, [own[..., 0] for own in modes.curvature.solve(sides)]


def laplace_gradient(modes: Modes, units: Array) -> Array:
    """In the coefficients, and then the factors' entries. `units` are the predictors'.

    The determinant moves with the rows' curvatures, directly and through the modes. One solve carries the second part
    back to the rows (Kristensen et al. 2016).
    """
    joint, rows, every = modes.joint, modes.rows, range(len(modes.joint.predictors))
    zero, (pulls, adjoint) = np.zeros(len(joint.likelihood)), skews(modes, units)
    slopes = {k: rows.first.get(k, zero) + pulls[k] for k in every}
    for k, (m, move) in product(every, joint.shifts(adjoint).items()):
        slopes[k] += rows.second.get(ordered(k, m), zero) * move
    found = [design.sums(slopes[k][None])[0] for k, design in enumerate(joint.likelihood.designs)]
    by_level = zip(joint.by_level(slopes), joint.by_level(rows.first), strict=True)
    for own, (total, plain), scores, back, reach in zip(
        joint.groupings, by_level, modes.scores, adjoint, modes.reaches, strict=True
    ):
        entries = total.T @ scores + plain.T @ back
        for (a, k), m in product(enumerate(own.parameters), joint.random):
            entries[a] += own.columns[a] * rows.second.get(ordered(k, m), zero) @ reach[m]
        found.append(entries[own.free])
    return np.concatenate(found)


def profiled_information(modes: Modes) -> Array:
    """Of the coefficients, with the scores at their modes. It leaves out the determinant's slight curvature."""
    likelihood = modes.joint.likelihood
    total = np.zeros((1, likelihood.width, likelihood.width))
    for (i, j), own in modes.rows.second.items():
        likelihood.designs[i].add_cross(
            likelihood.designs[j], own[None], total[:, likelihood.spans[i], likelihood.spans[j]]
        )
    through_modes = (
        np.tensordot(own, slopes, ((0, 1), (0, 1))) for own, slopes in zip(modes.crossed, modes.slopes, strict=True)
    )
    return np.asarray(-np.triu(total[0]) - np.triu(total[0], 1).T - sum(through_modes))
