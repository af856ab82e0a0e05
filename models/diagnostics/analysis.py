"""What the analyses share."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from numpy.typing import NDArray
from pydantic import Field

from models.core.methods import Method
from models.core.progress import Progress
from models.core.records import Note, Refusal, Request, not_applicable, quoted
from models.core.specification import FitSpec
from models.inference.fitted import Fitted
from models.inference.results import WithRows
from models.likelihood.formulas import own_formulas
from models.likelihood.problem import Problem

Replicates = Annotated[int, Field(ge=19, le=10_000_000)]


class Findings(WithRows):
    notes: list[Note]


class Resampled(Findings):
    replicates: int
    """How many were asked for."""
    failures: int
    """How many of them could not be fitted, and are left out."""


class Answer(NamedTuple):
    result: Findings
    table: Mapping[str, NDArray[Any]] | None = None


class Analysis(Request):
    kind: str

    def applies_to(self, estimator: Method) -> bool:
        return estimator.maximises_likelihood

    def check(self, spec: FitSpec) -> None:
        """Refuse, from the fit's specification alone, an analysis that does not apply."""
        if not self.applies_to(spec.estimator):
            instead = (
                "Its credible intervals carry its uncertainty"
                if spec.estimator.has_posterior
                else "`bootstrap` and `sensitivity` do apply"
            )
            raise not_applicable(
                f"The {self.kind} analysis rests on refits that maximise the likelihood, and this fit's estimator is "
                f"{quoted(spec.estimator.method)}. {instead}; or analyse the same model fitted by `mle`."
            )

    @property
    def fits(self) -> int:
        """About how many refits it takes."""
        return int(getattr(self, "replicates", 100))

    def run(self, fitted: Fitted, progress: Progress) -> Answer:
        raise NotImplementedError


def require_true_likelihood(spec: FitSpec, what: str) -> None:
    if spec.is_pseudo_likelihood:
        raise not_applicable(
            f"{what} needs independent rows of equal standing, and this fit has sampling weights, clusters or a "
            "`hac` covariance. Use the Wald tests and intervals of the fit itself, or a bootstrap of cases."
        )


def require_plain_maximum(spec: FitSpec, what: str) -> None:
    if cause := own_formulas(spec).shrunk_by:
        raise not_applicable(
            f"{what} takes no fit with {cause}. Use its own intervals and `term_tests`, or rank models in a comparison."
        )


def require_known_starts(spec: FitSpec) -> None:
    if spec.window_column:
        raise not_applicable(
            "Rows with a `start_window` do not show how others would have been recorded, so nothing like them can be "
            "simulated. A bootstrap of `cases`, the profile and the influence analysis do apply."
        )


def failure_notes(failures: int, replicates: int) -> list[Note]:
    """Refuses if most of them failed, because the rest are then no fair sample."""
    if 2 * failures > replicates:
        raise Refusal(
            "replicates_failed",
            f"{failures} of {replicates} replicates could not be fitted. Use a family with fewer "
            "shapes, or fewer terms.",
        )
    message = f"{failures} of {replicates} replicates could not be fitted, and are left out."
    return [Note(code="replicates_failed", message=message, count=failures)] if failures else []


def independence_notes(problem: Problem) -> list[Note]:
    message = "This takes the rows as independent, and so takes no account of clusters or serial correlation."
    return [Note(code="assumes_independence", message=message)] * (
        problem.clusters is not None or problem.allows_for_series
    )
