"""The consistent M-estimator: solve Σ (w(r) s - E[w s]) = 0, for the score s and quantile residual r."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from models.core.arrays import BLOCK, Array, Rows, blocks, spaced_rows
from models.core.methods import Robust
from models.core.progress import Progress
from models.core.records import Note, Refusal, in_rows, not_applicable, row_notes
from models.distributions.family import Family
from models.distributions.quantiles import normal_log_odds, normal_score, quantiles_between
from models.estimators.estimate import Estimate
from models.estimators.robust_start import covariate_weights, robust_start
from models.estimators.weighting import Weighting
from models.inference.covariance import sandwich_factor
from models.inference.intervals import textbook_intervals, widened_intervals
from models.likelihood.formulas import Formulas
from models.likelihood.likelihood import Likelihood
from models.likelihood.observations import Observations
from models.likelihood.problem import Problem
from models.likelihood.residuals import Residuals
from models.likelihood.rows import row_logliks
from models.numerics.jets import variables

_REACH = 6.5
"""Expectations run over quantile residuals within this: the rest has a probability of 1e-10."""
_NODES = _REACH * chebyshev.chebpts1(28)
"""The residuals at which a score is evaluated, to be interpolated between. Each costs a quantile."""
_CELLS = 2600
"""Of the midpoint rule, each 0.005 wide. It is built once, so it can be fine enough for a weight's corners."""
_NUDGE = 1e-6
"""The forward difference for the Jacobian, in units. It balances truncation against the terms' rounding."""

_MOST_STEPS = 80
"""Short steps need many, and a solution that is farther off is not the one near the start."""
_LONGEST_STEP, _STEP_SHRINKAGE = 0.3, 0.7
"""In units. Longer steps could jump to another solution, and the limit shrinks whenever one turns back."""
_DEFINITE, _DAMPED = 1e-9, 0.2
"""If the scaled Jacobian's least eigenvalue is below the first, damping lifts it to the second."""
_SINGLE_MOVE_DISCOUNT = 10
"""One coefficient's move, divided by this, also counts as the step's length, in case the whole seems short."""
_TOLERANCE, _LONG_TABLE_TOLERANCE = 1e-4, 1e-3
"""Of the last step, which is still taken and leaves about its square. On many rows, one more pass is dear."""
_PILOT_TOLERANCE, _HUBER_TOLERANCE = 5e-2, 1e-2
"""For solutions that serve only as starts."""

_PILOT_ROWS, _PILOT_ROWS_PER_COEFFICIENT = 2000, 50
"""The start is costly, and is found on a subsample that must stay large enough after trimming."""
_SECOND_PILOT_THINNING = 10
"""One row in this many then brings the start close, to save passes over them all."""
_FEWEST_PER_LEVEL = 10
"""The least eigenvalue of a subsample's whitened X'X, which is near its row count if every level has its share."""
_DISTRUSTED = 0.01
"""A row with a lower covariate weight is named as the likely cause of a failure."""
_GROSS, _TIGHT = 4.5, 3.7
"""A quantile residual that a sound row hardly ever has, and a biweight constant that rejects it with room to spare."""
_READMITTED_ROWS, _READMITTED_SHARE = 3, 0.015
"""More gross rows than both must come back before that counts as a cluster, and not as chance."""


@cache
def _cumulative_rule(weighting: Weighting) -> Array:
    """Along a grid of r, the integrals up to r of φ, of w φ, and of w φ times each node's Lagrange polynomial.

    A score is smooth in r, so its values at the nodes give E[w s] over any interval, for any family.
    """
    middles = _REACH * ((np.arange(_CELLS) + 0.5) * 2 / _CELLS - 1)
    degree = len(_NODES) - 1
    lagrange = chebyshev.chebvander(middles / _REACH, degree) @ np.linalg.inv(
        chebyshev.chebvander(_NODES / _REACH, degree)
    )
    density, weights = np.exp(-(middles**2) / 2), weighting(middles)
    cells = (
        np.column_stack([np.ones(_CELLS), weights, weights[:, None] * lagrange]) * (density / density.sum())[:, None]
    )
    return np.pad(np.cumsum(cells, axis=0), ((1, 0), (0, 0)))


def _rule_between(weighting: Weighting, lower: Array, upper: Array) -> Array:
    """For each interval of r, along a last axis: E[w], and the nodes' weights in E[w s]."""
    rule = _cumulative_rule(weighting)

    def at(score: Array) -> Array:
        if np.isposinf(score).all():
            return np.asarray(rule[-1])
        place = (np.clip(np.nan_to_num(score), -_REACH, _REACH) / _REACH + 1) * (_CELLS / 2)
        cell = np.minimum(place.astype(int), _CELLS - 1)
        below = rule.take(cell, axis=0)
        return np.asarray(below + (place - cell)[..., None] * (rule.take(cell + 1, axis=0) - below))

    inside = at(upper) - at(lower)
    return inside[..., 1:] / np.maximum(inside[..., :1], 1e-14)


