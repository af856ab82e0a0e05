"""The uncertainty of a fit with random effects, by restricted likelihood and Satterthwaite's degrees of freedom.

With few groups the marginal likelihood understates their spread, as least squares does without its n - p. So intervals
rest on the likelihood with the coefficients integrated out (Patterson and Thompson 1971; Cox and Reid 1987), and allow
for the error of the spreads (Giesbrecht and Burns 1985).
"""

from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from models.core.arrays import Array, Integers
from models.likelihood.groups import factors_of
from models.likelihood.likelihood import Likelihood
from models.likelihood.marginal import ROUGHNESS, Marginal
from models.numerics.newton import (
    ALONE,
    Evaluation,
    Objective,
    Penalised,
    Penalty,
    Remembered,
    is_positive_definite,
    maximise,
)
from models.optimise.maximum import Maximum, is_runaway

_MANY_GROUPS, _MANY_ROWS = 300, 100
"""With so many levels, and so many rows for each coefficient, the restriction changes next to nothing."""
_STEP, _LARGEST_ERROR = 0.05, 0.5
"""Differences are taken over the first times a spread's error, which counts as at most the second times its unit."""
_MOST_CROSSED, _MOST_STEPS, _SETTLED = 8, 30, 1e-3
"""With more spreads than the first, the restriction's cross derivatives are left out."""
_ONE_STEP = 0.25
"""In standard errors."""
MOST_DF = 1e6


class Restricted(NamedTuple):
    point: Array
    factor: Array
    """Of the covariance of the objective's coefficients. Its columns are the axes."""
    changes: Array
    """[source, axis, axis]: how that covariance moves with each independent error of the spreads."""
    between: Array | None = None
    """[axis, direction]. A form's squared length along these, over its own, is the least that 1 / df can be."""

    def df(self, forms: Array) -> Array:
        """Of each of [form, axis]."""
        moves, variances = (
            np.einsum("fi,sij,fj->fs", forms, self.changes, forms, optimize=True),
            np.vecdot(forms, forms),
        )
        found = 2 * variances**2 / np.vecdot(moves, moves)
        if self.between is not None:
            found = np.fmin(found, variances / np.sum((forms @ self.between) ** 2, axis=1))
        return np.asarray(np.nan_to_num(found, nan=MOST_DF).clip(1, MOST_DF))

    def widened(self, more: Array) -> "Restricted":
        """With more axes, [coefficient, axis], whose variance is taken as known."""
        extra = (0, more.shape[1])
        between = None if self.between is None else np.pad(self.between, (extra, (0, 0)))
        return Restricted(
            self.point, np.hstack([self.factor, more]), np.pad(self.changes, ((0, 0), extra, extra)), between
        )


@dataclass
class _Restriction:
    """The objective, less half the log determinant of the information on all but the `spreads`."""

    objective: Penalised
    marginal: Marginal
    centre: Array
    spreads: Integers
    others: Integers
    follow: Array
    """[coefficient, spread]: how the maximum moves with each."""
    steps: Array
    slopes: Array | None = None
    """Of that information in each spread, where it was last evaluated."""

    @property
    def size(self) -> float:
        return self.marginal.size

    def __call__(self, coefficients: Array, members: Integers) -> Evaluation:
        value, gradient, information = self.objective(coefficients, members)
        here = self.centre + self.follow @ (coefficients[0] - self.centre)[self.spreads]
        among, moves = np.ix_(self.others, self.others), (self.follow * self.steps).T

        def at(move: Array | float) -> Array:
            own = self.marginal.information(here + move)  # A spread that runs away has the penalty's alone.
            return np.asarray((np.pad(own, (0, len(here) - len(own))) + self.objective.penalty.precision)[among])

        def height(matrices: Array) -> Array:
            return np.asarray(-np.log(np.linalg.cholesky(matrices).diagonal(axis1=-1, axis2=-2)).sum(axis=-1))

        try:
            above, below = (np.array([at(side * move) for move in moves]) for side in (1, -1))
            middle, up, down = height(at(0)), height(above), height(below)
            bend = np.diag(up + down - 2 * middle)
            for i, j in combinations(range(len(moves)) if len(moves) <= _MOST_CROSSED else (), 2):
                bend[i, j] = bend[j, i] = height(at(moves[i] + moves[j])) - up[i] - up[j] + middle
        except np.linalg.LinAlgError:
            return Evaluation(value * np.nan, gradient, information)
        self.slopes = (above - below) / (2 * self.steps[:, None, None])
        gradient[0, self.spreads] += (up - down) / (2 * self.steps)
        information[0][np.ix_(self.spreads, self.spreads)] -= bend / np.outer(self.steps, self.steps)
        return Evaluation(value + middle, gradient, information)


def is_slight(marginal: Marginal) -> bool:
    likelihood = marginal.likelihood
    return (
        min(own.count for own in marginal.groupings) >= _MANY_GROUPS
        and likelihood.size >= _MANY_ROWS * likelihood.width
    )


def restricted(marginal: Marginal, precision: Array, top: Maximum, given: Likelihood, *, is_needed: bool) -> Restricted:
    """`precision` is the penalty's, and `given` the likelihood with the effects known.

    Where the restricted likelihood has no maximum, the fit's own covariance stands.
    """
    count = top.covariance_factor.shape[1]
    if is_needed and (marginal.likelihood.family.one_peak or top.converged):
        with suppress(np.linalg.LinAlgError):
            return _restricted(marginal, precision, top, given)
    return Restricted(top.coefficients, top.covariance_factor, np.zeros((0, count, count)))


