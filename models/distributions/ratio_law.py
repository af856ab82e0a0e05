"""Laws whose cdf is a special function: they are built on the nearer tail over the density."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from itertools import combinations
from operator import itemgetter

import numpy as np

from models.core.arrays import Array, Mask
from models.core.lazy import lazy
from models.distributions.laws import Law
from models.numerics.chebyshev import FEWEST_POINTS, interpolated
from models.numerics.jets import Jet, compose, constants, variables, where
from models.numerics.special import log1mexp

FAR = -200.0
"""Below this log density a continued fraction replaces SciPy, whose tails soon underflow."""

FRACTION_DEPTH = 8
"""The fractions are used only far out in a tail, where they converge in a few terms."""
_LOST, _SPARE_TERMS = 1e-17, 2
SHAPE_STEP = 4e-3
"""On a shape's link. It balances a fourth-order difference's truncation error against rounding."""
_DIFFERENCE_ERRORS = 1e-10, 1e-8
"""What rounding leaves in the first difference and the second. An interpolant may add as much."""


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

    def ratio(*point: Array) -> Array:
        return np.log(tail(*point)) - log_kernel(*constants(point)).value

    if not any(jet.first for jet in inputs):
        return Jet(ratio(*centre))
    kernel = log_kernel(*variables(centre))
    local = Jet(value := np.log(tail(*centre)) - kernel.value)
    if free := [index for index, jet in enumerate(inputs) if index and jet.first]:
        pairs = list(combinations(free, 2))
        slopes, bends = _in_shapes(ratio, centre, value, [*zip(free), *pairs])
        for i, slope, bend in zip(free, slopes, bends, strict=False):
            local.first[i], local.second[i, i] = slope, bend
        for (i, j), bend in zip(pairs, bends[len(free) :], strict=True):
            local.second[i, j] = (bend - local.second[i, i] - local.second[j, j]) / 2
    tail_slope = np.where(x.value > 0, -1, 1) * np.exp(-value)
    local.first[0] = tail_slope - kernel.first[0]
    for i in [0, *free]:
        local.second[0, i] = -tail_slope * local.first[i] - kernel.second[0, i]
    return compose(local, inputs)


def _in_shapes(ratio: Callable[..., Array], centre: list[Array], value: Array, moves: list[tuple[int, ...]]) -> Array:
    """[order, move, ...]: the first two derivatives as each set of shapes moves together."""
    x, *shapes = centre
    is_moved = np.array([[index in move for move in moves] for index in range(1, len(centre))])
    steps = SHAPE_STEP * np.array([-2, -1, 1, 2])[:, None] * is_moved[:, None]

    def differences(x: Array, shapes: Sequence[Array], value: Array) -> Array:
        moved = (
            shape + np.expand_dims(own, tuple(range(-value.ndim, 0))) for shape, own in zip(shapes, steps, strict=True)
        )
        far_down, down, up, far_up = ratio(x, *moved)
        slope = (8 * (up - down) - (far_up - far_down)) / (12 * SHAPE_STEP)
        return np.array([slope, (16 * (up + down) - (far_up + far_down) - 30 * value) / (12 * SHAPE_STEP**2)])

    if value.size < FEWEST_POINTS or any(np.size(shape) > 1 for shape in shapes):
        return differences(x, shapes, value)
    # With the same shapes in every row, the derivatives are smooth in x on either side of 0.
    shapes, found = [np.ravel(shape) for shape in shapes], np.empty((2 * len(moves), value.size))
    for side in (x.ravel() > 0, ~(x.ravel() > 0)):
        found[:, side] = interpolated(
            lambda own: differences(own, shapes, ratio(own, *shapes)).reshape(len(found), len(own)),
            x.ravel()[side],
            np.repeat(_DIFFERENCE_ERRORS, len(moves)),
        )
    return found.reshape(2, len(moves), *value.shape)


def continued_fraction(terms: Jet) -> Jet:
    """t₁ / (1 + t₂ / (1 + …)), along the first axis. It stops where the product of the terms is lost in rounding."""
    reach = np.cumprod(np.fmin(np.abs(terms.value), 1), axis=0).reshape(len(terms.value), -1).max(axis=1)
    # A term that is 0, as at a whole shape, ends the value. The next still counts in the derivatives.
    depth = min(int(np.count_nonzero(reach > _LOST)) + _SPARE_TERMS, len(reach))
    terms, rest = terms.map(lambda part: np.broadcast_to(part, terms.value.shape)), None
    for k in reversed(range(depth)):
        term = terms.map(itemgetter(k))
        rest = term if rest is None else term / (1 + rest)
    assert rest is not None
    return rest


def in_own_variables(function: Callable[..., Jet]) -> Callable[..., Jet]:
    """Run a long calculation in its few arguments, and apply the chain rule once at the end."""

    def composed(*inputs: Jet) -> Jet:
        local = variables(jet.value for jet in inputs)
        own = [own if jet.first else jet for own, jet in zip(local, inputs, strict=True)]
        return compose(function(*own), inputs)

    return composed
