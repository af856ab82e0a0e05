"""A family at given parameters: its functions, quantiles, moments and samples."""

from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import logit

from models.core.arrays import Array, quietly
from models.core.records import Note, Number, Record, Refusal, Request, listing, quoted
from models.core.specification import Seed
from models.distributions.family import Family
from models.distributions.moments import Expectations, log_density_at_zero
from models.distributions.quantiles import log_quantiles, standard_quantile
from models.numerics.jets import constants


class EvaluationSpec(Request):
    parameters: dict[str, float]
    """The scale and every shape, on their natural scales."""
    at: Annotated[list[float], Field(max_length=100_000)] | None = None
    """Where to take the density, cdf, survival and hazard."""
    p: Annotated[list[Annotated[float, Field(ge=0, le=1)]], Field(max_length=100_000)] | None = None
    """The probabilities of the quantiles."""
    moments: Annotated[list[float], Field(max_length=1_000)] | None = None
    """The orders of raw moments."""
    mgf: Annotated[list[float], Field(max_length=1_000)] | None = None
    """Where to take the moment generating function."""
    sample: Annotated[int, Field(ge=0, le=1_000_000)] | None = None
    """How many values to draw."""
    seed: Seed = 0


class Evaluated(Record):
    pdf: list[Number] | None = None
    log_pdf: list[Number] | None = None
    cdf: list[Number] | None = None
    log_cdf: list[Number] | None = None
    survival: list[Number] | None = None
    log_survival: list[Number] | None = None
    hazard: list[Number] | None = None
    quantile: list[Number] | None = None
    moments: list[Number] | None = None
    mgf: list[Number] | None = None
    sample: list[Number] | None = None
    notes: list[Note]


def linked_parameters(family: Family, parameters: dict[str, float]) -> list[Array]:
    """Natural values, checked and put on the scales of their links."""
    if set(parameters) != set(family.parameters):
        raise Refusal(
            "unknown_parameter",
            f"{quoted(family.name)} takes the parameters {listing(family.parameters)}, "
            f"and was given {listing(parameters) or 'none'}.",
        )
    return [linked(family, name, parameters[name]) for name in family.parameters]


@quietly()
def linked(family: Family, name: str, natural: float) -> Array:
    link = family.links[family.parameters.index(name)]
    value = link.apply(np.array([natural]))
    if not np.isfinite(value).all():
        raise Refusal("invalid_parameter", f"{quoted(name)} is {natural:g}. It must be {link.domain}.")
    return value


@quietly()
def evaluate(family: Family, spec: EvaluationSpec) -> Evaluated:
    predictors = linked_parameters(family, spec.parameters)
    shapes = [shape.value for shape in family.relative_shapes(constants(predictors))]
    log_scale = family.scale_of(predictors).item()
    found = {} if spec.at is None else functions_at(family, np.array(spec.at), predictors)
    if spec.p is not None:
        found["quantile"] = np.exp(log_scale + standard_quantile(family, logit(np.array(spec.p)), shapes))
    if spec.moments is not None or spec.mgf is not None:
        expected = Expectations(family, shapes)
        if spec.moments is not None:
            found["moments"] = np.exp([expected.log_moment(r) + r * log_scale for r in spec.moments])
        if spec.mgf is not None:
            found["mgf"] = np.exp([expected.log_generating_function(t * np.exp(log_scale)) for t in spec.mgf])
    if spec.sample is not None:
        log_odds = np.random.default_rng(spec.seed).logistic(size=spec.sample)
        found["sample"] = np.exp(log_quantiles(family, log_odds, predictors))
    notes = [
        Note(code="not_finite", message=f"A null in `{name}` is infinite, or beyond floating point.", count=count)
        for name, values in found.items()
        if (count := int((~np.isfinite(values)).sum()))
    ]
    return Evaluated(**{name: values.tolist() for name, values in found.items()}, notes=notes)


def functions_at(family: Family, y: Array, predictors: list[Array]) -> dict[str, Array]:
    inside = y > 0
    log_y = np.log(np.where(inside, y, 1))
    law = family.law(log_y, constants(predictors))
    cdf, survival = law.log_cdf.value, law.log_survival.value
    # Past the range of floating point a tail is NaN, and the side of the median says which.
    median = log_quantiles(family, np.zeros(1), predictors)
    lost, above = np.isnan(cdf + survival), log_y > median
    logs = {
        "pdf": np.where(inside, np.nan_to_num(law.log_density.value - log_y, nan=-np.inf, neginf=-np.inf), -np.inf),
        "cdf": np.where(inside, np.where(lost, np.where(above, 0, -np.inf), cdf), -np.inf),
        "survival": np.where(inside, np.where(lost, np.where(above, -np.inf, 0), survival), 0),
    }
    hazard = np.where(inside & (above | ~lost), np.exp(law.log_hazard.value - log_y), 0)
    if (y == 0).any():
        logs["pdf"] = np.where(y == 0, log_density_at_zero(family, constants(predictors)).value, logs["pdf"])
        hazard = np.where(y == 0, np.exp(logs["pdf"]), hazard)
    return {"hazard": hazard} | {n: np.exp(v) for n, v in logs.items()} | {f"log_{n}": v for n, v in logs.items()}
