"""The interval and the test of any function of a model's coefficients."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from models.core.arrays import Array
from models.core.records import Record
from models.inference.estimands import Estimands
from models.numerics.weighted import weighted_quantiles
from models.optimise.maximum import is_runaway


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


class Uncertainty(ABC):
    """A confidence distribution, or a posterior one, for any estimands. NaN is an answer that does not exist."""

    @abstractmethod
    def quantiles(self, estimands: Estimands, p: Array) -> Array:
        """[probability, estimand]. At `tails(level)` they are the ends of an interval."""

    @abstractmethod
    def standard_errors(self, estimands: Estimands) -> Array: ...

    @abstractmethod
    def p_values(self, estimands: Estimands) -> Array:
        """Two-sided, that each is zero. It is the level at which the interval just reaches zero."""


@dataclass(frozen=True)
class Wald(Uncertainty):
    """The delta method at `centre`."""

    centre: Array
    covariance_factor: Array
    runaway_factor: Array
    student: Student

    def _linearised(self, estimands: Estimands) -> tuple[Array, Array]:
        """Values and standard errors."""
        held = self.covariance_factor.shape[1]
        both = (
            np.hstack([self.covariance_factor, self.runaway_factor])
            if self.runaway_factor.size
            else self.covariance_factor
        )
        values, slopes = estimands.slopes(self.centre, both)
        errors = np.sqrt(np.vecdot(slopes[:held].T, slopes[:held].T))
        if self.runaway_factor.size:
            errors[is_runaway(slopes[:held].T, slopes[held:].T)] = np.nan
        return values, errors

    def quantiles(self, estimands: Estimands, p: Array) -> Array:
        values, errors = self._linearised(estimands)
        return values + self.student.quantiles(p)[:, None] * np.where(np.isinf(values), 0, errors)

    def standard_errors(self, estimands: Estimands) -> Array:
        return self._linearised(estimands)[1]

    def p_values(self, estimands: Estimands) -> Array:
        return self.student.p_value(np.divide(*self._linearised(estimands)))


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
        # A mean that does not exist at a draw is infinite there.
        return np.asarray(np.quantile(np.where(np.isnan(values), np.inf, values), p, axis=0, method="inverted_cdf"))

    def standard_errors(self, estimands: Estimands) -> Array:
        values = estimands.values(self.points)
        deviations = values - np.average(values, axis=0, weights=self.weights)
        return np.asarray(np.sqrt(np.average(deviations**2, axis=0, weights=self.weights)))

    def p_values(self, estimands: Estimands) -> Array:
        return np.full(estimands.values(self.points[:1]).shape[1], np.nan)
