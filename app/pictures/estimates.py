"""Pictures of what was estimated: predictions, coefficients, effects and studies."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.special import logit

from app.figures import linked_name
from app.pictures.canvas import (
    BLUE,
    COLOURS,
    GREY,
    MOST_LINES,
    MOST_PANELS,
    as_dates,
    dots,
    is_wide,
    logarithmic,
    panels,
    shown_of,
    single,
    text,
)
from app.pictures.distributions import fitted_response
from models.core.arrays import Array, Rows, spaced_rows
from models.core.records import not_applicable
from models.distributions.quantiles import quantiles_between
from models.inference.fitted import Fitted
from models.inference.uncertainty import tails
from models.likelihood.known import log_divisor
from models.prediction.effects import EffectCurve
from models.prediction.predict import predict
from models.prediction.quantities import IntervalOptions, NewObservation
from models.prediction.ratios import Ratio

_STUDY = {
    "bias": "Bias",
    "mse": "Mean squared error",
    "average_length": "Average length of the interval",
    "coverage": "Coverage",
}


def observed_and_predicted(fits: Mapping[str, Fitted], by_row: bool) -> Figure:
    first = next(iter(fits.values()))
    response, some = fitted_response(first), spaced_rows(len(first.problem.table), 600)
    table, observations = first.problem.table.take(some), first.likelihood.observations.take(some)
    if any(not np.array_equal(each.problem.table.rows, first.problem.table.rows) for each in fits.values()):
        raise not_applicable("The two fits are not on the same rows, so they cannot share a picture.")
    found = {name: _as_it_could_be_seen(each, some) for name, each in fits.items()}
    order = np.arange(len(table)) if by_row else np.argsort(next(iter(found.values()))[0])
    x = table.rows if by_row else np.arange(1, len(table) + 1)
    figure, axes = single(
        f"Observed {response}, and predictions", "Row" if by_row else "Rows, in order of fitted median", response
    )
    for (name, values), colour, each in zip(found.items(), COLOURS, fits.values(), strict=False):
        median, lower, upper = values[:, order]
        axes.fill_between(x, lower, upper, color=colour, alpha=0.17, lw=0)
        axes.plot(
            x,
            median,
            lw=1.3,
            color=colour,
            label=f"{text(name, 36)}: median and {each.model.spec.level * 100:g}% interval",
        )
    (lower, upper), values = (
        (np.exp(end[0, order]) for end in observations.ends),
        observations.recorded(first.problem.family)[0, order],
    )
    exact = ~np.isnan(values)
    above, below = (own[0, order] & ~exact for own in (observations.open_above, observations.open_below))
    lower, upper = np.where(exact, values, lower), np.where(exact, values, upper)
    if exact.any():
        dots(axes, x[exact], lower[exact], "black", label="Observed")
    for chosen, y, marker, name in ((above, lower, "^", "Above this"), (below, upper, "v", "At most this")):
        if chosen.any():
            axes.plot(x[chosen], y[chosen], marker, ms=4, color=GREY, mfc="none", mew=0.7, label=name)
    if (between := ~(exact | above | below)).any():
        axes.vlines(x[between], lower[between], upper[between], color="black", lw=0.8, label="Within this")
    if is_wide(shown := np.concatenate([lower[~below], upper[~above], *(values.ravel() for values in found.values())])):
        logarithmic(axes.yaxis, shown[np.isfinite(shown)])
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _as_it_could_be_seen(fitted: Fitted, some: Rows) -> Array:
    """[median or end, row], for a new response. A truncated row has its own limits, and the fit taken as true."""
    rows, model = fitted.likelihood.take(some), fitted.model
    if rows.observations.floor is None:
        table, own = fitted.problem.table.take(some), IntervalOptions(rivals=False)
        exposure = np.exp(log_divisor(model.divisor, table)) if model.family.is_count else 1
        return np.asarray(predict(model, table, [NewObservation(kind="interval")], own).values[0] * exposure)
    log_odds, limits = (
        logit(np.append(0.5, tails(model.spec.level)))[:, None],
        (rows.observations.floor, rows.observations.ceiling),
    )
    values = np.exp(quantiles_between(rows.family, log_odds, rows.predictors(fitted.coefficients[None]), *limits))
    return np.round(values) if model.family.is_count else values


def _forest(title: str, x: str, lines: Mapping[str, Sequence[float | None]], null: float) -> Figure:
    """`lines` have an estimate and two ends. A line with one end runs to the edge, and its estimate is not marked."""
    if not lines:
        raise not_applicable("The model has no terms to draw.")
    names = list(lines)[:MOST_LINES]
    figure, axes = single(title + shown_of(MOST_LINES, len(lines)), x, "", 1.4 + 0.3 * len(names))
    points = np.array([lines[name] for name in names], dtype=float).T
    estimate, lower, upper = np.where(np.isfinite(points) & ((points > 0) | (null != 1)), points, np.nan)
    places, ends = -np.arange(len(names)), np.isfinite([lower, upper]).sum(axis=0)
    axes.axvline(null, color=GREY, lw=1, ls=":")
    axes.hlines(places, lower, upper, color=BLUE, lw=2)
    axes.plot(estimate[ends == 2], places[ends == 2], "o", color=BLUE)
    axes.plot(np.fmax(lower, upper)[ends == 1], places[ends == 1], "|", color=BLUE, ms=10)
    remarks = [(" (no bound)", " (one bound)", "")[count] for count in ends]
    axes.set_yticks(places, [text(name, 36) + remark for name, remark in zip(names, remarks, strict=True)])
    axes.set_ylim(-len(names) + 0.4, 0.6)
    if null == 1 and is_wide(cubes := np.concatenate([lower, upper, [1]]) ** 3):
        logarithmic(axes.xaxis, cubes ** (1 / 3))
    left, right = axes.set_xlim(axes.get_xlim())
    open_lines = np.nan_to_num(lower, nan=left), np.nan_to_num(upper, nan=right)
    axes.hlines(places[ends == 1], *(end[ends == 1] for end in open_lines), color=BLUE, lw=2, ls="--")
    return figure


def coefficients(lines: Sequence[Mapping[str, Any]], level: float, links: Mapping[str, str]) -> Figure:
    named = {
        f"{linked_name(line['parameter'], links[line['parameter']])}: {line['term']}": (
            line["estimate"],
            line["lower"],
            line["upper"],
        )
        for line in [line for line in lines if line["term"] != "Intercept"] or lines
    }
    return _forest(f"Coefficients with {level * 100:g}% intervals", "Coefficient", named, 0)


def ratios(lines: Sequence[Ratio], level: float) -> Figure:
    named = {
        "Odds of 0: " * (line.parameter == "zero") + line.term + f" (+{line.step:,.3g})" * (line.step != 1): (
            np.array([line.ratio, line.lower, line.upper], dtype=float) ** line.step
        ).tolist()
        for line in lines
    }
    return _forest(f"Effects with {level * 100:g}% intervals", "Factor on the response's scale", named, 1)


def effect_curve(curve: EffectCurve, quantity: str, is_date: bool) -> Figure:
    name = f"{quantity}, averaged over the rows"
    if isinstance(curve.values[0], str):
        lines = {
            str(value): ends
            for value, *ends in zip(curve.values, curve.estimate, curve.lower, curve.upper, strict=True)
        }
        return _forest(f"The effect of {curve.column}", name, lines, np.nan)
    figure, axes = single(f"The effect of {curve.column}", curve.column, name)
    x = np.array(curve.values, dtype=float)
    axes.fill_between(
        x, np.array(curve.lower, dtype=float), np.array(curve.upper, dtype=float), color=BLUE, alpha=0.2, lw=0
    )
    axes.plot(x, np.array(curve.estimate, dtype=float))
    if is_date:
        as_dates(axes.xaxis)
    return figure


def study(items: Sequence[Mapping[str, Any]], name: str, level: float) -> Figure:
    groups: dict[str, list[Mapping[str, Any]]] = {}
    for item in sorted(items, key=lambda item: item["n"]):
        groups.setdefault(item["term"] or item["parameter"], []).append(item)
    figure, every = panels(
        f"{_STUDY[name]} by sample size, with two Monte Carlo errors on each side{shown_of(MOST_PANELS, len(groups))}",
        min(len(groups), MOST_PANELS),
    )
    estimators = dict.fromkeys(item.get("estimator") for item in items)
    for axes, (title, own) in zip(every, groups.items(), strict=False):
        for estimator in estimators:
            lines = [(item["n"], item[name], item[f"{name}_se"]) for item in own if item.get("estimator") == estimator]
            n, value, error = np.array(lines, dtype=float).T
            (curve,) = axes.plot(n, value, marker="o" if len(n) < 20 else "", ms=4, label=text(estimator or "", 30))
            axes.fill_between(n, value - 2 * error, value + 2 * error, color=curve.get_color(), alpha=0.2, lw=0)
        axes.axhline(level if name == "coverage" else 0, color=GREY, lw=0.8, ls=":")
        axes.set(xlabel="Sample size", title=text(title, 28))
    every[0].set_ylabel(_STUDY[name])
    if len(estimators) > 1:
        figure.legend(*every[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
