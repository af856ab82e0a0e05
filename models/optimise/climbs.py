"""Many climbs at once, from shapes all over a family's range."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from models.core.arrays import Array, Mask
from models.distributions.family import Family
from models.likelihood.likelihood import Likelihood
from models.numerics.jets import constants
from models.numerics.newton import Objective, Optima, Penalised, Stop, maximise
from models.optimise.anchoring import Anchored, compressed
from models.optimise.starts import LeastSquares, assemble, with_spread

_GRIDS = ((), (-7, -3, -1, 0.3, 1.5, 3.5, 8), (-5, -1.5, 0.3, 2, 6), (-4, 0.3, 4))
"""Values on each link, by the number of shapes that the spread of the data leaves free."""
_OVERFLOWED = 700
"""A shape this far out on its link is at a limit, and any top there is rounding error."""


def shape_grid(family: Family, rows: int) -> Array:
    """A grid, and where few rows leave room for many maxima, scattered points as well."""
    spread = next((k for k, shape in enumerate(family.shapes) if shape.spread_power), None)
    free = [k for k in range(len(family.shapes)) if k != spread]
    points = np.array(list(product(_GRIDS[min(len(free), 3)], repeat=len(free))))
    scattered = min(30 * len(free), 10_000 // rows) if len(family.shapes) > 1 else 0
    rng, widths = np.random.default_rng(0), (2.5, 4.5) if rows < 100 else (2.5,)
    points = np.concatenate([points, *(rng.laplace(0, width, (scattered, len(free))) for width in widths)])
    shapes = np.zeros((len(points), len(family.shapes)))
    shapes[:, free] = points
    return shapes


@dataclass(frozen=True)
class Ends:
    optima: Optima
    """In anchored coefficients."""
    plain: Array
    jacobian: Array
    spiked: Mask

    @property
    def heights(self) -> Array:
        """Of the climbs that have reached a true top. One that converged beats one that crept as high."""
        optima, sound = self.optima, ~self.spiked & np.isfinite(self.plain).all(axis=1)
        return np.where(optima.reached & sound, optima.value + 1e-6 * optima.converged, -np.inf)

    def leaders(self, among: Mask, most: int, floor: float) -> list[int]:
        """The highest climbs above `floor` that are not the same one."""
        value, kept = np.where(among & ~self.spiked, self.optima.value, -np.inf), list[int]()
        for index in np.argsort(-value).tolist():
            if len(kept) < most and value[index] > floor and not (np.abs(value[kept] - value[index]) < 1e-3).any():
                kept.append(index)
        return kept


@dataclass(frozen=True)
class Climbs:
    intercepts: Array
    units: Array
    anchor: float
    regression: LeastSquares

    def anchored(self, likelihood: Likelihood, members: int, objective: Objective | None = None) -> Anchored:
        return Anchored(likelihood, self.intercepts, self.anchor, float(self.regression.spread[0]), members, objective)

    def starts(self, likelihood: Likelihood, shapes: Array, *, scatter: bool = False) -> Array:
        """Anchored points with these shapes, each placed where it suits the residuals best.

        A light tail overflows on a far row unless the start is beside that row. With `scatter` the
        slopes vary too: on few rows, a family with a sharp edge has a maximum for each way to lay that edge.
        """
        family, regression = likelihood.family, self.regression
        shapes = with_spread(family, shapes, float(regression.spread[0])).copy()
        for column, shape in zip(shapes.T, family.shapes, strict=True):
            column[:] = compressed(column, shape.link.straight_to)
        shifts = np.repeat(np.quantile(regression.residuals, [0.5, 0, 1]), len(shapes))
        points = assemble(likelihood, self.intercepts, regression, shifts, np.tile(shapes, (3, 1)))
        if scatter:
            moves = np.random.default_rng(0).normal(size=(len(shapes), likelihood.scale_span.stop))
            points[:, likelihood.scale_span] += (
                np.tile(moves, (3, 1)) * regression.spread[0] * 1.5 / np.sqrt(len(likelihood))
            )
        plain = self.anchored(likelihood, len(points)).plain(points, np.arange(len(points)))[0]
        values = np.nan_to_num(likelihood.values(plain), nan=-np.inf).reshape(3, -1)
        values[0] += 3 * likelihood.size  # The middle, unless it is hopeless.
        return np.asarray(points[values.argmax(axis=0) * len(shapes) + np.arange(len(shapes))])

    def run(
        self, likelihood: Likelihood, points: Array, steps: int, centre: Array | None = None, level: float = 3e-4
    ) -> Ends:
        """With a `centre`, a weak ridge pulls towards it."""
        anchored = self.anchored(likelihood, len(points))
        objective: Objective = anchored
        if centre is not None:
            objective = Penalised(anchored, centre, np.diag(0.003 / self.units**2))
        optima = maximise(objective, points, self.units, max_iterations=steps, level=level)
        plain, jacobian, changes = anchored.plain(optima.coefficients, np.arange(len(points)))
        for change in changes[1:]:
            optima.stop[optima.converged & (np.abs(change.value) > _OVERFLOWED)] = Stop.LEVELLED
        spiked = ~optima.converged
        if spiked.any():
            spiked[spiked] = _spiked(likelihood, plain[spiked], float(self.regression.spread[0]))
        return Ends(optima, plain, jacobian, spiked)


def _spiked(likelihood: Likelihood, points: Array, spread: float) -> Mask:
    """Whether the density is piling up on single rows, where the likelihood has no bound.

    An ordinary density f has most of its mass within 1 / f of any row, and no row towers over the rest.
    """
    found = np.zeros(len(points), dtype=bool)
    for _, block in likelihood.parts:
        exact = block.take(np.flatnonzero(block.observations.exact[0]))
        if not len(exact):
            continue
        logs, predictors = exact.observations.lower, exact.predictors(points)
        heights = block.family.law(logs, constants(predictors)).log_density.value
        tallest = heights.argmax(axis=1)[:, None]
        log_y, height, *at = (
            np.take_along_axis(np.broadcast_to(part, heights.shape), tallest, axis=1)
            for part in (logs, heights, *predictors)
        )
        ends = log_y + np.exp(-height) * [-1, 1]
        below, above = np.exp(block.family.law(ends, constants(at)).log_cdf.value).T
        mass = np.nan_to_num(above, nan=1) - np.nan_to_num(below)
        towering = height[:, 0] > np.clip(np.median(heights, axis=1) + 5, 3 - np.log(spread), 14 - np.log(spread))
        found |= (mass < 0.3) | towering
    return found
