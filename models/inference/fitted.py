"""A model back on its own rows, ready to be examined and refitted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from models.core.arrays import Array, Integers, Mask, spaced_rows
from models.core.records import Refusal
from models.core.specification import Limits, SerialCovariance
from models.inference.information import fitted_units
from models.inference.model import Model
from models.inference.neighbourhood import Neighbourhood
from models.likelihood.groups import shifts_of
from models.likelihood.hidden import completed_rows
from models.likelihood.known import offsets_of
from models.likelihood.likelihood import Likelihood
from models.likelihood.marginal import Marginal
from models.likelihood.problem import Problem, prepare
from models.optimise.maximum import is_runaway
from models.optimise.refits import Refitter

MOST_REPEATED_ROWS = 20_000_000


@dataclass(frozen=True)
class Fitted:
    problem: Problem
    model: Model

    @classmethod
    def of(cls, problem: Problem, model: Model) -> "Fitted":
        """With what the fit has chosen: its bases, its penalty, and its random effects, which become offsets."""
        if model.edf is None:
            return cls(problem, model)
        if problem.plans != model.plans:
            problem = prepare(problem.formulas, problem.table, problem.limits or Limits(), model.plans, like=problem)
        problem, point = replace(problem, edf=model.edf), problem.whitened(model.estimate)
        if model.random:
            problem = problem.penalised(np.array(model.precisions)) if model.precisions else problem
            effects = model.random.on(problem.table)
            shifts = {own.parameter: effects.shift(own.parameter) for own in model.random.deviations}
            problem = replace(
                problem, likelihood=problem.likelihood.shifted(shifts), marginal_loglik=model.random.loglik
            )
        elif model.precisions:
            likelihood = problem.penalised(np.array(model.precisions)).likelihood
            assert likelihood.penalty is not None
            # A constraint or a lasso's corner is a force too, and with it the fit is a maximum.
            # It spares the parameters' levels where they may lie on a ridge, along which it would grow without end.
            is_level = problem.intercepts.any(axis=0) & (model.at_boundary or not problem.family.one_peak)
            penalty = likelihood.penalty._replace(slope=likelihood.slopes(point[None])[1][0] * ~is_level)
            problem = replace(problem, likelihood=replace(likelihood, penalty=penalty))
        return cls(problem, model)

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
            (self.model.spec.covariance_type == "observed" and self.model.edf is None)
            or self.model.at_boundary
            or self.model.random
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

    @cached_property
    def unconditional(self) -> Problem:
        """Without the random effects in its offsets."""
        problem = self.problem
        offsets = offsets_of(problem.spec, problem.family, problem.formulas.divisor, problem.plans, problem.table)
        return replace(problem, likelihood=replace(problem.likelihood, offsets=offsets), marginal_loglik=None)

    @cached_property
    def marginal_point(self) -> Array:
        return np.append(self.coefficients, self.model.random.entries if self.model.random else [])

    def marginal(self, problem: Problem) -> Marginal:
        """Of a problem like its `unconditional` one."""
        assert self.model.random is not None
        found = Marginal.of(problem.likelihood, problem.groupings, self._marginal_units)
        return replace(found, nodes=self.model.random.nodes) if found.nodes > 1 else found

    @cached_property
    def _marginal_units(self) -> Array:
        units = fitted_units(self.likelihood, self.coefficients)
        for own in self.model.random.deviations if self.model.random else ():
            units[own.parameter] = np.hypot(units[own.parameter], own.estimate)
        return units

    def completed(self, seed: int) -> "Fitted":
        """A plain fit, in which a draw is known of the random effects, and of each row's hidden cause or start.

        If the model is right, the responses and that draw are a sample from it, so every test of a plain fit holds
        (Waagepetersen 2006). At their modes the effects would leave the residuals too small.
        """
        problem, rng = self.problem, np.random.default_rng([seed, 3])
        if self.model.random is None and not self.likelihood.observations.hides_more:
            return self
        if self.model.random is not None:
            problem = self.unconditional
            modes = self.marginal(problem).modes(self.marginal_point)
            effects = modes.joint.effects(modes.drawn(rng))
            problem = replace(problem, likelihood=problem.likelihood.shifted(shifts_of(problem.groupings, effects)))
        own = problem.likelihood
        own = own.given(completed_rows(own.family, own.observations, own.predictors(self.coefficients[None]), rng))
        refits = replace(self.refitter, likelihood=own).refit(own)
        point = refits.coefficients[0] if refits.reached[0] else self.coefficients
        changes: dict[str, Any] = {"coefficients": (problem.transform @ point).tolist(), "random": None}
        fields = {name: getattr(self.model, name) for name in Model.model_fields}
        return Fitted(replace(problem, likelihood=own), Model.model_construct(**fields | changes))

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
        problem = self.problem.take(rows)
        if problem.has_frequencies:
            problem = replace(
                problem, likelihood=problem.likelihood.given(replace(problem.likelihood.observations, weights=None))
            )
        return Fitted(problem, self.model)
