"""What a fit says about new rows."""

from collections.abc import Callable, Coroutine, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
import pyarrow as pa
from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import Field, ValidationError
from starlette.concurrency import run_in_threadpool

from app.files.json_tables import JsonTable
from app.files.limits import check_size
from app.problems import too_large
from app.routes import examples
from app.routes.common import AS_FILES, Call, Caller, Offset, RowLimit, answer
from app.storage import datasets, fits
from app.storage.chunks import page_of
from app.storage.fits import StoredModel
from models.core.records import Note, Number, Record
from models.core.table import Table
from models.prediction.effects import Effects, EffectsSpec
from models.prediction.predict import is_instant, predict
from models.prediction.quantities import FromColumn, NewObservation, Point, Quantity, Summary
from models.prediction.rows import needed_columns
from models.prediction.score import Score, score, scoring_formulas

router = APIRouter(prefix="/v1/fits", tags=["Predictions"])

_ENDS = ("estimate", "lower", "upper")
_DEFAULT: list[Quantity] = [Summary(kind="median"), NewObservation(kind="interval")]


class NewRows(JsonTable):
    """Send `rows`, `columns` or `dataset_id`."""

    sources: ClassVar[tuple[str, ...]] = ("rows", "columns", "dataset_id")
    dataset_id: str | None = None

    def column_names(self, call: Caller) -> list[str]:
        if self.dataset_id is None:
            return self.names
        with call.workspace.begin() as scope:
            return list(datasets.get(scope, self.dataset_id).types)

    def table(self, call: Caller, stored: StoredModel, names: Sequence[str]) -> Table:
        if self.dataset_id is None:
            check_size(self.count, len(names), call.node.settings)
            return self.read_as(names, stored.column_types)
        with call.workspace.begin() as scope:
            return datasets.load_like(scope, datasets.get(scope, self.dataset_id), names, stored.column_types)


class PredictRequest(NewRows):
    quantities: Annotated[list[Quantity], Field(min_length=1, max_length=200)] | None = None
    """By default the median, and the interval for a new observation."""


class Prediction(Record):
    """One quantity as it was asked for, with a value and an interval for each row."""

    kind: str
    p: float | None = None
    at: Point | None = None
    given: Point | None = None
    remaining: bool | None = None
    level: float | None = None
    estimate: list[Number]
    lower: list[Number]
    upper: list[Number]


class Predictions(Record):
    n: int
    """The rows in this answer."""
    total: int
    """The rows that were sent, or that the dataset has."""
    predictions: list[Prediction]
    notes: list[Note]


PredictBody = Annotated[
    PredictRequest,
    examples.body(
        default={"rows": examples.NEW_ROWS},
        quantities={
            "rows": examples.NEW_ROWS,
            "quantities": [{"kind": "mean"}, {"kind": "quantile", "p": 0.9}, {"kind": "survival", "at": 500}],
        },
    ),
]


async def stored_model(call: Caller, fit_id: str) -> StoredModel:
    stored: StoredModel = await call.request.app.state.models.get(call.workspace, fit_id)
    return stored


async def predictions(call: Caller, fit_id: str, request: PredictRequest, offset: int, limit: int | None) -> Response:
    stored, quantities = await stored_model(call, fit_id), request.quantities or _DEFAULT

    def respond() -> Response:
        table = request.table(call, stored, needed_columns(stored.model, quantities))
        rows = page_of(len(table), offset, limit if request.dataset_id is None else call.row_limit(limit))
        page = table if len(rows) == len(table) else table.take(slice(rows.start, rows.stop))
        if len(page) * 3 * len(quantities) > (limit_on_cells := call.node.settings.max_cells):
            raise too_large("cells in a table", limit_on_cells, "max_cells")
        found = predict(stored.model, page, quantities)
        if call.table_format:
            return call.table(_as_table(page, quantities, found.values))
        entries = [
            quantity.model_dump(exclude_defaults=True) | dict(zip(_ENDS, values, strict=True))
            for quantity, values in zip(quantities, found.values, strict=True)
        ]
        return answer({"n": len(page), "total": len(table), "predictions": entries, "notes": found.notes})

    # Handing over to a thread would take longer than a few simple rows do.
    if request.dataset_id is None and is_instant(stored.model, request.count, quantities):
        return respond()
    return await run_in_threadpool(respond)


def _as_table(page: Table, quantities: Sequence[Quantity], values: Any) -> pa.Table:
    columns: dict[str, Any] = {"row": page.rows}
    for quantity, (estimate, lower, upper) in zip(
        quantities, np.where(np.isfinite(values), values, np.nan), strict=True
    ):
        name = column_name(quantity)
        columns |= {name: estimate, f"{name}_lower": lower, f"{name}_upper": upper}
    return pa.table(columns)


def column_name(quantity: Quantity) -> str:
    """Such as `quantile_0.9` or `survival_at_5_given_age`."""
    words: list[str] = [quantity.kind]
    for field, value in quantity:
        if field != "kind" and value is not None and value is not False:
            words += [] if field in ("p", "level") else [field]
            words += [] if value is True else [value.column if isinstance(value, FromColumn) else f"{value:.12g}"]
    return "_".join(words)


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
    stored = await stored_model(call, id)

    def respond() -> Response:
        formulas = scoring_formulas(stored.model, request.column_names(call))
        return answer(score(stored.model, formulas, request.table(call, stored, formulas.columns)))

    return await run_in_threadpool(respond)


@router.post("/{id}/effects", response_model=Effects)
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
    """Each term as a ratio, and on request a curve and contrasts averaged over the fit's rows."""
    with call.workspace.begin() as scope:
        return answer(fits.effects(scope, id, spec or EffectsSpec()))
