"""Competing causes, each fitted with the others censored: the incidence of each, and survival from them all.

The likelihood is a product over the causes, so their errors are independent. Each fit gives the interval with the
others held at their estimates, and those arms are added in quadrature (Zou and Donner 2008).
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from models.core.arrays import Array, blocks, quietly
from models.core.records import Refusal, Request, listing, not_applicable, quoted
from models.core.specification import FitSpec, IntervalCensoring, OneSidedCensoring
from models.core.table import Table, level_name
from models.distributions.family import ZERO
from models.distributions.moments import panel_nodes
from models.inference.model import Model
from models.inference.neighbourhood import Neighbourhood
from models.inference.signed_roots import approximation_notes
from models.inference.uncertainty import Uncertainty
from models.likelihood.formulas import response_of
from models.numerics.jets import Jet, constants
from models.numerics.special import exp, log, log1mexp, log_sum
from models.prediction.population import extended
from models.prediction.predict import Predicted, extrapolation_notes, missing_notes
from models.prediction.quantities import AtPoint, IntervalOptions, Point, natural
from models.prediction.rivals import averaged_quantiles
from models.prediction.rows import RowQuantity, Rows, needed_columns, row_blocks

_LOG_ODDS = np.array([-32, -16, -8, -4, -2, 0, 2, 4, 8, 16, 32.0])[:, None, None]
_BEFORE_THE_END = np.array([0, 0.5, 1, 2, 4, 8, 16])[:, None, None]
"""Panels lie between each cause's quantiles, and at these distances in log y below `at`."""
_ROWS_AT_ONCE, _ROUNDING = 100, 1e-11


class Risk(Request):
    """The chance of failing from one cause by `at`, or of surviving them all."""

    kind: Literal["incidence", "survival"]
    cause: str | None = None
    at: Point
    given: Point | None = None
    remaining: bool = False

    @property
    def of_one_cause(self) -> AtPoint:
        return AtPoint(kind="cumulative_hazard", at=self.at, given=self.given, remaining=self.remaining)


class Cause(NamedTuple):
    model: Model
    table: Table
    """The new rows, read as this model reads them."""
    neighbourhood: Callable[[], Neighbourhood] | None = None


def check_causes(models: Mapping[str, Model], dataset_ids: Mapping[str, str | None]) -> None:
    for name, model in models.items():
        if model.family.holds_zeros or model.spec.is_lasso:
            kind = "a lasso" if model.spec.is_lasso else "of counts or zeros"
            raise not_applicable(
                f"The fit of {quoted(name)} is {kind}, and competing risks need lifetimes with intervals."
            )
    for pair in combinations(models, 2):
        one, other = (models[name].spec for name in pair)
        is_shared = dataset_ids[pair[0]] is not None and dataset_ids[pair[0]] == dataset_ids[pair[1]]
        if is_shared and response_of(one) == response_of(other) and _events(one) & _events(other):
            raise Refusal(
                "causes_overlap",
                f"{listing(pair)} count the same rows as failures. Fit each cause with its own `event_value`.",
            )


def _events(spec: FitSpec) -> set[tuple[str | None, str]]:
    if not isinstance(own := spec.censoring, OneSidedCensoring):
        return {(None, own.upper if isinstance(own, IntervalCensoring) else "")}
    values = (
        own.event_value if isinstance(own.event_value, list) else [1.0 if own.event_value is None else own.event_value]
    )
    return {(own.event, level_name(float(value) if isinstance(value, bool) else value).lower()) for value in values}


@dataclass(frozen=True, kw_only=True)
class _Share(RowQuantity):
    """A risk as a function of one cause's coefficients, on the log of a cumulative hazard."""

    log_y: Array | None
    """[node, row] of the integral for an incidence, or None for survival."""
    others: Array
    """The log of the rest of each node's term, or for survival the other causes' log cumulative hazard."""
    is_the_cause: bool = False

    def terms(self, predictors: Sequence[Jet]) -> Jet:
        if self.log_y is None:
            return super().at(predictors)
        law = self.family.law(self.log_y[:, None], predictors)
        return (law.log_density if self.is_the_cause else law.log_survival) - self.distribution(predictors).log_passed

    def at(self, predictors: Sequence[Jet]) -> Jet:
        own = self.terms(predictors)
        if self.log_y is None:
            return log(exp(own) + np.exp(self.others))
        return log(-log1mexp(log_sum(own + self.others[:, None]) - _ROUNDING))


