"""Priors on the coefficients: independent normals on linear functions of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from models.core.arrays import Array, Integers
from models.core.methods import NormalPrior
from models.core.records import Refusal, listing, quoted
from models.likelihood.problem import Problem
from models.numerics.special import LOG_ROOT_2PI
from models.optimise.starts import least_squares, mean_shape_offsets

_LEVEL_SD, _SLOPE_SD = 10.0, 5.0
"""For the log scale, times the spread of log y if that is over 1: wide enough for the data to decide."""
_FIRST_SHAPE_SD, _OTHER_SHAPE_SD, _SHAPE_SLOPE_SD = 5.0, 2.5, 2.5
"""On the links. Further shapes are often barely identified, so they are held more tightly than the first."""


@dataclass(frozen=True)
class Prior:
    """`lines @ coefficients` are independent normals. `lines` is square: [linear function, coefficient]."""

    lines: Array
    means: Array
    sds: Array
    slopes: Integers
    """The linear functions that are the scale's standardised slopes."""

    @cached_property
    def centre(self) -> Array:
        sizes = np.linalg.norm(self.lines, axis=1)
        return np.linalg.solve(self.lines / sizes[:, None], self.means / sizes)

    @cached_property
    def precision(self) -> Array:
        scaled = self.lines / self.sds[:, None]
        return scaled.T @ scaled

    @cached_property
    def log_constant(self) -> float:
        return float(np.linalg.slogdet(self.lines / self.sds[:, None]).logabsdet - len(self.sds) * LOG_ROOT_2PI)

    def with_slope_sd(self, sd: float) -> "Prior":
        sds = self.sds.copy()
        sds[self.slopes] = sd
        return replace(self, sds=sds)


def weak_prior(problem: Problem) -> Prior:
    """Wide normals on each parameter's mean predictor and on its standardised slopes. No unit matters."""
    likelihood, observations = problem.likelihood, problem.likelihood.observations
    share, regression = observations.case_weights / observations.total, least_squares(likelihood)
    level = float(likelihood.scale_design.sums(share)[0] @ regression.coefficients[0])
    wide = max(1.0, float(regression.spread[0]))
    functions = problem.transform.copy()
    means, sds = np.zeros(likelihood.width), np.empty(likelihood.width)
    centres = [level]
    for shape, offset in zip(problem.family.shapes, mean_shape_offsets(likelihood), strict=True):
        centres.append(shape.has_unit * level - offset)
    if regression.shapes is not None and problem.family.has_atom:  # A dispersion has a unit, which its power decides.
        centres[1] += regression.shapes[0, 0]
    for k, (plan, design, span) in enumerate(zip(problem.plans, likelihood.designs, likelihood.spans, strict=True)):
        level_sd, slope_sd = _weak_sds(k, wide)
        average = design.sums(share)[0]
        moments = design.gram(share)[0]
        if plan.intercept:
            moments = moments - np.outer(average, average)
        to_user = np.linalg.inv(problem.transform[span, span]).T
        functions[span] *= np.sqrt(np.abs(np.vecdot(to_user @ moments, to_user)))[:, None]
        if plan.intercept:
            sds[span] = slope_sd
            functions[span.start, span] = average
            means[span.start], sds[span.start] = centres[k], level_sd
        else:  # The slopes carry the level.
            sds[span] = level_sd
            means[span] = functions[span] @ problem.intercepts[k] * centres[k]
    end = likelihood.scale_span.stop
    return Prior(functions, means, sds, np.arange(1 if problem.scale_plan.intercept else end, end))


def _weak_sds(parameter: int, wide: float) -> tuple[float, float]:
    """The deviations of a parameter's mean predictor and of its slopes. Parameter 0 is the scale."""
    if parameter == 0:
        return _LEVEL_SD * wide, _SLOPE_SD * wide
    return _FIRST_SHAPE_SD if parameter == 1 else _OTHER_SHAPE_SD, _SHAPE_SLOPE_SD


def given_prior(problem: Problem, normals: list[NormalPrior]) -> Prior:
    """The weak prior, with the user's own normal in place for each coefficient that has one."""
    prior = weak_prior(problem)
    labels = problem.labels
    for normal in normals:
        if (normal.parameter, normal.term) not in labels:
            raise Refusal(
                "unknown_term",
                f"A prior is for {quoted(f'{normal.parameter}: {normal.term}')}, and the model has "
                f"{listing((f'{name}: {term}' for name, term in labels), 20)}.",
            )
        index = labels.index((normal.parameter, normal.term))
        prior.lines[index], prior.means[index], prior.sds[index] = (problem.transform[index], normal.mean, normal.sd)
    return prior
