"""What a family takes from the rows: a spline's knots, and the size of a threshold's steps."""

import numpy as np

from models.core.records import Refusal
from models.core.specification import FitSpec
from models.distributions.catalogue import family_of
from models.distributions.family import Family
from models.formula.bases import repeated_quantiles
from models.likelihood.observations import Observations


def family_on(spec: FitSpec, observations: Observations) -> Family:
    """From the exact rows; or, if they are few, from the middle of every row that is not open above."""
    rows = (
        observations.exact[0]
        if observations.exact.sum() >= 2 * len(family_of(spec).shapes)
        else ~observations.open_above[0]
    )
    logs = observations.typical[0, rows]
    if not np.ptp(logs) > 0:
        raise Refusal("too_few_rows", "A spline or a threshold needs events at several different values.")
    if not (count := len(family_of(spec).knots)):
        return family_of(spec, unit=float(np.exp(logs).std()))
    frequencies = observations.case_weights[0, rows] if spec.weights and spec.weights.kind == "frequency" else None
    knots = repeated_quantiles(logs, frequencies, np.linspace(0, 1, count))
    if isinstance(spec.knots, list):
        knots[1:-1] = np.sort(np.log(spec.knots))
    if (np.diff(knots) <= 0).any():
        raise Refusal(
            "invalid_knots",
            f"The `knots` must be distinct, and between the first event and the last ({np.exp(knots[0]):g} and "
            f"{np.exp(knots[-1]):g}). Ask for fewer, or give their places.",
        )
    return family_of(spec, knots.tolist())
