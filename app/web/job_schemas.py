"""Jobs as the OpenAPI document describes them."""

from datetime import datetime
from typing import Any, Generic, TypeVar

from pydantic import Field

from app.kinds.fitting import OnDataset
from app.problems import ProblemDetails
from app.storage.jobs import Status
from app.web.common import Page, Template
from models.core.specification import FitSpec
from models.inference.results import FitResult

Spec = TypeVar("Spec")
Result = TypeVar("Result")


class JobSummary(Template, Generic[Spec]):
    id: str
    kind: str
    name: str | None
    tags: list[str]
    comparison_id: str | None = Field(description="For a fit that a comparison made.")
    status: Status
    progress: float = Field(description="From 0 to 1.")
    spec: Spec
    error: ProblemDetails | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class Job(JobSummary[Spec], Generic[Spec, Result]):
    result: Result | None


class AnyJobSummary(JobSummary[dict[str, Any]]):
    """A job without its result."""


class JobList(Page[AnyJobSummary]):
    """Newest first."""


class StoredFitSpec(FitSpec, OnDataset):
    """`dataset_id` is null for an imported model."""


class FitJob(Job[StoredFitSpec, FitResult]):
    """A fit, with its result once it has succeeded."""


def job_responses(model: Any) -> dict[str, Any]:
    """The arguments that describe a route that submits a job."""
    return {
        "status_code": 202,
        "response_model": model,
        "response_description": "The job, which has not ended yet",
        "responses": {201: {"model": model, "description": "The job, which ended within `wait`"}},
    }
