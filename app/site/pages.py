"""From a file to a checked model and its predictions, one page for each step."""

from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute

from app.figures import family_name, model_names, parameter_lines
from app.files.writing import XLSX
from app.problems import ProblemDetails, not_found
from app.reports.templating import templates
from app.site import forms
from app.site.forms import ModelForm
from app.site.relay import Api, Relay
from models.core.records import Refusal

_TEMPLATES = templates("app.site")
_POLICY = (
    "default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
)
_LISTED, _FIRST_ROWS, _PREDICTED_ROWS = 20, 5, 20
_WAIT_SECONDS = 1.5
_MOST_KEPT = 200
_FILES = {"xlsx": XLSX, "csv": "text/csv"}


def _page(api: Relay, name: str, refusal: Refusal | None = None, field: str = "", /, **context: Any) -> Response:
    """A refusal is shown beside its `field`."""
    errors, status = ({field: refusal.detail}, ProblemDetails.of(refusal).status) if refusal else ({}, 200)
    text = _TEMPLATES.get_template(f"{name}.html").render(context, root=api.request.scope["root_path"], errors=errors)
    return HTMLResponse(text, status, {"Content-Security-Policy": _POLICY, "Cache-Control": "no-store"})


def _go_to(api: Relay, path: str) -> Response:
    return RedirectResponse(f"{api.request.scope['root_path']}/pages/{path}", 303)


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        usual = super().get_route_handler()

        async def handle(request: Request) -> Response:
            try:
                return await usual(request)
            except Refusal as refusal:
                return _page(Relay(request), "problem", refusal, "page")

        return handle


router = APIRouter(include_in_schema=False, route_class=_PageRoute)


async def _start(api: Relay, name: str = "", offset: int = 0, refusal: Refusal | None = None) -> Response:
    query = {"name": name, "offset": offset, "limit": _LISTED}
    lists = {own: await api.get(own, candidates=False, **query) for own in ("fits", "comparisons")}
    lists["datasets"] = await api.get("datasets", **query)
    has_more = any(own["total"] > offset + _LISTED for own in lists.values())
    models = sorted(
        lists["fits"]["items"] + lists["comparisons"]["items"], key=lambda job: job["created_at"], reverse=True
    )
    return _page(
        api,
        "start",
        refusal,
        forms.upload_field_of(refusal) if refusal else "",
        name=name,
        models=[
            job | {"family": family_name(job["spec"]) if job["kind"] == "fit" else "best family"} for job in models
        ],
        datasets=lists["datasets"]["items"],
        older=has_more and urlencode({"name": name, "offset": offset + _LISTED}),
    )


@router.get("/")
async def start(api: Api, name: str = "", offset: int = 0) -> Response:
    return await _start(api, name.strip(), offset)


@router.post("/pages/tables")
async def upload(api: Api) -> Response:
    try:
        return _go_to(api, f"tables/{(await api.upload())['id']}")
    except Refusal as refusal:
        return await _start(api, refusal=refusal)


async def _table(api: Relay, dataset_id: str, form: ModelForm, refusal: Refusal | None = None) -> Response:
    dataset = await api.get(f"datasets/{dataset_id}")
    if refusal and '"zero": "~ 1"' in refusal.detail:  # The rest of it speaks of JSON.
        cause = refusal.detail.partition(" For a cost")[0]
        refusal = Refusal("unknown_family", f"{cause} Leave this blank, to have models that hold zeros tried.")
    return _page(
        api,
        "table",
        refusal,
        form.field_of(refusal) if refusal else "",
        dataset=dataset,
        cells=(await api.get(f"datasets/{dataset_id}/rows", limit=_FIRST_ROWS))["columns"],
        families=[own["name"] for own in (await api.get("families"))["items"]],
        form=form,
    )


@router.get("/pages/tables/{id}")
async def table(api: Api, id: str, like: str = "") -> Response:
    if not like:
        return await _table(api, id, ModelForm(terms=[]))
    job = await _model_job(api, like)
    return await _table(
        api, id, ModelForm.of(job), job["error"] and Refusal(job["error"]["code"], job["error"]["detail"])
    )


@router.post("/pages/tables/{id}")
async def fit(api: Api, id: str, form: Annotated[ModelForm, Form()]) -> Response:
    try:
        collection, body = form.request(id)
        job = await api.send("POST", collection, json=body)
        if error := (await api.get(f"jobs/{job['id']}", wait=_WAIT_SECONDS))["error"]:
            await api.send("DELETE", f"jobs/{job['id']}")  # The visitor sees why at once, so it need not be listed.
            raise Refusal(error["code"], error["detail"])
    except Refusal as refusal:
        return await _table(api, id, form, refusal)
    return _go_to(api, f"models/{job['id']}")


def _checked(given_id: str) -> str:
    """One from a query could hold a slash, and so name another route."""
    if not given_id.isalnum():
        raise not_found("id", given_id)
    return given_id


