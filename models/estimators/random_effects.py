"""Fit random effects by the marginal likelihood."""

from dataclasses import replace
from itertools import compress

import numpy as np

from models.core.arrays import Array
from models.core.progress import Progress, unreported
from models.core.records import Note, listing, not_applicable
from models.estimators.credibility import ZERO_DEVIATION, Credibility
from models.estimators.curves import smooth_summaries
from models.estimators.estimate import Estimate
from models.estimators.smoothing import Smoothed, first_problem, grown, smoothed
from models.inference.dispersion import dispersion_of, overdispersed
from models.inference.intervals import Intervals
from models.inference.overlap import Overlap
from models.inference.restricted import Restricted, is_slight, restricted
from models.inference.results import Extras
from models.inference.uncertainty import Wald
from models.inference.widening import Widening, widened
from models.likelihood.formulas import Formulas
from models.likelihood.groups import shifts_of
from models.likelihood.marginal import Marginal
from models.likelihood.problem import Problem
from models.numerics.newton import Penalised
from models.optimise.integrated import held_entries, marginal_maximum
from models.optimise.maximum import Maximum
from models.optimise.refusals import no_convergence

_RESTRICTED = "The restricted likelihood, against Student's t on Satterthwaite's degrees of freedom."
_MARGINAL = "The estimate and its standard error (Wald's), from the marginal likelihood."


def check_random(formulas: Formulas) -> None:
    spec = formulas.spec
    if spec.penalty:
        raise not_applicable("A fit with random effects takes no `penalty`. They shrink their own levels.")
    if spec.covariance_type != "observed":
        what = "`sampling` weights" if spec.has_sampling_weights else f"`{spec.covariance_type}` covariance"
        raise not_applicable(f"A fit with random effects takes no {what}: they model the dependence themselves.")


def marginal_fit(problem: Problem, progress: Progress = unreported) -> tuple[Smoothed, Marginal]:
    """The problem that it gives has the effects in its offsets."""
    marginals: dict[int, Marginal] = {}

    def once(own: Problem) -> Smoothed:
        width, has_smooths = own.likelihood.width, own.formulas.has_smooths
        stiff = first_problem(own) if has_smooths else own
        marginal, top = marginal_maximum(stiff, progress)
        if has_smooths:
            found = smoothed(own, Penalised(marginal, held_entries(marginal)), top)
        else:
            found = Smoothed(
                replace(own, edf=len(top.coefficients)), top, np.zeros(width), Overlap(), np.zeros((width, 0))
            )
        modes, marginals[width] = marginal.modes(found.top.coefficients), marginal
        loglik = marginal.value(found.top.coefficients) + marginal.likelihood.jacobian[0]
        shifted = found.problem.likelihood.shifted(shifts_of(own.groupings, modes.joint.effects(modes.scores)))
        return replace(found, problem=replace(found.problem, likelihood=shifted, marginal_loglik=loglik))

    found = grown(problem, once)
    return found, marginals[found.problem.likelihood.width]


def random_fit(problem: Problem, progress: Progress) -> Estimate:
    try:
        return _estimate(*marginal_fit(problem, progress))
    except np.linalg.LinAlgError:
        raise no_convergence(problem.family) from None


def _estimate(found: Smoothed, marginal: Marginal) -> Estimate:
    problem, top, width = found.problem, found.top, found.problem.likelihood.width
    point, entries, is_textbook = top.coefficients[:width], top.coefficients[width:], problem.spec.intervals == "normal"
    modes, loglik = marginal.modes(top.coefficients), problem.loglik(point)
    dispersion, held = Overlap().dispersion, marginal
    if problem.family.without_zero.name == "poisson":  # At their modes the effects would hide some of the excess.
        drawn = marginal.likelihood.shifted(modes.joint.shifts(modes.drawn(np.random.default_rng(problem.spec.seed))))
        dispersion = dispersion_of(replace(problem, likelihood=drawn), point)
    held_shape = dispersion.log_shape if dispersion.matters and not is_textbook else None
    if held_shape is not None:
        held = replace(
            marginal, likelihood=replace(marginal.likelihood, family=overdispersed(problem.family, held_shape))
        )
    precision = held_entries(marginal).precision
    precision[:width, :width] += problem.transform.T * found.precisions @ problem.transform
    own = restricted(
        held,
        precision,
        top,
        problem.likelihood,
        is_needed=not is_textbook and (held is not marginal or not is_slight(marginal)),
    )
    if found.doubt.size and not is_textbook:
        own = own.widened(np.linalg.qr(found.doubt.T).R.T)
    credibility = Credibility(problem, modes, held, own)
    intervals = replace(
        _intervals(problem, top, own), held_shape=held_shape, notes=dispersion.notes(is_allowed_for=not is_textbook)
    )
    effects = list(credibility.summaries())
    return Estimate(
        point,
        top.covariance_factor[:width],
        intervals,
        top.iterations,
        runaway=top.runaway[:width],
        extras=Extras(
            random_effects=effects,
            smooths=smooth_summaries(problem, top, found.precisions, intervals, found.doubt * (not is_textbook)),
        ),
        notes=[*found.notes, *_boundary_notes(marginal, entries)],
        problem=problem,
        precisions=found.precisions if found.precisions.any() else None,
        random=credibility.stored(loglik, entries, marginal.nodes),
    )


def _intervals(problem: Problem, top: Maximum, own: Restricted) -> Intervals:
    width, transform = problem.likelihood.width, problem.transform
    wald = Wald(transform @ top.coefficients[:width], transform @ own.factor[:width], transform @ top.runaway[:width])
    widening = Widening(
        factor=wald.covariance_factor.tolist(),
        df=own.df(np.eye(own.factor.shape[1])).tolist(),
        shift=(transform @ (own.point - top.coefficients)[:width]).tolist(),
        excess=[0] * width,
        unsupported=[[]] * width,
    )
    table = replace(widened(wald, wald, widening), axes=np.eye(width), df=own.df(wald.covariance_factor))
    return Intervals(_RESTRICTED if own.changes.size else _MARGINAL, table, wald.covariance_factor, widening=widening)


def _boundary_notes(marginal: Marginal, entries: Array) -> list[Note]:
    groups = [":".join(own.names) for own in marginal.groupings for _ in range(own.free.sum())]
    is_zero = (np.abs(entries) <= ZERO_DEVIATION * marginal.entry_units) & (marginal.is_diagonal > 0)
    message = (
        f"The likelihood is highest where a random effect of {listing(dict.fromkeys(compress(groups, is_zero)))} has a "
        "deviation of 0, or a correlation of ±1 with another. The data do not show that it is needed. The estimates "
        "and intervals hold as they are."
    )
    return [Note(code="boundary", message=message)] * bool(is_zero.any())
