"""What the jobs that fit models to a table share, and two of them: a fit and a selection."""

from functools import cached_property
from typing import Any, Self, TypeVar

import pyarrow as pa
from pydantic import TypeAdapter, model_validator

from app.files.columns import Read
from app.files.json_tables import JsonTable
from app.files.options import ReadOptions
from app.kinds.kind import Kind
from app.kinds.outcome import Outcome
from app.labels import UNLABELLED, Labels
from app.storage import datasets, jobs
from app.storage.chunks import CHUNK_ROWS
from app.storage.database import Scope, new_id
from app.storage.datasets import Dataset
from app.storage.fits import StoredModel
from models.choosing.selection import SelectionSpec, check_rule, select
from models.core.progress import Progress
from models.core.records import Request
from models.core.specification import FitSpec, ModelOptions
from models.estimators.catalogue import fit_effort, procedure_of
from models.estimators.checks import check_columns
from models.estimators.fit import fit
from models.estimators.reporting import Fit
from models.likelihood.formulas import Formulas, read_formulas, require_own_values, with_marks
from models.likelihood.problem import prepare

_SEARCH_CELLS = 40_000
"""What a global search costs on no rows, for one shape. Its starts and its ridges multiply with each further one."""
_PROGRESS_ONCE_PREPARED = 0.1
"""Reading the rows and building the design are about this share of a fit."""


class OnDataset(Request):
    dataset_id: str | None = None


class WithData(OnDataset, Labels):
    data: JsonTable | None = None
    """A table in place of `dataset_id`. It is stored as a dataset."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.dataset_id is None) == (self.data is None):
            raise ValueError("send exactly one of dataset_id and data")
        return self

    def without_data(self) -> dict[str, Any]:
        """Or labels."""
        return self.model_dump(exclude=set(WithData.model_fields))


DataRequest = TypeVar("DataRequest", bound=WithData)


class FittingKind(Kind[DataRequest]):
    """A table that comes in the request is stored with the job, and so not at all if the job is refused."""

    @cached_property
    def _inline(self) -> Read | None:
        return None if self.request.data is None else self.request.data.read(ReadOptions(), self.loader.settings)

    @cached_property
    def dataset(self) -> Dataset:
        if self._inline is not None:
            return Dataset.of(new_id(), UNLABELLED, self._inline)
        return self.loader.dataset(self.request.dataset_id or "")

    @cached_property
    def spec(self) -> DataRequest:
        """The request, with the censoring that its response's cells imply."""
        assert isinstance(self.request, ModelOptions)
        return with_marks(self.request, [name for name, kind in self.dataset.types.items() if kind == "censored"])

    def add(self, scope: Scope, job_id: str) -> None:
        if self._inline is not None:
            datasets.add(scope, self.dataset, self._inline.table, is_inline=True)
        spec = self.spec.without_data() | {"dataset_id": self.dataset.id}
        jobs.add(scope, job_id, self.name, spec, self.request.labels, dataset_id=self.dataset.id)

    def read_formulas(self, spec: FitSpec) -> Formulas:
        return read_formulas(spec, list(self.dataset.types), self.loader.settings.limits)

    def check_columns(self, formulas: Formulas) -> None:
        require_own_values(formulas, self.dataset.merged)
        doubts = {
            column.name: column.doubt
            for column in self.dataset.columns
            if column.type == "text" or (column.type == "censored" and column.name != formulas.response)
        }
        check_columns(formulas, self.dataset.n_rows, doubts)

    def fit_cost(self, formulas: Formulas, groups: float = 1) -> float:
        family = formulas.family
        search = 0 if family.one_peak else _SEARCH_CELLS * len(family.shapes) ** 3
        effort = fit_effort(family, formulas.spec.estimator) * (
            procedure_of(formulas).effort if formulas.shrunk_by else 1
        )
        return groups * search + self.dataset.n_rows * len(formulas.columns) * effort

    def fit_outcome(self, done: Fit) -> Outcome:
        types = {name: kind for name, kind in self.dataset.types.items() if name in done.columns}
        stored, covariance = StoredModel(model=done.model, column_types=types), done.large_covariance
        kept = {} if covariance is None else {"covariance": (pa.table({"value": covariance.ravel()}), CHUNK_ROWS)}
        return Outcome(done.result, done.row_weights, stored, kept)


class FitRequest(FitSpec, WithData):
    """A table, a formula and a family are all that a fit needs."""


class FitKind(FittingKind[FitRequest]):
    name = "fit"
    schema = TypeAdapter(FitRequest)

    @cached_property
    def formulas(self) -> Formulas:
        return self.read_formulas(FitSpec.within(self.spec))

    def check(self) -> None:
        self.check_columns(self.formulas)

    def cost(self) -> float:
        return self.fit_cost(self.formulas)

    def run(self, job_id: str, progress: Progress) -> Outcome:
        loader, formulas = self.loader, self.formulas
        problem = prepare(formulas, loader.table_to_fit(self.dataset, formulas.columns), loader.settings.limits)
        progress(_PROGRESS_ONCE_PREPARED)
        return self.fit_outcome(fit(problem, progress))


class SelectionRequest(SelectionSpec, WithData):
    """A fit's fields, with the rule by which terms go in and out."""


class SelectionKind(FittingKind[SelectionRequest]):
    name = "selection"
    schema = TypeAdapter(SelectionRequest)

    @cached_property
    def formulas(self) -> Formulas:
        return self.read_formulas(self.spec.parts()[0])

    def check(self) -> None:
        check_rule(self.formulas, self.request.parts()[1])
        self.check_columns(self.formulas)

    def cost(self) -> float:
        """Each step tries every term, and there may be a step for each."""
        return self.fit_cost(self.formulas) * len(self.formulas.sides[0].terms) ** 2

    def run(self, job_id: str, progress: Progress) -> Outcome:
        table, rule = self.loader.table_to_fit(self.dataset, self.formulas.columns), self.request.parts()[1]
        result, chosen = select(self.formulas, rule, table, self.loader.settings.limits, (job_id, new_id()), progress)
        return Outcome(result, fits={result.fit_id: self.fit_outcome(chosen)})
