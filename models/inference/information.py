"""How much the rows say about a fit, and a few rows that stand for them all."""

from dataclasses import dataclass

import numpy as np

from models.core.arrays import Array, Integers, spaced_rows
from models.distributions.family import MeanFamily
from models.distributions.quantiles import normal_log_odds, standard_quantile
from models.likelihood.likelihood import Likelihood
from models.likelihood.observations import Observations
from models.likelihood.problem import Problem
from models.numerics.jets import constants
from models.numerics.newton import Evaluation, Penalised, Penalty
from models.optimise.maximum import Maximum

PLENTY_OF_ROWS = 150
"""With this many events behind an estimate, its skew moves a tail of 2.5% by less than 0.7 points."""
NEGLIGIBLE_SHIFT = 0.3
"""Fitting p coefficients shifts a parameter's level by about (p + 2) / 2 of its squared standard error. Where
p + 2 times that error is below this, the shift is under 0.15 errors, and moves a tail of 2.5% by a point."""
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COEFFICIENT = 1500, 20
"""A sample's rows. They give the likelihood's third derivatives, which are a small correction, within a few percent."""
_SHAPE_STEP = 0.01
_SHAPES_ROWS = 64
"""Enough to find a typical row's shapes."""


def fitted_units(likelihood: Likelihood, coefficients: Array) -> Array:
    """For each parameter, a change that matters: the spread of log y under the fit for the scale, and 1 for a shape."""
    family, some = likelihood.family, likelihood.take(spaced_rows(len(likelihood), _SHAPES_ROWS))
    predictors = constants(some.predictors(coefficients[None]))
    if isinstance(plain := family.without_zero, MeanFamily):
        variation = (
            plain.log_variance(predictors[: len(plain.parameters)]).value / 2 - family.scale_of(predictors).value
        )
        return np.array(family.arranged(float(np.fmin(np.exp(np.median(variation)), 1)), [1.0] * len(family.shapes)))
    shapes = family.relative_shapes(predictors)
    low, high = standard_quantile(
        family, normal_log_odds(np.array([-1.0, 1.0])), [np.array(np.median(s.value)) for s in shapes]
    )
    return np.array(
        family.arranged(
            float(np.nan_to_num((high - low) / 2, nan=1, posinf=1)), (shape.unit for shape in family.shapes)
        )
    )


def level_forms(likelihood: Likelihood) -> Array:
    """[parameter, coefficient]: the forms that give the mean of each parameter's predictor over the rows."""
    weights, forms = likelihood.observations.case_weights[:1], np.zeros((len(likelihood.designs), likelihood.width))
    for form, design, span in zip(forms, likelihood.designs, likelihood.spans, strict=True):
        form[span] = design.sums(weights)[0] / weights.sum()
    return forms


def spread_slopes(problem: Problem, point: Array) -> Array:
    """Of the log spread of log y, along the shapes' levels. Zero for a family whose shapes may lie on a ridge."""
    likelihood, family = problem.likelihood, problem.family
    if not (family.one_peak and family.base.shapes) or family.knots:
        return np.zeros(len(point))
    shapes = slice(1, len(family.base.parameters))
    here, *moved = (
        np.log(family.scale_of(fitted_units(likelihood, point + _SHAPE_STEP * own).tolist()))
        for own in (0, *problem.intercepts[shapes])
    )
    return np.asarray(np.nan_to_num(np.array(moved) - here) / _SHAPE_STEP @ level_forms(likelihood)[shapes])


def is_plentiful(problem: Problem, top: Maximum) -> bool:
    """A quick test that Wald's intervals need no correction. It may miss a fit where they do not."""
    likelihood = problem.likelihood
    if not top.converged or len(top.others) or problem.n < PLENTY_OF_ROWS:
        return False
    errors = np.linalg.norm(problem.intercepts @ top.covariance_factor, axis=1) / np.vecdot(
        problem.intercepts, problem.intercepts
    )
    errors = np.nan_to_num(errors / fitted_units(likelihood, top.coefficients))  # A fixed shape has none.
    shifted = np.max(problem.family.shapes_of(errors.tolist()) or errors)
    if not ((likelihood.width + 2) * shifted < NEGLIGIBLE_SHIFT and errors.max() ** 2 < 1 / PLENTY_OF_ROWS):
        return False
    return has_plenty_everywhere(problem)


