"""A batch: one model for each group of rows. A costly one fits its groups in pieces."""

import zlib
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from math import ceil, sqrt

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter

from app.files.writing import beside
from app.kinds.fitting import FittingKind, WithData
from app.kinds.kind import SPREAD_CELLS
from app.kinds.outcome import Outcome
from app.storage import jobs
from app.storage.chunks import CHUNK_ROWS
from app.storage.database import new_id
from models.batches.batch import FIGURES, BatchSpec, GroupFit, batch_formulas, fit_groups, own_fit, share_of, summary
from models.batches.groups import Groups
from models.batches.stacking import is_stackable
from models.core.progress import Progress
from models.core.records import Record
from models.core.specification import FitSpec
from models.inference.model import Model
from models.likelihood.formulas import Formulas

_USUAL_GROUP = 20
"""Rows. The groups are not counted before the job runs."""
_STACKED_EFFORT = {"normal": 3, "small_sample": 15}
_OWN_EFFORT = 300
"""What a row of a small group costs, beside a row of a large fit."""
_MOST_PIECES = 64
_MODELS_AT_ONCE = 32
_COLUMNS = {
    "outcome": pa.string(),
    "n": pa.int64(),
    "loglik": pa.float64(),
    "aic": pa.float64(),
    "notes": pa.string(),
    "error_code": pa.string(),
    "error": pa.string(),
}


class BatchRequest(BatchSpec, WithData):
    """A fit's fields, and the columns that make the groups."""


class BatchKind(FittingKind[BatchRequest]):
    name = "batch"
    schema = TypeAdapter(BatchRequest)

    @cached_property
    def formulas(self) -> Formulas:
        spec = FitSpec.within(self.spec)
        return batch_formulas(spec, self.request.by, list(self.dataset.types), self.loader.settings.limits)

    @cached_property
    def groups(self) -> Groups:
        return Groups.of(
            self.loader.table_to_fit(self.dataset, [*self.formulas.columns, *self.request.by]), self.request.by
        )

    def check(self) -> None:
        self.check_columns(self.formulas)

    def cost(self) -> float:
        effort = _STACKED_EFFORT[self.request.intervals] if is_stackable(self.formulas) else _OWN_EFFORT
        cells = self.dataset.n_rows * len(self.formulas.columns)
        return effort * cells + self.fit_cost(self.formulas, self.dataset.n_rows / _USUAL_GROUP)

    def count_pieces(self) -> int:
        """Each reads the whole table, so they grow more slowly than the work."""
        return min(ceil(sqrt(self.cost() / SPREAD_CELLS)), _MOST_PIECES)

    def piece_cost(self) -> float:
        return self.cost() / self.count_pieces()

    def _fitted(self, number: int, count: int, progress: Progress) -> dict[str, pa.Array]:
        some = share_of(self.groups, number, count)
        return _packed(fit_groups(self.formulas, self.groups, some, self.loader.settings.limits, progress))

    def run_piece(self, job_id: str, number: int, progress: Progress) -> Outcome:
        with self.loader.workspace.begin() as scope:
            count = len(jobs.children(scope, job_id, "piece"))
        return Outcome(Record(), self._fitted(number, count, progress))

    def run(self, job_id: str, progress: Progress) -> Outcome:
        parts = [table for _, table in self.finished_pieces(job_id)] or [pa.table(self._fitted(0, 1, progress))]
        fits = pa.concat_tables(parts).sort_by("group")
        result = summary(self.formulas, self.groups, fits["outcome"].to_pylist())
        keys = self.loader.read(self.dataset, self.request.by).select(self.request.by).take(self.groups.firsts)
        figures = {name: pc.list_flatten(fits[name]) for name in ("parameter", "term", *FIGURES)}
        of_each = keys.take(pc.list_parent_indices(fits["term"].combine_chunks()))
        kept = {
            "groups": (beside(keys, fits.select(list(_COLUMNS)), "by_"), CHUNK_ROWS),
            "coefficients": (beside(of_each, pa.table(figures), "by_"), CHUNK_ROWS),
            "models": (fits.select(["outcome", "model"]), _MODELS_AT_ONCE),
        }
        return Outcome(result, kept=kept)

    def models(self, job_id: str) -> Callable[[int], Model | None]:
        """The model of any group of the finished job, or None if it failed. It is quickest asked in order."""
        stored = self.loader.job(new_id(job_id, "models"))

        @lru_cache(maxsize=1)
        def run_of(first: int) -> pa.Table:
            with self.loader.workspace.begin() as scope:
                return jobs.table(scope, stored, first, _MODELS_AT_ONCE)

        def model_of(group: int) -> Model | None:
            place = group % _MODELS_AT_ONCE
            (line,) = run_of(group - place).slice(place, 1).to_pylist()
            if line["model"] is not None:
                return Model.model_validate(orjson.loads(zlib.decompress(line["model"])))
            is_stacked = line["outcome"] != "failed"
            return own_fit(self.formulas, self.groups, group, self.loader.settings.limits).model if is_stacked else None

        return model_of


def _packed(fits: Sequence[GroupFit]) -> dict[str, pa.Array]:
    """A row for each group, with lists for its coefficients."""
    columns = {
        name: pa.array([getattr(own, name) for own in fits], kind)
        for name, kind in (_COLUMNS | {"group": pa.int64()}).items()
    }
    starts = pa.array(np.cumsum([0, *(len(own.labels) for own in fits)]), pa.int32())
    figures = np.concatenate([np.empty((0, len(FIGURES))), *(own.figures for own in fits)])
    lists = {name: pa.array(own, mask=~np.isfinite(own)) for name, own in zip(FIGURES, figures.T, strict=True)}
    for k, name in enumerate(("parameter", "term")):
        lists[name] = pa.array([label[k] for own in fits for label in own.labels], pa.string())
    models = [own.model and zlib.compress(orjson.dumps(own.model.model_dump())) for own in fits]
    columns |= {name: pa.ListArray.from_arrays(starts, own) for name, own in lists.items()}
    return columns | {"model": pa.array(models, pa.large_binary())}
