"""IE-BReg and IE-EBReg: estimate each row's median under a gamma prior, then regress the logs."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from models.core.arrays import Array
from models.core.methods import MaximumLikelihood, TwoStage
from models.core.progress import Progress, unreported
from models.core.records import Note, Refusal, not_applicable
from models.distributions.catalogue import FAMILIES
from models.estimators.estimate import Estimate, check_linex
from models.estimators.maximum_likelihood import maximum_likelihood
from models.estimators.reporting import reported
from models.estimators.weighting import Weighting
from models.inference.intervals import textbook_intervals
from models.inference.measures import fit_measures
from models.inference.resampling import resampled_weights
from models.inference.results import Extras, UsedPrior
from models.likelihood.formulas import Formulas
from models.likelihood.likelihood import Likelihood
from models.likelihood.problem import Problem
from models.numerics.design import Design
from models.numerics.newton import is_positive_definite, maximise
from models.numerics.special import LOG_2
from models.numerics.weighted import MAD_TO_SD, weighted_median
from models.optimise.refits import batches
from models.optimise.search import find_maximum

_MOST_STEPS = 1000
"""Reweighting converges only linearly, and more slowly once it is damped."""
_TOLERANCE = 1e-10
"""Of the last step in the fit itself, which is tight for the same reason."""
_REVERSAL, _SETTLING_STEPS = 0.9, 10
"""A step that undoes this share of the last one is a cycle, unless it is among the first, which may overshoot."""
_LONG_RUN = 150
"""So many steps without settling are taken for a longer cycle."""
_SHRINKS = Note(
    code="shrunk_slopes",
    message="This estimator shrinks slopes towards zero however many rows there are, so its intervals show its own "
    "spread and do not cover the true coefficients. Compare `maximum_likelihood`, or use `bayes` or `robust`.",
)


@dataclass(frozen=True)
class _Fits:
    """Every first axis is the member: one set of case weights. A member that failed has NaN coefficients."""

    coefficients: Array
    shape: Array
    rate: Array
    weights: Array
    steps: int


def check_two_stage(formulas: Formulas) -> None:
    spec, estimator = formulas.spec, formulas.spec.estimator
    assert isinstance(estimator, TwoStage)
    Weighting.of(estimator.weight_function, estimator.tuning)
    check_linex(estimator.loss, estimator.linex_a)
    if formulas.family.name != "inverse_exponential" or spec.censoring or spec.truncation or spec.zero:
        raise not_applicable(
            "The `two_stage` estimator is defined for `inverse_exponential` with exact rows alone. "
            "For another family, for `zero`, or for censored or truncated rows, use `bayes`."
        )


def two_stage_point(problem: Problem) -> Array:
    return np.asarray(_checked_fit(problem).coefficients[0])


def two_stage(problem: Problem, progress: Progress) -> Estimate:
    own, rng = _checked_fit(problem), np.random.default_rng(problem.spec.seed)
    replicates = int(np.clip(2e7 / len(problem.likelihood), 99, 999))
    found = np.empty((replicates, problem.likelihood.width))
    for batch in batches(replicates, problem.likelihood):
        found[batch] = _fit(problem, resampled_weights(problem, rng, batch.stop - batch.start), 1e-5).coefficients
        progress(batch.stop / replicates)
    found = found[np.isfinite(found).all(axis=1)]
    notes, failures = [_SHRINKS], replicates - len(found)
    if len(found) < replicates / 4:
        raise Refusal(
            "replicates_failed",
            f"{failures} of the {replicates} bootstrap replicates behind the standard errors failed. "
            "Give the prior's shape as a number, merge rare levels, or use Huber's weights.",
        )
    if failures:
        message = (
            f"{failures} of the {replicates} bootstrap replicates behind the standard errors failed, and are left out."
        )
        notes.append(Note(code="replicates_failed", message=message, count=failures))
    covariance_factor = np.linalg.qr((found - found.mean(axis=0)) / np.sqrt(len(found) - 1)).R.T
    plain = problem.asking(estimator=MaximumLikelihood())
    extras = Extras(
        prior=UsedPrior(shape=own.shape.item(), rate=own.rate.item()),
        maximum_likelihood=reported(plain, maximum_likelihood(plain, unreported)).result.coefficients,
        measures=fit_measures(problem, own.coefficients[0]),
    )
    method = "The estimate and its standard error from a bootstrap of cases, against the normal law."
    intervals = textbook_intervals(problem, own.coefficients[0], covariance_factor, method=method)
    return Estimate(
        own.coefficients[0],
        covariance_factor,
        intervals,
        own.steps,
        row_weights=own.weights[0],
        extras=extras,
        notes=notes,
    )


def _spec(problem: Problem) -> TwoStage:
    assert isinstance(problem.spec.estimator, TwoStage)
    return problem.spec.estimator


def _checked_fit(problem: Problem) -> _Fits:
    observations, spec = problem.likelihood.observations, _spec(problem)
    own = _fit(problem, observations.case_weights, _TOLERANCE)
    shape, rate = own.shape.item(), own.rate.item()
    median = weighted_median(np.exp(observations.lower), observations.case_weights).item()
    if np.isnan(shape + rate):
        raise Refusal(
            "prior_at_infinity",
            "The marginal likelihood rises for ever with the prior's shape: the responses vary no more than one "
            "inverse exponential would make them. Give `prior.shape` as a number.",
        )
    if spec.prior.rate != "empirical" and (shape + 1) / rate < median:
        raise Refusal(
            "prior_too_low",
            "Under this prior no row's estimate can pass (shape + 1) / rate = "
            f"{(shape + 1) / rate:.4g}, and the median "
            f'response is {median:.4g}. The rate has the unit 1 / y: lower it, or make it "empirical".',
        )
    if spec.loss == "linex" and (spec.linex_a or 0) >= shape + 1:
        raise Refusal("invalid_request", f"`linex_a` must be below the prior's shape plus 1, which is {shape + 1:.4g}.")
    if np.isnan(own.coefficients).any():
        raise Refusal(
            "no_convergence",
            f"The {spec.weight_function} weights did not settle, even with damped steps, or left a coefficient "
            "without rows. Try Huber's weights, or a larger `tuning`.",
        )
    return own


def _fit(problem: Problem, case_weights: Array, tolerance: float) -> _Fits:
    """Both stages, for each member of `case_weights` [member, row]."""
    likelihood, spec = problem.likelihood, _spec(problem)
    design, y = likelihood.scale_design, np.exp(likelihood.observations.lower)
    offset = likelihood.scale_offset
    shape, rate = _prior(likelihood.weighted(case_weights), spec)
    targets = np.broadcast_to(_log_estimates(y, shape, rate, spec) - offset, case_weights.shape)
    weighting, weights = Weighting.of(spec.weight_function, spec.tuning), np.ones_like(case_weights)
    if spec.weight_function == "none":
        return _Fits(_least_squares(design, targets, case_weights), shape, rate, weights, 1)

    start = np.tile(find_maximum(likelihood, problem.intercepts).coefficients, (len(case_weights), 1))
    found = maximise(likelihood.weighted(case_weights), start, np.ones(design.width)).coefficients
    left = np.arange(len(case_weights))
    damping = np.ones((len(case_weights), 1))
    last = np.zeros_like(found)
    for steps in range(1, _MOST_STEPS + 1):
        errors = y - np.exp(design.times(found[left]) + offset)
        weights[left] = weighting(errors / (MAD_TO_SD * weighted_median(np.abs(errors), case_weights[left])))
        step = _least_squares(design, targets[left], case_weights[left] * weights[left]) - found[left]
        turned_back = np.vecdot(step, last[left]) < -_REVERSAL * np.vecdot(last[left], last[left])
        cycling = (turned_back & (steps > _SETTLING_STEPS)) | (steps % _LONG_RUN == 0)
        damping[left[cycling]] /= 2
        found[left] += damping[left] * step
        last[left] = step
        if not len(left := left[np.abs(step).max(axis=1) > tolerance]):
            break
    found[left] = np.nan
    return _Fits(found, shape, rate, weights, steps)


def _log_estimates(y: Array, shape: Array, rate: Array, spec: TwoStage) -> Array:
    """The first stage: the log of the Bayes estimate of each row's median, as [member, row]. NaN if there is none."""
    if spec.loss == "zero_one":
        constant = np.log(shape + 1)
    else:
        a = shape if spec.linex_a is None else spec.linex_a
        constant = np.where(a < shape + 1, (gammaln(shape + 1) - gammaln(shape + 1 - a)) / a, np.nan)
    return np.asarray(constant - np.log(rate + LOG_2 / y))


