"""The covariance from leaving out each row or cluster, with Bell and McCaffrey's degrees of freedom (2002).

For rows it is HC3 (MacKinnon and White 1985). Leverages and degrees of freedom are those of least squares on each
parameter's design. Everything is in whitened coefficients.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from models.core.arrays import Array, Integers, Rows, blocks
from models.inference.covariance import Scores, sandwich_factor
from models.inference.latent import Stretch
from models.likelihood.likelihood import Likelihood
from models.likelihood.problem import Problem
from models.numerics.design import sums_by_code
from models.numerics.newton import Penalised, Penalty
from models.optimise.refits import Refitter, batches

_NOTABLE_LEVERAGE, _MOST_NOTABLE = 0.005, 2000
"""Units with more leverage are taken one by one. For the rest a single factor on the score is as good."""
_ALONE = 1 - 1e-8
"""A unit with this leverage in some direction is all that the direction rests on."""
_REFIT_WORK = 3_000_000
"""Rows times refits. A cluster past that takes the step that least squares would."""
_MOST_OVERLAP_NUMBERS = 20_000_000
"""Past this the degrees of freedom ignore that units share their residuals, which overstates them by about one."""
_UNSUPPORTED = 1e3
"""In standard errors of the direction: an estimand with a thousandth of its error there has no interval."""
_TETHER = 1e-5
"""Holds a direction that a refit has no rows for."""


class Spread(NamedTuple):
    factor: Array
    df: Array
    """For each of the forms that were given."""
    unsupported: Array
    stretch: Stretch = Stretch()
    correlations: Sequence[float] = ()


class _Shares(NamedTuple):
    """The covariances of the notable units' steps in each form, under independent normal errors."""

    own: Array
    """[unit, form]: the variances."""
    fitted: Array
    noisy: Array
    """[unit, coefficient, form]. Two units' covariance is minus the sum of each one's `fitted` times the other's."""


@dataclass(frozen=True)
class _Units:
    """The rows or clusters that are left out in turn."""

    problem: Problem
    codes: Integers

    @cached_property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    @cached_property
    def copies(self) -> Array:
        """A row with a frequency is so many units."""
        frequencies = self.problem.frequencies if self.problem.clusters is None else None
        return np.ones(self.count) if frequencies is None else frequencies

    @cached_property
    def weights(self) -> Array:
        """Each row's within one unit."""
        return np.asarray(self.problem.likelihood.observations.case_weights[0] / self.copies[self.codes])

    @cached_property
    def variances(self) -> Array:
        """Of each row's weighted error. A sampling weight does not make a row more precise."""
        return np.ones(len(self.codes)) if self.problem.has_frequencies else self.weights

    @cached_property
    def orthonormal(self) -> Array:
        """Takes a row's columns to those that are orthonormal within each parameter's design."""
        likelihood = self.problem.likelihood
        grams = [design.gram(likelihood.observations.case_weights)[0] for design in likelihood.designs]
        return np.asarray(np.linalg.inv(np.linalg.cholesky(block_diag(*grams))))

    @cached_property
    def meats(self) -> list[Array]:
        """For each parameter, the covariance of its orthonormal coefficients."""
        likelihood = self.problem.likelihood
        weights = likelihood.observations.case_weights * self.variances
        return [
            self.orthonormal[span, span] @ design.gram(weights)[0] @ self.orthonormal[span, span].T
            for design, span in zip(likelihood.designs, likelihood.spans, strict=True)
        ]

    def columns(self, part: Likelihood, rows: Rows) -> Array:
        """[coefficient, row], orthonormal and weighted."""
        matrix = part.by_coefficient(dict.fromkeys(range(len(part.designs)), np.sqrt(self.weights[rows])))
        return self.orthonormal @ matrix

    def total(self, by_row: Callable[[Array], Array]) -> Array:
        """Within each unit, of a function of `columns`."""
        parts = [by_row(self.columns(part, rows)) for rows, part in self.problem.likelihood.parts]
        return sums_by_code(self.codes, self.count, np.concatenate(parts, axis=-1))


def jackknife(problem: Problem, bread: Array, scores: Scores, forms: Array, refitter: Refitter | None) -> Spread:
    """`forms` is [form, coefficient]. With a `refitter`, clusters are left out by exact refits."""
    likelihood, clusters = problem.likelihood, problem.clusters
    units = _Units(problem, np.arange(len(likelihood)) if clusters is None else clusters)
    leverages = units.total(lambda columns: np.array([(columns[span] ** 2).sum(axis=0) for span in likelihood.spans]))
    highest = leverages.max(axis=0)
    notable = np.argsort(-highest)[: min(np.count_nonzero(highest > _NOTABLE_LEVERAGE), _MOST_NOTABLE)]
    sizes = np.minimum(np.bincount(units.codes), np.array([[max(design.width, 1)] for design in likelihood.designs]))
    inflation = 1 / (1 - np.minimum(leverages / sizes, 0.5))
    inflation[:, notable] = 0
    by_coefficient = np.repeat(np.arange(len(likelihood.designs)), [design.width for design in likelihood.designs])
    bulk = sandwich_factor(
        problem, bread, lambda rows, part: scores(rows, part) * inflation[:, units.codes[rows]][by_coefficient]
    )

    contrasts = units.orthonormal @ forms.T
    steps, shares, unsupported = _one_by_one(units, notable, scores, contrasts)
    steps = bread @ steps
    if clusters is not None:
        if refitter is not None:
            steps, unsupported = _refitted(units, notable, refitter, steps, unsupported)
        steps *= np.sqrt(1 - 1 / units.count)
    factor = np.linalg.qr(np.hstack([bulk, steps * np.sqrt(units.copies[notable])]).T).R.T
    sizes = np.sqrt(np.abs(np.vecdot(unsupported.T @ bread, unsupported.T)))
    df = _degrees_of_freedom(units, notable, contrasts, shares)
    return Spread(factor, df, unsupported * sizes * _UNSUPPORTED)


