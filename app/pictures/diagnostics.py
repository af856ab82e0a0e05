"""Pictures of a fit's residuals, influence and profiles."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtri

from app.figures import linked_name
from app.pictures.canvas import (
    BLUE,
    GREY,
    MOST_PANELS,
    PALE,
    SKY,
    VERMILION,
    as_dates,
    dots,
    is_wide,
    logarithmic,
    name_rows,
    panels,
    shown_of,
    shown_points,
    single,
    text,
)
from models.core.arrays import Array, Integers
from models.core.table import Categorical, Column

Columns = Mapping[str, Any]

_MOST_NAMED_LEVELS = 20


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize().replace("Cox snell", "Cox-Snell").replace("cook", "Cook distance")


def normal_qq(scores: Array, rows: Integers) -> Figure:
    order = np.argsort(scores)
    return qq(
        {"residual": scores[order], "row": rows[order], "expected": ndtri((np.arange(len(order)) + 0.5) / len(order))},
        "quantile",
    )


def qq(columns: Columns, kind: str) -> Figure:
    """From sorted residuals and their expected values, with or without an envelope's bands."""
    has_bands = "lower" in columns
    figure, axes = single(
        "Q-Q plot" + " with its simulated 95% envelope" * has_bands,
        "Expected if the model is true",
        f"{_words(kind)} residual",
    )
    some = shown_points(columns["residual"])
    own = {name: column[some] for name, column in columns.items()}
    x, y, outside = own["expected"], own["residual"], np.zeros(len(some), dtype=bool)
    if has_bands:
        lower, upper, many = own["simultaneous_lower"], own["simultaneous_upper"], len(x) > 400
        axes.fill_between(x, lower, upper, color=PALE, label="Simultaneous band", lw=0, rasterized=many)
        axes.fill_between(
            x, own["lower"], own["upper"], color=SKY, alpha=0.45, label="Pointwise band", lw=0, rasterized=many
        )
        outside = (y < lower) | (y > upper)
    axes.plot(x[[0, -1]], x[[0, -1]], color=GREY, lw=1, ls="-")
    dots(axes, x[~outside], y[~outside])
    if outside.any():
        dots(axes, x[outside], y[outside], VERMILION, label="Outside both")
        name_rows(axes, x, y, own["row"], np.flatnonzero(outside)[np.argsort(-np.abs(y - x)[outside])[:2]])
    if has_bands:
        axes.legend(loc="upper left")
    return figure


def residuals_along(residuals: Columns, kind: str, name: str, along: Column, is_date: bool = False) -> Figure:
    figure, axes = single(
        f"Residuals by {name}",
        name.capitalize() if name in ("row", "fitted median") else name,
        f"{_words(kind)} residual",
    )
    some = shown_points(residuals[kind])
    y, censored, own = residuals[kind][some], residuals["censored"][some], along[some]
    if isinstance(own, Categorical):
        x = np.where(own.codes < 0, np.nan, own.codes + np.random.default_rng(0).uniform(-0.2, 0.2, len(y)))
        named = own.levels if len(own.levels) <= _MOST_NAMED_LEVELS else ()
        axes.set_xticks(range(len(named)), [text(level, 16) for level in named], rotation=30 * (len(named) > 5))
    else:
        x = np.where(np.abs(own) < 1e150, own, np.nan)
    axes.axhline(kind == "cox_snell", color=GREY, lw=1, ls="-")
    for level in (-3, 3) if kind in ("quantile", "deviance", "unit_deviance") else ():
        axes.axhline(level, color=GREY, lw=0.8, ls=":")
    if not censored.all():
        dots(axes, x[~censored], y[~censored], label="Exact")
    if censored.any():
        dots(
            axes,
            x[censored],
            y[censored],
            VERMILION,
            hollow=True,
            label="Censored" + ", drawn at random" * (kind == "quantile"),
        )
        figure.legend(loc="outside upper right", ncols=2)
    name_rows(axes, x, y, residuals["row"][some], np.argsort(-np.abs(np.nan_to_num(y)))[:3])
    if is_date:
        as_dates(axes.xaxis)
    elif name == "row":
        axes.locator_params("x", integer=True)
    elif is_wide(x):
        logarithmic(axes.xaxis, x)
    return figure


def influence(columns: Columns, name: str, threshold: float) -> Figure:
    figure, axes = single("The influence of each row", "Row", _words(name))
    some = shown_points(columns[name])
    rows, distances = columns["row"][some], columns[name][some]
    axes.vlines(rows, 0, distances, color=BLUE, lw=1.2, rasterized=len(rows) > 400)
    if name == "generalized_cook" and np.nanmax(distances, initial=0) > threshold / 3:
        axes.axhline(threshold, color=GREY, lw=0.8, ls=":", label="Worth a look above this")
        figure.legend(loc="outside upper right")
    name_rows(axes, rows, distances, rows, np.argsort(-np.nan_to_num(distances))[:4])
    axes.set_ylim(bottom=0)
    axes.locator_params("x", integer=True)
    return figure


def profiles(curves: Sequence[Mapping[str, Any]], cutoff: float, links: Mapping[str, str]) -> Figure:
    title = "Profiles (solid), slices (dashed) and the cutoff (dotted)" + shown_of(MOST_PANELS, len(curves), "last")
    figure, every = panels(title, len(curves := curves[-MOST_PANELS:]))
    for axes, curve in zip(every, curves, strict=True):
        values, heights, held = (np.array(curve[name], dtype=float) for name in ("values", "loglik", "slice"))
        top, fine = np.nanmax(heights), np.linspace(values[0], values[-1], 4001)
        # The signed root of a log-likelihood is nearly straight, so it is what is interpolated.
        for line in (heights, held):
            roots = np.sign(values - curve["estimate"]) * np.sqrt(np.maximum(top - np.nan_to_num(line, nan=-1e12), 0))
            axes.plot(fine, top - np.interp(fine, values, roots) ** 2)
        axes.axhline(cutoff, color=GREY, lw=0.8, ls=":")
        axes.set(
            ylim=(top - 1.4 * (top - cutoff), top + 0.1 * (top - cutoff)),
            xlabel=text(f"{linked_name(curve['parameter'], links[curve['parameter']])}: {curve['term']}", 38),
        )
        axes.locator_params(nbins=4)
    every[0].set_ylabel("Log-likelihood")
    return figure