@quietly()
def competing_risks(causes: Mapping[str, Cause], risks: Sequence[Risk], options: IntervalOptions) -> Predicted:
    quantities, first = [risk.of_one_cause for risk in risks], next(iter(causes.values()))
    incomplete = np.zeros(len(first.table), dtype=bool)
    for model, table, _ in causes.values():
        needed = needed_columns(model, quantities, table.columns)
        incomplete |= table.incomplete(name for name in needed if name not in model.group_columns)
    found, complete = np.full((len(risks), 3, len(incomplete)), np.nan), np.flatnonzero(~incomplete)
    exact = [own.model.uncertainty(own.neighbourhood) for own in causes.values()]
    p, wanted = options.probabilities(options.level or first.model.spec.level), options.wanted
    for span in blocks(len(complete), 1 if any(own.model.draws for own in causes.values()) else _ROWS_AT_ONCE):
        versions = [
            _versions(own.model, own.table.take(complete[span]), each, options)
            for own, each in zip(causes.values(), exact, strict=True)
        ]
        for line, risk in zip(found, risks, strict=True):
            place = None if risk.cause is None else list(causes).index(risk.cause)
            working = _with_ends(versions, risk, place, 1 - p if place is None else p)
            line[wanted, complete[span]] = natural("survival" if place is None else "cdf", working)
    notes = missing_notes(first.table.rows[incomplete])
    for (model, table, _), own in zip(causes.values(), exact, strict=True):
        notes += extrapolation_notes(model, table.take(complete), quantities) if len(complete) else []
        notes += approximation_notes(own)
    return Predicted(found, list({note.message: note for note in notes}.values()))


class _Version(NamedTuple):
    """A cause's model, or one of its rivals."""

    rows: Rows
    uncertainty: Uncertainty
    weight: float


def _versions(model: Model, table: Table, exact: Uncertainty, options: IntervalOptions) -> list[_Version]:
    rivals = model.rivals if options.rivals else []
    models = [extended(own, table) for own in (model, *(rival.model for rival in rivals))]
    return [
        _Version(
            next(row_blocks(own, table))[1], exact if own is model and not rivals else own.stored_uncertainty, weight
        )
        for own, weight in zip(models, (1, *(rival.weight for rival in rivals)), strict=True)
    ]


def _with_ends(versions: Sequence[Sequence[_Version]], risk: Risk, place: int | None, p: Array) -> Array:
    """The estimate and its quantiles, by row."""
    fitted = [each[0].rows for each in versions]
    log_y, log_weights = (None, None) if place is None else _nodes(fitted, risk)

    def share(rows: Rows, cause: int, others: Array) -> _Share:
        own = vars(RowQuantity.of(rows, risk.of_one_cause))
        return _Share(**own, log_y=log_y, others=others, is_the_cause=cause == place)

    terms = [share(rows, k, np.zeros(1)).terms(constants(rows.fitted)).value for k, rows in enumerate(fitted)]
    arms, layout = [], (-1, fitted[0].count)
    for k, each in enumerate(versions):
        rest = np.array(np.broadcast_arrays(*terms[:k], *terms[k + 1 :], np.zeros(layout[1]))[:-1])
        others = np.logaddexp.reduce(rest) if log_weights is None else rest.sum(axis=0).reshape(layout) + log_weights
        shares = [share(own.rows, k, others.reshape(layout)) for own in each]
        quantiles = [partial(own.uncertainty.quantiles, one) for own, one in zip(each, shares, strict=True)]
        estimate = shares[0].values(fitted[k].model.estimate[None])
        ends = averaged_quantiles(quantiles, np.array([own.weight for own in each]), p) if each[1:] else quantiles[0](p)
        arms.append(np.where(np.isinf(estimate), 0, ends - estimate))
    return np.vstack([estimate, estimate + np.sign(p - 0.5)[:, None] * np.linalg.norm(arms, axis=0)])


def _nodes(every: Sequence[Rows], risk: Risk) -> tuple[Array, Array]:
    """Log y and the log of its weight, each [node, row]."""
    shares = [RowQuantity.of(rows, risk.of_one_cause) for rows in every]
    start, end = -np.inf if shares[0].log_given is None else shares[0].log_given, shares[0].log_at
    assert end is not None
    each = [
        own.distribution(constants(rows.fitted)).finite_quantiles(_LOG_ODDS)
        for own, rows in zip(shares, every, strict=True)
    ]
    edges = np.concatenate([own[:, 0] + np.zeros(every[0].count) for own in (*each, end - _BEFORE_THE_END)])
    edges = np.sort(np.nan_to_num(np.clip(edges, start, np.maximum(start, end)), neginf=ZERO / 2), axis=0)
    log_y, weights = (np.moveaxis(own, -1, 0).reshape(-1, every[0].count) for own in panel_nodes(edges[:-1], edges[1:]))
    return log_y, np.log(weights)
