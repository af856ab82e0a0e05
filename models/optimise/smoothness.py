"""The weights of roughness penalties, by the Laplace approximation to the marginal likelihood (Wood 2011).

The log-likelihood is taken as the quadratic that it is at the fit so far (Gu 1992). Along one weight the marginal
likelihood then has a closed form, so each in turn goes to its highest point, and none can stop at a lesser one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import nnls
from scipy.special import softmax

from models.core.arrays import Array, Integers
from models.numerics.newton import ALONE, Evaluation, Objective

_SLIGHTEST, _STIFFEST = 1e-3, 1e5
"""A column's penalty over its information. The first bounds the roughest column's, and the second the smoothest's."""
_LOOSEST = 1e-9
"""Below it, a column that is zero in every row would seem to run away."""
_GRID_STEP, _ZOOMS = 0.5, 3
"""In the log weight. Each zoom is a tenth as wide."""
_MOST_SWEEPS, _SETTLED = 20, 1e-3
"""The second is a sweep's gain in log marginal likelihood."""
_MOST_WALL_STEPS, _HALVINGS = 50, 30
_INSIDE = 1e-10
"""How far within a constraint a solution is, so that rounding cannot take it out."""


@dataclass(frozen=True)
class Roughness:
    """The penalty is half of Σ weight · diagonal · coefficient², over some of the user's coefficients."""

    places: Integers
    """Of those coefficients."""
    forms: Array
    """[place, whitened coefficient], which give them."""
    diagonals: Array
    """[weight, place]."""

    @cached_property
    def to_whitened(self) -> Array:
        """From coordinates in which those coefficients are the user's, and the rest are still whitened."""
        mixed = np.eye(self.forms.shape[1])
        mixed[self.places] = self.forms
        return np.linalg.inv(mixed)

    def matrix(self, precisions: Array) -> Array:
        return np.asarray(self.forms.T * precisions @ self.forms)


@dataclass(frozen=True)
class _Slice:
    """The marginal likelihood along one weight, which is `least` plus some more."""

    least: float
    most: float
    others: Array
    own: Array
    """The other penalties, and its own diagonal, on its columns."""
    variances: Array
    signals: Array
    reach: Array
    """At the least weight: the variances and estimates along the axes that its penalty shares with the posterior, and
    the covariance of every coordinate with those."""

    def heights(self, logs: Array) -> Array:
        weights = np.exp(logs)[:, None]
        growth = 1 + (weights - self.least) * self.variances
        fall = np.log(growth) + self.signals**2 * (weights - self.least) / growth
        return np.asarray((np.log(self.others + weights * self.own) - fall).sum(axis=1) / 2)

    @cached_property
    def grid(self) -> Array:
        return np.arange(np.log(self.least), np.log(self.most) + _GRID_STEP, _GRID_STEP)

    def best(self) -> float:
        logs, step = self.grid, _GRID_STEP
        for _ in range(_ZOOMS):
            top = logs[self.heights(logs).argmax()]
            logs, step = np.clip(top + step * np.linspace(-1, 1, 21), self.grid[0], self.grid[-1]), step / 10
        return float(top)

    def doubt(self, log_weight: float) -> Array:
        """A factor of the estimates' scatter over the weight's posterior, under a prior that is flat in the edf."""
        more, chosen = np.exp(self.grid)[:, None] - self.least, np.exp(log_weight) - self.least
        growth = 1 + more * self.variances
        chances = softmax(self.heights(self.grid) + np.log(np.abs((growth - 1) / growth**2).sum(axis=1) + 1e-300))
        changes = (chosen - more) / (growth * (1 + chosen * self.variances))
        return np.asarray(self.reach @ ((changes * self.signals).T * np.sqrt(chances)))


