"""The application: its routes, its OpenAPI document and its docs page."""

from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from app.node import Node
from app.problems import MEDIA_TYPE, ProblemDetails
from app.routes import (
    analyses,
    batches,
    choosing,
    datasets,
    events,
    families,
    fits,
    jobs,
    operations,
    pictures,
    predictions,
    risks,
    serving,
    tables,
)
from app.site import pages
from app.web import errors, examples
from app.web.coalescing import Coalescer
from app.web.common import Role
from app.web.delegation import Delegation
from app.web.forwarded import Forwarded
from app.web.guard import OPEN_PATHS, Guard
from app.web.model_cache import ModelCache
from app.web.query import refuse_unknown_parameters

_DESCRIPTION = """
Regression for positive, skewed outcomes: rates, counts, lifetimes and costs.

To work with no JSON, use [the start page](./). To try the routes:

1. **Upload Dataset** takes a file, such as `examples/engel.csv`. Copy the `id` of the answer.
2. In **Create Fit**, choose the example *Uploaded table*, and paste that id. The other examples bring their own rows.
3. Paste the fit's `id` into **Predict From Fit** or any other route of a fit: their examples match it.

A report is a page of its own, so open its URL in a browser tab.

Errors are problem objects, with a stable `code` and a `detail` that names the cause.
"""
_TAGS = {
    "Datasets": "Tables, from files or JSON.",
    "Fits": "One model on one table.",
    "Batches": "One model for each group of a table's rows.",
    "Predictions": "What a fit says about new rows.",
    "Diagnostics": "Whether to trust a fit.",
    "Pictures": "Plots as SVG, PNG or PDF, and reports as one HTML page.",
    "Tables": "Rounded for a paper: CSV, xlsx, Markdown or LaTeX.",
    "Choosing": "Rank models, select terms, and study estimators by simulation.",
    "Serving": "Stable names for fits, and models as files.",
    "Families": "The distributions.",
    "Jobs": "Everything that is queued.",
    "Operations": "For load balancers and Prometheus.",
}
_ROUTERS = (
    predictions,
    risks,
    serving,
    fits,
    batches,
    analyses,
    choosing,
    pictures,
    tables,
    datasets,
    families,
    jobs,
    events,
    operations,
)


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            _describe_errors_and_keys(document := super().openapi())
            # FastAPI would drop this example's nulls, which an export must have.
            body = document["paths"]["/v1/fits/import"]["post"]["requestBody"]["content"]["application/json"]
            body["examples"] = {"weibull": {"value": examples.exported()}}
        return super().openapi()


def _describe_errors_and_keys(document: dict[str, Any]) -> None:
    components = document["components"]
    components["securitySchemes"] = {
        "key": {"type": "http", "scheme": "bearer", "description": "Needed once any key exists."}
    }
    components["schemas"]["ProblemDetails"] = ProblemDetails.model_json_schema()
    for unused in ("HTTPValidationError", "ValidationError"):
        del components["schemas"][unused]
    problem = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDetails"}}}
    for path, operations_by_method in document["paths"].items():
        for operation in operations_by_method.values():
            operation["tags"] = operation["tags"][-1:]
            operation["responses"].pop("422", None)
            _describe_for_generators(operation)
            operation["responses"]["default"] = {"description": "A problem", "content": problem}
            if path not in OPEN_PATHS:
                operation["security"] = [{"key": []}, {}]


def _describe_for_generators(operation: dict[str, Any]) -> None:
    """Generators of clients know a file as a stream of bytes, and would send null for a body that is left out."""
    content = operation["responses"].get("200", {}).get("content", {})
    if content and not content.keys() & {"application/json", "text/html", "text/event-stream"}:
        content = operation["responses"]["200"]["content"] = {"application/octet-stream": {}} | content
    for kind, own in content.items():
        own.setdefault("schema", {"type": "string"} | ({} if kind.startswith("text/") else {"format": "binary"}))
    body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
    match body.get("schema"):
        case {"anyOf": [schema, {"type": "null"}]}:
            body["schema"] = schema


def create_app(node: Node, role: Role, *, on_loopback: bool = True) -> FastAPI:
    app = _Api(
        title="skewfit",
        version=version("skewfit"),
        description=_DESCRIPTION,
        openapi_tags=[{"name": name, "description": text} for name, text in _TAGS.items()],
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        docs_url=None,
        redoc_url=None,
    )
    app.state.node, app.state.role, app.state.models = node, role, ModelCache(role)
    app.state.coalescer = Coalescer()
    for module in _ROUTERS:
        app.include_router(module.router, dependencies=[Depends(refuse_unknown_parameters)])
    app.include_router(pages.router)
    errors.install(app)
    if role == "server":
        app.add_middleware(Delegation, node=node)
    if role != "delegate":
        app.add_middleware(Guard, node=node, on_loopback=on_loopback)
        app.add_middleware(Forwarded, settings=node.settings)
    app.mount("/assets", StaticFiles(packages=[("fastapi_swagger", "resources")]))

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return get_swagger_ui_html(
            openapi_url="openapi.json",
            title="skewfit",
            swagger_js_url="assets/swagger-ui-bundle.js",
            swagger_css_url="assets/swagger-ui.css",
            swagger_favicon_url="assets/favicon-32x32.png",
            swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
        )

    return app
