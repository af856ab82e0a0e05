"""Choose the scale's terms step by step."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from models.core.arrays import Array
from models.core.progress import Progress, unreported
from models.core.records import Number, Record, Refusal
from models.core.specification import Limits, SelectionRule
from models.core.table import Table
from models.estimators.catalogue import point_estimate
from models.estimators.fit import fit
from models.formula.functions import learn
from models.formula.syntax import Expression, label
from models.formula.terms import RightSide, Term
from models.inference.dispersion import dispersion_of
from models.inference.fitted import Fitted
from models.inference.results import Criteria
from models.likelihood.formulas import Formulas, read_formulas
from models.likelihood.problem import Problem, prepare

Terms = frozenset[Term]


class Step(Record):
    action: Literal["start", "drop", "add"]
    term: str | None
    value: Number
    """The criterion after the step, or the term's p-value."""
    terms: list[str]


@dataclass
class Stepwise:
    full: Formulas
    rule: SelectionRule
    table: Table
    limits: Limits
    known: dict[Terms, tuple[float, float, int]] = field(default_factory=dict)
    tests: dict[Terms, dict[str, Number]] = field(default_factory=dict)
    failed: dict[str, None] = field(default_factory=dict)

    def labels(self, terms: Terms) -> list[str]:
        side = self.full.main_side
        return [side.term_label(term) for term in side.terms if term in terms]

    def formula(self, terms: Terms) -> str:
        side = self.full.main_side
        return f"{label(self.full.left, backticks=True)} ~ {side.text(t for t in side.terms if t in terms)}"

    def problem(self, terms: Terms) -> Problem:
        """Always on the rows that are complete for the full model."""
        spec = self.full.spec.model_copy(update={"formula": self.formula(terms), "complete_in": self.full.required})
        side = replace(self.full.main_side, terms=tuple(t for t in self.full.main_side.terms if t in terms))
        return prepare(
            replace(
                self.full,
                spec=spec,
                sides=tuple(side if k == self.full.family.main else own for k, own in enumerate(self.full.sides)),
            ),
            self.table,
            self.limits,
        )

    @cached_property
    def dispersion(self) -> float:
        """What log-likelihoods are divided by: for overdispersed Poisson counts, as in QAIC (Lebreton et al. 1992)."""
        if self.full.family.without_zero.name == "poisson" and self.full.spec.intervals != "normal":
            with suppress(Refusal):
                found = dispersion_of(*self._fitted(Terms(self.full.main_side.terms)))
                return max(found.ratio, 1) if found.matters else 1
        return 1

    def _fitted(self, terms: Terms) -> tuple[Problem, Array]:
        problem = self.problem(terms)
        if not self.full.shrunk_by:
            return problem, point_estimate(problem)
        own = Fitted.of(problem, fit(problem.asking(intervals="normal")).model)
        return own.problem, own.coefficients

    def _height(self, terms: Terms) -> tuple[float, float, int]:
        """The log-likelihood, and the numbers of parameters and rows."""
        if terms not in self.known:
            problem, point = self._fitted(terms)
            self.known[terms] = problem.loglik(point) / self.dispersion, problem.n_parameters, problem.n
        return self.known[terms]

    def criterion(self, terms: Terms) -> float:
        value = getattr(Criteria.of(*self._height(terms)), self.rule.criterion)
        return np.inf if value is None else float(value)

    def p_value(self, term: Term, terms: Terms) -> float:
        """The fit's own; or for a term that runs away and has none, that of the likelihood ratio."""
        if terms not in self.tests:
            done = fit(self.problem(terms))
            plan, coefficients = (
                done.model.plans[main := done.model.family.main],
                done.result.coefficients[done.model.spans[main]],
            )
            self.tests[terms] = {term: coefficients[span.start].p_value for term, span in plan.spans.items()}
            self.tests[terms] |= {
                t.term: t.p_value for t in done.result.term_tests if t.parameter == done.model.family.parameters[main]
            }
        own = self.tests[terms][self.full.main_side.term_label(term)]
        if own is not None and not np.isnan(own):
            return own
        (high, more, _), (low, fewer, _) = self._height(terms), self._height(terms - {term})
        return float(chdtrc(more - fewer, max(2 * (high - low), 0)))

    def moves(self, terms: Terms) -> Iterator[Term]:
        """Terms that may go out or come in. An interaction is in only with all that it contains."""
        side = self.full.main_side
        for term in side.terms:
            if term in terms:
                is_needed = side.term_label(term) in self.rule.keep or any(term < other for other in terms)
                may_move = self.rule.direction != "forward" and not is_needed and (side.intercept or len(terms) > 1)
            else:
                may_move = self.rule.direction != "backward" and all(
                    other in terms for other in side.terms if other < term
                )
            if may_move:
                yield term

    def best_move(self, terms: Terms) -> tuple[Term, float] | None:
        by_p, values = self.rule.criterion == "p_value", {}
        for term in self.moves(terms):
            try:
                values[term] = self.p_value(term, terms | {term}) if by_p else self.criterion(terms ^ {term})
            except Refusal as refusal:
                self.failed[f"{self.formula(terms ^ {term})}: {refusal.detail}"] = None
        if by_p:
            leaving = {term: -p for term, p in values.items() if term in terms and p > self.rule.alpha}
            better = leaving or {term: p for term, p in values.items() if term not in terms and p < self.rule.alpha}
        else:
            better = {term: value for term, value in values.items() if value < self.criterion(terms) - 1e-9}
        best = min(better, key=better.__getitem__, default=None)
        return None if best is None else (best, values[best])

    def run(self, progress: Progress = unreported) -> tuple[Terms, list[Step]]:
        side = self.full.main_side
        terms = Terms(side.terms)
        if self.rule.direction == "forward":
            kept = [term for term in side.terms if side.term_label(term) in self.rule.keep] or side.terms[
                : not side.intercept
            ]
            terms = Terms(term for term in side.terms if any(term <= other for other in kept))
        value = None if self.rule.criterion == "p_value" else self.criterion(terms)
        steps, visited = ([Step(action="start", term=None, value=value, terms=self.labels(terms))], {terms})
        while (move := self.best_move(terms)) and terms ^ {move[0]} not in visited:
            visited.add(terms := terms ^ {move[0]})
            steps.append(
                Step(
                    action="add" if move[0] in terms else "drop",
                    term=side.term_label(move[0]),
                    value=move[1],
                    terms=self.labels(terms),
                )
            )
            progress(len(steps) / (len(side.terms) + 2))
        return terms, steps


