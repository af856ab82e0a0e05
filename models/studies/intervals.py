"""The default intervals of many converged fits to independent rows, which share a design."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from models.core.arrays import Array, blocks
from models.inference.estimands import LinearForms
from models.inference.information import is_plentiful
from models.inference.neighbourhood import Neighbourhood
from models.inference.uncertainty import tails
from models.likelihood.problem import Problem
from models.optimise.maximum import Maximum

_FEWEST_PILOTS, _PILOT_ROWS = 2, 600
"""Fits whose profiles are walked: so many, and as many more as hold these rows."""
_AGREEMENT = 0.03
"""In standard errors. Ends that are wrong by this, at random, move a coverage of 95% by under 0.05 points."""
_ROWS_AT_ONCE = 10_000
"""r* keeps some hundred numbers for each."""


def batch_intervals(batch: Problem, fits: Array, factors: Array) -> Array:
    """[end, member, coefficient], from whitened fits and covariance factors, as each member alone would give them.

    Measured in standard errors, the ends of r* hardly vary between samples. Where a few agree, their mean serves all.
    """
    estimates, errors = fits @ batch.transform.T, np.linalg.norm(batch.transform @ factors, axis=2)
    first = Maximum(fits[0], np.nan, factors[0], factors[0, :, :0], np.ones(fits.shape[1]), 0)
    scores, rows = ndtri(tails(batch.spec.level)), len(batch.table)
    if batch.spec.intervals == "normal" or is_plentiful(batch.member(0), first):
        return np.asarray(estimates + scores[:, None, None] * errors)

    def walked(members: slice) -> Array:
        near = Neighbourhood(
            replace(batch, likelihood=batch.likelihood.members(np.arange(len(fits))[members])),
            fits[members],
            first.covariance_factor,
            first.runaway,
        )
        ends, member, which = np.indices((len(scores), *near.fits.shape)).reshape(3, -1)
        every = LinearForms(np.eye(fits.shape[1]))
        found = near.modified.walk(every, near.walks(every, which, scores[ends], member)).estimand
        return found.reshape(-1, *near.fits.shape)

    if len(fits) > (pilots := _FEWEST_PILOTS + _PILOT_ROWS // rows):
        reach = (walked(slice(pilots)) - estimates[:pilots]) / errors[:pilots]
        if reach.std(axis=1, ddof=1).max() < _AGREEMENT:
            return np.asarray(estimates + reach.mean(axis=1, keepdims=True) * errors)
    return np.concatenate([walked(some) for some in blocks(len(fits), _ROWS_AT_ONCE // rows)], axis=1)
