"""Fits with the shapes held that make a family hard. Each is an ordinary regression, with an ordinary covariance.

An interval must hold that of every slice, at the level that the slice's depth leaves. This needs no walk, and so it
stands where the likelihood has a sharp edge or several ridges.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import chdtrc

from models.core.arrays import Array, Integers, Mask
from models.core.records import Request
from models.inference.estimands import Estimands, LinearForms
from models.inference.skovgaard import log_determinant
from models.inference.uncertainty import Wald
from models.likelihood.problem import Problem
from models.numerics.newton import Evaluation, Objective, maximise
from models.optimise.anchoring import Anchored, anchor
from models.optimise.climbs import Climbs, free_shapes, shape_grid
from models.optimise.starts import least_squares_and_units

_MOST_ROWS, _MOST_COEFFICIENTS = 3000, 60
"""On more rows an edge is no accident, and walks succeed. Each slice stores a square matrix."""
_STEPS = 30
_USUAL_DEPTH, _DEEPEST, _ENOUGH_SLICES = 1.96, 4.0, 8
"""The first is that of a 95% interval. Each slice costs every prediction an evaluation."""
_NEAR = 3
"""In a slice's standard errors."""
_FARTHEST_SHIFT = 2
"""The same. Beyond it the quadratic says nothing."""
_ALIKE = 0.3
"""On their links. Slices whose held shapes are nearer than this say the same."""
_LEAST_ERROR = 1e-6
"""As a share of its slope in the depth. A held shape has none, and its p-value would be 0 / 0."""
_FARTHEST_SHAPE = 8.5
"""In anchored coefficients. Beyond, a slice is at the limit, and has the fit's own troubles."""


class Slice(Request):
    depth: Annotated[float, Field(ge=0)]
    coefficients: list[float]
    factor: list[list[float]]
    """Of the covariance of the coefficients that are not held."""
    inward: Annotated[int, Field(ge=0)] | None = None
    """The place of the nearest slice that is less deep."""


@dataclass(frozen=True)
class Sliced:
    """Some estimands on each slice. Arrays are [slice, estimand].

    The grid is coarse, so the slices between one and its inward neighbour count too. Along them an estimand is taken
    to be straight in the depth, as it is for a quadratic log-likelihood.
    """

    depths: Array
    values: Array
    errors: Array
    inward: Integers
    """A slice with no such neighbour is its own."""

    @classmethod
    def of(cls, slices: list[Slice], estimands: Estimands) -> "Sliced":
        near = [estimands.near(np.array(each.coefficients)) for each in slices]
        errors = [
            np.linalg.norm(own.slopes(np.array(each.factor)), axis=0) for own, each in zip(near, slices, strict=True)
        ]
        # A mean that does not exist is infinite.
        values = np.nan_to_num([own.values for own in near], nan=np.inf, posinf=np.inf, neginf=-np.inf)
        inward = np.array([k if each.inward is None else each.inward for k, each in enumerate(slices)])
        return cls(np.array([[each.depth] for each in slices]), values, np.nan_to_num(errors, posinf=0), inward)

    @cached_property
    def _lines(self) -> tuple[Array, Array, Array]:
        """From the inward neighbour: the value at a depth of 0, its slope in the depth, and the lesser error."""
        slopes = (self.values - self.values[self.inward]) / (self.depths - self.depths[self.inward])
        errors = np.maximum(np.minimum(self.errors, self.errors[self.inward]), _LEAST_ERROR * np.abs(slopes))
        return self.values - slopes * self.depths, slopes, errors

    def _between(self, depths: Array) -> Array:
        return np.clip(depths, self.depths[self.inward], self.depths)

    def at_scores(self, scores: Array) -> Array:
        """[score, estimand]. NaN where no slice is within the score."""
        scores, (origins, slopes, errors) = scores[:, None, None], self._lines
        side, best = np.sign(scores), self._between(scores * slopes / np.hypot(slopes, errors))
        on_slices = side * self.values + np.sqrt(scores**2 - self.depths**2) * self.errors
        between = side * (origins + slopes * best) + np.sqrt(scores**2 - best**2) * errors
        return np.asarray(side[:, 0] * np.fmax.reduce(np.fmax(on_slices, between), axis=1))

    def depths_at_zero(self, estimates: Array) -> Array:
        def reaching(depths: Array, values: Array, errors: Array) -> Array:
            return np.hypot(depths, np.where(values * estimates <= 0, 0, values / errors))

        origins, slopes, errors = self._lines
        best = self._between(-origins * slopes / (slopes**2 + errors**2))
        between = reaching(best, origins + slopes * best, errors)
        return np.asarray(np.fmin.reduce(np.fmin(reaching(self.depths, self.values, self.errors), between), axis=0))

    def pins(self, values: Array) -> Mask:
        """The estimands for which each of these values, [point, estimand], is near some slice's. No held shape is."""
        return np.asarray((np.abs(self.values - values[:, None]) < _NEAR * self.errors).any(axis=1).all(axis=0))


@dataclass(frozen=True)
class _Holding:
    objective: Objective
    held: Mask

    @property
    def size(self) -> float:
        return self.objective.size

    def __call__(self, coefficients: Array, members: Integers) -> Evaluation:
        value, gradient, information = self.objective(coefficients, members)
        return Evaluation(
            value,
            np.where(self.held, 0, gradient),
            np.where(self.held | self.held[:, None], np.diag(self.held), information),
        )


