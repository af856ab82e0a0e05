"""From a table and a specification to a likelihood that is ready to maximise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from models.core.arrays import Array, Integers, quietly
from models.core.records import Note, Refusal, in_rows, listing, quoted, row_notes
from models.core.specification import (
    ClusterCovariance,
    FitSpec,
    IntervalCensoring,
    Limits,
    OneSidedCensoring,
)
from models.core.table import Categorical, Censored, Table, as_categorical
from models.distributions.family import Family
from models.formula.plan import Plan, coefficient_labels, make_plan
from models.formula.syntax import Name, columns_in, label
from models.likelihood.formulas import Formulas, require_own_values
from models.likelihood.groups import Grouping, read_groupings
from models.likelihood.known import log_divisor, offsets_of
from models.likelihood.learned import family_on
from models.likelihood.likelihood import Likelihood
from models.likelihood.observations import Observations, read_observations
from models.likelihood.series import Series, series_of
from models.numerics.newton import Penalty
from models.numerics.whitening import Whitened, whiten


@dataclass(frozen=True)
class Problem:
    formulas: Formulas
    table: Table
    """The rows in use."""
    plans: tuple[Plan, ...]
    designs: tuple[Whitened, ...]
    likelihood: Likelihood
    """Its designs are whitened, and so are its coefficients."""
    transform: Array
    """The user's coefficients are this matrix times the whitened ones."""
    intercepts: Array
    """For each parameter, the whitened coefficients that add 1 to its predictor."""
    n_dropped: int
    notes: list[Note]
    limits: Limits | None = None
    """None if the plans were given, and so may not grow."""
    edf: float | None = None
    """The effective number of parameters, once a fit has shown that it is not the number of coefficients."""
    groupings: tuple[Grouping, ...] = ()
    marginal_loglik: float | None = None
    """Once the random effects have been fitted, and are in the likelihood's offsets."""

    @property
    def spec(self) -> FitSpec:
        return self.formulas.spec

    @property
    def family(self) -> Family:
        return self.formulas.family

    @property
    def scale_plan(self) -> Plan:
        return self.family.scale_of(self.plans)

    @property
    def main_plan(self) -> Plan:
        return self.plans[self.family.main]

    @property
    def n(self) -> int:
        return round(self.likelihood.observations.total)

    @property
    def n_parameters(self) -> float:
        return self.likelihood.width if self.edf is None else self.edf

    @property
    def residual_df(self) -> float:
        """The rows, less what was spent on the scale."""
        return self.n - max(
            self.n_parameters - self.likelihood.width + self.main_plan.width + bool(self.family.main), 1
        )

    @property
    def has_frequencies(self) -> bool:
        return self.spec.weights is not None and self.spec.weights.kind == "frequency"

    @property
    def frequencies(self) -> Array | None:
        return self.likelihood.observations.case_weights[0] if self.has_frequencies else None

    @cached_property
    def labels(self) -> list[tuple[str, str]]:
        return coefficient_labels(self.family.parameters, self.plans)

    def member(self, index: int) -> "Problem":
        """One of a batch of responses or weights."""
        return replace(self, likelihood=self.likelihood.members(np.array([index])))

    def asking(self, **changes: Any) -> "Problem":
        """The same rows and designs under other options, such as another estimator."""
        return replace(self, formulas=replace(self.formulas, spec=self.spec.model_copy(update=changes)))

    def loglik(self, coefficients: Array) -> float:
        return self.likelihood.loglik(coefficients) if self.marginal_loglik is None else self.marginal_loglik

    def take(self, rows: Integers) -> "Problem":
        groupings = tuple(own.take(rows).recoded(own.codes[rows]) for own in self.groupings)
        return replace(self, table=self.table.take(rows), likelihood=self.likelihood.take(rows), groupings=groupings)

    def penalised(self, precisions: Array) -> "Problem":
        """With this precision on each of the user's coefficients."""
        penalty = Penalty(np.zeros(len(precisions)), self.transform.T * precisions @ self.transform)
        return replace(self, likelihood=replace(self.likelihood, penalty=penalty))

    def whitened(self, coefficients: Array) -> Array:
        """The user's coefficients, or columns of them, in the likelihood's terms."""
        sizes = np.abs(self.transform).max(axis=1)
        return np.linalg.solve(self.transform / sizes[:, None], (coefficients.T / sizes).T)

    @cached_property
    def clusters(self) -> Integers | None:
        if not isinstance(self.spec.covariance, ClusterCovariance):
            return None
        column = as_categorical(self.table[self.spec.covariance.column])
        return np.unique(column.codes, return_inverse=True)[1]

    @cached_property
    def series(self) -> Series | None:
        return None if self.formulas.has_random else series_of(self.spec, self.table, self.frequencies)

    @property
    def allows_for_series(self) -> bool:
        """Whether the fit's intervals take its rows for a series: by request, or because they evidently are one."""
        spec = self.spec
        is_default = spec.estimator.allows_for_dependence and spec.intervals != "normal"
        return spec.covariance_type == "hac" or (is_default and self.series is not None)

    @cached_property
    def time_order(self) -> Integers:
        if self.series is None or self.series.column is None:
            return np.arange(len(self.table))
        return np.extract(np.diff(self.series.rows, prepend=-1), self.series.rows)


