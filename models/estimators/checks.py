"""What can be refused from a specification and the kinds of a table's columns, with no row read."""

from collections.abc import Mapping

from models.core.records import Refusal, listing, not_applicable, quoted
from models.core.specification import MarkedCensoring, Rounding
from models.distributions.catalogue import FAMILIES
from models.distributions.evaluation import linked
from models.estimators.catalogue import procedure_of
from models.likelihood.formulas import Formulas
from models.likelihood.problem import spare_rows, too_few_rows


def check_columns(formulas: Formulas, n_rows: int, text_columns: Mapping[str, str | None]) -> None:
    """`text_columns` gives, for each column of text, any doubt about it."""
    spec = formulas.spec
    numeric = [
        formulas.response,
        formulas.divisor,
        *spec.bound_columns,
        spec.background_hazard,
        spec.window_column,
        spec.weights and spec.weights.column,
    ]
    for name in (name for name in text_columns if name in numeric):
        raise Refusal(
            "not_numeric", f"The column {quoted(name)} must hold numbers. {text_columns[name] or 'It holds text.'}"
        )
    least = sum(side.intercept + len(side.terms) * (not spec.penalty) for side in formulas.sides)
    if n_rows < least - bool(formulas.family.main) + spare_rows(formulas.family) * (
        least > 1 or not spec.censoring
    ) and not (spec.weights and spec.weights.kind == "frequency"):
        raise too_few_rows(n_rows, least)
    check_options(formulas)


def check_options(formulas: Formulas) -> None:
    spec, family = formulas.spec, formulas.family
    if spec.covariance and spec.covariance.type == "expected" and spec.censoring:
        raise not_applicable(
            "The expected information of censored rows depends on how they came to be censored. "
            "Use the `observed` covariance."
        )
    if spec.precision_column and not family.precision_power:
        names = listing(name for name, own in FAMILIES.items() if own.precision_power)
        raise not_applicable(
            f"An average of {quoted(family.name)} values has no law here, so it takes no `precision` weights. "
            f"These do: {names}. For a count, divide the response by its exposure."
        )
    if (
        family.is_count
        and isinstance(spec.censoring, Rounding | MarkedCensoring)
        and spec.censoring.unit not in (None, 1)
    ):
        raise not_applicable(f"The only `rounded` unit of the count family {quoted(family.name)} is 1.")
    for name, value in spec.fixed.items():
        linked(family, name, value)
    used = (
        spec.lifetime_options
        + ["royston_parmar"] * bool(family.knots)
        + ["extended_gompertz"] * bool(family.base.log_never)
    )
    if (
        used
        and not spec.estimator.maximises_likelihood
        and not (used == ["threshold"] and spec.estimator.is_bootstrapped)
    ):
        raise not_applicable(f"The `{spec.estimator.method}` estimator does not take `{used[0]}`. Use `mle`.")
    if used and (spec.covariance_type == "expected" or spec.penalty):
        raise not_applicable(f"`{used[0]}` takes no {'`penalty`' if spec.penalty else '`expected` covariance'}.")
    if spec.background_hazard and not (spec.censoring is None or spec.censoring.type == "right"):
        raise not_applicable(
            f"`background_hazard` needs exact or right-censored rows, and not `{spec.censoring.type}` ones."
        )
    if spec.background_hazard and spec.truncation and spec.truncation.upper:
        raise not_applicable("`background_hazard` takes `truncation` from below alone.")
    if spec.cure is not None and (spec.censoring is None or spec.censoring.type in ("left", "rounded")):
        raise not_applicable("A `cure` shows only in rows that have not failed. Say in `censoring` which they are.")
    if formulas.shrunk_by and not spec.estimator.maximises_likelihood:
        raise not_applicable(f"The `{spec.estimator.method}` estimator does not take {formulas.shrunk_by}. Use `mle`.")
    if formulas.shrunk_by and spec.covariance_type == "expected":
        raise not_applicable(f"A fit with {formulas.shrunk_by} has no `expected` covariance. Use `observed`.")
    procedure_of(formulas).check(formulas)
