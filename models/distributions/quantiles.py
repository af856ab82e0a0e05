"""Quantiles of any family, by Newton's method on its log odds."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.special import log_expit, log_ndtr, ndtri_exp

from models.core.arrays import Array, blocks
from models.distributions.family import ZERO, Family, MeanFamily
from models.distributions.laws import Curve
from models.distributions.modifiers import Modified
from models.numerics.jets import Jet, compose, constants, variables
from models.numerics.special import softplus

_MAX_STEPS = 200
"""Room to widen a bracket many times, and then to halve it down to the last digit."""
_REACH = 4
"""A step is at most this times 1 + |t|, so that a far quantile is bracketed in a few steps."""
_LAST_MISS = 1e-7
"""In asinh of the log odds. The Newton step that follows squares it, to about rounding error."""
_ROUNDED_MISS = 1e-5
"""It is enough where t is so large that no step can move it."""
_CLOSED_BRACKET = 1e-15
"""A bracket this narrow, relative to t, is a few floating-point numbers wide."""
_SLOPE_STEP = 1e-7
_TABLE_NODES = 1500
"""More would cost more to build, and fewer would fail the check more often. Fewer quantiles are solved directly."""
_TABLE_END = 4.5
"""In asinh of the log odds: a tail probability of about 1e-20."""
_TABLE_TOLERANCE = 1e-9
"""In the same units. A table that misses by more gives only guesses for the solver."""


def normal_log_odds(score: Array) -> Array:
    """The log odds of Φ(score)."""
    log_odds: Array = log_ndtr(score) - log_ndtr(-score)
    return log_odds


def standard_quantile(
    family: Family, log_odds: Array, shapes: Sequence[Array], guess: Array | float | None = None
) -> Array:
    """The t = log(y / scale) at which the log odds of the cdf are `log_odds`. The arguments broadcast."""
    if (base := family.base).log_never:
        log_odds = _within_reach(base, log_odds, base.arranged(np.zeros(1), shapes[: len(base.shapes)]))
    layout = np.broadcast_shapes(np.shape(log_odds), *(np.shape(shape) for shape in shapes))
    guess = _first_guess(family, log_odds, shapes) if guess is None else guess
    target, t = (np.broadcast_to(part, layout).flatten() for part in (log_odds, guess))
    flat = [s.ravel() if s.size == 1 else np.broadcast_to(s, layout).ravel() for s in shapes]
    for rows in blocks(len(t)):
        t[rows] = _solve(family, target[rows], [s if s.size == 1 else s[rows] for s in flat], t[rows])
    return t.reshape(layout)


def _first_guess(family: Family, log_odds: Array, shapes: Sequence[Array]) -> Array | float:
    """Where a lone shape only stretches log y, as the Weibull's does, this is exact, and one step confirms it."""
    powers = [shape.spread_power for shape in family.shapes]
    if not (family.one_peak and family.is_standard and powers in ([], [1], [-1])):
        return 0.0
    at_zero = quantile_table(family, *[0.0] * len(powers))(np.atleast_1d(log_odds)).reshape(np.shape(log_odds))
    guess = at_zero * np.exp(powers[0] * shapes[0]) if powers else at_zero
    return np.where(np.isfinite(guess), guess, 0)


def highest_log_odds(family: Family, predictors: Sequence[Array]) -> Array:
    """Those of ever ending."""
    if family.log_never is None:
        return np.full(1, np.inf)
    never = family.log_never(constants(predictors)).value
    return np.asarray(np.log(-np.expm1(never)) - never)


def _within_reach(family: Family, log_odds: Array, predictors: Sequence[Array]) -> Array:
    """A probability that the cdf never comes to has an infinite quantile."""
    return np.where(log_odds >= highest_log_odds(family, predictors), np.inf, log_odds)


