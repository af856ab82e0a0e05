"""What the pictures of lifetimes show, for each group of a fit's rows: from the data, and from the fit."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import logit

from models.core.arrays import Array, spaced_rows
from models.core.records import not_applicable, quoted
from models.core.table import Categorical, Column, as_categorical
from models.diagnostics.marginal import Empirical, empirical_cdf, fitted_cdf
from models.distributions.quantiles import standard_quantile
from models.inference.fitted import Fitted
from models.inference.information import events
from models.inference.uncertainty import tails
from models.likelihood.outcomes import last_seen
from models.numerics.jets import constants
from models.prediction.averages import Average, Combined
from models.prediction.near_zero import log_hazard_of
from models.prediction.population import extended
from models.prediction.quantities import AtPoint, natural, working_jet

MOST_GROUPS = 6
_POINTS, _BOUNDED_POINTS, _BOUNDED_ROWS = 300, 25, 300
_FEWEST_AT_RISK = 10
"""A smoothed hazard ends there, or at a fifth of a smaller group."""


@dataclass(frozen=True)
class Group:
    name: str
    fitted: Fitted
    """On the group's rows alone."""

    @cached_property
    def data(self) -> Empirical:
        own = self.fitted.likelihood.observations
        return (
            Empirical(np.empty(0), np.empty(0), "No failures")
            if own.open_above.all()
            else empirical_cdf(self.fitted.likelihood)
        )

    @property
    def last(self) -> float:
        return float(np.exp(last_seen(self.fitted.likelihood.observations)))

    def survival(self, times: Array) -> Array:
        """Of the fit, at rising times."""
        return 1 - fitted_cdf(self.fitted, np.log(times))

    def observed_survival(self, times: Array) -> Array:
        logs, cdf = np.append(-np.inf, self.data.logs), np.append(0, self.data.cdf)
        if self.data.is_step:
            return np.asarray(1 - cdf[logs.searchsorted(np.log(times) + 1e-12, side="right") - 1])
        return np.asarray(1 - np.interp(times, np.exp(logs), cdf))

    def at_risk(self, times: Array) -> Array:
        """The rows that had entered, and are known not to have ended before each time."""
        own = self.fitted.likelihood.observations
        entry = np.full((1, 1), -np.inf) if own.floor is None else own.floor
        return np.array([own.case_weights[(entry <= at) & (own.lower >= at - 1e-12)].sum() for at in np.log(times)])

    def plotting_positions(self) -> tuple[Array, Array]:
        """Times and probabilities: the middle of each of Kaplan-Meier's steps (Lawless 2003), or Turnbull's ends."""
        cdf = self.data.cdf - np.diff(self.data.cdf, prepend=0) / 2 * self.data.is_step
        is_shown = (cdf > 1e-6) & (cdf < 1 - 1e-6)
        return np.exp(self.data.logs[is_shown]), cdf[is_shown]

    def bounds(self, times: Array) -> Array:
        """[end, time] about the fitted cdf. NaN under truncation, where the curve is a conditional one."""
        problem, curve = self.fitted.problem, 1 - self.survival(times)
        if problem.likelihood.observations.floor is not None:
            return np.full((2, len(times)), np.nan)
        rows = spaced_rows(len(problem.table), _BOUNDED_ROWS)
        table, weights = problem.table.take(rows), problem.likelihood.observations.case_weights[0, rows]
        model, some = extended(self.fitted.model, table, weights), np.geomspace(times[0], times[-1], _BOUNDED_POINTS)
        arms = []
        for at in some:
            own = Combined([Average.of(model, table, weights, AtPoint(kind="cdf", at=at))], partial(working_jet, "cdf"))
            arms.append(
                model.stored_uncertainty.quantiles(own, tails(model.spec.level))[:, 0]
                - own.values(model.estimate[None])[0]
            )
        return natural(
            "cdf", log_hazard_of(curve) + [np.interp(np.log(times), np.log(some), own) for own in np.transpose(arms)]
        )

    def hazards(self) -> tuple[Array, Array, Array]:
        """Times, the data's hazard and the fit's. The first is smoothed failures over smoothed time alive."""
        own, every = self.fitted.likelihood.observations, np.linspace(0, self.last, _POINTS + 1)
        counts = self.at_risk(every)
        end = every[max(np.flatnonzero(counts >= min(_FEWEST_AT_RISK, counts.max() / 5))[-1], 1)]
        times = np.linspace(0 if own.floor is None else min(np.exp(own.floor.min()), end / 2), end, _POINTS + 1)
        width = 0.15 * _POINTS * max(events(own), 1) ** -0.2  # It narrows at the rate that is best for a kernel.
        found = []
        for survival in (self.observed_survival(times), self.survival(times)):
            found.append((-np.diff(survival), (survival[1:] + survival[:-1]) / 2 * np.diff(times)))
        failures, alive = (gaussian_filter1d(part, width, mode="constant") for part in found[0])
        return (times[1:] + times[:-1]) / 2, failures / alive, found[1][0] / found[1][1]

    def total_time_on_test(self) -> list[tuple[Array, Array]]:
        """Barlow and Campo's (1975) scaled transform up to the last failure, of the data and of the fit."""
        if not len(self.data.logs):
            return []
        times = np.unique(
            np.append(
                np.linspace(0, np.exp(self.data.logs[-1]), _POINTS),
                np.exp(self.data.logs[spaced_rows(len(self.data.logs), _POINTS)]),
            )
        )
        curves = []
        for survival, is_step in ((self.observed_survival(times), self.data.is_step), (self.survival(times), False)):
            heights = survival[:-1] if is_step else (survival[1:] + survival[:-1]) / 2
            area, rises = np.append(0, np.cumsum(heights * np.diff(times))), np.diff(survival, prepend=2) < 0
            curves.append(((1 - survival)[rises] / (1 - survival[-1]), area[rises] / area[-1]))
        return curves


