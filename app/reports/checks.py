"""A fit's diagnostics, as verdicts in plain words. A check that fails names a change to try."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from app.figures import p_figure
from models.choosing import remedies
from models.core.specification import FitSpec, name_of
from models.diagnostics.patterns import CHECK_LEVEL, CHECKED_ROWS, Pattern, level_pattern, spread_pattern, totals
from models.distributions.family import Family
from models.inference.fitted import Fitted
from models.inference.information import events
from models.inference.serial import may_be_a_series
from models.likelihood.problem import Problem

Result = Mapping[str, Any]

_FIT_LEVEL = 0.025
"""Two tests of the distribution share the usual 5%."""
_SERIAL_LEVEL = 0.01
FEWEST_EVENTS, _LEAST_SHARE_OF_EVENTS = 10, 0.15
"""With less, residuals are mostly random draws, and a wrong model would pass too."""
_WIDEST_GAP = 0.2
"""Between totals that pass."""
_MANY_ROWS = 2000


class Check(NamedTuple):
    verdict: Literal["pass", "look", "skipped"]
    title: str
    words: str
    rival: str = ""
    """A change with which the check passes."""
    column: str | None = None
    """Along which the residuals show why it does not."""


def _p(p: float) -> str:
    return f"p {p_figure(p)}" if p < 0.001 else f"p = {p_figure(p)}"


def checks(fit: Result, fitted: Fitted, results: Mapping[str, Result], skipped: Mapping[str, str]) -> Iterator[Check]:
    """`results` are by kind of analysis, and `skipped` says why any other was not made."""
    if fit["outcome"] == "converged":
        yield Check("pass", "Convergence", "The fit converged.")
    else:
        yield Check("look", "Convergence", next(note["message"] for note in fit["notes"] if note["code"] == "boundary"))
    sample = fitted.thinned(CHECKED_ROWS)
    of_terms = [_level(sample), _spread(sample)] if fitted.model.inputs else []
    if fitted.problem.family.main and of_terms:
        of_terms.append(_proportionality(fitted.problem.family, results, skipped))
    has_sound_terms = all(check.verdict != "look" for check in of_terms)
    of_residuals = [*of_terms, _distribution(sample, fit["n"], results, skipped, has_sound_terms)]
    count, n = events(fitted.likelihood.observations), fitted.problem.n
    is_too_censored = count < n and (count < FEWEST_EVENTS or count < _LEAST_SHARE_OF_EVENTS * n)
    for check in of_residuals:
        if check.verdict == "pass" and is_too_censored:
            yield Check(
                "skipped", check.title, f"With {count:,.0f} events in {n:,} rows, a wrong model would pass too."
            )
        else:
            yield check
    if fitted.problem.family.without_zero.name == "poisson":
        note = next((own["message"] for own in fit["notes"] if own["code"] == "overdispersed"), None)
        yield Check(
            "look" if note else "pass", "Dispersion", note or "The counts vary no more than Poisson ones would."
        )
    yield _totals(sample, n)
    yield _independence(fitted.problem, results["residuals"]["summary"]["ljung_box"])
    if count < FEWEST_EVENTS:
        yield Check("skipped", "Influential rows", f"With {count:,.0f} events, each of them moves the estimates.")
    elif "influence" in results:
        yield _influence(results["influence"], fitted.problem.family)
    else:
        yield Check("skipped", "Influential rows", _cause(skipped["influence"]))


def _cause(refusal: str) -> str:
    """Its first sentence. The rest tells a program what to ask instead."""
    return refusal.partition(". ")[0].removesuffix(".") + "."


def _along(pattern: Pattern) -> str:
    return f"{pattern.column or 'the fitted value'} ({_p(pattern.p_value)})"


def _level(sample: Fitted) -> Check:
    title, pattern = "Shape of the effects", level_pattern(sample)
    if pattern is None:
        return Check("skipped", title, "The terms, or the few rows, leave no bend to look for.")
    if not pattern.is_clear:
        return Check("pass", title, "The residuals show no clear bend along any covariate, or along the fitted value.")
    rival = remedies.mended(sample, level_pattern, remedies.level_changes)
    advice = "Add an interaction." if pattern.column is None else f"Give {pattern.column} a curve."
    return Check(
        "look",
        title,
        f"The residuals bend along {_along(pattern)}. {advice}",
        rival.formula if rival else "",
        pattern.column,
    )


def _spread(sample: Fitted) -> Check:
    title, pattern = "Spread", spread_pattern(sample)
    if pattern is None:
        return Check("skipped", title, "The terms, or the few rows, leave no change of spread to look for.")
    if not pattern.is_clear:
        return Check("pass", title, "The residuals spread alike along each covariate, and along the fitted value.")
    rival = remedies.mended(sample, spread_pattern, remedies.spread_changes)
    words = f"The residuals' spread changes with {_along(pattern)}. Give a shape its own formula."
    return Check("look", title, words, _shape_formulas(rival) if rival else "", pattern.column)


def _proportionality(family: Family, results: Mapping[str, Result], skipped: Mapping[str, str]) -> Check:
    title, ratio = "Proportionality", f"{family.parameters[family.main]} ratio"
    if "proportionality" not in results:
        return Check("skipped", title, _cause(skipped["proportionality"]))
    if not (terms := results["proportionality"]["terms"]):
        return Check("skipped", title, "No term is taken to be proportional.")
    worst = min(terms, key=lambda own: own["p_value"])
    if (p := min(worst["p_value"] * len(terms), 1)) >= CHECK_LEVEL:
        return Check("pass", title, f"No term's {ratio} clearly changes with time ({_p(p)}).")
    words = f"The {ratio} of {worst['term']} changes with time ({_p(p)})."
    return Check("look", title, f"{words} Use royston_parmar, and put that term in the shape formula of gamma1.")


def _shape_formulas(spec: FitSpec) -> str:
    return f"{name_of(spec.family)}, with " + " and ".join(
        f"{shape} {text}" for shape, text in spec.shape_formulas.items()
    )


def _distribution(
    sample: Fitted, n: int, results: Mapping[str, Result], skipped: Mapping[str, str], has_sound_terms: bool
) -> Check:
    title = "Distribution"
    tests = {"A*": results.get("goodness_of_fit"), "envelope": results.get("envelope")}
    made = {name: own for name, own in tests.items() if own is not None}
    if not made:
        return Check("skipped", title, f"{_cause(skipped['goodness_of_fit'])} Judge it on the plots.")
    p_values = {name: own.get("a_star", own)["p_value"] for name, own in made.items()}
    evidence = f"({'; '.join(f'{name} test {_p(p)}' for name, p in p_values.items())})"
    if min(p_values.values()) <= _FIT_LEVEL:
        words = f"The residuals do not look as this family says they should {evidence}."
        words += " With this many rows even a slight departure shows, so judge its size on the Q-Q plot." * (
            n > _MANY_ROWS
        )
        if not has_sound_terms:
            return Check("look", title, f"{words} That may follow from the check above, so mend that first.")
        if rival := remedies.family_that_fits(sample):
            return Check("look", title, f"{words} Change the family.", rival)
        return Check(
            "look",
            title,
            f"{words} No usual family does better and passes. The rows may mix groups that the formula lacks.",
        )
    fewest = min(own["replicates"] - own["failures"] for own in made.values())
    if 1 / (1 + fewest) > _FIT_LEVEL:
        return Check(
            "skipped", title, f"Only {fewest} simulated samples could be fitted, too few to reject {evidence}."
        )
    return Check("pass", title, f"The residuals look as this family says they should {evidence}.")


def _totals(sample: Fitted, n: int) -> Check:
    if (found := totals(sample)) is None:
        return Check("skipped", "Totals", "Rows that are right-censored or truncated have no total.")
    rows = f" of {CHECKED_ROWS:,} rows from all over the table" * (n > CHECKED_ROWS)
    words = f"The fitted means{rows} add up to {found.ratio:,.1%} of the responses"
    if not found.is_clear and abs(found.ratio - 1) > _WIDEST_GAP:
        return Check("skipped", "Totals", f"{words}, but a few rows make most of the total, so that may be chance.")
    if not found.is_clear:
        return Check("pass", "Totals", f"{words}.")
    words = f"{words} ({_p(found.p_value)})." if np.isfinite(found.ratio) else "The fit has no finite mean."
    return Check(
        "look", "Totals", f"{words} For means or totals, change the family.", remedies.family_for_totals(sample) or ""
    )


def _independence(problem: Problem, test: Result) -> Check:
    title = "Independence"
    if problem.groupings:
        return Check("pass", title, "The random effects allow for correlation within their groups.")
    if problem.allows_for_series or problem.clusters is not None:
        dependence = "serial correlation" if problem.clusters is None else "correlation within clusters"
        return Check("pass", title, f"The intervals allow for {dependence}.")
    if not may_be_a_series(problem):
        return Check("skipped", title, "The rows are counted or sorted, so their order says nothing.")
    if test["p_value"] is None:
        return Check("skipped", title, "There are too few rows to test it.")
    if test["p_value"] >= _SERIAL_LEVEL:
        return Check("pass", title, f"Neighbouring rows show no clear correlation ({_p(test['p_value'])}).")
    words = f"Neighbouring rows are correlated (lag 1: {test['lag_1']:.2f}; {_p(test['p_value'])})."
    return Check(
        "look", title, f"{words} If they are a series in time, use the hac covariance; if they come in groups, cluster."
    )


def _influence(result: Result, family: Family) -> Check:
    title, advice = "Influential rows", ", or compare the robust fit" * (not family.holds_zeros)
    if rows := result["worth_a_look"]:
        return Check(
            "look",
            title,
            f"Leaving out row {rows[0]} moves the estimates most. Check the rows below{advice}.",
        )
    return Check("pass", title, "No single row moves the estimates much.")
