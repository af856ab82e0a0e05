"""Run a study in shares that any number of workers can take, with the same answer."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from models.core.arrays import Array, Integers, blocks, quietly
from models.core.methods import Estimator
from models.core.progress import Progress
from models.core.records import Note, Record, Refusal, listing, not_applicable, quoted
from models.core.specification import FitSpec, Limits, OneSidedCensoring
from models.core.table import Table
from models.distributions.catalogue import family_named
from models.distributions.defined import Defined
from models.distributions.evaluation import linked, linked_parameters
from models.distributions.family import Family
from models.distributions.quantiles import drawn_logs
from models.distributions.zeros import with_zero
from models.estimators.catalogue import fit_effort
from models.estimators.checks import check_columns
from models.estimators.fit import fit
from models.formula.plan import INTERCEPT
from models.likelihood.formulas import Formulas, read_formulas
from models.likelihood.observations import Observations
from models.likelihood.problem import Problem, prepare, too_few_rows
from models.optimise.refits import Refitter
from models.optimise.starts import least_squares, matched_start
from models.studies.intervals import batch_intervals
from models.studies.specification import StudyItem, StudyResult, StudySpec

_BATCH_ROWS = 200_000
_SHARE_ROWS = 2_000_000
_MOST_SHARES = 128
_ONE_BY_ONE = 30
"""Replicates with zeros are not fitted in batches."""


class Share(Record):
    """Batches, each a sample size, its first replicate and how many it has."""

    batches: list[tuple[int, int, int]]


class Tally(Record):
    sums: list[tuple[int, list[list[float]]]]
    """For a sample size, by estimator and coefficient: sums of 1, error, error², error⁴, length, length², covered."""


@dataclass(frozen=True)
class Study:
    spec: StudySpec

    @cached_property
    def family(self) -> Family:
        family = family_named(self.spec.family)
        return with_zero(family) if "zero" in self.spec.parameters else family

    @cached_property
    def estimators(self) -> list[Estimator]:
        return self.spec.estimators or [self.spec.estimator]

    @cached_property
    def labels(self) -> list[tuple[str, str | None]]:
        terms = [None] if self.spec.coefficients is None else [INTERCEPT, *self.spec.covariates]
        return [("scale", term) for term in terms] + [(shape.name, None) for shape in self.family.shapes]

    @cached_property
    def truth(self) -> Array:
        """On the scales of the links."""
        spec = self.spec
        if self.family.knots:
            raise not_applicable(f"{quoted(self.family.name)} takes its knots from a table, so it has no study.")
        wanted = [name for name, term in self.labels if term is None]
        if set(spec.parameters) != set(wanted):
            raise Refusal(
                "unknown_parameter",
                f"For {quoted(self.family.name)}, `parameters` must hold {listing(wanted) or 'nothing'} here.",
            )
        terms = [INTERCEPT, *spec.covariates]
        if sorted(spec.coefficients or [INTERCEPT]) != sorted(terms) or spec.coefficients == {}:
            raise Refusal("unknown_term", f"`coefficients` must hold {listing(terms, 20)}.")
        given = spec.coefficients or {}
        return np.array(
            [
                linked(self.family, name, spec.parameters[name]).item() if term is None else given[term]
                for name, term in self.labels
            ]
        )

    @cached_property
    def formulas(self) -> Formulas:
        spec, names = self.spec, [f"x{k}" for k in range(len(self.spec.covariates))]
        censoring = OneSidedCensoring(type="right", event="event") if spec.censoring else None
        options = {name: getattr(spec, name) for name in ("family", "level", "intervals")}
        options["zero"] = "~ 1" if self.family.positive else None
        return read_formulas(
            FitSpec(formula=f"y ~ {' + '.join(['1', *names])}", censoring=censoring, **options),
            ["y", "event", *names],
            Limits(),
        )

    @property
    def effort(self) -> int:
        """About what a row costs, where a row of the simplest study costs 1."""
        return (
            (1 + len(self.truth) // 5)
            * sum(fit_effort(self.family, own) for own in self.estimators)
            * (_ONE_BY_ONE if self.family.holds_zeros else 1)
        )

    @property
    def work(self) -> float:
        return self.effort * self.spec.replicates * sum(n + 50 for n in set(self.spec.sample_sizes))

    def check(self) -> None:
        if (fewest := min(self.spec.sample_sizes)) <= len(self.truth):
            raise too_few_rows(fewest, len(self.truth))
        if self.spec.censoring and self.family.holds_zeros:
            raise not_applicable(
                "A study's `censoring` draws limits from the family itself, so it takes none with zeros."
            )
        if isinstance(self.family, Defined):
            linked_parameters(self.family, {"scale": 1} | self.spec.parameters)
        for own in self.estimators:
            check_columns(
                replace(self.formulas, spec=self.formulas.spec.model_copy(update={"estimator": own})), fewest, {}
            )

    def shares(self) -> list[Share]:
        """They depend on the specification alone, and a queued piece stores only its number among them."""
        batches = [
            (n, run.start, run.stop - run.start)
            for n in dict.fromkeys(self.spec.sample_sizes)
            for run in blocks(self.spec.replicates, _BATCH_ROWS // (self.effort * (n + 50)))
        ]
        count = int(np.clip(self.work / _SHARE_ROWS, 1, min(_MOST_SHARES, len(batches))))
        return [Share(batches=batches[k::count]) for k in range(count)]  # Dealt out, they are about equal.

    @quietly()
    def run(self, share: Share, progress: Progress) -> Tally:
        sums: dict[int, Array] = {}
        problem = None
        for done, (n, first, count) in enumerate(share.batches, 1):
            problem = problem if problem is not None and len(problem.table) == n else self._problem(n)
            drawn = self._draw(problem, np.random.default_rng([self.spec.seed, n, first, 1]), count)
            batch = replace(problem, likelihood=problem.likelihood.given(drawn))
            sums[n] = sums.get(n, 0) + np.hstack(
                [self._sums(batch.asking(estimator=own), first) for own in self.estimators]
            )
            progress(done / len(share.batches))
        return Tally(sums=[(n, np.nan_to_num(total).tolist()) for n, total in sums.items()])

    def _sums(self, batch: Problem, first: int) -> Array:
        every = np.arange(batch.likelihood.observations.size)
        is_one_climb = (
            batch.spec.estimator.maximises_likelihood and self.family.one_peak and not self.family.holds_zeros
        )
        found = self._batched(batch, first) if is_one_climb else self._one_by_one(batch, first, every)
        estimate, lower, upper = self._reported(found[:, np.isfinite(self._reported(found)).all(axis=(0, 2))])
        truth = self._reported(self.truth)
        error, length, is_covered = estimate - truth, upper - lower, (lower <= truth) & (truth <= upper)
        return np.asarray(
            np.sum([np.ones_like(error), error, error**2, error**4, length, length**2, is_covered], axis=1)
        )

    def _reported(self, values: Array) -> Array:
        links = dict(zip(self.family.parameters, self.family.links, strict=True))
        columns = [
            values[..., k] if term else links[name].invert(values[..., k]) for k, (name, term) in enumerate(self.labels)
        ]
        return np.stack(columns, axis=-1)

    def _problem(self, n: int) -> Problem:
        rng = np.random.default_rng([self.spec.seed, n, 0, 0])
        for _ in range(100):  # A rare indicator may come out constant.
            columns = {f"x{k}": law.draw(rng, n) for k, law in enumerate(self.spec.covariates.values())}
            with suppress(Refusal):
                problem = prepare(self.formulas, Table.of({"y": np.ones(n), "event": np.ones(n), **columns}), Limits())
                return replace(problem, likelihood=problem.likelihood.given(self._draw(problem, rng, 1)))
        raise Refusal(
            "collinear", f"At n = {n} the covariates keep coming out constant or collinear. Give them more spread."
        )

    def _log_responses(self, problem: Problem, rng: np.random.Generator, count: int) -> Array:
        predictors = problem.likelihood.predictors(problem.whitened(self.truth)[None])
        return drawn_logs(self.family, rng, predictors, (count, len(problem.table)), tabulated=True)

    def _draw(self, problem: Problem, rng: np.random.Generator, count: int) -> Observations:
        spec, logs = self.spec, self._log_responses(problem, rng, count)
        if spec.contamination:
            logs += np.log(spec.contamination.factor) * (rng.random(logs.shape) < spec.contamination.share)
        if not spec.censoring:
            return Observations(logs).recording(self.family, logs)
        fixed, lines = np.random.default_rng(0), 1 + 20_000 // logs.shape[1]
        gaps = self._log_responses(problem, fixed, lines) - self._log_responses(problem, fixed, lines)
        limits = self._log_responses(problem, rng, count) + np.quantile(gaps, 1 - spec.censoring.share)
        return Observations(np.minimum(logs, limits), np.where(logs > limits, np.inf, logs))

    def _batched(self, batch: Problem, first: int) -> Array:
        """[estimate or end, replicate, coefficient]. A fit of a family with one peak is one climb from its start."""
        likelihood, size = batch.likelihood, batch.likelihood.observations.size
        starts = matched_start(likelihood, batch.intercepts, least_squares(likelihood))
        refits = Refitter.of(batch.member(0), starts[0]).climb(likelihood, starts, precision=1e-5)
        found, plain = np.full((3, size, likelihood.width), np.nan), np.flatnonzero(refits.converged)
        if len(plain):
            some = replace(batch, likelihood=likelihood.members(plain))
            found[0, plain] = refits.coefficients[plain] @ batch.transform.T
            found[1:, plain] = batch_intervals(some, refits.coefficients[plain], refits.covariance_factors[plain])
        rest = np.flatnonzero(~refits.converged)
        found[:, rest] = self._one_by_one(batch, first, rest)
        return found

    def _one_by_one(self, batch: Problem, first: int, members: Integers) -> Array:
        found = np.full((3, len(members), len(self.truth)), np.nan)
        for place, member in enumerate(members.tolist()):
            with suppress(Refusal):
                result = fit(batch.member(member).asking(seed=first + member)).result
                if result.outcome == "converged":
                    found[:, place] = np.transpose([(c.estimate, c.lower, c.upper) for c in result.coefficients])
        return found

    @quietly()
    def report(self, tallies: Sequence[Tally]) -> StudyResult:
        spec, items = self.spec, []
        sums = {n: np.zeros((7, len(self.estimators) * len(self.truth))) for n in spec.sample_sizes}
        for n, part in (each for tally in tallies for each in tally.sums):
            sums[n] += part
        for n, total in sums.items():
            lines = product(map(_name_of, self.estimators), zip(self.labels, self.truth, strict=True))
            for (estimator, ((name, term), linked_truth)), own in zip(lines, total.T, strict=True):
                truth = spec.parameters[name] if term is None else linked_truth
                figures = _figures(truth, own[0], own[1:] / own[0])
                items.append(
                    StudyItem(
                        estimator=estimator,
                        n=n,
                        parameter=name,
                        term=term,
                        truth=truth,
                        failures=spec.replicates - int(own[0]),
                        **figures,
                    )
                )
        failures = sum(item.failures for item in items[:: len(self.truth)])
        message = f"{failures} replicates failed or ended at a boundary. The figures describe the rest."
        return StudyResult(
            items=items, notes=[Note(code="replicates_failed", message=message, count=failures)] * bool(failures)
        )


def _name_of(estimator: Estimator) -> str:
    return " ".join(map(str, estimator.model_dump(exclude_defaults=True).values())) or estimator.method


def _figures(truth: float, count: float, means: Array) -> dict[str, float]:
    bias, mse, fourth, length, square, coverage = means
    moments = {
        "bias": (bias, mse),
        "mse": (mse, fourth),
        "average_length": (length, square),
        "coverage": (coverage, coverage),
    }
    figures = {"average": truth + bias}
    for name, (mean, mean_square) in moments.items():
        figures |= {name: mean, f"{name}_se": np.sqrt(np.maximum(mean_square - mean**2, 0) / (count - 1))}
    return figures
