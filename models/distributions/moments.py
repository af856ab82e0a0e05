"""Expectations under any family, by Gauss-Legendre panels laid between its own quantiles."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from models.core.arrays import Array
from models.distributions.family import Family
from models.distributions.quantiles import standard_quantile
from models.numerics.jets import Jet, constants

_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(16)


def panel_log_odds(per_doubling: int, farthest: float) -> Array:
    """Log odds that grow geometrically into both tails."""
    half = 2 ** np.arange(-1, np.log2(farthest) + 1e-9, 1 / per_doubling)
    return np.concatenate([-half[::-1], [0], half])


class Nodes(NamedTuple):
    """Points t and their weights. The last axis runs within a panel, and the one before across."""

    t: Array
    weight: Array


def panel_nodes(low: Array, high: Array) -> Nodes:
    half = (high - low)[..., None] / 2
    return Nodes(low[..., None] + half * (1 + _POINTS), half * _WEIGHTS)


def tail_indices(family: Family, shapes: Sequence[Array]) -> tuple[Array, Array]:
    """The powers at which the cdf falls towards 0, and survival towards infinity.

    Each is the limit of a hazard of log y, and overflows where the tail is lighter than any power.
    Moments exist for the orders strictly between minus the first and the second.
    """
    far = np.full(np.broadcast_shapes((1,), *(shape.shape for shape in shapes)), 1e13)
    lower = family.standard_law(Jet(-far), constants(shapes)).log_odds.log_slope.value
    upper = family.standard_law(Jet(far), constants(shapes)).log_odds.log_slope.value
    margin = 1 - 1e-9
    return tuple(np.nan_to_num(np.exp(side), nan=np.inf) * margin for side in (lower, upper))


def log_density_at_zero(family: Family, predictors: Sequence[Jet]) -> Jet:
    """The limit for y itself, which is also that of the hazard. It is finite if the cdf starts as a straight line."""
    power = tail_indices(family, [shape.value for shape in family.relative_shapes(predictors)])[0]
    log_y = family.scale_of(predictors).value - 200
    return (
        family.law(log_y, predictors).log_density
        - log_y
        + np.where(np.abs(power - 1) < 1e-6, 0, np.copysign(np.inf, 1 - power))
    )


def exponential_rate(family: Family, shapes: Sequence[Array]) -> float:
    """The limit of the hazard of z. The generating function exists below it."""
    t = np.array([100.0, 200.0])
    near, far = family.standard_law(Jet(t), constants(shapes)).log_odds.log_slope.value - t
    if not np.isfinite(far) or far > near + 1e-9:
        return np.inf
    return 0.0 if far < near - 1e-9 else float(np.exp(far)) * (1 - 1e-9)


class Expectations:
    """Raw moments and the generating function of z = y / scale, at one set of shapes."""

    def __init__(self, family: Family, shapes: Sequence[Array]) -> None:
        self.family, self.shapes = family, shapes
        edges = standard_quantile(family, panel_log_odds(6, 2.0**36), shapes)
        edges = np.unique(edges[np.isfinite(edges)])
        for _ in range(12):  # Halve each panel whose mass is not what the cdf says it is.
            nodes = panel_nodes(edges[:-1], edges[1:])
            log_density = family.standard_law(Jet(nodes.t), constants(shapes)).log_density.value
            log_mass = np.nan_to_num(log_density + np.log(nodes.weight), nan=-np.inf)
            exact = family.standard_law(Jet(edges), constants(shapes)).log_cdf.value
            wrong = np.abs(np.exp(log_mass).sum(axis=1) - np.diff(np.exp(exact))) > 1e-12
            if not 0 < wrong.sum() < 200:
                break
            edges = np.union1d(edges, (edges[:-1] + edges[1:])[wrong] / 2)
        self.t, self.log_mass = nodes.t.ravel(), log_mass.ravel()

    def log_moment(self, order: float) -> float:
        lower, upper = tail_indices(self.family, self.shapes)
        if not -lower.item() < order < upper.item():
            return np.inf
        return float(logsumexp(self.log_mass + order * self.t))

    def log_generating_function(self, argument: float) -> float:
        if argument == 0:
            return 0.0
        if argument >= exponential_rate(self.family, self.shapes):
            return np.inf
        return float(logsumexp(self.log_mass + argument * np.exp(self.t)))
