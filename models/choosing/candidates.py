"""What a comparison is asked, and the models that it then tries."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from models.core.methods import Estimator
from models.core.records import Refusal, Request, not_applicable, quoted
from models.core.specification import (
    AnyFamily,
    FitSpec,
    InformationCriterion,
    IntervalCensoring,
    Knots,
    Limits,
    MarkedCensoring,
    ModelOptions,
    OneSidedCensoring,
    Rounding,
    Shrinkage,
)
from models.core.table import Categorical, Censored, Table
from models.distributions.catalogue import family_named
from models.formula.syntax import Call, Expression, Name, broken, label, parse
from models.likelihood.formulas import Formulas, read_formulas, response_of
from models.likelihood.observations import events_of

DEFAULT_FAMILIES = (
    *("exponential", "weibull", "gamma", "lognormal", "loglogistic", "gompertz", "generalized_gamma", "burr"),
    *("inverse_exponential", "inverse_weibull", "inverse_gamma", "inverse_gaussian", "inverse_lomax"),
    *("birnbaum_saunders", "lomax", "maxwell", "gamma_maxwell", "odd_loglogistic_maxwell"),
    *("exponentiated_weibull", "maxwell_weibull", "extended_gompertz"),
)


_ABOVE_ZERO = (
    *("exponential", "weibull", "gamma", "lognormal", "loglogistic", "inverse_gamma", "inverse_gaussian", "lomax"),
    *("generalized_gamma", "burr"),
)
_COUNTS = ("poisson", "negative_binomial")
_ROLES = {"censoring", "truncation", "weights", "covariance"}
"""The options that take a column out of a formula's `.`."""
_LARGE = 30
"""Whole numbers whose median above zero is this large may be amounts, and not counts."""

Response = Literal["positive", "counts", "large counts", "amounts"]
"""All but the first have zeros."""
Criterion = InformationCriterion | Literal["log_score", "crps"]


class Candidate(Request):
    """What differs from the comparison's own fields."""

    family: AnyFamily | None = None
    formula: str | None = None
    """A right side such as `~ x1 + x2`, or a whole formula with the same response."""
    shape_formulas: dict[str, str] | None = None
    zero: str | None = None
    form: Literal["time", "hazards", "odds"] | None = None
    knots: Knots | None = None
    cure: str | None = None
    threshold: bool | None = None
    penalty: Shrinkage | None = None
    estimator: Estimator | None = None


class ComparisonSpec(ModelOptions):
    family: AnyFamily | None = None
    """For the candidates that name none."""
    families: Annotated[list[AnyFamily], Field(min_length=1, max_length=200)] | None = None
    """By default those that suit the response: for positive values, 21 with light and heavy tails."""
    candidates: Annotated[list[Candidate], Field(min_length=1, max_length=200)] | None = None
    criterion: Criterion | None = None
    """By default `aic`; or `log_score`, if there are `folds` or the estimators differ."""
    folds: Annotated[int, Field(ge=2, le=1000)] | None = None
    """For cross-validation. By default 5, where the criterion needs them."""

    @model_validator(mode="after")
    def _lists_one_way(self) -> Self:
        if self.families and self.candidates:
            raise ValueError("send families or candidates, not both")
        if not self.family and any(candidate.family is None for candidate in self.candidates or ()):
            raise ValueError("name a family, for the comparison or in every candidate")
        return self


def response_kind(spec: ModelOptions, table: Table) -> Response:
    """`table` has the response's columns. A zero that stands for an open end, or is censored there, is none."""
    column = table[response_of(spec)[0]]
    if isinstance(column, Categorical) or isinstance(spec.censoring, IntervalCensoring):
        return "positive"
    values = column.values if isinstance(column, Censored) else column
    is_zero = values == 0
    if isinstance(spec.censoring, OneSidedCensoring) and is_zero.any():
        known = np.flatnonzero(~table.incomplete([spec.censoring.event]))
        is_zero = is_zero[known] & events_of(spec.censoring, table.take(known))
    if not is_zero.any() or spec.rounding not in (None, 1):
        return "positive"
    if (np.floor(values) < values).any():
        return "positive" if spec.rounding else "amounts"
    return "large counts" if (values > 0).any() and np.median(values[values > 0]) >= _LARGE else "counts"


