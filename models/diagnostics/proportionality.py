"""Whether a term's hazard or odds ratio is the same at all times.

The rival lets the term stretch the baseline's log cumulative hazard, or log odds, as well as shift it. That is the
model of Hsieh (2001), in which the ratio rises or falls with time and the curves can cross.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from models.core.arrays import Array
from models.core.progress import Progress
from models.core.records import Number, Record, not_applicable
from models.core.specification import FitSpec, Seed
from models.diagnostics.analysis import Analysis, Answer, Findings, independence_notes, require_true_likelihood
from models.distributions.catalogue import family_of
from models.distributions.family import Family
from models.distributions.laws import Law
from models.distributions.modifiers import Modified, Proportional
from models.formula.syntax import columns_in
from models.inference.fitted import Fitted
from models.likelihood.likelihood import Likelihood
from models.numerics.design import Design
from models.numerics.jets import Jet
from models.numerics.newton import Penalty, maximise

_MOST_TERMS, _MOST_COLUMNS = 30, 10
"""A wider term is tested as one column, its fitted effect."""
_STEPS = 40


class TermProportionality(Record):
    term: str
    statistic: Number
    df: int
    p_value: Number


class ProportionalityResult(Findings):
    kind: Literal["proportionality"] = "proportionality"
    terms: list[TermProportionality]
    """Likelihood-ratio tests. A term that is in a shape formula already is left out."""


class Proportionality(Analysis):
    kind: Literal["proportionality"]
    seed: Seed = 0

    def check(self, spec: FitSpec) -> None:
        super().check(spec)
        if not family_of(spec).main:
            raise not_applicable("Proportionality is tested for the `form` `hazards` or `odds`.")
        require_true_likelihood(spec, "A test of proportionality")

    def run(self, fitted: Fitted, progress: Progress) -> Answer:
        fitted = fitted.completed(self.seed) if fitted.model.random else fitted
        terms = [_tested(fitted, name, columns) for name, columns in _terms(fitted)]
        return Answer(ProportionalityResult(terms=terms, notes=independence_notes(fitted.problem)))


@dataclass(frozen=True, eq=False, kw_only=True)
class _Stretched(Proportional):
    def law(self, log_y: Jet | Array, predictors: Sequence[Jet]) -> Law:
        *rest, effect, stretch = predictors
        return self.at_curve(self.curve(self.inner.law(log_y, rest)).times(stretch) + effect)


def _stretched(family: Family) -> Family:
    """With one more predictor, after that of the effects."""
    if isinstance(family, Proportional):
        return _Stretched(**{own.name: getattr(family, own.name) for own in fields(family)})
    assert isinstance(family, Modified)
    return replace(family, inner=_stretched(family.inner))


def _terms(fitted: Fitted) -> Iterator[tuple[str, Array]]:
    """Each with its [column, row], centred and orthonormal."""
    model, plan = fitted.model, fitted.problem.main_plan
    columns, slopes = (
        plan.columns(fitted.problem.table).take(slice(None)),
        model.estimate[model.spans[model.family.main]],
    )
    varying, shares = {name for own in model.plans[1 : model.family.main] for name in own.inputs}, np.eye(plan.width)
    for term, (name, span) in list(zip(plan.terms, plan.spans.items(), strict=True))[:_MOST_TERMS]:
        if varying.isdisjoint(name for k in term.variables for name in columns_in(plan.variables[k].expression)):
            is_wide = len(shares[span]) > _MOST_COLUMNS or any(curve.term == name for curve in plan.curves)
            own = columns.times(slopes[None, span] @ shares[span] if is_wide else shares[span])
            own = own - np.average(own, axis=1, weights=fitted.likelihood.observations.case_weights[0], keepdims=True)
            yield name, np.linalg.qr(own.T).Q.T * np.sqrt(own.shape[1])


def _tested(fitted: Fitted, name: str, columns: Array) -> TermProportionality:
    null, df, after = fitted.likelihood, len(columns), fitted.problem.family.main + 1
    places = np.full(df, null.spans[after - 1].stop)
    wider = np.insert(np.eye(null.width), places, 0, axis=0)
    own = null.penalty
    rival = Likelihood(
        (*null.designs[:after], Design(columns, np.arange(df)), *null.designs[after:]),
        (*null.offsets[:after], None, *null.offsets[after:]),
        _stretched(null.family),
        null.observations,
        own and Penalty(wider @ own.centre, wider @ own.precision @ wider.T, wider @ (own.slope + 0 * own.centre)),
    )
    start, units = wider @ fitted.coefficients, np.insert(fitted.refitter.units, places, 1)
    top = maximise(rival, start[None], units, max_iterations=_STEPS)
    statistic = max(2 * (top.value[0] - rival.values(start[None])[0]), 0)
    return TermProportionality(term=name, statistic=statistic, df=df, p_value=chdtrc(df, statistic))
