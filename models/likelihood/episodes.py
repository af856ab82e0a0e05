"""Join the episodes into which a subject's time was split."""

from dataclasses import replace

import numpy as np

from models.core.arrays import Array, Integers, Mask
from models.likelihood.likelihood import Likelihood


def joined(likelihood: Likelihood) -> Likelihood:
    """The same likelihood on fewer rows: one that is censored where a like one enters goes on as that one.

    What a row could have shown depends on how long it could have been watched, so r* needs the whole subject.
    """
    rows = likelihood.observations
    if rows.floor is None or rows.ceiling is None or rows.size > 1 or not rows.open_above.any():
        return likelihood
    # Rows that agree at random coefficients agree at any.
    predictors = likelihood.predictors(np.random.default_rng(0).normal(size=(1, likelihood.width)))
    traits = np.concatenate(np.broadcast_arrays(*predictors, rows.case_weights, rows.ceiling))
    kinds, entries, exits = np.unique(traits, axis=1, return_inverse=True)[1], rows.floor[0], rows.lower[0]
    goes_on, carries_on = _paired(kinds, np.where(rows.open_above[0], exits, np.inf), entries)
    if not goes_on.any():
        return likelihood
    # Within a kind, any pairing of the entries and the exits that are left gives the same likelihood.
    last, first = np.flatnonzero(~goes_on), np.flatnonzero(~carries_on)
    last, first = last[np.lexsort((exits[last], kinds[last]))], first[np.lexsort((entries[first], kinds[first]))]
    whole = likelihood.take(last)
    return whole.given(replace(whole.observations, floor=entries[None, first]))


def _paired(kinds: Integers, exits: Array, entries: Array) -> tuple[Mask, Mask]:
    """Which exits, and which entries, have a partner of their kind at their time."""
    times = np.unique(np.concatenate([exits, entries]), return_inverse=True)[1]
    leaving, entering = np.unique(np.tile(kinds, 2) * len(times) + times, return_inverse=True)[1].reshape(2, -1)
    pairs = np.minimum(*(np.bincount(own, minlength=len(times)) for own in (leaving, entering)))
    return _ranks(leaving) < pairs[leaving], _ranks(entering) < pairs[entering]


def _ranks(codes: Integers) -> Integers:
    """How many of the same code come before each."""
    order, ranks = np.argsort(codes, kind="stable"), np.empty_like(codes)
    ranks[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return ranks
