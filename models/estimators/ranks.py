"""The estimators that work on one sorted sample, with bootstrap intervals.

They are the maximum product of spacings (Cheng and Amin 1983), and the least distances from the sample's cdf
(Wolfowitz 1957; for least squares, Swain, Venkatraman and Wilson 1988).
"""

from dataclasses import dataclass, replace

import numpy as np

from models.core.arrays import Array, Integers, Mask, blocks, spaced_rows
from models.core.progress import Progress
from models.core.records import Note, Refusal, not_applicable, quoted
from models.distributions.quantiles import log_quantiles
from models.estimators.estimate import Estimate
from models.inference.information import level_forms
from models.inference.intervals import Intervals, textbook_intervals
from models.inference.uncertainty import PosteriorDraws
from models.likelihood.formulas import Formulas
from models.likelihood.likelihood import Likelihood
from models.likelihood.observations import Observations
from models.likelihood.problem import Problem, too_few_rows
from models.numerics.jets import dense, variables
from models.numerics.newton import ALONE, Evaluation, Objective
from models.numerics.special import exp
from models.optimise.maximum import Maximum
from models.optimise.refits import Refitter
from models.optimise.refusals import no_convergence
from models.optimise.search import find_maximum

_REPLICATES, _SEARCHED_REPLICATES = 999, 199
"""The second is for a family that may have several tops, whose refits are slower."""
_SIMULATED_ROWS, _CELLS_AT_ONCE = 1000, 100_000
"""A larger sample's errors are those of so many rows, shrunk by the root of the ratio."""
_PIVOTS = (
    "A parametric bootstrap of the estimates' errors in units of their own spread, which is exact where log y has a "
    "location and a scale."
)
_PERCENTILES = "The percentiles of a parametric bootstrap."


@dataclass(frozen=True)
class _Sample:
    """Its arrays are [member, row], in rising order."""

    logs: Array
    weights: Array
    is_exact: Mask

    def spacings(self) -> Observations:
        """A spacing is a row that is censored between one value and the next. A tie keeps its density."""
        values, others, end = (
            self.logs[:, self.is_exact],
            self.logs[:, ~self.is_exact],
            np.full((len(self.logs), 1), np.inf),
        )
        weights = np.concatenate(
            [np.ones(values.shape[1] + 1), self.weights[self.is_exact] - 1, self.weights[~self.is_exact]]
        )
        lower, upper = np.hstack([-end, values, values, others]), np.hstack([values, end, values, others + end])
        return Observations(lower, upper, weights=weights[None]).take(np.flatnonzero(weights))

    @property
    def mean_ranks(self) -> Array:
        return np.asarray(np.cumsum(self.weights) - (self.weights - 1) / 2)

    def tails(self) -> Observations:
        """Anderson and Darling's statistic is minus the log-likelihood of each value as a limit from both sides."""
        below, end = (2 * self.mean_ranks - 1) / self.weights.sum(), np.full(self.logs.shape, np.inf)
        weights = np.concatenate([self.weights * below, self.weights * (2 - below)])
        return Observations(np.hstack([-end, self.logs]), np.hstack([self.logs, end]), weights=weights[None])


@dataclass(frozen=True)
class _Squares:
    """Minus the squared gaps of the cdf from its targets, on about the scale of a log-likelihood."""

    likelihood: Likelihood
    """Of one row."""
    sample: _Sample
    targets: Array

    @property
    def size(self) -> float:
        return float(self.sample.weights.sum())

    def __call__(self, coefficients: Array, members: Integers) -> Evaluation:
        own, logs = self.likelihood, self.sample.logs[members if len(self.sample.logs) > 1 else [0]]
        gaps = exp(own.family.law(logs, variables(own.predictors(coefficients))).log_cdf) - self.targets
        total = (gaps * gaps).map(lambda part: part @ (-6 * self.sample.weights))
        forms = level_forms(own)
        slopes, bends = dense(total, len(forms))
        return Evaluation(total.value, slopes @ forms, -forms.T @ bends @ forms)


def refusal_of(formulas: Formulas, method: str) -> str | None:
    """What in a request this method cannot take."""
    spec, censoring = formulas.spec, formulas.spec.censoring
    has = {
        "covariates or offsets": any(side.terms or side.offsets or side.random for side in formulas.sides),
        f"`{censoring and censoring.type}` censoring": censoring
        and not (censoring.type == "right" and method == "spacings"),
        "`truncation`": spec.truncation,
        f"`{spec.weights and spec.weights.kind}` weights": spec.weights and spec.weights.kind != "frequency",
        f"`{spec.covariance_type}` covariance": spec.covariance_type != "observed",
        f"`zero`, counts or {quoted(formulas.family.name)}": formulas.family.has_steps or formulas.family.knots,
        "`background_hazard`": spec.background_hazard,
    }
    return next((words for words, is_used in has.items() if is_used), None)


def check_ranks(formulas: Formulas) -> None:
    if cause := refusal_of(formulas, method := formulas.spec.estimator.method):
        raise not_applicable(f"The `{method}` estimator is for one plain sample, and takes no {cause}. Use `mle`.")


def _statistic(problem: Problem) -> str:
    return str(getattr(problem.spec.estimator, "statistic", "spacings"))


def _sample_of(problem: Problem) -> _Sample:
    rows = problem.likelihood.observations
    (logs, is_open), which = np.unique([rows.lower[0], rows.open_above[0]], axis=1, return_inverse=True)
    return _Sample(logs[None], np.asarray(np.bincount(which, rows.case_weights[0]), dtype=float), is_open == 0)


