"""A Monte Carlo study, and the pieces that spread it over the workers."""

from functools import cached_property

from pydantic import TypeAdapter

from app.kinds.kind import REPLICATE_CELLS, Kind, check_replicates
from app.kinds.outcome import Outcome
from app.problems import too_large
from app.storage import jobs
from models.core.progress import Progress
from models.core.records import Record
from models.studies.specification import StudySpec
from models.studies.study import Share, Study, Tally


class PieceRequest(Record):
    study: StudySpec
    number: int
    share: Share


class PieceKind(Kind[PieceRequest]):
    name = "piece"
    schema = TypeAdapter(PieceRequest)

    def cost(self) -> float:
        """That of its whole study, whose lane it takes."""
        return SimulationKind(self.request.study, self.loader).cost()

    def run(self, job_id: str, progress: Progress) -> Outcome:
        return Outcome(Study(self.request.study).run(self.request.share, progress))


class SimulationKind(Kind[StudySpec]):
    name = "simulation"
    schema = TypeAdapter(StudySpec)

    @cached_property
    def study(self) -> Study:
        return Study(self.request)

    def check(self) -> None:
        study, settings = self.study, self.loader.settings
        check_replicates(self.request.replicates, settings)
        study.check()
        if study.work > settings.max_simulated_rows:
            raise too_large(
                "simulated rows in a study (a row of a slow family or estimator counts as several)",
                settings.max_simulated_rows,
                "max_simulated_rows",
            )

    def cost(self) -> float:
        return REPLICATE_CELLS * self.study.work

    def pieces(self, job_id: str) -> list[PieceKind]:
        pieces = [
            PieceKind(PieceRequest(study=self.request, number=number, share=share), self.loader, job_id)
            for number, share in enumerate(self.study.shares())
        ]
        return pieces if len(pieces) > 1 else []

    def run(self, job_id: str, progress: Progress) -> Outcome:
        with self.loader.workspace.begin() as scope:
            pieces = sorted(jobs.children(scope, job_id, PieceKind.name), key=lambda piece: piece["spec"]["number"])
        tallies = [Tally(**piece["result"]) for piece in pieces] or [
            self.study.run(share, progress) for share in self.study.shares()
        ]
        return Outcome(self.study.report(tallies))
