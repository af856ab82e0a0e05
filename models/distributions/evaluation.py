"""A family at given parameters: its functions, quantiles, moments and samples."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import logit

from models.core.arrays import Array, quietly
from models.core.records import Note, Number, Record, Refusal, Request, listing, not_applicable, quoted
from models.core.specification import Seed
from models.distributions.counts import Counts
from models.distributions.defined import Defined
from models.distributions.family import ZERO, Family, MeanFamily
from models.distributions.moments import Expectations, log_density_at_zero, log_moments_with_zeros
from models.distributions.probing import require_sound
from models.distributions.quantiles import drawn_logs, highest_log_odds, log_quantiles
from models.distributions.zeros import log_mass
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


@quietly()
def linked_parameters(family: Family, parameters: dict[str, float]) -> list[Array]:
    """Natural values, checked and put on the scales of their links."""
    if family.knots:
        raise not_applicable(f"{quoted(family.name)} takes its knots from a table. Fit it, and predict from the fit.")
    if set(parameters) != set(family.parameters):
        raise Refusal(
            "unknown_parameter",
            f"{quoted(family.name)} takes the parameters {listing(family.parameters)}, "
            f"and was given {listing(parameters) or 'none'}.",
        )
    found = [linked(family, name, parameters[name]) for name in family.parameters]
    if isinstance(family, Defined) and family.raw:
        require_sound(family.raw, family, [own.value for own in family.relative_shapes(constants(found))])
    return found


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
    found = {} if spec.at is None else functions_at(family, np.array(spec.at), predictors)
    if spec.p is not None:
        found["quantile"] = _recorded(family, log_quantiles(family, logit(np.array(spec.p)), predictors))
    if spec.moments is not None or spec.mgf is not None:
        log_moment, log_generating_function = _expectations(family, predictors)
        if spec.moments is not None:
            found["moments"] = np.exp([log_moment(order) for order in spec.moments])
        if spec.mgf is not None:
            found["mgf"] = np.exp([log_generating_function(argument) for argument in spec.mgf])
    if spec.sample is not None:
        found["sample"] = _recorded(
            family, drawn_logs(family, np.random.default_rng(spec.seed), predictors, (spec.sample,))
        )
    notes = [
        Note(code="not_finite", message=f"A null in `{name}` is infinite, or beyond floating point.", count=count)
        for name, values in found.items()
        if (count := int((~np.isfinite(values)).sum()))
    ]
    return Evaluated(**{name: values.tolist() for name, values in found.items()}, notes=notes)


def _recorded(family: Family, logs: Array) -> Array:
    return np.round(np.exp(logs)) if family.is_count else np.exp(logs)


def _expectations(family: Family, predictors: list[Array]) -> tuple[Callable[[float], float], Callable[[float], float]]:
    """The logs of a raw moment and of the generating function."""
    if isinstance(family, MeanFamily):
        return (
            log_moments_with_zeros(family, predictors),
            lambda argument: family.log_generating_function(np.array(argument), predictors).item(),
        )
    if highest_log_odds(family, predictors) < np.inf:
        return lambda order: np.inf if order > 0 else np.nan, lambda argument: np.inf if argument > 0 else np.nan
    log_scale = family.scale_of(predictors).item()
    expected = Expectations(family, [shape.value for shape in family.relative_shapes(constants(predictors))])
    return (
        lambda order: expected.log_moment(order) + order * log_scale,
        lambda argument: expected.log_generating_function(argument * np.exp(log_scale)),
    )


def _functions_with_zeros(family: Family, y: Array, predictors: list[Array]) -> dict[str, Array]:
    """At a count, and at zero, the density is a probability."""
    own, inside = constants(predictors), np.maximum(y, 0)
    law = family.law(np.log(np.floor(inside) + 0.5) if family.is_count else np.maximum(np.log(inside), ZERO), own)
    cdf, survival = np.where(y < 0, -np.inf, law.log_cdf.value), np.where(y < 0, 0, law.log_survival.value)
    if family.is_count:
        density = np.where(y == np.floor(inside), log_mass(family, Counts(np.floor(inside)), own).value, -np.inf)
    else:
        density = np.where(y > 0, law.log_density.value - np.log(inside), cdf)
    at_risk = np.logaddexp(survival, np.where(family.is_count | (y == 0), density, -np.inf))
    logs = {"pdf": density, "cdf": cdf, "survival": survival}
    return (
        {"hazard": np.exp(density - at_risk)}
        | {n: np.exp(v) for n, v in logs.items()}
        | {f"log_{n}": v for n, v in logs.items()}
    )


def functions_at(family: Family, y: Array, predictors: list[Array]) -> dict[str, Array]:
    if family.holds_zeros:
        return _functions_with_zeros(family, y, predictors)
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
