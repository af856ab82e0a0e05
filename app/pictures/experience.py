"""Pictures of what was observed against what a fit expects."""

import numpy as np
from matplotlib.figure import Figure

from app.figures import figure as rounded
from app.pictures.canvas import BLUE, GREY, PALE, VERMILION, as_dates, single, text
from models.diagnostics.experience import Experience, Frequencies

_MOST_LABELS = 11


def rootogram(found: Frequencies, response: str) -> Figure:
    step = found.step
    figure, axes = single(f"How often each value of {response} came", response, "Square root of the number of rows")
    places, observed, expected = np.arange(len(found.observed)), np.sqrt(found.observed), np.sqrt(found.expected)
    axes.bar(
        places,
        observed,
        bottom=expected - observed,
        color=PALE,
        edgecolor=GREY,
        lw=0.5,
        label="Observed, hung from the curve",
    )
    axes.plot(places, expected, "o-", color=VERMILION, ms=3.5, lw=1.2, label="Expected")
    axes.axhline(0, color="black", lw=0.8, ls="-")
    for level in (-1, 1):  # About two standard errors.
        axes.axhline(level, color=GREY, lw=0.8, ls=":")
    tops = np.maximum(found.edges - (step or 0) / 2, 0)
    is_single = step is not None and np.allclose(np.diff(tops), step)
    labels = [
        f"{'' if not top or (k and is_single) else '≤'}{rounded(float(top), 3) if not step else f'{top:,.6g}'}"
        for k, top in enumerate(tops)
    ]
    stride = -(-len(places) // _MOST_LABELS)
    shown = places[: len(places) - stride : stride]
    axes.set_xticks([*shown, places[-1]], [*(labels[k] for k in shown), "more"], fontsize=8.5)
    axes.legend()
    return figure


def observed_and_expected(found: Experience, response: str, column: str | None, is_date: bool = False) -> Figure:
    """With no column it is a lift chart."""
    title = (
        f"Observed and expected {response} by {column}" if column else f"Lift: {response} by tenth of its prediction"
    )
    figure, axes = single(title, column or "From the lowest prediction to the highest", f"Mean {response}")
    is_placed = column is not None and not isinstance(found.places, tuple)
    x = np.asarray(found.places) if is_placed else np.arange(1.0, len(found.places) + 1)
    axes.errorbar(
        x,
        found.observed,
        2 * found.error,
        fmt="o",
        color=BLUE,
        ms=4.5,
        lw=1,
        label="Observed, with two standard errors",
    )
    axes.plot(
        x,
        found.expected,
        "D" if isinstance(found.places, tuple) else "D-",
        color=VERMILION,
        ms=4,
        lw=1.2,
        label="Expected",
    )
    if isinstance(found.places, tuple):
        axes.set_xticks(
            x, [text(level, 16) for level in found.places], rotation=0 if len(x) <= 5 else 40 if len(x) <= 12 else 90
        )
        axes.set_xlim(0.5, len(x) + 0.5)
    elif is_date:
        as_dates(axes.xaxis)
    elif not is_placed:
        axes.set_xticks(x)
    axes.set_ylim(bottom=0)
    figure.legend(loc="outside lower center", ncols=2)
    return figure
