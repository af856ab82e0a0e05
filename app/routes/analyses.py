"""Whether to trust a fit."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from app.problems import not_found, too_large
from app.routes import examples
from app.routes.common import AS_FILES, Call, Caller, IdempotencyKey, Limit, Offset, RowLimit, Wait, answer
from app.routes.jobs import JobList
from app.routes.submission import Check, Job, Order, computed, finished, job_responses, shown, submit
from app.storage import fits, jobs
from app.storage.database import Scope
from models.diagnostics.analysis import Analysis
from models.diagnostics.catalogue import AnalysisResult, AnalysisSpec
from models.diagnostics.likelihood_ratio import LikelihoodRatio

router = APIRouter(prefix="/v1/fits/{id}", tags=["Diagnostics"])


class AnalysisJob(Job[dict[str, Any], AnalysisResult]):
    """The result's `kind` is that of the request."""


def check_replicates(call: Caller, replicates: int) -> None:
    if replicates > (limit := call.node.settings.max_replicates):
        raise too_large("replicates", limit, "max_replicates")


def analysis_check(call: Caller, fit_id: str, analysis: Analysis) -> Check:
    def check(scope: Scope) -> Order:
        check_replicates(call, analysis.fits)
        dataset, model = fits.dataset_of(scope, fit_id), fits.get(scope, fit_id).model
        analysis.check(model.spec)
        effort = 1 if model.family.one_peak and model.spec.estimator.method == "mle" and not model.selection else 100
        return Order(
            "analysis",
            analysis.model_dump() | {"fit_id": fit_id},
            dataset.n_rows * analysis.fits * effort * 3,
            parent_id=fit_id,
        )

    return check


@router.post("/analyses", **job_responses(AnalysisJob))
async def create_analysis(
    call: Call,
    id: str,
    analysis: Annotated[
        AnalysisSpec,
        examples.body(
            **{kind: {"kind": kind} for kind in ("influence", "envelope", "goodness_of_fit", "profile", "bootstrap")},
            sensitivity={
                "kind": "sensitivity",
                "scenarios": [{"drop": [1]}, {"replace": [1], "with_mean_of": [2, 3, 4]}],
            },
        ),
    ],
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Queue an analysis: influence, envelope, goodness of fit, profile, bootstrap or sensitivity."""
    return await submit(call, analysis_check(call, id, analysis), wait, idempotency_key)


@router.get("/analyses", response_model=JobList)
def list_analyses(call: Call, id: str, offset: Offset = 0, limit: Limit = 100) -> Response:
    """The fit's analyses, newest first, without their results."""
    with call.workspace.begin() as scope:
        jobs.get(scope, id, "fit")
        return answer(jobs.page(scope, {"parent_id": id, "kind": "analysis"}, offset, limit))


@router.get("/analyses/{analysis_id}", response_model=AnalysisJob, responses=AS_FILES)
async def get_analysis(
    call: Call, id: str, analysis_id: str, wait: Wait = 0, offset: Offset = 0, limit: RowLimit = None
) -> Response:
    """The same as the job, with its result's type."""
    job = await finished(call, analysis_id, "analysis", wait)
    if job["parent_id"] != id:
        raise not_found("analysis of this fit", analysis_id)
    return await shown(call, job, offset, limit)


@router.get("/likelihood-ratio", response_model=LikelihoodRatio)
async def get_likelihood_ratio(
    call: Call, id: str, against: Annotated[str, Query(description="The id of the smaller fit.")]
) -> Response:
    """Test the fit against a smaller one that is nested in it, on the same rows."""

    def check(scope: Scope) -> Order:
        rows = max(fits.dataset_of(scope, fit_id).n_rows for fit_id in (id, against))
        return Order("likelihood_ratio", {"against": against}, 10 * rows, parent_id=id)

    return answer(await computed(call, check))
