"""Factors that a formula makes from numbers and dates."""

from itertools import pairwise

import numpy as np

from models.core.arrays import Array
from models.core.table import Categorical, level_name
from models.formula.bases import Options

CALENDAR = {
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
}
_THURSDAY = 3
"""The weekday of day 0, counted from Monday."""
_FARTHEST_DAY = 1e12


def weekday(days: Array) -> Array:
    """From 1 for Monday."""
    return np.asarray((np.floor(days) + _THURSDAY) % 7 + 1)


def month(days: Array) -> Array:
    dates = np.floor(days).clip(-_FARTHEST_DAY, _FARTHEST_DAY).astype(np.int64).astype("datetime64[D]")
    return np.asarray(dates.astype("datetime64[M]").astype(np.int64) % 12 + 1.0)


def cut(x: Array, options: Options) -> Categorical:
    """As R's, with -1 for a value outside the breaks. Raises ValueError."""
    breaks, is_right = options.get("breaks"), options.get("right", True)
    if not isinstance(breaks, list) or not all(isinstance(own, float) for own in breaks) or len(set(breaks)) < 3:
        raise ValueError("give three or more breaks, such as c(0, 18, 65, Inf)")
    edges = sorted(set(breaks))
    names = [level_name(edge).replace("inf", "Inf") for edge in edges]
    codes = np.searchsorted(edges, x, side="left" if is_right else "right") - 1
    levels = [f"({low},{high}]" if is_right else f"[{low},{high})" for low, high in pairwise(names)]
    if options.get("include.lowest"):
        end = 0 if is_right else -1
        codes[x == edges[end]], levels[end] = end % len(levels), f"[{levels[end][1:-1]}]"
    return Categorical(np.where(codes < len(levels), codes, -1), tuple(levels))
