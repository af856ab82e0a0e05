"""The catalogue of families, and each distribution by itself."""

from typing import Annotated

from fastapi import APIRouter, Response

from app.web import examples
from app.web.common import Call, Limit, Offset, Page, answer
from app.web.families import Name, family_in_path
from models.core.records import Record
from models.core.specification import AnyFamily
from models.distributions.catalogue import FAMILIES, family_named
from models.distributions.evaluation import Evaluated, EvaluationSpec, evaluate
from models.distributions.family import Family

router = APIRouter(prefix="/v1/families", tags=["Families"])


class FamilyInfo(Record):
    name: str
    parameters: list[str]
    links: dict[str, str]
    formula: str
    """The cdf, with z = y / scale. P and Q are the regularised incomplete gamma functions."""
    scale_is: str
    baseline: str | None
    generator: str | None

    @classmethod
    def of(cls, family: Family) -> "FamilyInfo":
        return cls(
            name=family.name,
            parameters=list(family.parameters),
            links=family.link_names,
            formula=family.cdf,
            scale_is=family.scale_is,
            baseline=family.baseline,
            generator=family.generator,
        )


class FamilyList(Page[FamilyInfo]):
    """The baselines, then each generator's families."""


@router.get("", response_model=FamilyList)
def list_families(offset: Offset = 0, limit: Limit = 1_000) -> Response:
    """Every family that can be fitted."""
    return answer(
        {"items": [FamilyInfo.of(f) for f in list(FAMILIES.values())[offset:][:limit]], "total": len(FAMILIES)}
    )


@router.get("/{name}", response_model=FamilyInfo)
def get_family(name: Name) -> Response:
    """Its parameters, their links and its cdf."""
    return answer(FamilyInfo.of(family_in_path(name)))


@router.post("/{name}/evaluate", response_model=Evaluated)
def evaluate_family(
    call: Call,
    name: Name,
    spec: Annotated[
        EvaluationSpec,
        examples.body(
            gamma_maxwell={"parameters": {"scale": 2.75, "alpha": 2}, "at": [1, 5], "p": [0.5], "moments": [1, 2]}
        ),
    ],
) -> Response:
    """The density, cdf, survival, hazard, quantiles, moments, generating function and samples."""
    call.needs_delegate(spec.sample or 0)
    return answer(evaluate(family_in_path(name), spec).model_dump(exclude_none=True))


class EvaluationRequest(EvaluationSpec):
    family: AnyFamily


@router.post("/evaluate", response_model=Evaluated)
def evaluate_definition(
    call: Call,
    request: Annotated[
        EvaluationRequest,
        examples.body(sine={"family": examples.DEFINITION, "parameters": {"scale": 1, "a": 2}, "p": [0.5]}),
    ],
) -> Response:
    """The same for a family that the request names or defines."""
    call.needs_delegate(request.sample or 0)
    return answer(evaluate(family_named(request.family), request).model_dump(exclude_none=True))
