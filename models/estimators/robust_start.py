"""A start for the robust estimator that neither wild responses nor wild covariates can capture."""

from dataclasses import replace

import numpy as np

from models.core.arrays import Array, Integers, Mask, spaced_rows
from models.core.records import Refusal
from models.distributions.quantiles import normal_score
from models.formula.functions import evaluate
from models.formula.syntax import Call
from models.likelihood.likelihood import Likelihood
from models.likelihood.problem import Problem
from models.likelihood.residuals import Residuals
from models.numerics.design import Design
from models.numerics.newton import maximise
from models.optimise.search import find_maximum
from models.optimise.starts import least_squares

_KEPT_SHARE = 0.7
_SUBSETS = 20
_WILD = 25


def covariate_weights(problem: Problem) -> Array:
    """1 for every ordinary row, and falling fast for a row over 25 deviations out in a covariate.

    The estimating equation subtracts an expectation from every row, even from one that it sets aside,
    and a wild covariate would magnify that. A weight that depends on x alone keeps it consistent.
    """
    farthest, table = np.full(len(problem.table), float(_WILD)), problem.table
    for plan in problem.plans:
        # A basis can hide how far out its argument is.
        bases = [v.expression for v in plan.variables if isinstance(v.expression, Call) and v.expression.learned]
        arguments = [evaluate(node.arguments[0], table) for node in bases]
        for column in [*list(plan.columns(table).dense.values())[plan.intercept :], *arguments]:
            np.maximum(farthest, _deviations(column), out=farthest)
    if 0 < len(wild := np.flatnonzero(farthest > _WILD)) < len(table) / 2:
        ordinary = farthest == _WILD
        for design in problem.likelihood.designs:
            farthest[wild] = np.maximum(farthest[wild], _joint_deviations(design, ordinary, wild))
    return np.asarray((_WILD / farthest) ** 2)


def _deviations(column: Array) -> Array | float:
    ordered = np.sort(column[spaced_rows(len(column), 2000)])
    low, middle, high = ordered[np.array([3, 10, 17]) * len(ordered) // 20]
    deviation = (high - low) / 2.07
    if not deviation and len(others := np.abs(ordered[ordered != middle] - middle)) > 2:
        deviation = np.median(others)  # The column is mostly one value.
    return np.abs(column - middle) / deviation if deviation else 0.0


def _joint_deviations(design: Design, ordinary: Mask, wild: Integers) -> Array:
    """Mahalanobis distances from the ordinary rows, which are the same however the columns are coded."""
    spreads, axes = np.linalg.eigh(design.gram(ordinary[None] / ordinary.sum())[0])
    present = spreads > 1e-14  # Not a level that has only wild rows.
    return np.asarray(np.linalg.norm(design.take(wild).times((axes[:, present] / np.sqrt(spreads[present])).T), axis=0))


def robust_start(likelihood: Likelihood, intercepts: Array, trust: Array) -> tuple[Array, Array]:
    """Coefficients, and their natural sizes. `trust` holds the covariate weights."""
    observations = likelihood.observations
    residuals = _trimmed_residuals(likelihood, trust == 1)
    centre = np.nanmedian(residuals)
    deviation = 1.4826 * np.nanmedian(np.abs(residuals - centre))
    if not deviation > 1e-9:
        raise Refusal(
            "perfect_fit", "Over half of the rows are fitted exactly, so the rest would all be set aside. Use `mle`."
        )
    # Rows off the line count only as being off it, which biases nothing if they are sound.
    middle, (lower, upper) = observations.typical - residuals + centre, observations.ends
    low, high = middle - 1.5 * deviation, middle + 1.5 * deviation
    lower = np.where(upper < low, -np.inf if observations.floor is None else observations.floor, np.fmin(lower, high))
    upper = np.where(
        observations.lower > high, np.inf if observations.ceiling is None else observations.ceiling, np.fmax(upper, low)
    )
    near = (trust == 1) & ~(observations.exact & (np.abs(residuals - centre) > 6 * deviation))
    first = find_maximum(
        likelihood.given(replace(observations, lower=lower, upper=upper, weights=observations.case_weights * near)),
        intercepts,
    )
    start = first.coefficients[None]
    # A cluster of errors widens that fit until it seems near, so it is peeled off in steps.
    for cut in (2.0, 2.0, 2.6):
        lower = normal_score(Residuals.of(likelihood, start, np.random.default_rng(0)).ends[0])
        sound = (trust == 1) & (lower < cut) & ~(observations.exact & (lower < -cut))
        optima = maximise(
            likelihood.weighted(observations.case_weights * sound),
            start,
            first.units,
            max_iterations=15,
            precision=3e-3,
        )
        start = optima.coefficients if optima.converged[0] else start
    return start[0], first.units


def _trimmed_residuals(likelihood: Likelihood, ordinary: Mask) -> Array:
    """Of Rousseeuw's least trimmed squares on log y, by concentration steps from several starts."""
    design, count = likelihood.scale_design, len(likelihood)
    # From least squares on the ordinary rows, so that a level with no row in a subset keeps its value.
    base = least_squares(likelihood.weighted(likelihood.observations.case_weights * (ordinary + 1e-12)))
    residuals = np.where(np.isnan(likelihood.observations.typical), np.nan, base.residuals)
    known = np.nan_to_num(residuals)
    subsets = (
        np.random.default_rng(0).random((_SUBSETS if design.width <= 15 else 0, count)) < (design.width + 3) / count
    )
    chosen, kept = (
        np.concatenate([ordinary[None], subsets & ordinary]),
        max(int(_KEPT_SHARE * count), design.width + 1) - 1,
    )
    for step in range(7):
        gram = design.gram(chosen * 1.0) + 1e-9 * np.eye(design.width)
        moved = residuals - design.times(np.linalg.solve(gram, design.sums(chosen * known)[..., None])[..., 0])
        squares = np.nan_to_num(moved * moved, nan=np.inf)
        chosen = squares <= np.partition(squares, min(kept, count - 1))[:, min(kept, count - 1), None]
        if step == 2:
            chosen = chosen[[np.where(chosen, squares, 0).sum(axis=1).argmin()]]
    return moved