def slices_of(problem: Problem, fit: Array, others: Array) -> list[Slice]:
    """On a grid of the shapes, and through `others`. Points are whitened.

    An edge that is laid against a few rows gains height and loses volume. So a depth is the lesser of the plain one and
    that of the likelihood with the scale's coefficients integrated out (Cox and Reid 1987).
    """
    likelihood, family, held = problem.likelihood, problem.family, np.zeros(len(fit), dtype=bool)
    for k in free_shapes(family):
        held[family.shapes_of(likelihood.spans)[k]] = True
    if not held.any() or len(likelihood) > _MOST_ROWS or len(fit) > _MOST_COEFFICIENTS:
        return []
    regression, units = least_squares_and_units(likelihood, likelihood)
    climbs = Climbs(problem.intercepts, units, anchor(likelihood.observations), regression)
    known = np.vstack([fit, others])
    starts = np.vstack(
        [
            climbs.anchored(likelihood, len(known)).anchored(known),
            climbs.starts(likelihood, shape_grid(family, _MOST_ROWS)),
        ]
    )
    starts = starts[np.abs(starts[:, held]).max(axis=1) < _FARTHEST_SHAPE]
    anchored, span = climbs.anchored(likelihood, len(starts)), likelihood.scale_span
    tops = maximise(_Holding(anchored, held), starts, units, max_iterations=_STEPS, precision=1e-6)
    if not len(sound := np.flatnonzero(tops.converged)):
        return []
    sizes, axes = np.linalg.eigh(tops.information[sound][:, ~held][:, :, ~held])
    factors, centres = np.zeros((len(starts), len(fit), sizes.shape[1])), tops.coefficients.copy()
    factors[np.ix_(sound, ~held)] = axes / np.sqrt(np.abs(sizes))[:, None]
    centres[sound], factors[sound] = _as_least_squares(problem, anchored, centres[sound], factors[sound])
    points, jacobians, _ = anchored.plain(centres, np.arange(len(starts)))
    points, factors = points @ problem.transform.T, problem.transform @ jacobians @ factors
    if not len(sound := sound[np.isfinite(points[sound, :, None] + factors[sound]).all(axis=(1, 2))]):
        return []
    integrated = np.nan_to_num(tops.value - log_determinant(tops.information[:, span, span]) / 2, nan=-np.inf)
    falls = np.minimum(likelihood.values(fit[None]) - tops.value, integrated[sound].max() - integrated)
    depths = np.sqrt(2 * np.maximum(falls, 0))
    levels = starts[:, held & problem.intercepts.any(axis=0)]
    kept = sound[_worth_keeping(depths[sound], levels[sound])]
    gaps = np.linalg.norm(levels[kept] - levels[kept, None], axis=2)
    return [
        Slice(
            depth=depths[k],
            coefficients=points[k].tolist(),
            factor=factors[k].tolist(),
            inward=int(gaps[place, :place].argmin()) if place else None,
        )
        for place, k in enumerate(kept)
    ]


def _as_least_squares(problem: Problem, anchored: Anchored, tops: Array, factors: Array) -> tuple[Array, Array]:
    """The centres and factors of slices whose spread is fitted, allowing for the scale's p coefficients.

    Least squares has errors √(n / (n - p)) times as large, and the middle of its interval for the log spread lies
    about p + 2 variances above the maximum.
    """
    powers, count = [shape.spread_power for shape in problem.family.shapes], problem.likelihood.scale_design.width
    if len(problem.family.shapes) == len(free_shapes(problem.family)):
        return tops, factors
    pulls = (count + 2) * (powers @ anchored.to_levels[1:]) @ factors
    pulls /= np.maximum(np.linalg.norm(pulls, axis=1, keepdims=True) / _FARTHEST_SHIFT, 1)
    return tops + np.matvec(factors, pulls), factors * np.sqrt(problem.n / (problem.n - count))


def _worth_keeping(depths: Array, shapes: Array) -> list[int]:
    """From the least deep. Those on either side of each shape's ends come first, and then the likeliest."""
    distinct: list[int] = []
    for k in np.argsort(depths).tolist():
        if (np.abs(shapes[distinct] - shapes[k]).max(axis=1, initial=0) > _ALIKE).all():
            distinct.append(k)
    wanted, inner = distinct[:1], [k for k in distinct if depths[k] < _USUAL_DEPTH]
    for along in (*shapes.T, *-shapes.T) if inner else ():
        last = max(inner, key=along.__getitem__)
        wanted += [last, next((k for k in distinct if along[k] > along[last]), last)]
    likeliest = [k for k in distinct if depths[k] < _DEEPEST and k not in wanted]
    wanted += likeliest[: max(_ENOUGH_SLICES - len(set(wanted)), 0)]
    return [k for k in distinct if k in wanted and (inner or depths[k] < _DEEPEST)]


def sliced_p_value(slices: list[Slice], forms: LinearForms) -> float:
    """The highest that any slice gives, that these forms are all zero. NaN if none can test them."""
    walds = (Wald(np.array(each.coefficients), np.array(each.factor), np.empty((0, 0))) for each in slices)
    statistics = [each.depth**2 + wald.statistic(forms) for each, wald in zip(slices, walds, strict=True)]
    return float(chdtrc(len(forms), np.fmin.reduce([np.nan, *statistics])))
