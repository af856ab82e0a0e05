"""The intervals of a penalised fit. The penalty counts as a prior, which allows for its bias (Marra and Wood 2012)."""

from dataclasses import replace

import numpy as np

from models.core.arrays import Array
from models.inference.covariance import sandwich_factor
from models.inference.information import events
from models.inference.intervals import Intervals, series_notes, textbook_intervals
from models.inference.overlap import Overlap
from models.inference.uncertainty import Student, Wald
from models.likelihood.problem import Problem
from models.optimise.maximum import Maximum

_POSTERIOR = "The inverse of the information plus the penalty, against Student's t on the residual degrees of freedom."
_DOUBT = " It is widened for the uncertain smoothness."
_SERIES, _SANDWICH = " It allows for a first-order autoregression.", " The information's part is a sandwich."


def penalised_intervals(problem: Problem, top: Maximum, overlap: Overlap, doubt: Array) -> tuple[Array, Intervals]:
    """The factor of the standard errors, and the intervals. `doubt` is a further factor.

    `problem` has its edf, and its likelihood the penalty.
    """
    likelihood, spec, factor, point = problem.likelihood, problem.spec, top.covariance_factor, top.coefficients
    assert likelihood.penalty is not None
    bread, method = factor @ factor.T, _POSTERIOR + _DOUBT * bool(doubt.size)
    bias, spent = bread @ likelihood.penalty.precision @ bread, problem.n - problem.residual_df
    df = max(events(likelihood.observations) / overlap.design_effect * overlap.spread - spent, 2)
    noise = overlap.spread * (bread - bias) + bread @ overlap.serial_meat(problem, point) @ bread
    if spec.covariance_type in ("sandwich", "cluster", "hac"):
        sandwich = sandwich_factor(problem, bread, lambda _, part: part.scores(point))
        factor = root_of(sandwich @ sandwich.T + bias)
        if spec.covariance_type != "hac":
            # As in HC3, a residual is short by its leverage, which for a cluster is the whole of it.
            units = problem.n if problem.clusters is None else int(problem.clusters.max()) + 1
            lost = spent / problem.n if problem.clusters is None else max(spent / problem.n, 1 / units)
            noise, method = sandwich @ sandwich.T / (1 - min(lost, 0.9)) ** 2, method + _SANDWICH
            df = max(min(df / overlap.weighting, units - 1), 1)
    notes = overlap.dispersion.notes(is_allowed_for=spec.intervals != "normal")
    if spec.intervals == "normal":
        return factor, replace(textbook_intervals(problem, point, factor, top.runaway), notes=notes)
    is_exact = not problem.family.without_zero.shapes and overlap == Overlap(overlap.dispersion) and overlap.spread == 1
    student = Student(df=None if is_exact and spec.covariance_type == "observed" else df)
    root = problem.transform @ root_of(noise + overlap.design_effect * bias + doubt @ doubt.T)
    return factor, Intervals(
        method + _SERIES * bool(overlap.correlation),
        Wald(problem.transform @ point, root, problem.transform @ top.runaway, student),
        root,
        notes=notes + series_notes(problem),
        held_shape=overlap.held_shape,
        student=student,
    )


def root_of(covariance: Array) -> Array:
    """A square factor. It is found on the correlations, since variances may differ by many powers of ten."""
    sizes = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    variances, axes = np.linalg.eigh(covariance / np.outer(sizes, sizes))
    return np.asarray(sizes[:, None] * axes * np.sqrt(np.maximum(variances, 0)))
