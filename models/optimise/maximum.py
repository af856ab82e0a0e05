"""A maximum, and whether it is an ordinary one or lies at a limit."""

from dataclasses import dataclass

import numpy as np

from models.core.arrays import Array, Mask
from models.numerics.newton import Optima, is_positive_definite

_RUNAWAY = 1e-4


@dataclass(frozen=True)
class Maximum:
    coefficients: Array
    value: float
    covariance_factor: Array
    """Times its transpose, the inverse information in the directions that are held in place."""
    runaway: Array
    """The same in the directions that are not. It has no columns if the fit converged."""
    units: Array
    iterations: int

    @property
    def converged(self) -> bool:
        return not self.runaway.shape[1]


def classify(optima: Optima, member: int, units: Array) -> Maximum:
    """Split a summit's inverse information into its firm and its runaway directions."""
    information = optima.information[member] * np.outer(units, units)
    # A top so flat that a standard error is over 100 is a limit in all but name.
    if optima.converged[member] and is_positive_definite(information[None], _RUNAWAY)[0]:
        covariance_factor = np.linalg.inv(np.linalg.cholesky(information)).T
        flat = np.zeros(len(units), dtype=bool)
    else:
        curvatures, axes = np.linalg.eigh(information)
        flat = curvatures <= max(_RUNAWAY, curvatures[0])
        covariance_factor = axes / np.sqrt(np.where(flat, np.clip(curvatures, 1e-10, 1e-6), curvatures))
    covariance_factor = covariance_factor * units[:, None]
    value, iterations = float(optima.value[member]), int(optima.iterations[member])
    return Maximum(
        optima.coefficients[member], value, covariance_factor[:, ~flat], covariance_factor[:, flat], units, iterations
    )


def is_runaway(covariance_factor: Array, runaway: Array) -> Mask:
    """For each line of the two roots, whether most of its variance is in runaway directions."""
    return np.asarray(np.greater(np.vecdot(runaway, runaway), np.vecdot(covariance_factor, covariance_factor)))
