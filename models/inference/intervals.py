"""Choose how a fit's default intervals are made. docs/calibration.md has the evidence."""

from dataclasses import dataclass, field, replace

import numpy as np

from models.core.arrays import Array
from models.core.records import Note, listing, quoted
from models.inference.autoregression import serial_spread
from models.inference.covariance import Scores, sandwich_factor
from models.inference.dispersion import dispersion_of, overdispersed
from models.inference.estimands import LinearForms
from models.inference.expansion import Profiled
from models.inference.information import PLENTY_OF_ROWS, is_plentiful
from models.inference.jackknife import Spread, jackknife
from models.inference.latent import cluster_stretch, stretching
from models.inference.neighbourhood import Neighbourhood, least_squares_df
from models.inference.profiling import expansion_of
from models.inference.signed_roots import SignedRoots
from models.inference.uncertainty import Student, Uncertainty, Wald
from models.inference.widening import Widening, widened
from models.likelihood.problem import Problem
from models.optimise.maximum import Maximum
from models.optimise.refits import Refitter

_SIGNED_ROOT = (
    "The modified signed root r* of the likelihood ratio, in Skovgaard's form. Where many events lie behind an "
    "estimate, its second-order expansion."
)
_PLAIN_ROOT = "The signed root of the likelihood ratio, read as least squares on as many rows would read it."
_LEAST_SQUARES = "Those of least squares on log y. What depends on sigma has the modified signed root r*."
_PLENTIFUL = "The estimate and its standard error (Wald's), since with this much information r* gives the same."
_ROWS = "Leave-one-out (HC3) scores, against Student's t on Bell and McCaffrey's degrees of freedom."
_OVERDISPERSED, _SANDWICH = "The counts may be overdispersed. ", "The estimate and its sandwich standard error."
_CLUSTERS = "A jackknife over the clusters, against Student's t on Bell and McCaffrey's degrees of freedom."
_SERIES = (
    "The variance of the score under a first-order autoregression of the residuals, averaged over its correlation."
)
_BOUNDARY = " Runaway coefficients are held at their limit, and have the one end that the likelihood gives them."


@dataclass(frozen=True)
class Intervals:
    """In the user's coefficients."""

    method: str
    coefficients: Uncertainty
    """For the fit's own table. It may be finer than what the model keeps."""
    covariance_factor: Array
    profiled: Profiled | None = None
    widening: Widening | None = None
    notes: list[Note] = field(default_factory=list)
    residual_student: Student = field(default_factory=Student)
    held_shape: float | None = None
    student: Student = field(default_factory=Student)


def textbook_intervals(
    problem: Problem, coefficients: Array, factor: Array, runaway: Array | None = None, method: str | None = None
) -> Intervals:
    """From whitened coefficients and factors."""
    transform, runaway = problem.transform, np.empty((len(factor), 0)) if runaway is None else runaway
    wald = Wald(transform @ coefficients, transform @ factor, transform @ runaway)
    return Intervals(
        method or "The estimate and its standard error, against the normal law (Wald's).", wald, wald.covariance_factor
    )


def likelihood_intervals(problem: Problem, top: Maximum, reported_factor: Array) -> Intervals:
    """Of maximum likelihood. `reported_factor` is that of the standard errors."""
    dispersion, spec = dispersion_of(problem, top.coefficients), problem.spec
    if spec.intervals == "normal":
        own = textbook_intervals(problem, top.coefficients, reported_factor, top.runaway)
        return replace(own, notes=dispersion.notes(is_allowed_for=False))
    if not dispersion.matters:
        return _default_intervals(problem, top, reported_factor, None)
    own = _default_intervals(problem, top, reported_factor, dispersion.log_shape)
    return replace(own, notes=own.notes + dispersion.notes(is_allowed_for=True), held_shape=dispersion.log_shape)


def _default_intervals(problem: Problem, top: Maximum, reported_factor: Array, held_shape: float | None) -> Intervals:
    """With a `held_shape`, the counts are overdispersed, and need a sandwich."""
    is_independent = problem.series is None and problem.clusters is None
    is_own = is_independent and problem.spec.covariance_type in ("observed", "expected")
    expansion, near = None, Neighbourhood(problem, top.coefficients[None], top.covariance_factor, top.runaway)
    if not is_plentiful(problem, top):
        expansion = expansion_of(near, top.others, 1 if is_own and held_shape is None else _design_effect(problem, top))
    elif is_independent:
        if is_own and held_shape is not None:
            bread, method = top.covariance_factor @ top.covariance_factor.T, _OVERDISPERSED + _SANDWICH
            factor = sandwich_factor(problem, bread, lambda _, part: part.scores(top.coefficients))
            return textbook_intervals(problem, top.coefficients, factor, top.runaway, method)
        return textbook_intervals(problem, top.coefficients, reported_factor, top.runaway, _PLENTIFUL)
    own = textbook_intervals(problem, top.coefficients, top.covariance_factor, top.runaway)
    if expansion is not None:
        method = (_SIGNED_ROOT if near.is_regular else _PLAIN_ROOT) + _BOUNDARY * (not top.converged)
        own = Intervals(method, expansion, expansion.wald.covariance_factor, expansion.profiled)
    if is_own and held_shape is None:
        if df := least_squares_df(problem):
            own = replace(
                own, method=_LEAST_SQUARES, residual_student=Student(df=df, inflation=np.sqrt(problem.n / df))
            )
        if expansion is None:
            return own
        return replace(own, coefficients=SignedRoots(expansion, lambda: near, 1 / PLENTY_OF_ROWS))
    if not top.covariance_factor.size:  # Everything runs away, so there is nothing to widen.
        return textbook_intervals(problem, top.coefficients, top.covariance_factor, top.runaway)
    refitter = Refitter.of(problem, top.coefficients) if top.converged and problem.clusters is not None else None
    bread = top.covariance_factor @ top.covariance_factor.T
    return widened_intervals(
        problem,
        top.coefficients,
        top.runaway,
        own,
        bread,
        lambda _, part: part.scores(top.coefficients),
        refitter,
        held_shape,
    )


