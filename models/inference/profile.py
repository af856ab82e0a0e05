"""Fits with an estimand held, and walks along them to where the signed root of the likelihood ratio meets a goal.

A score here is minus the signed root, so that it rises with the estimand. Everything is a batch: of estimands,
of goals, and of the members of the likelihood's observations.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from models.core.arrays import Array, Integers, Mask
from models.inference.estimands import Differentiable
from models.inference.skovgaard import solved
from models.numerics.newton import Evaluation, Objective, Stop
from models.optimise.refits import Refitter, batches

_STIFFNESS = 6.0
"""A spring over the likelihood's own curvature. A stiffer one lands nearer its aim, but on a curved estimand it
makes a narrow valley, where Newton's method crawls."""
_PINNED = 1e4
"""The same where the aim must be met."""
_SINGULAR_ROOT = 0.1
"""Nearer the maximum r* is 0 / 0, so its correction is carried over from the last point."""
_WILD = 2
"""Each coefficient adds less than 1 to r* - r. A correction that is larger by this much is rounding error."""
_NEAREST_AIM = 0.5
"""In scores. A walk's first point is at least this far out, where there is a correction to carry."""
_TOLERANCE = 0.04
"""In scores. The last step, no longer than this, is taken unevaluated, which leaves an error of under 0.005."""
_MOST_ROUNDS, _MOST_LOSSES = 16, 2
_GROWTH = 2.0
"""A step is at most this many times the way already come."""
_LONGEST_MOVE = 1.0
"""In units."""
_STALLED = 0.02
"""The share of its step that an estimand has come."""
_LEVELLED = 0.004
"""A profile has no end once its slope is falling, and would lose less than this over the way already come."""

Correction = Callable[[Array, Integers, Array, Array, Array], Array]
"""From held fits, their members, scores, estimands' gradients and informations, the corrected scores."""


class Held(NamedTuple):
    """A point of a profile for each walk. All is NaN where a fit failed."""

    coefficients: Array
    estimand: Array
    score: Array
    correction: Array
    """What r* adds to the score."""
    fall: Array
    """The slope of minus the log-likelihood in the estimand."""
    tangent: Array
    """The slopes of the coefficients in the estimand."""
    is_cut_short: Mask
    """Whether the climb gave out before it reached a top."""


@dataclass(frozen=True)
class Walks:
    """Each has an estimand, a member, a goal for its score, and a point of the profile to leave from."""

    which: Integers
    members: Integers
    goals: Array
    origins: Array
    """The estimand at `starts`."""
    starts: Array
    tangents: Array
    scales: Array
    """A step in the estimand that is safe, and is about one standard error if that is."""
    first_steps: Array
    """In `scales`."""

    def take(self, some: Integers | Mask) -> "Walks":
        return Walks(*(part[some] for part in vars(self).values()))


class Ends(NamedTuple):
    estimand: Array
    """Infinite where the score never reaches its goal."""
    last: Held
    """The last point that was fitted. Its coefficients are those of the end, or of the last point short of it."""


@dataclass(frozen=True)
class Spring:
    """An objective with an estimand on a spring. Wherever that comes to rest is an exact point of the profile."""

    objective: Objective
    estimands: Differentiable
    transform: Array
    which: Integers
    members: Integers
    """Each spring's estimand, and its member of the objective."""
    targets: Array
    stiffness: Array

    @property
    def size(self) -> float:
        return self.objective.size

    def parts(self, coefficients: Array, some: Integers) -> tuple[Evaluation, Array, Array]:
        """The evaluation, and the estimands with their gradients."""
        value, gradient, information = self.objective(coefficients, self.members[some])
        estimand, slopes, bends = self.estimands.each(coefficients @ self.transform.T, self.which[some])
        slopes, stiffness, stretch = slopes @ self.transform, self.stiffness[some], estimand - self.targets[some]
        pull = stiffness * stretch
        information = information + stiffness[:, None, None] * slopes[:, :, None] * slopes[:, None]
        if bends.any():
            information -= pull[:, None, None] * (self.transform.T @ bends @ self.transform)
        return Evaluation(value - pull * stretch / 2, gradient - pull[:, None] * slopes, information), estimand, slopes

    def __call__(self, coefficients: Array, members: Integers) -> Evaluation:
        return self.parts(coefficients, members)[0]


