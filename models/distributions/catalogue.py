"""The catalogue: every baseline, every generator of each that leaves it identifiable, and the families with zeros."""

from difflib import get_close_matches

from models.core.records import Refusal, listing, quoted
from models.core.specification import FitSpec
from models.distributions.baselines import BASELINES
from models.distributions.counts import COUNTS
from models.distributions.family import Family
from models.distributions.generators import GENERATORS
from models.distributions.tweedie import TWEEDIE
from models.distributions.zeros import with_zero

POSITIVE_FAMILIES = {baseline.name: baseline for baseline in BASELINES} | {
    family.name: family
    for generator in GENERATORS
    for family in (generator.of(b) for b in BASELINES if b.name not in generator.absorbed_by)
}

FAMILIES = POSITIVE_FAMILIES | {family.name: family for family in (*COUNTS, TWEEDIE)}
_UNIDENTIFIABLE = {f"{g.name}_{baseline}" for g in GENERATORS for baseline in g.absorbed_by}


def family_named(name: str) -> Family:
    if name in FAMILIES:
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


def family_of(spec: FitSpec) -> Family:
    family = family_named(spec.family)
    return family if spec.zero is None else with_zero(family)
