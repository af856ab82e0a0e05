"""Corrections that make intervals cover in small samples. docs/calibration.md has the evidence."""

from dataclasses import replace

import numpy as np

from models.core.arrays import Array, spaced_rows
from models.inference.uncertainty import Student, Uncertainty, Wald
from models.likelihood.problem import Problem

_FEW_CLUSTERS = 200
_BIAS_ROWS = 2048
_BIAS_STEP = 0.02


def residual_student(problem: Problem) -> Student:
    """What least squares has exactly: an estimated spread is too small, and is itself uncertain."""
    if not problem.family.shapes or problem.spec.intervals == "normal":
        return Student()
    observations, slopes = problem.likelihood.observations, problem.scale_plan.width
    count = observations.total
    if observations.upper is not None:  # A row with an open end is worth less, and the less the more there are.
        count *= 1 - (float((observations.case_weights * ~observations.closed).sum()) / count) ** 2
    df = max(count - slopes, 1)
    return Student(df=df, inflation=float(np.sqrt((df + slopes) / df)))


def coefficient_student(problem: Problem) -> Student:
    if problem.spec.intervals == "normal" or problem.spec.covariance_type in ("observed", "expected"):
        return residual_student(problem)
    df = max(problem.n - problem.scale_plan.width, 1)
    inflation = float(np.sqrt(problem.n / df))
    if problem.clusters is not None:
        jackknifed = problem.clusters.max() < _FEW_CLUSTERS and problem.spec.estimator.maximises_likelihood
        return Student(df=min(df, int(problem.clusters.max())), inflation=1 if jackknifed else inflation)
    return Student(df=df, inflation=inflation)


def jackknife_factor(problem: Problem, coefficients: Array) -> Array | None:
    """For few clusters, whose sandwich is too small: one Newton step without each cluster in turn."""
    clusters, likelihood = problem.clusters, problem.likelihood
    if clusters is None or problem.spec.intervals == "normal" or (count := clusters.max() + 1) > _FEW_CLUSTERS:
        return None
    information, steps = likelihood(coefficients[None]).information[0], []
    for cluster in range(count):
        own = likelihood.take(np.flatnonzero(clusters == cluster))(coefficients[None])
        # The ridge holds a coefficient that rests on this cluster alone.
        rest = information - own.information[0] + 1e-8 * np.diag(information.diagonal())
        steps.append(np.linalg.solve(rest, own.gradient[0]))
    return np.asarray(np.transpose(steps) * np.sqrt((count - 1) / count))


def bias_shift(problem: Problem, coefficients: Array, factors: Array, rows: int = _BIAS_ROWS) -> Array:
    """For each member of a batch, the move that undoes the shapes' bias from fitting the scale's coefficients.

    It is one Newton step on Cox and Reid's adjusted profile likelihood, which subtracts half the
    log determinant of the scale's information. How that changes is read from at most `rows` rows.
    """
    likelihood, shift = problem.likelihood, np.zeros(coefficients.shape)
    if not problem.family.shapes or problem.spec.intervals == "normal" or not factors.shape[2]:
        return shift
    sample = likelihood.take(spaced_rows(len(likelihood), rows))
    # Steps of one standard error in the shapes' levels, with the rest following their profile.
    for step in np.moveaxis(factors @ np.linalg.qr((problem.intercepts[1:] @ factors).mT).Q, 2, 0):
        up, down = (
            np.log(-np.vecdot(sample.rows(coefficients + by * step).second[0, 0], sample.observations.case_weights))
            for by in (_BIAS_STEP, -_BIAS_STEP)
        )
        shift -= np.nan_to_num(problem.scale_plan.width * (up - down) / (4 * _BIAS_STEP))[:, None] * step
    return shift


def coefficient_uncertainty(problem: Problem, uncertainty: Uncertainty, estimate: Array) -> Uncertainty:
    """The interval of one of the scale's coefficients stays centred on its estimate."""
    if not isinstance(uncertainty, Wald):
        return uncertainty
    return replace(uncertainty, centre=np.where(problem.likelihood.is_shape, uncertainty.centre, estimate))
