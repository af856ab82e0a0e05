"""Skovgaard's corrections to the likelihood ratio: of one parameter (1996), and of several (2001).

Both rest on covariances, under the fit, of the score at the fit with the score and the log-likelihood elsewhere.
"""

import numpy as np

from models.core.arrays import Array, Integers, Mask, blocks
from models.likelihood.likelihood import Likelihood
from models.likelihood.outcomes import possible_outcomes
from models.likelihood.rows import row_logliks
from models.numerics.jets import variables
from models.numerics.newton import Evaluation

_BATCH_NUMBERS = 60_000
"""Outcomes times points times rows at once, so that the arrays stay in the cache."""
_LEAST_RATIO = 0.01
"""Below this the correction is rounding error, and the p-value is near 1 anyway."""
_NEGLIGIBLE = 1e-13
"""An outcome less likely than this is left out: its score may have overflowed."""


class ScoreCovariances:
    def __init__(self, likelihood: Likelihood, fits: Array) -> None:
        """`fits` is [member, coefficient], one for each member of the likelihood's observations."""
        self.likelihood, observations = likelihood, likelihood.observations
        self.outcomes = possible_outcomes(likelihood.family, observations, likelihood.predictors(fits))
        layout = len(fits), len(likelihood)
        self.probabilities = np.concatenate(
            [np.broadcast_to(chance, (len(own.lower), *layout)) for own, chance in self.outcomes]
        )
        self.logliks, scores = self._at_outcomes(likelihood, fits, np.arange(len(fits)))
        # Centring makes each sum a covariance, whatever the quadrature leaves of the score's mean.
        centred = scores - (scores * self.probabilities).sum(axis=1, keepdims=True)
        self.weighted_scores = centred * self.probabilities * observations.case_weights
        self.information = _cross(likelihood, self.weighted_scores, scores)
        """Fisher's, as [member, coefficient, coefficient]."""

    def _at_outcomes(self, likelihood: Likelihood, points: Array, members: Integers) -> tuple[Array, Array]:
        """Log-likelihoods [outcome, point, row], and scores [parameter, outcome, point, row]."""
        predictors, layout = variables(likelihood.predictors(points)), (len(points), len(likelihood))
        found, start = np.zeros((1 + len(predictors), len(self.probabilities), *layout)), 0
        for outcomes, _ in self.outcomes:
            own = outcomes.map(lambda part: part if part.shape[-2] == 1 else part[..., members, :])
            rows, span = row_logliks(likelihood.family, own, predictors), slice(start, start + len(own.lower))
            found[0, span], start = rows.value, span.stop
            for parameter, slope in rows.first.items():
                found[1 + parameter, span] = slope
        np.copyto(found, 0, where=self.probabilities[:, members] < _NEGLIGIBLE)
        return found[0], found[1:]

    def __call__(self, points: Array, members: Integers) -> tuple[Array, Array]:
        """Skovgaard's S [point, coefficient, coefficient] and q [point, coefficient], each from its member's fit."""
        crosses, gains = [], []
        for run in blocks(len(points), _BATCH_NUMBERS // self.probabilities[:, 0].size):
            some = self.likelihood.members(members[run])
            logliks, scores = self._at_outcomes(some, points[run], members[run])
            weighted = self.weighted_scores[:, :, members[run]]
            crosses.append(_cross(some, weighted, scores))
            by_row = np.einsum("akpn,kpn->apn", weighted, self.logliks[:, members[run]] - logliks)
            gains.append(np.hstack([d.sums(own) for d, own in zip(some.designs, by_row, strict=True)]))
        return np.concatenate(crosses), np.concatenate(gains)


def _cross(likelihood: Likelihood, left: Array, right: Array) -> Array:
    designs, spans = likelihood.designs, likelihood.spans
    by_row = np.einsum("akpn,bkpn->abpn", left, right)
    total = np.zeros((left.shape[2], likelihood.width, likelihood.width))
    for a, b in np.ndindex(by_row.shape[:2]):
        designs[a].add_cross(designs[b], by_row[a, b], total[:, spans[a], spans[b]])
    return total


def log_determinant(matrices: Array) -> Array:
    """NaN where it is not positive."""
    sign, size = np.linalg.slogdet(matrices)
    return np.where(sign > 0, size, np.nan)


def solved(matrices: Array, vectors: Array) -> Array:
    """A batch of linear systems. NaN for a singular one."""
    try:
        return np.linalg.solve(matrices, vectors[..., None])[..., 0]
    except np.linalg.LinAlgError:
        regular = (np.linalg.slogdet(matrices).sign != 0)[:, None]
        return np.where(
            regular, solved(np.where(regular[..., None], matrices, np.eye(vectors.shape[1])), vectors), np.nan
        )


def modified_root(
    root: Array, gradient: Array, observed: Array, expected: Array, held: Array, cross: Array, gain: Array
) -> Array:
    """r* = r + log(u / r) / r, for a batch. NaN where u / r is not positive.

    `observed` and `expected` are the informations at the fit. At the held fit, `gradient` is the estimand's, and
    `held` is the information of the Lagrangian, whose part along the constraint is all that matters.
    """
    log_nuisance = log_determinant(held) + np.log(np.vecdot(gradient, solved(held, gradient)))
    log_volume = log_determinant(cross) - log_determinant(expected) + (log_determinant(observed) - log_nuisance) / 2
    return np.asarray(root + (np.log(np.vecdot(gradient, solved(cross, gain)) / root) + log_volume) / root)


def modified_ratio(both: Evaluation, at_fit: ScoreCovariances, null: Array, nuisance: Array, free: Mask) -> float:
    """w** = w (1 - log γ / w)², which is very nearly chi-squared. It is w itself where γ is not positive.

    `null` is the maximum of a smaller model, whose tangent space is the columns of `nuisance`, and `both` is the
    likelihood at the fit and there. Only the `free` coefficients count.
    """
    (values, scores, observed), likelihood = both, at_fit.likelihood
    ratio, df = max(2 * (values[0] - values[1]), 0), free.sum() - nuisance.shape[1]
    among = np.ix_(free, free)
    crosses, gains = at_fit(null[None], np.zeros(1, dtype=int))
    cross, gain, score, tangent = crosses[0][among], gains[0, free], scores[1, free], nuisance[free]
    expected, at_null = at_fit.information[0][among], ScoreCovariances(likelihood, null[None]).information[0][among]
    try:
        # The observed information of the fit, carried to the null.
        carried = at_null @ np.linalg.solve(cross, observed[0][among] @ np.linalg.solve(expected, cross))
        quadratic, linear = score @ np.linalg.solve(carried, score), score @ np.linalg.solve(cross, gain)
    except np.linalg.LinAlgError:
        return float(ratio)
    held, carried = (tangent.T @ each @ tangent for each in (observed[1][among], carried))
    log_gamma = (
        (log_determinant(at_null) + log_determinant(expected) + log_determinant(held) - log_determinant(carried)) / 2
        - log_determinant(cross)
        + df / 2 * np.log(quadratic / ratio)
        + np.log(ratio / linear)
    )
    return float(max(ratio - log_gamma, 0) ** 2 / ratio if np.isfinite(log_gamma) and ratio > _LEAST_RATIO else ratio)
