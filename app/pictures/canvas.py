"""The look that every picture shares, and what keeps it small and safe."""

import io
import warnings

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from models.core.arrays import Array, Integers, spaced_rows

# Okabe and Ito's colours, which stay apart under every common colour blindness.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
)
GREY, PALE = "#555555", "#D9D9D9"
_DASHES = ("-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)))
_MOST_POINTS = 2000
MOST_LINES, MOST_PANELS = 40, 24

mpl.rcParams.update(
    {
        "text.parse_math": False,  # A column's name may hold dollar signs.
        "svg.fonttype": "none",
        "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
        "svg.hashsalt": "skewfit",
        "font.size": 10,
        "axes.prop_cycle": cycler(color=COLOURS) + cycler(linestyle=_DASHES),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlelocation": "left",
        "axes.titlesize": 11,
        "axes.formatter.useoffset": False,
        "legend.frameon": False,
        "legend.fontsize": 9,
        "figure.constrained_layout.use": True,
    }
)


def text(words: str, most: int = 50) -> str:
    """A user's words, short enough to fit and with nothing that XML forbids."""
    words = "".join(letter if letter.isprintable() else " " for letter in words)
    return words if len(words) <= most else f"{words[: most - 1]}…"


def single(title: str, x: str, y: str, height: float = 4.0) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6.4, height))
    axes = figure.add_subplot(xlabel=text(x, 80), ylabel=text(y))
    axes.set_title(text(title, 75))
    return figure, axes


def panels(title: str, count: int, across: int = 3, height: float = 2.5) -> tuple[Figure, list[Axes]]:
    across = min(count, 2 if count == 4 else across)
    down = -(-count // across)
    figure = Figure(figsize=(max(6.4, 2.7 * across), max(3.6, height * down + 0.4)))
    figure.suptitle(text(title, 90), x=0.01, ha="left", fontsize=11)
    return figure, [figure.add_subplot(down, across, k + 1) for k in range(count)]


def is_wide(values: Array) -> bool:
    """Whether positive values span so much that a log axis shows them better."""
    values = values[np.isfinite(values)]
    return bool(len(values) and values.min() > 0 and values.max() > 25 * np.median(values))


def logarithmic(axis: Axis, values: Array) -> None:
    assert isinstance(axis.axes, Axes)
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    if np.nanmax(values) < 1000 * np.nanmin(values):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.6g}"))
    axis.set_minor_formatter(NullFormatter())


def as_dates(axis: Axis) -> None:
    """For values in days since 1970, which is Matplotlib's own count."""
    axis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))  # type: ignore[no-untyped-call]
    axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def shown_of(shown: int, count: int, which: str = "first") -> str:
    """For a title."""
    return f" (the {which} {shown} of {count:,})" * (count > shown)


def shown_points(values: Array) -> Integers:
    """Every point, or on many rows an even share of them and all the extremes."""
    order, every = np.argsort(np.nan_to_num(values, nan=float(np.nanmedian(values)))), np.arange(len(values))
    return np.unique(np.concatenate([every[spaced_rows(len(values), _MOST_POINTS)], order[:50], order[-50:]]))


def dots(
    axes: Axes, x: Array | Integers, y: Array, colour: str = BLUE, *, hollow: bool = False, label: str | None = None
) -> None:
    many = len(x) > 400
    face = "none" if hollow else colour
    axes.plot(
        x,
        y,
        "o",
        ms=2.5 if many else 4.5,
        color=colour,
        mfc=face,
        mew=0.8 * hollow,
        alpha=0.75,
        label=label,
        rasterized=many,
    )


def name_rows(axes: Axes, x: Array | Integers, y: Array, rows: Integers, chosen: Integers) -> None:
    for index in chosen:
        axes.annotate(
            str(rows[index]), (x[index], y[index]), xytext=(4, 2), textcoords="offset points", fontsize=8, color=GREY
        )


def render(figure: Figure, form: str) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # Of letters that the font lacks, which would quote the data.
        figure.savefig(
            file, format=form, dpi=130, metadata={"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(form)
        )
    return file.getvalue()
