"""The maximum of a likelihood less an elastic net, by proximal Newton steps (Lee, Sun and Saunders 2014)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, lapack

from models.core.arrays import Array, Integers
from models.core.records import Refusal, quoted
from models.likelihood.likelihood import Likelihood
from models.likelihood.problem import Problem
from models.numerics.lasso import Lasso
from models.optimise.smoothness import Roughness

_MOST_STEPS, _HALVINGS = 200, 25
_SLOW = 0.1
"""If a step's gain is more than this share of the last, the information is computed anew."""
_SMALL_WORK = 1e5
"""Rows times coefficients squared. Below it the information costs no more than the gradient."""
_FLATTEST, _SATURATED = 1e-8, 0.9


@dataclass(frozen=True)
class Net:
    """The penalty, in coordinates where the slopes are standardised. Those of a group are made uncorrelated too."""

    standard: Roughness
    groups: Integers
    sizes: Array
    """For each group: the root of its number of columns, or 0 if it is not penalised."""
    share: float
    """The lasso's."""

    @classmethod
    def of(cls, problem: Problem) -> "Net":
        likelihood, plan, penalty = problem.likelihood, problem.scale_plan, problem.spec.penalty
        assert penalty is not None
        span, shares = likelihood.scale_span, likelihood.observations.case_weights / likelihood.observations.total
        means = likelihood.scale_design.sums(shares)[0]
        back = problem.whitened(np.eye(likelihood.width)[:, span])[span]
        covariance = back.T @ (likelihood.scale_design.gram(shares)[0] - np.outer(means, means)) @ back
        places, forms, groups = (
            np.arange(span.start + plan.intercept, span.stop),
            problem.transform.copy(),
            np.arange(likelihood.width),
        )
        for own in plan.spans.values() if penalty.grouped else map(slice, places, places + 1):
            block = covariance[own, own]
            if not (block.diagonal() > 1e-12 * np.sum(back[:, own] ** 2, axis=0)).all():
                raise Refusal(
                    "collinear", f"{quoted(plan.names[own.start])} is the same in every row used. Take it out."
                )
            forms[own], groups[own] = cholesky(block + 1e-10 * np.diag(block.diagonal())) @ forms[own], own.start
        groups = np.unique(groups, return_inverse=True)[1]
        sizes = np.sqrt(np.bincount(groups[places], minlength=groups.max() + 1))
        return cls(Roughness(places, forms[places], np.ones((1, len(places)))), groups, sizes, penalty.lasso_share)

    @cached_property
    def is_penalised(self) -> Array:
        return np.asarray(np.sign(self.sizes)[self.groups])

    def coordinates(self, coefficients: Array) -> Array:
        found = coefficients.copy()
        found[self.standard.places] = self.standard.forms @ coefficients
        return found

    def norms(self, point: Array) -> Array:
        return np.sqrt(np.bincount(self.groups, point**2))

    def at(self, point: Array) -> float:
        return float(self.share * self.sizes @ self.norms(point) + (1 - self.share) * self.is_penalised @ point**2 / 2)

    def quadratic(self, information: Array, target: Array, weight: float) -> Lasso:
        ridge = np.diag(weight * (1 - self.share) * self.is_penalised)
        return Lasso(information + ridge, target, self.groups, weight * self.share * self.sizes)


class Descent:
    """One fit, which follows the penalty as it changes. `point` is in the net's coordinates."""

    def __init__(self, likelihood: Likelihood, net: Net, point: Array, information: Array | None = None) -> None:
        """A rough `information` saves a costly pass."""
        self.likelihood, self.net, self.point, self.information = likelihood, net, point, information
        self.value, self.gradient = self._slopes(point)

    @property
    def coefficients(self) -> Array:
        return self.net.standard.to_whitened @ self.point

    def _slopes(self, point: Array) -> tuple[float, Array]:
        back = self.net.standard.to_whitened
        value, gradient = self.likelihood.slopes((back @ point)[None])
        return float(value[0]), gradient[0] @ back

    def refresh(self, *, are_shapes_apart: bool = False) -> Array:
        """The information, made positive. With the shapes apart, the slopes feel them only through the intercept."""
        back = self.net.standard.to_whitened
        found: Array = back.T @ self.likelihood(self.coefficients[None]).information[0] @ back
        if are_shapes_apart:
            between, level = (
                np.outer(self.net.is_penalised > 0, self.likelihood.is_shape),
                found[self.likelihood.scale_span.start],
            )
            found = np.where(
                between | between.T, np.outer(level, level) / level[self.likelihood.scale_span.start], found
            )
        sizes = np.sqrt(np.abs(found.diagonal()) + _FLATTEST * np.abs(found).max())
        found += _FLATTEST * np.diag(sizes**2)
        if lapack.dpotrf(found)[1]:
            curvatures, axes = np.linalg.eigh(found / np.outer(sizes, sizes))
            found = (sizes[:, None] * axes * np.maximum(np.abs(curvatures), _FLATTEST)) @ (axes.T * sizes)
        self.information = found
        return found

    @property
    def _is_saturated(self) -> bool:
        """Whether a lasso has nearly a slope for each row, from where the spread can only collapse."""
        count, rows = np.count_nonzero(self.point * self.net.is_penalised), self.likelihood.observations.total
        return bool(self.net.share == 1 and self.likelihood.is_shape.any() and count > _SATURATED * rows)

    def settle(self, strength: Callable[[Array], float], tolerance: float, *, are_shapes_apart: bool) -> bool:
        """Whether it found a maximum. `strength` may follow the whitened coefficients."""
        last, is_cheap = np.inf, len(self.likelihood) * self.likelihood.width**2 < _SMALL_WORK
        for _ in range(_MOST_STEPS):
            information = (
                self.refresh(are_shapes_apart=are_shapes_apart) if self.information is None else self.information
            )
            weight = strength(self.coefficients) * self.likelihood.observations.total
            if not np.isfinite(weight) or self._is_saturated:
                return False
            model = self.net.quadratic(information, self.gradient + information @ self.point, weight)
            goal = model.least(self.point, tolerance / 10)
            if (gain := model.height(self.point) - model.height(goal)) < tolerance:
                step = goal - self.point  # It is too small to need a look at the rows.
                self.value += float(step @ (self.gradient - information @ step / 2))
                self.gradient, self.point = self.gradient - information @ step, goal
                return True
            height = self.value - weight * self.net.at(self.point)
            for halvings in range(_HALVINGS):
                value, gradient = self._slopes(
                    trial := self.point + (goal - self.point) / 2**halvings if halvings else goal
                )
                if value - weight * self.net.at(trial) > height - tolerance and np.isfinite(gradient).all():
                    break
            else:
                return False
            self.point, self.value, self.gradient = trial, value, gradient
            if halvings or is_cheap or gain > _SLOW * last:
                self.information = None
            last = gain
        return False
