"""Fit smooth terms: choose how smooth each is, and grow any basis that proves too small."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import chdtrc

from models.core.arrays import Array
from models.core.progress import Progress
from models.core.records import Note, Refusal
from models.estimators.curves import crowding_notes, curves_of, larger_sizes, smooth_summaries
from models.estimators.estimate import Estimate
from models.formula.smooths import rises, roughness
from models.inference.information import events, spread_slopes
from models.inference.overlap import Overlap
from models.inference.penalised import penalised_intervals
from models.inference.results import Criteria, Extras
from models.likelihood.marginal import ROUGHNESS
from models.likelihood.problem import Problem, prepare
from models.numerics.newton import ALONE, Evaluation, Objective, Penalised, Penalty, Remembered, maximise
from models.optimise.maximum import Maximum, classify
from models.optimise.refusals import no_convergence
from models.optimise.search import find_maximum
from models.optimise.smoothness import Roughness, Smoothness, within_walls

_FIRST_WEIGHT = 0.02
"""Over a column's information. It leaves a curve about four degrees of freedom."""
_MOST_ROUNDS, _SETTLED = 40, 2e-3
"""The second is the squared move of a round, in standard errors."""
_SLIGHT = 2e-5
"""As in a plain fit, what a long step towards a limit may still promise."""
_MOST_SEARCHES, _HIGHER = 3, 0.01
_CONTRADICTED = 0.01
_MOST_FRUITLESS = 3
_BENT_UPWARDS = 1e-6
"""A negative curvature that is this share of the greatest is no rounding error."""


@dataclass(frozen=True)
class Smoothed:
    problem: Problem
    """With its edf, and the penalty on its likelihood."""
    top: Maximum
    """Its coefficients are those of the objective, which may have more than the problem."""
    precisions: Array
    """On each of the user's coefficients."""
    overlap: Overlap
    doubt: Array
    notes: tuple[Note, ...] = ()
    is_searched: bool = False
    """Whether its top is already the highest that a search finds at this smoothness."""

    @property
    def edfs(self) -> Array:
        """Of each of the user's coefficients."""
        factor = self.problem.transform @ self.top.covariance_factor[: len(self.precisions)]
        return np.asarray(1 - self.precisions * np.vecdot(factor, factor))


def smooth_fit(problem: Problem, progress: Progress) -> Estimate:
    found = grown(problem, partial(_searched, progress=progress))
    doubt = found.doubt * (problem.spec.intervals != "normal")
    factor, intervals = penalised_intervals(found.problem, found.top, found.overlap, doubt)
    return Estimate(
        found.top.coefficients,
        factor,
        intervals,
        found.top.iterations,
        runaway=found.top.runaway,
        extras=Extras(smooths=smooth_summaries(found.problem, found.top, found.precisions, intervals, doubt)),
        notes=list(found.notes),
        problem=found.problem,
        precisions=found.precisions,
    )


def _searched(problem: Problem, progress: Progress) -> Smoothed:
    """Shapes that had to imitate the curves may stay on a lesser top, so they are searched again beside the curves."""
    found = smoothed(
        problem, problem.likelihood, find_maximum(first_problem(problem).likelihood, problem.intercepts, progress)
    )
    for _ in range(0 if problem.family.one_peak else _MOST_SEARCHES):
        if found.is_searched:
            break
        other, likelihood = None, found.problem.likelihood
        with suppress(Refusal):
            other = find_maximum(likelihood, problem.intercepts)
        if other is None or other.value < likelihood.values(found.top.coefficients[None])[0] + _HIGHER:
            break
        found = smoothed(problem, problem.likelihood, other)
    return found


def grown(problem: Problem, fit: Callable[[Problem], Smoothed]) -> Smoothed:
    """The best of ever larger bases. One that gains nothing may still be too small to see what the rows show."""
    best = found = fit(problem)
    sizes, fruitless = dict[str, dict[str, int]](), 0
    while problem.limits and problem.formulas.has_smooths and fruitless < _MOST_FRUITLESS:
        if not (larger := larger_sizes(found.problem, found.top, found.edfs, found.overlap)):
            break
        sizes = {name: sizes.get(name, {}) | larger.get(name, {}) for name in problem.family.parameters}
        try:
            wider = prepare(problem.formulas, problem.table, problem.limits, like=found.problem, sizes=sizes)
            found = fit(replace(wider, n_dropped=problem.n_dropped, notes=problem.notes))
        except Refusal:  # Past a limit on its size, the basis stays as it was.
            break
        best, fruitless = (
            (found, 0) if _cost(found, best.overlap) < _cost(best, best.overlap) else (best, fruitless + 1)
        )
    return best


def _cost(found: Smoothed, overlap: Overlap) -> float:
    """The corrected AIC. Where one smoothness cannot suit the whole range, a larger basis only fits more noise."""
    problem, point = found.problem, found.top.coefficients[: found.problem.likelihood.width]
    own = Criteria.of(problem.loglik(point) / overlap.design_effect, problem.n_parameters, problem.n).aicc
    return np.inf if own is None else own


def roughness_of(problem: Problem, width: int) -> Roughness:
    """`width` is the objective's."""
    lines = []
    for _, curve, columns in curves_of(problem):
        for diagonal in roughness(curve.variable.learned):
            lines.append(line := np.zeros(problem.likelihood.width))
            line[columns] = diagonal
    places = np.flatnonzero(np.any(lines, axis=0))
    forms = np.pad(problem.transform[places], ((0, 0), (0, width - problem.likelihood.width)))
    return Roughness(places, forms, np.array(lines)[:, places])


