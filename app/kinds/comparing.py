"""A comparison. A costly one fits each candidate as a piece."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from app.kinds.fitting import FittingKind, WithData
from app.kinds.kind import SPREAD_CELLS
from app.kinds.outcome import Outcome
from app.storage.database import new_id
from models.choosing.candidates import ComparisonSpec, read_candidates, response_kind
from models.choosing.comparison import Failed, Ranked, Tried, compare, ranking_rule, try_candidates
from models.core.progress import Progress
from models.core.records import Number, Record
from models.core.table import Table
from models.estimators.reporting import Fit
from models.inference.model import Model
from models.inference.results import FitResult
from models.likelihood.formulas import Formulas, outcome_columns, require_own_values


class ComparisonRequest(ComparisonSpec, WithData):
    """A fit's fields, with the families or candidates to try."""


class _Candidate(Record):
    """One that was fitted as a piece, and waits for the others."""

    line: Ranked
    model: Model
    fitted: FitResult
    columns: list[str]
    covariance: list[list[Number]] | None

    def tried(self, row_weights: pa.Table | None) -> Tried:
        weights = row_weights and {name: row_weights[name].to_numpy() for name in row_weights.column_names}
        covariance = None if self.covariance is None else np.array(self.covariance, dtype=float)
        return self.line, Fit(self.model, self.fitted, self.columns, weights, covariance)


class ComparisonKind(FittingKind[ComparisonRequest]):
    name = "comparison"
    schema = TypeAdapter(ComparisonRequest)

    @cached_property
    def candidates(self) -> list[Formulas]:
        return read_candidates(self.spec, list(self.dataset.types), self.loader.settings.limits)

    @cached_property
    def _suited(self) -> list[Formulas]:
        """The `candidates`, but that the default ones now suit the response. This reads its column."""
        if self.spec.candidates or self.spec.families or self.spec.family:
            return self.candidates
        response = response_kind(self.spec, self.loader.table(self.dataset, outcome_columns(self.spec)))
        return read_candidates(self.spec, list(self.dataset.types), self.loader.settings.limits, response)

    def check(self) -> None:
        require_own_values(self.candidates[0], self.dataset.merged)
        ranking_rule(self.spec, self.candidates)

    @cached_property
    def folds(self) -> int | None:
        return ranking_rule(self.spec, self.candidates)[1]

    def cost(self) -> float:
        return (1 + (self.folds or 0)) * sum(map(self.fit_cost, self.candidates))

    def count_pieces(self) -> int:
        return len(self.candidates) if self.cost() > SPREAD_CELLS else 1

    def piece_cost(self) -> float:
        return (1 + (self.folds or 0)) * max(map(self.fit_cost, self.candidates))

    def _by_id(self, job_id: str) -> dict[str, Formulas]:
        # With the time, since a job that is made again under its idempotency key leaves its first fits behind.
        origin = job_id, str(self.loader.job(job_id)["created_at"])
        return {new_id(*origin, str(number)): each for number, each in enumerate(self._suited)}

    @cached_property
    def _table(self) -> Table:
        names = list(dict.fromkeys(name for each in self._suited for name in each.columns))
        return self.loader.table_to_fit(self.dataset, names)

    def _tried(self, candidates: Mapping[str, Formulas], progress: Progress) -> list[Tried]:
        return try_candidates(candidates, self.folds, self._table, self.loader.settings.limits, progress)

    def run_piece(self, job_id: str, number: int, progress: Progress) -> Outcome:
        """There is one for each of the `candidates`, and no more of those that suit the response."""
        if not (own := dict(list(self._by_id(job_id).items())[number : number + 1])):
            return Outcome(Record())
        if isinstance(tried := self._tried(own, progress)[0], Failed):
            return Outcome(tried)
        line, done = tried
        covariance = None if done.large_covariance is None else done.large_covariance.tolist()
        return Outcome(
            _Candidate(line=line, model=done.model, fitted=done.result, columns=done.columns, covariance=covariance),
            done.row_weights,
        )

    def run(self, job_id: str, progress: Progress) -> Outcome:
        candidates = self._by_id(job_id)
        tried = [
            Failed(**result) if "error" in result else _Candidate(**result).tried(table)
            for result, table in self.finished_pieces(job_id)
            if result
        ]
        result, fits = compare(self.spec, candidates, self._table, tried or self._tried(candidates, progress))
        return Outcome(result, fits={fit_id: self.fit_outcome(done) for fit_id, done in fits.items()})
