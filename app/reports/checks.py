"""A fit's diagnostics, as verdicts in plain words."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from models.inference.serial import may_be_a_series
from models.likelihood.problem import Problem

Result = Mapping[str, Any]


class Check(NamedTuple):
    verdict: Literal["pass", "look", "skipped"]
    title: str
    words: str


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def checks(fit: Result, problem: Problem, results: Mapping[str, Result], skipped: Mapping[str, str]) -> Iterator[Check]:
    """`results` are by kind of analysis, and `skipped` says why any other was not made."""
    if fit["outcome"] == "converged":
        yield Check("pass", "Convergence", "The fit converged.")
    else:
        yield Check("look", "Convergence", next(note["message"] for note in fit["notes"] if note["code"] == "boundary"))
    yield (
        _distribution(fit["n"], results)
        if "goodness_of_fit" in results and "envelope" in results
        else Check("skipped", "Distribution", skipped.get("goodness_of_fit") or skipped["envelope"])
    )
    yield _independence(problem, results["residuals"]["summary"]["ljung_box"])
    if "influence" not in results:
        yield Check("skipped", "Influential rows", skipped["influence"])
    elif rows := results["influence"]["worth_a_look"]:
        yield Check(
            "look",
            "Influential rows",
            f"Leaving out row {rows[0]} moves the estimates most. The rows that deserve a look are listed below.",
        )
    else:
        yield Check("pass", "Influential rows", "No single row moves the estimates much.")


def _distribution(n: int, results: Mapping[str, Result]) -> Check:
    anderson, envelope = results["goodness_of_fit"]["a_star"]["p_value"], results["envelope"]["p_value"]
    evidence = f"(A* test {p_text(anderson)}; envelope test {p_text(envelope)})"
    if min(anderson, envelope) > 0.025:  # Two tests share the usual 5%.
        return Check("pass", "Distribution", f"The residuals look as this family says they should {evidence}.")
    large = " With this many rows even a slight departure shows, so judge its size on the Q-Q plot." * (n > 2000)
    return Check(
        "look",
        "Distribution",
        f"The residuals do not look as this family says they should {evidence}. Compare other "
        f"families, or add terms.{large}",
    )


def _independence(problem: Problem, test: Result) -> Check:
    if problem.allows_for_series or problem.clusters is not None:
        dependence = "serial correlation" if problem.clusters is None else "correlation within clusters"
        return Check("pass", "Independence", f"The intervals allow for {dependence}.")
    if not may_be_a_series(problem):
        return Check("skipped", "Independence", "The rows are counted or sorted, so their order says nothing.")
    if test["p_value"] is None:
        return Check("skipped", "Independence", "There are too few rows to test it.")
    if test["p_value"] >= 0.01:
        return Check(
            "pass", "Independence", f"Neighbouring rows show no clear correlation ({p_text(test['p_value'])})."
        )
    words = f"Neighbouring rows are correlated (lag 1: {test['lag_1']:.2f}; {p_text(test['p_value'])})."
    return Check(
        "look",
        "Independence",
        f"{words} If the rows are a series in time, the intervals need the hac covariance. If "
        "they are only sorted, this means nothing.",
    )
