"""What a Monte Carlo study is asked, and what it reports."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from models.core.arrays import Array
from models.core.methods import Estimator, MaximumLikelihood
from models.core.records import Note, Number, Positive, Record, Request
from models.core.specification import AnyFamily, Level, Probability, Seed

Moderate = Annotated[float, Field(ge=-1e12, le=1e12)]


class NormalCovariate(Request):
    distribution: Literal["normal"]
    mean: Moderate = 0
    sd: Annotated[float, Field(gt=0, le=1e12)] = 1

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return rng.normal(self.mean, self.sd, count)


class UniformCovariate(Request):
    distribution: Literal["uniform"]
    low: Moderate = 0
    high: Moderate = 1

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return self.low + (self.high - self.low) * rng.random(count)


class BernoulliCovariate(Request):
    distribution: Literal["bernoulli"]
    p: Probability = 0.5

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return (rng.random(count) < self.p) * 1.0


Covariate = Annotated[NormalCovariate | UniformCovariate | BernoulliCovariate, Field(discriminator="distribution")]


class RandomCensoring(Request):
    """Each row's limit is an independent draw of its own law, times the factor that censors this share."""

    type: Literal["right"] = "right"
    share: Annotated[float, Field(gt=0, le=0.95)]


class Contamination(Request):
    """A share of the responses is multiplied by a factor."""

    share: Annotated[float, Field(gt=0, lt=0.5)]
    factor: Positive


class StudySpec(Request):
    family: AnyFamily
    parameters: dict[str, float] = Field(default_factory=dict)
    """Every shape, and the scale too unless there are `coefficients`, on their natural scales.

    With `zero`, that share of the responses is 0."""
    coefficients: dict[str, Moderate] | None = None
    """Of the log scale: `Intercept`, and a slope for each covariate."""
    covariates: Annotated[dict[str, Covariate], Field(max_length=200)] = Field(default_factory=dict)
    """Drawn once for each sample size, and then held fixed."""
    censoring: RandomCensoring | None = None
    contamination: Contamination | None = None
    sample_sizes: Annotated[list[Annotated[int, Field(ge=2, le=1_000_000)]], Field(min_length=1, max_length=1_000)]
    replicates: Annotated[int, Field(ge=2, le=10_000_000)] = 1000
    estimator: Estimator = Field(default_factory=MaximumLikelihood)
    estimators: Annotated[list[Estimator], Field(min_length=1, max_length=12)] | None = None
    """In place of `estimator`: several, on the same samples."""
    level: Level = 0.95
    intervals: Literal["small_sample", "normal"] = "small_sample"
    seed: Seed = 0

    @model_validator(mode="after")
    def _lists_one_way(self) -> Self:
        if self.estimators and self.estimator != MaximumLikelihood():
            raise ValueError("send `estimator` or `estimators`, not both")
        return self


class StudyItem(Record):
    """One parameter at one sample size. Each `_se` is a Monte Carlo standard error."""

    estimator: str | None = None
    """Its method, and the options that were given. Null in a study of format 1."""
    n: int
    parameter: str
    term: str | None
    """Null, and the scale natural, for a value given in `parameters`."""
    truth: float
    average: Number
    bias: Number
    bias_se: Number
    mse: Number
    mse_se: Number
    average_length: Number
    average_length_se: Number
    coverage: Number
    coverage_se: Number
    failures: int
    """Replicates that failed or ended at a boundary. They are left out."""


class StudyResult(Record):
    items: list[StudyItem]
    notes: list[Note]
