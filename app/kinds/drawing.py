"""The jobs that draw: a picture and a report. Matplotlib is slow to import, so only running one imports it."""

from base64 import b64encode
from functools import cached_property

from pydantic import ConfigDict, TypeAdapter

from app.kinds.kind import PASS_CELLS, AnyRequest, Kind
from app.kinds.outcome import Outcome
from app.storage import jobs
from app.storage.database import Scope
from models.core.arrays import quietly
from models.core.progress import Progress
from models.core.records import Record


class Drawn(Record):
    content: str
    """In base64."""


class DrawingKind(Kind[AnyRequest]):
    """Its parent, if it has one, is the job that it shows."""

    @cached_property
    def dataset_id(self) -> str | None:
        """That of the rows which are drawn."""
        return self.loader.job(self.parent_id)["dataset_id"] if self.parent_id else None

    def rows(self) -> int:
        return self.loader.dataset(self.dataset_id).n_rows if self.dataset_id else 0

    def check(self) -> None:
        self.rows()

    def cost(self) -> float:
        return PASS_CELLS * self.rows()


class PictureRequest(Record):
    """Any further field is an option of the subject's."""

    model_config = ConfigDict(extra="allow")

    subject: str
    id: str
    name: str
    form: str


class PictureKind(DrawingKind[PictureRequest]):
    name = "picture"
    schema = TypeAdapter(PictureRequest)

    @cached_property
    def dataset_id(self) -> str | None:
        return self.request.id if self.request.subject == "dataset" else super().dataset_id

    def run(self, job_id: str, progress: Progress) -> Outcome:
        from app.pictures.canvas import render
        from app.pictures.subjects import SUBJECTS

        with quietly():
            figure = SUBJECTS[self.request.subject](self.loader, **self.request.model_dump(exclude={"subject", "form"}))
            return Outcome(Drawn(content=b64encode(render(figure, self.request.form)).decode()))

    def add(self, scope: Scope, job_id: str) -> None:
        """A picture of a dataset has no parent to keep that dataset from being deleted."""
        dataset_id = None if self.parent_id else self.dataset_id
        jobs.add(scope, job_id, self.name, self.request.model_dump(), dataset_id=dataset_id, parent_id=self.parent_id)


class ReportRequest(Record):
    fit_id: str | None
    needs: dict[str, str]
    """The id of each job that it draws on, by kind."""
    skipped: dict[str, str]
    """Why each of the others does not apply."""
    comparison_id: str | None
    form: str = "html"


class ReportKind(DrawingKind[ReportRequest]):
    name = "report"
    schema = TypeAdapter(ReportRequest)

    def run(self, job_id: str, progress: Progress) -> Outcome:
        from app.reports.pages import report

        with quietly():
            page = report(self.loader, **self.request.model_dump(exclude={"form"}))
        return Outcome(Drawn(content=b64encode(page.encode()).decode()))
