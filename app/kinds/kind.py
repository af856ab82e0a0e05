"""What every kind of job has: a request, a check, a cost and a function."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

import pyarrow as pa
import sqlalchemy as sa
from pydantic import BaseModel, TypeAdapter

from app.kinds.outcome import Outcome
from app.labels import UNLABELLED, Labels
from app.loader import Loader
from app.problems import too_large
from app.settings import Settings
from app.storage import jobs
from app.storage.database import Scope
from models.core.progress import Progress

AnyRequest = TypeVar("AnyRequest", bound=BaseModel)

PASS_CELLS = 10
"""What a row costs a job that goes over the rows and fits nothing."""
SPREAD_CELLS = 1_000_000
"""A job that costs less is done before pieces of it could be queued."""
REPLICATE_CELLS = 3
"""What a row of a replicate costs: it is drawn, fitted and summed up."""


@dataclass(frozen=True)
class Kind(ABC, Generic[AnyRequest]):
    """An instance is one job. A route makes it to be checked and stored, and a child restores it to be run."""

    name: ClassVar[str]
    """Part of the stored format, as the request's fields are."""
    schema: ClassVar[TypeAdapter[Any]]
    """Of the request."""

    request: AnyRequest
    loader: Loader
    parent_id: str | None = None
    """The job that this one is about, and is deleted with."""

    def check(self) -> None:
        """Refuse whatever can be seen to be wrong without reading a stored row."""

    @abstractmethod
    def cost(self) -> float:
        """A guess at the work, in cells: the simplest fit costs its rows times its columns."""

    @abstractmethod
    def run(self, job_id: str, progress: Progress) -> Outcome: ...

    def count_pieces(self) -> int:
        """A job with several spreads them over the workers, and itself runs when they are all done."""
        return 1

    def piece_cost(self) -> float:
        """Decides the lane."""
        return self.cost()

    def run_piece(self, job_id: str, number: int, progress: Progress) -> Outcome:
        raise NotImplementedError

    def finished_pieces(self, job_id: str) -> list[tuple[Any, pa.Table | None]]:
        """The result and the table of each, in order. There are none if the job was not spread."""
        with self.loader.workspace.begin() as scope:
            pieces = sorted(jobs.children(scope, job_id, "piece"), key=lambda piece: piece["spec"]["number"])
            return [(own["result"], None if own["table_rows"] is None else jobs.table(scope, own)) for own in pieces]

    def add(self, scope: Scope, job_id: str) -> None:
        labels = self.request.labels if isinstance(self.request, Labels) else UNLABELLED
        spec = self.request.model_dump(exclude=set(Labels.model_fields) if isinstance(self.request, Labels) else None)
        jobs.add(scope, job_id, self.name, spec, labels, parent_id=self.parent_id)

    @classmethod
    def restore(cls, job: sa.RowMapping, loader: Loader) -> Self:
        """The reverse of `add`."""
        return cls(cls.schema.validate_python(job["spec"]), loader, job["parent_id"])


def check_replicates(replicates: int, settings: Settings) -> None:
    if replicates > settings.max_replicates:
        raise too_large("replicates", settings.max_replicates, "max_replicates")
