"""Laws whose cdf is a special function: they are built on the nearer tail over the density."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from models.core.arrays import Array, Mask
from models.core.lazy import lazy
from models.distributions.laws import Law
from models.numerics.jets import Jet, compose, constants, variables, where
from models.numerics.special import log1mexp

FAR = -200.0
"""Below this log density a continued fraction replaces SciPy, whose tails soon underflow."""

FRACTION_DEPTH = 8
"""The fractions are used only far out in a tail, where they converge in a few terms."""
SHAPE_STEP = 4e-3
"""On a shape's link. It balances a fourth-order difference's truncation error against rounding."""


class RatioLaw(Law):
    """A subclass gives the density of its curve `x`, the nearer side, and that tail's ratio."""

    log_slope: Jet
    upper: Mask

    @lazy
    @abstractmethod
    def log_kernel(self) -> Jet:
        """The log density of x."""

    @lazy
    @abstractmethod
    def log_ratio(self) -> Jet:
        """log(nearer tail / density of x)."""

    @lazy
    def _nearer(self) -> Jet:
        return self.log_kernel + self.log_ratio

    @lazy
    def _farther(self) -> Jet:
        return log1mexp(self._nearer)

    def _tail(self, is_nearer: Mask) -> Jet:
        return where(is_nearer, lambda: self._nearer, lambda: self._farther)

    def _hazard(self, is_nearer: Mask) -> Jet:
        return where(is_nearer, lambda: self.log_slope - self.log_ratio, lambda: self.log_density - self._farther)

    @lazy
    def log_density(self) -> Jet:
        return self.log_kernel + self.log_slope

    @lazy
    def log_cdf(self) -> Jet:
        return self._tail(~self.upper)

    @lazy
    def log_survival(self) -> Jet:
        return self._tail(self.upper)

    @lazy
    def log_hazard(self) -> Jet:
        return self._hazard(self.upper)

    @lazy
    def log_reverse_hazard(self) -> Jet:
        return self._hazard(~self.upper)


def tail_ratio(log_kernel: Callable[..., Jet], tail: Callable[..., Array], x: Jet, *shapes: Jet) -> Jet:
    """log(tail / density) with its derivatives, for the lower tail if x <= 0 and else the upper.

    Those in x are exact. The incomplete gamma and beta functions have no closed derivatives in
    their shapes, so these take a fourth-order central difference, good to about 1e-10.
    """
    inputs = [x, *shapes]
    centre = [jet.value for jet in inputs]

    def ratio(moved: Sequence[int] = (), by: float = 0.0) -> Array:
        point = [value + by if index in moved else value for index, value in enumerate(centre)]
        return np.log(tail(*point)) - log_kernel(*constants(point)).value

    value = ratio()
    if not any(jet.first for jet in inputs):
        return Jet(value)

    def along(*moved: int) -> tuple[Array, Array]:
        far_down, down, up, far_up = (ratio(moved, by * SHAPE_STEP) for by in (-2, -1, 1, 2))
        slope = (8 * (up - down) - (far_up - far_down)) / (12 * SHAPE_STEP)
        return slope, (16 * (up + down) - (far_up + far_down) - 30 * value) / (12 * SHAPE_STEP**2)

    local = Jet(value)
    free = [index for index, jet in enumerate(inputs) if index and jet.first]
    for i in free:
        local.first[i], local.second[i, i] = along(i)
    for i, j in combinations(free, 2):
        local.second[i, j] = (along(i, j)[1] - local.second[i, i] - local.second[j, j]) / 2

    kernel = log_kernel(*variables(centre))
    tail_slope = np.where(x.value > 0, -1, 1) * np.exp(-value)
    local.first[0] = tail_slope - kernel.first[0]
    for i in [0, *free]:
        local.second[0, i] = -tail_slope * local.first[i] - kernel.second[0, i]
    return compose(local, inputs)


def in_own_variables(function: Callable[..., Jet]) -> Callable[..., Jet]:
    """Run a long calculation in its few arguments, and apply the chain rule once at the end."""

    def composed(*inputs: Jet) -> Jet:
        local = variables(jet.value for jet in inputs)
        own = [own if jet.first else jet for own, jet in zip(local, inputs, strict=True)]
        return compose(function(*own), inputs)

    return composed
