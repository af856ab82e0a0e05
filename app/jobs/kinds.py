"""The kinds of job. Each is one function, and gets the queue, progress and storage for nothing."""

from base64 import b64encode
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter

from app.jobs.work import Outcome, Work
from app.storage import jobs
from app.storage.database import new_id
from app.storage.datasets import Dataset
from app.storage.fits import StoredModel
from models.choosing.comparison import ComparisonSpec, compare, read_candidates
from models.choosing.selection import SelectionSpec, select
from models.core.arrays import quietly
from models.core.records import Record
from models.core.specification import FitSpec
from models.diagnostics.catalogue import AnalysisSpec
from models.diagnostics.likelihood_ratio import likelihood_ratio
from models.diagnostics.residual_report import residual_report
from models.estimators.fit import fit
from models.estimators.reporting import Fit
from models.likelihood.formulas import read_formulas
from models.likelihood.problem import prepare
from models.studies.specification import StudySpec
from models.studies.study import Share, Study, Tally

_ANALYSIS: TypeAdapter[AnalysisSpec] = TypeAdapter(AnalysisSpec)


def _fields(work: Work) -> dict[str, Any]:
    """The stored specification, without the ids of what it is about."""
    return {name: value for name, value in work.job["spec"].items() if name not in ("dataset_id", "fit_id")}


def _fit_outcome(done: Fit, dataset: Dataset) -> Outcome:
    types = {name: kind for name, kind in dataset.types.items() if name in done.columns}
    return Outcome(done.result, done.row_weights, StoredModel(model=done.model, column_types=types))


def _fit(work: Work) -> Outcome:
    dataset, limits = work.dataset(), work.settings.limits
    formulas = read_formulas(FitSpec(**_fields(work)), list(dataset.types), limits)
    problem = prepare(formulas, work.load(dataset, formulas.columns), limits)
    work.progress(0.1)
    return _fit_outcome(fit(problem, work.progress), dataset)


def _residuals(work: Work) -> Outcome:
    return Outcome(*residual_report(work.fitted()))


def _analysis(work: Work) -> Outcome:
    with quietly():
        return Outcome(*_ANALYSIS.validate_python(_fields(work)).run(work.fitted(), work.progress))


def _likelihood_ratio(work: Work) -> Outcome:
    return Outcome(likelihood_ratio(work.fitted(), work.fitted(work.job["spec"]["against"])))


def _comparison(work: Work) -> Outcome:
    spec, dataset, limits = ComparisonSpec(**_fields(work)), work.dataset(), work.settings.limits
    candidates = read_candidates(spec, list(dataset.types), limits)
    table = work.load(dataset, list(dict.fromkeys(name for each in candidates for name in each.columns)))
    result, fits = compare(spec, {new_id(): each for each in candidates}, table, limits, work.progress)
    return Outcome(result, fits={fit_id: _fit_outcome(done, dataset) for fit_id, done in fits.items()})


def _selection(work: Work) -> Outcome:
    (spec, rule), dataset, limits = (SelectionSpec(**_fields(work)).parts(), work.dataset(), work.settings.limits)
    formulas = read_formulas(spec, list(dataset.types), limits)
    ids = work.job["id"], new_id()
    result, chosen = select(formulas, rule, work.load(dataset, formulas.columns), limits, ids, work.progress)
    return Outcome(result, fits={result.fit_id: _fit_outcome(chosen, dataset)})


def _piece(work: Work) -> Outcome:
    study = Study(StudySpec(**work.job["spec"]["study"]))
    return Outcome(study.run(Share(**work.job["spec"]["share"]), work.progress))


def _simulation(work: Work) -> Outcome:
    study = Study(StudySpec(**_fields(work)))
    with work.workspace.begin() as scope:
        pieces = sorted(jobs.children(scope, work.job["id"], "piece"), key=lambda piece: piece["spec"]["number"])
    tallies = [Tally(**piece["result"]) for piece in pieces] or [
        study.run(share, work.progress) for share in study.shares()
    ]
    return Outcome(study.report(tallies))


class Drawn(Record):
    content: str
    """In base64."""


@quietly()
def _picture(work: Work) -> Outcome:
    from app.pictures.canvas import render
    from app.pictures.subjects import SUBJECTS

    spec = dict(work.job["spec"])
    form = spec.pop("form")
    return Outcome(Drawn(content=b64encode(render(SUBJECTS[spec.pop("subject")](work, **spec), form)).decode()))


@quietly()
def _report(work: Work) -> Outcome:
    from app.reports.pages import report

    page = report(work, **{name: value for name, value in work.job["spec"].items() if name != "form"})
    return Outcome(Drawn(content=b64encode(page.encode()).decode()))


KINDS: dict[str, Callable[[Work], Outcome]] = {
    "fit": _fit,
    "residuals": _residuals,
    "analysis": _analysis,
    "likelihood_ratio": _likelihood_ratio,
    "comparison": _comparison,
    "selection": _selection,
    "simulation": _simulation,
    "piece": _piece,
    "picture": _picture,
    "report": _report,
}