class Smoothness:
    """The marginal likelihood of the weights, from the log-likelihood's value and derivatives at one point."""

    def __init__(self, roughness: Roughness, point: Array, at: Evaluation, design_effect: float) -> None:
        """The log-likelihood counts for one over `design_effect`."""
        self.roughness, back = roughness, roughness.to_whitened
        curvatures, axes = np.linalg.eigh(at.information[0])
        information = axes * np.maximum(curvatures, 1e-10 * curvatures[-1]) @ axes.T
        self.information = back.T @ information @ back / design_effect
        self.target = (at.gradient[0] + information @ point) @ back / design_effect
        is_held = roughness.diagonals > 0
        self.sizes = is_held @ self.information.diagonal()[roughness.places] / is_held.sum(axis=1)
        """For each weight, the information on a column of its own."""

    def precisions(self, log_weights: Array) -> Array:
        """For each place. Stiffer ones would change nothing, and lose digits."""
        each = np.exp(log_weights)[:, None] * self.roughness.diagonals
        return np.asarray(
            np.minimum(each, 10 * _STIFFEST * self.sizes[:, None]).sum(axis=0).clip(_LOOSEST * self.sizes.min())
        )

    def _slices(self, log_weights: Array) -> Iterator[tuple[int, _Slice]]:
        """Each is made when it is reached, from the weights as they are then."""
        places = self.roughness.places
        for k, diagonal in enumerate(self.roughness.diagonals):
            held, others = (
                diagonal > 0,
                self.precisions(np.where(np.arange(len(log_weights)) == k, -np.inf, log_weights)),
            )
            own = diagonal[held]
            least, most = _SLIGHTEST * self.sizes[k] / own.max(), _STIFFEST * self.sizes[k] / own.min()
            total, picks = self.information.copy(), np.zeros((len(self.target), len(own)))
            total[places, places] += others + least * diagonal
            picks[places[held], np.arange(len(own))] = np.sqrt(own)
            sizes = np.sqrt(total.diagonal())[:, None]
            reach = np.linalg.solve(total / sizes / sizes.T, picks / sizes) / sizes
            variances, axes = np.linalg.eigh(picks.T @ reach)
            reach = reach @ axes
            yield k, _Slice(least, most, others[held], own, np.maximum(variances, 0), self.target @ reach, reach)

    def best(self, log_weights: Array) -> Array:
        found = log_weights.copy()
        for _ in range(_MOST_SWEEPS if len(found) > 1 else 1):
            gain = 0.0
            for k, own in self._slices(found):
                before, found[k] = np.clip(found[k], own.grid[0], own.grid[-1]), own.best()
                gain += float(np.ptp(own.heights(np.array([before, found[k]]))))
            if gain < _SETTLED:
                break
        return found

    def doubt(self, log_weights: Array) -> Array:
        """A factor of what the weights' uncertainty adds to the whitened covariance (Kass and Steffey 1989)."""
        return self.roughness.to_whitened @ np.hstack(
            [own.doubt(log_weights[k]) for k, own in self._slices(log_weights)]
        )


def within_walls(objective: Objective, start: Array, walls: Array) -> Array | None:
    """The maximum at which `walls` times the coefficients is positive, from the maximum without them.

    Each step solves its quadratic programme as Lawson and Hanson's least distance problem. None if it does not settle.
    """
    point, here = start, objective(start[None], ALONE)
    for _ in range(_MOST_WALL_STEPS):
        curvatures, axes = np.linalg.eigh(here.information[0])
        factor = axes / np.sqrt(np.maximum(np.abs(curvatures), 1e-14 * curvatures[-1]))
        free = point + factor @ (here.gradient[0] @ factor)
        system = np.vstack([(walls @ factor).T, _INSIDE - walls @ free])
        system /= np.linalg.norm(system[:-1], axis=0)
        last = np.eye(len(system))[-1]
        miss = system @ nnls(system, last, maxiter=50 * len(walls))[0] - last
        step = free - factor @ miss[:-1] / miss[-1] - point
        if step @ here.information[0] @ step < 1e-9:
            return np.asarray(point + step)
        for _ in range(_HALVINGS):
            there = objective((point + step)[None], ALONE)
            if there.value[0] > (here.value[0] - 1e-7 if (walls @ point >= 0).all() else -np.inf):
                break
            step /= 2
        point, here = point + step, there
    return None
