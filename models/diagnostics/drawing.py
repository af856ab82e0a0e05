"""New responses from a fitted model, censored, rounded and truncated as the real ones were."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from models.core.arrays import BLOCK, Array, blocks
from models.core.progress import Progress
from models.core.records import not_applicable
from models.core.specification import Rounding
from models.distributions.quantiles import quantiles_between
from models.inference.fitted import Fitted
from models.likelihood.observations import Observations
from models.likelihood.outcomes import censoring_limits
from models.likelihood.problem import divisor
from models.likelihood.residuals import Residuals
from models.optimise.refits import batches


@dataclass(frozen=True)
class _Censor:
    """Right censoring, or left censoring seen in a mirror."""

    sign: int
    observations: Observations

    def limits(self, rng: np.random.Generator, count: int) -> Array:
        """A censored row keeps its limit, and an exact row draws one from beyond its value."""
        own, shares = self.observations, rng.random((count, len(self.observations)))
        values, entry = (own.lower, own.floor) if self.sign > 0 else (own.ends[1], own.ceiling)
        entry = None if entry is None else self.sign * entry[0]
        return self.sign * censoring_limits(self.sign * values[0], ~own.exact[0], own.case_weights[0], entry, shares)


class Simulator:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.observations = fitted, fitted.likelihood.observations
        self.predictors = fitted.likelihood.predictors(fitted.coefficients[None])
        observations = self.observations
        self.floor = -np.inf if observations.floor is None else observations.floor
        self.ceiling = np.inf if observations.ceiling is None else observations.ceiling
        self.censor = None
        if observations.upper is None or isinstance(fitted.model.spec.censoring, Rounding):
            return
        if (observations.exact | (observations.upper == self.ceiling)).all():
            self.censor = _Censor(1, observations)
        elif (observations.exact | (observations.lower == self.floor)).all():
            self.censor = _Censor(-1, observations)
        else:
            raise not_applicable(
                "Rows that are censored in intervals, or on both sides, do not show what limits the others had, so "
                "nothing like them can be simulated. "
                "A bootstrap of `cases`, the profile and the influence analysis do apply."
            )

    def draw(self, rng: np.random.Generator, count: int) -> Observations:
        observations, problem = self.observations, self.fitted.problem
        log_odds = rng.logistic(size=(count, len(observations)))
        lower = upper = quantiles_between(
            problem.family, log_odds, self.predictors, observations.floor, observations.ceiling
        )
        if isinstance(problem.spec.censoring, Rounding):
            unit, per = problem.spec.censoring.unit, divisor(problem.formulas, problem.table)
            own = problem.table.numbers(problem.formulas.response)
            rounded = own + unit * np.round((np.exp(lower) * per - own) / unit)
            lower = np.maximum(np.log(np.maximum(rounded - unit / 2, 0) / per), self.floor)
            upper = np.minimum(np.log((rounded + unit / 2) / per), self.ceiling)
        elif self.censor is None:
            return replace(observations, lower=lower)
        elif self.censor.sign > 0:
            limits = self.censor.limits(rng, count)
            lower, upper = np.minimum(lower, limits), np.where(lower > limits, self.ceiling, upper)
        else:
            limits = self.censor.limits(rng, count)
            lower, upper = np.where(upper < limits, self.floor, lower), np.maximum(upper, limits)
        return replace(observations, lower=lower, upper=upper)


def refitted_residuals(fitted: Fitted, replicates: int, seed: int, progress: Progress) -> Iterator[Residuals]:
    """Simulate, refit, and give the residuals of the replicates that did not fail, a few at a time."""
    simulator, rng = Simulator(fitted), np.random.default_rng([seed, 1])
    for batch in batches(replicates, fitted.likelihood):
        drawn = simulator.draw(rng, batch.stop - batch.start)
        refits = fitted.refitter.refit(fitted.likelihood.given(drawn))
        reached = np.flatnonzero(refits.reached)
        for some in blocks(len(reached), BLOCK // len(drawn)) if len(reached) else ():
            likelihood = fitted.likelihood.given(drawn.members(reached[some]))
            yield Residuals.of(likelihood, refits.coefficients[reached[some]], rng)
        progress(batch.stop / replicates)
