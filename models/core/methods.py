"""The estimators that a user can ask for: the options of each, and what it can do."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from models.core.records import Positive, Request

WeightFunction = Literal["biweight", "huber", "hampel"]
Tuning = Annotated[
    Positive | Annotated[list[Positive], Field(min_length=3, max_length=3)] | None,
    Field(description="The weight function's constant, or Hampel's three in rising order."),
]


class Method(Request):
    """An estimator's options, and what it can do. The rest of the code asks for these, never for its name."""

    title: ClassVar[str]
    """As in: fitted by ..."""
    maximises_likelihood: ClassVar[bool] = False
    """Its fits have criteria, profiles and likelihood ratios, and Newton's method refits them in batches."""
    has_posterior: ClassVar[bool] = False
    """Its intervals are credible ones. It has no p-values, and is not bootstrapped."""
    is_bootstrapped: ClassVar[bool] = False
    """Its intervals come from its own bootstrap, of a sample that is independent and has no covariates."""
    is_consistent: ClassVar[bool] = True
    """It tends to the truth, so data drawn from its fit are like the real ones."""
    needs_sandwich: ClassVar[bool] = False
    """The inverse information is not its covariance."""
    allows_for_dependence: ClassVar[bool] = False
    """It solves estimating equations, so its default intervals can allow for a series that it finds."""


class MaximumLikelihood(Method):
    method: Literal["mle"] = "mle"
    title = "maximum likelihood"
    maximises_likelihood = True
    allows_for_dependence = True


class Robust(Method):
    """The consistent M-estimator, which weights each row by its quantile residual."""

    method: Literal["robust"]
    title = "the robust M-estimator"
    weight_function: WeightFunction = "biweight"
    tuning: Tuning = None
    needs_sandwich = True
    allows_for_dependence = True


class NormalPrior(Request):
    """A normal prior for one coefficient, on the scale of its link."""

    parameter: str = "scale"
    term: str
    mean: Annotated[float, Field(ge=-1e100, le=1e100)] = 0
    sd: Annotated[float, Field(ge=1e-100, le=1e100)]


class Bayes(Method):
    """The posterior of all coefficients."""

    method: Literal["bayes"]
    title = "Bayes' rule"
    prior: Literal["weak", "flat", "empirical"] | list[NormalPrior] = "weak"
    """Coefficients that a list leaves out keep the weak prior."""
    loss: Literal["squared", "absolute", "zero_one", "linex"] = "squared"
    linex_a: float | None = None
    """The constant of the LINEX loss, 1 by default. It cannot be 0."""
    has_posterior = True


class GammaPrior(Request):
    """The prior of each row's median. The rate has the unit 1 / y."""

    shape: Annotated[float, Field(gt=0, le=1e12)] | Literal["empirical"]
    rate: Positive | Literal["empirical"]


class TwoStage(Method):
    """IE-BReg and IE-EBReg as published. They shrink slopes, whatever the sample size."""

    method: Literal["two_stage"]
    title = "the two-stage estimator"
    prior: GammaPrior
    loss: Literal["zero_one", "linex"] = "zero_one"
    linex_a: float | None = None
    """By default the prior's shape."""
    weight_function: WeightFunction | Literal["none"] = "none"
    tuning: Tuning = None
    is_consistent = False


class Spacings(Method):
    """The maximum product of spacings, for one sample with no covariates."""

    method: Literal["spacings"]
    title = "the product of spacings"
    is_bootstrapped = True


class Distance(Method):
    """The least distance between the fitted cdf and the sample's, with no covariates."""

    method: Literal["distance"]
    title = "the least distance"
    statistic: Literal["cramer_von_mises", "anderson_darling", "least_squares"]
    is_bootstrapped = True


Estimator = Annotated[
    MaximumLikelihood | Robust | Bayes | TwoStage | Spacings | Distance, Field(discriminator="method")
]
