"""A maximum, and whether it is an ordinary one or lies at a limit."""

from dataclasses import dataclass, field

import numpy as np

from models.core.arrays import Array, Mask
from models.numerics.newton import Optima, is_positive_definite

_RUNAWAY = 1e-4
"""Less information is a standard error of over 100 units: a top so flat is a limit in all but name."""
_RUNAWAY_CURVATURES = (1e-10, 1e-6)
"""A runaway direction's curvature is clipped to these, so that its variance is finite yet dwarfs the others."""


@dataclass(frozen=True)
class Maximum:
    coefficients: Array
    value: float
    covariance_factor: Array
    """[coefficient, direction]. Times its transpose, the inverse information where the data hold the fit."""
    runaway: Array
    """The same in the directions that are not. It has no columns if the fit converged."""
    units: Array
    iterations: int
    others: Array = field(default_factory=lambda: np.empty((0, 0)))
    """[point, coefficient]: where other climbs ended, nearly as high. An interval must allow for them."""

    @property
    def converged(self) -> bool:
        return not self.runaway.shape[1]


def classify(optima: Optima, member: int, units: Array, entries: int = 0) -> Maximum:
    """Split one member's inverse information into the directions that the data hold and those that run away.

    The last `entries` are those of random effects' factors. A climb can level off among them, but they go nowhere.
    """
    information = optima.information[member] * np.outer(units, units)
    if optima.converged[member] and is_positive_definite(information[None], _RUNAWAY)[0]:
        covariance_factor = np.linalg.inv(np.linalg.cholesky(information)).T
        flat = np.zeros(len(units), dtype=bool)
    else:
        curvatures, axes = np.linalg.eigh(information)
        flat = curvatures <= max(_RUNAWAY, curvatures[0])  # The flattest, at least.
        is_entry = np.sum(axes[len(units) - entries :] ** 2, axis=0) > 0.5
        curvatures, flat = np.where(is_entry, np.maximum(np.abs(curvatures), _RUNAWAY), curvatures), flat & ~is_entry
        covariance_factor = axes / np.sqrt(np.where(flat, np.clip(curvatures, *_RUNAWAY_CURVATURES), curvatures))
    covariance_factor = covariance_factor * units[:, None]
    value, iterations = float(optima.value[member]), int(optima.iterations[member])
    return Maximum(
        optima.coefficients[member], value, covariance_factor[:, ~flat], covariance_factor[:, flat], units, iterations
    )


def is_runaway(covariance_factor: Array, runaway: Array) -> Mask:
    """From two factors [quantity, direction], whether most of each quantity's variance is in runaway directions."""
    return np.asarray(np.greater(np.vecdot(runaway, runaway), np.vecdot(covariance_factor, covariance_factor)))
