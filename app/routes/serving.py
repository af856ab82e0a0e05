"""Model names, and models as files."""

from contextlib import suppress
from typing import Annotated, Literal

import sqlalchemy as sa
from fastapi import APIRouter, Path, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from app.kinds.outcome import Outcome, store
from app.storage import fits, jobs, model_names
from app.storage.fits import StoredModel
from app.storage.model_names import NamedModel, Pointer
from app.web import examples
from app.web.common import AS_FILES, Call, Caller, IdempotencyKey, Limit, Offset, Page, RowLimit, answer
from app.web.job_schemas import FitJob
from app.web.predictions import PredictBody, Predictions, predictions
from app.web.submission import finished, shown
from models.core import records
from models.inference.integrity import check_model
from models.inference.results import FitResult

router = APIRouter(prefix="/v1", tags=["Serving"])

Name = Annotated[str, Path(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$", openapi_examples={"food": {"value": "food"}})]


class ExportedModel(StoredModel):
    """All that a fit needs to predict, and its result. It holds none of the rows."""

    format: Literal["skewfit-model"]
    version: Literal[1, 2]
    result: FitResult


class Target(records.Request):
    fit_id: str


class Rollback(records.Request):
    version: Annotated[int, Field(ge=1, le=2**31 - 1)] | None = None
    """By default the one before that in force."""


class ModelList(Page[Pointer]):
    """By name."""


@router.get("/fits/{id}/export", response_model=ExportedModel)
def export_fit(call: Call, id: str) -> Response:
    """The model as versioned JSON, which predicts identically after import anywhere."""
    call.needs_delegate(rows=0)
    with call.workspace.begin() as scope:
        stored, result = fits.get(scope, id), jobs.get(scope, id)["result"]
    return answer({"format": "skewfit-model", "version": 2, **stored.model_dump(), "result": result})


@router.post("/fits/import", status_code=201, response_model=FitJob)
async def import_fit(
    call: Call,
    exported: ExportedModel,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Store an exported model as a fit. It predicts and scores, but has no rows to examine."""
    call.needs_delegate(rows=0)
    fit_id, stored = (
        call.new_id(idempotency_key),
        StoredModel(model=exported.model, column_types=exported.column_types),
    )

    digest = await call.digest(idempotency_key)

    def add() -> None:
        check_model(stored.model, exported.result, call.node.settings.limits)
        with suppress(sa.exc.IntegrityError), call.workspace.begin() as scope:  # A repeat of an idempotency key.
            jobs.add(scope, fit_id, "fit", stored.model.spec.model_dump() | {"dataset_id": None})
            jobs.sign(scope, fit_id, digest)
            jobs.start(scope.connection, fit_id)
            store(scope, fit_id, Outcome(exported.result, model=stored))
        with call.workspace.begin() as scope:
            jobs.is_repeat(scope, fit_id, digest)

    await run_in_threadpool(add)
    response = await shown(call, await finished(call, fit_id, "fit", 0))
    response.status_code, response.headers["Location"] = 201, f"/v1/fits/{fit_id}"
    return response


@router.get("/models", response_model=ModelList)
def list_models(call: Call, offset: Offset = 0, limit: Limit = 100) -> Response:
    """Every name, and the fit that it points to."""
    with call.workspace.begin() as scope:
        return answer(model_names.page(scope, offset, limit))


@router.put("/models/{name}", response_model=NamedModel)
def put_model(
    call: Call, name: Name, target: Annotated[Target, examples.body(fit={"fit_id": "the id of a fit"})]
) -> Response:
    """Point the name at a fit. Every prediction comes wholly from the old fit or from the new one."""
    with suppress(sa.exc.IntegrityError), call.workspace.begin() as scope:
        return answer(model_names.point(scope, name, target.fit_id))
    with call.workspace.begin() as scope:  # Another request made the name first, and now there is a row to lock.
        return answer(model_names.point(scope, name, target.fit_id))


@router.get("/models/{name}", response_model=NamedModel)
def get_model(call: Call, name: Name) -> Response:
    """The fit that it points to, and its history."""
    with call.workspace.begin() as scope:
        return answer(model_names.get(scope, name))


@router.post("/models/{name}/rollback", response_model=NamedModel)
def roll_back_model(
    call: Call,
    name: Name,
    to: Annotated[Rollback | None, examples.body(first={"version": 1})] = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Point the name at an earlier version's fit, as a new version."""
    with call.workspace.begin() as scope:
        return answer(model_names.roll_back(scope, name, to.version if to else None, call.new_id(idempotency_key)))


@router.delete("/models/{name}", status_code=204)
def delete_model(call: Call, name: Name) -> None:
    """Remove the name and its history. Its fits stay."""
    with call.workspace.begin() as scope:
        model_names.delete(scope, name)


@router.post("/models/{name}/predict", response_model=Predictions, responses=AS_FILES)
async def predict_from_model(
    http: Request, name: Name, request: PredictBody, offset: Offset = 0, limit: RowLimit = None
) -> Response:
    """As a fit's predictions. The header `Skewfit-Fit-Id` names the fit that answered."""
    call = Caller(http)

    def current() -> str:
        with call.workspace.begin() as scope:
            return model_names.fit_of(scope, name)

    fit_id = await run_in_threadpool(current)
    response = await predictions(call, fit_id, request, offset, limit)
    response.headers["Skewfit-Fit-Id"] = fit_id
    return response
