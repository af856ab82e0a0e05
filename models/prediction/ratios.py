"""What each column does to the scale, as a ratio and as a sentence."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from models.core.arrays import Array, quietly, spaced_rows
from models.core.days import day
from models.core.records import Number, Record, Refusal
from models.core.table import TRUTH, Categorical, Table, level_name
from models.distributions.modifiers import Modified
from models.formula.plan import Plan, Variable
from models.formula.syntax import Call, Expression, Name, children, columns_in, label, parse
from models.inference.estimands import LinearForms
from models.inference.model import Model
from models.inference.neighbourhood import Neighbourhood
from models.inference.results import Coefficient
from models.inference.uncertainty import tails
from models.numerics.special import LOG_2
from models.prediction.settings import default_values, set_to

_LOG_BASES = {"log": np.e, "log2": 2, "log10": 10}
_SUBJECTS = {
    "zero": "the odds that {} is 0 are",
    "hazard": "the hazard is",
    "odds": "the odds of having failed by any time are",
    "cure": "the odds of never failing are",
}
_VARYING = " It is in a shape formula too, so the ratio changes with time: ask for hazards at the times that matter."
_AVERAGED_ROWS = 5_000
"""Enough to give an average within a small part of its interval."""
_STEP_ROUNDING = 0.2
"""In powers of ten. A step is rounded down more often than up, so that it stays within a column's spread."""


class Ratio(Record):
    parameter: str = "scale"
    """Or `hazard`; or `odds`, `cure` or `zero`, whose ratios are of odds."""
    term: str
    """A coefficient's term. For a column that enters several terms, a basis or an offset, the column itself."""
    ratio: Number
    """The factor on the scale for one unit of the term. For a column, its geometric mean over the rows."""
    lower: Number
    upper: Number
    step: float
    """The change in the term that `reading` describes."""
    reading: str


class _Part(NamedTuple):
    """A parameter whose terms multiply something."""

    model: Model
    name: str

    @property
    def plan(self) -> Plan:
        return self.model.plans[self.model.family.parameters.index(self.name)]

    @property
    def span(self) -> slice:
        return self.model.spans[self.model.family.parameters.index(self.name)]

    @property
    def subject(self) -> str:
        """With its verb."""
        family, response = self.model.family, label(parse(self.model.spec.formula)[0] or Name("the response"))
        if subject := _SUBJECTS.get(self.name):
            return subject.format(response)
        if isinstance(family, Modified):
            return f"the scale of {response}{' among those who are not cured' * bool(self.model.spec.cure)} is"
        plain, plans = family.without_zero, family.shapes_of(self.model.plans)
        if plain.is_scale_family and not any(own.inputs for own in plans[: len(plain.shapes)]):
            return f"{response}, where it is not 0, is" if family.positive else f"{response} is"
        if family.positive:
            return f"the scale of {response} above 0 is"
        return f"the mean of {response} is" if family.holds_zeros else f"the scale of {response} is"


class _Change(NamedTuple):
    term: str
    step: float
    words: str


@quietly()
def ratios(
    model: Model,
    coefficients: Sequence[Coefficient],
    table: Table | None,
    neighbourhood: Callable[[], Neighbourhood] | None = None,
) -> list[Ratio]:
    """With the fit's rows, a covariate is read in a step of its own size, such as 0.01 or 1,000."""
    parameters = [name for name in model.family.parameters if name == "scale" or name in _SUBJECTS]
    return [
        ratio for name in parameters for ratio in _of_parameter(_Part(model, name), coefficients, table, neighbourhood)
    ]