def _restricted(marginal: Marginal, precision: Array, top: Maximum, given: Likelihood) -> Restricted:
    units, point = marginal.units, top.coefficients
    # What runs away is held where it is.
    held = (top.runaway / units[:, None] / np.linalg.norm(top.runaway / units[:, None], axis=0)) / units[:, None]
    objective = Penalised(marginal, Penalty(0 * point, precision + held @ held.T, -held @ (point @ held)))
    spreads = marginal.spreading[~is_runaway(top.covariance_factor, top.runaway)[marginal.spreading]]
    others, information = np.setdiff1d(np.arange(len(point)), spreads), objective(point[None], ALONE).information[0]
    follow = np.eye(len(point))[:, spreads]
    follow[others] = -np.linalg.solve(information[np.ix_(others, others)], information[np.ix_(others, spreads)])
    errors = np.minimum(np.linalg.norm(top.covariance_factor, axis=1), _LARGEST_ERROR * units)
    own = _Restriction(objective, marginal, point, spreads, others, follow, _STEP * errors[spreads])
    # A deviation of zero is always stationary, so the climb starts beside it.
    is_small = np.append(0 * point[: marginal.likelihood.width], marginal.is_diagonal) * errors > np.abs(point)
    point, information = _climb(Remembered(own), np.where(is_small, errors, point), units)
    assert own.slopes is not None
    factor = np.linalg.inv(np.linalg.cholesky(information)).T
    conditional = np.linalg.solve(information[np.ix_(others, others)], np.linalg.inv(factor).T[others])
    sources = np.linalg.qr(factor[spreads].T).R
    changes = np.tensordot(sources, conditional.T @ own.slopes @ conditional, 1)
    axes = np.linalg.eigh(np.sum(changes @ changes, axis=0)).eigenvectors
    found = Restricted(point, factor @ axes, axes.T @ changes @ axes)
    return _with_correlations(found, marginal, objective.penalty.precision, given)


def _climb(objective: Objective, start: Array, units: Array) -> tuple[Array, Array]:
    """The maximum and its information. With many groups one step reaches it."""
    value, (gradient,), (information,) = objective(start[None], ALONE)
    is_concave = np.isfinite(value[0]) and is_positive_definite(information[None] * np.outer(units, units))[0]
    if is_concave and (step := np.linalg.solve(information, gradient)) @ gradient < _ONE_STEP**2:
        return start + step, information
    optima = maximise(
        objective,
        start[None],
        units,
        max_iterations=_MOST_STEPS,
        precision=_SETTLED / objective.size,
        roughness=ROUGHNESS,
    )
    if not optima.reached[0]:
        raise np.linalg.LinAlgError
    return optima.coefficients[0], optima.information[0]


def entry_errors(own: Restricted, width: int) -> Array:
    """[source, coefficient]: independent errors of the factors' entries, which follow `width` coefficients."""
    return np.pad(np.linalg.qr(own.factor[width:].T).R, ((0, 0), (width, 0)))


def wide_point(own: Restricted, marginal: Marginal) -> Array:
    """With each covariance at its mean over its own error, which is above zero even where its estimate is not."""
    errors = entry_errors(own, width := marginal.likelihood.width)[:, width:]
    errors = errors * np.minimum(1, 1 / np.abs(errors / marginal.entry_units).max(axis=1))[:, None]
    groupings = marginal.groupings
    each = zip(groupings, *(factors_of(groupings, entries) for entries in (own.point[width:], *errors)), strict=True)
    triangles = [np.linalg.qr(np.hstack(factors).T).R.T[grouping.free] for grouping, *factors in each]
    return np.concatenate([own.point[:width], *triangles])


def _with_correlations(own: Restricted, marginal: Marginal, precision: Array, given: Likelihood) -> Restricted:
    """Few groups often put a correlation at ±1, where one effect seems to be known from another.

    So the coefficients' covariance counts twice what they owe to the fitted covariances, as in Kenward and Roger
    (1997), and gains what it would at the wide point. Its part between the groups has no more degrees of freedom than
    they leave.
    """
    counts = [each.count for each in marginal.groupings if each.free.sum() > each.width]
    if not counts:
        return own
    width = given.width
    others = np.setdiff1d(np.arange(width), marginal.spreading)
    fitted, wide = (
        np.linalg.inv((marginal.information(point) + precision[:width, :width])[np.ix_(others, others)])
        for point in (own.point, wide_point(own, marginal))
    )
    owed = own.factor[others] @ np.linalg.qr(own.factor[width:].T).Q
    sizes, axes = np.linalg.eigh(wide - fitted + owed @ owed.T)
    own = own.widened(np.eye(len(own.point))[:, others] @ (axes * np.sqrt(sizes.clip(0))))
    sizes, axes = np.linalg.eigh(
        own.factor[:width].T @ given(own.point[None, :width]).information[0] @ own.factor[:width]
    )
    shares = 1 - 1 / np.maximum(sizes, 1)
    return own._replace(between=axes * np.sqrt(shares / max(min(counts) - shares.sum(), 1)))
