"""What every kind of job has: a request, a check, a cost and a function."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel, TypeAdapter

from app.kinds.outcome import Outcome
from app.loader import Loader
from app.problems import too_large
from app.settings import Settings
from app.storage import jobs
from app.storage.database import Scope
from models.core.progress import Progress

AnyRequest = TypeVar("AnyRequest", bound=BaseModel)

PASS_CELLS = 10
"""What a row costs a job that goes over the rows and fits nothing."""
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

    def pieces(self, job_id: str) -> Sequence["Kind[Any]"]:
        """The parts of a job that fans out. The job itself runs when they are all done."""
        return []

    def add(self, scope: Scope, job_id: str) -> None:
        jobs.add(scope, job_id, self.name, self.request.model_dump(), parent_id=self.parent_id)

    @classmethod
    def restore(cls, job: sa.RowMapping, loader: Loader) -> Self:
        """The reverse of `add`."""
        return cls(cls.schema.validate_python(job["spec"]), loader, job["parent_id"])


def check_replicates(replicates: int, settings: Settings) -> None:
    if replicates > settings.max_replicates:
        raise too_large("replicates", settings.max_replicates, "max_replicates")
