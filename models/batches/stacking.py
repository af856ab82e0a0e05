"""Fit many small groups as the members of one climb. A group that is at all unusual is left to a fit of its own."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from models.batches.groups import Groups, places_by_code
from models.core.arrays import Array, Integers, Mask, blocks
from models.core.records import Refusal
from models.core.specification import Limits
from models.distributions.defined import Defined
from models.formula.syntax import Call, Expression, children
from models.inference.estimands import LinearForms
from models.inference.information import PLENTY_OF_ROWS
from models.inference.neighbourhood import Neighbourhood
from models.inference.uncertainty import agreeing, tails
from models.likelihood.formulas import Formulas
from models.likelihood.likelihood import Likelihood
from models.likelihood.problem import Problem, prepare
from models.likelihood.series import series_of
from models.numerics.design import Stacked
from models.numerics.newton import is_positive_definite, maximise
from models.optimise.starts import least_squares, matched_start

_MOST_ROWS, _MOST_COEFFICIENTS = 1000, 30
"""Past these, a group's own fit spends its time on arithmetic, and stacking gains nothing."""
_FEWEST_GROUPS = 4
_ROWS_AT_ONCE = 12_000
"""r* keeps some hundred numbers for each."""
_MOST_STEPS = 25
_LEAST_SPREAD, _LEAST_SHARE, _LEAST_INFORMATION = 1e-6, 1e-3, 1e-2
"""Of log y; of a column's spread that the others leave; and in any direction. Each is far from a fit's own limit."""


class Stack(NamedTuple):
    """Converged fits, with the member first."""

    groups: Integers
    labels: list[tuple[str, str]]
    n: int
    logliks: Array
    figures: Array
    """[member, coefficient, figure]: the estimate, its error, its p-value and its two ends."""


def is_stackable(formulas: Formulas) -> bool:
    spec, family = formulas.spec, formulas.family
    return (
        family.one_peak
        and family.is_standard
        and not isinstance(family, Defined)
        and all(side.intercept or not side.terms for side in formulas.sides)
        and spec.estimator.maximises_likelihood
        and spec.covariance_type == "observed"
        and not (formulas.shrunk_by or spec.truncation or spec.weights or spec.lifetime_options)
    )


