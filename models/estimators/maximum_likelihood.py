"""Maximum likelihood, with each kind of covariance."""

from models.core.arrays import Array
from models.core.progress import Progress
from models.estimators.estimate import Estimate
from models.inference.calibration import bias_shift, jackknife_factor
from models.inference.covariance import expected_factor, sandwich_factor
from models.likelihood.problem import Problem
from models.optimise.search import find_maximum


def maximum_likelihood(problem: Problem, progress: Progress) -> Estimate:
    top = find_maximum(problem.likelihood, problem.intercepts, progress)
    covariance_factor, kind = top.covariance_factor, problem.spec.covariance_type
    if kind == "expected" and top.converged:
        covariance_factor = expected_factor(problem.likelihood, top.coefficients)
    elif kind not in ("observed", "expected"):
        covariance_factor = sandwich_factor(
            problem, covariance_factor @ covariance_factor.T, lambda _, part: part.scores(top.coefficients)
        )
    wider = jackknife_factor(problem, top.coefficients) if top.converged else None
    bias = bias_shift(problem, top.coefficients[None], top.covariance_factor[None])[0]
    return Estimate(top.coefficients, covariance_factor, top.iterations, top.value, top.runaway, wider, bias)


def maximum_likelihood_point(problem: Problem) -> Array:
    return find_maximum(problem.likelihood, problem.intercepts).coefficients
