"""Fit a model to a table."""

from models.core.arrays import quietly
from models.core.progress import Progress, unreported
from models.estimators.catalogue import procedure_of
from models.estimators.checks import check_options
from models.estimators.reporting import Fit, reported
from models.likelihood.problem import Problem


@quietly()
def fit(problem: Problem, progress: Progress = unreported) -> Fit:
    check_options(problem.formulas)
    return reported(problem, procedure_of(problem.formulas).estimate(problem, progress))
