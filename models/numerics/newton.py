"""The one solver: Newton's method in a trust region, for a batch of problems at once.

The scheme is that of Nocedal and Wright (2006), Numerical Optimization, chapter 4.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from models.core.arrays import Array, Integers, Mask

FLAT = 1e-7
"""Information below this, for coefficients of unit size, does not hold a maximum in place."""

ALONE = np.zeros(1, dtype=np.intp)
"""The members of a batch of one."""

_FIRST_RADIUS = 2.0
"""In units: room for a full Newton step from a fair start, but not for a leap into overflow."""
_ACCEPTED, _POOR, _GOOD = 1e-3, 0.2, 0.7
"""Shares of its predicted gain. A step above the first is taken; the region shrinks if poor, and grows if good."""
_SHRINKAGE, _GROWTH = 3, 2.5
"""What then divides or multiplies the step's length, to give the next radius."""
_PATIENCE = 12
"""The steps over which a gain is judged, so that a few rejected ones do not end a climb."""
_ROUNDING = 1e-13
"""The relative error allowed for in a sum of log-likelihoods."""
_SHARE_OF_LEVEL = 1e-4
"""A damped step that promises less than this share of `level` ends a climb without waiting out the patience."""
_SHORT_STEP = 0.03
"""Over √n. One row in n moves the coefficients by 1 / √n as it runs away, which must not pass for convergence."""
_LONG_STEP = 0.3
"""In units. Towards a limit Newton's steps stay about 1 long, however little they gain."""
_STEP_SLACK = 100
"""A last step is about √precision long. This many times that is allowed, for weakly curved directions."""
_DAMPING_STEPS = 3
"""The step need be only roughly as long as the radius."""
_LEAST_CURVATURE = 1e-12
"""Keeps the step along a flat direction finite."""
_MOST_PROMISE = 0.02
"""In log-likelihood. A halted climb whose gradient promises more is stuck, and not at a top."""


class Evaluation(NamedTuple):
    """[member], [member, coefficient], and minus the Hessian as [member, coefficient, coefficient]."""

    value: Array
    gradient: Array
    information: Array


class Objective(Protocol):
    @property
    def size(self) -> float:
        """The number of rows, which sets the tolerances."""

    def __call__(self, coefficients: Array, members: Integers, /) -> Evaluation:
        """At [member, coefficient]. `members` says which of the whole batch these are."""


class Stop(IntEnum):
    CONVERGED = 0
    """The information is positive, and both the Newton step and its gain are negligible."""
    LEVELLED = 1
    """The value has stopped rising though the step has not shrunk: the top is at a limit."""
    STUCK = 2
    """No step gains anything, though the gradient says that one should."""
    EXHAUSTED = 3
    """The steps ran out."""


@dataclass(frozen=True)
class Optima:
    """Where each climb ended, and why. Every first axis is the member."""

    coefficients: Array
    value: Array
    information: Array
    stop: Integers
    iterations: Integers

    @property
    def converged(self) -> Mask:
        return np.equal(self.stop, Stop.CONVERGED)

    @property
    def reached(self) -> Mask:
        return self.stop <= Stop.LEVELLED


def maximise(
    objective: Objective,
    start: Array,
    units: Array,
    *,
    max_iterations: int = 100,
    precision: float = 1e-10,
    level: float = 1e-6,
    slight: float = 0,
    roughness: float = 0,
) -> Optima:
    """Climb from `start`, which is [member, coefficient]. `units` are the coefficients' natural sizes.

    The last Newton step, whose gain for each row is below `precision`, is taken unevaluated: the
    coefficients are then right to about `precision`, and the information to about its square root.
    A climb has levelled once a dozen steps have gained less than `level` together, or once a long step
    promises less than `slight`. `roughness` is how far the value may disagree with its own gradient.
    """
    count = len(start)
    point = start / units
    active = np.arange(count)
    here = _evaluate(objective, point, active, units)
    stop, iterations = np.full(count, Stop.EXHAUSTED), np.zeros(count, dtype=int)
    stop[np.isinf(here.value)] = Stop.STUCK
    active = active[np.isfinite(here.value)]
    radius = np.full(count, _FIRST_RADIUS)
    earlier = np.full((_PATIENCE, count), -np.inf)
    least_gain = precision * objective.size
    least_step = min(_SHORT_STEP / np.sqrt(objective.size), _STEP_SLACK * np.sqrt(precision))

    for iteration in range(max_iterations):
        if not len(active):
            break
        value, gradient, information = (part[active] for part in here)
        step, is_newton = _step(gradient, information, radius[active])
        gain = np.vecdot(step, gradient - np.matvec(information, step) / 2)
        length = np.sqrt(np.vecdot(step, step))
        noise = _ROUNDING * (np.abs(value) + objective.size)
        iterations[active] = iteration + 1

        converged = is_newton & (gain < least_gain) & (length < least_step)
        slow = value - earlier[iteration % _PATIENCE, active] < level
        earlier[iteration % _PATIENCE, active] = value
        slow |= (gain < slight) & (length > _LONG_STEP)
        ended = converged | slow | (~is_newton & (gain < noise + _SHARE_OF_LEVEL * level))
        if ended.any():
            point[active[converged]] += step[converged]
            here.value[active[converged]] += gain[converged]
            stop[active[converged]] = Stop.CONVERGED
            if (halted := ended & ~converged).any():
                stop[active[halted]] = _why_halted(gradient[halted], information[halted])
            active, value, step, gain, length, noise = (
                part[~ended] for part in (active, value, step, gain, length, noise)
            )
            if not len(active):
                break

        trial = _evaluate(objective, point[active] + step, active, units)
        agreement = (trial.value - value + noise + roughness) / (gain + noise + roughness)
        better = agreement > _ACCEPTED
        moved = active[better]
        point[moved] += step[better]
        for kept, new in zip(here, trial, strict=True):
            kept[moved] = new[better]
        grown = np.where(agreement > _GOOD, np.maximum(radius[active], _GROWTH * length), radius[active])
        radius[active] = np.where(agreement > _POOR, grown, length / _SHRINKAGE)
    return Optima(point * units, here.value, here.information / np.outer(units, units), stop, iterations)


