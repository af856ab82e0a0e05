"""Maximum likelihood, with each kind of covariance."""

from models.core.progress import Progress
from models.estimators.estimate import Estimate
from models.inference.calibration import bias_shift, jackknife_root
from models.inference.covariance import expected_root, sandwich_root
from models.likelihood.problem import Problem
from models.optimise.search import find_maximum


def maximum_likelihood(problem: Problem, progress: Progress) -> Estimate:
    top = find_maximum(problem.likelihood, problem.ones, progress)
    root, kind = top.root, problem.spec.covariance_type
    if kind == "expected" and top.converged:
        root = expected_root(problem.likelihood, top.coefficients)
    elif kind not in ("observed", "expected"):
        root = sandwich_root(problem, root @ root.T, lambda _, part: part.scores(top.coefficients))
    wider = jackknife_root(problem, top.coefficients) if top.converged else None
    bias = bias_shift(problem, top.coefficients[None], top.root[None])[0]
    return Estimate(top.coefficients, root, top.iterations, top.value, top.runaway, wider, bias)
