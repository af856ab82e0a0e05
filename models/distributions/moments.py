"""Expectations under any family, by Gauss-Legendre panels laid between its own quantiles."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from models.core.arrays import Array
from models.distributions.counts import Counts
from models.distributions.family import ZERO, Family, MeanFamily
from models.distributions.flexible import Spline
from models.distributions.mixed import Mixed
from models.distributions.modifiers import Modified, Proportional, Shifted
from models.distributions.quantiles import log_quantiles, quantiles_between, standard_quantile
from models.distributions.zeros import log_mass
from models.numerics.jets import Jet, constants

_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(16)
"""Exact to degree 31 on each panel."""
_PANELS_PER_DOUBLING, _FARTHEST_LOG_ODDS = 6, 2.0**36
"""The panels reach so far because a moment that barely exists gets its value from the extreme tail."""
_PANEL_TOLERANCE = 1e-12
"""A panel whose probability differs from the cdf's by more is halved."""
_MOST_HALVINGS, _MOST_WRONG_PANELS = 12, 200
"""Bounds on that work. If so many panels disagree, the likely cause is rounding, which halving cannot cure."""
_FAR_T = 1e13
"""Stands for an infinite t, where a hazard has reached its limit."""
_FAR_LOG_Z = 200.0
"""The same where z itself is needed, and must stay within floating point."""
_LIMIT_ERROR = 1e-9
"""Allowed in such a limit, so that a moment on the very boundary counts as infinite."""
_UNIT_POWER = 1e-6
"""A tail index this near 1 is taken to be 1. It is well above `_LIMIT_ERROR`, by which the index is shrunk."""


_LIGHT_TAIL, _COUNTS_SUMMED = 40, 20_000
"""In log odds, for the families with zeros; and the counts beyond which a sum is its integral to 1e-9."""


def panel_log_odds(per_doubling: int, farthest: float) -> Array:
    """Log odds that grow geometrically into both tails."""
    half = 2 ** np.arange(-1, np.log2(farthest) + 1e-9, 1 / per_doubling)
    return np.concatenate([-half[::-1], [0], half])


class Nodes(NamedTuple):
    """Points t and their weights, as [..., panel, node]."""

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
    if isinstance(family, Mixed):  # A normal effect leaves a power as it is.
        return tail_indices(family.inner, shapes[:-1])
    if isinstance(family, Modified) or family.knots or family.log_never:
        return _modified_indices(family, shapes)
    return _standard_indices(family, shapes)


def _modified_indices(family: Family, shapes: Sequence[Array]) -> tuple[Array, Array]:
    if isinstance(family, Spline):  # Past its knots it is straight.
        lower, upper = (
            family.slope(end, family.arranged(np.zeros(1), shapes)) for end in (family.knots[0], family.knots[-1])
        )
        return lower, upper if family.of_odds else upper * np.inf
    lower, upper = (
        tail_indices(family.inner, shapes[:-1]) if isinstance(family, Modified) else _standard_indices(family, shapes)
    )
    if isinstance(family, Proportional) and not family.of_odds:
        upper = upper * np.exp(shapes[-1])
    if family.log_never:
        upper = np.where(family.log_never(constants(family.arranged(np.zeros(1), shapes))).value > -np.inf, 0, upper)
    return lower * np.inf if isinstance(family, Shifted) else lower, upper


def _standard_indices(family: Family, shapes: Sequence[Array]) -> tuple[Array, Array]:
    far = np.full(np.broadcast_shapes((1,), *(shape.shape for shape in shapes)), _FAR_T)
    lower = family.standard_law(Jet(-far), constants(shapes)).log_odds.log_slope.value
    upper = family.standard_law(Jet(far), constants(shapes)).log_odds.log_slope.value
    margin = 1 - _LIMIT_ERROR
    return tuple(np.nan_to_num(np.exp(side), nan=np.inf) * margin for side in (lower, upper))


