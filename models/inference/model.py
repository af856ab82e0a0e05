"""A fitted model: all that prediction needs, and none of the rows."""

from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from models.core.arrays import Array
from models.core.records import Request
from models.core.specification import FitSpec, Selected
from models.distributions.catalogue import family_named
from models.distributions.family import Family
from models.formula.plan import Plan, coefficient_labels
from models.inference.uncertainty import PosteriorDraws, Student, Uncertainty, Wald
from models.numerics.predictor import spans_of


class Model(Request):
    """Coefficients are the user's, on the scales of their links."""

    format: Literal[1] = 1
    spec: FitSpec
    plans: tuple[Plan, ...]
    """The design of the scale and of each shape."""
    coefficients: list[float]
    root: list[list[float]]
    """Times its transpose, the covariance that intervals are made from."""
    runaway: list[list[float]]
    """The directions in which a boundary fit runs off, as columns."""
    bias: list[float]
    """What is added to the coefficients to centre an interval."""
    student: Student
    """For coefficients, and for the confidence intervals of predictions."""
    residual_student: Student
    """For the interval of a new observation."""
    draws: list[list[float]] = Field(default_factory=list)
    """For a Bayes fit, equally weighted draws from the posterior."""

    selection: Selected | None = None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        width = sum(plan.width for plan in self.plans)
        lengths = [len(self.root), len(self.runaway), *map(len, (self.coefficients, self.bias, *self.draws))]
        ragged = any(len(set(map(len, matrix))) != 1 for matrix in (self.root, self.runaway))
        if ragged or set(lengths) != {width}:
            raise ValueError(f"the plans have {width} columns, and the coefficients or their covariance do not match")
        return self

    @cached_property
    def family(self) -> Family:
        return family_named(self.spec.family)

    @property
    def scale_plan(self) -> Plan:
        return self.family.scale_of(self.plans)

    @cached_property
    def labels(self) -> list[tuple[str, str]]:
        return coefficient_labels(self.family.parameters, self.plans)

    @cached_property
    def spans(self) -> list[slice]:
        return spans_of(plan.width for plan in self.plans)

    @cached_property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(name for plan in self.plans for name in plan.inputs))

    @cached_property
    def estimate(self) -> Array:
        return np.array(self.coefficients)

    @cached_property
    def covariance_factor(self) -> Array:
        return np.array(self.root)

    @cached_property
    def runaway_factor(self) -> Array:
        return np.array(self.runaway)

    @cached_property
    def at_boundary(self) -> bool:
        return bool(self.runaway_factor.size)

    @cached_property
    def posterior(self) -> Array:
        return np.array(self.draws)

    @cached_property
    def uncertainty(self) -> Uncertainty:
        if self.draws:
            return PosteriorDraws(self.posterior)
        return Wald(self.estimate + self.bias, self.covariance_factor, self.runaway_factor, self.student)