def _solve(family: Family, log_odds: Array, shapes: list[Array], t: Array) -> Array:
    """Light tails make the odds exponential in t, and asinh makes them nearly straight again."""
    answer = np.where(np.isinf(log_odds), log_odds, np.nan)
    active = np.flatnonzero(np.isfinite(log_odds + sum(shapes)))
    target, t = np.arcsinh(log_odds[active]), t[active]
    low, high = np.full(len(active), -np.inf), np.full(len(active), np.inf)
    last_miss = np.full(len(active), np.inf)
    blind = np.ones(len(active), dtype=bool)  # Every point tried so far gave NaN.
    for number in range(_MAX_STEPS):
        if not len(active):
            break
        own = constants(shape if shape.size == 1 else shape[active] for shape in shapes)
        curve = _log_odds(family, t, own)
        # The odds overflow to NaN only far out, where the sign of t gives the side.
        miss = np.arcsinh(curve.at.value) - target
        blind &= np.isnan(miss)
        miss = np.where(np.isnan(miss), np.copysign(np.inf, t), miss)
        low, high = np.where(miss < 0, t, low), np.where(miss > 0, t, high)
        reach = _REACH + _REACH * np.abs(t)
        step = miss * np.exp(np.log(np.hypot(1, curve.at.value)) - curve.log_slope.value)
        newton = t - np.clip(step, -reach, reach)
        bracketed = np.isfinite(high - low)
        useful = (newton >= low) & (newton <= high) & ~(bracketed & (np.abs(miss) > last_miss / 2))
        halved = np.where(bracketed, ~blind * (low + high) / 2, t - np.sign(miss) * reach)
        done = ((np.abs(miss) < _LAST_MISS) & useful) | (high - low <= _CLOSED_BRACKET * np.abs(t))
        if number % 3 != 2 and not useful.all():  # Where the odds are straight and steep, asinh only bends them.
            straight = t - (curve.at.value - log_odds[active]) * np.exp(-curve.log_slope.value)
            halved = np.where(bracketed & (straight >= low) & (straight <= high), straight, halved)
            done |= (np.abs(miss) < _ROUNDED_MISS) & (np.abs(halved - t) <= _CLOSED_BRACKET * np.abs(t))
        t = np.where(useful, newton, halved)
        answer[active[done]] = t[done]
        # Odds that are NaN at 0 and on either side of it come from a shape that has overflowed.
        going = ~done & ~(blind & bracketed & ((low == 0) | (high == 0)))
        active, target, t, low, high, last_miss, blind = (
            part[going] for part in (active, target, t, low, high, np.abs(miss), blind)
        )
    return answer


def _log_odds(family: Family, t: Array, shapes: Sequence[Jet]) -> Curve:
    law = family.standard_law(Jet(t), shapes)
    if not family.is_count:
        return law.log_odds
    # A count's latent cdf has no slope in closed form.
    at, next_law = law.log_cdf - law.log_survival, family.standard_law(Jet(t + _SLOPE_STEP), shapes)
    return Curve(at, Jet(np.log((next_law.log_cdf.value - next_law.log_survival.value - at.value) / _SLOPE_STEP)))


def with_derivatives(family: Family, t: Array, log_odds: Jet, shapes: Sequence[Jet]) -> Jet:
    """A quantile t as a jet, by differentiating `log odds(t, shapes) = odds` implicitly."""
    own_t, *own_shapes = variables([t, *(shape.value for shape in shapes)])
    law = family.standard_law(own_t, own_shapes)
    equation = law.log_cdf - law.log_survival
    quantile, rate = Jet(t), 1 / equation.first[0]
    for known in (Jet(equation.value, equation.first), equation):  # Each Newton step makes one more order exact.
        miss = compose(known, [quantile, *shapes]) - log_odds
        quantile -= Jet(0.0, miss.first, miss.second) * rate
    return quantile


def log_quantiles(family: Family, log_odds: Array, predictors: Sequence[Array], *, tabulated: bool = False) -> Array:
    """Log quantiles. With constant shapes, many (or `tabulated`) are read from one table."""
    if family.holds_zeros:
        return _with_zeros(family, log_odds, predictors, tabulated)
    if isinstance(family, Modified):
        *rest, own = predictors
        return family.from_inner(
            log_quantiles(family.inner, family.inner_log_odds(log_odds, own), rest, tabulated=tabulated), own
        )
    if not family.is_standard:
        middle = np.mean(family.knots) - family.scale_of(predictors) if family.knots else 0.0
        return family.scale_of(predictors) + standard_quantile(
            family.in_predictors, _within_reach(family, log_odds, predictors), predictors, middle
        )
    shapes = [shape.value for shape in family.relative_shapes(constants(predictors))]
    if (tabulated or log_odds.size > _TABLE_NODES) and all(shape.size == 1 for shape in shapes):
        return family.scale_of(predictors) + quantile_table(family, *(shape.item() for shape in shapes))(log_odds)
    return family.scale_of(predictors) + standard_quantile(family, log_odds, shapes)


def _with_zeros(family: Family, log_odds: Array, predictors: Sequence[Array], tabulated: bool) -> Array:
    """A count's is that of its latent value. A quantile within a mass at zero is `ZERO`."""
    plain, own = family.without_zero, predictors[: len(family.without_zero.parameters)]
    if family.positive and not isinstance(plain, MeanFamily):
        beyond = log_expit(-log_odds) - log_expit(-predictors[-1])
        given_positive = np.where(beyond < 0, np.log(-np.expm1(beyond)) - beyond, 0)
        return np.where(
            beyond >= 0, ZERO, np.maximum(log_quantiles(plain, given_positive, own, tabulated=tabulated), ZERO)
        )
    log_mean = family.scale_of(predictors)
    is_zero = (log_odds <= log_odds_at(family, np.full(1, ZERO), predictors)) & family.has_atom
    variation = (
        np.exp(plain.log_variance(constants(own)).value / 2 - log_mean) if isinstance(plain, MeanFamily) else 0.5
    )
    guess = np.nan_to_num(np.log(np.maximum(1 + normal_score(log_odds) * variation, 0.5)), posinf=0)
    t = standard_quantile(family.in_predictors, np.where(is_zero, np.nan, log_odds), predictors, guess)
    return np.where(is_zero, ZERO, log_mean + t)


