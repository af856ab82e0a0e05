"""Whether to trust a fit."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from app.kinds.examining import AnalysisKind, LikelihoodRatioKind, LikelihoodRatioRequest
from app.problems import not_found
from app.storage import jobs
from app.storage.jobs import JobFilters
from app.web import examples
from app.web.common import AS_FILES, Call, IdempotencyKey, Limit, Offset, RowLimit, Wait, answer
from app.web.job_schemas import Job, JobList, job_responses
from app.web.submission import computed, finished, shown, submit
from models.diagnostics.catalogue import AnalysisResult, AnalysisSpec
from models.diagnostics.likelihood_ratio import LikelihoodRatio

router = APIRouter(prefix="/v1/fits/{id}", tags=["Diagnostics"])


class AnalysisJob(Job[dict[str, Any], AnalysisResult]):
    """The result's `kind` is that of the request."""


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
    """Queue an analysis: influence, envelope, goodness of fit, profile, bootstrap, sensitivity or proportionality."""
    return await submit(call, AnalysisKind(analysis, call.loader, id), wait, idempotency_key)


@router.get("/analyses", response_model=JobList)
def list_analyses(call: Call, id: str, offset: Offset = 0, limit: Limit = 100) -> Response:
    """The fit's analyses, newest first, without their results."""
    with call.workspace.begin() as scope:
        jobs.get(scope, id, "fit")
        return answer(jobs.page(scope, JobFilters(kind="analysis", offset=offset, limit=limit), id))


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
    test = LikelihoodRatioKind(LikelihoodRatioRequest(against=against), call.loader, id)
    return answer(await computed(call, test))
