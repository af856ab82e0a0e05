"""Gather what a report shows, and fill its template."""

from base64 import b64encode
from collections.abc import Mapping
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from app.figures import model_names, parameter_lines
from app.loader import Loader
from app.pictures.canvas import MOST_LINES, render
from app.pictures.subjects import FitSubject, comparison
from app.reports.checks import checks
from app.reports.rows import unusual_rows
from app.reports.templating import templates
from models.formula.syntax import label, parse
from models.inference.fitted import Fitted
from models.prediction.charts import numeric_inputs
from models.prediction.effects import EffectsSpec

_TEMPLATES = templates()


class _Picture(NamedTuple):
    source: str
    title: str

    @classmethod
    def of(cls, drawn: Figure) -> "_Picture":
        source = f"data:image/svg+xml;base64,{b64encode(render(drawn, 'svg')).decode()}"
        return cls(source, drawn.get_suptitle() or drawn.axes[0].get_title("left"))


def report(
    loader: Loader, fit_id: str | None, needs: dict[str, str], skipped: dict[str, str], comparison_id: str | None
) -> str:
    """A comparison's report ends with that of a fit, if it has one left."""
    context = {"fit": None} if fit_id is None else _fit_context(FitSubject(loader, fit_id, needs), skipped)
    if comparison_id is None:
        return _TEMPLATES.get_template("fit.html").render(context, made_from=context["fit"])
    job = loader.job(comparison_id)
    ranked, left = job["result"], parse(job["spec"]["formula"])[0]
    return _TEMPLATES.get_template("comparison.html").render(
        context,
        made_from=job,
        response=left and label(left),
        comparison=ranked,
        names=model_names(ranked["ranking"] + ranked["failed"]),
        curves={
            name: _Picture.of(comparison(loader, comparison_id, name))
            for name in (["survival"] if context.get("leading") else ["density", "cdf"])
            if fit_id
        },
    )


def _fit_context(subject: FitSubject, skipped: Mapping[str, str]) -> dict[str, Any]:
    fit, results = subject.job("fit"), {kind: subject.job(kind)["result"] for kind in subject.needs}
    fitted, ratios = subject.fitted, subject.loader.effects(subject.fit_id, EffectsSpec()).ratios
    made, (rows, row_count) = list(checks(fit["result"], fitted, results, skipped)), unusual_rows(subject, results)
    result = fit["result"]
    of_terms = {"smooths": result.get("smooths"), "random_effects": result.get("random_effects")}
    of_terms["path"] = result.get("penalty") and result["penalty"]["path"]
    pictures = {name: subject.draw(name) for name, has in (of_terms | {"qq": True}).items() if has}
    if column := next((check.column for check in made if check.column), None):
        pictures["along"] = subject.draw("residuals", column=column)
    names = ["residuals_fitted", "predicted_sorted", "residuals"] if fitted.model.inputs else ["residuals"]
    names = [] if fitted.problem.has_frequencies else names  # One dot for many rows would look like a misfit.
    if fitted.problem.family.holds_zeros:  # Its medians are often all 0.
        has_totals = fitted.model.inputs and any(check.title == "Totals" and check.verdict == "pass" for check in made)
        names = ["rootogram", *["lift"] * bool(has_totals), *names[-1:]]
    leading = _lifetime_plots(fitted)
    pictures |= {
        name: subject.draw(name) for name in (*names, *["cook"] * ("influence" in results), *["cdf"] * (not leading))
    }
    frequencies = 1 if fitted.problem.frequencies is None else fitted.problem.frequencies
    return {
        "fit": fit,
        "spec": fit["spec"],
        "result": fit["result"],
        "family": fitted.problem.family,
        "method": fitted.model.spec.estimator.title,
        "response": label(fitted.problem.formulas.left),
        "censored": int((subject.residuals["censored"] * frequencies).sum()),
        "dataset": subject.loader.dataset_of(subject.fit_id),
        "readings": [own["reading"] for own in fit["result"].get("smooths") or ()]
        + [ratio.reading for ratio in ratios],
        "most_readings": MOST_LINES,
        "effects_picture": _Picture.of(subject.draw("effects")) if ratios else None,
        "leading": {name: _Picture.of(subject.draw(name)) for name in leading},
        "checks": made,
        "rows": rows,
        "row_count": row_count,
        "parameters": list(parameter_lines(dict(fit), subject.links)),
        "summary": results["residuals"]["summary"],
        "tests": results.get("goodness_of_fit"),
        "pictures": {name: _Picture.of(drawn) for name, drawn in pictures.items()},
    }


def _lifetime_plots(fitted: Fitted) -> list[str]:
    """Those with which a censored fit's report leads."""
    censoring = fitted.model.spec.censoring
    if fitted.problem.family.holds_zeros or not (censoring and censoring.type in ("right", "interval")):
        return []
    has_stress = bool(numeric_inputs(fitted.model, fitted.problem.table))
    has_events = not fitted.likelihood.observations.open_above.all()
    return ["survival", "probability", *["life_stress"] * has_stress, *["hazard", "ttt"] * has_events]
