"""Pictures and reports. Each is drawn in a compute child, after the analyses that it needs."""

from base64 import b64decode
from typing import Annotated, Any, Literal, get_args

import numpy as np
from fastapi import APIRouter, Query, Response
from pydantic import Field, create_model
from starlette.concurrency import run_in_threadpool

from app.kinds.drawing import PictureKind, PictureRequest, ReportKind, ReportRequest
from app.web import examples
from app.web.common import Call, Caller
from app.web.families import Name, family_in_path
from app.web.needs import gathered
from app.web.submission import computed, succeeded
from models.core.records import Request, listing, not_applicable
from models.core.specification import AnyFamily
from models.distributions.catalogue import FAMILIES
from models.likelihood.residuals import ResidualKind

router = APIRouter(prefix="/v1", tags=["Pictures"])

Form = Literal["svg", "png", "pdf"]
FitPicture = Literal[
    "qq", "residuals", "residuals_fitted", "predicted", "predicted_sorted", "density", "cdf",
    "cook", "likelihood_distance", "profile", "coefficients", "effects", "rootogram", "lift", "observed_expected",
    "smooths", "centiles", "random_effects", "path", "survival", "probability", "hazard", "ttt", "life_stress",
]  # fmt: skip

FamilyCurve = Literal["density", "cdf", "hazard", "survival"]
_MEDIA = {"svg": "image/svg+xml", "png": "image/png", "pdf": "application/pdf", "html": "text/html"}
_INERT = {"Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'"}
_IMAGE: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {_MEDIA[form]: {} for form in get_args(Form)}}},
}
_PAGE: dict[str, Any] = {"response_class": Response, "responses": {200: {"content": {_MEDIA["html"]: {}}}}}
_NEEDS = {
    "qq": ("residuals", "envelope"),
    "residuals": ("residuals",),
    "residuals_fitted": ("residuals",),
    "cook": ("influence",),
    "likelihood_distance": ("influence",),
    "profile": ("profile",),
}
_TAKEN_BY = {
    "residual": ("qq", "residuals", "residuals_fitted"),
    "column": (
        "effects",
        "residuals",
        "observed_expected",
        "centiles",
        "survival",
        "probability",
        "hazard",
        "ttt",
        "life_stress",
    ),
    "until": ("survival",),
    "use": ("life_stress",),
    "against": ("predicted", "predicted_sorted", "density", "cdf"),
}
Until = Annotated[float | None, Query(ge=1e-100, le=1e100, description="For `survival`: how far to extrapolate.")]
_CURVES: Any = (Annotated[list[float], Field(max_length=6)] | None, None)
_Parameters: Any = create_model(
    "Parameters", __base__=Request, **{name: _CURVES for family in FAMILIES.values() for name in family.parameters}
)


async def _drawn(call: Caller, drawing: PictureKind | ReportKind) -> Response:
    content = b64decode((await computed(call, drawing))["content"])
    return Response(content, headers=_INERT, media_type=_MEDIA[drawing.request.form])


async def _picture(call: Caller, owner: str | None, **fields: Any) -> Response:
    """`owner` is the job that it is a picture of."""
    return await _drawn(call, PictureKind(PictureRequest(**fields), call.loader, owner))


def _require_taken(name: str, options: dict[str, Any]) -> None:
    for option, value in options.items():
        if value is not None and name not in _TAKEN_BY[option]:
            raise not_applicable(f"The {name} plot takes no `{option}`. These do: {listing(_TAKEN_BY[option], 20)}.")


@router.get("/fits/{id}/plots/{name}.{form}", **_IMAGE)
async def plot_fit(
    call: Call,
    id: str,
    name: FitPicture,
    form: Form,
    residual: Annotated[ResidualKind, Query(description="For `qq` and the residual plots.")] = "quantile",
    column: Annotated[
        str | None, Query(description="What the plot is drawn along, or for a lifetime's curves, what groups them.")
    ] = None,
    against: Annotated[
        str | None, Query(description="For the predictions, `density` and `cdf`: a second fit of the same response.")
    ] = None,
    until: Until = None,
    use: Annotated[
        float | None, Query(ge=-1e100, le=1e100, description="For `life_stress`: the stress in use.")
    ] = None,
) -> Response:
    """One picture of a fit. Any analysis that it needs is run, and kept."""
    options = {"column": column, "against": against, "until": until, "use": use}
    _require_taken(name, options | {"residual": None if residual == "quantile" else residual})
    for fit_id in filter(None, (id, against)):
        await succeeded(call, fit_id, "fit")
    needs, refused = await gathered(call, id, _NEEDS[name], residual) if name in _NEEDS else ({}, {})
    if refused and (name, residual) != ("qq", "quantile"):
        raise next(iter(refused.values()))
    return await _picture(
        call, id, subject="fit", id=id, name=name, form=form, needs=needs, residual=residual, **options
    )


