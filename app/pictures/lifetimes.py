"""Pictures of lifetimes: survival, probability paper, hazards, total time on test, and life against stress."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from app.figures import figure as written
from app.pictures.canvas import BLUE, COLOURS, GREY, PALE, VERMILION, as_dates, dots, logarithmic, single, text
from app.pictures.distributions import fitted_response
from models.core.arrays import spaced_rows
from models.core.records import listing
from models.diagnostics.life_curves import Group, paper, require_lifetimes
from models.inference.fitted import Fitted
from models.prediction.charts import rows_along
from models.prediction.predict import predict
from models.prediction.quantities import Quantile

_POINTS, _MOST_DOTS = 300, 400
_PAPER_TICKS = np.array([1e-5, 1e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999])
_LIVES = {0.1: "10% have failed", 0.5: "Half have failed", 0.9: "90% have failed"}


def _axis_name(groups: Sequence[Group]) -> str:
    return fitted_response(groups[0].fitted)


def _legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)


def _observed(axes: Axes, group: Group, colour: str) -> None:
    if group.data.is_step:
        some = np.exp(group.data.logs[spaced_rows(len(group.data.logs), 2 * _POINTS)])
        times = np.concatenate([[0], some, [group.last]])
        axes.plot(times, group.observed_survival(times), drawstyle="steps-post", color=colour, ls="-", lw=0.9)
    else:
        dots(axes, np.exp(group.data.logs), 1 - group.data.cdf, colour)


def survival(fits: Mapping[str, Sequence[Group]], until: float | None) -> Figure:
    """Each fit has the same groups. Those of one fit share a panel, and those of several have one each."""
    groups, is_alone = next(iter(fits.values())), len(fits) == 1
    count, lines = (1, len(groups)) if is_alone else (len(groups), 1)
    last = max(group.last for group in groups)
    figure = Figure(figsize=(6.4, 1.2 + 0.2 * lines * count + (3.2 if count == 1 else 2.2 * count)))
    every = figure.subplots(2 * count, height_ratios=[14, lines] * count).reshape(count, 2)
    source = "Kaplan-Meier" if groups[0].data.is_step else "Turnbull's estimate"
    kind, until = "Net survival" if groups[0].fitted.model.spec.background_hazard else "Survival", until or 2 * last
    figure.suptitle(f"{kind}: fitted, over {source}", x=0.01, ha="left", fontsize=11)
    times = np.unique([np.linspace(0, until, _POINTS), np.geomspace(min(last, until) / 1e3, until, _POINTS)])
    for k, (axes, below) in enumerate(every):
        shown = groups if is_alone else groups[k : k + 1]
        curves = [(own.name, own) for own in groups] if is_alone else [(name, own[k]) for name, own in fits.items()]
        for (name, group), colour in zip(curves, COLOURS, strict=False):
            axes.plot(times, group.survival(times), color=colour, ls="--", lw=1.3, label=text(name, 28))
        axes.axvspan(
            last, max(last, until), color=PALE, alpha=0.4, lw=0, label="Extrapolated" if until > last else None
        )
        axes.set(ylabel="Share surviving", xlim=(0, until), ylim=(0, 1.02))
        axes.set_title(text(shown[0].name) * (count > 1), fontsize=10)
        _with_data(axes, below, shown, COLOURS if is_alone else ["black"], until)
    every[-1, 0].set_xlabel(text(_axis_name(groups)))
    _legend(figure, every[0, 0])
    return figure


def _with_data(axes: Axes, below: Axes, groups: Sequence[Group], colours: Sequence[str], until: float) -> None:
    """The observed curves, with the numbers at risk `below`."""
    ticks = np.array([own for own in MaxNLocator(7).tick_values(0, until) if 0 <= own <= until])
    for line, (group, colour) in enumerate(zip(groups, colours, strict=False)):
        _observed(axes, group, colour)
        for at, count in zip(ticks, group.at_risk(ticks), strict=True):
            below.text(at, line, f"{count:,.0f}", ha="center", va="center", fontsize=8, color=colour)
    axes.set_xticks(ticks)
    below.set(xlim=(0, until), ylim=(len(groups) - 0.5, -0.5), xticks=[], frame_on=False)
    names = [text(group.name, 18) for group in groups] if len(groups) > 1 else ["At risk"]
    below.set_yticks(range(len(groups)), names, fontsize=8)
    below.tick_params(length=0, pad=18)
    below.set_title("At risk" * (len(groups) > 1), fontsize=9)


def probability(groups: Sequence[Group], whole: Fitted) -> Figure:
    model, positions = whole.model, [group.plotting_positions() for group in groups]
    threshold = model.coefficients[-1] if model.spec.threshold else 0.0
    name = _axis_name(groups) + f" less the threshold, {written(threshold)}" * model.spec.threshold
    figure, axes = single(
        f"Probability plot on {model.family.name} paper, with {model.spec.level * 100:g}% bounds",
        name,
        "Share failed",
        4.8,
    )
    seen = np.concatenate([[group.last for group in groups], *(times for times, _ in positions)]) - threshold
    shares = np.concatenate([[0.05, 0.2], *(own for _, own in positions)])
    grid = np.geomspace(max(seen[seen > 0].min() / 2, -1.001 * threshold), 1.5 * seen.max(), _POINTS // 3)
    for group, (times, cdf), colour in zip(groups, positions, COLOURS, strict=False):
        some = spaced_rows(len(times), _MOST_DOTS)
        dots(axes, times[some] - threshold, paper(whole, cdf[some]), colour)
        axes.plot(
            grid,
            paper(whole, 1 - group.survival(grid + threshold)),
            color=colour,
            ls="-",
            lw=1.2,
            label=text(group.name, 24),
        )
        axes.fill_between(
            grid, *paper(whole, group.bounds(grid + threshold).clip(1e-9, 1 - 1e-9)), color=colour, alpha=0.13, lw=0
        )
    low, high = paper(whole, np.array([shares.min() / 3, 1 - (1 - shares.max()) / 2]))
    heights, kept = paper(whole, _PAPER_TICKS), [int(np.argmax(shares.min() / 3 < _PAPER_TICKS))]
    for k in range(kept[0] + 1, len(heights)):
        kept += [k] * bool(heights[k] - heights[kept[-1]] > (high - low) / 16)
    axes.set_yticks(heights[kept], [f"{100 * own:g}%" for own in _PAPER_TICKS[kept]])
    logarithmic(axes.xaxis, grid)
    axes.set(xlim=(grid[0], grid[-1]), ylim=(low, high))
    axes.grid(color=PALE, lw=0.5)
    _legend(figure, axes)
    return figure


def hazard(groups: Sequence[Group]) -> Figure:
    figure, axes = single("Hazard: smoothed from the data (solid), and fitted (dashed)", _axis_name(groups), "Hazard")
    top = 0.0
    for group, colour in zip(groups, COLOURS, strict=False):
        times, smoothed, fitted = group.hazards()
        axes.plot(times, smoothed, color=colour, ls="-", label=text(group.name, 24))
        axes.plot(times, fitted, color=colour, ls="--", lw=1.2)
        top = np.nanmax([top, *smoothed, np.nanquantile(fitted, 0.95)])
    axes.set_ylim(0, 1.25 * top or 1)
    _legend(figure, axes)
    return figure


def total_time_on_test(groups: Sequence[Group]) -> Figure:
    figure, axes = single(
        "Total time on test: observed (solid), and fitted (dashed)",
        "Share of the failures",
        "Share of the time on test",
        4.8,
    )
    axes.plot([0, 1], [0, 1], color=GREY, ls=":", lw=1, label="A constant hazard")
    for group, colour in zip(groups, COLOURS, strict=False):
        for curve, style, label in zip(
            group.total_time_on_test(), ("-", "--"), (text(group.name, 24), None), strict=False
        ):
            axes.plot(*curve, color=colour, ls=style, lw=1.2, label=label)
    _legend(figure, axes)
    return figure


def life_stress(fitted: Fitted, column: str | None, use: float | None) -> Figure:
    model, problem = fitted.model, fitted.problem
    require_lifetimes(fitted)
    column, rows = rows_along(model, problem.table, column, use)
    held = f", at a typical {listing(set(rows.columns) - {column}, 3)}".replace("'", "") * (len(rows.columns) > 1)
    figure, axes = single(
        f"Life against {column}, with {model.spec.level * 100:g}% bounds{held}", column, fitted_response(fitted), 4.6
    )
    lives = predict(model, rows, [Quantile(kind="quantile", p=p) for p in _LIVES]).values
    some = spaced_rows(len(problem.table), 4 * _MOST_DOTS)
    own, stress = fitted.likelihood.observations.take(some), problem.table.numbers(column)[some]
    times, is_running = np.exp(own.typical[0]), own.open_above[0]
    dots(axes, stress[~is_running], times[~is_running], GREY, label="Failed")
    if is_running.any():
        axes.plot(
            stress[is_running], times[is_running], "^", color=GREY, mfc="none", ms=5, mew=0.7, label="Still running"
        )
    for (estimate, *ends), label, colour in zip(lives, _LIVES.values(), (VERMILION, BLUE, COLOURS[2]), strict=True):
        axes.plot(rows.numbers(column), estimate, color=colour, ls="-", label=label)
        axes.fill_between(rows.numbers(column), *ends, color=colour, alpha=0.13, lw=0)
    if use is not None:
        axes.axvline(use, color=GREY, ls=":", lw=1, label="Use")
    shown = np.append(lives[:, 0], times)
    shown = shown[np.isfinite(shown) & (shown > 0)]
    logarithmic(axes.yaxis, shown)
    axes.set_ylim(shown.min() / 2, shown.max() * 2)
    if column in problem.table.dates:
        as_dates(axes.xaxis)
    _legend(figure, axes)
    return figure
