"""Many fits near one that is known, as one batched climb."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from models.core.arrays import Array, Integers, Mask, blocks, spaced_rows
from models.likelihood.likelihood import Likelihood
from models.likelihood.problem import Problem
from models.numerics.newton import Evaluation, Objective, maximise
from models.optimise.anchoring import RIDGE_LEVEL, Anchored, anchor
from models.optimise.maximum import classify
from models.optimise.starts import PILOT_ROWS, least_squares_and_units, subsample_size

_BATCH_NUMBERS = 400_000
"""In a batch's rows and information matrices together: about 3 MB for each array of them."""
_PLAIN_STEPS = 25
"""A refit starts near its maximum, so one that needs more is probably on a ridge."""
_ANCHORED_STEPS = 150
"""Ridges are slow, and only the members that need these steps pay for them."""
_APPROACH_STEPS = 16
_SLIGHT = 5e-4
"""In log-likelihood. It moves the root of a likelihood ratio of 4 by less than a thousandth."""


def batches(count: int, likelihood: Likelihood) -> Iterator[slice]:
    """Runs of replicates small enough that memory never depends on how many there are."""
    return blocks(count, _BATCH_NUMBERS // (len(likelihood) + likelihood.width**2))


@dataclass(frozen=True)
class Refits:
    coefficients: Array
    """Whitened, as [member, coefficient]. NaN for a member that failed."""
    converged: Mask
    information: Array
    """Meaningful for the members that converged without anchoring."""
    factors: dict[int, tuple[Array, Array]]
    """For each member that needed anchoring, its `covariance_factor` and `runaway`, as in `Maximum`."""

    @property
    def reached(self) -> Mask:
        return ~np.isnan(self.coefficients[:, 0])

    @property
    def covariance_factors(self) -> Array:
        """[member, coefficient, direction]: a factor of the inverse information. NaN unless the member converged."""
        factors, plain = np.full(self.information.shape, np.nan), self.converged.copy()
        plain[list(self.factors)] = False
        factors[plain] = np.linalg.inv(np.linalg.cholesky(self.information[plain], upper=True))
        for member, (covariance_factor, _) in self.factors.items():
            if self.converged[member]:
                factors[member] = covariance_factor
        return factors


@dataclass(frozen=True)
class _Some:
    """An objective for some of its members."""

    objective: Objective
    members: Integers

    @property
    def size(self) -> float:
        return self.objective.size

    def __call__(self, coefficients: Array, members: Integers) -> Evaluation:
        return self.objective(coefficients, self.members[members])


@dataclass(frozen=True)
class Refitter:
    """`centre` is the known fit's whitened coefficients, and `at_boundary` says that some of them run away."""

    likelihood: Likelihood
    intercepts: Array
    centre: Array
    units: Array
    at_boundary: bool

    @classmethod
    def of(cls, problem: Problem, centre: Array, *, at_boundary: bool = False) -> "Refitter":
        likelihood = problem.likelihood
        pilot = likelihood.take(spaced_rows(len(likelihood), subsample_size(likelihood, PILOT_ROWS)))
        return cls(likelihood, problem.intercepts, centre, least_squares_and_units(pilot, likelihood)[1], at_boundary)

    def climb(self, objective: Objective, starts: Array, precision: float = 1e-6) -> Refits:
        """From `starts` [member, coefficient]: plain Newton steps, then anchored ones where those do not settle."""
        steps = 0 if self.at_boundary else _PLAIN_STEPS
        plain = maximise(objective, starts, self.units, max_iterations=steps, precision=precision)
        found, converged = plain.coefficients, plain.converged
        factors = {}
        if len(rest := np.flatnonzero(~converged)):
            anchored = self._anchored(objective, rest)
            # A start that overflows is no start.
            origins = np.where(np.isfinite(plain.value[rest])[:, None], starts[rest], self.centre)
            optima = maximise(
                anchored, anchored.anchored(origins), self.units, max_iterations=_ANCHORED_STEPS, level=RIDGE_LEVEL
            )
            points, jacobians, _ = anchored.plain(optima.coefficients, np.arange(len(rest)))
            found[rest] = np.where(optima.reached[:, None], points, np.nan)
            for own in np.flatnonzero(optima.reached).tolist():
                top = classify(optima, own, self.units)
                converged[rest[own]] = top.converged
                factors[int(rest[own])] = jacobians[own] @ top.covariance_factor, jacobians[own] @ top.runaway
        return Refits(found, converged, plain.information, factors)

    def approach(self, objective: Objective, starts: Array) -> tuple[Array, Integers]:
        """A quicker `climb` for where the height matters, and not how far a limit is followed.

        The points [member, coefficient], NaN where there is none, and each one's `Stop`.
        """
        steps = _APPROACH_STEPS if self.likelihood.family.one_peak else _APPROACH_STEPS // 4
        plain = maximise(objective, starts, self.units, max_iterations=steps, precision=1e-6, slight=_SLIGHT)
        found, stops = plain.coefficients, plain.stop
        if len(rest := np.flatnonzero(~plain.converged)):
            origins = np.where(np.isfinite(plain.value[rest])[:, None], found[rest], self.centre)
            anchored = self._anchored(objective, rest)
            optima = maximise(
                anchored,
                anchored.anchored(origins),
                self.units,
                max_iterations=3 * _APPROACH_STEPS,
                precision=1e-6,
                level=10 * _SLIGHT,
                slight=_SLIGHT,
            )
            points = anchored.plain(optima.coefficients, np.arange(len(rest)))[0]
            found[rest], stops[rest] = (
                np.where(np.isfinite(optima.value)[:, None], points, np.nan),
                optima.stop,
            )
        return found, stops

    def _anchored(self, objective: Objective, members: Integers) -> Anchored:
        likelihood, spread = self.likelihood, float(self.units[0])
        some = _Some(objective, members)
        return Anchored(likelihood, self.intercepts, anchor(likelihood.observations), spread, len(members), some)

    def refit(self, likelihood: Likelihood) -> Refits:
        """Each member of a batch of responses or weights, from the known fit."""
        return self.climb(likelihood, np.tile(self.centre, (likelihood.observations.size, 1)))