@quietly()
def prepare(
    formulas: Formulas,
    table: Table,
    limits: Limits,
    plans: Sequence[Plan] | None = None,
    like: Problem | None = None,
    sizes: Mapping[str, Mapping[str, int]] | None = None,
) -> Problem:
    """`plans` are an earlier fit's. `like` is a problem on the same rows, whose designs may serve.

    `sizes` are for smooth terms, by parameter and then by label.
    """
    used, n_dropped, notes = usable_rows(formulas, table)
    spec = formulas.spec
    if not len(used):
        raise too_few_rows(0, 1, n_dropped)
    used, observations, more_notes = informative_rows(formulas, used)
    notes += more_notes
    _require_a_bound(observations, formulas, used)
    if formulas.family.knots or spec.threshold:
        formulas = replace(formulas, family=family_on(spec, observations))
    room, family = limits if plans is None else None, formulas.family
    if plans is None:
        frequencies = used.numbers(spec.weights.column) if spec.weights and spec.weights.kind == "frequency" else None
        sides = zip(family.parameters, formulas.sides, strict=True)
        plans = [make_plan(side, used, frequencies, limits, (sizes or {}).get(name)) for name, side in sides]
        if family.main:  # Its factors are coded as beside an intercept, which is the baseline's.
            plans[family.main] = replace(plans[family.main], intercept=False)
    held, width = [plan.is_rough for plan in plans], sum(plan.width for plan in plans)
    if spec.penalty:
        scale = family.scale_of(plans)
        held = family.arranged(np.arange(scale.width) >= scale.intercept, family.shapes_of(held))
    if (count := round(observations.total)) < (free := width - int(sum(map(np.count_nonzero, held)))) + spare_rows(
        family
    ) * (free > 1 or bool(observations.closed.any())):
        raise too_few_rows(count, free, n_dropped)
    if width > limits.max_coefficients:
        raise Refusal(
            "too_large",
            f"The formulas together make {width:,} coefficients, and the limit is {limits.max_coefficients:,}.",
        )
    known = list(zip(like.plans, like.designs, strict=True)) if like and like.spec.penalty == spec.penalty else []
    whitened = [
        next((ready for own, ready in known if own == plan), None)
        or whiten(plan.columns(used, may_bin=True), plan.names, is_held)
        for plan, is_held in zip(plans, held, strict=True)
    ]
    designs = tuple(part.design for part in whitened)
    likelihood = Likelihood(
        designs, offsets_of(spec, formulas.family, formulas.divisor, plans, used), formulas.family, observations
    )
    transform, intercepts = _side_by_side(whitened, likelihood)
    if family.main:
        intercepts[family.main] = 0
        if plans[family.main].width:  # A term that is constant would repeat the baseline.
            own = replace(plans[family.main], intercept=True)
            whiten(own.columns(used, may_bin=True), own.names, np.append(False, held[family.main]))
    notes += _coded_integers(plans, used) + _exposure_notes(formulas)
    return Problem(
        formulas,
        used,
        tuple(plans),
        tuple(whitened),
        likelihood,
        transform,
        intercepts,
        n_dropped,
        notes,
        room,
        groupings=read_groupings(formulas, used, limits, width),
    )


