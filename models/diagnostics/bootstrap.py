"""The bootstrap, of cases or from the fitted model, with BCa or percentile intervals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from models.core.arrays import Array, Mask, blocks
from models.core.methods import Method
from models.core.progress import Progress
from models.core.records import Note, Refusal, not_applicable
from models.core.specification import FitSpec, Level, Seed
from models.diagnostics.analysis import (
    Analysis,
    Answer,
    Replicates,
    Resampled,
    failure_notes,
    independence_notes,
    require_known_starts,
    require_true_likelihood,
)
from models.diagnostics.drawing import Simulator
from models.estimators.catalogue import point_estimates
from models.estimators.refitting import in_drawn_groups, marginal_refit, resampled_groups
from models.estimators.stepwise import reselect
from models.inference.fitted import Fitted
from models.inference.resampling import resampled_weights
from models.inference.results import Coefficient, coefficient_table
from models.inference.uncertainty import Student, tails
from models.likelihood.likelihood import Likelihood
from models.likelihood.problem import Problem
from models.numerics.design import sums_by_code
from models.optimise.maximum import is_runaway
from models.optimise.refits import batches

_MOST_KEPT = 50_000_000
_SHARE_REPLICATES, _MOST_SHARES = 125, 64


class BootstrapResult(Resampled):
    kind: Literal["bootstrap"] = "bootstrap"
    resampled: Literal["cases", "clusters", "blocks", "parametric"]
    interval: Literal["bca", "percentile"]
    coefficients: list[Coefficient]
    selected_share: dict[str, float] | None = None
    """For a fit that a selection chose: how often each candidate term was chosen again."""


class Share(NamedTuple):
    """Some of the replicates."""

    coefficients: Array
    chosen: list[list[str]]
    """The terms of each, if they were selected again."""


class Bootstrap(Analysis):
    kind: Literal["bootstrap"]
    resample: Literal["cases", "parametric"] = "cases"
    """`cases` takes whole clusters where the fit has them, and runs of rows for a series."""
    interval: Literal["bca", "percentile"] = "bca"
    replicates: Replicates = 1999
    level: Level | None = None
    """By default the fit's."""
    seed: Seed = 0

    def applies_to(self, estimator: Method) -> bool:
        return not estimator.has_posterior

    def check(self, spec: FitSpec) -> None:
        super().check(spec)
        if spec.penalty:
            raise not_applicable("A bootstrap would repeat the bias of a `penalty`, and its intervals would miss.")
        if self.resample == "parametric":
            require_true_likelihood(spec, "A parametric bootstrap")
            require_known_starts(spec)
            if spec.background_hazard:
                raise not_applicable("A `background_hazard` is known only at each row's own y. Resample `cases`.")
            if not spec.estimator.is_consistent:
                raise not_applicable(
                    f"A `{spec.estimator.method}` fit is biased, so data drawn from it say nothing of its spread. "
                    "Resample `cases`."
                )

    @property
    def shares(self) -> list[slice]:
        """Runs of replicates, each with its own random numbers, so that it does not matter who computes them."""
        return list(blocks(self.replicates, max(_SHARE_REPLICATES, self.replicates // _MOST_SHARES)))

    def run(self, fitted: Fitted, progress: Progress) -> Answer:
        shares = []
        for number, run in enumerate(self.shares):
            shares.append(self.share(fitted, number))
            progress(run.stop / self.replicates)
        return self.answer(fitted, shares)

    def share(self, fitted: Fitted, number: int) -> Share:
        model, rng, run = fitted.model, np.random.default_rng([self.seed, number]), self.shares[number]
        if self.replicates * len(model.coefficients) > _MOST_KEPT:
            raise Refusal("too_large", f"Replicates times coefficients may come to at most {_MOST_KEPT:,}.")
        if model.selection and self.resample == "parametric":
            raise not_applicable(
                "Data drawn from the chosen model would take the selection for true. Resample `cases`."
            )
        if model.selection and (cause := fitted.problem.formulas.shrunk_by):
            raise not_applicable(f"A bootstrap cannot repeat a selection with {cause}. Fit the chosen formula itself.")
        if model.random:
            points = [self._in_groups(fitted, rng) for _ in range(run.stop - run.start)]
            return Share(np.array(points) @ fitted.problem.transform.T, [])
        simulator = (
            Simulator(fitted := fitted.repeated(), model.predictive_family) if self.resample == "parametric" else None
        )
        found, chosen = np.empty((run.stop - run.start, len(model.coefficients))), list[list[str]]()
        for batch in batches(len(found), fitted.likelihood):
            count = batch.stop - batch.start
            if simulator:
                found[batch] = _refitted(fitted, fitted.likelihood.given(simulator.draw(rng, count)))
            elif model.selection:
                found[batch] = reselect(fitted, resampled_weights(fitted.problem, rng, count), chosen)
            else:
                found[batch] = _refitted(
                    fitted, fitted.likelihood.weighted(resampled_weights(fitted.problem, rng, count))
                )
        return Share(found, chosen)

    def _in_groups(self, fitted: Fitted, rng: np.random.Generator) -> Array:
        if self.resample == "cases":
            problem = resampled_groups(fitted.unconditional, rng)
        else:
            problem = (fitted := fitted.repeated()).unconditional
            drawn = Simulator(in_drawn_groups(fitted, rng), fitted.model.predictive_family).draw(rng, 1)
            problem = replace(problem, likelihood=problem.likelihood.given(drawn))
        return marginal_refit(fitted, problem)[1][: problem.likelihood.width]

    def answer(self, fitted: Fitted, shares: Sequence[Share]) -> Answer:
        model, selection = fitted.model, fitted.model.selection
        found, chosen = (
            np.concatenate([own.coefficients for own in shares]),
            [each for own in shares for each in own.chosen],
        )
        failures = int(np.isnan(found).all(axis=1).sum())
        notes = failure_notes(failures, self.replicates) + _coefficient_notes(found, fitted)
        notes += independence_notes(fitted.problem) if self.resample == "parametric" else []
        # BCa needs a smooth estimator, and a selection jumps.
        interval = "percentile" if selection or model.random else self.interval
        groups = (
            "blocks"
            if fitted.problem.allows_for_series
            else "cases"
            if fitted.problem.clusters is None and not model.random
            else "clusters"
        )
        result = BootstrapResult(
            resampled="parametric" if self.resample == "parametric" else groups,
            interval=interval,
            coefficients=_summary(fitted, found, self.level or model.spec.level, corrected=interval == "bca"),
            selected_share=selection
            and {term: float(np.mean([term in each for each in chosen])) for term in selection.candidates},
            replicates=self.replicates,
            failures=failures,
            notes=notes,
        )
        return Answer(result)


def _refitted(fitted: Fitted, likelihood: Likelihood) -> Array:
    """The user's coefficients: NaN where a replicate says nothing of one, and infinite where it runs away."""
    problem = fitted.problem
    if not problem.spec.estimator.maximises_likelihood:
        return point_estimates(replace(problem, likelihood=likelihood)) @ problem.transform.T
    refits = fitted.refitter.refit(likelihood)
    found: Array = refits.coefficients @ problem.transform.T
    for member, (covariance_factor, runaway) in refits.factors.items():
        runs_away = is_runaway(problem.transform @ covariance_factor, problem.transform @ runaway)
        found[member, runs_away] = np.copysign(np.inf, found[member] - fitted.model.estimate)[runs_away]
        found[member, _absent(fitted, likelihood, member)] = np.nan
    return found


def _absent(fitted: Fitted, likelihood: Likelihood, member: int) -> Mask:
    """The coefficients that a resample leaves without rows, as when it misses a rare level."""
    case_weights, absent = likelihood.observations.members(np.array([member])).case_weights, []
    for design, span in zip(likelihood.designs, likelihood.spans, strict=True):
        sizes, axes = np.linalg.eigh(design.gram(case_weights)[0] + likelihood.held[span, span])
        absent.append(
            is_runaway(*(fitted.problem.transform[span, span] @ a for a in (axes * 1e-6, axes[:, sizes < 1e-8])))
        )
    return np.concatenate(absent)


def _coefficient_notes(found: Array, fitted: Fitted) -> list[Note]:
    kept = found[~np.isnan(found).all(axis=1)][:, ~fitted.runs_away]
    messages = {
        "replicates_at_boundary": (
            np.isinf(kept),
            "ended at a boundary. A coefficient that ran away counts as infinite in its interval, "
            "and not in its standard error",
        ),
        "replicates_without_level": (
            np.isnan(kept),
            "lacked a rare level, and are left out for the coefficients that need it",
        ),
    }
    return [
        Note(code=code, message=f"{count} replicates {what}.", count=count)
        for code, (where, what) in messages.items()
        if (count := int(where.any(axis=1).sum()))
    ]


def _summary(fitted: Fitted, found: Array, level: float, *, corrected: bool) -> list[Coefficient]:
    model = fitted.model
    student = _expansion(fitted.problem)
    reach = student.quantiles(tails(level))
    skews = _accelerations(fitted) if corrected else np.zeros(len(model.coefficients))
    lines = np.full((len(skews), 4), np.nan)
    for line, values, estimate, skew, runs_away in zip(
        lines, found.T, model.estimate, skews, fitted.runs_away, strict=True
    ):
        values = np.sort(values[~np.isnan(values)])
        if runs_away or np.isfinite(values).sum() < 10:
            continue
        bias = _score_of(values, estimate) if corrected else 0.0
        shares = ndtr(bias + (bias + reach) / np.maximum(1 - skew * (bias + reach), 1e-9))
        ends = values[np.clip(np.round(shares * (len(values) + 1)).astype(int) - 1, 0, len(values) - 1)]
        # The level at which the interval would just reach zero.
        sides = np.array([_score_of(values, point) for point in (-1e-300, 1e-300)]) - bias
        scores = sides / np.maximum(1 + skew * sides, 1e-9) - bias
        nearest = 0.0 if scores[0] * scores[1] <= 0 else np.abs(scores).min()
        line[:] = (values[np.isfinite(values)].std(ddof=1), student.p_value(np.array(nearest)), *ends)
    return coefficient_table(model.labels, model.estimate, *lines.T)


def _expansion(problem: Problem) -> Student:
    """A bootstrap is as narrow as a plain standard error. Hesterberg (2015) widens it as least squares would."""
    if problem.spec.intervals == "normal":
        return Student()
    if problem.groupings:
        units, fitted = min(own.count for own in problem.groupings), 1.0
    elif problem.clusters is None:
        units, fitted = problem.n, min(problem.n - problem.residual_df, problem.n - 1)
    else:
        units, fitted = int(problem.clusters.max()) + 1, 1
    return Student(df=units - fitted, inflation=float(np.sqrt(units / (units - fitted))))


def _score_of(ordered: Array, point: float) -> float:
    return float(ndtri((ordered.searchsorted(point) + 0.5) / (len(ordered) + 1)))


def _accelerations(fitted: Fitted) -> Array:
    """A sixth of the skewness of each coefficient's influence values. Zero where they are not known."""
    problem, width = fitted.problem, fitted.likelihood.width
    if not problem.spec.estimator.maximises_likelihood:
        return np.zeros(width)
    to_influence = problem.transform @ fitted.covariance_factor @ fitted.covariance_factor.T
    totals = np.zeros((width, 0 if problem.clusters is None else problem.clusters.max() + 1))
    squares, cubes = np.zeros((2, width))
    for rows, part in fitted.likelihood.parts:
        values, case_weights = to_influence @ part.scores(fitted.coefficients), part.observations.case_weights[0]
        if problem.clusters is not None:
            totals += sums_by_code(problem.clusters[rows], totals.shape[1], values * case_weights)
        else:
            values, copies = (
                (values, case_weights)
                if problem.has_frequencies
                else (values * case_weights, np.ones(len(case_weights)))
            )
            squares, cubes = squares + values**2 @ copies, cubes + values**3 @ copies
    squares, cubes = squares + (totals**2).sum(axis=1), cubes + (totals**3).sum(axis=1)
    return np.asarray(np.nan_to_num(cubes / (6 * squares**1.5)))
