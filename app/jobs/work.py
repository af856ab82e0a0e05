"""What a kind of job is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from numpy.typing import NDArray

from app.settings import Settings
from app.storage import datasets, fits
from app.storage.database import Workspace
from app.storage.fits import StoredModel
from models.core.progress import Progress
from models.core.records import Record
from models.core.table import Table
from models.inference.fitted import Fitted


@dataclass(frozen=True)
class Outcome:
    result: Record
    table: Mapping[str, NDArray[Any]] | None = None
    """The part of the result that has a line for each row."""
    model: StoredModel | None = None
    fits: Mapping[str, "Outcome"] = field(default_factory=dict)
    """Fits that the job made on its way, by id."""


@dataclass(frozen=True)
class Work:
    job: sa.RowMapping
    workspace: Workspace
    settings: Settings
    progress: Progress

    def dataset(self) -> datasets.Dataset:
        with self.workspace.begin() as scope:
            return datasets.get(scope, self.job["dataset_id"])

    def load(self, dataset: datasets.Dataset, names: list[str]) -> Table:
        with self.workspace.begin() as scope:
            return datasets.load(scope, dataset, names)

    def fitted(self, fit_id: str | None = None) -> Fitted:
        """By default, the fit that the job is about."""
        with self.workspace.begin() as scope:
            return fits.restore(scope, fit_id or self.job["parent_id"], self.settings.limits)
