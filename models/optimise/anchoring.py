"""Coefficients in which the ridges that lead to a family's limits are nearly straight.

On the way to a limit, the log scale can run off exponentially fast along a narrow curved ridge,
where Newton's method crawls. So here the intercept is a quantile of y, which stays put as the
shapes move, and a shape that is far out on its link moves on a log scale again.
"""

import numpy as np
from scipy.special import logit

from models.core.arrays import Array, Integers
from models.distributions.family import ZERO
from models.distributions.tracking import TrackedQuantiles
from models.likelihood.likelihood import Likelihood
from models.likelihood.observations import Observations
from models.numerics.jets import Jet, constants, dense, variables
from models.numerics.newton import Evaluation, Objective
from models.optimise.starts import mean_shape_offsets

RIDGE_LEVEL = 3e-4
"""The `level` of an anchored climb. A ridge rises for ever, and gains this small change no inference."""
_ANCHOR_RANGE = (0.02, 0.98)
"""Keeps the anchor out of the far tails when nearly every row is censored on one side."""
_FARTHEST_SCALE, _FARTHEST_SHAPE = 1e9, 1e6
"""Past this many spreads from the data, or this far out on a link, a climb would follow rounding error."""


class Anchored:
    """An objective in anchored coefficients, where the intercept is the quantile at probability `anchor`.

    `intercepts` is [parameter, coefficient]: the coefficients that add 1 to each parameter's predictor.
    A parameter's level is how much of its `intercepts` the coefficients hold.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        intercepts: Array,
        anchor: float,
        spread: float,
        members: int,
        objective: Objective | None = None,
    ) -> None:
        """`objective` is the likelihood with something added, if it is not the likelihood itself."""
        self.likelihood, self.intercepts = likelihood, intercepts
        self.objective = likelihood if objective is None else objective
        self.to_levels = intercepts / np.maximum(np.vecdot(intercepts, intercepts), 1e-300)[:, None]
        self.offsets = mean_shape_offsets(likelihood)
        self.farthest = np.array([_FARTHEST_SCALE * spread] + [_FARTHEST_SHAPE] * (len(intercepts) - 1))[:, None]
        self.farthest[1:][[shape.has_unit for shape in likelihood.family.shapes]] = np.inf
        self.quantiles = TrackedQuantiles(likelihood.family, np.full(members, logit(anchor)))

    @property
    def size(self) -> float:
        return self.likelihood.size

    def _changes(self, anchored: Array, members: Integers) -> list[Jet]:
        """What to add to each parameter's level, as a function of the anchored levels."""
        family = self.likelihood.family
        centre, *levels = variables(self.to_levels @ anchored.T)
        shapes = [
            _stretched(level + offset, shape.link.straight_to)
            for level, offset, shape in zip(levels, self.offsets, family.shapes, strict=True)
        ]
        quantile = self.quantiles.at(shapes, members)
        changes = [-quantile]
        for level, offset, value, shape in zip(levels, self.offsets, shapes, family.shapes, strict=True):
            change = value - offset - level
            changes.append(change + centre - quantile if shape.has_unit else change)
        return changes

    def plain(self, anchored: Array, members: Integers) -> tuple[Array, Array, list[Jet]]:
        """The likelihood's own [member, coefficient], the Jacobian [member, plain, anchored], and `_changes`."""
        changes = self._changes(anchored, members)
        slopes = np.zeros((len(anchored), len(changes), len(changes)))
        for row, change in enumerate(changes):
            for column, slope in change.first.items():
                slopes[:, row, column] = slope
        plain = anchored + np.column_stack([change.value for change in changes]) @ self.intercepts
        return plain, np.eye(anchored.shape[1]) + self.intercepts.T @ slopes @ self.to_levels, changes

    def anchored(self, plain: Array) -> Array:
        """The inverse of `plain`."""
        family, (centre, *levels) = self.likelihood.family, self.to_levels @ plain.T
        shapes = [
            level + offset - centre if shape.has_unit else level + offset
            for level, offset, shape in zip(levels, self.offsets, family.shapes, strict=True)
        ]
        quantile = self.quantiles.at(constants(shapes), np.arange(len(plain))).value
        changes = [
            compressed(value, shape.link.straight_to) - offset - level
            for value, shape, offset, level in zip(shapes, family.shapes, self.offsets, levels, strict=True)
        ]
        return plain + np.column_stack([quantile, *changes]) @ self.intercepts

    def __call__(self, coefficients: Array, members: Integers) -> Evaluation:
        plain, jacobian, changes = self.plain(coefficients, members)
        value, gradient, information = self.objective(plain, members)
        farthest = np.abs([change.value for change in changes]) / self.farthest
        value[farthest.max(axis=0) > 1] = np.nan
        bend = np.einsum("mc,cmij->mij", gradient @ self.intercepts.T, [dense(own, len(changes))[1] for own in changes])
        information = jacobian.mT @ information @ jacobian - self.to_levels.T @ bend @ self.to_levels
        return Evaluation(value, np.vecmat(gradient, jacobian), information)


def _stretched(level: Jet, straight_to: float) -> Jet:
    """The identity up to `straight_to`, and exponential beyond."""
    beyond = np.abs(level.value) > straight_to
    if not beyond.any():
        return level
    slope = np.exp(np.maximum(np.abs(level.value) / straight_to - 1, 0))
    value = np.where(beyond, np.sign(level.value) * straight_to * slope, level.value)
    return level.chain(value, slope, beyond * value / straight_to**2)


def compressed(shape: Array, straight_to: float) -> Array:
    """The anchored level of a shape."""
    far = np.sign(shape) * straight_to * (1 + np.log(np.abs(shape) / straight_to))
    return np.where(np.abs(shape) > straight_to, far, shape)


def anchor(observations: Observations) -> float:
    """The probability in the middle of the rows that are above zero, and not censored away."""
    rows = observations.ends[1] > ZERO
    below, above = (np.mean(side, where=rows) for side in (observations.open_below, observations.open_above))
    return float(np.clip((1 + below - above) / 2, *_ANCHOR_RANGE))
