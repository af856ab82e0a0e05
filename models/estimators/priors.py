"""Priors on the coefficients: independent normals on linear functions of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from models.core.arrays import Array, Integers
from models.core.records import Refusal, listing, quoted
from models.core.specification import NormalPrior
from models.likelihood.problem import Problem
from models.numerics.special import LOG_ROOT_2PI
from models.optimise.starts import least_squares, mean_shape_offsets

_LEVEL_SD, _SLOPE_SD = 10.0, 5.0
_FIRST_SHAPE_SD, _OTHER_SHAPE_SD, _SHAPE_SLOPE_SD = 5.0, 2.5, 2.5


@dataclass(frozen=True)
class Prior:
    """`lines @ coefficients` are independent normals, and there is a line for each coefficient."""

    lines: Array
    means: Array
    sds: Array
    slopes: Integers
    """The lines that are the scale's standardised slopes."""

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
    lines, means, sds = (problem.transform.copy(), np.zeros(likelihood.width), np.empty(likelihood.width))
    centres = [
        level,
        *(
            s.has_unit * level - extra
            for s, extra in zip(problem.family.shapes, mean_shape_offsets(likelihood), strict=True)
        ),
    ]
    widths = [(_LEVEL_SD * wide, _SLOPE_SD * wide), (_FIRST_SHAPE_SD, _SHAPE_SLOPE_SD)] + [
        (_OTHER_SHAPE_SD, _SHAPE_SLOPE_SD)
    ] * len(centres)
    for k, (plan, design, span) in enumerate(zip(problem.plans, likelihood.designs, likelihood.spans, strict=True)):
        average = design.sums(share)[0]
        moments = design.gram(share)[0] - plan.intercept * np.outer(average, average)
        to_user = np.linalg.inv(problem.transform[span, span]).T
        lines[span] *= np.sqrt(np.abs(np.vecdot(to_user @ moments, to_user)))[:, None]
        sds[span] = widths[k][plan.intercept]
        if plan.intercept:
            lines[span.start, span], means[span.start], sds[span.start] = (average, centres[k], widths[k][0])
        else:
            means[span] = lines[span] @ problem.intercepts[k] * centres[k]
    return Prior(
        lines,
        means,
        sds,
        np.arange(1 if problem.scale_plan.intercept else likelihood.scale_span.stop, likelihood.scale_span.stop),
    )


def given_prior(problem: Problem, normals: list[NormalPrior]) -> Prior:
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