def _of_parameter(
    part: _Part,
    coefficients: Sequence[Coefficient],
    table: Table | None,
    neighbourhood: Callable[[], Neighbourhood] | None,
) -> list[Ratio]:
    plan, found = part.plan, dict[str, list[Ratio]]()
    reads = [
        [name for index in term.variables for name in columns_in(plan.variables[index].expression)]
        for term in plan.terms
    ]
    offsets = [name for node in plan.offsets for name in columns_in(node)]
    # A weekday is read by its levels, even beside a curve in the same date.
    are_made = [len(term.variables) == 1 and plan.variables[term.variables[0]].is_made_factor for term in plan.terms]
    uses = Counter(
        offsets + [name for names, is_made in zip(reads, are_made, strict=True) if not is_made for name in set(names)]
    )
    own = coefficients[part.span]
    for term, (name, span), columns in zip(plan.terms, plan.spans.items(), reads, strict=True):
        variable = plan.variables[term.variables[0]]
        is_alone = len(term.variables) == 1 and (
            variable.is_made_factor or all(uses[column] == 1 for column in columns)
        )
        if is_alone and variable.width == 1 and not any(term.all_levels) and not variable.ranges:
            found[name] = [
                _ratio(part, change, np.array([each.estimate, each.lower, each.upper], dtype=float))
                for change, each in zip(_term_changes(variable, table), own[span], strict=True)
            ]
        else:
            found |= {column: [] for column in columns}
    for column in [name for name in dict.fromkeys([*found, *offsets]) if not found.get(name)]:
        found[column] = _averaged(part, table, column, neighbourhood)
    varying = {name for plan in part.model.plans[1 : part.model.family.main] for name in plan.inputs}
    reads_of = dict(zip(plan.spans, reads, strict=True))
    for key, lines in found.items():
        if part.name in ("hazard", "odds") and varying.intersection(reads_of.get(key, [key])):
            found[key] = [own.model_copy(update={"reading": own.reading + _VARYING}) for own in lines]
    return [ratio.model_copy(update={"parameter": part.name}) for each in found.values() for ratio in each]


def _term_changes(variable: Variable, table: Table | None) -> list[_Change]:
    """For each column of a main effect that stands alone."""
    node, names = variable.expression, variable.names(all_levels=False)
    if variable.levels:
        column, (reference, *others) = (
            label(node.arguments[0] if isinstance(node, Call) and not variable.is_made_factor else node),
            variable.levels,
        )
        return [
            _Change(name, 1, _where(table, column, level, reference)) for name, level in zip(names, others, strict=True)
        ]
    if isinstance(node, Call) and node.function in _LOG_BASES:
        step = float(np.log(2) / np.log(_LOG_BASES[node.function]))
        return [_Change(names[0], step, f"For each doubling of {label(node.arguments[0])}")]
    step = _step(table.numbers(node.name)) if table is not None and isinstance(node, Name) else 1.0
    return [_Change(names[0], step, _for_each(table, label(node), step))]


def _where(table: Table | None, column: str, level: str, reference: str) -> str:
    if table is not None and column in table.dates:
        level, reference = day(float(level)), day(float(reference))
    return f"Where {column} is {level}, against {reference}"


def _for_each(table: Table | None, column: str, step: float) -> str:
    if table is not None and column in table.dates:
        return f"For each {f'{step:,.10g} days' if step != 1 else 'day'} later in {column}"
    return f"For each {step:,.10g} more in {column}"


def _step(values: Array) -> float:
    step = float(10 ** np.round(np.log10(values.std()) - _STEP_ROUNDING)) if values.std() else 1.0
    return step if (values % 1).any() else max(step, 1.0)


def _averaged(
    part: _Part, table: Table | None, column: str, neighbourhood: Callable[[], Neighbourhood] | None
) -> list[Ratio]:
    """From the model's own predictions, with the column changed in every row."""
    unread, model = _Change(column, 1, ""), part.model
    if table is None:
        return [_unread(unread, f"The effect of {column} varies from row to row, and an imported model has no rows.")]
    table = table.take(spaced_rows(len(table), _AVERAGED_ROWS))
    changes, start, others = _column_changes(part, table, column)
    try:
        (first, *forms), (first_offset, *offsets) = zip(
            *(_mean_row(part, each) for each in (start, *others)), strict=True
        )
    except Refusal:
        return [_unread(unread, f"A step in {column} leaves the range of its terms. Ask for a contrast.")]
    differences = LinearForms(np.array(forms) - first, first_offset - np.array(offsets))
    uncertainty = model.uncertainty(neighbourhood)
    ends = uncertainty.quantiles(differences, tails(model.spec.level))
    logs = np.column_stack([differences.values(model.estimate[None])[0], *ends])
    return [
        _ratio(part, change._replace(words=f"{change.words}, on average over the rows"), own / change.step)
        for change, own in zip(changes, logs, strict=True)
    ]