def _objectives(problem: Problem, sample: _Sample) -> tuple[Likelihood, Objective]:
    """A likelihood whose top is near the estimate, and what the estimate maximises."""
    statistic, count = _statistic(problem), sample.weights.sum()
    rows = sample.spacings() if statistic == "spacings" else sample.tails()
    near = problem.likelihood.take(np.zeros(len(rows), dtype=np.intp)).given(rows)
    targets = {"cramer_von_mises": (sample.mean_ranks - 0.5) / count, "least_squares": sample.mean_ranks / (count + 1)}
    first = problem.likelihood.take(np.zeros(1, dtype=np.intp))
    return near, _Squares(first, sample, targets[statistic]) if statistic in targets else near


def _fitted(problem: Problem, sample: _Sample) -> tuple[Maximum, Refitter]:
    if sample.is_exact.sum() < problem.likelihood.width:
        raise too_few_rows(int(sample.is_exact.sum()), problem.likelihood.width)
    near, objective = _objectives(problem, sample)
    top = find_maximum(near, problem.intercepts)
    refitter, is_inner = (
        Refitter(near, problem.intercepts, top.coefficients, top.units, at_boundary=False),
        top.converged,
    )
    if objective is not near:
        refits = refitter.climb(objective, np.vstack([top.coefficients, *top.others]), precision=1e-12)
        best = int(np.nan_to_num(objective(refits.coefficients, ALONE).value, nan=-np.inf).argmax())
        top, is_inner = replace(top, coefficients=refits.coefficients[best]), bool(refits.converged[best])
    if not is_inner:
        raise Refusal(
            "no_convergence",
            f"By {_statistic(problem)}, the best {quoted(problem.family.name)} lies at a limit of its parameters, "
            "where a bootstrap gives no intervals. Use a simpler family, or `mle`.",
        )
    return top, refitter


def rank_point(problem: Problem) -> Array:
    return _fitted(problem, _sample_of(problem))[0].coefficients


def rank_fit(problem: Problem, progress: Progress) -> Estimate:
    top, refitter = _fitted(problem, sample := _sample_of(problem))
    point, count = top.coefficients, _REPLICATES if problem.family.one_peak else _SEARCHED_REPLICATES
    marks = (
        np.arange(problem.n)[spaced_rows(problem.n, _SIMULATED_ROWS)]
        if problem.n < 10**7
        else np.linspace(0, problem.n - 1, _SIMULATED_ROWS)
    )
    is_exact, rng, found = (
        sample.is_exact[np.cumsum(sample.weights).searchsorted(marks, side="right")],
        np.random.default_rng(problem.spec.seed),
        [],
    )
    for batch in blocks(count, _CELLS_AT_ONCE // len(marks)):
        drawn = _drawn(problem, point, is_exact, rng.exponential(size=(batch.stop - batch.start, len(marks))))
        found.append(
            refitter.climb(_objectives(problem, drawn)[1], _starts(problem, point, sample, drawn)).coefficients
        )
        progress(batch.stop / count)
    replicates = (every := np.concatenate(found))[np.isfinite(every).all(axis=1)]
    if 2 * len(replicates) < count:
        raise no_convergence(problem.family)
    replicates = point + (replicates - point) * np.sqrt(len(marks) / problem.n)
    draws = _pivoted(problem, point, replicates) if problem.family.one_peak else replicates
    factor = np.linalg.qr((replicates - replicates.mean(axis=0)) / np.sqrt(len(replicates) - 1)).R.T
    if problem.spec.intervals == "normal":
        return Estimate(point, factor, textbook_intervals(problem, point, factor), top.iterations)
    method = _PIVOTS if problem.family.one_peak else _PERCENTILES
    intervals = Intervals(method, PosteriorDraws(draws @ problem.transform.T), problem.transform @ factor)
    message = f"{count - len(replicates)} of the {count} bootstrap samples could not be fitted, and are left out."
    notes = [Note(code="replicates_failed", message=message, count=count - len(replicates))] * (len(replicates) < count)
    return Estimate(point, factor, intervals, top.iterations, draws=draws, notes=notes)


def _predictors(problem: Problem, points: Array) -> list[Array]:
    return problem.likelihood.take(np.zeros(1, dtype=np.intp)).predictors(points)


def _drawn(problem: Problem, point: Array, is_exact: Mask, exponentials: Array) -> _Sample:
    """Sorted samples by Rényi's sums, in which rows are censored at the same ranks."""
    hazards = np.cumsum(exponentials * is_exact / np.arange(len(is_exact), 0, -1), axis=1).clip(1e-12)
    logs = log_quantiles(problem.family, hazards + np.log(-np.expm1(-hazards)), _predictors(problem, point[None]))
    return _Sample(logs, np.ones(len(is_exact)), is_exact)


def _starts(problem: Problem, point: Array, sample: _Sample, drawn: _Sample) -> Array:
    """The fit; with its threshold, if it has one, no nearer to a new sample's least value than it is to its own."""
    if not problem.spec.threshold:
        return np.tile(point, (len(drawn.logs), 1))
    return np.asarray(
        point + np.minimum(np.exp(drawn.logs[:, :1]) - np.exp(sample.logs[0, 0]), 0) * problem.intercepts[-1]
    )


def _pivoted(problem: Problem, point: Array, replicates: Array) -> Array:
    """The truths from which each replicate's errors would have given the estimate (Weerahandi 1993)."""
    family, mirrored = problem.family.base, 2 * point - replicates
    quartiles = np.log([1 / 3, 1, 3])[:, None, None]
    own, each, theirs = (
        log_quantiles(family, quartiles, _predictors(problem, points)[: len(family.parameters)])
        for points in (point[None], replicates, mirrored)
    )
    medians = own[1] - (each[1] - own[1]) * (own[2] - own[0]) / (each[2] - each[0])
    return np.asarray(mirrored + (medians - theirs[1]) * problem.intercepts[0])
