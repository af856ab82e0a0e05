"""What is known of each response: a value or an interval, perhaps seen only within limits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from models.core.arrays import Array, Integers, Mask, Rows
from models.core.lazy import lazy
from models.core.records import Refusal, in_rows, listing, not_applicable, quoted
from models.core.specification import IntervalCensoring, MarkedCensoring, ModelOptions, OneSidedCensoring, Rounding
from models.core.spelling import SPELLINGS_OF_TRUTH, are_truths
from models.core.table import Censored, Table, as_categorical, matching_level
from models.distributions.counts import Counts
from models.distributions.family import ZERO, Family

_WIDER_THAN_A_COUNT, _LARGEST_COUNT = 1.25, 1e12
"""Past the second, logs no longer tell one count from the next."""
_GRID_DIGITS = 6
"""So that 0.3 is three units of 0.1, which in floating point it just misses."""


@dataclass(frozen=True)
class Observations:
    """Logs throughout. Each array has one line, or one for each member of a batch."""

    lower: Array
    upper: Array | None = None
    """None if every row is exact. An exact row has equal ends, and an open end is infinite."""
    floor: Array | None = None
    ceiling: Array | None = None
    """The limits of truncation. Both are None if there is none."""
    weights: Array | None = None
    background: Array | None = None
    """The hazard of log y from other causes, at an exact row's value."""
    window: Array | None = None
    """The length of the window in which the clock started. It alone is not a log."""

    def __len__(self) -> int:
        return int(self.lower.shape[1])

    def map(self, change: Callable[[Array], Array]) -> "Observations":
        others = (self.upper, self.floor, self.ceiling, self.weights, self.background, self.window)
        return Observations(change(self.lower), *(part if part is None else change(part) for part in others))

    def take(self, rows: Rows) -> "Observations":
        return self.map(lambda part: part[:, rows])

    def members(self, members: Integers) -> "Observations":
        return self.map(lambda part: part if len(part) == 1 else part[members]) if self.size > 1 else self

    @cached_property
    def size(self) -> int:
        """The number of members."""
        return max(len(part) for part in (self.lower, self.upper, self.weights) if part is not None)

    @property
    def hides_more(self) -> bool:
        """Whether a row leaves more unknown than its value: its cause, or its start."""
        return self.background is not None or self.window is not None

    @cached_property
    def ends(self) -> tuple[Array, Array]:
        return self.lower, self.lower if self.upper is None else self.upper

    @cached_property
    def exact(self) -> Mask:
        return np.equal(*self.ends)

    @cached_property
    def open_below(self) -> Mask:
        """The rows that are known only to lie below a value."""
        return np.isneginf(self.lower) & ~self.exact

    @cached_property
    def open_above(self) -> Mask:
        return np.isposinf(self.ends[1]) & ~self.exact

    @cached_property
    def closed(self) -> Mask:
        """The rows that are exact, or lie between two values."""
        return ~(self.open_below | self.open_above)

    @cached_property
    def case_weights(self) -> Array:
        return np.ones((1, len(self))) if self.weights is None else self.weights

    @cached_property
    def total(self) -> float:
        return float(len(self) if self.weights is None else self.weights[0].sum())

    @cached_property
    def typical(self) -> Array:
        """A log value that stands for each row in starts and pictures; NaN if nothing is known."""
        if self.window is not None:
            values = np.exp(replace(self, window=None).typical)
            return np.asarray(np.log(np.maximum(values - self.window / 2, values / 4)))
        if self.upper is None:
            return self.lower
        low, high = self.lower, self.upper
        middle = np.where(np.isinf(low), high, np.where(np.isinf(high), low, (low + high) / 2))
        return np.where(np.isinf(middle) | (high <= ZERO), np.nan, middle)

    @lazy
    def counts(self) -> Counts:
        """For a count family: each row's count, or NaN if it may be one of several."""
        lower, upper = (np.exp(end) for end in self.ends)
        return Counts(np.where(upper - lower < _WIDER_THAN_A_COUNT, np.floor(upper), np.nan))

    def recorded(self, family: Family) -> Array:
        """The value of each row that is not censored, and NaN for the rest."""
        if family.is_count:
            return self.counts.values
        return np.where(self.exact | (self.ends[1] <= ZERO), np.exp(self.lower), np.nan)

    def recording(self, family: Family, logs: Array) -> "Observations":
        """These rows with other responses, none of them censored. A count's is given by its latent value."""
        if family.is_count:
            counts = np.round(np.exp(logs))
            return replace(self, lower=np.log(np.maximum(counts - 0.5, 0)), upper=np.log(counts + 0.5))
        if family.has_atom:
            return replace(self, lower=np.where(logs > ZERO, logs, -np.inf), upper=np.maximum(logs, ZERO))
        return replace(self, lower=logs, upper=None)