def _one_by_one(units: _Units, notable: Integers, scores: Scores, contrasts: Array) -> tuple[Array, _Shares, Array]:
    """For each notable unit, its score as least squares would inflate it [coefficient, unit], and its shares. Last,
    the directions that rest on one unit.
    """
    likelihood, orthonormal = units.problem.likelihood, units.orthonormal
    has_room = 2 * len(notable) * contrasts.size <= _MOST_OVERLAP_NUMBERS
    steps, alone = np.zeros((likelihood.width, len(notable))), [np.zeros((likelihood.width, 0))]
    shares = _Shares(
        np.zeros((len(notable), contrasts.shape[1])), *np.zeros((2, len(notable) * has_room, *contrasts.shape))
    )
    if not len(rows := np.flatnonzero(np.isin(units.codes, notable))):
        return steps, shares, alone[0]
    part, codes = likelihood.take(rows), units.codes[rows]
    columns, own_scores = units.columns(part, rows), orthonormal @ (scores(rows, part) * units.weights[rows])
    for k, unit in enumerate(notable):
        members = np.flatnonzero(codes == unit)
        steps[:, k], variances = own_scores[:, members].sum(axis=1), units.variances[rows[members]]
        for span, meat in zip(likelihood.spans, units.meats, strict=True):
            directions, sizes, by_row = np.linalg.svd(columns[span, members], full_matrices=False)
            is_alone = sizes**2 > _ALONE
            inflation = np.where(is_alone, 0, 1 / (1 - sizes**2))
            steps[span, k] += directions @ (inflation * sizes**2 * (directions.T @ steps[span, k]))
            # The unit's step is its residuals times `by_row.T @ along`.
            along, noise = (
                (inflation * sizes)[:, None] * (directions.T @ contrasts[span]),
                by_row * variances @ by_row.T,
            )
            fitted, noisy = sizes[:, None] * along, sizes[:, None] * (noise @ along)
            shared = directions.T @ meat @ directions @ fitted
            shares.own[k] += np.sum(along * (noise @ along) - fitted * (2 * noisy - shared), axis=0)
            if has_room:
                shares.fitted[k, span] = directions @ fitted
                shares.noisy[k, span] = directions @ noisy - meat @ directions @ fitted / 2
            alone.append(orthonormal.T[:, span] @ directions[:, is_alone])
    unsupported = np.hstack(alone)
    return np.linalg.solve(orthonormal, steps), shares, unsupported / np.linalg.norm(unsupported, axis=0)


def _degrees_of_freedom(units: _Units, notable: Integers, contrasts: Array, shares: _Shares) -> Array:
    """Satterthwaite's, for each form's estimated variance under independent normal errors."""
    likelihood, first, second = units.problem.likelihood, np.zeros(contrasts.shape[1]), np.zeros(contrasts.shape[1])
    for some in blocks(contrasts.shape[1], _MOST_OVERLAP_NUMBERS // len(likelihood)):
        own = contrasts[:, some]
        by_unit = units.total(lambda columns: np.sum([(own[s].T @ columns[s]) ** 2 for s in likelihood.spans], axis=0))  # noqa: B023
        by_unit *= np.bincount(units.codes, units.variances) / np.bincount(units.codes)
        by_unit[:, notable] = shares.own[:, some].T
        first[some], second[some] = by_unit @ units.copies, by_unit**2 @ units.copies
    if len(shares.fitted):
        copies, fitted, noisy = units.copies[notable], shares.fitted.T, shares.noisy.T
        crossed, squares = fitted * copies @ noisy.mT, (fitted * copies @ fitted.mT) * (noisy * copies @ noisy.mT)
        second += 2 * (squares + crossed * crossed.mT).sum(axis=(1, 2)) - 4 * (fitted * noisy).sum(axis=1) ** 2 @ copies
    return np.asarray(np.maximum(np.nan_to_num(first**2 / second), 1))


def _refitted(
    units: _Units, notable: Integers, refitter: Refitter, steps: Array, unsupported: Array
) -> tuple[Array, Array]:
    """The steps, now exact. A direction that runs away without some cluster is unsupported too."""
    likelihood, steps, directions = refitter.likelihood, steps.copy(), [unsupported]
    tether = _TETHER * unsupported @ unsupported.T / refitter.units[0] ** 2
    for batch in batches(min(len(notable), _REFIT_WORK // len(likelihood)), likelihood):
        if batch.stop > batch.start:
            kept = likelihood.observations.case_weights * (units.codes != notable[batch, None])
            objective = Penalised(likelihood.weighted(kept), Penalty(refitter.centre, tether))
            refits = refitter.climb(objective, np.tile(refitter.centre, (len(kept), 1)))
            steps[:, batch] = np.where(refits.converged, (refitter.centre - refits.coefficients).T, steps[:, batch])
            for _, runaway in refits.factors.values():
                directions.append(runaway / np.linalg.norm(runaway, axis=0))
    return steps, np.hstack(directions)
