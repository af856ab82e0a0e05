"""Gather what a report shows, and fill its template."""

from base64 import b64encode
from collections.abc import Mapping
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from app.figures import figure
from app.loader import Loader
from app.pictures.canvas import render
from app.pictures.subjects import FitSubject, comparison
from app.reports.checks import checks
from models.core.specification import MaximumLikelihood
from models.formula.syntax import label
from models.prediction.effects import EffectsSpec

_ROWS_SHOWN = 10
_USUAL_ESTIMATOR = MaximumLikelihood().model_dump()
"""A ranking names any other."""
_TEMPLATES = Environment(
    loader=PackageLoader("app.reports"),
    autoescape=True,
    undefined=StrictUndefined,
)
_TEMPLATES.filters["figure"] = figure


def _inline(picture: Figure) -> str:
    return f"data:image/svg+xml;base64,{b64encode(render(picture, 'svg')).decode()}"


def report(
    loader: Loader, fit_id: str, needs: dict[str, str], skipped: dict[str, str], comparison_id: str | None
) -> str:
    """A comparison's report ends with that of its best fit."""
    context = _fit_context(FitSubject(loader, fit_id, needs), skipped)
    if comparison_id is None:
        return _TEMPLATES.get_template("fit.html").render(context)
    ranked = loader.job(comparison_id)["result"]
    curves = {name: _inline(comparison(loader, comparison_id, name)) for name in ("density", "cdf")}
    return _TEMPLATES.get_template("comparison.html").render(
        context, comparison=ranked, curves=curves, usual_estimator=_USUAL_ESTIMATOR
    )


def _fit_context(subject: FitSubject, skipped: Mapping[str, str]) -> dict[str, Any]:
    fit, results = subject.job("fit"), {kind: subject.job(kind)["result"] for kind in subject.needs}
    dataset = subject.loader.dataset_of(subject.fit_id)
    ratios = subject.loader.effects(subject.fit_id, EffectsSpec()).ratios
    names = ["qq", "residuals_fitted", "residuals", "predicted_sorted"] + ["cook"] * ("influence" in results) + ["cdf"]
    return {
        "fit": fit,
        "spec": fit["spec"],
        "result": fit["result"],
        "family": subject.fitted.problem.family,
        "response": label(subject.fitted.problem.formulas.left),
        "censored": int(subject.residuals["censored"].sum()),
        "dataset": dataset,
        "ratios": ratios,
        "effects_picture": _inline(subject.draw("effects")) if ratios else None,
        "checks": list(checks(fit["result"], subject.fitted.problem, results, skipped)),
        "rows": _rows_to_look_at(subject, results),
        "summary": results["residuals"]["summary"],
        "tests": results.get("goodness_of_fit"),
        "pictures": {name: _inline(subject.draw(name)) for name in names},
    }


def _rows_to_look_at(subject: FitSubject, results: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The influential ones, then those further from their prediction than any of so many rows should be."""
    residuals, reasons = subject.residuals, dict[int, list[str]]()
    for row in results["influence"]["worth_a_look"][:_ROWS_SHOWN] if "influence" in results else ():
        reasons[row] = ["moves the estimates"]
    scores = np.where(residuals["censored"], 0, residuals["quantile"])
    for index in np.argsort(-np.abs(scores))[:_ROWS_SHOWN]:
        if abs(scores[index]) > max(3, np.sqrt(2 * np.log(len(scores)))):
            reasons.setdefault(int(residuals["row"][index]), []).append(
                f"unusually {'high' if scores[index] > 0 else 'low'}"
            )
    places = residuals["row"].searchsorted(list(reasons))
    return [
        {name: residuals[name][place].item() for name in ("row", "observed", "median", "quantile", "censored")}
        | {"why": " and ".join(why)}
        for place, why in zip(places, reasons.values(), strict=True)
    ]