@dataclass(frozen=True)
class Profiler:
    """Coefficients are whitened, and `transform` takes them to the user's, as estimands want them."""

    objective: Objective
    refitter: Refitter
    transform: Array
    fits: Array
    tops: Array
    """The objective at each member's fit."""
    correction: Correction | None = None
    stand_in: Callable[[Array, Array], Array] | None = None
    """From scores that have no `correction`, and their estimands' gradients, the corrected scores."""

    def _estimates(self, estimands: Differentiable, walks: Walks) -> Array:
        return estimands.each(self.fits[walks.members] @ self.transform.T, walks.which).value

    def _moved(self, points: Array, tangents: Array, steps: Array) -> Array:
        """Starts along the tangents. A profile curves, and from far off it a climb can overflow."""
        moves = tangents * steps[:, None]
        longest = np.abs(moves / self.refitter.units).max(axis=1, keepdims=True)
        return np.asarray(points + moves * (_LONGEST_MOVE / np.maximum(longest, _LONGEST_MOVE)))

    def _hold(self, spring: Spring, goals: Array, starts: Array, estimates: Array) -> Held:
        """Where r* has no value, as when the held fit runs to a limit, the correction is NaN."""
        (points, stops), members = self.refitter.approach(spring, starts), spring.members
        reached = np.isfinite(points).all(axis=1)
        points[~reached] = self.fits[members[~reached]]
        (value, _, information), estimand, gradient = spring.parts(points, np.arange(len(points)))
        stretch = np.where(reached, estimand - spring.targets, np.nan)
        loss = self.tops[members] - value - spring.stiffness * stretch**2 / 2
        score = np.sign(estimand - estimates) * np.sqrt(2 * np.maximum(loss, 0))
        # A climb that was cut short shows only that its point is at least this high.
        score[(stops > Stop.LEVELLED) & (np.abs(score) > np.abs(goals))] = np.nan
        correction = np.where(np.abs(score) <= _SINGULAR_ROOT, 0, np.nan)
        if self.correction and len(own := np.flatnonzero((stops == Stop.CONVERGED) & (np.abs(score) > _SINGULAR_ROOT))):
            modified = self.correction(points[own], members[own], score[own], gradient[own], information[own])
            correction[own] = np.where(
                np.abs(modified - score[own]) < _WILD + points.shape[1], modified - score[own], np.nan
            )
        response = solved(information, gradient)
        tangent = np.nan_to_num(response / np.vecdot(response, gradient)[:, None], posinf=0, neginf=0)
        return Held(
            points, estimand + 0 * score, score, correction, -spring.stiffness * stretch, tangent, stops > Stop.LEVELLED
        )

    def _pinned(self, estimands: Differentiable, walks: Walks, aims: Array, estimates: Array) -> Held:
        spring = Spring(
            self.objective, estimands, self.transform, walks.which, walks.members, aims, _PINNED / walks.scales**2
        )
        return self._hold(
            spring, walks.goals, self._moved(walks.starts, walks.tangents, aims - walks.origins), estimates
        )

    def _mended(self, held: Held, estimands: Differentiable, walks: Walks, estimates: Array, shifts: Array) -> Held:
        """With a correction wherever there is a score: the stand-in's, or that near the maximum if it is wider.

        To second order r* - r is the same all along a profile. `shifts` has it for each walk, once it is needed.
        """
        if not (lacks := np.isnan(held.correction) & ~np.isnan(held.score)).any():
            return held
        if self.stand_in is None:
            return held._replace(correction=np.where(lacks, 0, held.correction))
        if self.correction and len(new := np.flatnonzero(lacks & np.isnan(shifts))):
            aims = estimates[new] + np.copysign(_NEAREST_AIM, held.score[new]) * walks.scales[new]
            shifts[new] = np.nan_to_num(self._pinned(estimands, walks.take(new), aims, estimates[new]).correction)
        side, gradients = (
            np.sign(held.score),
            estimands.each(self.fits[walks.members] @ self.transform.T, walks.which).gradient,
        )
        widest = side * np.fmin(side * (self.stand_in(held.score, gradients) - held.score), side * shifts)
        return held._replace(correction=np.where(lacks, widest, held.correction))

    def scores_at(self, estimands: Differentiable, walks: Walks, values: Array) -> Array:
        """The score with each estimand at a value. It inverts `walk`."""
        estimates, found = self._estimates(estimands, walks), np.empty(len(values))
        gaps = (values - estimates) / walks.scales
        aims = estimates + np.copysign(np.maximum(np.abs(gaps), 2 * _SINGULAR_ROOT), gaps) * walks.scales
        for run in batches(len(values), self.refitter.likelihood):
            some = walks.take(np.arange(run.start, run.stop))
            held = self._pinned(estimands, some, aims[run], estimates[run])
            held = self._mended(held, estimands, some, estimates[run], np.full(len(held.score), np.nan))
            slope = np.nan_to_num(held.fall / held.score, posinf=0, neginf=0)
            found[run] = held.score + held.correction + slope * (values[run] - held.estimand)
        return found

    def walk(self, estimands: Differentiable, walks: Walks) -> Ends:
        runs = [np.arange(run.start, run.stop) for run in batches(len(walks.goals), self.refitter.likelihood)]
        ends = [self._walk(estimands, walks.take(run)) for run in runs]
        last = Held(*map(np.concatenate, zip(*(each.last for each in ends), strict=True)))
        return Ends(np.concatenate([each.estimand for each in ends]), last)

    def _walk(self, estimands: Differentiable, walks: Walks) -> Ends:
        """Newton's method on the score, kept within the points that are known to lie on each side of the goal."""
        count, estimates, side = len(walks.goals), self._estimates(estimands, walks), np.copysign(1, walks.goals)
        zeros, ends, shifts = np.zeros(count), side * np.inf, np.full(count, np.nan)
        last = Held(
            walks.starts.copy(),
            walks.origins.copy(),
            zeros.copy(),
            zeros.copy(),
            zeros.copy(),
            walks.tangents.copy(),
            zeros > 0,
        )
        aims, falls = walks.origins + walks.first_steps * walks.scales, walks.first_steps / walks.scales
        spreads, losses, going = walks.scales.copy(), zeros.copy(), np.arange(count)
        (low, high), reached = np.full((2, count), np.inf) * [[-1], [1]], walks.starts.copy()
        for number in range(_MOST_ROUNDS):
            some, before = walks.take(going), Held._make(part[going] for part in last)
            stiffness = _STIFFNESS / spreads[going] ** 2
            targets = aims[going] + falls[going] / stiffness
            spring = Spring(self.objective, estimands, self.transform, some.which, some.members, targets, stiffness)
            starts = self._moved(before.coefficients, before.tangent, aims[going] - before.estimand)
            held, own_shifts = self._hold(spring, some.goals, starts, estimates[going]), shifts[going]
            held, shifts[going] = self._mended(held, estimands, some, estimates[going], own_shifts), own_shifts
            lost, is_singular = np.isnan(held.score), np.abs(held.score) <= _SINGULAR_ROOT
            held.correction[is_singular] = before.correction[is_singular]
            for kept, new in zip(last, held, strict=True):
                kept[going[~lost]] = new[~lost]

            here, miss = held.estimand, some.goals - held.score - held.correction
            low[going], high[going] = np.where(miss > 0, here, low[going]), np.where(miss < 0, here, high[going])
            plain_slope = np.where(is_singular, 1 / spreads[going], held.fall / held.score)
            drift = (held.correction - before.correction) / (here - before.estimand) if number else 0
            slope = plain_slope + np.clip(np.nan_to_num(drift), -np.abs(plain_slope) / 2, np.abs(plain_slope))
            come = np.abs(here - some.origins)
            longest = _GROWTH * np.maximum(come, some.scales)
            step = np.where(slope > 0, np.clip(miss / slope, -longest, longest), np.sign(miss) * longest)
            middle, is_inside = (low + high)[going] / 2, (low[going] <= here + step) & (here + step <= high[going])
            step = np.where(is_inside | ~np.isfinite(middle), step, middle - here)

            # A climb that gives out with the goal still ahead is at the edge of floating point, near a limit.
            losses[going] += lost | (held.is_cut_short & ~np.isfinite(middle))
            is_met = (np.abs(miss) < _TOLERANCE) | ((high - low)[going] < _TOLERANCE / 4 * spreads[going])
            # An estimand with a greatest value, such as a density, stays there however hard the spring pulls.
            has_stalled = np.abs(here - before.estimand) < _STALLED * np.abs(aims[going] - before.estimand)
            has_stalled &= (
                (number > 0 and self.correction is not None)
                & (miss * side[going] > 0)
                & (np.abs(held.fall) > 2 * np.abs(before.fall))
            )
            is_met, step = is_met | has_stalled, np.where(has_stalled, 0, step)
            is_level = (
                (np.abs(held.fall) * come < _LEVELLED) & (np.abs(held.fall) <= np.abs(before.fall)) & (number > 1)
            )
            is_level &= ~np.isfinite(middle) & (come > some.scales) & (miss * side[going] > 0)
            step = np.where(is_met & ~(np.abs(step) < spreads[going]), 0, step)
            ends[going] = np.where(is_met, here + step, np.where(np.isfinite(middle), middle, ends[going]))
            is_within = is_met | (miss * side[going] > 0)
            reached[going[is_within]] = self._moved(held.coefficients, held.tangent, np.where(is_met, step, 0))[
                is_within
            ]

            aims[going] = np.where(lost, (aims[going] + before.estimand) / 2, here + step)
            expected = np.where(plain_slope > 0, (held.score + plain_slope * step) * plain_slope, 0)
            falls[going] = np.where(lost, 0, expected)
            spreads[going] = np.where(lost, spreads[going], np.minimum(1 / np.abs(plain_slope), longest / _GROWTH))
            going = going[~(is_met | is_level | (losses[going] > _MOST_LOSSES))]
            if not len(going):
                break
        return Ends(ends, last._replace(coefficients=reached))


def first_steps(goals: Array) -> Array:
    """From the maximum, in standard errors."""
    return np.copysign(np.maximum(np.abs(goals), _NEAREST_AIM), goals)
