"""A family whose predictor has a normal part: the distribution of a row from a group that the fit has not seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import log_softmax

from models.core.arrays import Array
from models.core.lazy import lazy
from models.distributions.family import IDENTITY, Family, Shape
from models.distributions.laws import Curve, FromTails, Law
from models.numerics.jets import Jet, as_jet, where
from models.numerics.special import log1mexp, log_sum

_REACH = 6.5
"""In deviations."""
_WIDEST_STEP, _STEP_IN_SPREADS, MOST_NODES = 0.6, 0.55, 401
"""The trapezoid rule's nodes must be closer than the family's own spread, or the mixture is lumpy. At this step it
errs by under 1e-6."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Mixed(Family):
    """Its last shape is the deviation."""

    inner: Family
    parameter: int
    nodes: int

    @property
    def base(self) -> Family:
        return self if self.inner.is_standard and not self.inner.log_never else self.inner.base

    def law(self, log_y: Jet | Array, predictors: Sequence[Jet]) -> Law:
        return _Mixture(self, as_jet(log_y), predictors)

    def at_nodes(self, predictors: Sequence[Jet], axes: int) -> tuple[list[Jet], Callable[[Jet], Jet]]:
        """The inner predictors, with the nodes before `axes` others; and what takes the log mean over the nodes."""
        *own, deviation = predictors
        scores = np.linspace(-_REACH, _REACH, self.nodes).reshape(
            -1, *[1] * max(axes, *(np.ndim(jet.value) for jet in predictors))
        )
        own[self.parameter] = own[self.parameter] + deviation * scores
        return own, lambda logs: log_sum(logs + log_softmax(-(scores**2) / 2))


def nodes_for(deviation: float, spread: float) -> int:
    """`spread` is a change of the predictor that matters."""
    return int(min(2 * np.ceil(_REACH * max(1 / _WIDEST_STEP, deviation / spread / _STEP_IN_SPREADS)) + 1, MOST_NODES))


@cache
def mixed(family: Family, parameter: int, nodes: int) -> Mixed:
    def law_at(t: Curve, *shapes: Jet) -> Law:
        return own.law(t.at, own.arranged(Jet(0.0), shapes)) if own.is_standard else family.law_at(t, *shapes[:-1])

    def log_never(predictors: Sequence[Jet]) -> Jet:
        assert family.log_never is not None
        each, mean = own.at_nodes(predictors, 1)
        return mean(family.log_never(each))

    shapes = (*family.shapes, Shape(f"deviation of {family.parameters[parameter]}", IDENTITY))
    own = Mixed(
        family.name, family.cdf, law_at, shapes, is_count=family.is_count, has_atom=family.has_atom,
        log_never=log_never if family.log_never else None, inner=family, parameter=parameter, nodes=nodes,
    )  # fmt: skip
    return own


class _Mixture(FromTails):
    def __init__(self, family: Mixed, log_y: Jet, predictors: Sequence[Jet]) -> None:
        own, self.mean = family.at_nodes(predictors, np.ndim(log_y.value))
        self.each = family.inner.law(log_y, own)

    @lazy
    def log_density(self) -> Jet:
        return self.mean(self.each.log_density)

    @lazy
    def log_cdf(self) -> Jet:
        return where(self._above.value < -1, lambda: log1mexp(self._above), lambda: self._below)

    @lazy
    def log_survival(self) -> Jet:
        return where(self._above.value < -1, lambda: self._above, lambda: log1mexp(self._below))

    @lazy
    def _below(self) -> Jet:
        return self.mean(self.each.log_cdf)

    @lazy
    def _above(self) -> Jet:
        return self.mean(self.each.log_survival)
