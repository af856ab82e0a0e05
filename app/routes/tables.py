"""Tables for a paper."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool

from app.reports import paper_tables
from app.reports.paper_tables import Line, Measures
from app.reports.typesetting import MEDIA_TYPES, Format, typeset
from app.web.common import Call, Caller
from app.web.needs import gathered
from app.web.submission import succeeded
from models.core.records import not_applicable

router = APIRouter(prefix="/v1", tags=["Tables"])

Form = Annotated[Format | None, Query(alias="format", description="By default as `Accept` says, or else CSV.")]
_FILE: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {kind: {} for kind in MEDIA_TYPES.values()}}},
}
_OTHER_NAMES: dict[str, Format] = {"text/x-tex": "latex", "application/x-tex": "latex", "text/x-latex": "latex"}


async def _file(call: Caller, lines: list[Line], form: Format | None) -> Response:
    forms = {kind: name for name, kind in MEDIA_TYPES.items()} | _OTHER_NAMES
    form = form or forms[call.preferred(forms) or "text/csv"]
    return Response(await run_in_threadpool(typeset, lines, form), media_type=MEDIA_TYPES[form])


@router.get("/fits/{id}/table", **_FILE)
async def get_fit_table(call: Call, id: str, form: Form = None) -> Response:
    """Its coefficients, rounded, with each constant parameter on its own scale."""
    call.needs_delegate(rows=0)
    return await _file(call, paper_tables.of_fit(dict(await succeeded(call, id, "fit"))), form)


@router.get("/comparisons/{id}/table", **_FILE)
async def get_comparison_table(
    call: Call,
    id: str,
    form: Form = None,
    show: Annotated[
        tuple[Measures, ...], Query(description="`tests` bootstraps each model, and keeps the results.")
    ] = ("criteria", "tests"),
    top: Annotated[int, Query(ge=1, le=200, description="How many of the best models.")] = 200,
) -> Response:
    """Each model's estimates and errors on their own scale, with its criteria and its tests of fit."""
    result, kept = (
        (await succeeded(call, id, "comparison"))["result"],
        await run_in_threadpool(call.loader.ranked_fits, id),
    )
    ids = [line["fit_id"] for line in result["ranking"] if line["fit_id"] in kept][:top]
    if not ids:
        raise not_applicable("The comparison's fits have been deleted.")
    needs = await asyncio.gather(*(gathered(call, own, ["goodness_of_fit"] * ("tests" in show)) for own in ids))
    call.needs_delegate(rows=0)
    tests = {
        own: call.loader.job(test)["result"]
        for own, (made, _) in zip(ids, needs, strict=True)
        for test in made.values()
    }
    return await _file(
        call, paper_tables.of_comparison(result, {own: dict(call.loader.job(own)) for own in ids}, tests, show), form
    )


@router.get("/simulations/{id}/table", **_FILE)
async def get_simulation_table(call: Call, id: str, form: Form = None) -> Response:
    """Averages, biases, errors and coverage, each rounded as its Monte Carlo error allows."""
    call.needs_delegate(rows=0)
    return await _file(call, paper_tables.of_study((await succeeded(call, id, "simulation"))["result"]["items"]), form)
