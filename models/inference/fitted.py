"""A model back on its own rows, ready to be examined and refitted."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from models.core.arrays import Array, Integers, Mask, spaced_rows
from models.core.records import Refusal
from models.core.specification import SerialCovariance
from models.inference.model import Model
from models.inference.neighbourhood import Neighbourhood
from models.likelihood.likelihood import Likelihood
from models.likelihood.problem import Problem
from models.optimise.maximum import is_runaway
from models.optimise.refits import Refitter

MOST_REPEATED_ROWS = 20_000_000


@dataclass(frozen=True)
class Fitted:
    problem: Problem
    model: Model

    @property
    def likelihood(self) -> Likelihood:
        return self.problem.likelihood

    @cached_property
    def coefficients(self) -> Array:
        """Whitened, as the likelihood takes them."""
        return self.problem.whitened(self.model.estimate)

    @cached_property
    def runs_away(self) -> Mask:
        """The user's coefficients that run away."""
        return is_runaway(self.model.covariance_factor, self.model.runaway_factor)

    @cached_property
    def covariance_factor(self) -> Array:
        """Times its transpose, the inverse observed information, whitened."""
        if (
            self.model.spec.covariance_type == "observed"
            or self.model.at_boundary
            or not self.model.spec.estimator.maximises_likelihood
        ):
            return self.problem.whitened(self.model.covariance_factor)
        information = self.likelihood(self.coefficients[None]).information[0]
        return np.linalg.inv(np.linalg.cholesky(information, upper=True))

    @cached_property
    def neighbourhood(self) -> Neighbourhood:
        factors = map(self.problem.whitened, (self.model.covariance_factor, self.model.runaway_factor))
        return Neighbourhood(self.problem, self.coefficients[None], *factors)

    @cached_property
    def refitter(self) -> Refitter:
        return Refitter.of(self.problem, self.coefficients, at_boundary=self.model.at_boundary)

    def repeated(self) -> "Fitted":
        """With each row as often as its frequency says, so that every copy can be drawn anew."""
        if not self.problem.has_frequencies:
            return self
        if self.problem.n > MOST_REPEATED_ROWS:
            raise Refusal(
                "too_large", f"This analysis takes frequencies that add up to at most {MOST_REPEATED_ROWS:,}."
            )
        return self._on(
            np.repeat(np.arange(len(self.problem.table)), self.likelihood.observations.case_weights[0].astype(int))
        )

    def thinned(self, most: int) -> "Fitted":
        """At most so many rows from all over the table, in order of time, and with no frequencies."""
        problem, order = self.problem, self.problem.time_order
        copies = np.ones(len(order)) if problem.frequencies is None else problem.frequencies[order]
        some = spaced_rows(problem.n, most)
        own = self._on(
            order[
                np.cumsum(copies).searchsorted(np.arange(problem.n) if isinstance(some, slice) else some, side="right")
            ]
        )
        changes: dict[str, object] = {"weights": None} if problem.has_frequencies else {}
        changes |= {"covariance": SerialCovariance(type="hac")} if problem.allows_for_series else {}
        return Fitted(own.problem.asking(**changes), self.model)

    def _on(self, rows: Integers) -> "Fitted":
        likelihood = self.likelihood.take(rows)
        if self.problem.has_frequencies:
            likelihood = likelihood.given(replace(likelihood.observations, weights=None))
        return Fitted(replace(self.problem, table=self.problem.table.take(rows), likelihood=likelihood), self.model)