def log_density_at_zero(family: Family, predictors: Sequence[Jet]) -> Jet:
    """The limit for y itself, which is also that of the hazard. It is finite if the cdf starts as a straight line."""
    power = tail_indices(family, [shape.value for shape in family.relative_shapes(predictors)])[0]
    log_y = family.scale_of(predictors).value - _FAR_LOG_Z
    if isinstance(family, Shifted):
        return family.law(log_y, predictors).log_density - log_y
    return (
        family.law(log_y, predictors).log_density
        - log_y
        + np.where(np.abs(power - 1) < _UNIT_POWER, 0, np.copysign(np.inf, 1 - power))
    )


def exponential_rate(family: Family, shapes: Sequence[Array]) -> float:
    """The limit of the hazard of z. The generating function exists below it."""
    t = np.array([_FAR_LOG_Z / 2, _FAR_LOG_Z])
    near, far = family.standard_law(Jet(t), constants(shapes)).log_odds.log_slope.value - t
    if not np.isfinite(far) or far > near + _LIMIT_ERROR:
        return np.inf
    return 0.0 if far < near - _LIMIT_ERROR else float(np.exp(far)) * (1 - _LIMIT_ERROR)


class Expectations:
    """Raw moments and the generating function of z = y / scale, at one set of shapes."""

    def __init__(self, family: Family, shapes: Sequence[Array]) -> None:
        self.family, self.shapes = family, shapes
        edges = standard_quantile(family, panel_log_odds(_PANELS_PER_DOUBLING, _FARTHEST_LOG_ODDS), shapes)
        edges = np.unique(edges[np.isfinite(edges)])
        for _ in range(_MOST_HALVINGS):
            nodes = panel_nodes(edges[:-1], edges[1:])
            log_density = family.standard_law(Jet(nodes.t), constants(shapes)).log_density.value
            log_masses = np.nan_to_num(log_density + np.log(nodes.weight), nan=-np.inf)
            exact = family.standard_law(Jet(edges), constants(shapes)).log_cdf.value
            wrong = np.abs(np.exp(log_masses).sum(axis=1) - np.diff(np.exp(exact))) > _PANEL_TOLERANCE
            if not 0 < wrong.sum() < _MOST_WRONG_PANELS:
                break
            edges = np.union1d(edges, (edges[:-1] + edges[1:])[wrong] / 2)
        self.t, self.log_masses = nodes.t.ravel(), log_masses.ravel()

    def log_moment(self, order: float) -> float:
        lower, upper = tail_indices(self.family, self.shapes)
        if not -lower.item() < order < upper.item():
            return np.inf
        return float(logsumexp(self.log_masses + order * self.t))

    def log_generating_function(self, argument: float) -> float:
        if argument == 0:
            return 0.0
        if argument >= exponential_rate(self.family, self.shapes):
            return np.inf
        return float(logsumexp(self.log_masses + argument * np.exp(self.t)))


def log_moments_with_zeros(family: MeanFamily, predictors: Sequence[Array]) -> Callable[[float], float]:
    """Of y itself: the lowest counts one by one, and panels between the quantiles of what lies above."""
    own, start = constants(predictors), np.array([family.log_zero])
    logs: Array = np.empty(0)
    masses: Array = np.empty(0)
    if family.is_count:
        counts = np.round(np.exp(log_quantiles(family, np.array([-_LIGHT_TAIL]), predictors))) + np.arange(
            _COUNTS_SUMMED
        )
        logs, masses, start = np.log(counts), log_mass(family, Counts(counts), own).value, np.log(counts[-1:] + 0.5)
    edges = quantiles_between(
        family, panel_log_odds(_PANELS_PER_DOUBLING, 4 * _LIGHT_TAIL), predictors, start, np.array([np.inf])
    )
    edges = np.unique(edges[np.isfinite(edges) & (edges > ZERO)])
    nodes = panel_nodes(edges[:-1], edges[1:])
    logs = np.append(logs, nodes.t)
    masses = np.append(
        masses, np.nan_to_num(family.law(nodes.t, own).log_density.value + np.log(nodes.weight), nan=-np.inf)
    )
    return lambda order: float(logsumexp(masses + order * logs)) if order > 0 else np.inf if order < 0 else 0.0
