"""Pictures of smooth terms, centiles, random effects, and a penalty's path."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from app.pictures.canvas import (
    BLUE,
    COLOURS,
    GREY,
    MOST_PANELS,
    VERMILION,
    as_dates,
    dots,
    is_wide,
    logarithmic,
    panels,
    shown_of,
    single,
    text,
)
from models.core.arrays import spaced_rows
from models.core.records import listing, not_applicable
from models.formula.syntax import label, operands
from models.inference.fitted import Fitted
from models.inference.model import Model
from models.likelihood.known import log_divisor
from models.prediction.charts import CENTILES, Band, bands, centiles

_MOST_ROWS, _MOST_LEVELS, _MOST_NAMES, _NAMED_SLOPES = 1500, 150, 30, 6


def smooths(fitted: Fitted) -> Figure:
    model, table = fitted.model, fitted.problem.table.take(spaced_rows(len(fitted.problem.table), _MOST_ROWS))
    if not (count := sum(len(plan.curves) for plan in model.plans)):
        raise not_applicable("The model has no smooth terms to draw.")
    title = f"Smooth terms with {model.spec.level * 100:g}% bands{shown_of(MOST_PANELS, count)}"
    figure, every = panels(title, min(count, MOST_PANELS), across=2, height=2.8)
    for axes, band in zip(every, bands(model, table), strict=False):
        name, names = model.family.parameters[band.parameter], [label(node) for node in operands(band.curve.call)]
        is_factor = model.family.links[band.parameter].name == "log" or name == "zero"
        effect = (
            f"Factor on {'the odds of 0' if name == 'zero' else name}" if is_factor else f"Added to the link of {name}"
        )
        shown = band._replace(values=np.exp(band.values)) if is_factor else band
        (_curve if len(names) == 1 else _surface)(axes, shown, effect, float(is_factor))
        axes.set_title(text(band.curve.name, 36), fontsize=10)
        for axis, own in zip((axes.xaxis, axes.yaxis), names, strict=False):
            axis.set_label_text(text(own, 36))
            if own in table.dates and "period" not in band.curve.options:
                as_dates(axis)
    return figure


def _curve(axes: Axes, band: Band, effect: str, null: float) -> None:
    axes.fill_between(band.grid[0], *band.values[1:], color=BLUE, alpha=0.2, lw=0)
    axes.plot(band.grid[0], band.values[0])
    axes.axhline(null, color=GREY, lw=0.8, ls=":")
    rug = np.unique(band.seen[0])[:: len(band.seen[0]) // 300 + 1]
    axes.plot(rug, 0 * rug + 0.015, "|", color=GREY, ms=5, mew=0.4, transform=axes.get_xaxis_transform())
    axes.set_ylabel(effect)
    if null and is_wide(band.values.ravel() ** 2):
        logarithmic(axes.yaxis, band.values)


def _surface(axes: Axes, band: Band, effect: str, _: float) -> None:
    axes.figure.colorbar(axes.contourf(*band.grid, band.values[0], 10, cmap="cividis"), label=effect)
    axes.plot(*band.seen, ".", color="white", ms=1, alpha=0.6, rasterized=True)


def centile_chart(fitted: Fitted, column: str | None) -> Figure:
    model, problem, some = fitted.model, fitted.problem, spaced_rows(len(fitted.problem.table), _MOST_ROWS)
    found, response = centiles(model, problem.table, column), label(problem.formulas.left)
    held = f", at a typical {listing(found.held, 3)}".replace("'", "") * bool(found.held)
    figure, axes = single(f"Centiles of {response}{held}", found.column, response)
    table, y = problem.table.take(some), fitted.likelihood.observations.take(some).recorded(problem.family)[0]
    y = y / np.exp(log_divisor(model.divisor, table)) if problem.family.is_count else y
    dots(axes, table.numbers(found.column), y, "#999999")
    for p, values in zip(CENTILES, found.values, strict=True):
        axes.plot(found.grid, values, color=BLUE, ls="-", lw=2 if p == 0.5 else 0.9, label=f"{p:.0%}")
    if is_wide(shown := np.append(found.values, y)):
        logarithmic(axes.yaxis, shown[np.isfinite(shown)])
    figure.supxlabel(
        f"From the lowest curve: {', '.join(f'{p:.0%}' for p in CENTILES)} of values lie below.", fontsize=9
    )
    if found.column in table.dates:
        as_dates(axes.xaxis)
    return figure


def caterpillars(model: Model) -> Figure:
    lines, start = model.level_table(), 0
    assert model.random is not None
    counts = [block.count for block in model.random.blocks for _ in block.names]
    title = f"Random effects with {model.spec.level * 100:g}% intervals{shown_of(MOST_PANELS, len(counts))}"
    figure, every = panels(title, min(len(counts), MOST_PANELS), across=2, height=4.2)
    for axes, count in zip(every, counts, strict=False):
        order = start + np.argsort(lines["estimate"][start : start + count])
        shown, start = order[np.linspace(0, count - 1, min(count, _MOST_LEVELS)).round().astype(int)], start + count
        places, is_named = np.arange(len(shown)), count <= _MOST_NAMES
        axes.hlines(places, lines["lower"][shown], lines["upper"][shown], color=BLUE, lw=1.5 if is_named else 0.6)
        axes.plot(lines["estimate"][shown], places, "o", color=BLUE, ms=4 if is_named else 1.5)
        axes.axvline(0, color=GREY, lw=1, ls=":")
        axes.set_yticks(
            places[: count * is_named],
            [text(name, 16) for name in lines["level"][shown][: count * is_named]],
            fontsize=8,
        )
        parameter, group, term = (lines[name][shown[0]] for name in ("parameter", "group", "term"))
        axes.set_title(text(f"{term} by {group}", 36), fontsize=10)
        axes.set_xlabel(f"Added to the link of {parameter}")
        axes.set_ylabel(
            "" if is_named else f"{count:,} levels, in order" + f" ({len(shown)} shown)" * (count > len(shown))
        )
    return figure


def path(penalty: Mapping[str, Any] | None) -> Figure:
    if not (penalty and penalty["path"]):
        raise not_applicable("Only a `penalty` whose `strength` is left to cross-validation has a path.")
    strengths, edf, scores, errors = (
        np.array([own[name] for own in penalty["path"]], dtype=float) for name in ("strength", "edf", "log_score", "se")
    )
    figure, (upper, lower) = panels(f"The {penalty['type'].replace('_', ' ')}'s path", 2, across=1, height=2.8)
    steps, best, names = np.arange(len(edf)), int(np.nanargmax(scores)), []
    for rank, (name, slopes) in enumerate(sorted(penalty["slopes"].items(), key=lambda own: -abs(own[1][best]))):
        upper.plot(
            steps,
            slopes,
            "-",
            color=COLOURS[rank] if rank < _NAMED_SLOPES else GREY,
            lw=1.3 if rank < _NAMED_SLOPES else 0.4,
        )
        names.append(text(name, 18))
    upper.legend(upper.lines[:_NAMED_SLOPES], names[:_NAMED_SLOPES], loc="center left", bbox_to_anchor=(1, 0.5))
    lower.errorbar(steps, scores, errors, fmt="o", ms=3, lw=0.7)
    ticks = steps[:: len(steps) // 6 + 1]
    for axes, name in ((upper, "Standardised slope"), (lower, "Held-out log score")):
        axes.axvline(best, color=VERMILION, lw=1, ls=":")
        axes.set_ylabel(name)
    upper.set_xticks(ticks, [f"{own:.3g}" for own in edf[ticks]])
    lower.set_xticks(ticks, [f"{own:.2g}" for own in strengths[ticks]])
    upper.set_xlabel("Effective parameters")
    lower.set_xlabel(f"Strength; {penalty['strength']:.3g} was chosen")
    return figure
