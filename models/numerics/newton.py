"""The one solver: Newton's method in a trust region, for a batch of problems at once."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from models.core.arrays import Array, Integers, Mask

FLAT = 1e-7
"""Information below this, for coefficients of unit size, does not hold a maximum in place."""

_FIRST_RADIUS = 2.0
_PATIENCE = 12


class Evaluation(NamedTuple):
    value: Array
    gradient: Array
    information: Array


class Objective(Protocol):
    @property
    def size(self) -> float:
        """The number of rows, which sets the tolerances."""

    def __call__(self, coefficients: Array, members: Integers, /) -> Evaluation: ...


class Stop(IntEnum):
    CONVERGED = 0
    """The information is positive, and both the Newton step and its gain are negligible."""
    LEVELLED = 1
    """The value has stopped rising though the step has not shrunk: the top is at a limit."""
    STUCK = 2
    """No step gains anything, though the gradient says that one should."""
    EXHAUSTED = 3


@dataclass(frozen=True)
class Optima:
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
) -> Optima:
    """Climb from each line of `start`. `units` are the coefficients' natural sizes.

    The last Newton step, whose gain for each row is below `precision`, is taken unevaluated: the
    coefficients are then right to about `precision`, and the information to about its root.
    A climb has levelled once a dozen steps have gained less than `level` together.
    """
    count = len(start)
    point, left = start / units, np.arange(count)
    here = _evaluate(objective, point, left, units)
    stop, iterations = np.full(count, Stop.EXHAUSTED), np.zeros(count, dtype=int)
    stop[np.isinf(here.value)] = Stop.STUCK
    left = left[np.isfinite(here.value)]
    radius, earlier = np.full(count, _FIRST_RADIUS), np.full((_PATIENCE, count), -np.inf)
    # One row in n moves the coefficients by 1 / √n as it runs away, and must not pass for a step.
    least_gain, least_step = (precision * objective.size, min(0.03 / np.sqrt(objective.size), 100 * np.sqrt(precision)))

    for iteration in range(max_iterations):
        if not len(left):
            break
        value, gradient, information = (part[left] for part in here)
        step, is_newton = _step(gradient, information, radius[left])
        gain = np.vecdot(step, gradient - np.matvec(information, step) / 2)
        length = np.sqrt(np.vecdot(step, step))
        noise = 1e-13 * (np.abs(value) + objective.size)
        iterations[left] = iteration + 1

        converged = is_newton & (gain < least_gain) & (length < least_step)
        slow = value - earlier[iteration % _PATIENCE, left] < level
        earlier[iteration % _PATIENCE, left] = value
        ended = converged | slow | (~is_newton & (gain < noise + 1e-4 * level))
        if ended.any():
            point[left[converged]] += step[converged]
            here.value[left[converged]] += gain[converged]
            stop[left[converged]] = Stop.CONVERGED
            if (halted := ended & ~converged).any():
                stop[left[halted]] = _why_halted(gradient[halted], information[halted])
            left, value, step, gain, length, noise = (part[~ended] for part in (left, value, step, gain, length, noise))
            if not len(left):
                break

        trial = _evaluate(objective, point[left] + step, left, units)
        agreement = (trial.value - value + noise) / (gain + noise)
        better = agreement > 1e-3
        moved = left[better]
        point[moved] += step[better]
        for kept, new in zip(here, trial, strict=True):
            kept[moved] = new[better]
        grown = np.where(agreement > 0.7, np.maximum(radius[left], 2.5 * length), radius[left])
        radius[left] = np.where(agreement > 0.2, grown, length / 3)
    return Optima(point * units, here.value, here.information / np.outer(units, units), stop, iterations)


def _evaluate(objective: Objective, point: Array, members: Integers, units: Array) -> Evaluation:
    """A point with anything that is not finite counts as infinitely bad."""
    value, gradient, information = objective(point * units, members)
    value[~np.isfinite(value + gradient.sum(axis=1) + information.sum(axis=(1, 2)))] = -np.inf
    return Evaluation(value, gradient * units, information * (units[:, None] * units))


def is_positive_definite(information: Array, floor: float = FLAT) -> Mask:
    """Whether every eigenvalue is above `floor`."""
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
    """Moré and Sorensen: add to every curvature until the step is as long as the radius."""
    curvatures, axes = np.linalg.eigh(information)
    slopes = np.vecmat(gradient, axes)
    curvatures = curvatures - np.minimum(curvatures[:, :1], 0) + 1e-12
    damping = np.maximum(np.abs(slopes) / radius[:, None] - curvatures, 0).max(axis=1)
    for _ in range(3):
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
    return np.where(promise < 0.02, Stop.LEVELLED, Stop.STUCK)


@dataclass(frozen=True)
class Penalised:
    """An objective less half a quadratic form: a normal prior, or a ridge."""

    objective: Objective
    centre: Array
    precision: Array

    @property
    def size(self) -> float:
        return self.objective.size

    def __call__(self, coefficients: Array, members: Integers) -> Evaluation:
        value, gradient, information = self.objective(coefficients, members)
        pull = (coefficients - self.centre) @ self.precision
        penalty = np.vecdot(pull, coefficients - self.centre) / 2
        return Evaluation(value - penalty, gradient - pull, information + self.precision)
