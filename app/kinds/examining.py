"""The jobs that examine a stored fit, which is their parent."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import sqlalchemy as sa
from pydantic import TypeAdapter

from app.kinds.kind import PASS_CELLS, REPLICATE_CELLS, SPREAD_CELLS, AnyRequest, Kind, check_replicates
from app.kinds.outcome import Outcome
from app.loader import Loader
from app.storage import jobs
from app.storage.database import Scope
from models.core.arrays import quietly
from models.core.progress import Progress
from models.core.records import Record
from models.core.specification import FitSpec
from models.diagnostics.analysis import Analysis
from models.diagnostics.bootstrap import Bootstrap, Share
from models.diagnostics.catalogue import AnalysisSpec
from models.diagnostics.likelihood_ratio import likelihood_ratio
from models.diagnostics.residual_report import residual_report
from models.distributions.catalogue import family_of
from models.estimators.catalogue import fit_effort

_FITS_IN_A_SELECTION = 100
"""A replicate of a selected model may select again: up to ten steps over ten terms."""


class ExaminingKind(Kind[AnyRequest]):
    @property
    def fit_id(self) -> str:
        assert self.parent_id is not None
        return self.parent_id

    def rows_of(self, fit_id: str) -> int:
        """Refuses a fit that has not succeeded, or was imported without its rows."""
        return self.loader.dataset_of(fit_id).n_rows


class ResidualsRequest(Record):
    """Every kind of residual is computed, so there is nothing to ask."""


class ResidualsKind(ExaminingKind[ResidualsRequest]):
    name = "residuals"
    schema = TypeAdapter(ResidualsRequest)

    def check(self) -> None:
        self.rows_of(self.fit_id)

    def cost(self) -> float:
        return PASS_CELLS * self.rows_of(self.fit_id)

    def run(self, job_id: str, progress: Progress) -> Outcome:
        return Outcome(*residual_report(self.loader.fitted(self.fit_id)))


class LikelihoodRatioRequest(Record):
    against: str
    """The id of the smaller fit."""


class LikelihoodRatioKind(ExaminingKind[LikelihoodRatioRequest]):
    name = "likelihood_ratio"
    schema = TypeAdapter(LikelihoodRatioRequest)

    def check(self) -> None:
        self.rows_of(self.fit_id)
        self.rows_of(self.request.against)

    def cost(self) -> float:
        return PASS_CELLS * max(self.rows_of(self.fit_id), self.rows_of(self.request.against))

    def run(self, job_id: str, progress: Progress) -> Outcome:
        return Outcome(likelihood_ratio(self.loader.fitted(self.fit_id), self.loader.fitted(self.request.against)))


class _Chosen(Record):
    """The result of a piece of a bootstrap, whose coefficients are its table."""

    terms: list[list[str]]


class AnalysisKind(ExaminingKind[Analysis]):
    """Users see this job, so its stored request also names the fit."""

    name = "analysis"
    schema = TypeAdapter(AnalysisSpec)

    @cached_property
    def outline(self) -> tuple[FitSpec, Mapping[str, Any]]:
        return self.loader.outline(self.fit_id)

    def check(self) -> None:
        check_replicates(self.request.fits, self.loader.settings)
        self.rows_of(self.fit_id)
        self.request.check(self.outline[0])

    def cost(self) -> float:
        spec, result = self.outline
        fits = self.request.fits * (_FITS_IN_A_SELECTION if result["selected_by"] else 1)
        effort = fit_effort(family_of(spec), spec.estimator)
        return REPLICATE_CELLS * self.rows_of(self.fit_id) * fits * effort

    def count_pieces(self) -> int:
        return (
            len(self.request.shares)
            if isinstance(self.request, Bootstrap) and self.cost() > REPLICATE_CELLS * SPREAD_CELLS
            else 1
        )

    def run_piece(self, job_id: str, number: int, progress: Progress) -> Outcome:
        assert isinstance(self.request, Bootstrap)
        with quietly():
            coefficients, chosen = self.request.share(self.loader.fitted(self.fit_id), number)
        return Outcome(_Chosen(terms=chosen), {"value": coefficients.ravel()})

    def run(self, job_id: str, progress: Progress) -> Outcome:
        with quietly():
            fitted = self.loader.fitted(self.fit_id)
            if not (isinstance(self.request, Bootstrap) and (pieces := self.finished_pieces(job_id))):
                return Outcome(*self.request.run(fitted, progress))
            shares = [
                Share(table["value"].to_numpy().reshape(-1, fitted.likelihood.width), result["terms"])
                for result, table in pieces
                if table
            ]
            return Outcome(*self.request.answer(fitted, shares))

    def add(self, scope: Scope, job_id: str) -> None:
        jobs.add(scope, job_id, self.name, self.request.model_dump() | {"fit_id": self.fit_id}, parent_id=self.fit_id)

    @classmethod
    def restore(cls, job: sa.RowMapping, loader: Loader) -> Self:
        fields = dict(job["spec"])
        fit_id = fields.pop("fit_id")
        return cls(cls.schema.validate_python(fields), loader, fit_id)
