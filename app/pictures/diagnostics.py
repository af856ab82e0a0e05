"""Pictures of a fit's residuals, influence and profiles."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtri

from app.pictures.canvas import (
    BLUE,
    GREY,
    PALE,
    SKY,
    VERMILION,
    dots,
    is_wide,
    logarithmic,
    name_rows,
    panels,
    shown_points,
    single,
    text,
)

Columns = Mapping[str, Any]


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize().replace("Cox snell", "Cox-Snell").replace("cook", "Cook distance")


def qq(residuals: Columns, envelope: Columns | None, kind: str) -> Figure:
    """Without an envelope, quantile residuals against the normal's."""
    title = "Q-Q plot" + " with its simulated 95% envelope" * (envelope is not None)
    figure, axes = single(title, "Expected if the model is true", f"{_words(kind)} residual")
    if envelope is None:
        order = np.argsort(residuals[kind])
        columns = {
            "residual": residuals[kind][order],
            "row": residuals["row"][order],
            "expected": ndtri((np.arange(len(order)) + 0.5) / len(order)),
        }
    else:
        columns = dict(envelope)
    some = shown_points(columns["residual"])
    own = {name: column[some] for name, column in columns.items()}
    x, y, outside = own["expected"], own["residual"], np.zeros(len(some), dtype=bool)
    if envelope is not None:
        axes.fill_between(
            x,
            own["simultaneous_lower"],
            own["simultaneous_upper"],
            color=PALE,
            lw=0,
            label="Simultaneous band",
            rasterized=len(x) > 400,
        )
        axes.fill_between(
            x, own["lower"], own["upper"], color=SKY, alpha=0.45, lw=0, label="Pointwise band", rasterized=len(x) > 400
        )
        outside = (y < own["simultaneous_lower"]) | (y > own["simultaneous_upper"])
    axes.plot(x[[0, -1]], x[[0, -1]], color=GREY, lw=1, ls="-")
    dots(axes, x[~outside], y[~outside])
    if outside.any():
        dots(axes, x[outside], y[outside], VERMILION, label="Outside both")
        name_rows(axes, x, y, own["row"], np.flatnonzero(outside)[np.argsort(-np.abs(y - x)[outside])[:2]])
    if envelope is not None:
        axes.legend(loc="upper left")
    return figure


def residuals_along(residuals: Columns, kind: str, along: str) -> Figure:
    """`along` is `row` or `median`."""
    name = "Row" if along == "row" else "Fitted median"
    figure, axes = single(f"Residuals by {name.lower()}", name, f"{_words(kind)} residual")
    some = shown_points(residuals[kind])
    x, y, censored = (residuals[name][some] for name in (along, kind, "censored"))
    axes.axhline(kind == "cox_snell", color=GREY, lw=1, ls="-")
    for level in (-3, 3) if kind in ("quantile", "deviance", "unit_deviance") else ():
        axes.axhline(level, color=GREY, lw=0.8, ls=":")
    dots(axes, x[~censored], y[~censored], label="Exact")
    if censored.any():
        dots(axes, x[censored], y[censored], VERMILION, hollow=True, label="Censored")
        figure.legend(loc="outside upper right", ncols=2)
    name_rows(axes, x, y, residuals["row"][some], np.argsort(-np.abs(np.nan_to_num(y)))[:3])
    if along == "median" and is_wide(x):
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
    return figure


def profiles(curves: Sequence[Mapping[str, Any]], cutoff: float) -> Figure:
    figure, every = panels(
        "Profile likelihoods (solid), slices (dashed) and the intervals' cutoff (dotted)", len(curves)
    )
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
            xlabel=text(f"{curve['parameter']}: {curve['term']}", 32),
        )
        axes.locator_params(nbins=4)
    every[0].set_ylabel("Log-likelihood")
    return figure
