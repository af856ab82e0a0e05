"""The jobs that a GET of a fit draws on. Each has a fixed id, so it is run once and kept."""

import asyncio
from collections.abc import Iterable
from math import inf

import sqlalchemy as sa
from starlette.concurrency import run_in_threadpool

from app.kinds.examining import AnalysisKind, ResidualsKind, ResidualsRequest
from app.loader import Loader
from app.storage.database import new_id
from app.web.common import Caller
from app.web.submission import required
from models.core.records import Refusal
from models.diagnostics.analysis import Analysis
from models.diagnostics.envelope import Envelope
from models.diagnostics.goodness_of_fit import GoodnessOfFit
from models.diagnostics.influence import Influence
from models.diagnostics.profile import Profile
from models.diagnostics.proportionality import Proportionality
from models.distributions.catalogue import family_of
from models.estimators.catalogue import fit_effort
from models.likelihood.residuals import ResidualKind

_REPLICATES_UP_TO_WORK = {2_000: 999, 20_000: 199, inf: 49}
"""By rows times effort: fewer where each is slow, so that someone can wait. With 39 left, a test can still reject."""
_COEFFICIENTS_IN_EFFORT = 10
_BOUNDARY_EFFORT = 50
"""A refit of a model at a boundary needs the global search, whatever its family."""


async def residual_job(call: Caller, fit_id: str) -> sa.RowMapping:
    job_id = new_id(call.workspace.name, fit_id, ResidualsKind.name)
    return await required(call, job_id, ResidualsKind(ResidualsRequest(), call.loader, fit_id))


def _analyses(loader: Loader, fit_id: str, residual: ResidualKind) -> dict[str, Analysis]:
    spec, result = loader.outline(fit_id)
    rows, least = (
        max(loader.dataset_of(fit_id).n_rows, result["n"]),
        _BOUNDARY_EFFORT if result["outcome"] == "boundary" else 1,
    )
    effort = max(
        fit_effort(family_of(spec), spec.estimator), least, len(result["coefficients"]) // _COEFFICIENTS_IN_EFFORT
    )
    replicates = next(count for most, count in _REPLICATES_UP_TO_WORK.items() if rows * effort <= most)
    return {
        "envelope": Envelope(kind="envelope", residual=residual, replicates=replicates),
        "goodness_of_fit": GoodnessOfFit(kind="goodness_of_fit", replicates=replicates),
        "influence": Influence(kind="influence"),
        "profile": Profile(kind="profile"),
        "proportionality": Proportionality(kind="proportionality"),
    }


async def gathered(
    call: Caller, fit_id: str, kinds: Iterable[str], residual: ResidualKind = "quantile"
) -> tuple[dict[str, str], dict[str, Refusal]]:
    """The id of each job, made now or earlier, and why any other does not apply."""
    analyses, needs, refused = await run_in_threadpool(_analyses, call.loader, fit_id, residual), {}, {}

    async def gather(kind: str) -> None:
        try:
            if kind == "residuals":
                needs[kind] = (await residual_job(call, fit_id))["id"]
            else:
                job_id = new_id(call.workspace.name, fit_id, analyses[kind].model_dump_json())
                needs[kind] = (await required(call, job_id, AnalysisKind(analyses[kind], call.loader, fit_id)))["id"]
        except Refusal as refusal:
            if kind == "residuals" or refusal.code not in ("not_applicable", "replicates_failed", "too_large"):
                raise
            refused[kind] = refusal

    await asyncio.gather(*map(gather, kinds))
    return needs, refused
