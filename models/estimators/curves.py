"""What is said of each fitted smooth curve: its test, its reading, and whether its basis is large enough."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, chdtri

from models.core.arrays import Array, Integers, spaced_rows
from models.core.days import day
from models.core.records import Note, quoted
from models.formula.functions import evaluate
from models.formula.plan import Curve
from models.formula.smooths import MOST_FUNCTIONS, basis_size, roughness, smooth_columns
from models.formula.syntax import columns_in, label, operands
from models.inference.estimands import LinearForms
from models.inference.intervals import Intervals
from models.inference.overlap import Overlap
from models.inference.results import Smooth
from models.inference.uncertainty import tails
from models.likelihood.problem import Problem
from models.optimise.maximum import Maximum

_ROUGHEST, _MOST_EXCESS = 0.25, 0.3
"""A basis is too small if this share of its columns holds more signal than so much of the curve's own variance. The
columns that it lacks would then hold a fair part of that."""
_PATTERN_LEVEL, _ROWS_PER_BIN = 1e-3, 4
_CHECKED_ROWS, _READ_ROWS = 50_000, 2_000
_CROWDED = 0.1
_NEARLY_WHOLE = 0.05
"""A rank is rounded up, unless it is within this of the whole number below."""
_SLIGHT_TURN = 0.02
"""Of a curve's range. A reading passes over a smaller turn."""


def curves_of(problem: Problem) -> Iterator[tuple[int, Curve, Integers]]:
    """Each with its parameter's position, and those of its coefficients."""
    for k, (plan, span) in enumerate(zip(problem.plans, problem.likelihood.spans, strict=True)):
        yield from ((k, curve, span.start + curve.columns) for curve in plan.curves)


def larger_sizes(problem: Problem, top: Maximum, edfs: Array, overlap: Overlap) -> dict[str, dict[str, int]]:
    """By parameter and label, for the terms with no `k` whose roughest columns hold signal, or that leave a pattern."""
    some, found = spaced_rows(len(problem.table), _CHECKED_ROWS), defaultdict[str, dict[str, int]](dict)
    likelihood, table = problem.likelihood.take(some), problem.table.take(some)
    slopes = likelihood.rows(top.coefficients[None, : likelihood.width]).first
    factor = problem.transform @ top.covariance_factor[: likelihood.width]
    # Each coefficient over its error, squared, with the shrinkage undone.
    squares = (
        (problem.transform @ top.coefficients[: likelihood.width]) ** 2 / np.vecdot(factor, factor) / edfs.clip(0.05)
    )
    squares /= overlap.design_effect
    for k, curve, columns in curves_of(problem):
        size, most = basis_size(curve.variable.learned), _largest_size(problem, curve)
        if "k" in curve.options or size >= most:
            continue
        xs, edf = [evaluate(node, table) for node in operands(curve.call)], edfs[columns].sum()
        xs = [x % curve.options["period"] for x in xs] if "period" in curve.options else xs
        # A curve for one level is zero in the rows of the others.
        first = problem.whitened(np.eye(likelihood.width)[columns[0]])[None, likelihood.spans[k]]
        sizes = np.abs(likelihood.designs[k].times(first)[0])
        own = np.flatnonzero(sizes > 1e-9 * sizes.max())
        scores = (slopes[k] * likelihood.observations.case_weights)[0, own]
        ranks = [np.unique(x[own], return_inverse=True)[1] for x in xs]
        has_room = max(rank.max() for rank in ranks) >= size
        if has_room and (
            _ends_in_signal(curve, squares[columns], edf) or _has_a_pattern(ranks, scores, size, edf, overlap)
        ):
            found[problem.family.parameters[k]][label(curve.call)] = min(round(size * 2 ** (1 / len(xs))), most)
    return found


def _largest_size(problem: Problem, curve: Curve) -> int:
    return min(MOST_FUNCTIONS[curve.call.function], int((problem.n / _ROWS_PER_BIN) ** (1 / len(operands(curve.call)))))


def crowding_notes(problem: Problem) -> list[Note]:
    table, notes = problem.table.take(spaced_rows(len(problem.table), _READ_ROWS)), {}
    for _, curve, _ in curves_of(problem):
        for node, (low, high) in zip(operands(curve.call), curve.variable.ranges, strict=False):
            if np.ptp(np.quantile(evaluate(node, table), [0.05, 0.95])) < _CROWDED * (high - low):
                notes[label(node)] = (
                    f"Nine rows in ten lie within a tenth of the range of {quoted(label(node))}, so its curve is "
                    "too rough there or wild beyond. Look for a wrong value, or smooth its log."
                )
    return [Note(code="crowded_covariate", message=own) for own in notes.values()]


def _ends_in_signal(curve: Curve, squares: Array, edf: float) -> bool:
    last = np.argsort(-roughness(curve.variable.learned).max(axis=0))[: max(round(_ROUGHEST * len(squares)), 2)]
    return bool(squares[last].sum() > max(len(last) + _MOST_EXCESS * edf, chdtri(len(last), 10 * _PATTERN_LEVEL)))


