"""Pictures of distributions: a family's curves, a table's columns, and fits over their data."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.ndimage import gaussian_filter1d
from scipy.special import logit

from app.pictures.canvas import BLUE, GREY, PALE, as_dates, dots, is_wide, logarithmic, panels, shown_of, single, text
from models.core.arrays import Array
from models.diagnostics.marginal import Empirical, empirical_cdf, fitted_cdf
from models.distributions.evaluation import functions_at, linked_parameters
from models.distributions.family import Family
from models.distributions.quantiles import log_quantiles
from models.formula.syntax import label
from models.inference.fitted import Fitted

_MOST_COUNTS = 150
"""Each has a bar of its own."""
_CURVES = {"density": "pdf", "cdf": "cdf", "hazard": "hazard", "survival": "survival"}


def family_curves(family: Family, name: str, sets: Sequence[dict[str, float]]) -> Figure:
    figure, axes = single(
        f"The {name} of {family.name}", "y", name.capitalize().replace("Cdf", "Probability of at most y")
    )
    predictors = [linked_parameters(family, parameters) for parameters in sets]
    ends = np.exp(
        np.clip([log_quantiles(family, logit(np.array([0.005, 0.5, 0.99])), own) for own in predictors], -300, 300)
    )
    wide = is_wide(ends.ravel())
    y = np.geomspace(ends.min(), ends.max(), 400) if wide else np.linspace(0, ends.max(), 401)[1:]
    if family.is_count:
        y, wide = np.unique(np.round(np.linspace(0, ends.max(), 401))), False
    elif family.has_atom:
        y, wide = np.linspace(0, max(ends.max(), *(np.exp(own[0][0]) for own in predictors)), 401)[1:], False
    for parameters, own in zip(sets, predictors, strict=True):
        axes.plot(
            y,
            functions_at(family, y, own)[_CURVES[name]],
            marker="o" * (len(y) < 60),
            label=", ".join(f"{k} = {v:g}" for k, v in parameters.items()),
        )
    if wide:
        logarithmic(axes.xaxis, y)
    axes.set_ylim(bottom=0)
    figure.legend(loc="outside lower center", ncols=2 if len(family.shapes) < 2 else 1)
    return figure


def box_plots(columns: Mapping[str, Array], dates: Sequence[str], wanted: int) -> Figure:
    figure, every = panels("Box plots" + shown_of(len(columns), wanted), len(columns), across=3, height=1.5)
    for axes, (name, column) in zip(every, columns.items(), strict=True):
        values = np.sort(column[np.isfinite(column)])
        q1, median, q3 = np.quantile(values, [0.25, 0.5, 0.75])
        inside = (values >= q1 - 1.5 * (q3 - q1)) & (values <= q3 + 1.5 * (q3 - q1))
        beyond = np.unique(values[~inside])
        beyond = beyond[np.unique(np.linspace(0, len(beyond) - 1, min(len(beyond), 150)).astype(int))]
        box = {"q1": q1, "med": median, "q3": q3, "whislo": values[inside][0], "whishi": values[inside][-1]}
        axes.bxp([box], orientation="horizontal", widths=0.5, showfliers=False, medianprops={"color": BLUE, "lw": 2})
        dots(axes, beyond, np.ones(len(beyond)), GREY, hollow=True)
        axes.set(xlabel=text(name, 30), yticks=[])
        axes.locator_params("x", nbins=4)
        axes.spines["left"].set_visible(False)
        if name in dates:
            as_dates(axes.xaxis)
    return figure


def _bins(values: Array) -> tuple[Array, bool]:
    """Edges, on the log scale if that suits the values, and whether it does."""
    wide = is_wide(values)
    low, high = np.log([values.min(), values.max()]) if wide else (values.min(), values.max())
    if not high - low > 1e-9 * abs(high) + 1e-290:
        low, high = low - 0.5 * max(abs(low), 1e-9), high + 0.5 * max(abs(low), 1e-9)
    return np.linspace(low, high, int(np.clip(2.5 * len(values) ** (1 / 3), 6, 60)) + 1), wide


def _histogram(axes: Axes, edges: Array, case_weights: Array, wide: bool, name: str) -> None:
    shown = np.exp(edges) if wide else edges
    axes.stairs(case_weights / np.diff(edges), shown, fill=True, color=PALE, label=name)
    axes.set_ylabel("Density of the log" if wide else "Density")
    if wide:
        logarithmic(axes.xaxis, shown)


def column_histogram(name: str, column: Array, is_date: bool) -> Figure:
    figure, axes = single(f"The distribution of {name}", name, "")
    values = column[np.isfinite(column)]
    edges, wide = _bins(values)
    values = np.log(values) if wide else values
    _histogram(axes, edges, np.histogram(values, edges)[0] / len(values), wide, "Histogram")
    # Silverman's bandwidth. Smoothing a fine histogram costs the same for any number of rows.
    spread = min(values.std(), np.subtract(*np.quantile(values, [0.75, 0.25])) / 1.34) or values.std()
    fine, grid = np.histogram(values, 512, (edges[0], edges[-1]), density=True)
    width = max(0.9 * spread * len(values) ** -0.2 / (grid[1] - grid[0]), 1)
    middles = (grid[1:] + grid[:-1]) / 2
    axes.plot(
        np.exp(middles) if wide else middles,
        gaussian_filter1d(fine, width, mode="constant"),
        color=BLUE,
        label="Kernel density",
    )
    if is_date:
        as_dates(axes.xaxis)
    axes.legend()
    return figure


def fitted_response(fitted: Fitted) -> str:
    """The likelihood of a rate is that of its count."""
    formulas = fitted.problem.formulas
    return formulas.response if formulas.family.is_count else label(formulas.left)


def fits_over_data(fits: Mapping[str, Fitted], name: str) -> Figure:
    """A regression's curve is the average of its rows' own."""
    first = next(iter(fits.values()))
    data, response, family = empirical_cdf(first.likelihood), fitted_response(first), first.problem.family
    if (
        any(each.problem.family.is_count for each in fits.values())
        and (counts := np.floor(np.exp(data.logs)))[-1] <= _MOST_COUNTS
    ):
        return _counts_over_data(fits, name, np.arange(counts[0], counts[-1] + 1), data)
    zeros = 0.0
    if family.holds_zeros and 0 < (above := np.count_nonzero(data.logs <= family.log_zero + 1e-9)) < len(data.logs):
        zeros, data = data.cdf[above - 1], data._replace(logs=data.logs[above:], cdf=data.cdf[above:])
    title = f"Observed and fitted {name} of {response}" + f", past the {zeros:.1%} that are 0" * bool(zeros)
    figure, axes = single(title, response, "Probability of at most this")
    values = np.exp(data.logs)
    edges, wide = _bins(values)
    on_axis, grid = data.logs if wide else values, np.linspace(edges[0], edges[-1], 201)
    if name == "density" and data.is_step:
        masses = np.histogram(np.clip(on_axis, edges[0], edges[-1]), edges, weights=np.diff(data.cdf, prepend=zeros))[0]
        _histogram(axes, edges, masses, wide, data.name)
    elif name == "density":  # Each bar lies between values at which the data tell the cdf.
        known = np.unique(np.minimum(on_axis.searchsorted(edges), len(values) - 1))
        _histogram(axes, on_axis[known], np.diff(data.cdf[known]), wide, data.name)
    else:
        some = np.unique(np.linspace(0, len(values) - 1, 600).astype(int))
        style = {"drawstyle": "steps-post", "ls": "-", "lw": 1} if data.is_step else {"marker": "o", "ls": "", "ms": 3}
        axes.add_line(Line2D(values[some], data.cdf[some], color="black", label=data.name)).set(**style)
        if wide:
            logarithmic(axes.xaxis, values)
    for title, fitted in fits.items():
        cdf = fitted_cdf(fitted, grid if wide else np.log(np.maximum(grid, 0)))
        x, y = (grid, cdf) if name == "cdf" else ((grid[1:] + grid[:-1]) / 2, np.diff(cdf) / np.diff(grid))
        axes.plot(np.exp(x) if wide else x, y, label=text(title, 60))
    axes.legend()
    return figure


def _counts_over_data(fits: Mapping[str, Fitted], name: str, counts: Array, data: Empirical) -> Figure:
    response, is_cdf = fitted_response(next(iter(fits.values()))), name == "cdf"
    figure, axes = single(
        f"Observed and fitted {'cdf' if is_cdf else 'probabilities'} of {response}",
        response,
        "Probability" + " of at most this" * is_cdf,
    )
    logs = np.log(np.maximum(np.append(counts[0] - 1, counts) + 0.5, 0))
    observed = np.append(0, data.cdf)[data.logs.searchsorted(logs + 1e-9)]
    axes.bar(counts, observed[1:] if is_cdf else np.diff(observed), color=PALE, label=data.name)
    for title, fitted in fits.items():
        cdf = fitted_cdf(fitted, logs)
        axes.plot(
            counts, cdf[1:] if is_cdf else np.diff(cdf), marker="o" * (len(counts) < 30), ms=4, label=text(title, 60)
        )
    axes.locator_params("x", integer=True)
    axes.legend()
    return figure
