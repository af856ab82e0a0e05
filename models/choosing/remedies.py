"""For a check that a fit has failed, a rival that passes it. Rivals are fitted by maximum likelihood."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from models.core.methods import MaximumLikelihood
from models.core.progress import unreported
from models.core.records import Refusal
from models.core.specification import FitSpec, Limits
from models.diagnostics.goodness_of_fit import GoodnessOfFit, GoodnessOfFitResult
from models.diagnostics.patterns import CHECK_LEVEL, Pattern, totals
from models.distributions.counts import COUNTS
from models.estimators.fit import fit
from models.formula.syntax import Name, columns_in, label
from models.inference.fitted import Fitted
from models.likelihood.formulas import read_formulas
from models.likelihood.problem import prepare

FAMILIES_TRIED = (
    *("weibull", "gamma", "lognormal", "loglogistic", "inverse_weibull", "inverse_gamma"),
    *("generalized_gamma", "burr"),
)
_MOST_CHANGES = 3
_REPLICATES = 79
"""Enough for a p-value to fall below the checks' level."""

Change = dict[str, Any]
"""Fields of a fit's request."""


def mended(
    fitted: Fitted, find: Callable[[Fitted], Pattern | None], changes: Callable[[Fitted, str | None], Iterable[Change]]
) -> FitSpec | None:
    """Take the best change for the clearest pattern, until none is left."""
    for _ in range(_MOST_CHANGES + 1):
        if not (pattern := find(fitted)) or not pattern.is_clear:
            return fitted.problem.spec
        if not (rivals := _ranked(fitted, changes(fitted, pattern.column))):
            break
        fitted = next((each for each in rivals if not (own := find(each)) or not own.is_clear), rivals[0])
    return None


def level_changes(fitted: Fitted, column: str | None) -> Iterator[Change]:
    formulas = fitted.problem.formulas
    side, left = formulas.main_side, label(formulas.left, backticks=True)
    if column is None:
        mains = [side.term_label(term, backticks=True) for term in side.terms if len(term) == 1]
        pairs = [f"{one}:{other}" for k, one in enumerate(mains[:6]) for other in mains[:k]]
        yield from ({"formula": f"{left} ~ {side.text(side.terms)} + {pair}"} for pair in pairs)
        return
    name = label(Name(column), backticks=True)
    for term in (name, f"log({name})", f"I({name}^2)"):
        yield {"formula": f"{left} ~ {side.text(side.terms)} + {term}"}
    others = [term for term in side.terms if {name for k in term for name in columns_in(side.variables[k])} != {column}]
    for term in (f"log({name})", f"ns({name}, 5)"):
        yield {"formula": f"{left} ~ {side.text(others)} + {term}".replace(" ~ 1 + ", " ~ ")}


def spread_changes(fitted: Fitted, column: str | None) -> Iterator[Change]:
    family, spec, side = fitted.problem.family, fitted.problem.spec, fitted.problem.formulas.main_side
    terms = [
        side.term_label(term, backticks=True)
        for term in side.terms
        if len(term) == 1 and (column is None or column in columns_in(side.variables[min(term)]))
    ]
    name = label(Name(column or ""), backticks=True)
    for added in [" + ".join(terms) or name, *[f"ns({name}, 3)"] * bool(column)]:
        for shape in (name for name in family.base.shape_names if name not in spec.fixed):
            before = spec.shape_formulas.get(shape, "").strip().removeprefix("~").strip()
            yield {"shape_formulas": spec.shape_formulas | {shape: f"~ {before} + {added}" if before else f"~ {added}"}}
        if not family.base.shapes:
            yield {
                "family": "negative_binomial" if family.is_count else "weibull",
                "shape_formulas": {"shape": f"~ {added}"},
            }


def family_for_totals(fitted: Fitted) -> str | None:
    passing = (each for each in _other_families(fitted) if (own := totals(each)) and not own.is_clear)
    return next((each.model.family.name for each in passing), None)


def family_that_fits(fitted: Fitted) -> str | None:
    """The best of the others by BIC, if it is better than the fit and passes the A* test."""
    for best in _other_families(fitted)[:1]:
        with suppress(Refusal):
            result = GoodnessOfFit(kind="goodness_of_fit", replicates=_REPLICATES).run(best, unreported).result
            assert isinstance(result, GoodnessOfFitResult)
            if _bic(best) < _bic(fitted) and (result.a_star.p_value or 0) > CHECK_LEVEL:
                return best.model.family.name
    return None


def _other_families(fitted: Fitted) -> list[Fitted]:
    family, spec = fitted.problem.family, fitted.problem.spec
    names = [own.name for own in COUNTS] if family.is_count else FAMILIES_TRIED
    # Tweedie's zeros follow its mean, so its rivals' follow the same terms.
    side = replace(fitted.problem.formulas.main_side, offsets=())
    zero = spec.zero or (f"~ {side.text(side.terms)}" if family.has_atom else None)
    changes: Iterator[Change] = (
        {"family": name, "shape_formulas": {}, "fixed": {}, "zero": zero, "knots": None}
        for name in names
        if name != family.name
    )
    return _ranked(fitted, changes)


def _ranked(fitted: Fitted, changes: Iterable[Change]) -> list[Fitted]:
    """The changed models that converge, best first."""
    problem, rivals = fitted.problem, []
    for change in changes:
        spec = problem.spec.model_copy(update={"estimator": MaximumLikelihood(), "intervals": "normal"} | change)
        with suppress(Refusal):
            own = prepare(read_formulas(spec, problem.table.names, Limits()), problem.table, Limits())
            if own.plans != problem.plans or own.family is not problem.family:
                rivals.append(Fitted.of(own, fit(own).model))
    return sorted((each for each in rivals if not each.model.at_boundary), key=_bic)


def _bic(fitted: Fitted) -> float:
    return float(
        np.log(fitted.problem.n) * fitted.problem.n_parameters - 2 * fitted.problem.loglik(fitted.coefficients)
    )
