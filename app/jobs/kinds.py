"""The kinds of job. Each is one function, and gets the queue, progress and storage for nothing."""

from collections.abc import Callable
from typing import Any, TypeVar

from app.jobs.work import Outcome, Work
from app.storage.datasets import Dataset
from app.storage.fits import StoredModel
from models.fit import Fit, fit
from models.formula.resolve import read_formulas
from models.problem import prepare
from models.records import Record
from models.residual_report import residual_report
from models.specification import FitSpec

Spec = TypeVar("Spec", bound=Record)


def _spec(work: Work, kind: type[Spec]) -> Spec:
    stored: dict[str, Any] = work.job["spec"]
    return kind.model_validate(
        {name: value for name, value in stored.items() if name != "dataset_id"}
    )


def _fit_outcome(done: Fit, dataset: Dataset) -> Outcome:
    types = {name: kind for name, kind in dataset.types.items() if name in done.columns}
    return Outcome(done.result, done.row_weights, StoredModel(model=done.model, column_types=types))


def _fit(work: Work) -> Outcome:
    dataset, limits = work.dataset(), work.settings.limits
    formulas = read_formulas(_spec(work, FitSpec), list(dataset.types), limits)
    problem = prepare(formulas, work.load(dataset, formulas.columns), limits)
    work.progress(0.1)
    return _fit_outcome(fit(problem, work.progress), dataset)


def _residuals(work: Work) -> Outcome:
    return Outcome(*residual_report(work.fitted()))


KINDS: dict[str, Callable[[Work], Outcome]] = {"fit": _fit, "residuals": _residuals}