def stacked_fits(formulas: Formulas, groups: Groups, some: Integers, limits: Limits) -> Iterator[Stack]:
    """Those of `some` groups that can be fitted so."""
    # From plenty of rows on, a fit chooses among cheaper intervals.
    some = some[groups.sizes[some] < (_MOST_ROWS if formulas.spec.intervals == "normal" else PLENTY_OF_ROWS)]
    if len(some) < _FEWEST_GROUPS or not is_stackable(formulas):
        return
    table = groups.rows_of(some)
    try:
        whole = prepare(formulas, table, limits)
    except Refusal:
        for half in np.array_split(some, 2):
            yield from stacked_fits(formulas, groups, half, limits)
        return
    nodes = [node for plan in whole.plans for node in (*plan.offsets, *(own.expression for own in plan.variables))]
    if whole.likelihood.width > _MOST_COEFFICIENTS or any(map(_is_learned, nodes)):
        return
    members = np.repeat(np.arange(len(some)), groups.sizes[some])[np.isin(table.rows, whole.table.rows)]
    sizes = np.bincount(members, minlength=len(some))
    starts, is_censored = (
        np.cumsum(sizes) - sizes,
        np.bincount(members, ~whole.likelihood.observations.exact[0], len(some)) > 0,
    )
    matrices = [design.matrix().T for design in whole.likelihood.designs]
    for alike in places_by_code(2 * sizes + is_censored):
        if (size := int(sizes[alike[0]])) > whole.likelihood.width:
            for run in blocks(len(alike), _ROWS_AT_ONCE // size):
                rows = starts[alike[run], None] + np.arange(size)
                yield from _fitted(whole, matrices, some[alike[run]], rows)


def _is_learned(node: Expression) -> bool:
    """Whether it has a centre or knots, which each group takes from its own rows."""
    return isinstance(node, Call) and bool(node.learned or any(map(_is_learned, children(node))))


def _are_independent(whole: Problem, rows: Integers) -> Mask:
    dated = replace(whole.table, columns={})
    if not dated.dates:
        return np.ones(len(rows), dtype=bool)
    return np.array([series_of(whole.spec, dated.take(own), None) is None for own in rows])


def _whitened(whole: Problem, matrices: list[Array], rows: Integers) -> tuple[Likelihood, Array, Mask]:
    """The stack of `rows` [member, row], each member's way to the whole's coefficients, and which have full rank."""
    (count, size), likelihood = rows.shape, whole.likelihood
    designs, transforms, is_sound = [], np.tile(np.eye(likelihood.width), (count, 1, 1)), np.ones(count, dtype=bool)
    for design, matrix, span in zip(likelihood.designs, matrices, likelihood.spans, strict=True):
        if design.constant is not None or not design.width:
            designs.append(Stacked.of(np.ones((1 if design.width else count, design.width, size)), design.constant))
            continue
        basis, triangle = np.linalg.qr((own := matrix[rows]) / np.sqrt(size))
        diagonal = triangle.diagonal(axis1=1, axis2=2)
        is_sound &= (np.abs(diagonal) > _LEAST_SHARE * np.sqrt((own**2).mean(axis=1))).all(axis=1)
        signs = np.sign(diagonal[:, :, None])  # So that an intercept is a column of ones.
        designs.append(Stacked.of(np.ascontiguousarray(basis.mT) * signs * np.sqrt(size)))
        transforms[is_sound, span, span] = np.linalg.inv((triangle * signs)[is_sound])
    offsets = tuple(own if own is None or own.size == 1 else own[rows] for own in likelihood.offsets)
    observations = likelihood.observations.map(lambda part: part[0, rows])
    if observations.exact.all():
        observations = replace(observations, upper=None)
    return Likelihood(tuple(designs), offsets, whole.family, observations), transforms, is_sound


def _fitted(whole: Problem, matrices: list[Array], groups: Integers, rows: Integers) -> Iterator[Stack]:
    likelihood, transforms, is_usual = _whitened(whole, matrices, rows)
    regression, span = least_squares(likelihood), likelihood.scale_span
    spreads = regression.spread if likelihood.family.shapes else np.ones(len(groups))
    if not len(usual := np.flatnonzero(is_usual & (spreads > _LEAST_SPREAD) & _are_independent(whole, rows))):
        return
    # A climb has one unit for each coefficient, so each member's scale is stretched to the spread of the first.
    starts, stretch = matched_start(likelihood, whole.intercepts, regression), spreads / spreads[usual[0]]
    starts[:, span] /= stretch[:, None]
    transforms[:, :, span] *= stretch[:, None, None]
    scale_design, *others = likelihood.designs
    assert isinstance(scale_design, Stacked)
    likelihood = replace(likelihood, designs=(Stacked.of(scale_design.stack * stretch[:, None, None]), *others))
    units = likelihood.shape_units
    units[span] = spreads[usual[0]]

    tops = maximise(likelihood.members(usual), starts[usual], units, max_iterations=_MOST_STEPS)
    information = np.nan_to_num(tops.information * np.outer(units, units))
    is_held = tops.converged & is_positive_definite(information, _LEAST_INFORMATION)
    if not len(usual := usual[is_held]):
        return
    likelihood = likelihood.members(usual)
    problem = replace(whole, likelihood=likelihood, transform=np.eye(likelihood.width))
    figures = _figures(
        problem, whole.transform @ transforms[usual], tops.coefficients[is_held], tops.information[is_held]
    )
    has_all = np.isfinite(figures).all(axis=(1, 2))
    logliks = tops.value[is_held] + likelihood.jacobian
    yield Stack(groups[usual[has_all]], whole.labels, rows.shape[1], logliks[has_all], figures[has_all])


def _figures(problem: Problem, transforms: Array, fits: Array, information: Array) -> Array:
    factors = np.linalg.inv(np.linalg.cholesky(information, upper=True))
    estimates, errors = np.matvec(transforms, fits), np.linalg.norm(transforms @ factors, axis=2)
    scores, level = ndtri(tails(problem.spec.level)), problem.spec.level
    if problem.spec.intervals == "normal":
        ends, p_values = estimates + scores[:, None, None] * errors, 2 * ndtr(-np.abs(estimates) / errors)
        return np.stack([estimates, errors, p_values, *ends], axis=2)
    near, width = Neighbourhood(problem, fits, factors[0], factors[0, :, :0]), fits.shape[1]
    forms, every, zeros = LinearForms(transforms.reshape(-1, width)), np.arange(fits.size), np.zeros(fits.size)
    both = np.tile(every, 2)
    walks = near.walks(forms, both, np.repeat(scores, fits.size), both // width)
    ends = near.modified.walk(forms, walks).estimand.reshape(2, *fits.shape)
    depths = near.modified.scores_at(forms, near.walks(forms, every, zeros, every // width), zeros)
    p_values = agreeing(2 * ndtr(-np.abs(depths)).reshape(fits.shape), ends, level)
    return np.stack([estimates, errors, p_values, *ends], axis=2)
