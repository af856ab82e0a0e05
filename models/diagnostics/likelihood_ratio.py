"""The likelihood-ratio test of one fit against a smaller one that is nested in it."""

from dataclasses import astuple, replace

import numpy as np
from scipy.special import chdtrc

from models.core.arrays import Array, quietly
from models.core.records import Note, Record, Refusal, not_applicable, quoted
from models.diagnostics.analysis import independence_notes, require_plain_maximum, require_true_likelihood
from models.distributions.family import Family
from models.distributions.nesting import Reduction, reductions
from models.inference.estimands import LinearForms
from models.inference.expansion import Expansion
from models.inference.fitted import Fitted
from models.inference.signed_roots import SignedRoots
from models.likelihood.likelihood import Likelihood
from models.likelihood.outcomes import uncensored_outcomes
from models.optimise.search import find_maximum

_ROUNDING = 1e-3
"""In log-likelihood."""
_NODES = 10
_MOST_CORRECTED_ROWS = 200_000
"""The correction fits ten responses for each row. On more rows it has long been negligible."""


class LikelihoodRatio(Record):
    statistic: float
    df: int
    p_value: float
    """With Skovgaard's correction, unless the larger fit asked for `normal` intervals."""
    notes: list[Note]


@quietly()
def likelihood_ratio(larger: Fitted, smaller: Fitted) -> LikelihoodRatio:
    for spec in (larger.model.spec, smaller.model.spec):
        require_true_likelihood(spec, "A likelihood-ratio test")
        require_plain_maximum(spec, "A likelihood-ratio test")
        if not spec.estimator.maximises_likelihood:
            raise not_applicable(
                f"A likelihood-ratio test compares maxima, and one fit's estimator is {quoted(spec.estimator.method)}."
            )
    _require_same_rows(larger, smaller)
    _require_nested(larger.likelihood, smaller.likelihood)
    high, low = (each.likelihood.values(each.coefficients[None])[0] for each in (larger, smaller))
    if high < low - _ROUNDING:
        raise Refusal(
            "not_at_maximum",
            "The larger fit has the lower likelihood, so it is at a local maximum and cannot be tested.",
        )
    statistic, df = max(2 * (high - low), 0), larger.likelihood.width - smaller.likelihood.width
    if _is_at_its_edge(larger.likelihood.family, smaller.likelihood.family):
        # Half the samples from a Poisson show no excess at all (Self and Liang 1987).
        p_value = (chdtrc(df, statistic) + (chdtrc(df - 1, statistic) if df > 1 else 0)) / 2
        return LikelihoodRatio(
            statistic=statistic,
            df=df,
            p_value=1 if statistic < _ROUNDING else p_value,
            notes=independence_notes(larger.problem),
        )
    notes = []
    if larger.model.at_boundary or smaller.model.at_boundary:
        notes.append(
            Note(code="boundary", message="A fit is at a boundary, so the chi-squared p-value is only a guide.")
        )
    if larger.model.selection or smaller.model.selection:
        notes.append(
            Note(code="selected", message="A fit's terms were selected on these rows, which the p-value ignores.")
        )
    if np.isnan(p_value := _corrected_p_value(larger, smaller)):
        p_value, notes = chdtrc(df, statistic), notes + independence_notes(larger.problem)
    return LikelihoodRatio(statistic=statistic, df=df, p_value=p_value, notes=notes)


def _is_at_its_edge(larger: Family, smaller: Family) -> bool:
    return larger.is_count and larger.without_zero is not smaller.without_zero


def _corrected_p_value(larger: Fitted, smaller: Fitted) -> float:
    """As the larger fit would test the constraints that give the smaller. NaN where the plain one stands."""
    model, problem = larger.model, larger.problem
    is_widened = (model.widening is not None and problem.series is not None) or model.held_shape is not None
    is_regular = not (smaller.model.at_boundary and smaller.neighbourhood.is_at_a_limit)
    is_regular &= not (problem.family.log_never or problem.spec.threshold or problem.likelihood.observations.hides_more)
    if not (model.profiled or is_widened) or not is_regular or len(problem.table) > _MOST_CORRECTED_ROWS:
        return np.nan
    if (forms := _constraints(larger, smaller)) is None:
        return np.nan
    if is_widened or model.profiled is None:
        uncertainty = model.stored_uncertainty
    else:
        uncertainty = SignedRoots(Expansion(model.wald, model.profiled), lambda: larger.neighbourhood, sparse=0)
    return uncertainty.p_values(forms).item() if len(forms) == 1 else uncertainty.joint_p_value(forms)


