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
    seen: Observations

    @cached_property
    def _values(self) -> Array:
        return np.asarray(self.sign * self.seen.ends[self.sign < 0][0])

    @cached_property
    def _curve(self) -> tuple[Array, Array]:
        """The reverse Kaplan-Meier estimate, in which being censored is the event."""
        seen, entry = self.seen, self.seen.floor if self.sign > 0 else self.seen.ceiling
        times, survival = kaplan_meier(
            self._values, ~seen.exact[0], seen.mass[0], None if entry is None else self.sign * entry[0]
        )
        return np.append(times, np.inf), np.append(1, survival)

    def limits(self, rng: np.random.Generator, count: int) -> Array:
        """A censored row keeps its limit, and an exact row draws one from beyond its value."""
        times, survival = self._curve
        first = times.searchsorted(self._values)
        levels = survival[first] * rng.random((count, len(first)))
        drawn = times[np.maximum(np.searchsorted(-survival[1:], -levels), first)]
        return self.sign * np.where(self.seen.exact, drawn, self._values)


class Simulator:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.seen = fitted, fitted.likelihood.observations
        self.predictors = fitted.likelihood.predictors(fitted.coefficients[None])
        seen = self.seen
        self.floor = -np.inf if seen.floor is None else seen.floor
        self.ceiling = np.inf if seen.ceiling is None else seen.ceiling
        self.censor = None
        if seen.upper is None or isinstance(fitted.model.spec.censoring, Rounding):
            return
        if (seen.exact | (seen.upper == self.ceiling)).all():
            self.censor = _Censor(1, seen)
        elif (seen.exact | (seen.lower == self.floor)).all():
            self.censor = _Censor(-1, seen)
        else:
            raise not_applicable(
                "Interval-censored rows do not reveal when they were inspected, so nothing like them can be "
                "simulated. A bootstrap of `cases`, the profile and the influence analysis do apply."
            )

    def draw(self, rng: np.random.Generator, count: int) -> Observations:
        seen, problem = self.seen, self.fitted.problem
        log_odds = rng.logistic(size=(count, len(seen)))
        lower = upper = quantiles_between(problem.family, log_odds, self.predictors, seen.floor, seen.ceiling)
        if isinstance(problem.spec.censoring, Rounding):
            unit, per = problem.spec.censoring.unit, divisor(problem.formulas, problem.table)
            own = problem.table.numbers(problem.formulas.response)
            rounded = own + unit * np.round((np.exp(lower) * per - own) / unit)
            lower = np.maximum(np.log(np.maximum(rounded - unit / 2, 0) / per), self.floor)
            upper = np.minimum(np.log((rounded + unit / 2) / per), self.ceiling)
        elif self.censor is None:
            return replace(seen, lower=lower)
        elif self.censor.sign > 0:
            limits = self.censor.limits(rng, count)
            lower, upper = np.minimum(lower, limits), np.where(lower > limits, self.ceiling, upper)
        else:
            limits = self.censor.limits(rng, count)
            lower, upper = np.where(upper < limits, self.floor, lower), np.maximum(upper, limits)
        return replace(seen, lower=lower, upper=upper)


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