def _column_changes(part: _Part, table: Table, column: str) -> tuple[list[_Change], Table, list[Table]]:
    """The changes, the table that they start from, and the table after each."""
    model, plan, cells = part.model, part.plan, table[column]
    variables = [each for each in plan.variables if column in columns_in(each.expression)]
    factors = [each for each in variables if each.levels and not each.is_made_factor]
    if factors or (isinstance(cells, Categorical) and cells.levels != TRUTH):
        values = default_values(model, table, column)
        if factors and Name(column) in (factors[0].expression, *children(factors[0].expression)):
            values = [level if isinstance(cells, Categorical) else float(level) for level in factors[0].levels]
        reference, *levels = map(level_name, values)
        changes = [_Change(f"{column}[{level}]", 1, _where(table, column, level, reference)) for level in levels]
        start, *others = (set_to(table, column, value) for value in values)
        return changes, start, others
    numbers, nodes = table.numbers(column), [each.expression for each in variables] + list(plan.offsets)
    if all(_only_in_logs(node, column) for node in nodes):
        # Its unit is then one of its log, as for a term that stands alone.
        return (
            [_Change(column, LOG_2, f"For each doubling of {column}")],
            table,
            [table.with_column(column, 2 * numbers)],
        )
    step = _step(numbers)
    return (
        [_Change(column, step, _for_each(table, column, step))],
        table,
        [table.with_column(column, numbers + step)],
    )


def _only_in_logs(node: Expression, column: str) -> bool:
    if isinstance(node, Call) and node.function in _LOG_BASES and node.arguments == (Name(column),):
        return True
    return node != Name(column) and all(_only_in_logs(child, column) for child in children(node))


def _mean_row(part: _Part, table: Table) -> tuple[Array, float]:
    """The form of the coefficients that gives the mean predictor, and the mean offset."""
    model, plan, weights = part.model, part.plan, part.model.spec.case_weight_column
    shares = table.numbers(weights) if weights else np.ones(len(table))
    form, offset = np.zeros(len(model.coefficients)), plan.offset(table)
    form[part.span] = plan.columns(table).take(slice(None)).sums(shares[None] / shares.sum())[0]
    return form, 0.0 if offset is None else float(np.average(offset, weights=shares))


def _unread(change: _Change, reading: str) -> Ratio:
    return Ratio(term=change.term, ratio=None, lower=None, upper=None, step=change.step, reading=reading)


def _ratio(part: _Part, change: _Change, logs: Array) -> Ratio:
    """`logs` are the estimate and its ends, for one unit."""
    subject, level = part.subject, f"{part.model.spec.level * 100:g}%"
    estimate, lower, upper = change.step * logs
    if part.model.spec.is_lasso:
        verdict = f"{subject} {_in_words(estimate)}, once shrunk" if estimate else "the penalty has left no effect"
    elif not np.isfinite([lower, upper]).any():
        verdict = "the data put no bound on the effect"
    elif not np.isfinite([lower, upper]).all():
        bound = f"at least {_times(lower)}" if np.isfinite(lower) else f"at most {_times(upper)}"
        verdict = f"the {level} interval has one end only: {subject} {bound}"
    elif lower == upper:
        verdict = f"{subject} {_in_words(estimate)}, as the offset has it"
    else:
        verdict = f"{subject} {_in_words(estimate)} ({level} interval: {_in_words(lower)} to {_in_words(upper)})"
    ratio, lower, upper = np.exp(logs)
    return Ratio(
        term=change.term, ratio=ratio, lower=lower, upper=upper, step=change.step, reading=f"{change.words}, {verdict}."
    )


def _times(log_ratio: float) -> str:
    ratio = np.exp(log_ratio)
    return f"{ratio:,.0f} times as high" if 100 <= ratio < 1e9 else f"{ratio:.3g} times as high"


def _in_words(log_ratio: float) -> str:
    """As a percentage, where that is easier to grasp than a factor."""
    ratio = np.exp(log_ratio)
    if not 0.01 <= ratio < 3:
        return _times(log_ratio)
    percent = 100 * abs(ratio - 1)
    return f"{percent:.{0 if percent >= 10 else 1}f}% {'higher' if ratio >= 1 else 'lower'}"
