"""Comparisons, selections and Monte Carlo studies."""

from typing import Annotated

from fastapi import APIRouter, Response

from app.problems import too_large
from app.routes import examples
from app.routes.analyses import check_replicates
from app.routes.common import Call, IdempotencyKey, Wait
from app.routes.fits import OnDataset, WithData, checked_cells, fit_cells
from app.routes.jobs import add_collection
from app.routes.submission import Job, Order, job_responses, submit
from app.storage.database import Scope
from models.choosing.comparison import ComparisonResult, ComparisonSpec, ranking_rule, read_candidates
from models.choosing.selection import SelectionResult, SelectionSpec, check_rule
from models.likelihood.formulas import read_formulas
from models.studies.specification import StudyResult, StudySpec
from models.studies.study import Study

comparisons, selections, simulations = (
    APIRouter(prefix=f"/v1/{name}") for name in ("comparisons", "selections", "simulations")
)


class ComparisonRequest(ComparisonSpec, WithData):
    """A fit's fields, with the families or candidates to try."""


class StoredComparisonSpec(ComparisonSpec, OnDataset):
    pass


class ComparisonJob(Job[StoredComparisonSpec, ComparisonResult]):
    """Every ranked candidate is an ordinary stored fit."""


class SelectionRequest(SelectionSpec, WithData):
    """A fit's fields, with the rule by which terms go in and out."""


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

    def check(scope: Scope) -> Order:
        dataset = request.dataset(call, scope)
        candidates = read_candidates(request, list(dataset.types), call.node.settings.limits)
        folds = ranking_rule(request, candidates)[1] or 0
        return request.order("comparison", dataset, (1 + folds) * sum(fit_cells(each, dataset) for each in candidates))

    return await submit(call, check, wait, idempotency_key, "comparisons")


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

    def check(scope: Scope) -> Order:
        dataset, (spec, rule) = request.dataset(call, scope), request.parts()
        formulas = read_formulas(spec, list(dataset.types), call.node.settings.limits)
        check_rule(formulas, rule)
        return request.order("selection", dataset, checked_cells(formulas, dataset) * len(formulas.sides[0].terms) ** 2)

    return await submit(call, check, wait, idempotency_key, "selections")


@simulations.post("", **job_responses(SimulationJob))
async def create_simulation(
    call: Call,
    spec: Annotated[
        StudySpec,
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

    def check(_: Scope) -> Order:
        study, stored, limit = Study(spec), spec.model_dump(), call.node.settings.max_simulated_rows
        check_replicates(call, spec.replicates)
        study.check()
        if study.work > limit:
            raise too_large(
                "simulated rows in a study (a row of a slow family or estimator counts as several)",
                limit,
                "max_simulated_rows",
            )
        shares = study.shares()
        pieces = [{"study": stored, "number": k, "share": share.model_dump()} for k, share in enumerate(shares)]
        return Order("simulation", stored, study.work * 3, pieces=pieces if len(pieces) > 1 else [])

    return await submit(call, check, wait, idempotency_key, "simulations")


router = APIRouter(tags=["Choosing"])
for own, kind, model in (
    (comparisons, "comparison", ComparisonJob),
    (selections, "selection", SelectionJob),
    (simulations, "simulation", SimulationJob),
):
    add_collection(own, kind, model)
    router.include_router(own)
