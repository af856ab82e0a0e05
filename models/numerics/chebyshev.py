"""A costly, smooth function at many points, from its values at a few."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from models.core.arrays import Array

_DEGREE, _LAST_TERMS = 31, 3
FEWEST_POINTS = 300
"""With fewer, the interpolant costs about as much as it saves."""
_NODES = chebyshev.chebpts1(_DEGREE + 1)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE)).T


def interpolated(function: Callable[[Array], Array], x: Array, tolerance: Array | float) -> Array:
    """`function` takes [point] to [value, point]. It is called at x itself unless its series has died out.

    That is judged by the series' last terms, against `tolerance` times 1 plus the first (Trefethen 2013).
    """
    if len(x) < FEWEST_POINTS or not 0 < (radius := np.ptp(x) / 2) < np.inf:
        return function(x)
    middle = x.min() + radius
    coefficients = function(middle + radius * _NODES) @ _TO_COEFFICIENTS
    sizes = np.abs(coefficients)
    if not (sizes[:, -_LAST_TERMS:].max(axis=1) < tolerance * (1 + sizes[:, 0])).all():
        return function(x)
    return np.asarray(coefficients @ chebyshev.chebvander((x - middle) / radius, _DEGREE).T)
