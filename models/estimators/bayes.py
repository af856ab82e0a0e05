"""Bayes estimates of all coefficients, under a prior and a loss."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp, softmax

from models.core.arrays import Array
from models.core.methods import Bayes
from models.core.progress import Progress
from models.core.records import Note, Refusal, not_applicable, quoted
from models.estimators.estimate import Estimate, check_linex
from models.estimators.posterior import Draws, Posterior
from models.estimators.priors import Prior, given_prior, weak_prior
from models.inference.dispersion import dispersion_of
from models.inference.intervals import Intervals
from models.inference.results import Extras, UsedPrior
from models.inference.uncertainty import PosteriorDraws
from models.likelihood.formulas import Formulas
from models.likelihood.problem import Problem
from models.numerics.weighted import weighted_quantiles
from models.optimise.search import find_maximum

KEPT_DRAWS = 2_000


def check_bayes(formulas: Formulas) -> None:
    spec, family, estimator = formulas.spec, formulas.family, formulas.spec.estimator
    assert isinstance(estimator, Bayes)
    check_linex(estimator.loss, estimator.linex_a)
    if spec.covariance_type != "observed":
        raise not_applicable(
            "A posterior has its own covariance, and takes rows as independent and equal. Leave "
            "out `covariance` and sampling weights, or use `mle`."
        )
    has_limits = not family.one_peak or (family.holds_zeros and bool(family.shapes))
    if estimator.prior == "flat" and (has_limits or spec.truncation):
        cause = quoted(family.name) + " with `zero`" * bool(spec.zero) if has_limits else "a truncated model"
        raise Refusal(
            "improper_posterior",
            f"A `flat` prior can give an improper posterior for {cause}, whose likelihood need "
            "not vanish at the limits of its parameters. Use the `weak` prior.",
        )


def bayes(problem: Problem, progress: Progress) -> Estimate:
    spec = problem.spec.estimator
    assert isinstance(spec, Bayes)
    rng, likelihood, notes = (np.random.default_rng(problem.spec.seed), problem.likelihood, list[Note]())
    prior = used = None
    if spec.prior == "flat":
        _require_proper(problem)
    else:
        prior = given_prior(problem, spec.prior) if isinstance(spec.prior, list) else weak_prior(problem)
        if spec.prior == "empirical" and len(prior.slopes):
            slope_sd, notes = _empirical_slope_sd(problem, prior)
            prior, used = prior.with_slope_sd(slope_sd), UsedPrior(slope_sd=slope_sd)
    posterior = _posterior(problem, prior)
    draws = posterior.draws(rng, progress)
    gaps = (draws.points - draws.weights @ draws.points) * np.sqrt(draws.weights)[:, None]
    evenly = np.cumsum(draws.weights).searchsorted((np.arange(KEPT_DRAWS) + 0.5) / KEPT_DRAWS)
    evidence = None if prior is None else draws.log_evidence + prior.log_constant + float(likelihood.jacobian[0])
    factor = np.linalg.cholesky(gaps.T @ gaps)
    return Estimate(
        _point(problem, spec, posterior, draws, rng),
        factor,
        Intervals(
            "Equal tails of the posterior.",
            PosteriorDraws(draws.points @ problem.transform.T, draws.weights),
            problem.transform @ factor,
        ),
        int(posterior.modes.iterations[0]),
        draws=draws.points[evenly],
        extras=Extras(prior=used, sampler=draws.sampler, log_marginal_likelihood=evidence),
        notes=notes + dispersion_of(problem, draws.weights @ draws.points).notes(is_allowed_for=False),
    )


def _posterior(problem: Problem, prior: Prior | None) -> Posterior:
    width = problem.likelihood.width
    kernel = (np.zeros(width), np.zeros((width, width))) if prior is None else (prior.centre, prior.precision)
    return Posterior(problem.likelihood, problem.intercepts, *kernel)


def _require_proper(problem: Problem) -> None:
    """The family has been checked already. With too few closed rows the likelihood has a positive limit."""
    observations, likelihood = problem.likelihood.observations, problem.likelihood
    closed = observations.case_weights * observations.closed
    covered = all(np.linalg.eigvalsh(d.gram(closed)[0]).min(initial=1) > 1e-8 for d in likelihood.designs)
    if (
        closed.sum() <= likelihood.width + 1
        or not covered
        or not find_maximum(likelihood, problem.intercepts).converged
    ):
        raise Refusal(
            "improper_posterior",
            "A `flat` prior gives an improper posterior on these rows: too few of them are events, or the "
            "likelihood has its maximum at a boundary. Use the `weak` prior.",
        )


def _empirical_slope_sd(problem: Problem, prior: Prior) -> tuple[float, list[Note]]:
    """The maximum of the marginal likelihood, in Laplace's approximation."""

    def cost(log_sd: float) -> float:
        trial = prior.with_slope_sd(np.exp(log_sd))
        modes = _posterior(problem, trial).modes
        return -float(modes.value[0] + trial.log_constant - np.linalg.slogdet(modes.information[0]).logabsdet / 2)

    lines = prior.lines[prior.slopes]
    errors = np.vecdot(lines, np.linalg.solve(_posterior(problem, prior).modes.information[0], lines.T).T)
    least, most = np.log(errors.min()) / 2 - np.log(10), np.log(10 * prior.sds[prior.slopes[0]])
    log_sd = minimize_scalar(cost, bounds=(least, most), method="bounded", options={"xatol": 0.01}).x
    message = (
        "The marginal likelihood is highest with no slopes at all, so the prior holds them near "
        "zero, with narrow intervals."
    )
    return float(np.exp(log_sd)), [Note(code="slopes_vanish", message=message)] * bool(log_sd < least + 0.1)


def _point(problem: Problem, spec: Bayes, posterior: Posterior, draws: Draws, rng: np.random.Generator) -> Array:
    if spec.loss == "squared":
        return draws.weights @ draws.points
    if spec.loss == "zero_one":
        return np.asarray(posterior.plain(posterior.modes.coefficients[:1])[0][0])
    values = problem.transform @ draws.points.T
    if spec.loss == "absolute":
        return problem.whitened(np.array([weighted_quantiles(line, draws.weights, np.array(0.5)) for line in values]))
    a = spec.linex_a or 1.0
    tilted = np.log(draws.weights) - a * values
    logs = logsumexp(tilted, axis=1)
    # Where few draws carry E[exp(-aθ)], it is the ratio of two integrals, and the tilted one is sampled anew.
    for index in np.flatnonzero((softmax(tilted, axis=1) ** 2).sum(axis=1) > 1e-3):
        try:
            logs[index] = (
                replace(posterior, tilt=-a * problem.transform[index]).draws(rng).log_evidence - draws.log_evidence
            )
        except Refusal:
            raise Refusal(
                "invalid_request",
                f"The LINEX estimate of coefficient {index + 1} does not exist for a = {a:g}, or "
                "lies too far out in the "
                "posterior's tail. Use a smaller `linex_a`, or centre and scale the covariates.",
            ) from None
    return problem.whitened(-logs / a)