async def _report(call: Caller, fit_id: str | None, comparison_id: str | None = None) -> Response:
    kinds = ("residuals", "envelope", "goodness_of_fit", "influence", "proportionality")
    needs, refused = await gathered(call, fit_id, kinds) if fit_id else ({}, {})
    skipped = {kind: refusal.detail for kind, refusal in refused.items()}
    request = ReportRequest(fit_id=fit_id, needs=needs, skipped=skipped, comparison_id=comparison_id)
    return await _drawn(call, ReportKind(request, call.loader, fit_id or comparison_id))


@router.get("/fits/{id}/report", **_PAGE)
async def report_fit(call: Call, id: str) -> Response:
    """One self-contained page: what was fitted, what it means, and whether the checks pass."""
    return await _report(call, id)


@router.get("/comparisons/{id}/report", **_PAGE)
async def report_comparison(call: Call, id: str) -> Response:
    """The ranking, and then the report of the recommended fit, or of the best that has not been deleted."""
    await succeeded(call, id, "comparison")
    return await _report(call, next(iter(await run_in_threadpool(call.loader.ranked_fits, id)), None), id)


@router.get("/comparisons/{id}/plots/{name}.{form}", **_IMAGE)
async def plot_comparison(
    call: Call,
    id: str,
    name: Literal["density", "cdf", "survival"],
    form: Form,
    column: Annotated[str | None, Query(description="For `survival`: what groups the curves.")] = None,
    until: Until = None,
) -> Response:
    """The best four models over the data."""
    _require_taken(name, options := {"column": column, "until": until})
    await succeeded(call, id, "comparison")
    return await _picture(call, id, subject="comparison", id=id, name=name, form=form, **options)


@router.get("/simulations/{id}/plots/{name}.{form}", **_IMAGE)
async def plot_simulation(
    call: Call, id: str, name: Literal["bias", "mse", "length", "coverage"], form: Form
) -> Response:
    """One figure of a study, by sample size."""
    await succeeded(call, id, "simulation")
    return await _picture(call, id, subject="simulation", id=id, name=name, form=form)


@router.get("/datasets/{id}/plots/{name}.{form}", **_IMAGE)
async def plot_dataset(
    call: Call,
    id: str,
    name: Literal["box", "histogram"],
    form: Form,
    column: Annotated[
        list[str] | None, Query(description="By default those with numbers. A histogram takes the first.")
    ] = None,
) -> Response:
    """Box plots, or one column's histogram with a kernel density."""
    return await _picture(call, None, subject="dataset", id=id, name=name, form=form, columns=column or [])


@router.get("/families/{name}/plots/{curve}.{form}", **_IMAGE)
async def plot_family(
    call: Call,
    name: Name,
    curve: FamilyCurve,
    form: Form,
    values: Annotated[_Parameters, Query()],
) -> Response:
    """Repeat a parameter for several curves: `?alpha=0.5&alpha=2`. One that is left out is 1, or 0 if it may be."""
    family = family_in_path(name)
    given = {own: link.invert(np.zeros(1)).tolist() for own, link in zip(family.parameters, family.links, strict=True)}
    given |= {own: each for own, each in values if each}
    sets = [
        {own: each[min(k, len(each) - 1)] for own, each in given.items()} for k in range(max(map(len, given.values())))
    ]
    return await _picture(call, None, subject="family", id="", name=curve, form=form, family=name, parameters=sets)


class FamilyCurves(Request):
    family: AnyFamily
    parameters: Annotated[list[dict[str, float]], Field(min_length=1, max_length=6)]
    """The scale and every shape, for each curve."""


@router.post("/families/plots/{curve}.{form}", **_IMAGE)
async def plot_definition(
    call: Call,
    curve: FamilyCurve,
    form: Form,
    request: Annotated[
        FamilyCurves, examples.body(sine={"family": examples.DEFINITION, "parameters": [{"scale": 1, "a": 2}]})
    ],
) -> Response:
    """The same for a family that the request names or defines."""
    return await _picture(call, None, subject="family", id="", name=curve, form=form, **request.model_dump())
