"""Many fits near one that is known, as one batched climb."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from models.core.arrays import Array, Integers, Mask, blocks, spaced_rows
from models.likelihood.likelihood import Likelihood
from models.likelihood.problem import Problem
from models.numerics.newton import Evaluation, Objective, maximise
from models.optimise.anchoring import Anchored, anchor
from models.optimise.maximum import classify
from models.optimise.starts import least_squares_and_units

_BATCH_NUMBERS = 400_000


def batches(count: int, likelihood: Likelihood) -> Iterator[slice]:
    """Runs of replicates small enough that memory never depends on how many there are."""
    return blocks(count, _BATCH_NUMBERS // (len(likelihood) + likelihood.width**2))


@dataclass(frozen=True)
class Refits:
    coefficients: Array
    """Whitened. NaN for a member that failed."""
    converged: Mask
    information: Array
    """Meaningful for the members that converged without anchoring."""
    factors: dict[int, tuple[Array, Array]]
    """For each member that needed anchoring, its firm and its runaway root."""

    @property
    def reached(self) -> Mask:
        return ~np.isnan(self.coefficients[:, 0])

    @property
    def covariance_factors(self) -> Array:
        """For each member that converged, a root of its inverse information. NaN for the rest."""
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
    likelihood: Likelihood
    intercepts: Array
    centre: Array
    units: Array
    at_boundary: bool

    @classmethod
    def of(cls, problem: Problem, centre: Array, *, at_boundary: bool = False) -> "Refitter":
        likelihood = problem.likelihood
        pilot = likelihood.take(spaced_rows(len(likelihood), max(2000, 25 * likelihood.width)))
        return cls(likelihood, problem.intercepts, centre, least_squares_and_units(pilot, likelihood)[1], at_boundary)

    def climb(self, objective: Objective, starts: Array, precision: float = 1e-6) -> Refits:
        """Plain Newton steps first, and anchored ones for the members that those do not settle."""
        steps = 0 if self.at_boundary else 25
        plain = maximise(objective, starts, self.units, max_iterations=steps, precision=precision)
        found, converged, factors = plain.coefficients, plain.converged, {}
        if len(rest := np.flatnonzero(~converged)):
            likelihood, spread = self.likelihood, float(self.units[0])
            anchored = Anchored(
                likelihood, self.intercepts, anchor(likelihood.observations), spread, len(rest), _Some(objective, rest)
            )
            # A start that overflows is no start.
            origins = np.where(np.isfinite(plain.value[rest])[:, None], starts[rest], self.centre)
            optima = maximise(anchored, anchored.anchored(origins), self.units, max_iterations=150, level=3e-4)
            points, jacobians, _ = anchored.plain(optima.coefficients, np.arange(len(rest)))
            found[rest] = np.where(optima.reached[:, None], points, np.nan)
            for own in np.flatnonzero(optima.reached).tolist():
                top = classify(optima, own, self.units)
                converged[rest[own]] = top.converged
                factors[int(rest[own])] = jacobians[own] @ top.covariance_factor, jacobians[own] @ top.runaway
        return Refits(found, converged, plain.information, factors)

    def refit(self, likelihood: Likelihood) -> Refits:
        """Each member of a batch of responses or weights, from the known fit."""
        return self.climb(likelihood, np.tile(self.centre, (likelihood.observations.size, 1)))
