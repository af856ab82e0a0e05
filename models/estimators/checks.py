"""What can be refused from a specification and the kinds of a table's columns, with no row read."""

from collections.abc import Mapping

from models.core.records import Refusal, not_applicable, quoted
from models.core.specification import Bayes, Robust, TwoStage
from models.estimators.weighting import Weighting
from models.likelihood.formulas import Formulas
from models.likelihood.problem import too_few_rows


def check_columns(formulas: Formulas, n_rows: int, text_columns: Mapping[str, str | None]) -> None:
    """`text_columns` gives, for each column of text, any doubt about it."""
    spec = formulas.spec
    numeric = [formulas.response, formulas.divisor, *spec.bound_columns, spec.weights and spec.weights.column]
    for name in (name for name in text_columns if name in numeric):
        raise Refusal(
            "not_numeric", f"The column {quoted(name)} must hold numbers. {text_columns[name] or 'It holds text.'}"
        )
    least = sum(side.intercept + len(side.terms) for side in formulas.sides)
    if n_rows <= least and not (spec.weights and spec.weights.kind == "frequency"):
        raise too_few_rows(n_rows, least)
    check_options(formulas)


def check_options(formulas: Formulas) -> None:
    spec, family, estimator = formulas.spec, formulas.family, formulas.spec.estimator
    covariance = spec.covariance.type if spec.covariance else None
    if covariance == "expected" and spec.censoring:
        raise not_applicable(
            "The expected information of censored rows depends on how they came to be censored. "
            "Use the `observed` covariance."
        )
    if isinstance(estimator, Robust | TwoStage):
        Weighting.of(estimator.weight_function, estimator.tuning)
    if (
        isinstance(estimator, Bayes | TwoStage)
        and estimator.linex_a is not None
        and (estimator.loss != "linex" or not estimator.linex_a)
    ):
        raise Refusal("invalid_request", "`linex_a` goes with the `linex` loss, and cannot be 0.")
    if isinstance(estimator, TwoStage) and (family.name != "inverse_exponential" or spec.censoring or spec.truncation):
        raise not_applicable(
            "The `two_stage` estimator is defined for `inverse_exponential` with exact rows alone. "
            "For another family, or for censored or truncated rows, use `bayes`."
        )
    if isinstance(estimator, Bayes) and (spec.is_pseudo_likelihood or covariance not in (None, "observed")):
        raise not_applicable(
            "A posterior has its own covariance, and takes rows as independent and equal. Leave "
            "out `covariance` and sampling weights, or use `mle`."
        )
    if isinstance(estimator, Bayes) and estimator.prior == "flat" and (not family.one_peak or spec.truncation):
        cause = "a truncated model" if family.one_peak else quoted(family.name)
        raise Refusal(
            "improper_posterior",
            f"A `flat` prior can give an improper posterior for {cause}, whose likelihood need "
            "not vanish at the limits of its parameters. Use the `weak` prior.",
        )
