"""The least of a quadratic plus weighted norms of groups of its variables: a lasso (grouped: Yuan and Lin 2006).

A proximal gradient step decides which groups are in. On those the objective is smooth, and Newton's steps follow.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from models.core.arrays import Array, Integers

_MOST_ROUNDS, _MOST_NEWTON_STEPS = 500, 50
_FEWEST_ENTERING, _JITTER = 4, 1e-11


@dataclass(frozen=True)
class Lasso:
    """x' curvature x / 2 - target x + Σ weight |x in the group|."""

    curvature: Array
    target: Array
    groups: Integers
    weights: Array
    """For each group. One of 0 is always in."""

    def norms(self, x: Array) -> Array:
        return np.sqrt(np.bincount(self.groups, x * x))

    def height(self, x: Array) -> float:
        return float(x @ (self.curvature @ x / 2 - self.target) + self.weights @ self.norms(x))

    @cached_property
    def _steps(self) -> Array:
        """For each group, short enough that a step on all of them at once descends (by Gershgorin's bound)."""
        sizes = np.sqrt(self.curvature.diagonal())
        bounds = np.zeros(len(self.weights))
        np.maximum.at(bounds, self.groups, np.abs(self.curvature) @ (1 / sizes) * sizes)
        return 1 / bounds

    def _proximal(self, x: Array) -> Array:
        """Only the most pressing groups come in, since Newton's steps would put the rest out again one by one."""
        moved, is_out = x + self._steps[self.groups] * (self.target - self.curvature @ x), self.norms(x) == 0
        shares = np.maximum(1 - self._steps * self.weights / (self.norms(moved) + 1e-300), 0)
        waiting = np.flatnonzero(is_out & (self.weights > 0))
        shares[waiting[np.argsort(-shares[waiting])[_FEWEST_ENTERING + np.count_nonzero(~is_out) // 8 :]]] = 0
        return np.asarray(moved * shares[self.groups])

    def bend(self, x: Array) -> tuple[Integers, Array, Array]:
        """The variables that are in, and the gradient and the Hessian of the norms among them."""
        norms = self.norms(x)
        kept = np.flatnonzero(((norms > 0) | (self.weights == 0))[self.groups])
        groups = self.groups[kept]
        ways, rates = x[kept] / (norms[groups] + 1e-300), self.weights[groups] / (norms[groups] + 1e-300)
        bend = (np.eye(len(kept)) - np.outer(ways, ways) * (groups == groups[:, None])) * rates[:, None]
        return kept, self.weights[groups] * ways, bend * (np.bincount(groups)[groups] > 1)

    def _newton(self, x: Array) -> tuple[Array, bool]:
        """And whether a group has left. One that would pass through zero stops there."""
        (kept, slopes, bend), step = self.bend(x), np.zeros(len(x))
        system = self.curvature[np.ix_(kept, kept)] + bend
        system += _JITTER * np.diag(system.diagonal())
        step[kept] = np.linalg.solve(system, (self.target - self.curvature @ x)[kept] - slopes)
        inward = -np.bincount(self.groups, x * step)
        zeros = np.where((inward > 0) & (self.weights > 0), self.norms(x) ** 2 / inward, np.inf)
        first, height = min(zeros.min(), 1), self.height(x)
        for length in dict.fromkeys([1, max(first, 0.25), first, first / 4, first / 16]):
            trial = np.where((zeros <= length)[self.groups], 0, x + length * step)
            if self.height(trial) < height:
                return trial, first <= length
        return x, False

    def least(self, start: Array, tolerance: float) -> Array:
        """Until a round lowers it by less than `tolerance`, and changes no group's side."""
        x, height = start, self.height(start)
        for _ in range(_MOST_ROUNDS):
            before, x = self.norms(x) > 0, self._proximal(x)
            for _ in range(_MOST_NEWTON_STEPS):
                x, has_left = self._newton(x)
                if not has_left:
                    break
            gain, height = height - self.height(x), self.height(x)
            if gain < tolerance and (np.array_equal(before, self.norms(x) > 0) or gain < tolerance * 1e-3):
                break
        return x
