"""Cross-validation: score each row by a fit that has not seen it."""

from dataclasses import replace
from itertools import islice

import numpy as np

from models.core.arrays import Array, blocks
from models.core.records import Refusal
from models.estimators.catalogue import point_estimates
from models.estimators.refitting import shrunk_again, with_new_groups
from models.inference.fitted import Fitted
from models.inference.resampling import held_out_weights
from models.likelihood.likelihood import Likelihood
from models.optimise.refits import batches
from models.prediction.scoring import crps, log_scores, recorded

_UNSEEN = 1e-8
"""A direction with less than this of X'X, to which an average row adds 1, is zero in the training rows."""


def cross_validate(fitted: Fitted, folds: int) -> tuple[float, float]:
    """The mean log score and CRPS of the held-out rows. Refits keep the fit's smoothness, or its penalty."""
    likelihood, totals = fitted.likelihood, np.zeros(2)
    every = held_out_weights(fitted.problem, folds)
    for batch in batches(folds, likelihood):
        held = np.array(list(islice(every, batch.stop - batch.start)))
        for (own, coefficients), weights in zip(
            _trained(fitted, likelihood.observations.case_weights - held), held, strict=True
        ):
            rows = np.flatnonzero(weights)
            for some in (rows[run] for run in blocks(len(rows), 128 if fitted.model.random else 1024) if len(rows)):
                part = own.take(some)
                given = part.family, part.observations, part.predictors(coefficients[None])
                totals += (
                    np.concatenate([log_scores(*given), crps(*given, recorded(part.observations, fitted.model))])
                    @ weights[some]
                )
    log_score, ranked = totals / likelihood.observations.total
    return log_score, ranked


def _trained(fitted: Fitted, weights: Array) -> list[tuple[Likelihood, Array]]:
    """For each fold, the likelihood that predicts its held-out rows, and the coefficients."""
    problem, likelihood, predicting = (
        fitted.problem,
        fitted.likelihood.weighted(weights),
        [fitted.likelihood] * len(weights),
    )
    if fitted.model.random:
        predicting, points = map(list, zip(*(with_new_groups(fitted, own) for own in weights), strict=True))
        found = np.array(points)
    elif problem.spec.is_lasso:
        found = shrunk_again(fitted, weights)
    elif problem.spec.estimator.maximises_likelihood:
        found = fitted.refitter.climb(likelihood, np.tile(fitted.coefficients, (len(weights), 1))).coefficients
    else:
        found = point_estimates(replace(problem, likelihood=likelihood))
    if np.isnan(found).any():
        raise Refusal(
            "no_convergence",
            "The model could not be fitted without one of the folds. Use more folds, or a simpler model.",
        )
    for design, span, intercepts in zip(likelihood.designs, likelihood.spans, problem.intercepts, strict=True):
        found[:, span] = _without_unseen(
            found[:, span], design.gram((weights > 0) * 1.0) + likelihood.held[span, span], intercepts[span]
        )
    return list(zip(predicting, found, strict=True))


def _without_unseen(coefficients: Array, gram: Array, intercepts: Array) -> Array:
    """Of all the [fold, coefficient] that fit the training rows alike, those whose predictor varies least.

    A refit keeps what the full fit knew of a level that only the held-out rows have. Here that is forgotten,
    and the level gets the mean predictor of the other rows. `gram` is each fold's whitened X'X.
    """
    sizes, axes = np.linalg.eigh(gram)
    unseen = axes * (sizes < _UNSEEN)[:, None]
    seen = coefficients - np.matvec(unseen, np.vecmat(coefficients, unseen))
    level = intercepts / np.maximum(np.linalg.norm(intercepts), 1e-300)
    hidden = np.matvec(unseen, np.vecmat(level, unseen))  # The part of a constant predictor that is unseen.
    mean = seen @ level / np.maximum(1 - hidden @ level, _UNSEEN)
    return np.asarray(seen + mean[:, None] * hidden)
