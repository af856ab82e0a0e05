"""The likelihood with the random effects integrated out."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from models.core.arrays import Array, Integers
from models.core.records import Refusal
from models.likelihood.groups import Grouping, factors_of
from models.likelihood.laplace import laplace_gradient, laplace_value, profiled_information
from models.likelihood.likelihood import Likelihood
from models.likelihood.modes import Joint, Modes
from models.likelihood.quadrature import quadrature
from models.numerics.arrow import Arrow, Pattern
from models.numerics.newton import Evaluation

NODES = {1: (5, 7, 11, 17, 27, 45), 2: (5, 7, 11, 15), 3: (5, 7)}
"""Along each effect, by the number of effects. With fewer than 5, a large group's information would be wrong."""
ROUGHNESS = 2e-3
"""In log-likelihood. The nodes move with the coefficients, and the gradient leaves that out."""
_MOST_CELLS = 10_000_000
"""Nodes times the rows of one level."""
_LARGEST_PIECE = 5_000
"""Of crossed effects outside the largest grouping. Inverting so many takes seconds, and is done at every step."""
_NEAR, _EXACT = 0.02, 1e-6
"""In errors: how near to the modes quadrature must be centred, and Laplace's approximation."""
_MOST_DIFFERENCED = 12
"""Coefficients of shapes, along which the determinant curves. Each costs an evaluation."""
_STEP = 3e-4
"""In a parameter's unit, for differences of the gradient."""


@dataclass
class Marginal:
    """An objective of one member: the likelihood's coefficients, and then the entries of each grouping's factor."""

    likelihood: Likelihood
    groupings: Sequence[Grouping]
    pattern: Pattern
    predictor_units: Array
    nodes: int
    """1 is Laplace's approximation."""
    scores: Sequence[Array]
    """The last modes, from which the next are sought."""
    curvature: Arrow | None = None

    @classmethod
    def of(cls, likelihood: Likelihood, groupings: Sequence[Grouping], predictor_units: Array) -> "Marginal":
        first, nodes = groupings[0], 1
        if (
            len(groupings) == 1
            and first.width in NODES
            and np.bincount(first.codes).max() * 5**first.width < _MOST_CELLS
        ):
            order = first.in_order()
            likelihood, groupings, nodes = likelihood.take(order), [first.take(order)], NODES[first.width][0]
        pattern = Pattern.of(*zip(*((own.codes, own.count, own.width) for own in groupings), strict=True))
        if (largest := max((own.shape[1] for own in pattern.pieces), default=0)) > _LARGEST_PIECE:
            raise Refusal(
                "too_large",
                f"Apart from the grouping with the most levels, {largest:,} random effects are crossed, and the limit "
                f"is {_LARGEST_PIECE:,}. Merge levels, or nest one grouping in another.",
            )
        scores = [np.zeros((own.count, own.width)) for own in groupings]
        return cls(replace(likelihood, penalty=None), groupings, pattern, predictor_units, nodes, scores)

    @property
    def size(self) -> float:
        return self.likelihood.size

    @cached_property
    def entry_units(self) -> Array:
        return np.concatenate([self.predictor_units[own.parameters][np.nonzero(own.free)[0]] for own in self.groupings])

    @cached_property
    def is_diagonal(self) -> Array:
        return np.concatenate([np.eye(own.width)[own.free] for own in self.groupings])

    @cached_property
    def units(self) -> Array:
        widths = [design.width for design in self.likelihood.designs]
        return np.append(np.repeat(self.predictor_units, widths), self.entry_units)

    @cached_property
    def spreading(self) -> Integers:
        """The places of what sets the variances: each shape's first coefficient, and the entries."""
        likelihood = self.likelihood
        shapes = [span.start for span in likelihood.spans if likelihood.is_shape[span].any()]
        return np.array([*shapes, *range(likelihood.width, len(self.units))])

    def modes(self, point: Array, tolerance: float = _EXACT) -> Modes:
        """Raises LinAlgError where there are none."""
        width = self.likelihood.width
        joint = Joint(
            self.likelihood, self.groupings, self.pattern, point[:width], factors_of(self.groupings, point[width:])
        )
        try:
            found = joint.modes(self.scores, tolerance, self.curvature)
        except np.linalg.LinAlgError:  # The last may have been those of a wild trial.
            found = joint.modes([0 * own for own in self.scores], tolerance)
        self.scores, self.curvature = found.scores, found.curvature if len(self.groupings) > 1 else None
        return found

    def value(self, point: Array) -> float:
        if self.nodes == 1:
            return laplace_value(self.modes(point))
        return float(quadrature(self.modes(point, _NEAR), self.nodes, derivatives=False).value)

    def information(self, point: Array) -> Array:
        """Of the likelihood's coefficients alone, and smooth enough in the point to take differences of."""
        modes, width = self.modes(point), self.likelihood.width
        return (
            profiled_information(modes)
            if self.nodes == 1
            else quadrature(modes, self.nodes).information[:width, :width]
        )

    def __call__(self, coefficients: Array, members: Integers) -> Evaluation:
        (point,), width = coefficients, coefficients.shape[1]
        with suppress(np.linalg.LinAlgError):
            found = self._laplace(point) if self.nodes == 1 else quadrature(self.modes(point, _NEAR), self.nodes)
            return Evaluation(*(np.array([own]) for own in found))
        return Evaluation(np.full(1, np.nan), np.zeros((1, width)), np.eye(width)[None])

    def _laplace(self, point: Array) -> Evaluation:
        modes = self.modes(point)
        gradient = laplace_gradient(modes, self.predictor_units)
        information = np.pad(profiled_information(modes), (0, len(self.entry_units)))
        shapes = np.flatnonzero(self.likelihood.is_shape)
        for place in np.union1d(self.spreading, shapes[:_MOST_DIFFERENCED]):
            step, self.scores = _STEP * self.units[place], modes.scores
            moved = self.modes(point + step * np.eye(len(point))[place])
            information[place] = information[:, place] = (
                gradient - laplace_gradient(moved, self.predictor_units)
            ) / step
        self.scores = modes.scores
        return Evaluation(np.asarray(laplace_value(modes)), gradient, information)
