"""New responses from a fitted model, censored, rounded and truncated as the real ones were."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from models.core.arrays import BLOCK, Array, blocks
from models.core.progress import Progress
from models.core.records import Note, not_applicable
from models.core.specification import FitSpec, Rounding
from models.distributions.quantiles import quantiles_between
from models.inference.fitted import Fitted
from models.likelihood.observations import Observations
from models.likelihood.problem import divisor
from models.likelihood.residuals import Residuals
from models.numerics.kaplan_meier import kaplan_meier
from models.optimise.refits import batches


@dataclass(frozen=True)
class _Censor:
    """Right censoring, or left censoring seen in a mirror."""

    sign: int
    observations: Observations

    @cached_property
    def _values(self) -> Array:
        return np.asarray(self.sign * self.observations.ends[self.sign < 0][0])

    @cached_property
    def _curve(self) -> tuple[Array, Array]:
        """The reverse Kaplan-Meier estimate, in which being censored is the event."""
        observations, entry = self.observations, self.observations.floor if self.sign > 0 else self.observations.ceiling
        times, survival = kaplan_meier(
            self._values,
            ~observations.exact[0],
            observations.case_weights[0],
            None if entry is None else self.sign * entry[0],
        )
        return np.append(times, np.inf), np.append(1, survival)

    def limits(self, rng: np.random.Generator, count: int) -> Array:
        """A censored row keeps its limit, and an exact row draws one from beyond its value."""
        times, survival = self._curve
        first = times.searchsorted(self._values)
        levels = survival[first] * rng.random((count, len(first)))
        drawn = times[np.maximum(np.searchsorted(-survival[1:], -levels), first)]
        return self.sign * np.where(self.observations.exact, drawn, self._values)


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
                "Interval-censored rows do not reveal when they were inspected, so nothing like them can be "
                "simulated. A bootstrap of `cases`, the profile and the influence analysis do apply."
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


def independence_notes(spec: FitSpec) -> list[Note]:
    message = "The simulation draws rows independently, so it takes no account of clusters or serial correlation."
    return [Note(code="assumes_independence", message=message)] * (spec.covariance_type in ("cluster", "hac"))