def _constraints(larger: Fitted, smaller: Fitted) -> LinearForms | None:
    """Forms of the larger model's coefficients that are zero along the smaller model, at its fit.

    That point is the larger model's own fit to every response that the smaller one expects.
    """
    small, count = smaller.likelihood, len(smaller.likelihood)
    outcomes, chances = uncensored_outcomes(
        small.family, small.observations, small.predictors(smaller.coefficients[None]), _NODES
    )
    rows, layout = np.tile(np.arange(count), len(chances)), (len(chances), 1, count)
    weighted = replace(outcomes, weights=chances * small.observations.case_weights)
    expected = weighted.map(lambda part: np.broadcast_to(part, layout).reshape(1, -1))
    large, small = (each.likelihood.take(rows).given(expected) for each in (larger, smaller))
    try:
        null = find_maximum(large, larger.problem.intercepts)
    except Refusal:
        return None
    if not null.converged:  # The larger family is singular there.
        return None
    roots = np.sqrt(expected.case_weights)
    tangents = np.linalg.lstsq(
        (large.scores(null.coefficients) * roots).T, (small.scores(smaller.coefficients) * roots).T
    )[0]
    normals = np.linalg.qr(tangents, mode="complete").Q[:, small.width :].T
    return LinearForms(normals @ larger.problem.whitened(np.eye(large.width)), normals @ null.coefficients)


def _require_same_rows(one: Fitted, other: Fitted) -> None:
    pairs = zip(astuple(one.likelihood.observations), astuple(other.likelihood.observations), strict=True)
    if not np.array_equal(one.problem.table.rows, other.problem.table.rows):
        cause = f"one used {len(one.likelihood)} rows and the other {len(other.likelihood)}"
    elif not all(a is b or np.array_equal(a, b) for a, b in pairs):
        cause = "their responses, censoring, truncation or weights differ"
    else:
        return
    raise Refusal(
        "different_rows",
        f"The fits are not on the same rows: {cause}. If missing values are the cause, name the larger "
        "fit's columns in the smaller one's `complete_in`.",
    )


def _require_nested(larger: Likelihood, smaller: Likelihood) -> None:
    ways = list(reductions(larger.family, smaller.family))
    if larger.width <= smaller.width:
        cause = (
            f"`against` must be the smaller fit, and it has {smaller.width} coefficients to this one's {larger.width}"
        )
    elif not ways:
        cause = f"{quoted(smaller.family.name)} is not a special case of {quoted(larger.family.name)}"
    elif not any(_terms_nest(larger, smaller, way) for way in ways):
        cause = "the smaller fit has a term or an offset that the larger one cannot reproduce"
    else:
        return
    raise Refusal("not_nested", f"The models are not nested: {cause}. Rank such models by AIC, in a comparison.")


def _terms_nest(larger: Likelihood, smaller: Likelihood, way: Reduction) -> bool:
    """If the larger designs can match the smaller ones at random coefficients, they can at any."""
    own = dict(
        zip(
            smaller.family.parameters,
            smaller.predictors(np.random.default_rng(0).normal(size=(1, smaller.width))),
            strict=True,
        )
    )
    if any(np.ptp(own[name]) > 1e-9 for name in smaller.family.shape_names if name not in way.shapes):
        return False
    targets = {theirs: own[name] for name, theirs in way.shapes.items()} | {"scale": own["scale"] + way.rescaled}
    return all(
        _can_match(larger, k, targets.get(name, np.ones((1, 1)))) for k, name in enumerate(larger.family.parameters)
    )


def _can_match(likelihood: Likelihood, parameter: int, target: Array) -> bool:
    design, offset, ones = (likelihood.designs[parameter], likelihood.offsets[parameter], np.ones((1, len(likelihood))))
    wanted = target * ones - (0 if offset is None else offset)
    best = np.linalg.solve(design.gram(ones)[0], design.sums(wanted)[0])
    return bool(np.abs(wanted - design.times(best[None])).max() < 1e-6 * (1 + np.abs(wanted).max()))