async def _model_job(api: Relay, job_id: str) -> Any:
    if (job := await api.get(f"jobs/{_checked(job_id)}", limit=1))["kind"] not in ("fit", "comparison"):
        raise Refusal("not_found", "These pages show fits and comparisons alone.")
    return job


async def _fit_of(api: Relay, job: Mapping[str, Any]) -> Any:
    """For a comparison, the recommended fit, or the best that has not been deleted."""
    if job["status"] != "succeeded":
        raise Refusal("not_succeeded", f"The model has no result: its status is {job['status']}.")
    if job["kind"] == "fit":
        return job
    for fit_id in (job["result"]["recommended"], *(line["fit_id"] for line in job["result"]["ranking"])):
        with suppress(Refusal):
            return await api.get(f"fits/{fit_id}", limit=1)
    raise Refusal("not_found", "The comparison's fits have been deleted.")


@router.get("/pages/models/{id}")
async def model(api: Api, id: str) -> Response:
    job = await _model_job(api, id)
    if job["status"] == "failed" and job["spec"]["dataset_id"]:
        return _go_to(api, f"tables/{job['spec']['dataset_id']}?like={job['id']}")
    if job["status"] != "succeeded":
        return _page(api, "progress", job=job)
    fit = await _fit_of(api, job)
    effects, ranking = await api.send("POST", f"fits/{fit['id']}/effects"), job["result"].get("ranking", [])
    return _page(
        api,
        "model",
        job=job,
        fit=fit,
        family=family_name(fit["spec"]),
        ranking=list(zip(model_names(ranking), ranking, strict=True)),
        readings=[own["reading"] for own in (*fit["result"].get("smooths", ()), *effects["ratios"])],
        parameters=list(parameter_lines(fit, fit["result"].get("links") or await _links(api, fit))),
        curl=api.curl(f"{job['kind']}s?wait=60", forms.as_sent(job)),
    )


async def _links(api: Relay, fit: Mapping[str, Any]) -> Any:
    """A result of format 1 lacks them."""
    return (await api.get(f"families/{fit['spec']['family']}"))["links"]


@router.post("/pages/models/{id}/cancel")
async def cancel(api: Api, id: str) -> Response:
    await api.send("POST", f"jobs/{id}/cancel")
    return _go_to(api, f"models/{id}")


async def _predictions(api: Relay, job_id: str, typed: Mapping[str, str], refusal: Refusal | None = None) -> Response:
    fit = await _fit_of(api, job := await _model_job(api, job_id))
    columns = await _columns(api, fit)
    inputs = {name: columns.get(name, {}) for name in forms.input_names(fit["spec"], columns)}
    field, answer, path, body = "file", None, f"fits/{fit['id']}/predict", None
    if typed.get("dataset_id") or "at" in typed:
        try:
            answer = await api.send(
                "POST", path, json=(body := await _body(api, typed)), params={"limit": _PREDICTED_ROWS}
            )
        except Refusal as own:
            refusal, field = own, forms.prediction_field_of(own, [] if typed.get("dataset_id") else inputs)
    context = {"job": job, "inputs": inputs, "typed": typed, "query": urlencode(typed), "answer": answer}
    return _page(api, "predictions", refusal, field, **context, level=fit["spec"]["level"], curl=api.curl(path, body))


async def _columns(api: Relay, fit: Mapping[str, Any]) -> dict[str, Any]:
    """Each with its range or its levels. An imported fit has none."""
    dataset_id = fit["spec"]["dataset_id"]
    return (
        {own["name"]: own for own in (await api.get(f"datasets/{dataset_id}/summary"))["columns"]} if dataset_id else {}
    )


async def _body(api: Relay, typed: Mapping[str, str]) -> dict[str, Any]:
    body = forms.prediction_request(typed)
    if "dataset_id" in body:
        columns = (await api.get(f"datasets/{_checked(body['dataset_id'])}"))["columns"]
        return body | {"keep": [own["name"] for own in columns[:_MOST_KEPT]]}
    return body | {"keep": list(body["rows"][0])}


@router.get("/pages/models/{id}/predictions")
async def predictions(api: Api, id: str) -> Response:
    return await _predictions(api, id, dict(api.request.query_params))


@router.post("/pages/models/{id}/predictions")
async def upload_new_rows(api: Api, id: str) -> Response:
    try:
        return _go_to(api, f"models/{id}/predictions?dataset_id={(await api.upload())['id']}")
    except Refusal as refusal:
        return await _predictions(api, id, {}, refusal)


@router.get("/pages/models/{id}/predictions.{form}")
async def download_predictions(api: Api, id: str, form: Literal["xlsx", "csv"]) -> Response:
    fit, body = await _fit_of(api, await _model_job(api, id)), await _body(api, api.request.query_params)
    return api.download(f"fits/{fit['id']}/predict", body, _FILES[form], f"predictions.{form}")
