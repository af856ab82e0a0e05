"""The bases of smooth terms. Each has columns of rising roughness, so that its penalty is diagonal.

A curve is a natural cubic spline, whose roughness is the integral of its squared second derivative. Its columns are
the smoothest eigenvectors on many knots (Demmler and Reinsch 1975; Wood 2003). A cyclic curve's are sines and
cosines, and a surface's are the products of two curves'. `learn_smooth` raises ValueError with a clause.
"""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from models.core.arrays import Array, Integers, spaced_rows
from models.formula.bases import MAX_SPLINE_COLUMNS, Learned, Options, continued_linearly, whole_number

SMOOTHS = {"s": ("k", "period", "monotone"), "te": ("k",)}
"""Their options. `by` has become an interaction by the time that these are read."""
MOST_FUNCTIONS = {"s": MAX_SPLINE_COLUMNS, "te": 20}
"""For `k`, which counts the constant, and for a surface is along each side."""
EXACT_ROWS = 20_000
"""Knots and centres are those of so many rows, and a longer table's covariate is binned."""
_FEWEST_KNOTS = 50
_ROUNDING = 1e-13
_FEWEST_BINS, _BINS_PER_COLUMN = 128, 4
"""So many edges are evenly spaced, and as many again are at quantiles."""


def first_size(function: str, rows: int) -> int:
    """A basis that is seldom too small. More rows can show finer detail."""
    return 6 if function == "te" else max(10, round(4 * rows ** (1 / 7)))


def learn_smooth(xs: Sequence[Array], weights: Array | None, options: Options, size: int) -> Learned:
    """`size` is the `k` to take if the options have none."""
    size, some = (
        whole_number(options, "k", size, 3, MOST_FUNCTIONS["s" if len(xs) == 1 else "te"]),
        spaced_rows(len(xs[0]), EXACT_ROWS),
    )
    if options.get("monotone", "up") not in ("up", "down"):
        raise ValueError('monotone must be "up" or "down"')
    if "period" in options:
        learned = _learn_cycle(xs[0][some], options, size)
    else:
        learned = {f"{name}{k or ''}": own for k, x in enumerate(xs) for name, own in _learn_curve(x, size).items()}
    learned["centres"] = [0.0]
    means = np.average(smooth_columns([x[some] for x in xs], learned), 1, None if weights is None else weights[some])
    return learned | {"centres": means.tolist()}


