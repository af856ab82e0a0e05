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
from models.numerics.weighted import MAD_TO_SD
from models.optimise.search import find_maximum
from models.optimise.starts import least_squares

_WILD = 25
"""In deviations of a covariate: so far out that the tail of an ordinary skewed one is seldom touched."""
_DEVIATION_ROWS = 2000
"""A covariate's deviation need be only rough, so a subsample gives it."""
_TWENTIETHS, _NORMAL_RANGE = (3, 10, 17), 2.07
"""The 15%, 50% and 85% points, and the standard deviations between the outer two of a normal law."""

_KEPT_SHARE = 0.7
"""Of the rows, in least trimmed squares. Fewer would resist more errors, and give a noisier start."""
_SUBSETS, _SPARE_ROWS = 20, 3
"""Random starts, each with about this many rows more than coefficients: a small subset is likelier to be clean."""
_WIDEST_FOR_SUBSETS = 15
"""With more coefficients, hardly any random subset of contaminated rows is clean."""
_CONCENTRATION_STEPS, _STEPS_FOR_ALL = 7, 3
"""A few steps tell the good starts from the bad, and only the best takes the rest."""

_EXACT_FIT = 1e-9
"""A robust deviation of log y below this is rounding error."""
_CENSORED_BEYOND, _DROPPED_BEYOND = 1.5, 6
"""In robust deviations. The first fit censors rows past the one, and leaves out exact rows past the other."""
_PEELING_CUTS = (2.0, 2.0, 2.6)
"""In quantile residuals: tight to shed a cluster of errors, then wider to take the sound tails back."""
_PEELING_STEPS, _PEELING_PRECISION = 15, 3e-3
"""These fits are only starts, so they are rough."""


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
    """How many robust standard deviations each value lies from the median."""
    ordered = np.sort(column[spaced_rows(len(column), _DEVIATION_ROWS)])
    low, middle, high = ordered[np.array(_TWENTIETHS) * len(ordered) // 20]
    deviation = (high - low) / _NORMAL_RANGE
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
    deviation = MAD_TO_SD * np.nanmedian(np.abs(residuals - centre))
    if not deviation > _EXACT_FIT:
        raise Refusal(
            "perfect_fit", "Over half of the rows are fitted exactly, so the rest would all be set aside. Use `mle`."
        )
    # Rows far from the regression count only as being far, which biases nothing if they are sound.
    middle = observations.typical - residuals + centre
    lower, upper = observations.ends
    low, high = middle - _CENSORED_BEYOND * deviation, middle + _CENSORED_BEYOND * deviation
    lower = np.where(upper < low, -np.inf if observations.floor is None else observations.floor, np.fmin(lower, high))
    upper = np.where(
        observations.lower > high, np.inf if observations.ceiling is None else observations.ceiling, np.fmax(upper, low)
    )
    near = (trust == 1) & ~(observations.exact & (np.abs(residuals - centre) > _DROPPED_BEYOND * deviation))
    first = find_maximum(
        likelihood.given(replace(observations, lower=lower, upper=upper, weights=observations.case_weights * near)),
        intercepts,
    )
    start = first.coefficients[None]
    # A cluster of errors widens that fit until it seems near, so it is peeled off in steps.
    for cut in _PEELING_CUTS:
        lower = normal_score(Residuals.of(likelihood, start, np.random.default_rng(0)).ends[0])
        sound = (trust == 1) & (lower < cut) & ~(observations.exact & (lower < -cut))
        optima = maximise(
            likelihood.weighted(observations.case_weights * sound),
            start,
            first.units,
            max_iterations=_PEELING_STEPS,
            precision=_PEELING_PRECISION,
        )
        start = optima.coefficients if optima.converged[0] else start
    return start[0], first.units


def _trimmed_residuals(likelihood: Likelihood, ordinary: Mask) -> Array:
    """[1, row], of least trimmed squares on log y, by the concentration steps of Rousseeuw and Van Driessen (2006)."""
    design, count = likelihood.scale_design, len(likelihood)
    # From least squares on the ordinary rows, so that a level with no row in a subset keeps its value.
    residuals = least_squares(likelihood.weighted(likelihood.observations.case_weights * (ordinary + 1e-12))).residuals
    starts = _SUBSETS if design.width <= _WIDEST_FOR_SUBSETS else 0
    subsets = np.random.default_rng(0).random((starts, count)) < (design.width + _SPARE_ROWS) / count
    chosen = np.concatenate([ordinary[None], subsets & ordinary])
    kept = min(max(int(_KEPT_SHARE * count), design.width + 1), count)
    for step in range(1, _CONCENTRATION_STEPS + 1):
        gram = design.gram(chosen * 1.0) + 1e-9 * np.eye(design.width)
        moved = residuals - design.times(np.linalg.solve(gram, design.sums(chosen * residuals)[..., None])[..., 0])
        squares = moved * moved
        chosen = squares <= np.partition(squares, kept - 1)[:, kept - 1, None]
        if step == _STEPS_FOR_ALL:
            chosen = chosen[[np.where(chosen, squares, 0).sum(axis=1).argmin()]]
    return moved