@dataclass(frozen=True)
class _Equation:
    family: Family
    weighting: Weighting

    def _scores(self, observations: Observations, predictors: list[Array]) -> Array:
        """Of exact rows, as [predictor, member, row]."""
        rows = row_logliks(self.family, observations, variables(predictors))
        return np.array([np.broadcast_to(rows.first[i], rows.value.shape) for i in range(len(predictors))])

    def _node_scores(self, observations: Observations, predictors: list[Array]) -> Array:
        """The score at each node's residual, as [predictor, member, row, node]."""
        if observations.floor is None and self.family.is_scale_family:
            # It is then the same at every scale.
            predictors = self.family.arranged(np.zeros((1, 1)), self.family.shapes_of(predictors))
        logs = quantiles_between(
            self.family, normal_log_odds(_NODES)[:, None, None], predictors, observations.floor, observations.ceiling
        )
        return np.moveaxis(
            np.nan_to_num(self._scores(Observations(logs, None, observations.floor, observations.ceiling), predictors)),
            1,
            -1,
        )

    def terms(self, observations: Observations, predictors: list[Array]) -> tuple[Array, Array]:
        """The equation's terms as [predictor, member, row], and the weights w(r) as [member, row]."""
        lower, upper = (
            normal_score(end) for end in Residuals(self.family, observations, predictors, np.random.default_rng(0)).ends
        )
        nodes, weights = self._node_scores(observations, predictors), self.weighting(lower)
        own = self._scores(replace(observations, upper=None), predictors)
        terms = np.where(weights > 0, weights * own, 0)
        if len(censored := np.flatnonzero(~observations.exact[0])):
            rule = _rule_between(self.weighting, lower[:, censored], upper[:, censored])
            weights[:, censored] = rule[..., 0]
            terms[..., censored] = np.vecdot(nodes if nodes.shape[2] == 1 else nodes[:, :, censored], rule[..., 1:])
        return terms - nodes @ _cumulative_rule(self.weighting)[-1, 2:], np.nan_to_num(weights)

    def with_slope(self, likelihood: Likelihood, coefficients: Array, units: Array) -> tuple[Array, Array]:
        """The equation's value, and minus its Jacobian. Each row depends on its few predictors alone."""
        spans = likelihood.spans
        total = np.zeros(likelihood.width)
        slope = np.zeros((1, likelihood.width, likelihood.width))
        nudges = _NUDGE * np.array([units[0]] + [1] * (len(spans) - 1))
        moves = np.concatenate([np.zeros((1, len(spans))), np.diag(nudges)])
        for rows in blocks(len(likelihood), BLOCK // 2):
            part = likelihood.take(rows)
            predictors = [
                own + move[:, None] for own, move in zip(part.predictors(coefficients[None]), moves.T, strict=True)
            ]
            terms = self.terms(part.observations, predictors)[0] * part.observations.case_weights
            for i, design in enumerate(part.designs):
                total[spans[i]] += design.sums(terms[i, :1])[0]
                for j, other in enumerate(part.designs):
                    design.add_cross(other, (terms[i, :1] - terms[i, j + 1]) / nudges[j], slope[:, spans[i], spans[j]])
        return total, slope[0]

    def solve(self, likelihood: Likelihood, start: Array, units: Array, tolerance: float) -> tuple[Array, Array, int]:
        """Newton's method with short steps, which keeps it at the solution nearest to the start.

        Returns the coefficients, minus the Jacobian, and the number of steps.
        """
        found = start
        longest = _LONGEST_STEP
        last = np.zeros(len(start))
        for steps in range(1, _MOST_STEPS + 1):
            total, slope = self.with_slope(likelihood, found, units)
            if not (np.isfinite(slope).all() and slope.diagonal().all()):
                break
            total, scaled = total * units, slope * np.outer(units, units)
            sizes = np.sqrt(np.abs(scaled.diagonal()))
            weakest = np.linalg.eigvalsh((scaled + scaled.T) / np.outer(sizes, sizes))[0] / 2
            is_definite = weakest > _DEFINITE
            damping = 0 if is_definite else _DAMPED - weakest
            step = np.linalg.solve(scaled + damping * np.diag(sizes**2 + 1e-12), total)
            # In units of the rows that count: a wild covariate distorts the whitened ones.
            length = max(
                np.sqrt(abs(step @ total) / likelihood.size),
                np.abs(step * sizes).max() / np.sqrt(likelihood.size) / _SINGLE_MOVE_DISCOUNT,
            )
            if is_definite and length < tolerance:
                return found + step * units, slope, steps
            if step @ last < 0 and length > longest:
                longest *= _STEP_SHRINKAGE
            found = found + step * units * min(1, longest / length)
            last = step
        raise Refusal(
            "no_convergence",
            "The robust equations have no stable solution near the robust start. A level may have lost all its rows, "
            "or a shape may be at a limit. Try a simpler family, a larger `tuning`, or Huber's weights.",
        )


def _solved(problem: Problem) -> tuple[_Equation, Array, Array, Array, int]:
    """The equation used, the covariate weights, and what `_Equation.solve` returns."""
    trust = covariate_weights(problem)
    try:
        return _solved_with(problem, trust)
    except Refusal as refusal:
        if refusal.code != "no_convergence" or not (wild := trust < _DISTRUSTED).any():
            raise
        raise Refusal(
            "no_convergence",
            f"The robust fit did not converge: a covariate is so far out in {in_rows(problem.table.rows[wild])} that "
            "the other rows say little about its terms. Correct or remove such rows, or take the covariate's log.",
        ) from refusal


def _solved_with(problem: Problem, trust: Array) -> tuple[_Equation, Array, Array, Array, int]:
    spec = problem.spec.estimator
    assert isinstance(spec, Robust)
    equation = _Equation(problem.family, Weighting.of(spec.weight_function, spec.tuning))
    rows = spaced_rows(len(trust), max(_PILOT_ROWS, _PILOT_ROWS_PER_COEFFICIENT * problem.likelihood.width))
    if not isinstance(rows, slice) and not _is_representative(problem.likelihood.take(rows)):
        rows = slice(None)
    pilot = problem.likelihood.take(rows)
    start, units = robust_start(pilot, problem.intercepts, trust[rows])
    first = start
    trusted = problem.likelihood.weighted(problem.likelihood.observations.case_weights * trust)
    if not isinstance(rows, slice):
        for stage in (rows, spaced_rows(len(trust), max(len(rows), len(trust) // _SECOND_PILOT_THINNING))):
            with suppress(Refusal):
                start = equation.solve(trusted.take(stage), start, units, _PILOT_TOLERANCE)[0]
    try:
        solution = equation.solve(
            trusted, start, units, _TOLERANCE if isinstance(rows, slice) else _LONG_TABLE_TOLERANCE
        )
    except Refusal:  # The start may have lost a small level, which Huber's weights never let go of.
        gentle = replace(equation, weighting=Weighting.of("huber", None))
        solution = equation.solve(trusted, gentle.solve(trusted, start, units, _HUBER_TOLERANCE)[0], units, _TOLERANCE)
    if spec.tuning is None and spec.weight_function == "biweight" and _readmits(pilot, first, solution[0]):
        tighter = replace(equation, weighting=Weighting.of("biweight", _TIGHT))
        with suppress(Refusal):
            held = tighter.solve(trusted, first, units, _TOLERANCE)
            if _readmits(pilot, held[0], solution[0]):
                return tighter, trust, *held
    return equation, trust, *solution


def _readmits(likelihood: Likelihood, before: Array, after: Array) -> bool:
    """Whether a cluster of gross errors has drawn the fit towards itself until it no longer looks gross.

    Just past the biweight's reach, such a cluster can leave the equations with no other solution.
    """
    scores = Residuals.of(likelihood, np.array([before, after]), np.random.default_rng(0)).quantile
    gross = (np.abs(scores) > _GROSS).sum(axis=1)
    return bool(gross[0] - gross[1] > max(_READMITTED_ROWS, _READMITTED_SHARE * len(likelihood)))


def _is_representative(pilot: Likelihood) -> bool:
    """Whether a subsample has enough of every level."""
    ones = np.ones((1, len(pilot)))
    return all(
        np.linalg.eigvalsh(design.gram(ones)[0])[:1].sum() > _FEWEST_PER_LEVEL
        for design in pilot.designs
        if design.width
    )


def check_robust(formulas: Formulas) -> None:
    estimator = formulas.spec.estimator
    assert isinstance(estimator, Robust)
    Weighting.of(estimator.weight_function, estimator.tuning)
    if formulas.family.holds_zeros or formulas.spec.fixed:
        raise not_applicable(
            "The `robust` estimator takes positive values and estimates every shape, so it takes no count family, "
            "`tweedie`, `zero` or `fixed`. Use `mle`."
        )


def robust_point(problem: Problem) -> Array:
    return _solved(problem)[2]


def robust(problem: Problem, progress: Progress) -> Estimate:
    equation, trust, found, slope, steps = _solved(problem)
    progress(0.8)
    weights = trust.copy()

    def scores(rows: Rows, part: Likelihood) -> Array:
        terms, own = equation.terms(part.observations, part.predictors(found[None]))
        weights[rows] = trust[rows] * own[0]
        return part.by_coefficient(dict(enumerate(terms * trust[rows])))

    bread = np.linalg.inv(slope)
    covariance_factor = sandwich_factor(problem, bread, scores)
    intervals = textbook_intervals(problem, found, covariance_factor)
    if problem.spec.intervals != "normal":
        # The equations' own slope gives axes that do not depend on the kind of covariance.
        axes = np.linalg.inv(np.linalg.cholesky(slope + slope.T, upper=True))
        own = textbook_intervals(problem, found, axes)
        intervals = widened_intervals(problem, found, np.empty((len(found), 0)), own, bread, scores)
    notes = row_notes("set_aside", "These rows have a weight below 0.1.", problem.table.rows[weights < 0.1])
    if equation.weighting.constants == (_TIGHT,):
        message = (
            f"The biweight's constant is {_TIGHT}. By default it is lowered so when gross errors "
            "would draw the fit away."
        )
        notes.append(Note(code="tighter_weights", message=message))
    return Estimate(found, covariance_factor, intervals, steps, row_weights=weights, notes=notes)
