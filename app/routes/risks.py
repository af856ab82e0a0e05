"""Several fits at once, one for each cause of failure."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from app.web import examples
from app.web.common import AS_FILES, Call, Offset, RowLimit
from app.web.predictions import Predictions, RowsToPredict, Several, answer_with, stored_model
from models.prediction.competing import Cause, Risk, check_causes, competing_risks
from models.prediction.quantities import Point
from models.prediction.rows import needed_columns

router = APIRouter(prefix="/v1", tags=["Predictions"])


class CompetingRisksRequest(RowsToPredict):
    fits: Annotated[dict[str, str], Field(min_length=2, max_length=20)]
    """The id of each cause's fit, in which the other causes are censored."""
    at: Point | Several[Point]
    given: Point | None = None
    remaining: bool = False

    def each_risk(self) -> list[Risk]:
        return [
            Risk(
                kind="survival" if cause is None else "incidence",
                cause=cause,
                at=at,
                given=self.given,
                remaining=self.remaining,
            )
            for cause in (*self.fits, None)
            for at in (self.at if isinstance(self.at, list) else [self.at])
        ]


_EXAMPLE = examples.body(
    two={"fits": {"wear": "the id of a fit", "shock": "the id of another"}, "rows": [{}], "at": 2000}
)


@router.post("/competing-risks", response_model=Predictions, responses=AS_FILES)
async def predict_competing_risks(
    call: Call, request: Annotated[CompetingRisksRequest, _EXAMPLE], offset: Offset = 0, limit: RowLimit = None
) -> Response:
    """The chance of failing from each cause by `at`, and of surviving them all. They add up to 1."""
    call.needs_delegate(request.work)
    risks, causes = request.each_risk(), {}
    for name, fit_id in request.fits.items():
        stored = await stored_model(call, fit_id)
        needed = needed_columns(stored.model, [risk.of_one_cause for risk in risks], request.column_names(call))
        table = request.table(call, stored.column_types, needed)
        page = request.page(call, table, len(risks), offset, limit)
        causes[name] = Cause(stored.model, page, call.loader.neighbourhood(fit_id))
    dataset_ids = {name: call.loader.job(fit_id)["dataset_id"] for name, fit_id in request.fits.items()}
    check_causes({name: own.model for name, own in causes.items()}, dataset_ids)
    return answer_with(call, request, page, len(table), risks, competing_risks(causes, risks, request))