def _least_squares(design: Design, targets: Array, weights: Array) -> Array:
    """NaN where the rows with weight do not fix every coefficient."""
    gram, found = design.gram(np.nan_to_num(weights)), np.full((len(weights), design.width), np.nan)
    is_definite = is_positive_definite(gram)
    sums = design.sums(weights * targets)
    found[is_definite] = np.linalg.solve(gram[is_definite], sums[is_definite, :, None])[..., 0]
    return found


def _prior(likelihood: Likelihood, spec: TwoStage) -> tuple[Array, Array]:
    """The prior's shape and rate, each [member, 1]. An empirical one maximises the marginal likelihood.

    The marginal law of y is `inverse_lomax`, with the prior's shape and the scale log 2 / rate.
    """
    observations, shape, rate = likelihood.observations, spec.prior.shape, spec.prior.rate
    given = [None if rate == "empirical" else np.log(LOG_2 / rate), None if shape == "empirical" else np.log(shape)]
    free = np.array([value is None for value in given])
    logs = np.tile(
        [np.median(observations.lower) if given[0] is None else given[0], given[1] or 0], (observations.size, 1)
    )
    if free.any():
        none = Design(np.empty((0, len(observations))), np.empty(0, dtype=np.intp))
        designs = tuple(Design.intercept(len(observations)) if value is None else none for value in given)
        offsets = tuple(None if value is None else np.full(len(observations), value) for value in given)
        marginal = replace(likelihood, family=FAMILIES["inverse_lomax"], designs=designs, offsets=offsets)
        optima = maximise(marginal, logs[:, free], np.ones(free.sum()))
        logs[:, free] = np.where(optima.converged[:, None], optima.coefficients, np.nan)
    shapes = np.exp(logs[:, 1:]) if free[1] else np.full((observations.size, 1), shape)
    rates = LOG_2 / np.exp(logs[:, :1]) if free[0] else np.full((observations.size, 1), rate)
    return shapes, rates
