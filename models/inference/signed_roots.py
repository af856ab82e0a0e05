"""Intervals and tests by the modified signed root r* (Barndorff-Nielsen 1986), each from its estimand's own profile."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from models.core.arrays import Array, Integers
from models.core.records import Note
from models.inference.estimands import Estimands, LinearForms
from models.inference.expansion import SCORE, SPARSE, Expansion, farther
from models.inference.neighbourhood import Neighbourhood, Outposts
from models.inference.slices import Sliced, sliced_p_value
from models.inference.uncertainty import Uncertainty

Method = TypeVar("Method")

_FARTHEST_NULL = 12
"""In standard errors. Beyond it a large fit keeps the expansion's p-value: a sample of rows cannot reach so far."""


@dataclass
class SignedRoots(Uncertainty):
    """For one request. Estimands that are not sparse, or past what it can afford, keep the expansion's answer."""

    expansion: Expansion
    neighbourhood: Callable[[], Neighbourhood] | None
    """None if the fit's rows are not at hand."""
    sparse: float = SPARSE
    walks_taken: int = 0
    is_approximate: bool = False
    """Whether any sparse estimand has had to keep the expansion's answer."""

    def _chosen(self, sparsity: Array, walks_each: int) -> Integers:
        """The sparsest first."""
        wanted = np.argsort(-sparsity, kind="stable")[: np.count_nonzero(sparsity > self.sparse)]
        left = self.neighbourhood().affordable_walks - self.walks_taken if self.neighbourhood and len(wanted) else 0
        chosen = wanted[: max(left, 0) // walks_each]
        self.walks_taken += len(chosen) * walks_each
        self.is_approximate |= bool((sparsity[wanted[len(chosen) :]] > SPARSE).any())
        return chosen

    def quantiles(self, estimands: Estimands, p: Array) -> Array:
        local, sliced, scores = estimands.near(self.expansion.centre), self.expansion.sliced(estimands), ndtri(p)
        ends, sparsity = (
            self.expansion.at_scores(estimands, local, sliced, scores),
            self.expansion.sparsity(local, sliced),
        )
        if not (sparsity > self.sparse).any():
            return ends
        # Estimands that agree in all this are the same one, as for rows with the same covariates.
        keys = np.nan_to_num(np.vstack([local.values, sparsity, ends]))
        _, distinct, copies = np.unique(keys, axis=1, return_index=True, return_inverse=True)
        chosen = distinct[self._chosen(sparsity[distinct], len(p))]
        if self.is_approximate and self.expansion.profiled.outposts:
            # The stored profiles cross a ridge and do not follow it, so it counts as a second degree of freedom.
            wider = np.copysign(np.sqrt(-2 * np.log(2 * np.minimum(p, 1 - p))), scores)
            is_rough = (sparsity > SPARSE) & ~np.isin(np.arange(len(sparsity)), chosen)
            ends = np.where(is_rough, self.expansion.at_scores(estimands, local, sliced, wider), ends)
        least = np.full(ends.shape, np.nan) if sliced is None else sliced.at_scores(scores)
        for some, method in self._groups(
            estimands, chosen, sparsity, sliced, (self._own_ends, self._both_ends, self._one_end)
        ):
            end, reached = (
                own.reshape(len(p), -1)
                for own in method(estimands, np.tile(some, len(p)), np.repeat(scores, len(some)))
            )
            # A walk that gives out short of what is known has failed. It has not shown that there is no end.
            known = np.where(np.isnan(least[:, some]), ends[:, some], least[:, some])
            has_failed = np.isinf(end) & ~((reached - known) * scores[:, None] > 0) & np.isfinite(known)
            ends[:, some] = farther(np.where(has_failed, known, end), least[:, some], scores[:, None])
        return ends[:, distinct[copies]]

    def _groups(
        self,
        estimands: Estimands,
        chosen: Integers,
        sparsity: Array,
        sliced: Sliced | None,
        methods: tuple[Method, Method, Method],
    ) -> Iterator[tuple[Integers, Method]]:
        """The estimands that slices pin down, those that need walks from the outposts too, and those that run away."""
        is_pinned = np.zeros(len(sparsity), dtype=bool)
        if sliced is not None:
            points = [
                self.expansion.centre,
                *(each.coefficients for each in self.expansion.profiled.outposts if each.depth < SCORE),
            ]
            is_pinned = sliced.pins(estimands.values(np.array(points)))
        kinds = np.where(np.isinf(sparsity), 2, ~is_pinned)[chosen]
        return ((chosen[kinds == k], method) for k, method in enumerate(methods) if (kinds == k).any())

    @property
    def _near(self) -> Neighbourhood:
        assert self.neighbourhood is not None
        return self.neighbourhood()

    @cached_property
    def _outposts(self) -> Outposts:
        outposts = self.expansion.profiled.outposts
        points = np.reshape([each.coefficients for each in outposts], (-1, len(self.expansion.centre)))
        return Outposts(self._near.problem.whitened(points.T).T, np.array([each.depth for each in outposts]))

    def _own_ends(self, estimands: Estimands, which: Integers, goals: Array) -> tuple[Array, Array]:
        """The ends, and how far each walk came."""
        ends, last = self._near.modified.walk(estimands, self._near.walks(estimands, which, goals))
        return ends, last.estimand

    def _both_ends(self, estimands: Estimands, which: Integers, goals: Array) -> tuple[Array, Array]:
        ends = self._near.ends(estimands, which, goals, self._outposts).estimand
        return ends, ends

    def _one_end(self, estimands: Estimands, which: Integers, goals: Array) -> tuple[Array, Array]:
        walks = self._near.walks_inward(estimands, which, bound_depths(self._near, goals))
        ends, is_inward = np.copysign(np.inf, goals), walks.goals * goals > 0
        reached = ends.copy()
        if is_inward.any():
            ends[is_inward], last = self._near.plain.walk(estimands, walks.take(is_inward))
            reached[is_inward] = last.estimand
        return ends, reached

    def standard_errors(self, estimands: Estimands) -> Array:
        return self.expansion.standard_errors(estimands)

    def p_values(self, estimands: Estimands) -> Array:
        local, sliced = estimands.near(self.expansion.centre), self.expansion.sliced(estimands)
        found, sparsity = self.expansion.tails(estimands, local, sliced), self.expansion.sparsity(local, sliced)
        if (
            self.neighbourhood
            and (sparsity > self.sparse).any()
            and self._near.sample is not self._near.problem.likelihood
        ):
            sparsity[np.abs(local.values) > _FARTHEST_NULL * self.standard_errors(estimands)] = 0
        least = np.nan * found if sliced is None else 2 * ndtr(-sliced.depths_at_zero(local.values))
        for some, method in self._groups(
            estimands, self._chosen(sparsity, 1), sparsity, sliced, (self._own_tails, self._two_tails, self._one_tail)
        ):
            own = np.fmax(method(estimands, some), least[some])
            found[some] = np.where(np.isnan(own), found[some], own)
        return found

    def _own_tails(self, estimands: Estimands, which: Integers) -> Array:
        near, zeros = self._near, np.zeros(len(which))
        return np.asarray(
            2 * ndtr(-np.abs(near.modified.scores_at(estimands, near.walks(estimands, which, zeros), zeros)))
        )

    def _two_tails(self, estimands: Estimands, which: Integers) -> Array:
        near, (points, outpost_depths) = self._near, self._outposts
        depths = -ndtri(self._own_tails(estimands, which) / 2)
        outposts, some = np.nonzero((depths > outpost_depths[:, None]) & (depths < _FARTHEST_NULL))
        if len(some):
            walks = near.walks(estimands, which[some], zeros := np.zeros(len(some)))
            others = near.walks_from(walks, estimands, points[outposts], zeros)
            found = np.abs(near.plain.scores_at(estimands, others, zeros))
            # An interval that reaches the outpost holds all that lies between.
            found[others.origins * walks.origins < 0] = 0
            np.fmin.at(depths, some, np.maximum(found, outpost_depths[outposts]))
        return np.asarray(2 * ndtr(-depths))

    def _one_tail(self, estimands: Estimands, which: Integers) -> Array:
        near, zeros = self._near, np.zeros(len(which))
        walks = near.walks_inward(estimands, which, zeros + 1)
        depths = np.maximum(near.plain.scores_at(estimands, walks, zeros) * walks.goals, 0)
        tail = np.exp(-(depths**2) / 2) if near.lacks_events else ndtr(-depths)
        return np.asarray(np.minimum(2 * tail, 1))

    def joint_p_value(self, forms: LinearForms) -> float:
        sparsity = self.expansion.sparsity(forms.near(self.expansion.centre)).max(keepdims=True)
        if len(self._chosen(sparsity, 1)):
            own = (self._near.joint_p_value if np.isfinite(sparsity).all() else self._near.plain_p_value)(forms)
            if not np.isnan(own):
                return float(np.fmax(own, sliced_p_value(self.expansion.profiled.slices, forms)))
        return self.expansion.joint_p_value(forms)


def bound_depths(near: Neighbourhood, scores: Array) -> Array:
    """The roots of the likelihood ratio at a runaway estimand's ends.

    Where rows have no events the bound is exact: they all survive with the tail's probability. Elsewhere it is r's.
    """
    return np.sqrt(-2 * log_ndtr(-np.abs(scores))) if near.lacks_events else np.abs(scores)


def approximation_notes(uncertainty: Uncertainty) -> list[Note]:
    """After its request has been answered."""
    if not (isinstance(uncertainty, SignedRoots) and uncertainty.is_approximate):
        return []
    cause = (
        "this model was imported without the rows that exact ones need"
        if uncertainty.neighbourhood is None
        else "each exact one takes several refits. Ask for fewer at a time"
    )
    message = f"Some intervals are approximate. They rest on few events, and {cause}."
    return [Note(code="approximate_intervals", message=message)]