def read_observations(
    spec: ModelOptions, family: Family, response: str, divisor: Array | float, table: Table
) -> Observations:
    """`divisor` divides the response, and with it every end and limit."""
    column = table[response]
    values = column.values if isinstance(column, Censored) else table.numbers(response)
    lower, upper = (
        _count_ends(spec, response, values, table) if family.is_count else _ends(spec, response, values, table)
    )
    if not family.holds_zeros:
        _refuse(
            (lower if upper is None else upper) == 0,
            table,
            "non_positive_response",
            f"The response {quoted(response)} is zero in {{rows}}, and {quoted(family.name)} is for positive values. "
            'For a cost with true zeros, send "zero": "~ 1", or use `tweedie`. For counts, use `poisson` or '
            '`negative_binomial`. For a coarse measurement, send "censoring": {"type": "rounded", "unit": 1}; or put a '
            "detection limit in the zero's place, with left censoring.",
        )
    floor = ceiling = None
    if spec.truncation:
        floor = _limit(table, spec.truncation.lower, 0)
        ceiling = _limit(table, spec.truncation.upper, np.inf)
        if family.is_count:
            floor, ceiling = np.maximum(np.ceil(floor) - 0.5, 0), np.floor(ceiling) + 0.5
        high = lower if upper is None else upper
        inside = np.where(lower == high, (floor <= lower) & (lower <= ceiling), (floor < high) & (lower < ceiling))
        _refuse(
            ~inside | (floor >= ceiling),
            table,
            "outside_truncation",
            f"{quoted(response)} is not between its truncation limits in {{rows}}. "
            "A truncated row can be seen only between them: correct the limits or remove the row.",
        )
        if upper is not None:
            lower, upper = np.maximum(lower, floor), np.minimum(upper, ceiling)

    def logs(part: Array) -> Array:
        return np.log(part if isinstance(divisor, float) and divisor == 1 else part / divisor)[None]

    weights = None
    if spec.case_weight_column:
        weights = table.numbers(spec.case_weight_column)[None]
        weights = weights / weights.mean() if spec.has_sampling_weights else weights
    background, window = (_amounts(table, name) for name in (spec.background_hazard, spec.window_column))
    background, window = (
        None if background is None else np.log(background * lower),
        None if window is None else window / divisor,
    )
    if upper is not None and not family.is_count and (lower == upper).all():
        upper = None
    upper, floor, ceiling = (None if part is None else logs(part) for part in (upper, floor, ceiling))
    if family.has_atom:
        upper = np.maximum(logs(lower) if upper is None else upper, ZERO)
    return Observations(logs(lower), upper, floor, ceiling, weights, background, window)


def _ends(spec: ModelOptions, response: str, values: Array, table: Table) -> tuple[Array, Array | None]:
    name = quoted(response)
    if not values.min() > 0:
        _refuse(
            values < 0,
            table,
            "non_positive_response",
            f"The response {name} is negative in {{rows}}. No family describes such values: "
            "correct or remove those rows.",
        )
    lower, upper = values, None
    match spec.censoring:
        case OneSidedCensoring(type="right"):
            upper = np.where(events_of(spec.censoring, table), values, np.inf)
        case OneSidedCensoring(type="left"):
            lower, upper = np.where(events_of(spec.censoring, table), values, 0), values
        case IntervalCensoring(upper=column):
            lower, upper = np.nan_to_num(values), _limit(table, column, np.inf)
            message = f"The upper end {quoted(column)} is below the lower end {name} in {{rows}}."
            _refuse(upper < lower, table, "invalid_interval", message)
        case Rounding(unit=unit) | MarkedCensoring(unit=unit) if unit:
            lower, upper = np.maximum(values - unit / 2, 0), values + unit / 2
            narrow = unit < 1e-11 * values
            message = f"The unit {unit:g} is too fine for {name} in {{rows}}. Fit such values as exact."
            _refuse(narrow, table, "invalid_interval", message)
    if isinstance(cells := table[response], Censored):
        if not isinstance(censoring := spec.censoring, MarkedCensoring | None):
            raise censored_twice(response, censoring.type)
        lower, upper = _opened(cells, lower, upper, censoring.unit if censoring else None)
    return lower, upper


