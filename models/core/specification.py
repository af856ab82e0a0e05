"""What a user asks of a fit."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Discriminator, FailFast, Field, Tag, model_validator

from models.core.methods import Estimator, MaximumLikelihood
from models.core.records import Positive, Record, Request

Seed = Annotated[int, Field(ge=0, lt=2**63, description="The same seed gives the same answer.")]
Probability = Annotated[float, Field(gt=0, lt=1)]
Level = Annotated[float, Field(ge=0.01, le=0.999999, description="The coverage of intervals.")]
Knots = Annotated[int, Field(ge=0, le=20)] | Annotated[list[Positive], Field(max_length=20)]


class Limits(Record):
    """Sizes past which a model is refused before anything is allocated."""

    max_coefficients: int = 2_000
    max_design_cells: int = 1_000_000_000


class OneSidedCensoring(Request):
    """Rows that are not events are known only to lie beyond (right) or below (left) their value."""

    type: Literal["right", "left"]
    event: str
    """The column in which true or 1 marks an exact row."""
    event_value: (
        bool | float | str | Annotated[list[bool | float | str], Field(min_length=1, max_length=1000)] | None
    ) = None
    """The value that marks an exact row, for any other coding; or several such."""


class IntervalCensoring(Request):
    """The response is the lower end. 0 or blank there, or blank in `upper`, is an open end."""

    type: Literal["interval"]
    upper: str
    start_window: str | None = None
    """A column: the clock started at some moment in a window so long, from whose opening the ends are measured."""


class Rounding(Request):
    """A value y stands for y ± unit / 2, cut at 0. It is for coarse measurements: counts have their own families."""

    type: Literal["rounded"]
    unit: Positive = 1


class MarkedCensoring(Request):
    """The response's own cells, such as <0.5 and >10, say which rows are censored. A fit takes this by itself."""

    type: Literal["marked"]
    unit: Positive | None = None
    """If the values are rounded too, as counts are. With a unit of 1, <5 is at most 4."""


Censoring = Annotated[OneSidedCensoring | IntervalCensoring | Rounding | MarkedCensoring, Field(discriminator="type")]


class Truncation(Request):
    """Columns of the limits outside which a row could not have been seen."""

    lower: str | None = None
    upper: str | None = None

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.lower is None and self.upper is None:
            raise ValueError("name a `lower` column, an `upper` one, or both")
        return self


class Weights(Request):
    column: str
    kind: Literal["frequency", "sampling", "precision"]
    """Frequencies act as repeated rows. Sampling weights imply the sandwich covariance. With `precision`, a row is the
    average of so many values."""


class PlainCovariance(Request):
    type: Literal["observed", "expected", "sandwich"]


class ClusterCovariance(Request):
    type: Literal["cluster"]
    column: str


class SerialCovariance(Request):
    """Newey and West's covariance, for a series."""

    type: Literal["hac"]
    time: str | None = None
    """The column that orders the rows. By default they are in order already."""
    lags: Annotated[int, Field(ge=0, le=10_000)] | None = None
    """By default floor(4 (n / 100)^(2/9))."""


Covariance = Annotated[PlainCovariance | ClusterCovariance | SerialCovariance, Field(discriminator="type")]


class Shrinkage(Request):
    """The fit maximises l / n - strength (mix Σ|b| + (1 - mix) Σb² / 2), over the formula's standardised slopes."""

    type: Literal["ridge", "lasso", "elastic_net"]
    strength: Annotated[float, Field(ge=1e-12, le=1e12)] | None = None
    """By default it is chosen by cross-validation."""
    mix: Annotated[float, Field(ge=0, le=1)] | None = None
    """For `elastic_net`: the lasso's share, 0.5 by default."""
    grouped: bool = False
    """Keep or drop each term's columns together, such as a factor's levels."""
    folds: Annotated[int, Field(ge=2, le=100)] = 5

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.mix is not None and self.type != "elastic_net" and self.mix != (self.type == "lasso"):
            raise ValueError("`mix` goes with `elastic_net`")
        if self.grouped and not self.lasso_share:
            raise ValueError("a ridge drops nothing, so it cannot be `grouped`")
        return self

    @property
    def lasso_share(self) -> float:
        return {"ridge": 0.0, "lasso": 1.0}.get(self.type, 0.5 if self.mix is None else self.mix)


