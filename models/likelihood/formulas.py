"""A fit's formulas, checked against the names of a table's columns before any row is read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

from models.core.records import Refusal, listing, not_applicable, quoted
from models.core.specification import (
    FitSpec,
    IntervalCensoring,
    Limits,
    MarkedCensoring,
    ModelOptions,
    OneSidedCensoring,
)
from models.core.table import require_columns
from models.distributions.catalogue import family_of
from models.distributions.family import Family
from models.formula.syntax import Call, Constant, Expression, Name, broken, columns_in, label, parse, with_pi
from models.formula.terms import RightSide, expand, offsets_in
from models.likelihood.observations import censored_twice

Options = TypeVar("Options", bound=ModelOptions)


@dataclass(frozen=True)
class Formulas:
    spec: FitSpec
    family: Family
    left: Expression
    response: str
    divisor: str | float
    sides: tuple[RightSide, ...]
    """One for each of the family's parameters."""
    groups: tuple[tuple[str, ...], ...] = ()
    """Those that folds keep whole: its own random effects', or in a comparison every candidate's."""

    @property
    def scale_side(self) -> RightSide:
        return self.family.scale_of(self.sides)

    @property
    def main_side(self) -> RightSide:
        """The formula's own."""
        return self.sides[self.family.main]

    @property
    def has_smooths(self) -> bool:
        return any(side.has_smooths for side in self.sides)

    @property
    def has_random(self) -> bool:
        return any(side.random for side in self.sides)

    @property
    def shrunk_by(self) -> str | None:
        """For a message: what keeps the fit from the plain maximum, if anything does."""
        kinds = {"random effects": self.has_random, "smooth terms": self.has_smooths, "a `penalty`": self.spec.penalty}
        return next((words for words, has in kinds.items() if has), None)

    @property
    def required(self) -> list[str]:
        """The columns in which a missing value drops the row."""
        names = [] if isinstance(self.spec.censoring, IntervalCensoring) else [self.response]
        names += [self.divisor] if isinstance(self.divisor, str) else []
        names += [name for side in self.sides for name in side.columns]
        return list(dict.fromkeys([*names, *self.spec.role_columns, *self.spec.complete_in]))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([self.response, *self.required, *self.spec.bound_columns]))


def read_formulas(spec: FitSpec, names: Sequence[str], limits: Limits) -> Formulas:
    family = family_of(spec)
    left, right = _sides(spec)
    response, divisor = _response(left)
    for shape in (*spec.shape_formulas, *spec.fixed):
        if shape not in (own := family.base.shape_names):
            has = f"Its shapes are {listing(own)}" if own else "It has none"
            raise Refusal("unknown_parameter", f"{quoted(family.name)} has no shape {quoted(shape)}. {has}.")
    if both := set(spec.shape_formulas) & set(spec.fixed):
        raise not_applicable(f"The shape {quoted(min(both))} is `fixed`, so it cannot have a formula too.")
    texts = {"zero": spec.zero, "cure": spec.cure} | spec.shape_formulas | dict.fromkeys(spec.fixed, "~ 0")
    nodes = [right if k == family.main else _shape_side(texts.get(name)) for k, name in enumerate(family.parameters)]
    nodes = nodes if "pi" in names else list(map(with_pi, nodes))
    taken = {*columns_in(left), *spec.role_columns, *spec.bound_columns}
    taken |= {name for node in nodes for offset in offsets_in(node) for name in columns_in(offset)}
    dot = [name for name in names if name not in taken]
    sides = tuple(expand(node, dot, limits.max_coefficients) for node in nodes)
    formulas = Formulas(
        spec, family, left, response, divisor, sides, tuple(term.group for side in sides for term in side.random)
    )
    mentioned = [name for side in sides for node in side.variables for name in columns_in(node)]
    require_columns([*formulas.columns, *mentioned], dict.fromkeys(names))
    if any(response in side.columns for side in sides):
        raise broken(f"The response {quoted(response)} is on the right side too. Take it out there.")
    if family.main and not formulas.main_side.intercept:
        raise broken("Under this `form` the intercept is the baseline's scale. Keep it in the formula.")
    if not (formulas.scale_side.intercept or formulas.scale_side.terms):
        raise broken("The formula has no coefficient for the scale. Keep the intercept, or add a term.")
    return formulas


