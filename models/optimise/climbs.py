"""Many climbs at once, from shapes all over a family's range."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from models.core.arrays import Array, Integers, Mask
from models.distributions.family import Family
from models.likelihood.likelihood import Likelihood
from models.numerics.newton import ALONE, Objective, Optima, Penalised, Penalty, Stop, maximise
from models.optimise.anchoring import RIDGE_LEVEL, Anchored, anchor, compressed
from models.optimise.spikes import is_spiked
from models.optimise.starts import LeastSquares, assemble, least_squares_and_units, with_spread

NEUTRAL_SHAPE = 0.3
"""On the link: near zero but not on it, where some families fall back to a simpler one."""
FEW_ROWS = 100
"""Below this, spikes and far-flung maxima are commoner and climbs are cheap, so the search is wider."""

_GRIDS = (
    (),
    (-7, -3, -1, NEUTRAL_SHAPE, 1.5, 3.5, 8),
    (-5, -1.5, NEUTRAL_SHAPE, 2, 6),
    (-4, NEUTRAL_SHAPE, 4),
)
"""Values on each link, by the number of shapes that the spread of the data leaves free. Every combination is a
start, so more shapes have fewer values each."""
_SCATTERED_PER_SHAPE, _SCATTERED_WORK = 30, 10_000
"""The most random starts for each free shape, and the most starts times rows: they thin out as they get dear."""
_SCATTER_WIDTH, _WIDE_SCATTER_WIDTH = 2.5, 4.5
"""Laplace scales on the link. The first covers about the grid's range, and the second reaches past it."""
_FAR_SHAPES = (-10, 14, -22, 22)
"""Beyond the grid a generator acts on its baseline's far tail alone, which makes another family with its own tops.
Only a lone free shape takes the last two."""
_SLOPE_SCATTER = 1.5
"""In standard errors of least squares, so that scattered slopes stay plausible."""
_PLACEMENTS = (0.5, 0, 1)
"""The quantiles of the residuals at which a start is tried: the middle first, then each end."""
_MIDDLE_PREFERENCE = 3
"""In log-likelihood for each row. It is large, so that an end is chosen only if the middle is hopeless."""
_HOPELESS = 1e4
"""In log-likelihood for each row. From so low a start a climb chases its farthest rows, and overshoots."""
_PENALTY = 0.003
"""The precision of a normal prior with a deviation of 18 units, which is felt only on a plateau."""
_CONVERGED_BONUS = 1e-6
"""Breaks a tie in favour of a climb that converged, over one that crept as high."""
_SAME_TOP = 1e-3
"""Climbs this close in log-likelihood are taken for one, so that copies do not crowd out other tops."""
_PROBE, _LEAST_FALL = 0.3, 0.2
"""A step from a top, in standard errors or in units if those are less; and the share of its fall that must be seen."""
_OVERFLOWED = 700
"""A shape this far out on its link is at a limit, and any top there is rounding error."""


def free_shapes(family: Family) -> list[int]:
    """All but the one that governs the spread, and `zero`."""
    spread = next((k for k, shape in enumerate(family.shapes) if shape.spread_power), None)
    return [k for k in range(len(family.base.shapes)) if k != spread]