def require_lifetimes(fitted: Fitted) -> None:
    if fitted.problem.family.holds_zeros:
        raise not_applicable(
            f"This plot is for lifetimes, and {quoted(fitted.model.family.name)} is here for counts or zeros. Use "
            "`rootogram` or `cdf`."
        )


def default_grouping(fitted: Fitted) -> str | None:
    """The model's first column that has few values."""
    return next(
        (name for name in fitted.model.inputs if len(fitted.problem.table.distinct([name])[0]) <= MOST_GROUPS), None
    )


def grouped(fitted: Fitted, column: tuple[str, Column] | None) -> list[Group]:
    """By a column, which is cut in thirds if it has many numbers."""
    require_lifetimes(fitted)
    fitted = fitted.completed(0) if fitted.likelihood.observations.hides_more else fitted
    if column is None:
        return [Group("All rows", fitted)]
    name, levels = column[0], _levels(*column)
    return [
        Group(
            f"{name} {levels.levels[code]}",
            Fitted(fitted.problem.take(np.flatnonzero(levels.codes == code)), fitted.model),
        )
        for code in np.unique(levels.codes[levels.codes >= 0])
    ]


def _levels(name: str, column: Column) -> Categorical:
    levels = as_categorical(column)
    if 0 < (count := len(np.unique(levels.codes[levels.codes >= 0]))) <= MOST_GROUPS:
        return levels
    if isinstance(column, Categorical) or not count:
        raise not_applicable(
            f"The `column` {quoted(name)} has {count:,} levels, and the plot takes 1 to {MOST_GROUPS}."
        )
    low, high = np.nanquantile(column, [1 / 3, 2 / 3])
    codes = np.where(np.isnan(column), -1, np.searchsorted([low, high], column))
    return Categorical(codes, (f"up to {low:.4g}", f"{low:.4g} to {high:.4g}", f"over {high:.4g}"))


def paper(fitted: Fitted, p: Array) -> Array:
    """The height of each probability, such that the family's cdf at its typical shapes is straight in log y."""
    family, likelihood = fitted.problem.family.base, fitted.likelihood
    if family.log_never or family.knots:
        return np.asarray(logit(p)) if getattr(family, "of_odds", False) else log_hazard_of(p)
    predictors = likelihood.take(spaced_rows(len(likelihood), _POINTS)).predictors(fitted.coefficients[None])
    shapes = family.relative_shapes(constants(np.median(own, axis=1) for own in predictors[: len(family.parameters)]))
    return standard_quantile(family, logit(p), [shape.value for shape in shapes])
