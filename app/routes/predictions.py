"""What a fit says about new rows."""

from collections.abc import Callable, Coroutine
from math import inf
from typing import Annotated, Any

import pyarrow as pa
from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError

from app.storage.chunks import page_of
from app.web import examples
from app.web.common import AS_FILES, Call, Caller, Offset, RowLimit, answer
from app.web.predictions import NewRows, PredictBody, Predictions, PredictRequest, predictions, stored_model
from app.web.result_tables import result_table
from models.core.records import Number, Record
from models.core.table import require_inputs
from models.inference.results import Coefficient
from models.likelihood.formulas import outcome_columns
from models.prediction.effects import Effects, EffectsSpec
from models.prediction.relativities import Relativity, relativities
from models.prediction.score import Score, score, scoring_formulas
from models.prediction.totals import Total, TotalSpec, total, total_columns

router = APIRouter(prefix="/v1/fits", tags=["Predictions"])


class QuickRoute(APIRoute):
    """Hands a well-formed prediction straight to its endpoint: FastAPI's way there takes longer than the work.

    Anything else goes the usual way, and so gets the usual errors.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        usual = super().get_route_handler()

        async def handle(http: Request) -> Response:
            if http.scope["query_string"] or (b"content-type", b"application/json") not in http.scope["headers"]:
                return await usual(http)
            try:
                request = PredictRequest.model_validate_json(await http.body())
            except ValidationError:
                return await usual(http)
            response: Response = await self.endpoint(http, request=request, **http.path_params)
            return response

        return handle


async def predict_from_fit(
    http: Request, id: str, request: PredictBody, offset: Offset = 0, limit: RowLimit = None
) -> Response:
    """Medians, means, quantiles, probabilities and more, each with its interval.

    A stored dataset's rows are paged as JSON, and come whole as CSV or Parquet.
    """
    return await predictions(Caller(http), id, request, offset, limit)


router.add_api_route(
    "/{id}/predict",
    predict_from_fit,
    methods=["POST"],
    response_model=Predictions,
    responses=AS_FILES,
    route_class_override=QuickRoute,
)


@router.post("/{id}/score", response_model=Score)
async def score_fit(
    call: Call, id: str, request: Annotated[NewRows, examples.body(rows={"rows": examples.SCORED_ROWS})]
) -> Response:
    """The log score, CRPS, coverage and errors on rows whose responses are known."""
    call.needs_delegate(request.work)
    stored, names = await stored_model(call, id), request.column_names(call)
    require_inputs([*outcome_columns(stored.model.spec), *stored.model.inputs], names)
    formulas = scoring_formulas(stored.model, names)
    return answer(score(stored.model, formulas, request.table(call, stored.column_types, formulas.columns)))


class TotalRequest(NewRows, TotalSpec):
    """The rows to add up."""


@router.post("/{id}/total", response_model=Total)
async def predict_total(
    call: Call, id: str, request: Annotated[TotalRequest, examples.body(rows={"rows": examples.NEW_ROWS})]
) -> Response:
    """The sum of the rows' responses, or how many of them fail, with an interval for what it will turn out to be."""
    call.needs_delegate()
    stored = await stored_model(call, id)
    table = request.table(call, stored.column_types, total_columns(stored.model, request, request.column_names(call)))
    return answer(total(stored.model, table, request, call.loader.neighbourhood(id)))


class Relativities(Record):
    items: list[Relativity]


@router.get("/{id}/relativities", response_model=Relativities, responses=AS_FILES)
def get_relativities(call: Call, id: str) -> Response:
    """A rating table: the base, and a factor for every level, with the references at 1."""
    call.needs_delegate(rows=0)
    coefficients = [Coefficient(**each) for each in call.loader.outline(id)[1]["coefficients"]]
    found = Relativities(items=relativities(call.loader.stored_model(id).model, coefficients))
    return call.table(result_table(found.model_dump())) if call.table_format else answer(found)


class LevelColumns(Record):
    parameter: list[str]
    group: list[str]
    level: list[str]
    term: list[str]
    estimate: list[Number]
    se: list[Number]
    lower: list[Number]
    upper: list[Number]


class LevelPage(Record):
    total: int
    columns: LevelColumns


@router.get("/{id}/random-effects", response_model=LevelPage, responses=AS_FILES)
def get_random_effects(call: Call, id: str, offset: Offset = 0, limit: RowLimit = None) -> Response:
    """Each level's effect with its interval, on the link of its parameter."""
    call.needs_delegate()
    table = pa.table(call.loader.stored_model(id).model.level_table())
    rows = page_of(len(table), offset, call.row_limit(limit))
    return call.table(table.slice(rows.start, len(rows)), total=len(table))


@router.post("/{id}/effects", response_model=Effects, responses=AS_FILES)
def get_effects(
    call: Call,
    id: str,
    spec: Annotated[
        EffectsSpec | None,
        examples.body(
            all={"along": {"column": "income"}, "contrasts": [{"column": "income", "from": 600, "to": 1200}]}
        ),
    ] = None,
) -> Response:
    """Each term as a ratio, and on request a curve and contrasts averaged over the fit's rows.

    As a file, it is the ratios.
    """
    call.needs_delegate(inf if spec and (spec.along or spec.contrasts) else 0)
    found = call.loader.effects(id, spec or EffectsSpec())
    return call.table(result_table(found.model_dump())) if call.table_format else answer(found)
