"""A fitted model: all that prediction needs, and none of the rows."""

from collections.abc import Callable, Sized
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from models.core.arrays import Array
from models.core.records import Request, not_applicable
from models.core.specification import FitSpec, Selected
from models.distributions.catalogue import family_of
from models.distributions.family import Family
from models.formula.plan import Plan, coefficient_labels
from models.inference.dispersion import overdispersed
from models.inference.estimands import Local
from models.inference.expansion import OTHER_SCORES, SPARSE, Expansion, Profiled
from models.inference.extent import Extent
from models.inference.levels import RandomEffects
from models.inference.neighbourhood import Neighbourhood
from models.inference.signed_roots import SignedRoots
from models.inference.uncertainty import NoIntervals, PosteriorDraws, Student, Uncertainty, Wald
from models.inference.widening import Widened, Widening, widened
from models.likelihood.formulas import response_of
from models.numerics.predictor import spans_of


class Model(Request):
    """Coefficients are the user's, on the scales of their links."""

    format: Literal[1, 2] = 2
    spec: FitSpec
    plans: tuple[Plan, ...]
    """The design of the scale and of each shape."""
    coefficients: list[float]
    root: list[list[float]]
    """Times its transpose, the covariance that intervals are made from, unless there is a `widening`."""
    runaway: list[list[float]]
    """The directions in which a boundary fit runs off, as columns."""
    profiled: Profiled | None = None
    """Where information is too scarce for Wald's intervals."""
    widening: Widening | None = None
    """Under a sandwich, clusters or serial correlation."""
    rivals: list["Rival"] = Field(default_factory=list, max_length=20)
    """For the fit that a comparison recommends: the others that are nearly as good."""
    extent: Extent | None = None
    residual_student: Student = Field(default_factory=Student)
    """Where a new row's interval is Student's."""
    held_shape: float | None = None
    """For a Poisson fit to overdispersed counts: the log shape of the negative binomial that new ones follow."""
    bias: list[float] = Field(default_factory=list)
    """The shift of the centre that a model of format 1 has."""
    student: Student = Field(default_factory=Student)
    edf: Annotated[float, Field(ge=0)] | None = None
    precisions: list[Annotated[float, Field(ge=0)]] = Field(default_factory=list)
    """For a penalised fit: its effective number of parameters, and the quadratic penalty on each coefficient."""
    strength: Annotated[float, Field(gt=0)] | None = None
    """Of its `penalty`."""
    random: RandomEffects | None = None
    draws: list[list[float]] = Field(default_factory=list)
    """Equally weighted draws from a posterior, or from a bootstrap's confidence distribution."""

    knots: list[float] = Field(default_factory=list, max_length=22)
    """Of `royston_parmar`, in log y."""
    dates: list[str] = Field(default_factory=list)
    """The columns whose numbers are days."""
    selection: Selected | None = None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        width = sum(plan.width for plan in self.plans)
        matrices, points = [self.root, self.runaway], [self.coefficients, self.bias or self.coefficients, *self.draws]
        by_axis: list[Sized] = []
        points.append(self.precisions or self.coefficients)
        if own := self.profiled:
            points += [end for each in own.profiles for end in (each.lower, each.upper)] + own.bounds
            if [len(each) for each in own.other_bounds] not in ([], [len(own.bounds)] * len(OTHER_SCORES)):
                raise ValueError("the bounds do not match at every score")
            points += [point for each in own.other_bounds for point in each]
            points += [point for group in own.sparse for point in group.edge]
            points += [each.coefficients for each in own.outposts] + [each.coefficients for each in own.slices]
            matrices += [each.factor for each in own.slices]
            by_axis.append(own.sparsities)
            if max(own.profiled_axes, default=-1) >= len(own.sparsities):
                raise ValueError("a profile is along an axis that the covariance lacks")
            if any((each.inward or 0) > place for place, each in enumerate(own.slices)):
                raise ValueError("a slice's neighbour must come before it")
        if self.widening:
            matrices += [self.widening.factor, self.widening.unsupported]
            by_axis.append(self.widening.df)
            points += [self.widening.shift, self.widening.excess]
        is_ragged = any(len(set(map(len, matrix))) != 1 for matrix in matrices) or any(
            len(own) != len(self.root[0]) for own in by_axis
        )
        if is_ragged or {*map(len, matrices), *map(len, points)} != {width}:
            raise ValueError(f"the plans have {width} columns, and the coefficients or their covariance do not match")
        return self

    @cached_property
    def family(self) -> Family:
        return family_of(self.spec, self.knots)

    @cached_property
    def divisor(self) -> str | float:
        return response_of(self.spec)[1]

    @cached_property
    def has_optional_inputs(self) -> bool:
        return isinstance(self.divisor, str) or self.spec.precision_column is not None or bool(self.random)

    @cached_property
    def predictive_family(self) -> Family:
        """That of a new response."""
        return overdispersed(self.family, self.held_shape)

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
        return list(dict.fromkeys(name for plan in self.every_plan for name in plan.inputs))

    @property
    def every_plan(self) -> list[Plan]:
        """With those of the random effects."""
        return [*self.plans, *(plan for block in (self.random.blocks if self.random else ()) for plan in block.plans)]

    def level_table(self) -> dict[str, NDArray[Any]]:
        if self.random is None:
            raise not_applicable("The model has no random effects. Write them in its formula, as (1 | group).")
        return self.random.table(self.family.parameters, self.spec.level, self.dates)

    @cached_property
    def group_columns(self) -> list[str]:
        """Those that a new row may lack, or leave blank."""
        return [name for name in (self.random.group_columns if self.random else ()) if name not in self.inputs]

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
    def wald(self) -> Wald:
        centre = self.estimate + self.bias if self.bias else self.estimate
        return Wald(centre, self.covariance_factor, self.runaway_factor, self.student)

    @cached_property
    def stored_uncertainty(self) -> Uncertainty:
        """What it gives without its rows."""
        if self.draws:
            return PosteriorDraws(self.posterior)
        if self.spec.is_lasso:
            return NoIntervals(self.estimate, self.covariance_factor, self.runaway_factor)
        own = self.wald if self.profiled is None else Expansion(self.wald, self.profiled)
        return own if self.widening is None else widened(own, self.wald, self.widening)

    def errors_of(self, local: Local) -> Array:
        """Standard errors from the covariance that holds."""
        own = self.stored_uncertainty
        return (own.robust if isinstance(own, Widened) else self.wald).errors_of(local)

    @cached_property
    def may_need_rows(self) -> bool:
        """Whether some of its intervals are exact only with the rows that it was fitted to."""
        own = self.stored_uncertainty
        return isinstance(own, Expansion) and (self.at_boundary or own.sparsities.max(initial=0) > SPARSE)

    def uncertainty(self, neighbourhood: Callable[[], Neighbourhood] | None = None) -> Uncertainty:
        """For one request. `neighbourhood` is called only if an interval needs the rows."""
        own = self.stored_uncertainty
        return SignedRoots(own, neighbourhood) if isinstance(own, Expansion) and self.may_need_rows else own


class Rival(Request):
    weight: Annotated[float, Field(gt=0, le=1e6)]
    """Beside 1 for the recommended fit."""
    model: Model
