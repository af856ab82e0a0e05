"""Maximum likelihood, with each kind of covariance."""

from dataclasses import replace

from models.core.arrays import Array
from models.core.progress import Progress
from models.core.records import Note
from models.estimators.estimate import Estimate
from models.estimators.ranks import rank_fit, refusal_of
from models.inference.covariance import expected_factor, sandwich_factor
from models.inference.intervals import likelihood_intervals
from models.likelihood.problem import Problem
from models.optimise.search import find_maximum
from models.optimise.staged import NoInnerMaximum


def maximum_likelihood(problem: Problem, progress: Progress) -> Estimate:
    try:
        top = find_maximum(problem.likelihood, problem.intercepts, progress)
    except NoInnerMaximum:
        if refusal_of(problem.formulas, "spacings"):
            raise
        message = (
            "The likelihood grows without bound as the threshold nears the least value, so these estimates maximise "
            "the product of spacings."
        )
        found = rank_fit(problem, progress)
        return replace(found, notes=[Note(code="spacings", message=message), *found.notes])
    factor, kind = top.covariance_factor, problem.spec.covariance_type
    if kind == "expected" and top.converged:
        factor = expected_factor(problem.likelihood, top.coefficients)
    elif kind not in ("observed", "expected"):
        factor = sandwich_factor(problem, factor @ factor.T, lambda _, part: part.scores(top.coefficients))
    intervals = likelihood_intervals(problem, top, factor)
    return Estimate(top.coefficients, factor, intervals, top.iterations, top.value, top.runaway)


def maximum_likelihood_point(problem: Problem) -> Array:
    return find_maximum(problem.likelihood, problem.intercepts).coefficients
