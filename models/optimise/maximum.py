"""A maximum, and whether it is an ordinary one or lies at a limit."""

from dataclasses import dataclass

import numpy as np

from models.core.arrays import Array, Mask
from models.numerics.newton import Summit, is_firm

_RUNAWAY = 1e-4


@dataclass(frozen=True)
class Maximum:
    coefficients: Array
    value: float
    root: Array
    """Times its transpose, the inverse information in the directions that are held in place."""
    runaway: Array
    """The same in the directions that are not. It has no columns if the fit converged."""
    units: Array
    iterations: int

    @property
    def converged(self) -> bool:
        return not self.runaway.shape[1]


def classify(summit: Summit, member: int, units: Array) -> Maximum:
    """Split a summit's inverse information into its firm and its runaway directions."""
    information = summit.information[member] * np.outer(units, units)
    # A top so flat that a standard error is over 100 is a limit in all but name.
    if summit.converged[member] and is_firm(information[None], _RUNAWAY)[0]:
        root = np.linalg.inv(np.linalg.cholesky(information)).T
        flat = np.zeros(len(units), dtype=bool)
    else:
        curvatures, axes = np.linalg.eigh(information)
        flat = curvatures <= max(_RUNAWAY, curvatures[0])
        root = axes / np.sqrt(np.where(flat, np.clip(curvatures, 1e-10, 1e-6), curvatures))
    root = root * units[:, None]
    value, iterations = float(summit.value[member]), int(summit.iterations[member])
    return Maximum(summit.coefficients[member], value, root[:, ~flat], root[:, flat], units, iterations)


def runs_away(firm: Array, runaway: Array) -> Mask:
    """For each line of the two roots, whether most of its variance is in runaway directions."""
    return np.asarray(np.greater(np.vecdot(runaway, runaway), np.vecdot(firm, firm)))
