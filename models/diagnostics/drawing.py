"""New responses from a fitted model, censored, rounded and truncated as the real ones were."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from models.core.arrays import BLOCK, Array, blocks
from models.core.progress import Progress
from models.core.records import not_applicable
from models.core.specification import Rounding
from models.distributions.family import ZERO, Family
from models.distributions.quantiles import drawn_logs, quantiles_between
from models.inference.fitted import Fitted
from models.likelihood.observations import Observations
from models.likelihood.outcomes import censoring_limits, last_seen
from models.likelihood.problem import divisor
from models.likelihood.residuals import Residuals
from models.optimise.refits import batches


@dataclass(frozen=True)
class _Censor:
    """Right censoring, or left censoring seen in a mirror."""

    sign: int
    observations: Observations
    logs: Array
    """Of each row that is not censored, and NaN for the rest."""

    def limits(self, rng: np.random.Generator, count: int) -> Array:
        """A censored row keeps its limit, and another draws one from beyond its value."""
        own, shares, is_censored = self.observations, rng.random((count, len(self.observations))), np.isnan(self.logs)
        values, entry = (own.lower, own.floor) if self.sign > 0 else (own.ends[1], own.ceiling)
        entry = None if entry is None else self.sign * entry[0]
        values = self.sign * np.where(is_censored, values[0], self.logs)
        return self.sign * censoring_limits(values, is_censored, own.case_weights[0], entry, shares)


@dataclass(frozen=True)
class _Inspections:
    """Rows that were looked at once each, or on a schedule that they all share until they leave."""

    observations: Observations
    schedule: Array | None
    """Its log times. None for one look each."""

    @classmethod
    def of(cls, observations: Observations) -> "_Inspections | None":
        """None unless the rows show when each was, or would have been, looked at."""
        if not observations.closed.any():
            return cls(observations, None)
        ends = np.concatenate(observations.ends, axis=None)
        times = np.unique(ends[np.isfinite(ends)])
        first, last = (times.searchsorted(end[~observations.open_above], side="right") for end in observations.ends)
        return cls(observations, times) if (last - first == 1).all() else None

    def record(self, logs: Array, rng: np.random.Generator) -> Observations:
        own = self.observations
        (lower, upper), has_left = own.ends, own.open_above
        if self.schedule is None:
            last, before, after = np.where(has_left, lower, upper), -np.inf, np.where(has_left, lower, upper)
        else:
            seen, entry = np.where(has_left, lower, np.nextafter(upper, -np.inf))[0], own.floor
            limits = censoring_limits(
                seen, has_left[0], own.case_weights[0], entry if entry is None else entry[0], rng.random(logs.shape)
            )
            times, cells = np.concatenate([[-np.inf], self.schedule, [np.inf]]), self.schedule.searchsorted(logs)
            last, before, after = np.minimum(limits, self.schedule[-1]), times[cells], times[cells + 1]  # type: ignore[assignment]
        lower, upper = np.where(logs > last, last, before), np.where(logs > last, np.inf, after)
        if own.floor is not None and own.ceiling is not None:
            lower, upper = np.maximum(lower, own.floor), np.minimum(upper, own.ceiling)
        return replace(own, lower=lower, upper=upper)


class Simulator:
    def __init__(self, fitted: Fitted, family: Family | None = None) -> None:
        """`family` is that of the draws, if it is not the fit's."""
        self.fitted, self.observations = fitted, fitted.likelihood.observations
        self.family = family or fitted.problem.family
        self.predictors = fitted.likelihood.predictors(fitted.coefficients[None])
        observations = self.observations
        self.floor = -np.inf if observations.floor is None else observations.floor
        self.ceiling = np.inf if observations.ceiling is None else observations.ceiling
        self.censor, self.inspections = None, None
        family, values = fitted.problem.family, observations.recorded(fitted.problem.family)[0]
        self.is_rounded = isinstance(fitted.model.spec.censoring, Rounding) and not family.is_count
        if self.is_rounded or not (np.isnan(values).any() or family.log_never):
            return
        logs = np.where(observations.exact[0], observations.lower[0], np.maximum(np.log(values), ZERO))
        if np.isnan(values).all() and not family.holds_zeros and (inspections := _Inspections.of(observations)):
            self.inspections = inspections
        elif (~np.isnan(values) | (observations.ends[1] == self.ceiling)).all():
            self.censor = _Censor(1, observations, logs)
        elif (~np.isnan(values) | (observations.lower == self.floor)).all():
            self.censor = _Censor(-1, observations, logs)
        else:
            raise not_applicable(
                "These intervals show neither one inspection each nor a common schedule, so nothing like them can "
                "be simulated. "
                "A bootstrap of `cases`, the profile and the influence analysis do apply."
            )

    def draw(self, rng: np.random.Generator, count: int) -> Observations:
        observations, problem, family = self.observations, self.fitted.problem, self.family
        if observations.floor is None:
            logs = drawn_logs(family, rng, self.predictors, (count, len(observations)))
        else:
            log_odds = rng.logistic(size=(count, len(observations)))
            logs = quantiles_between(family, log_odds, self.predictors, observations.floor, observations.ceiling)
        if self.is_rounded:
            unit, per = problem.spec.rounding or 1, divisor(problem.formulas, problem.table)
            own = problem.table.numbers(problem.formulas.response)
            rounded = own + unit * np.round((np.exp(logs) * per - own) / unit)
            lower = np.maximum(np.log(np.maximum(rounded - unit / 2, 0) / per), self.floor)
            return replace(
                observations, lower=lower, upper=np.minimum(np.log((rounded + unit / 2) / per), self.ceiling)
            )
        if self.inspections:
            return self.inspections.record(logs, rng)
        drawn = observations.recording(family, logs)
        if self.censor is None:
            return drawn
        limits, (lower, upper) = self.censor.limits(rng, count), drawn.ends
        if family.log_never and self.censor.sign < 0:
            lower = np.minimum(lower, last_seen(observations))
            upper = np.where(logs > lower, np.inf, upper)
        elif family.log_never:  # What never ends is censored at last.
            limits = np.minimum(limits, last_seen(observations))
        if self.censor.sign > 0:
            return replace(
                drawn, lower=np.where(logs > limits, limits, lower), upper=np.where(logs > limits, self.ceiling, upper)
            )
        return replace(
            drawn, lower=np.where(logs < limits, self.floor, lower), upper=np.where(logs < limits, limits, upper)
        )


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
