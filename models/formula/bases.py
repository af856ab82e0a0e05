"""Functions that learn from the training rows, as R defines them: centring, polynomials, splines.

`learn` raises ValueError with a clause that says what is wrong.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from models.core.arrays import Array

Options = dict[str, Any]
Learned = dict[str, list[float]]

MAX_DEGREE = 20
MAX_SPLINE_COLUMNS = 200
"""Both are far past any sensible model, and bound the work that one term can ask for."""


@dataclass(frozen=True)
class Basis:
    """`learn` takes x, frequencies and options. `apply` gives [row], or [column, row] if `is_matrix`."""

    learn: Callable[[Array, Array | None, Options], Learned]
    apply: Callable[[Array, Learned], Array]
    options: tuple[str, ...] = ()
    is_matrix: bool = False


def whole_number(options: Options, name: str, default: int, low: int, high: int) -> int:
    value = options.get(name, float(default))
    if not isinstance(value, float) or not value.is_integer() or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high}")
    return int(value)


def _numbers(options: Options, name: str) -> list[float]:
    values = options[name] if isinstance(options[name], list) else [options[name]]
    if len(values) > MAX_SPLINE_COLUMNS or not all(isinstance(value, float) for value in values):
        raise ValueError(f"{name} must be at most {MAX_SPLINE_COLUMNS} numbers, such as c(10, 20)")
    return sorted(values)


def _learn_centre(x: Array, weights: Array | None, _: Options) -> Learned:
    return {"centre": [float(np.average(x, weights=weights))], "unit": [1.0]}


def _learn_scale(x: Array, weights: Array | None, _: Options) -> Learned:
    if np.ptp(x) == 0:
        raise ValueError("the variable is constant")
    deviation = np.sqrt(np.cov(x, fweights=None if weights is None else weights.astype(int)))
    return _learn_centre(x, weights, {}) | {"unit": [float(deviation)]}


def _standardise(x: Array, learned: Learned) -> Array:
    return (x - learned["centre"][0]) / learned["unit"][0]


def _learn_polynomial(x: Array, weights: Array | None, options: Options) -> Learned:
    """The three-term recurrence of the polynomials that are orthonormal on these rows (Forsythe, 1957)."""
    degree = whole_number(options, "degree", 1, 1, MAX_DEGREE)
    if options.get("raw"):
        return {"powers": [float(power) for power in range(1, degree + 1)]}
    if len(np.unique(x)) <= degree:
        raise ValueError("the degree must be less than the number of distinct values")
    case_weights = np.ones_like(x) if weights is None else weights
    centres, norms = [], [float(np.sqrt(case_weights.sum()))]
    previous, current = np.zeros_like(x), np.full_like(x, 1 / norms[0])
    for _ in range(degree):
        centres.append(float(case_weights * current**2 @ x))
        following = (x - centres[-1]) * current - norms[-1] * previous
        norms.append(float(np.sqrt(case_weights @ following**2)))
        previous, current = current, following / norms[-1]
    return {"centres": centres, "norms": norms}


def _polynomial(x: Array, learned: Learned) -> Array:
    if "powers" in learned:
        return np.stack([x**power for power in learned["powers"]])
    norms = learned["norms"]
    columns = [np.zeros_like(x), np.full_like(x, 1 / norms[0])]
    for centre, norm, next_norm in zip(learned["centres"], norms[:-1], norms[1:], strict=True):
        columns.append(((x - centre) * columns[-1] - norm * columns[-2]) / next_norm)
    return np.stack(columns[2:])


def repeated_quantiles(x: Array, weights: Array | None, p: Array) -> Array:
    """R's default quantiles, of the sample in which each value is repeated by its weight."""
    if weights is None:
        return np.quantile(x, p)
    order = np.argsort(x)
    ends = np.cumsum(weights[order])
    position = p * (ends[-1] - 1)
    below, above = (x[order[ends.searchsorted(side(position), "right")]] for side in (np.floor, np.ceil))
    between: Array = below + position % 1 * (above - below)
    return between


def _learn_knots(x: Array, weights: Array | None, options: Options, least_df: int) -> Learned:
    ends = [float(x.min()), float(x.max())]
    if "Boundary.knots" in options:
        ends = _numbers(options, "Boundary.knots")
    inside = (x >= ends[0]) & (x <= ends[-1]) if ends else np.zeros(0, dtype=bool)
    if len(ends) != 2 or ends[0] == ends[1] or not inside.any():
        raise ValueError("the variable needs a range with values in it")
    if "knots" in options:
        knots = _numbers(options, "knots")
    else:
        count = whole_number(options, "df", least_df, least_df, MAX_SPLINE_COLUMNS) - least_df
        p = np.arange(1, count + 1) / (count + 1)
        knots = repeated_quantiles(x[inside], None if weights is None else weights[inside], p).tolist()
    if (np.diff([ends[0], *knots, ends[1]]) <= 0).any():
        raise ValueError("the knots are not distinct and inside the range. Lower df, or give knots = c(...)")
    return {"knots": knots, "range": ends}


def _learn_b_spline(x: Array, weights: Array | None, options: Options) -> Learned:
    degree = whole_number(options, "degree", 3, 1, MAX_DEGREE)
    return _learn_knots(x, weights, options, degree) | {"degree": [degree]}


def _all_splines(learned: Learned, degree: int) -> BSpline:
    """Every B-spline on the knots but the first, whose place the intercept takes."""
    low, high = learned["range"]
    knots = [low] * (degree + 1) + learned["knots"] + [high] * (degree + 1)
    return BSpline(knots, np.eye(len(knots) - degree - 1)[:, 1:], degree)


def continued_linearly(splines: BSpline, x: Array, ends: Sequence[float]) -> Array:
    inside = x.clip(ends[0], ends[1])
    values: Array = splines(inside)
    beyond = np.flatnonzero(x != inside)
    values[beyond] += splines(inside[beyond], nu=1) * (x - inside)[beyond, None]
    return values.T


def _b_spline(x: Array, learned: Learned) -> Array:
    return continued_linearly(_all_splines(learned, int(learned["degree"][0])), x, learned["range"])


def _natural_spline(x: Array, learned: Learned) -> Array:
    cubic = _all_splines(learned, 3)
    straight_at_ends = np.linalg.qr(cubic(learned["range"], nu=2).T, mode="complete").Q[:, 2:]
    return continued_linearly(BSpline(cubic.t, cubic.c @ straight_at_ends, 3), x, learned["range"])


BASES = {
    "center": Basis(_learn_centre, _standardise),
    "scale": Basis(_learn_scale, _standardise),
    "poly": Basis(_learn_polynomial, _polynomial, ("degree", "raw"), is_matrix=True),
    "bs": Basis(_learn_b_spline, _b_spline, ("df", "knots", "degree", "Boundary.knots"), is_matrix=True),
    "ns": Basis(
        lambda x, weights, options: _learn_knots(x, weights, options, 1),
        _natural_spline,
        ("df", "knots", "Boundary.knots"),
        is_matrix=True,
    ),
}
