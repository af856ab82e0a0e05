"""The intervals of r* without the rows, from profiles that the fit took along a few axes of its coefficients.

Along axes with a fair number of events, an interval is the second-order expansion of r*, as in DiCiccio and Efron's
ABC method (1992). Along sparse ones the estimand is evaluated at the profile's ends, and the changes are added in
quadrature (Zou and Donner 2008). That is rougher, so `signed_roots.py` walks such an estimand's own profile if it can.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import chdtrc, exprel, log_ndtr, ndtr, ndtri

from models.core.arrays import Array
from models.core.records import Request
from models.inference.estimands import Estimands, LinearForms, Local
from models.inference.slices import Slice, Sliced, sliced_p_value
from models.inference.uncertainty import Uncertainty, Wald
from models.numerics.predictor import spans_of
from models.optimise.maximum import is_runaway

SCORE = 1.959963984540054
"""Profiles are stored at this score, that of a 95% interval."""
OTHER_SCORES = (0.5, 3.5)
SPARSE = 1 / 20
"""One over the events behind an estimand. With fewer, the expansion can be off by a tenth of a standard error."""
_DRIFT = 100
"""On a ridge to a shape's limit, what has a finite limit still drifts. To run away it must move this many errors."""
_CURVED_TO = 3.0
"""Beyond this score an end goes on in a straight line, since the profiles say nothing of it."""
_MOST_SKEW = 0.5
"""For each unit of score, in logs. It is what a single event gives."""
_SCORES = np.concatenate([[-40], np.linspace(-_CURVED_TO, _CURVED_TO, 241), [40]])
"""For inverting the ends. Past 40 a tail is below the range of floating point."""


class AxisProfile(Request):
    axis: Annotated[int, Field(ge=0)]
    shift: float
    """Where r* is zero, in standard errors from the estimate."""
    lower: list[float]
    upper: list[float]
    """The coefficients at the two ends."""


class SparseAxes(Request):
    """Axes that rest on few events, and that have to be taken together."""

    axes: list[Annotated[int, Field(ge=0)]]
    edge: Annotated[list[list[float]], Field(min_length=1)]
    """Coefficients at the ends of profiles among them, or as far as one with no end was followed."""


class Outpost(Request):
    """A point far from the fit that is nearly as likely: another top, or one on the way from a limit."""

    depth: Annotated[float, Field(ge=0)]
    """The root of its likelihood ratio."""
    coefficients: list[float]


class Profiled(Request):
    """The axes are the columns of the model's covariance factor."""

    sparsities: list[Annotated[float, Field(ge=0)]]
    """For each axis, one over the number of events that it rests on."""
    profiles: list[AxisProfile]
    sparse: list[SparseAxes]
    stretch: Annotated[float, Field(gt=0)] = 1
    """On the axes with no profile: the spread of log y where r* is zero, over the fitted one."""
    outposts: list[Outpost] = Field(default_factory=list)
    slices: list[Slice] = Field(default_factory=list)
    bounds: list[list[float]] = Field(default_factory=list)
    """The coefficients at the one end that each runaway coefficient has."""
    other_bounds: list[list[list[float]]] = Field(default_factory=list)
    """Where rows have no events: the same at each of `OTHER_SCORES`."""

    @property
    def profiled_axes(self) -> list[int]:
        return [each.axis for each in self.profiles] + [axis for group in self.sparse for axis in group.axes]


