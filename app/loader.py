"""From what is stored to what the statistics takes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from app.files.columns import NUMERIC_TYPES, ColumnType, to_column
from app.files.json_tables import column_as
from app.settings import Settings
from app.storage import datasets, fits, jobs
from app.storage.database import Workspace
from app.storage.datasets import Dataset
from app.storage.fits import StoredModel
from models.core.records import Note
from models.core.specification import FitSpec, Limits
from models.core.table import Column, Table, require_inputs
from models.inference.fitted import Fitted
from models.inference.neighbourhood import Neighbourhood
from models.inference.results import Coefficient
from models.likelihood.formulas import read_formulas
from models.likelihood.problem import prepare, usable_rows
from models.prediction.effects import ContrastResult, Effects, EffectsSpec, averaged_effects
from models.prediction.quantities import point_columns
from models.prediction.ratios import ratios

_ROWS_READ_AT_ONCE = 100_000
"""A longer table comes a column at a time, so that it is never whole in memory twice."""


@dataclass(frozen=True)
class Loader:
    """Each read is a transaction of its own that ends before any computing: PostgreSQL drops one that idles."""

    workspace: Workspace
    settings: Settings

    def job(self, job_id: str) -> sa.RowMapping:
        with self.workspace.begin() as scope:
            return jobs.get(scope, job_id)

    def dataset(self, dataset_id: str) -> Dataset:
        with self.workspace.begin() as scope:
            return datasets.get(scope, dataset_id)

    def dataset_of(self, fit_id: str) -> Dataset:
        with self.workspace.begin() as scope:
            return fits.dataset_of(scope, fit_id)

    def stored_model(self, fit_id: str) -> StoredModel:
        with self.workspace.begin() as scope:
            return fits.get(scope, fit_id)

    def outline(self, fit_id: str) -> tuple[FitSpec, Mapping[str, Any]]:
        """A fit's specification and result, which are small however large its model is."""
        with self.workspace.begin() as scope:
            job = jobs.succeeded(scope, fit_id, "fit")
        return FitSpec(**{name: value for name, value in job["spec"].items() if name != "dataset_id"}), job["result"]

    def ranked_fits(self, comparison_id: str) -> list[str]:
        """Those of a comparison's fits that have not been deleted: the recommended one, and then the best first."""
        with self.workspace.begin() as scope:
            result = jobs.get(scope, comparison_id)["result"]
            every = dict.fromkeys([result["recommended"], *(line["fit_id"] for line in result["ranking"])])
            return [fit_id for fit_id in every if jobs.exists(scope, fit_id)]

    def read(self, dataset: Dataset, names: Sequence[str], rows: range | None = None) -> pa.Table:
        with self.workspace.begin() as scope:
            return datasets.read(scope, dataset, names, rows)

    def table(self, dataset: Dataset, names: Sequence[str]) -> Table:
        columns: dict[str, Column] = {}
        for group in [names] if dataset.n_rows < _ROWS_READ_AT_ONCE else [[name] for name in names]:
            read = self.read(dataset, group)
            columns |= {
                field.name: to_column(field, cells) for field, cells in zip(read.schema, read.columns, strict=True)
            }
        return replace(Table.numbered(columns, dataset.n_rows, tuple(dataset.types)), merged=dataset.merged)

    def table_to_fit(self, dataset: Dataset, names: Sequence[str]) -> Table:
        """With its dates, which show whether the rows are a series."""
        dated = [name for name, kind in dataset.types.items() if kind == "date"]
        table = self.table(dataset, list(dict.fromkeys([*names, *dated])))
        return replace(table, dates={name: table.numbers(name) for name in dated})

    def table_like(self, dataset: Dataset, names: Sequence[str], types: Mapping[str, ColumnType]) -> Table:
        """New rows for a model whose columns had these types."""
        require_inputs([name for name in names if name in types], dataset.types)
        table = self.table(dataset, names)
        for name in names:
            found, expected = dataset.types[name], types.get(name, "number")
            if found != expected and not {found, expected} <= NUMERIC_TYPES:
                cells = self.read(dataset, [name])[name].to_pylist()
                table = table.with_column(name, column_as(name, cells, expected))
        return table

    def fitted(self, fit_id: str) -> Fitted:
        """A stored model together with the rows that it was fitted to."""
        dataset, model, limits = self.dataset_of(fit_id), self.stored_model(fit_id).model, self.settings.limits
        formulas = read_formulas(model.spec, list(dataset.types), limits)
        return Fitted.of(prepare(formulas, self.table_to_fit(dataset, formulas.columns), limits, model.plans), model)

    def neighbourhood(self, fit_id: str) -> Callable[[], Neighbourhood] | None:
        """Reads the fit's rows when it is first called. None for an imported fit, which has none."""
        return cache(lambda: self.fitted(fit_id).neighbourhood) if self.job(fit_id)["dataset_id"] else None

    def effects(self, fit_id: str, spec: EffectsSpec) -> Effects:
        """An imported fit has no rows, and gives its ratios alone."""
        model, job = self.stored_model(fit_id).model, self.job(fit_id)
        table, curve, contrasts, notes = None, None, list[ContrastResult](), list[Note]()
        if job["dataset_id"] or spec.along or spec.contrasts:
            dataset, needed = (
                self.dataset_of(fit_id),
                [*model.spec.complete_in, *point_columns(spec.quantity_of(model))],
            )
            own = model.spec.model_copy(update={"complete_in": needed})
            formulas = read_formulas(own, list(dataset.types), Limits())
            table = usable_rows(formulas, self.table_to_fit(dataset, formulas.columns))[0]
            case_weights = table.numbers(own.case_weight_column) if own.case_weight_column else np.ones(len(table))
            curve, contrasts, notes = averaged_effects(model, table, case_weights, spec, self.neighbourhood(fit_id))
        coefficients = [Coefficient(**each) for each in job["result"]["coefficients"]]
        return Effects(
            ratios=ratios(model, coefficients, table, self.neighbourhood(fit_id)),
            curve=curve,
            contrasts=contrasts,
            notes=notes,
        )
