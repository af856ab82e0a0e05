"""The interval and the test of any function of a model's coefficients."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from models.core.arrays import Array
from models.core.records import Record
from models.inference.estimands import Estimands, LinearForms, Local
from models.numerics.weighted import weighted_quantiles
from models.optimise.maximum import is_runaway

_COLLINEAR = 1e-6
"""The share of a form's standard error that the others must leave, or their covariance counts as singular."""


class Student(Record):
    """A standard error times `inflation`, against Student's t. With no `df` it is normal."""

    df: float | None = None
    inflation: float = 1

    def quantiles(self, p: Array) -> Array:
        return np.asarray(self.inflation * (special.ndtri(p) if self.df is None else special.stdtrit(self.df, p)))

    def p_value(self, statistic: Array) -> Array:
        z = -np.abs(statistic) / self.inflation
        p: Array = 2 * (special.ndtr(z) if self.df is None else special.stdtr(self.df, z))
        return p

    def joint_p_value(self, wald: float, columns: int) -> float:
        wald /= self.inflation**2
        return float(
            special.chdtrc(columns, wald) if self.df is None else special.fdtrc(columns, self.df, wald / columns)
        )


def tails(level: float) -> Array:
    """The probabilities at the two ends of a central interval."""
    return np.array([(1 - level) / 2, (1 + level) / 2])


def agreeing(p_values: Array, ends: Array, level: float) -> Array:
    """An end and a p-value come from separate climbs, and either can stop short. The ends decide."""
    holds_zero = (ends[0] <= 0) & (ends[1] >= 0)
    return np.where(holds_zero, np.maximum(p_values, 1 - level), np.minimum(p_values, 1 - level))


class Uncertainty(ABC):
    """A confidence distribution, or a posterior one, for any estimands. NaN is an answer that does not exist."""

    @abstractmethod
    def quantiles(self, estimands: Estimands, p: Array) -> Array:
        """[probability, estimand]. At `tails(level)` they are the ends of an interval."""

    @abstractmethod
    def standard_errors(self, estimands: Estimands) -> Array: ...

    @abstractmethod
    def p_values(self, estimands: Estimands) -> Array:
        """Two-sided, that each is zero. It is 1 less the level at which the interval just reaches zero."""

    @abstractmethod
    def joint_p_value(self, forms: LinearForms) -> float:
        """That these are all zero."""


@dataclass(frozen=True)
class Wald(Uncertainty):
    """The delta method at `centre`."""

    centre: Array
    covariance_factor: Array
    runaway_factor: Array
    student: Student = field(default_factory=Student)

    def errors_of(self, local: Local) -> Array:
        slopes = local.slopes(self.covariance_factor).T
        errors: Array = np.sqrt(np.vecdot(slopes, slopes))
        if self.runaway_factor.size:
            errors[is_runaway(slopes, local.slopes(self.runaway_factor).T)] = np.nan
        return errors

    def quantiles(self, estimands: Estimands, p: Array) -> Array:
        local = estimands.near(self.centre)
        errors = np.where(np.isinf(local.values), 0, self.errors_of(local))
        return local.values + self.student.quantiles(p)[:, None] * errors

    def standard_errors(self, estimands: Estimands) -> Array:
        return self.errors_of(estimands.near(self.centre))

    def p_values(self, estimands: Estimands) -> Array:
        local = estimands.near(self.centre)
        return self.student.p_value(local.values / self.errors_of(local))

    def statistic(self, forms: LinearForms) -> float:
        """Wald's. NaN if a form runs away, or if their covariance is singular, as with fewer clusters than forms."""
        errors = self.standard_errors(forms)
        factor = forms.forms @ self.covariance_factor / errors[:, None]
        try:
            correlation = np.linalg.cholesky(factor @ factor.T)
        except np.linalg.LinAlgError:
            return np.nan
        if not correlation.diagonal().min() > _COLLINEAR:
            return np.nan
        return float(np.sum(np.linalg.solve(correlation, forms.values(self.centre[None])[0] / errors) ** 2))

    def joint_p_value(self, forms: LinearForms) -> float:
        return self.student.joint_p_value(self.statistic(forms), len(forms))


class NoIntervals(Wald):
    """For a lasso. Its errors serve only to say how far a row lies from the rest."""

    def quantiles(self, estimands: Estimands, p: Array) -> Array:
        return p[:, None] * self.standard_errors(estimands)

    def standard_errors(self, estimands: Estimands) -> Array:
        return np.full(estimands.values(self.centre[None]).shape[1], np.nan)

    def p_values(self, estimands: Estimands) -> Array:
        return self.standard_errors(estimands)


@dataclass(frozen=True)
class PosteriorDraws(Uncertainty):
    points: Array
    """[draw, coefficient]."""
    weights: Array | None = None
    """Equal, if there are none."""

    def quantiles(self, estimands: Estimands, p: Array) -> Array:
        values = estimands.values(self.points)
        if self.weights is not None:
            return np.column_stack([weighted_quantiles(own, self.weights, p) for own in values.T])
        # A sort of contiguous draws is several times faster than `np.quantile`.
        ordered = np.array(values.T, order="C")
        ordered.sort()
        found = ordered[:, np.ceil(p * len(values)).astype(int).clip(1) - 1].T
        return np.where(np.isnan(found), np.inf, found)  # A mean that does not exist at a draw is infinite there.

    def standard_errors(self, estimands: Estimands) -> Array:
        values = estimands.values(self.points)
        deviations = values - np.average(values, axis=0, weights=self.weights)
        return np.asarray(np.sqrt(np.average(deviations**2, axis=0, weights=self.weights)))

    def p_values(self, estimands: Estimands) -> Array:
        return np.full(estimands.values(self.points[:1]).shape[1], np.nan)

    def joint_p_value(self, forms: LinearForms) -> float:
        return np.nan