@dataclass(frozen=True)
class Expansion(Uncertainty):
    wald: Wald
    profiled: Profiled

    @cached_property
    def sparsities(self) -> Array:
        return np.array(self.profiled.sparsities)

    @cached_property
    def _edges(self) -> tuple[Array, list[int]]:
        """Every sparse group's edge as [point, coefficient], and where each group starts."""
        groups = self.profiled.sparse
        starts = [span.start for span in spans_of(len(group.edge) for group in groups)]
        return np.array([point for group in groups for point in group.edge]), starts

    @cached_property
    def centre(self) -> Array:
        axes = self.wald.covariance_factor[:, [each.axis for each in self.profiled.profiles]]
        return np.asarray(self.wald.centre + axes @ [each.shift for each in self.profiled.profiles])

    @cached_property
    def _terms(self) -> tuple[Array, Array]:
        """[coefficient, axis]: the odd and the even part of the move from the centre to a profile's ends."""
        axes = self.wald.covariance_factor
        odd, even = SCORE * self.profiled.stretch * axes, np.zeros(axes.shape)
        odd[:, self.profiled.profiled_axes] = 0
        for each in self.profiled.profiles:
            lower, upper = np.array([each.lower, each.upper]) - self.wald.centre - each.shift * axes[:, each.axis]
            odd[:, each.axis], even[:, each.axis] = (upper - lower) / 2, (upper + lower) / 2
        return odd, even

    def sliced(self, estimands: Estimands) -> Sliced | None:
        return Sliced.of(self.profiled.slices, estimands) if self.profiled.slices else None

    def sparsity(self, local: Local, sliced: Sliced | None = None) -> Array:
        """Of each estimand. Infinite for one that runs away."""
        shares = local.slopes(self.wald.covariance_factor) ** 2
        found: Array = np.nan_to_num(self.sparsities @ shares / shares.sum(axis=0))
        if self.wald.runaway_factor.size:
            drift = local.slopes(self.wald.runaway_factor).T / (_DRIFT if self.profiled.outposts else 1)
            # At a sharp edge rounding makes slopes seem to run away. One that stays near a slice's does not.
            runs_away = is_runaway(np.sqrt(shares).T, drift)
            found[runs_away] = (
                np.inf if sliced is None else np.where(sliced.pins(local.values[None]), 1, np.inf)[runs_away]
            )
        found[~np.isfinite(local.values)] = 0
        return found

    def _arms(self, estimands: Estimands, local: Local) -> Array:
        """[side, estimand]: how far the stored score reaches below and above the centre."""
        odd, even = self._terms
        slopes = local.slopes(odd)
        reach = np.sqrt(np.vecdot(slopes.T, slopes.T))
        direction, bend = np.nan_to_num(slopes / reach), np.zeros(len(reach))
        if self.profiled.profiles:
            bend = (direction**2 * local.slopes(even)).sum(axis=0) + local.curvatures(odd @ direction) / 2
        arms = reach + np.array([[-1], [1]]) * np.clip(np.nan_to_num(bend), -reach / 2, reach / 2)
        if not self.profiled.sparse:
            return np.asarray(arms)
        points, starts = self._edges
        changes = _values(estimands, points) - local.values
        farthest = np.maximum(np.maximum.reduceat([-changes, changes], starts, axis=1), 0)
        return np.asarray(np.sqrt(arms**2 + (farthest**2).sum(axis=1)))

    def at_scores(self, estimands: Estimands, local: Local, sliced: Sliced | None, scores: Array) -> Array:
        """[score, estimand], where `local` is near the centre."""
        down, up = self._arms(estimands, local)
        skew = np.clip(np.nan_to_num(np.log(up / down), posinf=0, neginf=0) / (2 * SCORE), -_MOST_SKEW, _MOST_SKEW)
        scores = scores[:, None]
        curved, stored = np.clip(scores, -_CURVED_TO, _CURVED_TO), np.copysign(SCORE, scores)
        shape = (curved * exprel(skew * curved) + (scores - curved) * np.exp(skew * curved)) / exprel(skew * stored)
        moves = np.where(scores == 0, 0, shape / SCORE * np.where(scores > 0, up, down))
        ends = local.values + np.where(np.isinf(local.values), 0, moves)
        for outpost in self.profiled.outposts:
            if (is_within := np.abs(scores) > outpost.depth).any():
                there = _values(estimands, np.array([outpost.coefficients]))
                there = there + np.sqrt(np.maximum(1 - (outpost.depth / scores) ** 2, 0)) * moves
                ends = np.where(is_within & ((there - ends) * scores > 0), there, ends)
        if self.wald.runaway_factor.size:
            ends = np.where(np.isinf(self.sparsity(local, sliced)), self._bounded(estimands, local, scores), ends)
        return np.asarray(ends) if sliced is None else farther(ends, sliced.at_scores(scores[:, 0]), scores)

    def _bounded(self, estimands: Estimands, local: Local, scores: Array) -> Array:
        """For estimands that run away: the stored bound on the side that has one.

        Between scores it is straight in the log of the events that were expected, which is exact for a Weibull.
        """
        if not self.profiled.bounds:
            return np.full(len(local.values), np.nan)
        changes = _values(estimands, np.array(self.profiled.bounds)) - local.values
        which = np.abs(changes).argmax(axis=0)[None]
        farthest = moves = np.take_along_axis(changes, which, axis=0)
        if self.profiled.other_bounds:
            near, far = (
                np.take_along_axis(_values(estimands, np.array(own)), which, axis=0) - local.values
                for own in self.profiled.other_bounds
            )
            at, first, middle, last = (
                np.log(-log_ndtr(-np.abs(own))) for own in (scores, OTHER_SCORES[0], SCORE, OTHER_SCORES[1])
            )
            moves = farthest + (at - middle) * np.where(
                at < middle, (near - farthest) / (first - middle), (far - farthest) / (last - middle)
            )
        return np.where(
            farthest * scores > 0,
            local.values + np.where(np.isfinite(moves), moves, farthest),
            np.copysign(np.inf, scores),
        )

    def quantiles(self, estimands: Estimands, p: Array) -> Array:
        return self.at_scores(estimands, estimands.near(self.centre), self.sliced(estimands), ndtri(p))

    def standard_errors(self, estimands: Estimands) -> Array:
        return self.wald.standard_errors(estimands)

    def p_values(self, estimands: Estimands) -> Array:
        return self.tails(estimands, estimands.near(self.centre), self.sliced(estimands))

    def tails(self, estimands: Estimands, local: Local, sliced: Sliced | None) -> Array:
        """The p-values."""
        ends = self.at_scores(estimands, local, sliced, _SCORES)
        scores = [np.interp(0, own, _SCORES) if np.isfinite(own).all() else np.nan for own in ends.T]
        return np.asarray(2 * ndtr(-np.abs(scores)))

    def joint_p_value(self, forms: LinearForms) -> float:
        own = chdtrc(len(forms), self.wald.statistic(forms) / self.profiled.stretch**2)
        return float(np.fmax(own, sliced_p_value(self.profiled.slices, forms)))


def farther(ends: Array, others: Array, scores: Array) -> Array:
    """Of two ends on the side of each score. NaN is no end."""
    return np.where(scores > 0, np.fmax(ends, others), np.where(scores < 0, np.fmin(ends, others), ends))


def _values(estimands: Estimands, points: Array) -> Array:
    """A mean that does not exist at a point is infinite there."""
    values = estimands.values(points)
    return np.where(np.isnan(values), np.inf, values)