def shape_grid(family: Family, rows: int) -> Array:
    """Starting shapes on their links, as [start, shape]: a grid, and on few rows scattered points as well.

    The shape that governs spread is left at zero, for `with_spread` to set.
    """
    free = free_shapes(family)
    grid = np.array(list(product(_GRIDS[min(len(free), len(_GRIDS) - 1)], repeat=len(free))))
    scattered = (
        min(_SCATTERED_PER_SHAPE * len(free), _SCATTERED_WORK // rows) if len(family.without_zero.shapes) > 1 else 0
    )
    widths = (_SCATTER_WIDTH, _WIDE_SCATTER_WIDTH) if rows < FEW_ROWS else (_SCATTER_WIDTH,)
    rng = np.random.default_rng(0)
    points = np.concatenate([grid, *(rng.laplace(0, width, (scattered, len(free))) for width in widths)])
    shapes = np.zeros((len(points), len(family.shapes)))
    shapes[:, free] = points
    return shapes


def far_shapes(family: Family) -> Array:
    """[start, shape]: each free shape in turn far out, and the rest neutral."""
    free = np.eye(len(family.shapes), dtype=bool)[free_shapes(family)]
    values = _FAR_SHAPES if len(free) == 1 else _FAR_SHAPES[:2]
    return np.concatenate([np.where(free, value, NEUTRAL_SHAPE) for value in values])


@dataclass(frozen=True)
class Ends:
    """Where each climb of a batch stopped."""

    optima: Optima
    """In anchored coefficients."""
    plain: Array
    """The likelihood's own coefficients, as [member, coefficient]."""
    jacobian: Array
    """[member, plain coefficient, anchored coefficient]."""
    spiked: Mask

    @property
    def heights(self) -> Array:
        """The log-likelihood of each climb that has reached a true top, and -inf for the rest."""
        optima = self.optima
        # Near a sharp edge rounding stops a climb. Where two stop at one height, that is as high as the edge goes.
        stuck = np.where(optima.stop == Stop.STUCK, optima.value, np.nan)
        is_shared = (np.abs(stuck - stuck[:, None]) < _SAME_TOP).sum(axis=1) > 1
        at_top = (optima.reached | is_shared) & ~self.spiked & np.isfinite(self.plain).all(axis=1)
        return np.where(at_top, optima.value + np.where(optima.converged, _CONVERGED_BONUS, 0), -np.inf)

    def leaders(self, among: Mask, most: int, floor: float) -> list[int]:
        """Up to `most` distinct members whose log-likelihood is above `floor`, highest first."""
        value = np.where(among & ~self.spiked, self.optima.value, -np.inf)
        kept: list[int] = []
        for member in np.argsort(-value).tolist():
            if len(kept) >= most or not value[member] > floor:
                break
            if not (np.abs(value[kept] - value[member]) < _SAME_TOP).any():
                kept.append(member)
        return kept


@dataclass(frozen=True)
class Climbs:
    """What all the climbs of one model share, whichever of its rows they run on."""

    intercepts: Array
    units: Array
    anchor: float
    regression: LeastSquares

    def anchored(self, likelihood: Likelihood, members: int, objective: Objective | None = None) -> Anchored:
        return Anchored(likelihood, self.intercepts, self.anchor, float(self.regression.spread[0]), members, objective)

    def starts(self, likelihood: Likelihood, shapes: Array, *, scatter: bool = False) -> Array:
        """From [start, shape], anchored points [start, coefficient], each placed where it suits the residuals best.

        A light tail overflows on a far row unless the start is beside that row, or, if both tails are light, is wide
        enough for every row. With `scatter` the slopes vary too: on few rows, a family with a sharp edge has a maximum
        for each way to lay that edge.
        """
        points, values = self._placed(likelihood, shapes, float(self.regression.spread[0]), scatter)
        if (is_hopeless := values < -_HOPELESS * likelihood.size).any():
            wide, heights = self._placed(likelihood, shapes, float(np.ptp(self.regression.residuals)) / 2, scatter)
            points = np.where((is_hopeless & (heights > -_HOPELESS * likelihood.size))[:, None], wide, points)
        return points

    def _placed(self, likelihood: Likelihood, shapes: Array, spread: float, scatter: bool) -> tuple[Array, Array]:
        """Starts with this spread of log y, and their log-likelihoods."""
        family, regression = likelihood.family, self.regression
        shapes = with_spread(family, shapes, spread).copy()
        for column, shape in zip(shapes.T, family.shapes, strict=True):
            column[:] = compressed(column, shape.link.straight_to)
        shifts = np.repeat(np.quantile(regression.residuals, _PLACEMENTS), len(shapes))
        repeats = (len(_PLACEMENTS), 1)
        points = assemble(likelihood, self.intercepts, regression, shifts, np.tile(shapes, repeats))
        if scatter:
            moves = np.random.default_rng(0).normal(size=(len(shapes), likelihood.scale_span.stop))
            points[:, likelihood.scale_span] += (
                np.tile(moves, repeats) * regression.spread[0] * _SLOPE_SCATTER / np.sqrt(len(likelihood))
            )
        plain = self.anchored(likelihood, len(points)).plain(points, np.arange(len(points)))[0]
        values = np.nan_to_num(likelihood.values(plain), nan=-np.inf).reshape(len(_PLACEMENTS), len(shapes))
        values[0] += _MIDDLE_PREFERENCE * likelihood.size
        best = values.argmax(axis=0), np.arange(len(shapes))
        return points.reshape(len(_PLACEMENTS), len(shapes), -1)[best], values[best]

    def run(
        self, likelihood: Likelihood, points: Array, steps: int, centre: Array | None = None, level: float = RIDGE_LEVEL
    ) -> Ends:
        """Climb from anchored `points`, [member, coefficient]. With a `centre`, a weak penalty pulls towards it."""
        anchored = self.anchored(likelihood, len(points))
        objective: Objective = anchored
        if centre is not None:
            objective = Penalised(anchored, Penalty(centre, np.diag(_PENALTY / self.units**2)))
        optima = maximise(objective, points, self.units, max_iterations=steps, level=level)
        plain, jacobian, changes = anchored.plain(optima.coefficients, np.arange(len(points)))
        for change in changes[1:]:
            optima.stop[optima.converged & (np.abs(change.value) > _OVERFLOWED)] = Stop.LEVELLED
        if centre is None and len(tops := np.flatnonzero(optima.converged)):
            optima.stop[tops[self._is_flat(anchored, optima, tops)]] = Stop.LEVELLED
        spiked = ~optima.converged
        if spiked.any():
            spiked[spiked] = is_spiked(likelihood, plain[spiked], float(self.regression.spread[0]))
        return Ends(optima, plain, jacobian, spiked)

    def _is_flat(self, anchored: Anchored, optima: Optima, tops: Integers) -> Mask:
        """Far along a ridge the derivatives are rounding error, and can feign a top. The values then do not fall."""
        curvatures, axes = np.linalg.eigh(optima.information[tops] * np.outer(self.units, self.units))
        steps = _PROBE / np.sqrt(np.maximum(curvatures[:, 0], 1))
        moves = axes[:, :, 0] * steps[:, None] * self.units
        points = np.concatenate([optima.coefficients[tops] + side * moves for side in (-1, 0, 1)])
        before, at, after = anchored.likelihood.values(anchored.plain(points, np.tile(tops, 3))[0]).reshape(3, -1)
        return np.asarray(2 * at - before - after < _LEAST_FALL * curvatures[:, 0] * steps**2)


def ordinary_point(sample: Likelihood, likelihood: Likelihood, intercepts: Array) -> Array:
    """Coefficients that suit a sample of the rows, and run to no limit."""
    regression, units = least_squares_and_units(sample, likelihood)
    climbs = Climbs(intercepts, units, anchor(sample.observations), regression)
    start = climbs.starts(sample, np.full((1, len(sample.family.shapes)), NEUTRAL_SHAPE))
    return np.asarray(climbs.anchored(sample, 1).plain(start, ALONE)[0][0])
