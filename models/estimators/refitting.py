"""Refits of a model with random effects or a lasso, which the batched climb cannot make."""

from dataclasses import replace

import numpy as np

from models.core.arrays import Array
from models.core.records import not_applicable
from models.distributions.mixed import mixed
from models.estimators.shrinkage import Path
from models.inference.fitted import Fitted
from models.likelihood.groups import factors_of, shifts_of, whole_units
from models.likelihood.likelihood import Likelihood
from models.likelihood.marginal import Marginal
from models.likelihood.problem import Problem
from models.numerics.design import Design
from models.optimise.integrated import climbed

_LEAST_START = 0.1
"""In units. A deviation of zero is stationary, so a refit starts beside it."""


def shrunk_again(fitted: Fitted, weights: Array) -> Array:
    """[member, coefficient] for these weights on the rows, at the fit's own pressure."""
    problem = replace(fitted.problem, likelihood=replace(fitted.likelihood, penalty=None))
    path, strength = Path(problem), fitted.model.strength or 0
    pressure = strength / path.steepness(fitted.coefficients)
    return np.array([path.at_pressure(problem.likelihood.weighted(own[None]), pressure) for own in weights])


def marginal_refit(fitted: Fitted, problem: Problem) -> tuple[Marginal, Array]:
    """`problem` is the fit's `unconditional` one with other rows. The point is NaN if it fails."""
    marginal, start = fitted.marginal(problem), fitted.marginal_point
    entries = start[problem.likelihood.width :]
    least = _LEAST_START * marginal.is_diagonal * marginal.entry_units
    top = climbed(problem, marginal, np.append(fitted.coefficients, np.where(np.abs(entries) < least, least, entries)))
    return marginal, start * np.nan if top is None else top.coefficients


def with_new_groups(fitted: Fitted, weights: Array) -> tuple[Likelihood, Array]:
    """A refit to these weights, as the likelihood that predicts: a level with no weight has the population's law."""
    problem, width = fitted.unconditional, fitted.likelihood.width
    marginal, point = marginal_refit(fitted, replace(problem, likelihood=problem.likelihood.weighted(weights[None])))
    if np.isnan(point).any():
        return problem.likelihood, point[:width]
    modes, variances = marginal.modes(point), dict[int, Array]()
    for own, factor in zip(problem.groupings, modes.joint.factors, strict=True):
        is_new = (np.bincount(own.codes, weights) == 0)[own.codes]
        for k in set(own.parameters):
            on_it = np.equal(own.parameters, k)
            variances[k] = variances.get(k, 0) + is_new * np.sum((factor[on_it].T @ own.columns[on_it]) ** 2, axis=0)
    found = problem.likelihood.shifted(shifts_of(problem.groupings, modes.joint.effects(modes.scores)))
    assert fitted.model.random is not None
    for deviation in fitted.model.random.deviations:
        found = Likelihood(
            (*found.designs, Design(np.zeros((0, len(weights))), np.zeros(0, dtype=np.intp))),
            (*found.offsets, np.sqrt(variances[deviation.parameter])),
            mixed(found.family, deviation.parameter, deviation.nodes),
            found.observations,
        )
    return found, point[:width]


def resampled_groups(problem: Problem, rng: np.random.Generator) -> Problem:
    """Whole groups, drawn with replacement. Each copy of one is a group of its own."""
    if (units := whole_units(problem.groupings)) is None:
        raise not_applicable("Crossed groups cannot all stay whole in a resample of `cases`. Use `parametric`.")
    order, sizes = np.argsort(units, kind="stable"), np.bincount(units)
    picks = rng.integers(len(sizes), size=len(sizes))
    copies = np.repeat(np.arange(len(picks)), sizes[picks])
    rows = order[(np.cumsum(sizes)[picks] - np.cumsum(sizes[picks]))[copies] + np.arange(len(copies))]
    some = problem.take(rows)
    return replace(some, groupings=tuple(own.recoded(own.codes + own.count * copies) for own in some.groupings))


def in_drawn_groups(fitted: Fitted, rng: np.random.Generator) -> Fitted:
    """With a new effect for each level."""
    problem = fitted.unconditional
    factors = factors_of(problem.groupings, fitted.marginal_point[fitted.likelihood.width :])
    effects = [
        rng.normal(size=(own.count, own.width)) @ factor.T
        for own, factor in zip(problem.groupings, factors, strict=True)
    ]
    return Fitted(
        replace(problem, likelihood=problem.likelihood.shifted(shifts_of(problem.groupings, effects))), fitted.model
    )
