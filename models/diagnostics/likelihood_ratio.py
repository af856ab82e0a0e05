"""The likelihood-ratio test of one fit against a smaller one that is nested in it."""

from dataclasses import astuple

import numpy as np
from scipy.special import chdtrc

from models.core.arrays import Array, quietly
from models.core.records import Note, Record, Refusal, not_applicable, quoted
from models.diagnostics.analysis import require_true_likelihood
from models.distributions.nesting import Reduction, reductions
from models.inference.fitted import Fitted
from models.likelihood.likelihood import Likelihood


class LikelihoodRatio(Record):
    statistic: float
    df: int
    p_value: float
    notes: list[Note]


@quietly()
def likelihood_ratio(larger: Fitted, smaller: Fitted) -> LikelihoodRatio:
    for spec in (larger.model.spec, smaller.model.spec):
        require_true_likelihood(spec, "A likelihood-ratio test")
        if not spec.estimator.maximises_likelihood:
            raise not_applicable(
                f"A likelihood-ratio test compares maxima, and one fit's estimator is {quoted(spec.estimator.method)}."
            )
    _require_same_rows(larger, smaller)
    _require_nested(larger.likelihood, smaller.likelihood)
    high, low = (each.likelihood.values(each.coefficients[None])[0] for each in (larger, smaller))
    if high < low - 1e-3:
        raise Refusal(
            "not_at_maximum",
            "The larger fit has the lower likelihood, so it is at a local maximum and cannot be tested.",
        )
    statistic, df = max(2 * (high - low), 0), larger.likelihood.width - smaller.likelihood.width
    notes = []
    if larger.model.at_boundary or smaller.model.at_boundary:
        notes.append(
            Note(code="boundary", message="A fit is at a boundary, so the chi-squared p-value is only a guide.")
        )
    if larger.model.selection or smaller.model.selection:
        notes.append(
            Note(code="selected", message="A fit's terms were selected on these rows, which the p-value ignores.")
        )
    return LikelihoodRatio(statistic=statistic, df=df, p_value=chdtrc(df, statistic), notes=notes)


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