def _design_effect(problem: Problem, top: Maximum) -> float:
    """What a likelihood ratio is too large by, for the bound of a coefficient that runs away (Rao and Scott 1981)."""
    if top.converged or not (own := top.covariance_factor).size:
        return 1
    factor = sandwich_factor(problem, own @ own.T, lambda _, part: part.scores(top.coefficients))
    return max(float(np.sum(np.linalg.lstsq(own, factor)[0] ** 2)) / own.shape[1], 1)


def widened_intervals(
    problem: Problem,
    coefficients: Array,
    runaway: Array,
    own: Intervals,
    bread: Array,
    scores: Scores,
    refitter: Refitter | None = None,
    held_shape: float | None = None,
) -> Intervals:
    """`own` are the intervals that would hold for independent rows from the family itself. The rest is whitened."""
    transform, spec, axes = problem.transform, problem.spec, problem.whitened(own.covariance_factor)
    forms, count = np.vstack([np.linalg.pinv(axes), transform]), axes.shape[1]
    method, notes, spread = _ROWS, [], Spread(axes, np.full(len(forms), np.inf), np.empty((len(axes), 0)))
    if problem.clusters is not None:
        method, spread = _CLUSTERS, jackknife(problem, bread, scores, forms, refitter)
        spread = spread._replace(stretch=cluster_stretch(problem.likelihood, coefficients, problem.clusters))
    elif problem.series is None or spec.has_sampling_weights or spec.estimator.needs_sandwich or held_shape is not None:
        spread = jackknife(problem.asking(covariance=None), bread, scores, forms, None)
    if problem.series is not None:
        likelihood = replace(problem.likelihood, family=overdispersed(problem.family, held_shape))
        method, spread = _SERIES, serial_spread(problem.series, likelihood, coefficients, spread, axes, forms)
        notes += series_notes(problem)
    (stretch, excess), slopes = spread.stretch, np.zeros(len(axes))
    if spec.estimator.needs_sandwich:  # It has no r* to allow for the coefficients that were fitted.
        stretch += np.log(problem.n / (problem.n - len(axes))) / 2
    if stretch and not runaway.size:
        slopes = transform @ stretching(problem.likelihood, coefficients)
    widening = Widening(
        shift=(stretch * slopes).tolist(),
        excess=(excess * slopes).tolist(),
        correlations=list(spread.correlations),
        factor=(transform @ spread.factor).tolist(),
        df=spread.df[:count].tolist(),
        unsupported=(transform @ spread.unsupported).tolist(),
    )
    wald = Wald(transform @ coefficients, own.covariance_factor, transform @ runaway)
    table = replace(widened(own.coefficients, wald, widening), axes=np.eye(len(axes)), df=spread.df[count:])
    every = LinearForms(np.eye(len(axes)))
    if (alone := np.isnan(table.standard_errors(every)) & ~np.isnan(wald.standard_errors(every))).any():
        names = listing(
            f"{parameter}: {term}" for (parameter, term), has in zip(problem.labels, alone, strict=True) if has
        )
        unit = "row" if problem.clusters is None else "cluster"
        message = (
            f"These coefficients rest on one {unit}, which cannot show how much they vary, "
            f"so they have no interval: {names}."
        )
        notes.append(Note(code="rests_on_one_unit", message=message))
    return Intervals(
        _OVERDISPERSED * (held_shape is not None) + method, table, own.covariance_factor, own.profiled, widening, notes
    )


def series_notes(problem: Problem) -> list[Note]:
    if problem.series is None or problem.spec.covariance is not None:
        return []
    message = (
        f"The rows are a series in {quoted(problem.series.column or '')}, so intervals and p-values allow for "
        'serial correlation, though `se` does not. To take them as independent, send "covariance": '
        '{"type": "observed"}.'
    )
    return [Note(code="series", message=message)]
