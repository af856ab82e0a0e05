"""A Monte Carlo study."""

from functools import cached_property

from pydantic import TypeAdapter

from app.kinds.kind import REPLICATE_CELLS, Kind, check_replicates
from app.kinds.outcome import Outcome
from app.labels import Labels
from app.problems import too_large
from models.core.progress import Progress
from models.studies.specification import StudySpec
from models.studies.study import Study, Tally


class StudyRequest(StudySpec, Labels):
    """The truth, the sample sizes and the estimators."""


class SimulationKind(Kind[StudyRequest]):
    name = "simulation"
    schema = TypeAdapter(StudyRequest)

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

    def count_pieces(self) -> int:
        return len(self.study.shares())

    def run_piece(self, job_id: str, number: int, progress: Progress) -> Outcome:
        return Outcome(self.study.run(self.study.shares()[number], progress))

    def run(self, job_id: str, progress: Progress) -> Outcome:
        tallies = [Tally(**result) for result, _ in self.finished_pieces(job_id)] or [
            self.study.run(share, progress) for share in self.study.shares()
        ]
        return Outcome(self.study.report(tallies))