def has_plenty_everywhere(problem: Problem) -> bool:
    """Whether every column of every design rests on plenty of events."""
    likelihood, observations = problem.likelihood, problem.likelihood.observations
    events = observations.weights if observations.upper is None else observations.case_weights * observations.closed
    weights = None if events is None else events[0]
    squares = weights if weights is None or problem.has_frequencies else weights**2
    if problem.family.positive and weights is not None:
        zeros = observations.case_weights[0] - weights
        if likelihood.designs[-1].fewest_rows(zeros, zeros if problem.has_frequencies else zeros**2) < PLENTY_OF_ROWS:
            return False
    return all(design.fewest_rows(weights, squares) >= PLENTY_OF_ROWS for design in likelihood.designs)


def sparsities(likelihood: Likelihood, coefficients: Array, axes: Array) -> Array:
    """For each column of `axes`, a step of one standard error: one over the number of events that it rests on.

    It is the squared move of a row's predictors, in their units, averaged over the rows as they are moved.
    """
    squares, fourths = np.zeros((2, axes.shape[1]))
    weights, units = likelihood.observations.case_weights[0], fitted_units(likelihood, coefficients)
    for design, span, unit in zip(likelihood.designs, likelihood.spans, units, strict=True):
        moves = np.broadcast_to((design.times(axes[span].T) / unit) ** 2, (axes.shape[1], len(likelihood)))
        squares, fourths = squares + moves @ weights, fourths + moves**2 @ weights
    return np.asarray(fourths / squares)


def weighted_sample(likelihood: Likelihood, coefficients: Array) -> Likelihood:
    """Rows taken in proportion to their leverage, with weights that undo it. A rare level or event is taken whole."""
    wanted = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COEFFICIENT * likelihood.width)
    if len(likelihood) <= 2 * wanted:
        return likelihood
    rows, weights = likelihood.rows(coefficients[None]), likelihood.observations.case_weights[0]
    leverages = np.sum(
        [
            design.rough_leverages(weights * (rows.first[k][0] ** 2 + np.abs(rows.second[k, k][0])))
            for k, design in enumerate(likelihood.designs)
        ],
        axis=0,
    )
    chances = np.minimum(wanted * (leverages / leverages.sum() + 0.5 / len(likelihood)), 1)
    # Systematic sampling, in an order that no period of the table can share.
    order = np.random.default_rng(0).permutation(len(likelihood))
    taken = np.sort(order[np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0) > 0])
    return likelihood.take(taken).weighted((weights / chances)[None, taken])


@dataclass(frozen=True)
class Matched:
    """A sample's likelihood, plus the quadratic that gives it the slope and curvature of all the rows at a fit."""

    sample: Likelihood
    centre: Array
    slope: Array
    curvature: Array

    @classmethod
    def of(cls, sample: Likelihood, centre: Array, whole: Evaluation) -> "Matched":
        own = sample(centre[None])
        return cls(sample, centre, whole.gradient[0] - own.gradient[0], whole.information[0] - own.information[0])

    @property
    def size(self) -> float:
        return self.sample.size

    def __call__(self, coefficients: Array, members: Integers) -> Evaluation:
        value, gradient, information = Penalised(self.sample, Penalty(self.centre, self.curvature))(
            coefficients, members
        )
        return Evaluation(value + (coefficients - self.centre) @ self.slope, gradient + self.slope, information)


def events(observations: Observations) -> float:
    """The rows, less those that are censored on the commoner side."""
    weights = observations.case_weights[0]
    return observations.total - float(max(weights @ observations.open_above[0], weights @ observations.open_below[0]))