def _learn_cycle(x: Array, options: Options, size: int) -> Learned:
    if not (isinstance(period := options["period"], float) and 0 < period < np.inf):
        raise ValueError("period must be a positive number")
    if "monotone" in options:
        raise ValueError("a curve with a period cannot be monotone")
    if (distinct := len(np.unique(np.round(x / period % 1, 9) % 1))) < 3:
        raise ValueError("the variable needs three distinct values within its period")
    return {"period": [period], "waves": [float(min(size, distinct) // 2)]}


def _learn_curve(x: Array, size: int) -> Learned:
    values = np.unique(np.append(x[spaced_rows(len(x), EXACT_ROWS)], [x.min(), x.max()]))
    knots = values[np.unique(np.linspace(0, len(values) - 1, max(_FEWEST_KNOTS, 2 * size)).round().astype(int))]
    u = (knots - knots[0]) / (knots[-1] - knots[0])
    is_apart = np.append(True, np.diff(u) > np.sqrt(_ROUNDING))  # Nearer knots differ only by rounding.
    knots, u = np.append(knots[is_apart][:-1], knots[-1]), np.append(u[is_apart][:-1], 1)
    if len(knots) < 3:
        raise ValueError("the variable needs three distinct values. Use it as it is")
    line, bends = np.split(np.linalg.qr(np.vander(u, 2, increasing=True), mode="complete").Q[:, 1:], [1], axis=1)
    variances, axes = np.linalg.eigh(bends.T @ np.abs(u - u[:, None]) ** 3 @ bends / 12)
    kept = np.flatnonzero(variances > _ROUNDING * variances[-1])[::-1][: size - 2]
    at_knots = np.sqrt(len(u)) * np.hstack([line * np.sign(line[-1]), bends @ axes[:, kept]])
    return {
        "knots": knots.tolist(),
        "splines": make_interp_spline(u, at_knots, bc_type="natural").c.ravel().tolist(),
        "roughness": [0.0, *(variances[-1] / variances[kept]).tolist()],
        "wander": [float(np.sqrt(len(u) / variances[-1] / 3))],
    }


def _splines(learned: Learned, side: str = "") -> BSpline:
    knots = learned[f"knots{side}"]
    coefficients = np.reshape(learned[f"splines{side}"], (len(knots) + 2, -1))
    return BSpline(np.array([knots[0]] * 3 + knots + [knots[-1]] * 3), coefficients, 3)


def ranges(learned: Learned) -> list[tuple[float, float]]:
    """Where each variable was fitted. A cycle has no ends."""
    return [(learned[name][0], learned[name][-1]) for name in ("knots", "knots1") if name in learned]


def smooth_columns(xs: Sequence[Array], learned: Learned) -> Array:
    """[column, row]. A curve's last two are zero within its range.

    Beyond it they carry the uncertainty of the bends to come, whose variance grows as the cube of the distance
    (Wahba 1978). Their estimates are zero, so the curve itself goes on straight.
    """
    if "period" in learned:
        angles = np.arange(1, learned["waves"][0] + 1)[:, None] * (2 * np.pi * (xs[0] / learned["period"][0] % 1))
        columns = np.sqrt(2) * np.stack([np.sin(angles), np.cos(angles)], axis=1).reshape(-1, len(xs[0]))
    else:
        sides = zip(("", "1"), xs, ranges(learned), strict=False)
        curves = [continued_linearly(_splines(learned, side), x, ends) for side, x, ends in sides]
        if len(curves) == 1:
            ((low, high),) = ranges(learned)
            beyond = np.maximum([low - xs[0], xs[0] - high], 0) / (high - low)
            columns = np.vstack([curves[0], learned["wander"][0] * beyond * np.sqrt(beyond)])
        else:
            first, second = (np.vstack([np.ones(len(xs[0])), own]) for own in curves)
            columns = (second[:, None] * first).reshape(-1, len(xs[0]))[1:]
    columns -= np.array(learned["centres"])[:, None]
    return np.asarray(columns)


def roughness(learned: Learned) -> Array:
    """[penalty, column]. A surface has a penalty along each side."""
    if "period" in learned:
        return np.repeat(np.arange(1, learned["waves"][0] + 1) ** 4, 2)[None]
    if "knots1" not in learned:
        return np.array([[*learned["roughness"], 1, 1]])
    return np.array(np.meshgrid([0, *learned["roughness"]], [0, *learned["roughness1"]])).reshape(2, -1)[:, 1:]


def basis_size(learned: Learned) -> int:
    """The `k` that it came to."""
    return (
        round(2 * learned["waves"][0])
        if "period" in learned
        else 1 + max(len(learned[name]) for name in learned if "roughness" in name)
    )


def rises(learned: Learned) -> Array:
    """[step, column]: a curve rises all along if each of these forms is positive."""
    steps = np.diff(_splines(learned).c, axis=0)
    return np.pad(steps / np.linalg.norm(steps, axis=1, keepdims=True), ((0, 0), (0, 2)))


def binned(x: Array, columns: int) -> tuple[Integers, Array]:
    """Each row's bin, and each bin's mean, as in Wood et al. (2017). Few distinct values keep a bin each."""
    count, values = max(_FEWEST_BINS, _BINS_PER_COLUMN * columns), np.unique(x[spaced_rows(len(x), EXACT_ROWS)])
    some = values if len(values) <= 2 * count else values[np.arange(count) * len(values) // count]
    edges = np.union1d(some, np.linspace(x.min(), x.max(), count))
    codes = edges.searchsorted(x, side="right") - 1
    sizes = np.bincount(codes)
    return (np.cumsum(sizes > 0) - 1)[codes], np.bincount(codes, x)[sizes > 0] / sizes[sizes > 0]