def _count_ends(spec: ModelOptions, response: str, values: Array, table: Table) -> tuple[Array, Array]:
    """Those of the latent value. A limit includes itself: a count that is censored at 5 is 5 or more."""
    cells, is_rounded = table[response], isinstance(spec.censoring, Rounding | MarkedCensoring)
    wrong = (np.floor(values) < values) | (values > _LARGEST_COUNT)
    message = (
        f"The response {quoted(response)} is not a whole number from 0 to 1e12 in {{rows}}, as a count must be. For a "
        "rate, write the count over its exposure on the left side. For an amount, use `tweedie` or `zero`."
    )
    _refuse(wrong, table, "not_a_count", message)
    if isinstance(cells, Censored) and (is_rounded or not spec.censoring):
        lower, upper = _ends(
            spec.model_copy(update={"censoring": MarkedCensoring(type="marked", unit=1)}), response, values, table
        )
        assert upper is not None
        _refuse(upper == 0, table, "invalid_interval", f"The count {quoted(response)} is below 0 in {{rows}}.")
        return lower, upper
    lower, upper = _ends(spec.model_copy(update={"censoring": None}) if is_rounded else spec, response, values, table)
    return np.maximum(lower - 0.5, 0), (lower if upper is None else np.floor(upper)) + 0.5


def censored_twice(response: str, censoring: str) -> Refusal:
    return not_applicable(
        f"The response {quoted(response)} has cells with < or >, which say how its rows are censored, and the model "
        f"has `{censoring}` censoring too. Leave `censoring` out, or write those cells as plain numbers."
    )


def _opened(cells: Censored, lower: Array, upper: Array | None, unit: float | None) -> tuple[Array, Array]:
    """The ends, with those of the marked rows opened. With a unit, a limit falls between two rounded values."""
    limits = cells.values
    if unit:
        steps = np.round(limits / unit, _GRID_DIGITS)
        limits = unit * np.where(cells.marked("<", ">="), np.ceil(steps) - 0.5, np.floor(steps) + 0.5).clip(0)
    sides = [cells.marked("<", "<="), cells.marked(">", ">=")]
    return np.select(sides, [0, limits], lower), np.select(sides, [limits, np.inf], lower if upper is None else upper)


def _amounts(table: Table, column: str | None) -> Array | None:
    if column is None:
        return None
    _refuse((values := table.numbers(column)) < 0, table, "invalid_value", f"{quoted(column)} is negative in {{rows}}.")
    return values[None]


def _limit(table: Table, column: str | None, open_end: float) -> Array:
    if column is None:
        return np.full(len(table), float(open_end))
    values = table.numbers(column)
    _refuse(values < 0, table, "invalid_interval", f"The limit {quoted(column)} is negative in {{rows}}.")
    return np.where(np.isnan(values), open_end, values)


def events_of(censoring: OneSidedCensoring, table: Table) -> Mask:
    if isinstance(censoring.event_value, list):
        each = [events_of(censoring.model_copy(update={"event_value": own}), table) for own in censoring.event_value]
        return np.asarray(np.any(each, axis=0))
    column = table[censoring.event]
    if censoring.event_value is None and isinstance(column, np.ndarray) and ((column == 0) | (column == 1)).all():
        return np.equal(column, 1)
    found, name = as_categorical(column), quoted(censoring.event)
    present = [found.levels[code] for code in np.flatnonzero(np.bincount(found.codes))]
    if censoring.event_value is None and not are_truths(present):
        raise Refusal(
            "ambiguous_event",
            f"The event column {name} holds {listing(present)}, not 0 and 1 or true and false. "
            "Set `event_value` to the value that marks an exact row.",
        )
    if censoring.event_value is None or (isinstance(censoring.event_value, bool) and are_truths(present)):
        is_event = censoring.event_value is not False
        return np.array([SPELLINGS_OF_TRUTH.get(level.lower()) == is_event for level in found.levels])[found.codes]
    wanted = matching_level(censoring.event_value, present)
    return np.equal(found.codes, -1 if wanted is None else found.levels.index(wanted))


def _refuse(wrong: Mask, table: Table, code: str, message: str) -> None:
    if wrong.any():
        raise Refusal(code, in_rows(table.rows[wrong]).join(message.rsplit("{rows}", 1)))