def with_marks(spec: Options, censored_columns: Collection[str]) -> Options:
    """With `marked` censoring if the response has cells such as <0.5, so that what minds censoring knows of it."""
    if not censored_columns or (response := response_of(spec)[0]) not in censored_columns:
        return spec
    if isinstance(spec.censoring, OneSidedCensoring | IntervalCensoring):
        raise censored_twice(response, spec.censoring.type)
    unit = spec.censoring.unit if spec.censoring else None
    return spec.model_copy(update={"censoring": MarkedCensoring(type="marked", unit=unit)})


def require_own_values(formulas: Formulas, merged_columns: Collection[str]) -> None:
    spec = formulas.spec
    upper = spec.censoring.upper if isinstance(spec.censoring, IntervalCensoring) else None
    for name in (formulas.response, upper, spec.weights.column if spec.weights else None):
        if name is not None and name in merged_columns:
            raise Refusal(
                "merged_cells",
                f"The column {quoted(name)} has merged cells. As a response or a weight, one value would count "
                "several times. Give each row its own value, or keep one row for each value.",
            )


def response_of(spec: ModelOptions) -> tuple[str, str | float]:
    """Its column, and what that is divided by."""
    return _response(_sides(spec)[0])


def outcome_columns(spec: ModelOptions) -> list[str]:
    """The columns that say what each row's response was."""
    match spec.censoring:
        case IntervalCensoring(upper=column) | OneSidedCensoring(event=column):
            return [*columns_in(_sides(spec)[0]), column, *filter(None, [spec.background_hazard, spec.window_column])]
    return list(columns_in(_sides(spec)[0]))


def _sides(spec: ModelOptions) -> tuple[Expression, Expression]:
    left, right = parse(spec.formula)
    if left is None:
        raise broken("The formula needs a response before the '~'.")
    return left, right


def _response(left: Expression) -> tuple[str, str | float]:
    match left:
        case Name(name):
            return name, 1.0
        case Call("(" | "I", (inside,)):
            return _response(inside)
        case Call("/", (Name(name), Name(divisor))):
            return name, divisor
        case Call("/", (Name(name), Constant(float(constant)))) if constant > 0:
            return name, constant
        case Call("log" | "log10" | "log2" | "log1p", (inside, *_)):
            raise broken(
                f"Write {quoted(label(inside))} in place of {quoted(label(left))}. The model has a log "
                "link already: the right side gives the log of the response's scale."
            )
        case Call("Surv"):
            raise broken("Put the time column alone on the left, and name the event column in `censoring`.")
    raise broken(
        f"The left side is {quoted(label(left))}. It must be one column, or one column divided by "
        "another or by a positive number. Put a name with spaces or symbols in backticks."
    )


def _shape_side(text: str | None) -> Expression:
    if text is None:
        return Constant(1.0)
    left, right = parse(text if "~" in text else f"~{text}")
    if left is not None:
        raise broken(f"A shape's formula has no left side: {quoted(text)} should start with '~'.")
    return right


OTHER_COLUMNS = "\0"
"""What a dot stands for where the table is not at hand. No column has this name."""


def own_formulas(spec: FitSpec) -> Formulas:
    """Those of a fit that was accepted, for asking what kinds of term it has when its table is not at hand."""
    texts = [spec.formula, *spec.shape_formulas.values(), spec.zero or "1", spec.cure or "1"]
    nodes = [node for text in texts for node in parse(text if "~" in text else f"~{text}") if node]
    names = [name for node in nodes for name in columns_in(node)]
    return read_formulas(
        spec,
        [*names, *spec.role_columns, *spec.bound_columns, *spec.complete_in, OTHER_COLUMNS],
        Limits(max_coefficients=10**6),
    )