def reselect(fitted: Fitted, weights: Array, chosen: list[list[str]]) -> Array:
    """[resample, coefficient]: the fit's own after selecting again, zero where their term is left out.

    `weights` is [resample, row]. Each resample's terms are added to `chosen`.
    """
    problem, model = fitted.problem, fitted.model
    assert model.selection is not None
    spec = model.spec.model_copy(update={"formula": model.selection.formula})
    full = _with_bases_fixed(read_formulas(spec, problem.table.names, Limits()), problem)
    plan, references = model.plans[model.family.main], _references(problem)
    term_of = {
        (model.family.parameters[model.family.main], name): term
        for term, span in plan.spans.items()
        for name in plan.names[span]
    }
    found = np.full((len(weights), len(model.coefficients)), np.nan)
    for coefficients, counts in zip(found, weights, strict=True):
        search = Stepwise(full, model.selection.rule, _resampled(problem, counts), Limits())
        with suppress(Refusal):
            own = search.problem(terms := search.run()[0])
            if any(references.get(name, level) != level for name, level in _references(own).items()):
                continue  # Without its reference level, a factor's coefficients mean something else.
            values = dict(zip(own.labels, own.transform @ point_estimate(own), strict=True))
            chosen.append(kept := search.labels(terms))
            values |= {name: 0.0 for name, term in term_of.items() if term not in kept}
            coefficients[:] = [values.get(name, np.nan) for name in model.labels]
    return found


def _with_bases_fixed(formulas: Formulas, problem: Problem) -> Formulas:
    """With the centres and knots of the fit's rows, so that a coefficient means the same in every resample."""

    def fixed(node: Expression) -> Expression:
        return learn(node, problem.table, problem.frequencies)

    def fixed_side(side: RightSide) -> RightSide:
        used = Term().union(*side.terms)
        variables = [fixed(node) if k in used else node for k, node in enumerate(side.variables)]
        return replace(side, variables=tuple(variables), offsets=tuple(map(fixed, side.offsets)))

    return replace(formulas, sides=tuple(map(fixed_side, formulas.sides)))


def _resampled(problem: Problem, weights: Array) -> Table:
    if problem.has_frequencies and problem.spec.weights:
        return problem.table.with_column(problem.spec.weights.column, weights)
    copies = np.round(weights / problem.likelihood.observations.case_weights[0]).astype(int)
    return problem.table.take(np.repeat(np.arange(len(copies)), copies))


def _references(problem: Problem) -> dict[str, str]:
    return {label(v.expression): v.levels[0] for plan in problem.plans for v in plan.variables if v.levels}
