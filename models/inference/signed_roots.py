"""Intervals and tests by the modified signed root r* (Barndorff-Nielsen 1986), each from its estimand's own profile."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from models.core.arrays import Array, Integers
from models.core.records import Note
from models.inference.estimands import Estimands, LinearForms
from models.inference.expansion import SPARSE, Expansion
from models.inference.neighbourhood import Neighbourhood, Outposts
from models.inference.uncertainty import Uncertainty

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
        local, scores = estimands.near(self.expansion.centre), ndtri(p)
        ends, sparsity = self.expansion.at_scores(estimands, local, scores), self.expansion.sparsity(local)
        if not (sparsity > self.sparse).any():
            return ends
        # Estimands that agree in all this are the same one, as for rows with the same covariates.
        keys = np.nan_to_num(np.vstack([local.values, sparsity, ends]))
        _, distinct, copies = np.unique(keys, axis=1, return_index=True, return_inverse=True)
        chosen = distinct[self._chosen(sparsity[distinct], len(p))]
        for some, method in (
            (np.isfinite(sparsity[chosen]), self._both_ends),
            (np.isinf(sparsity[chosen]), self._one_end),
        ):
            if some.any():
                which, goals = np.tile(chosen[some], len(p)), np.repeat(scores, some.sum())
                ends[:, chosen[some]] = method(estimands, which, goals).reshape(len(p), -1)
        return ends[:, distinct[copies]]

    @property
    def _near(self) -> Neighbourhood:
        assert self.neighbourhood is not None
        return self.neighbourhood()

    @cached_property
    def _outposts(self) -> Outposts:
        outposts = self.expansion.profiled.outposts
        points = np.reshape([each.coefficients for each in outposts], (-1, len(self.expansion.centre)))
        return Outposts(self._near.problem.whitened(points.T).T, np.array([each.depth for each in outposts]))

    def _both_ends(self, estimands: Estimands, which: Integers, goals: Array) -> Array:
        return self._near.ends(estimands, which, goals, self._outposts).estimand

    def _one_end(self, estimands: Estimands, which: Integers, goals: Array) -> Array:
        walks = self._near.walks_inward(estimands, which, bound_depths(self._near, goals))
        ends, is_inward = np.copysign(np.inf, goals), walks.goals * goals > 0
        if is_inward.any():
            ends[is_inward] = self._near.plain.walk(estimands, walks.take(is_inward)).estimand
        return ends

    def standard_errors(self, estimands: Estimands) -> Array:
        return self.expansion.standard_errors(estimands)

    def p_values(self, estimands: Estimands) -> Array:
        local, found = estimands.near(self.expansion.centre), self.expansion.p_values(estimands)
        sparsity = self.expansion.sparsity(local)
        if (
            self.neighbourhood
            and (sparsity > self.sparse).any()
            and self._near.sample is not self._near.problem.likelihood
        ):
            sparsity[np.abs(local.values) > _FARTHEST_NULL * self.standard_errors(estimands)] = 0
        chosen = self._chosen(sparsity, 1)
        for some, method in (
            (np.isfinite(sparsity[chosen]), self._two_tails),
            (np.isinf(sparsity[chosen]), self._one_tail),
        ):
            if some.any():
                own = method(estimands, chosen[some])
                found[chosen[some]] = np.where(np.isnan(own), found[chosen[some]], own)
        return found

    def _two_tails(self, estimands: Estimands, which: Integers) -> Array:
        near, zeros = self._near, np.zeros(len(which))
        walks = near.walks(estimands, which, zeros)
        depths = np.abs(near.modified.scores_at(estimands, walks, zeros))
        for point, depth in zip(*self._outposts, strict=True):
            if len(some := np.flatnonzero((depths > depth) & (depths < _FARTHEST_NULL))):
                starts = np.tile(point, (len(some), 1))
                others = near.walks_from(walks.take(some), estimands, starts, zeros[some])
                other = np.abs(near.plain.scores_at(estimands, others, zeros[some]))
                # An interval that reaches the outpost holds all that lies between.
                other[others.origins * walks.origins[some] < 0] = depth
                depths[some] = np.fmin(depths[some], np.where(np.abs(other) > depth, other, depth))
        return np.asarray(2 * ndtr(-depths))

    def _one_tail(self, estimands: Estimands, which: Integers) -> Array:
        near, zeros = self._near, np.zeros(len(which))
        walks = near.walks_inward(estimands, which, zeros + 1)
        depths = np.maximum(near.plain.scores_at(estimands, walks, zeros) * walks.goals, 0)
        tail = np.exp(-(depths**2) / 2) if near.lacks_events else ndtr(-depths)
        return np.asarray(np.minimum(2 * tail, 1))

    def joint_p_value(self, forms: LinearForms) -> float:
        sparsity = self.expansion.sparsity(forms.near(self.expansion.centre)).max(keepdims=True)
        is_chosen = np.isfinite(sparsity).all() and len(self._chosen(sparsity, 1))
        p_value = self._near.joint_p_value(forms) if is_chosen else np.nan
        return self.expansion.joint_p_value(forms) if np.isnan(p_value) else p_value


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