def first_problem(problem: Problem) -> Problem:
    """With stiff curves, whose maximum can be found from any start."""
    likelihood, own = problem.likelihood, roughness_of(problem, problem.likelihood.width)
    # A whitened column has a mean square of about 1.
    squares, is_held = (own.to_whitened[:, own.places] ** 2).sum(axis=0), own.diagonals > 0
    weights = _FIRST_WEIGHT * events(likelihood.observations) * (is_held @ squares) / is_held.sum(axis=1)
    precisions = np.zeros(likelihood.width)
    precisions[own.places] = weights @ np.minimum(own.diagonals, 1 / _FIRST_WEIGHT**3)
    if not problem.family.is_count:
        precisions[likelihood.scale_span] /= np.nanvar(likelihood.observations.typical - likelihood.scale_offset) or 1
    return problem.penalised(precisions)


def smoothed(problem: Problem, objective: Objective, start: Maximum) -> Smoothed:
    """Choose the weights at a fit, and step towards the fit at those weights, until it stays."""
    width, point, units, steps = problem.likelihood.width, start.coefficients, start.units, 1
    own, objective, precisions = roughness_of(problem, len(point)), Remembered(objective), np.zeros(width)
    logs: Array = np.zeros(len(own.diagonals))
    overlap, rounds, rough = Overlap(), 0, ROUGHNESS * bool(problem.groupings)
    problem = replace(problem, edf=width - len(own.places) + 2 * len(logs))
    while rounds < _MOST_ROUNDS:
        at, rounds = objective(point[None], ALONE), rounds + 1
        if not problem.groupings:
            overlap = Overlap.of(problem, point)
        smoothness = Smoothness(own, point, _concave(problem, point, at), overlap.design_effect)
        logs = smoothness.best(logs)
        precisions[own.places] = overlap.design_effect * smoothness.precisions(logs)
        matrix = own.matrix(precisions[own.places])
        information = at.information[0] + matrix
        edfs = np.ones(len(point))
        edfs[own.places] -= precisions[own.places] * np.vecdot(
            own.forms, np.linalg.lstsq(information, own.forms.T)[0].T
        )
        problem = replace(problem, edf=float(edfs.clip(0, 1).sum()))
        # Restricted likelihood adds the scale's edf times the log spread.
        tilt = edfs[problem.likelihood.scale_span].clip(0, 1).sum() * spread_slopes(problem, point[:width])
        penalised = Penalised(objective, Penalty(0 * point, matrix, np.pad(-tilt, (0, len(point) - width))))
        move = maximise(penalised, point[None], units, max_iterations=steps, roughness=rough).coefficients[0] - point
        point, steps, is_refused = point + move, 1 if move.any() else _MOST_ROUNDS, steps == 1 and not move.any()
        if abs(move @ information @ move) < _SETTLED * overlap.design_effect and not is_refused:
            break
    problem = problem.penalised(precisions)
    optima = maximise(penalised, point[None], units, slight=_SLIGHT, precision=1e-8, roughness=rough)
    if is_top := optima.converged[0] or (optima.reached[0] and (problem.family.one_peak or len(point) > width)):
        top = classify(optima, 0, units, len(point) - width)
    elif len(point) == width:
        top = find_maximum(problem.likelihood, problem.intercepts)
    else:
        raise no_convergence(problem.family)
    point = _monotone(problem, penalised, top.coefficients)
    lost = (
        0 if point is top.coefficients else (top.value - penalised(point[None], ALONE).value[0]) / overlap.design_effect
    )
    message = "The data contradict `monotone`: the curve fits far better without it. Check its direction."
    notes = [Note(code="not_monotone", message=message)] * bool(
        chdtrc(problem.n_parameters, 2 * max(lost, 0)) < _CONTRADICTED
    )
    top = replace(top, coefficients=point, iterations=start.iterations + rounds)
    found = Smoothed(problem, top, precisions, overlap, smoothness.doubt(logs), (*notes, *crowding_notes(problem)))
    if not 0 <= (edf := float(found.edfs.sum())) < 2 * width:  # The weights ran away, and only rounding is left.
        raise no_convergence(problem.family)
    return replace(found, problem=replace(problem, edf=edf + len(point) - width), is_searched=not is_top)


def _concave(problem: Problem, point: Array, at: Evaluation) -> Evaluation:
    """A direction with a slope and no curvature would promise any gain. There the scores' variance stands in."""
    likelihood, curvatures = problem.likelihood, np.linalg.eigvalsh(at.information[0])
    is_mixture = problem.family.log_never is not None or likelihood.observations.background is not None
    if not is_mixture and curvatures[0] > -_BENT_UPWARDS * curvatures[-1]:
        return at
    if problem.groupings:  # Its rows have no scores of their own.
        curvatures, axes = np.linalg.eigh(at.information[0])
        return at._replace(information=(axes * np.abs(curvatures) @ axes.T)[None])
    parts = ((part.scores(point), part.observations.case_weights) for _, part in likelihood.parts)
    return at._replace(information=np.sum([scores * weights @ scores.T for scores, weights in parts], axis=0)[None])


def _monotone(problem: Problem, penalised: Objective, point: Array) -> Array:
    """At the smoothness that the curves have without their constraints, as in Wood (1994)."""
    walls = [np.zeros((0, problem.likelihood.width))]
    for _, curve, columns in curves_of(problem):
        if way := curve.options.get("monotone"):
            walls.append((1 if way == "up" else -1) * rises(curve.variable.learned) @ problem.transform[columns])
    every = np.pad(np.vstack(walls), ((0, 0), (0, len(point) - problem.likelihood.width)))
    if (found := point if (every @ point >= 0).all() else within_walls(penalised, point, every)) is None:
        raise no_convergence(problem.family)
    return found