def drawn_logs(
    family: Family,
    rng: np.random.Generator,
    predictors: Sequence[Array],
    layout: tuple[int, ...],
    *,
    tabulated: bool = False,
) -> Array:
    """Random log responses. A count's may be its latent value."""
    if isinstance(family, MeanFamily):
        return np.maximum(np.log(family.draw(rng, predictors, layout)), ZERO)
    if not isinstance(plain := family.positive, MeanFamily):
        return log_quantiles(family, rng.logistic(size=layout), predictors, tabulated=tabulated)
    *rest, zero = predictors
    is_zero, logs = rng.logistic(size=layout) < zero, drawn_logs(plain, rng, rest, layout)
    if (again := ~is_zero & (logs <= ZERO)).any():
        own, limits = (
            [np.broadcast_to(part, layout)[again] for part in rest],
            np.array([[plain.log_zero + 1e-9], [np.inf]]),
        )
        logs[again] = quantiles_between(plain, rng.logistic(size=again.sum()), own, *limits)
    return np.where(is_zero, ZERO, logs)


@lru_cache(maxsize=128)
def quantile_table(family: Family, *shapes: float) -> Callable[[Array], Array]:
    """`standard_quantile` by Hermite interpolation, where that checks out to 1e-9 in the odds."""
    arrays = [np.array([shape]) for shape in shapes]
    grid = np.linspace(-_TABLE_END, _TABLE_END, _TABLE_NODES + 1)
    t = standard_quantile(family, np.sinh(grid), arrays, 0.0)
    slope = np.cosh(grid) / np.exp(family.standard_law(Jet(t), constants(arrays)).log_odds.log_slope.value)
    if not np.isfinite(t + slope).all():
        return lambda log_odds: standard_quantile(family, log_odds, arrays, 0.0)
    coarse = CubicHermiteSpline(grid[::2], t[::2], slope[::2])
    # Half the spacing leaves a sixteenth of a cubic's error.
    exact = (np.abs(coarse(grid[1::2]) - t[1::2]) / 16 < _TABLE_TOLERANCE * slope[1::2]).all()
    cubics, step = CubicHermiteSpline(grid, t, slope).c, grid[1] - grid[0]

    def look_up(log_odds: Array) -> Array:
        """On an even grid, a division finds the cell many times faster than SciPy's search."""
        at = np.arcsinh(log_odds)
        is_inside = np.abs(at) < _TABLE_END
        at = np.where(is_inside, at, 0) + _TABLE_END
        cells = np.minimum((at / step).astype(np.intp), _TABLE_NODES - 1)
        found: Array = np.polyval(cubics.take(cells, axis=1), at - cells * step)
        if (redo := ~(is_inside & exact)).any():
            found[redo] = standard_quantile(family, log_odds[redo], arrays, (found * is_inside)[redo])
        return found

    return look_up


def quantiles_between(
    family: Family, log_odds: Array, predictors: Sequence[Array], lower: Array | None, upper: Array | None
) -> Array:
    """Log quantiles given that log y lies between two limits, which may be infinite or absent."""
    if lower is None or upper is None:
        return log_quantiles(family, log_odds, predictors)
    ends = [log_odds_at(family, end, predictors) for end in (lower, upper)]
    return np.clip(log_quantiles(family, log_odds_between(log_odds, *ends), predictors), lower, upper)


def log_odds_at(family: Family, log_y: Array, predictors: Sequence[Array]) -> Array:
    """The log odds of the cdf, at log values that may be infinite."""
    if np.isinf(log_y).all():
        return log_y
    law = family.law(np.nan_to_num(log_y, posinf=0, neginf=0), constants(predictors))
    return np.where(np.isinf(log_y), log_y, law.log_cdf.value - law.log_survival.value)


def log_odds_between(share: Array, lower: Array, upper: Array) -> Array:
    """The probability that lies a share of the way between two others. All are log odds."""
    below, above = log_expit(-share), log_expit(share)
    cdf = np.logaddexp(below + log_expit(lower), above + log_expit(upper))
    log_odds: Array = cdf - np.logaddexp(below + log_expit(-lower), above + log_expit(-upper))
    return log_odds


def normal_score(log_odds: Array) -> Array:
    """The inverse of `normal_log_odds`."""
    score: Array = np.copysign(ndtri_exp(-softplus(Jet(np.abs(log_odds))).value), log_odds)
    return score
