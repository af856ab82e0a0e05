"""What can be refused from a specification and the kinds of a table's columns, with no row read."""

from collections.abc import Mapping

from models.formula.resolve import Formulas
from models.records import Refusal, quoted


def check_columns(formulas: Formulas, n_rows: int, text_columns: Mapping[str, str | None]) -> None:
    """`text_columns` gives, for each column of text, any doubt about it."""
    spec = formulas.spec
    numeric = [
        formulas.response,
        formulas.divisor,
        *spec.bound_columns,
        spec.weights and spec.weights.column,
    ]
    for name in (name for name in text_columns if name in numeric):
        raise Refusal(
            "not_numeric",
            f"The column {quoted(name)} must hold numbers. {text_columns[name] or 'It holds text.'}",
        )
    least = sum(side.intercept + len(side.terms) for side in formulas.sides)
    if n_rows <= least and not (spec.weights and spec.weights.kind == "frequency"):
        raise too_few_rows(n_rows, least)
    if spec.covariance and spec.covariance.type == "expected" and spec.censoring:
        raise Refusal(
            "not_applicable",
            "The expected information of censored rows depends on how they came to be censored. "
            "Use the `observed` covariance.",
        )


def too_few_rows(count: int, coefficients: int, n_dropped: int = 0) -> Refusal:
    after = f" after {n_dropped} with missing values were dropped" if n_dropped else ""
    need = f"A model with {coefficients} coefficients needs at least {coefficients + 1}. " * (
        coefficients > 1
    )
    return Refusal(
        "too_few_rows",
        f"Too few rows: {count} can be used{after}. {need}Add rows, or take terms out of the formula.",
    )