def _has_a_pattern(ranks: Sequence[Integers], scores: Array, size: int, edf: float, overlap: Overlap) -> bool:
    """Whether the scores add up to more than chance would in runs of the covariate that the basis cannot follow."""
    for bins in (2 * size, 8 * size):
        each = min(bins, int((len(scores) / _ROWS_PER_BIN) ** (1 / len(ranks))))
        codes = np.sum([rank * each // (rank.max() + 1) * each**k for k, rank in enumerate(ranks)], axis=0)
        sums, squares = np.bincount(codes, scores), np.bincount(codes, scores**2)
        df = np.count_nonzero(squares) - edf
        if (
            df > 1
            and chdtrc(
                df, np.sum(sums[squares > 0] ** 2 / squares[squares > 0]) * overlap.spread / overlap.design_effect
            )
            < _PATTERN_LEVEL
        ):
            return True
    return False


def smooth_summaries(
    problem: Problem, top: Maximum, precisions: Array, intervals: Intervals, doubt: Array
) -> list[Smooth]:
    """`doubt` is the whitened factor that the intervals have for the uncertain smoothness. The tests are without it."""
    if not problem.formulas.has_smooths:
        return []
    width, found = len(precisions), []
    estimate, factor = problem.transform @ top.coefficients[:width], problem.transform @ top.covariance_factor[:width]
    shrunk = factor @ factor.T * precisions
    table = problem.table.take(spaced_rows(len(problem.table), _READ_ROWS))
    for k, curve, columns in curves_of(problem):
        values = smooth_columns([evaluate(node, table) for node in operands(curve.call)], curve.variable.learned)
        rank = len(columns) - np.sum(shrunk[columns] * shrunk[:, columns].T)
        own, less = intervals.covariance_factor[columns], problem.transform[columns] @ doubt[:width]
        statistic, df = _wald(values, estimate[columns], own @ own.T - less @ less.T, rank)
        p_value, parameter = intervals.student.joint_p_value(statistic, df), problem.family.parameters[k]
        forms = np.zeros((values.shape[1], width))
        forms[:, columns] = values.T
        found.append(
            Smooth(
                parameter=parameter,
                term=curve.name,
                edf=len(columns) - np.trace(shrunk[np.ix_(columns, columns)]),
                k=basis_size(curve.variable.learned),
                statistic=statistic,
                df=df,
                p_value=p_value,
                reading=_reading(replace(problem, table=table), k, curve, forms, estimate, intervals, p_value),
            )
        )
    return found


def _wald(values: Array, estimate: Array, covariance: Array, rank: float) -> tuple[float, int]:
    """Wood's (2013) statistic, on the best determined directions of the curve at the rows, and how many they are."""
    sizes, rotation = np.linalg.eigh(values @ values.T)
    at_rows = (rotation * np.sqrt(np.maximum(sizes, 0))).T
    variances, axes = np.linalg.eigh(at_rows @ covariance @ at_rows.T)
    errors, axes = np.sqrt(np.maximum(variances[::-1], 0)), axes[:, ::-1]
    df = max(min(int(np.ceil(rank - _NEARLY_WHOLE)), int(np.sum(errors > 1e-6 * errors[0]))), 1)
    return float(np.sum((at_rows @ estimate @ axes[:, :df] / errors[:df]) ** 2)), df


def _reading(
    problem: Problem, k: int, curve: Curve, forms: Array, estimate: Array, intervals: Intervals, p_value: float
) -> str:
    """`forms` give the curve at each row of the problem's table."""
    names, level, table = list(dict.fromkeys(columns_in(curve.call))), problem.spec.level, problem.table
    parameter, link = problem.family.parameters[k], problem.family.links[k].name
    subject = "the chance of a zero" if parameter == "zero" else f"the {parameter} of {label(problem.formulas.left)}"
    by = curve.name.removeprefix(label(curve.call)).removeprefix(":")
    start = f"Along {' and '.join(names)}" + f", for {by}" * bool(by)
    if not p_value < 1 - level:
        return f"{start}, the data show no clear change in {subject}."
    heights, is_ratio = forms @ estimate, link == "log" or parameter == "zero"
    unit = "times the odds" if parameter == "zero" else "times as high" if is_ratio else "higher on its link"
    low, high = int(heights.argmin()), int(heights.argmax())
    ends = intervals.coefficients.quantiles(LinearForms(forms[[high]] - forms[[low]]), tails(level))[:, 0]
    size, lower, upper = (f"{np.exp(own) if is_ratio else own:.3g}" for own in (heights[high] - heights[low], *ends))

    def place(row: int) -> str:
        values = [table.numbers(name)[row] for name in names]
        shown = [day(x) if name in table.dates else f"{x:.4g}" for name, x in zip(names, values, strict=True)]
        return shown[0] if len(names) == 1 else " and ".join(map(" ".join, zip(names, shown, strict=True)))

    steps, way = np.diff(heights[np.argsort(table.numbers(names[0]))]), "varies"
    if len(names) == 1 and min(steps[steps > 0].sum(), -steps[steps < 0].sum()) < _SLIGHT_TURN * np.ptp(heights):
        way = "rises" if steps.sum() > 0 else "falls"
    return (
        f"{start}, {subject} {way}: lowest at "
        f"{place(low)}, and {size} {unit} at {place(high)} "
        f"({level * 100:g}% interval: {lower} to {upper})."
    )