def informative_rows(formulas: Formulas, table: Table) -> tuple[Table, Observations, list[Note]]:
    """The table and its observations, without the rows that could have had any response, and notes on the rows."""
    observations = read_observations(formulas.spec, formulas.family, formulas.response, divisor(formulas, table), table)
    if observations.upper is None:
        return table, observations, []
    floor, ceiling = (-np.inf, np.inf) if observations.floor is None else (observations.floor, observations.ceiling)
    is_empty = ((observations.lower == floor) & (observations.upper == ceiling))[0]
    if not is_empty.any():
        return table, observations, _marked_rows(formulas.response, table)
    if is_empty.all():
        raise Refusal("all_censored", "Every row is censored where it began, so the data say nothing.")
    message = "These rows are censored at 0, or at their entry. They say nothing, and are not counted."
    kept, observations, notes = informative_rows(formulas, table.take(np.flatnonzero(~is_empty)))
    return kept, observations, row_notes("no_information", message, table.rows[is_empty]) + notes


def _marked_rows(response: str, table: Table) -> list[Note]:
    if not isinstance(cells := table[response], Censored):
        return []
    message = f"Where {quoted(response)} has < or >, the row is censored: it is known only to lie on that side."
    return row_notes("censored_cells", message, table.rows[~cells.marked("")])


def _require_a_bound(observations: Observations, formulas: Formulas, table: Table) -> None:
    """With no shape to fit and no term, rows that are all on one side still give a bound."""
    spec = formulas.spec
    is_lone = sum(side.intercept + len(side.terms) + len(side.random) for side in formulas.sides) == 1
    # A value that marks no row is more likely a slip than a test that nothing failed.
    is_named = isinstance(spec.censoring, OneSidedCensoring) and spec.censoring.event_value is not None
    if is_lone and spec.estimator.maximises_likelihood and not (is_named and not spec.fixed):
        return
    if formulas.family.holds_zeros and (observations.ends[1] <= formulas.family.log_zero).all():
        raise Refusal(
            "all_censored", f"{quoted(formulas.response)} is 0 in every row, so the data put no bound on its scale."
        )
    if observations.upper is not None and (observations.open_above.all() or observations.open_below.all()):
        cause = ""
        if isinstance(spec.censoring, OneSidedCensoring):
            values = listing(as_categorical(table[spec.censoring.event]).levels)
            cause = (
                f" {quoted(spec.censoring.event)} holds {values}, and none marks an exact row: check "
                "it, and `event_value`."
            )
        raise Refusal(
            "all_censored", f"Every row is censored on the same side, so the data put no bound on the scale.{cause}"
        )


def _side_by_side(parts: Sequence[Whitened], likelihood: Likelihood) -> tuple[Array, Array]:
    transform, intercepts = np.zeros((likelihood.width,) * 2), np.zeros((len(parts), likelihood.width))
    for line, part, span in zip(intercepts, parts, likelihood.spans, strict=True):
        transform[span, span], line[span] = part.transform, part.intercepts
    return transform, intercepts


