"""Many climbs at once, from shapes all over a family's range."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from models.anchoring import Anchored, compressed
from models.arrays import Array, Mask
from models.families.family import Family
from models.jets import constants
from models.likelihood import Likelihood, log_probability
from models.newton import Objective, Penalised, Summit, maximise
from models.starts import Line, assemble, with_spread

_GRIDS = ([], [-7, -3, -1, 0.3, 1.5, 3.5, 8], [-5, -1.5, 0.3, 2, 6], [-4, 0.3, 4])
"""Values on each link, by the number of shapes that the spread of the data leaves free."""


def shape_grid(family: Family) -> Array:
    spread = next((k for k, shape in enumerate(family.shapes) if shape.spread_power), None)
    free = [k for k in range(len(family.shapes)) if k != spread]
    corners = list(product(_GRIDS[min(len(free), 3)], repeat=len(free)))
    shapes = np.zeros((len(corners), len(family.shapes)))
    shapes[:, free] = corners
    return shapes


def shape_starts(likelihood: Likelihood, ones: Array, line: Line, shapes: Array) -> Array:
    """Anchored starting points with these shapes."""
    family = likelihood.family
    if not family.shapes:  # A light tail overflows on a far outlier, unless the start is beside it.
        return assemble(
            likelihood, ones, line, np.quantile(line.residuals, [0, 0.5, 1]), np.zeros((3, 0))
        )
    shapes = with_spread(family, shapes, float(line.spread[0]))
    levels = [
        compressed(value, s.link.straight_to)
        for value, s in zip(shapes.T, family.shapes, strict=True)
    ]
    return assemble(
        likelihood,
        ones,
        line,
        np.full(len(shapes), np.median(line.residuals)),
        np.column_stack(levels),
    )


@dataclass(frozen=True)
class Ends:
    summit: Summit
    """In anchored coefficients."""
    plain: Array
    jacobian: Array
    spiked: Mask

    def leaders(self, most: int, margin: float) -> list[int]:
        """The highest climbs that differ. The best that has converged is always among them."""
        value = np.where(self.spiked, -np.inf, self.summit.value)
        kept: list[int] = []
        for index in np.argsort(-value).tolist():
            wanted = len(kept) < most and value[index] > value.max() - margin
            fallback = self.summit.converged[index] and not self.summit.converged[kept].any()
            if fallback or (wanted and not (np.abs(value[kept] - value[index]) < 1e-3).any()):
                kept.append(index)
        return kept


@dataclass(frozen=True)
class Climbs:
    ones: Array
    units: Array
    anchor: float
    spread: float

    def run(
        self, likelihood: Likelihood, points: Array, steps: int, centre: Array | None = None
    ) -> Ends:
        """With a `centre`, a weak ridge pulls towards it."""
        anchored = Anchored(likelihood, self.ones, self.anchor, self.spread, len(points))
        objective: Objective = anchored
        if centre is not None:
            objective = Penalised(anchored, centre, np.diag(0.003 / self.units**2))
        summit = maximise(objective, points, self.units, max_iterations=steps, level=3e-4)
        plain, jacobian, _ = anchored.plain(summit.coefficients, np.arange(len(points)))
        spiked = ~summit.converged
        if spiked.any():
            spiked[spiked] = _spiked(likelihood, plain[spiked], self.spread)
        return Ends(summit, plain, jacobian, spiked)


def _spiked(likelihood: Likelihood, points: Array, spread: float) -> Mask:
    """Whether the density is piling up on single rows, where the likelihood has no bound.

    An ordinary density f has most of its mass within 1 / f of any point, and a spike has little.
    """
    found = np.zeros(len(points), dtype=bool)
    for _, part in likelihood.parts:
        exact = part.take(np.flatnonzero(part.observations.exact[0]))
        if len(exact):
            logs, predictors = exact.observations.lower, constants(exact.predictors(points))
            reach = np.exp(-part.family.law(logs, predictors).log_density.value)
            tallest = reach.argmin(axis=1)[:, None]
            logs, reach, *at = (
                np.take_along_axis(np.broadcast_to(line, reach.shape), tallest, axis=1)
                for line in (logs, reach, *(predictor.value for predictor in predictors))
            )
            mass = np.exp(
                log_probability(part.family, logs - reach, logs + reach, constants(at)).value
            )
            found |= ((mass < 0.3) | (reach < 1e-6 * spread))[:, 0]
    return found
