"""The estimators by name. What each can do is declared with its options, in `core/specification.py`."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from models.core.arrays import Array
from models.core.methods import Estimator
from models.core.progress import Progress, unreported
from models.core.records import Refusal
from models.distributions.family import Family
from models.estimators.bayes import bayes, check_bayes
from models.estimators.estimate import Estimate
from models.estimators.maximum_likelihood import maximum_likelihood, maximum_likelihood_point
from models.estimators.random_effects import check_random, random_fit
from models.estimators.ranks import check_ranks, rank_fit, rank_point
from models.estimators.robust import check_robust, robust, robust_point
from models.estimators.shrinkage import check_shrinkage, shrunk_fit
from models.estimators.smoothing import smooth_fit
from models.estimators.two_stage import check_two_stage, two_stage, two_stage_point
from models.likelihood.formulas import Formulas
from models.likelihood.problem import Problem

_SEARCH_EFFORT = 50
"""About how many single climbs the global search costs."""
_SLOW_EFFORT = 100
"""The same for an estimator that draws, bootstraps or starts from a trimmed regression."""


class Procedure(NamedTuple):
    estimate: Callable[[Problem, Progress], Estimate]
    point: Callable[[Problem], Array]
    """The whitened coefficients alone, for refits."""
    check: Callable[[Formulas], None] = lambda _: None
    """Refuses the options that it cannot work with."""
    effort: int = _SLOW_EFFORT


PROCEDURES = {
    "mle": Procedure(maximum_likelihood, maximum_likelihood_point, effort=1),
    "robust": Procedure(robust, robust_point, check_robust),
    "bayes": Procedure(bayes, lambda problem: bayes(problem, unreported).coefficients, check_bayes),
    "two_stage": Procedure(two_stage, two_stage_point, check_two_stage),
} | dict.fromkeys(("spacings", "distance"), Procedure(rank_fit, rank_point, check_ranks))


_SMOOTH = Procedure(smooth_fit, lambda problem: smooth_fit(problem, unreported).coefficients, effort=10)
_RANDOM = Procedure(random_fit, lambda problem: random_fit(problem, unreported).coefficients, check_random, 30)
_SHRUNK = Procedure(shrunk_fit, lambda problem: shrunk_fit(problem, unreported).coefficients, check_shrinkage)


def procedure_of(formulas: Formulas) -> Procedure:
    if formulas.has_random:
        return _RANDOM
    if formulas.spec.penalty:
        return _SHRUNK
    return _SMOOTH if formulas.has_smooths else PROCEDURES[formulas.spec.estimator.method]


def fit_effort(family: Family, estimator: Estimator) -> int:
    """About what a row costs, where it costs 1 in the simplest fit."""
    return (1 if family.one_peak else _SEARCH_EFFORT) * PROCEDURES[estimator.method].effort


def point_estimate(problem: Problem) -> Array:
    return PROCEDURES[problem.spec.estimator.method].point(problem)


def point_estimates(problem: Problem) -> Array:
    """[member, coefficient], for a batch of responses or weights. NaN for a member that fails."""
    found = np.full((problem.likelihood.observations.size, problem.likelihood.width), np.nan)
    for member in range(len(found)):
        own = problem.member(member)
        with suppress(Refusal):
            found[member] = point_estimate(own.take(np.flatnonzero(own.likelihood.observations.case_weights[0])))
    return found