class ModelOptions(Request):
    """Everything about a fit but its family."""

    formula: str
    """R's notation, such as `cost ~ age + C(region)`. The right side models the log scale."""
    shape_formulas: dict[str, str] = Field(default_factory=dict)
    """A right side for any shape, such as `{"alpha": "~ region"}`."""
    zero: str | None = None
    """A right side, such as `~ 1`, for the logit of the probability of zero. The family then holds above zero."""
    form: Literal["time", "hazards", "odds"] | None = None
    """What the formula's terms multiply. By default the time, or for `royston_parmar` the hazard."""
    knots: Knots | None = None
    """For `royston_parmar`: how many inner knots (2 by default), or where they lie on y's axis."""
    cure: str | None = None
    """A right side, such as `~ 1`, for the logit of the share that never fails."""
    threshold: bool = False
    """y less a constant follows the family."""
    background_hazard: str | None = None
    """A column: each row's known hazard from other causes, at its own y. The family is then that of the excess."""
    fixed: dict[str, float] = Field(default_factory=dict)
    """Shapes that are known, on their natural scales, such as `{"power": 1.5}`."""
    penalty: Shrinkage | None = None
    censoring: Censoring | None = None
    truncation: Truncation | None = None
    weights: Weights | None = None
    covariance: Covariance | None = None
    """By default the inverse observed information."""
    estimator: Estimator = Field(default_factory=MaximumLikelihood)
    level: Level = 0.95
    intervals: Literal["small_sample", "normal"] = "small_sample"
    """`normal` gives the textbook intervals and p-values, for matching other software."""
    complete_in: Annotated[list[str], FailFast()] = Field(default_factory=list)
    """More columns in which a missing value drops the row, so that fits can share their rows."""
    seed: Seed = 0

    @property
    def bound_columns(self) -> list[str]:
        """The columns of interval ends and truncation limits, where blank is an open end."""
        upper = self.censoring.upper if isinstance(self.censoring, IntervalCensoring) else None
        limits = (self.truncation.lower, self.truncation.upper) if self.truncation else ()
        return [name for name in (upper, *limits) if name is not None]

    @property
    def role_columns(self) -> list[str]:
        """The columns of events, weights, clusters and times, where blank drops the row."""
        names = [
            self.censoring.event if isinstance(self.censoring, OneSidedCensoring) else None,
            self.weights.column if self.weights else None,
            self.background_hazard,
            self.window_column,
            self.covariance.column if isinstance(self.covariance, ClusterCovariance) else None,
            self.covariance.time if isinstance(self.covariance, SerialCovariance) else None,
        ]
        return [name for name in names if name is not None]

    @property
    def window_column(self) -> str | None:
        return self.censoring.start_window if isinstance(self.censoring, IntervalCensoring) else None

    @property
    def lifetime_options(self) -> list[str]:
        """Those that are in use."""
        used = {"form": self.form not in (None, "time"), "cure": self.cure is not None, "threshold": self.threshold}
        used |= {
            "background_hazard": self.background_hazard is not None,
            "start_window": self.window_column is not None,
        }
        return [name for name, is_used in used.items() if is_used]

    @property
    def rounding(self) -> float | None:
        """The unit in which the response is recorded."""
        return self.censoring.unit if isinstance(self.censoring, Rounding | MarkedCensoring) else None

    @property
    def case_weight_column(self) -> str | None:
        """The column that says how much each row counts."""
        return self.weights.column if self.weights and self.weights.kind != "precision" else None

    @property
    def precision_column(self) -> str | None:
        return self.weights.column if self.weights and self.weights.kind == "precision" else None

    @property
    def is_lasso(self) -> bool:
        """Or an elastic net. It drops terms, and so has no intervals."""
        return self.penalty is not None and self.penalty.lasso_share > 0

    @property
    def has_sampling_weights(self) -> bool:
        return self.weights is not None and self.weights.kind == "sampling"

    @property
    def covariance_type(self) -> str:
        asked = self.covariance.type if self.covariance else "observed"
        if asked in ("observed", "expected") and (self.has_sampling_weights or self.estimator.needs_sandwich):
            return "sandwich"
        return asked

    @property
    def is_pseudo_likelihood(self) -> bool:
        """Rows are not independent draws, so likelihood ratios have no chi-squared law."""
        return self.has_sampling_weights or self.covariance_type in ("cluster", "hac")