def _defaults(spec: ComparisonSpec, response: Response, names: Sequence[str], limits: Limits) -> list[Candidate]:
    if response == "positive":
        is_plain = (
            spec.estimator.maximises_likelihood
            and not (spec.penalty or spec.zero)
            and spec.covariance_type != "expected"
        )
        return [Candidate(family=name) for name in DEFAULT_FAMILIES if is_plain or not family_named(name).log_never]
    side = read_formulas(
        FitSpec(formula=spec.formula, family=_COUNTS[0], **spec.model_dump(include=_ROLES)), names, limits
    ).main_side
    divisor, terms = response_of(spec)[1], f"~ {replace(side, offsets=()).text(side.terms)}"
    with_zero = [Candidate(family=name, zero=spec.zero or terms) for name in _ABOVE_ZERO]
    # For a rare event, the odds of a zero go as 1 over the exposure, and the size of one that comes does not grow.
    per_unit = [Call("log", (Name(divisor),))] if isinstance(divisor, str) else []
    hurdle = spec.zero or terms + _less([*side.offsets, *per_unit])
    if side.offsets or per_unit:
        with_zero += [Candidate(family=name, formula=terms + _less(per_unit), zero=hurdle) for name in _ABOVE_ZERO]
    if response == "amounts" or spec.precision_column:
        return [Candidate(family="tweedie"), *with_zero]
    found = [Candidate(family=name, zero=zero) for zero in dict.fromkeys([spec.zero, hurdle]) for name in _COUNTS]
    if isinstance(spec.censoring, OneSidedCensoring) or spec.truncation:  # Counts and densities cannot both be tried.
        return found if response == "counts" else [Candidate(family="tweedie"), *with_zero]
    if response == "large counts":
        return found + with_zero
    return found + [Candidate(family=name) for name in _ABOVE_ZERO if spec.rounding]


def _less(offsets: Sequence[Expression]) -> str:
    return "".join(f" + offset(-({label(own, backticks=True)}))" for own in offsets)


def read_candidates(
    spec: ComparisonSpec, names: Sequence[str], limits: Limits, response: Response = "positive"
) -> list[Formulas]:
    """Each as an ordinary fit, on the rows that are complete for all.

    A probability cannot be ranked against a density, so beside a count family the others are fitted as rounded.
    """
    shared = {name: getattr(spec, name) for name in ModelOptions.model_fields}
    named = [Candidate(family=name) for name in dict.fromkeys(spec.families or filter(None, [spec.family]))]
    listed = spec.candidates or named or _defaults(spec, response, names, limits)
    has_counts = any(family_named(own.family or spec.family or "").is_count for own in listed)
    left, found = parse(spec.formula)[0], []
    for candidate in listed:
        family = family_named(candidate.family or spec.family or "")
        shapes = {name: text for name, text in spec.shape_formulas.items() if name in family.parameters}
        fixed = {name: value for name, value in spec.fixed.items() if name in family.parameters}
        own: dict[str, Any] = {"family": spec.family, "shape_formulas": shapes, "fixed": fixed} | {
            name: value for name, value in candidate if value is not None
        }
        if not family.knots and candidate.knots is None and len(listed) > 1:
            own["knots"] = None
        if has_counts and not family.is_count:
            own["censoring"] = _as_counts(spec, family.name)
        if candidate.formula is not None and left is not None:
            own_left, right = parse(candidate.formula if "~" in candidate.formula else f"~{candidate.formula}")
            if own_left not in (None, left):
                raise broken(
                    f"Every candidate must have the response {quoted(label(left))}, or their "
                    "likelihoods cannot be compared."
                )
            own["formula"] = f"{label(left, backticks=True)} ~ {label(right, backticks=True)}"
        found.append(read_formulas(FitSpec(**shared | own), names, limits))
    if unused := {*spec.shape_formulas, *spec.fixed} - {name for each in found for name in each.family.parameters}:
        raise Refusal("unknown_parameter", f"No candidate has the shape {quoted(min(unused))}.")
    groups = tuple(dict.fromkeys(group for each in found for group in each.groups))
    found = [replace(each, groups=groups) for each in found]
    required = list(dict.fromkeys(name for each in found for name in each.required))
    return [
        each
        if set(each.required) == set(required)
        else replace(each, spec=each.spec.model_copy(update={"complete_in": required}))
        for each in found
    ]


def _as_counts(spec: ModelOptions, family: str) -> Rounding | MarkedCensoring:
    if isinstance(spec.censoring, MarkedCensoring):
        return MarkedCensoring(type="marked", unit=1)
    if spec.truncation or not (spec.censoring is None or spec.rounding == 1):
        raise not_applicable(
            f"A count family gives probabilities and {quoted(family)} a density, and with this `censoring` or "
            "`truncation` the two cannot be ranked together. Compare the count families alone."
        )
    return Rounding(type="rounded", unit=1)
