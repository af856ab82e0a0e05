"""The catalogue: every baseline, every generator of each that leaves it identifiable, and the families with zeros."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from models.core.records import Refusal, listing, not_applicable, quoted
from models.core.specification import Definition, FitSpec, catalogued
from models.distributions.baselines import BASELINES
from models.distributions.box_cox import BOX_COX
from models.distributions.counts import COUNTS
from models.distributions.defined import defined_family
from models.distributions.family import Family
from models.distributions.flexible import EXTENDED_GOMPERTZ, royston_parmar
from models.distributions.generators import GENERATORS, lindley_law
from models.distributions.modifiers import cured, proportional, shifted
from models.distributions.tweedie import TWEEDIE
from models.distributions.zeros import with_zero
from models.numerics.jets import Jet

POSITIVE_FAMILIES = {baseline.name: baseline for baseline in BASELINES} | {
    family.name: family
    for generator in GENERATORS
    for family in (generator.of(b) for b in BASELINES if b.name not in generator.absorbed_by)
}

_GB2 = replace(
    POSITIVE_FAMILIES["beta_loglogistic"],
    name="gb2",
    cdf="I_x(a, b), with x = 1 / (1 + z^-shape)",
    scale_is="a scale",
    baseline=None,
    generator=None,
)
POSITIVE_FAMILIES |= {family.name: family for family in (_GB2, *BOX_COX)}
_LINDLEY = Family(
    "lindley",
    "1 - (1 + y / (1 + scale)) exp(-z)",
    lambda t, *scale: lindley_law(t, -scale[0] if scale else Jet(np.zeros(1))),
    scale_is="one over Lindley's theta",
    needs_scale=True,
)
FAMILIES = POSITIVE_FAMILIES | {
    family.name: family for family in (_LINDLEY, *COUNTS, TWEEDIE, EXTENDED_GOMPERTZ, royston_parmar((0, 1, 2, 3)))
}
_UNIDENTIFIABLE = {f"{g.name}_{baseline}" for g in GENERATORS for baseline in g.absorbed_by}


def family_named(name: str | Definition) -> Family:
    if isinstance(name, Definition):
        return _defined(name)
    if (name := catalogued(name)) in FAMILIES:
        return FAMILIES[name]
    if name in _UNIDENTIFIABLE:
        raise Refusal(
            "unknown_family",
            f"The family {quoted(name)} is not identifiable: a parameter of the generator does the "
            "same work as one of the baseline. Fit the baseline, or another generator of it.",
        )
    close = get_close_matches(name[:60].lower(), FAMILIES, n=3)
    hint = f" The nearest names are {listing(close)}." if close else ""
    raise Refusal("unknown_family", f"There is no family {quoted(name)}.{hint} The family list has them all.")


def _defined(definition: Definition) -> Family:
    baseline = None if definition.baseline is None else family_named(definition.baseline)
    if baseline and baseline.name not in POSITIVE_FAMILIES:
        raise not_applicable(
            f"{quoted(baseline.name)} cannot be a `baseline`. Take one that is continuous, and has a plain scale."
        )
    return defined_family(
        definition, f"own {definition.name}" if definition.name in FAMILIES else definition.name, baseline
    )


def family_of(spec: FitSpec, knots: Sequence[float] = (), unit: float = 1) -> Family:
    """With all that modifies it. A spline's `knots` and a threshold's `unit` come later, from the rows."""
    family = family_named(spec.family)
    form = spec.form or ("hazards" if family.knots else "time")
    _check_modifiers(spec, family)
    if family.knots:
        count = 2 if spec.knots is None else spec.knots if isinstance(spec.knots, int) else len(spec.knots)
        family = royston_parmar(tuple(knots or range(count + 2)), of_odds=form == "odds")
    family = family if form == "time" else proportional(family, of_odds=form == "odds")
    family = family if spec.cure is None else cured(family)
    family = shifted(family, unit) if spec.threshold else family
    return family if spec.zero is None else with_zero(family)


def _check_modifiers(spec: FitSpec, family: Family) -> None:
    name = quoted(family.name)
    if spec.knots is not None and not family.knots:
        raise not_applicable(f"`knots` are for `royston_parmar`, and the family is {name}.")
    if family.knots and (spec.form == "time" or spec.threshold):
        raise not_applicable(f"{name} takes the `form` `hazards` or `odds`, and no `threshold`.")
    if (used := spec.lifetime_options) and (family.holds_zeros or spec.zero is not None or spec.precision_column):
        other = name if family.holds_zeros else "`precision` weights" if spec.zero is None else "`zero`"
        raise not_applicable(f"`{used[0]}` is for lifetimes, and does not go with {other}.")
    if spec.zero is not None and (family.knots or family.log_never):
        raise not_applicable(f"{name} is for lifetimes, and does not go with `zero`.")