def _evaluate(objective: Objective, point: Array, members: Integers, units: Array) -> Evaluation:
    """A point with anything that is not finite counts as infinitely bad."""
    value, gradient, information = objective(point * units, members)
    value[~np.isfinite(value + gradient.sum(axis=1) + information.sum(axis=(1, 2)))] = -np.inf
    return Evaluation(value, gradient * units, information * (units[:, None] * units))


def is_positive_definite(information: Array, floor: float = FLAT) -> Mask:
    """For each of a stack of matrices, whether every eigenvalue is above `floor`."""
    try:
        np.linalg.cholesky(information - floor * np.eye(information.shape[-1]))
    except np.linalg.LinAlgError:
        return np.asarray(
            np.greater(np.linalg.eigvalsh(information)[:, 0], floor + 1e-15 * np.abs(information).max(axis=(1, 2)))
        )
    return np.ones(len(information), dtype=bool)


def _step(gradient: Array, information: Array, radius: Array) -> tuple[Array, Mask]:
    """Newton's step where it climbs and stays in the region, and else the best step that does."""
    is_newton = is_positive_definite(information)
    step = np.zeros_like(gradient)
    try:
        step[is_newton] = np.linalg.solve(information[is_newton], gradient[is_newton, :, None])[..., 0]
    except np.linalg.LinAlgError:
        is_newton[:] = False
    is_newton &= np.vecdot(step, step) <= radius**2
    if not is_newton.all():
        rest = ~is_newton
        step[rest] = _damped_step(gradient[rest], information[rest], radius[rest])
    return step, is_newton


def _damped_step(gradient: Array, information: Array, radius: Array) -> Array:
    """Moré and Sorensen (1983): add to every curvature until the step is as long as the radius."""
    curvatures, axes = np.linalg.eigh(information)
    slopes = np.vecmat(gradient, axes)
    curvatures = curvatures - np.minimum(curvatures[:, :1], 0) + _LEAST_CURVATURE
    damping = np.maximum(np.abs(slopes) / radius[:, None] - curvatures, 0).max(axis=1)
    for _ in range(_DAMPING_STEPS):
        damped = curvatures + damping[:, None]
        along = slopes / damped
        square = np.vecdot(along, along)
        excess = np.maximum(np.sqrt(square) / radius - 1, 0)
        damping += excess * square / (np.vecdot(along, along / damped) + 1e-300)
    step: Array = np.matvec(axes, slopes / (curvatures + damping[:, None]))
    return step


def _why_halted(gradient: Array, information: Array) -> Integers:
    """A true top promises next to nothing for a step in any direction."""
    curvatures, axes = np.linalg.eigh(information)
    slopes = np.abs(np.vecmat(gradient, axes))
    promise = np.minimum(slopes, slopes**2 / (2 * np.abs(curvatures) + 1e-300)).sum(axis=1)
    return np.where(promise < _MOST_PROMISE, Stop.LEVELLED, Stop.STUCK)


class Penalty(NamedTuple):
    """Half a quadratic form about a centre, and a slope: a normal prior, a ridge, or a curve's roughness."""

    centre: Array
    precision: Array
    slope: Array | float = 0.0

    def at(self, coefficients: Array) -> Evaluation:
        """What it adds to an objective."""
        gap = coefficients - self.centre
        pull = gap @ self.precision
        return Evaluation(-np.vecdot(pull / 2 + self.slope, gap), -pull - self.slope, self.precision)


@dataclass(frozen=True)
class Penalised:
    objective: Objective
    penalty: Penalty

    @property
    def size(self) -> float:
        return self.objective.size

    def __call__(self, coefficients: Array, members: Integers) -> Evaluation:
        return Evaluation(*map(np.add, self.objective(coefficients, members), self.penalty.at(coefficients)))


@dataclass
class Remembered:
    """An objective of one member that is not computed twice running at one point."""

    objective: Objective
    last: tuple[Array, Evaluation] | None = None

    @property
    def size(self) -> float:
        return self.objective.size

    def __call__(self, coefficients: Array, members: Integers) -> Evaluation:
        if self.last is None or not np.allclose(self.last[0], coefficients, rtol=1e-14, atol=0):
            self.last = coefficients.copy(), self.objective(coefficients, members)
        return Evaluation(*map(np.copy, self.last[1]))
