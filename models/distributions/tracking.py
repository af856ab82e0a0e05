"""Quantiles that are wanted again and again, at shapes that move a little each time."""

from collections.abc import Sequence

import numpy as np

from models.core.arrays import Array, Integers
from models.distributions.family import Family
from models.distributions.quantiles import standard_quantile, with_derivatives
from models.numerics.jets import Jet, compose, dense, variables
from models.numerics.special import arcsinh

_FARTHEST_GUESS = 3
"""In asinh of t, from the last quantile. A Taylor series says nothing beyond."""


class TrackedQuantiles:
    """Each member has its own log odds. Its next solve starts from the Taylor series at its last one.

    The series is that of asinh t, because on the way to a limit t grows exponentially.
    """

    def __init__(self, family: Family, log_odds: Array) -> None:
        self.family, self.log_odds = family, log_odds
        members, count = len(log_odds), len(family.shapes) + family.needs_scale
        self.shapes, self.values = np.zeros((members, count)), np.zeros(members)
        self.slopes, self.bends = np.zeros((members, count)), np.zeros((members, count, count))

    def at(self, shapes: Sequence[Jet], members: Integers) -> Jet:
        """t = log(y / scale), with the derivatives that the shapes have."""
        values, log_odds = [shape.value for shape in shapes], self.log_odds[members]
        point = np.reshape(values, (len(values), len(members))).T
        move, count = point - self.shapes[members, : len(values)], len(values)
        slopes, bends = self.slopes[members, :count], self.bends[members, :count, :count]
        change = np.vecdot(move, slopes + np.matvec(bends, move) / 2)
        guess = np.sinh(self.values[members] + np.where(np.abs(change) < _FARTHEST_GUESS, change, 0))
        t = standard_quantile(self.family, log_odds, values, guess)
        has_slopes = any(shape.first for shape in shapes)
        own = with_derivatives(self.family, t, Jet(log_odds), variables(values)) if has_slopes else Jet(t)
        kept = np.isfinite(t)
        series, some = arcsinh(own), members[kept]
        new_slopes, new_bends = dense(series, count)
        self.shapes[some, :count], self.values[some] = point[kept], series.value[kept]
        self.slopes[some, :count], self.bends[some, :count, :count] = new_slopes[kept], new_bends[kept]
        return compose(own, shapes)