def usable_rows(formulas: Formulas, table: Table) -> tuple[Table, int, list[Note]]:
    """The rows to use, how many were dropped for a missing value, and notes on those left out."""
    spec = formulas.spec
    require_own_values(formulas, table.merged)
    table = replace(table, columns={name: table[name] for name in formulas.columns})
    dropped = table.incomplete(formulas.required)
    if isinstance(spec.censoring, IntervalCensoring):
        dropped |= table.incomplete([formulas.response]) & np.isnan(table.numbers(spec.censoring.upper))
    notes, left_out = [], dropped
    if dropped.any():
        gaps = [name for name in formulas.required if table.incomplete([name]).any()] or [formulas.response]
        message = f"Rows with a missing value in {listing(gaps)} were dropped."
        notes += row_notes("rows_dropped", message, table.rows[dropped])
    if spec.weights:
        weights = np.where(dropped, 1, table.numbers(spec.weights.column))
        counted = spec.weights.kind == "frequency"
        if (wrong := (weights < 0) | (counted & ((weights % 1 != 0) | (weights > 1e12)))).any():
            rule = (
                "Frequencies are whole numbers from 0 to 1e12; others are `sampling` weights"
                if counted
                else "Weights cannot be negative"
            )
            raise Refusal(
                "invalid_weight",
                f"The weight {quoted(spec.weights.column)} is {weights[wrong][0]:g} in "
                f"{in_rows(table.rows[wrong])}. {rule}.",
            )
        if spec.precision_column and spec.zero:  # A cost of 0 is the average of no claims.
            weights = np.where(table.numbers(formulas.response) == 0, 1, weights)
        notes += row_notes("zero_weight", "Rows of weight 0 were left out.", table.rows[weights == 0])
        left_out = dropped | (weights == 0)
    return (table.take(np.flatnonzero(~left_out)) if left_out.any() else table, int(dropped.sum()), notes)


def divisor(formulas: Formulas, table: Table) -> Array | float:
    """What the response is divided by in the likelihood. A count stays whole, and has that as its exposure."""
    if formulas.family.is_count:
        return 1.0
    if not isinstance(formulas.divisor, str):
        return formulas.divisor
    log_divisor(formulas.divisor, table)
    return table.numbers(formulas.divisor)


def _exposure_notes(formulas: Formulas) -> list[Note]:
    exposures = [name for node in formulas.scale_side.offsets for name in columns_in(node)]
    exposures += [formulas.divisor] if isinstance(formulas.divisor, str) and formulas.family.is_count else []
    if not (formulas.spec.zero and exposures) or set(exposures) & set(formulas.sides[-1].columns):
        return []
    message = (
        f"The chance of a zero is the same at any {quoted(exposures[0])}. If more of it makes a zero less likely, "
        f"add offset(-log({label(Name(exposures[0]), backticks=True)})) to `zero`."
    )
    return [Note(code="zero_without_exposure", message=message)]


def _coded_integers(plans: Sequence[Plan], table: Table) -> list[Note]:
    notes = []
    bare = {v.expression for plan in plans for v in plan.variables if isinstance(v.expression, Name)}
    for node in sorted(bare, key=label):
        column = table[node.name]
        if isinstance(column, Categorical) or column[0] % 1 or len(set(column[:200].tolist())) > 20:
            continue
        values = np.unique(column)
        if 3 <= len(values) <= 20 and not (values % 1).any():
            message = (
                f"{quoted(node.name)} has {len(values)} whole values and is fitted as a straight line. "
                f"If they are codes for groups, write C({label(node, backticks=True)})."
            )
            notes.append(Note(code="integer_as_number", message=message))
    return notes


def spare_rows(family: Family) -> int:
    """How many more rows than coefficients a fit needs. A Poisson count shows its own error."""
    return int(family.name != "poisson" or family.positive is not None)


def too_few_rows(count: int, coefficients: int, n_dropped: int = 0) -> Refusal:
    after = f" after {n_dropped} with missing values were dropped" if n_dropped else ""
    need = f"A model with {coefficients} coefficients needs at least {coefficients + 1}. " * (coefficients > 1)
    return Refusal(
        "too_few_rows", f"Too few rows: {count} can be used{after}. {need}Add rows, or take terms out of the formula."
    )