ShapeName = Annotated[str, Field(pattern=r"^[^\W\d]\w{0,29}$")]
Written = Annotated[str, Field(min_length=1, max_length=2000)] | None
_SYNONYMS = {
    "pareto": "lomax", "frechet": "inverse_weibull", "fisk": "loglogistic", "dagum": "exponentiated_loglogistic",
    "genf": "gb2", "gengamma": "generalized_gamma", "generalised_gamma": "generalized_gamma", "singh_maddala": "burr",
    "wald": "inverse_gaussian", "log_normal": "lognormal", "log_logistic": "loglogistic", "bccg": "box_cox_normal",
    "bct": "box_cox_t",
}  # fmt: skip


def catalogued(name: str) -> str:
    """A family's name as the catalogue has it."""
    name = re.sub(r"[\s-]+", "_", name.strip().lower().replace("é", "e"))
    return _SYNONYMS.get(name, name)


FamilyName = Annotated[str, AfterValidator(catalogued)]


class Definition(Request):
    """A family of your own. Its expression is in z, which is y over the scale, and in its shapes."""

    name: Annotated[str, Field(pattern=r"^\w[\w .-]{0,59}$")]
    shapes: Annotated[dict[ShapeName, Literal["log", "logit", "identity", "atanh"]], Field(max_length=5)] = Field(
        default_factory=dict
    )
    """The link of each: for a shape that is positive, from 0 to 1, any number, or from -1 to 1."""
    baseline: FamilyName | None = None
    """With one it is a generator, whose expression is in that family's cdf G and survival S."""
    cdf: Written = None
    survival: Written = None
    cumulative_hazard: Written = None

    @model_validator(mode="after")
    def _has_one_expression(self) -> Self:
        if [self.cdf, self.survival, self.cumulative_hazard].count(None) != 2:
            raise ValueError("give exactly one of `cdf`, `survival` and `cumulative_hazard`")
        return self

    @property
    def expression(self) -> tuple[str, str]:
        """Which function it is, and its text."""
        return next((name, text) for name in ("cdf", "survival", "cumulative_hazard") if (text := getattr(self, name)))

    def __hash__(self) -> int:
        return hash(self.model_dump_json())


AnyFamily = Annotated[
    Annotated[FamilyName, Tag("name")] | Annotated[Definition, Tag("definition")],
    Discriminator(lambda given: "definition" if isinstance(given, dict | Definition) else "name"),
]


def defines_a_family(request: object) -> bool:
    """Whether one is anywhere in it. Checking such a family takes some work."""
    if isinstance(request, Definition):
        return True
    parts = [
        getattr(request, "family", None),
        *(getattr(request, "families", None) or getattr(request, "candidates", None) or ()),
    ]
    return any(map(defines_a_family, filter(None, parts)))


def name_of(family: str | Definition) -> str:
    return family if isinstance(family, str) else family.name


class FitSpec(ModelOptions):
    family: AnyFamily
    """A name from the family list, such as `gamma_maxwell` or `weibull`; or a definition."""


InformationCriterion = Literal["aic", "aicc", "bic", "hqic"]


class SelectionRule(Request):
    direction: Literal["backward", "forward", "both"] = "backward"
    """`both` starts from the full model, and may take a dropped term back."""
    criterion: InformationCriterion | Literal["p_value"] = "aic"
    alpha: Probability = 0.05
    """For `p_value`: a term stays, or enters, if its Wald test's p-value is below this."""
    keep: list[str] = Field(default_factory=list)
    """Terms that always stay in."""


class Selected(Record):
    """How a fit's terms were chosen, so that a bootstrap can choose them again."""

    selection_id: str
    rule: SelectionRule
    formula: str
    candidates: list[str]
