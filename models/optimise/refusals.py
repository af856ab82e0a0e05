"""What the user is told when a likelihood has no maximum to report."""

from models.core.records import Refusal, quoted
from models.distributions.family import Family


def perfect_fit(family: Family) -> Refusal:
    return Refusal(
        "perfect_fit",
        f"The response is constant, or the model fits it exactly, so the likelihood of {quoted(family.name)} "
        "grows without bound. Check that no covariate is a copy of the response. If values are "
        "rounded, use `rounded` censoring.",
    )


def unbounded_likelihood(family: Family) -> Refusal:
    return Refusal(
        "unbounded_likelihood",
        f"The likelihood of {quoted(family.name)} has no maximum on these rows: it grows without bound as the "
        f"density piles up on a few of them. {_advice(family)}. If values are rounded, `rounded` censoring bounds it.",
    )


def no_convergence(family: Family) -> Refusal:
    return Refusal(
        "no_convergence",
        f"The fit of {quoted(family.name)} did not converge from any start. "
        f"{_advice(family)}, and look for wild values.",
    )


def _advice(family: Family) -> str:
    simpler = quoted(family.baseline) if family.baseline else "'lognormal' or 'loglogistic'"
    return f"Try a simpler family such as {simpler}, or fewer terms"
