"""The estimators by name, each in full and as a bare point for refits."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from models.core.arrays import Array
from models.core.progress import Progress, unreported
from models.core.records import Refusal
from models.estimators.bayes import bayes
from models.estimators.estimate import Estimate
from models.estimators.maximum_likelihood import maximum_likelihood
from models.estimators.robust import robust, robust_point
from models.estimators.two_stage import two_stage, two_stage_point
from models.likelihood.problem import Problem
from models.optimise.search import find_maximum


@dataclass(frozen=True)
class Estimator:
    estimate: Callable[[Problem, Progress], Estimate]
    point: Callable[[Problem], Array]

    def points(self, problem: Problem) -> Array:
        """One by one, for each member of a batch of responses or weights. NaN for a member that fails."""
        observations = problem.likelihood.observations
        found = np.full((observations.size, problem.likelihood.width), np.nan)
        for member in range(observations.size):
            own = problem.member(member).likelihood
            rows = np.flatnonzero(own.observations.case_weights[0])
            with suppress(Refusal):
                found[member] = self.point(replace(problem, likelihood=own.take(rows), table=problem.table.take(rows)))
        return found


ESTIMATORS = {
    "mle": Estimator(
        maximum_likelihood, lambda problem: find_maximum(problem.likelihood, problem.intercepts).coefficients
    ),
    "robust": Estimator(robust, robust_point),
    "bayes": Estimator(bayes, lambda problem: bayes(problem, unreported).coefficients),
    "two_stage": Estimator(two_stage, two_stage_point),
}
