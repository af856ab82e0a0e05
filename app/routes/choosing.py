"""Comparisons, selections and Monte Carlo studies."""

from typing import Annotated

from fastapi import APIRouter, Response

from app.kinds.comparing import ComparisonKind, ComparisonRequest
from app.kinds.fitting import OnDataset, SelectionKind, SelectionRequest
from app.kinds.studies import SimulationKind, StudyRequest
from app.web import examples
from app.web.common import Call, IdempotencyKey, Wait
from app.web.job_collections import add_collection, add_refit
from app.web.job_schemas import Job, job_responses
from app.web.submission import submit
from models.choosing.candidates import ComparisonSpec
from models.choosing.comparison import ComparisonResult
from models.choosing.selection import SelectionResult, SelectionSpec
from models.studies.specification import StudyResult, StudySpec

comparisons, selections, simulations = (
    APIRouter(prefix=f"/v1/{name}") for name in ("comparisons", "selections", "simulations")
)


class StoredComparisonSpec(ComparisonSpec, OnDataset):
    pass


class ComparisonJob(Job[StoredComparisonSpec, ComparisonResult]):
    """Every ranked candidate is an ordinary stored fit."""


class StoredSelectionSpec(SelectionSpec, OnDataset):
    pass


class SelectionJob(Job[StoredSelectionSpec, SelectionResult]):
    """The chosen model is an ordinary stored fit."""


class SimulationJob(Job[StudySpec, StudyResult]):
    """A Monte Carlo study."""


@comparisons.post("", **job_responses(ComparisonJob))
async def create_comparison(
    call: Call,
    request: Annotated[
        ComparisonRequest,
        examples.body(
            families=examples.MODEL | {"families": ["gamma_maxwell", "weibull", "gamma", "lognormal"]},
            formulas=examples.MODEL | {"family": "gamma", "candidates": [{}, {"formula": "~ income"}], "folds": 5},
        ),
    ],
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Fit many candidates to the same rows, and rank them by a criterion or by cross-validation."""
    return await submit(call, ComparisonKind(request, call.loader), wait, idempotency_key, "comparisons")


@selections.post("", **job_responses(SelectionJob))
async def create_selection(
    call: Call,
    request: Annotated[
        SelectionRequest,
        examples.body(
            backward=examples.MODEL | {"formula": "food ~ log(income) + income", "family": "gamma", "criterion": "bic"}
        ),
    ],
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Choose among the formula's terms, step by step, on the same rows throughout."""
    return await submit(call, SelectionKind(request, call.loader), wait, idempotency_key, "selections")


@simulations.post("", **job_responses(SimulationJob))
async def create_simulation(
    call: Call,
    spec: Annotated[
        StudyRequest,
        examples.body(
            distribution={
                "family": "gamma_maxwell",
                "parameters": {"scale": 2.75, "alpha": 2},
                "sample_sizes": [50, 100],
            },
            regression={
                "family": "weibull",
                "parameters": {"shape": 1.5},
                "coefficients": {"Intercept": 1, "dose": 0.5},
                "covariates": {"dose": {"distribution": "normal"}},
                "censoring": {"share": 0.4},
                "sample_sizes": [30, 100],
            },
        ),
    ],
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Bias, MSE, interval length and coverage by sample size. A large study spreads over all workers."""
    return await submit(call, SimulationKind(spec, call.loader), wait, idempotency_key, "simulations")


add_refit(comparisons, ComparisonKind, ComparisonJob)
add_refit(selections, SelectionKind, SelectionJob)
router = APIRouter(tags=["Choosing"])
for own, kind, model in (
    (comparisons, ComparisonKind.name, ComparisonJob),
    (selections, SelectionKind.name, SelectionJob),
    (simulations, SimulationKind.name, SimulationJob),
):
    add_collection(own, kind, model)
    router.include_router(own)
