"""Ridge, lasso and elastic net, at a given strength or along a cross-validated path.

As the terms explain more, the spread narrows and the log-likelihood grows steeper, so a fixed strength holds the slopes
ever less. The path is therefore laid out in pressure: the strength that would act alike at the spread of the model with
no terms.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from models.core.arrays import Array, Integers
from models.core.progress import Progress
from models.core.records import Refusal, not_applicable
from models.estimators.estimate import Estimate
from models.inference.dispersion import dispersion_of
from models.inference.information import events, fitted_units, spread_slopes
from models.inference.intervals import Intervals
from models.inference.overlap import Overlap
from models.inference.penalised import penalised_intervals
from models.inference.resampling import held_out_weights
from models.inference.results import Extras, PathPoint, UsedPenalty
from models.inference.uncertainty import NoIntervals, Student
from models.likelihood.formulas import Formulas
from models.likelihood.likelihood import Likelihood
from models.likelihood.problem import Problem
from models.numerics.design import Design
from models.numerics.newton import Optima, Stop
from models.optimise.descent import Descent, Net
from models.optimise.maximum import Maximum, classify
from models.optimise.search import find_maximum

_RATIO, _MOST_POINTS = 0.8, 80
"""Of each pressure to the last. A ridge acts more gently, and takes its square."""
_LEAST_SHARE = 1e-3
"""A ridge has no strength that drops every slope, so its path starts where that of this `mix` would, as glmnet's."""
_LEAST_PRESSURE = 1e-4
"""Of that at which a lasso drops every slope."""
_PATIENCE = 8
"""The path ends so many points after its best."""
_ROUGH, _FINE = 0.02, 1e-12
"""In log-likelihood along the path, and for each row at the end."""
_COLLAPSE = 1e-4
"""Of the spread with no terms. A narrower one has run into the rows."""
_STIFF, _MOST_TRACED = 1e6, 40
_NO_INTERVALS = "None. A lasso has chosen its terms and shrunk them, and the usual intervals would ignore both."


def check_shrinkage(formulas: Formulas) -> None:
    if formulas.has_smooths:
        raise not_applicable("A fit with smooth terms takes no `penalty`. They have their own.")
    if not formulas.scale_side.terms:
        raise not_applicable("A `penalty` acts on the formula's terms, and this formula has none.")
    if not formulas.scale_side.intercept:
        raise not_applicable("A `penalty` shrinks the terms towards an intercept. Keep that in the formula.")


@dataclass(frozen=True)
class Path:
    problem: Problem

    @cached_property
    def net(self) -> Net:
        return Net.of(self.problem)

    @cached_property
    def null(self) -> Array:
        """The whitened coefficients with every slope at zero."""
        return self._searched(np.zeros(self.problem.likelihood.width))

    def _searched(self, point: Array) -> Array:
        """In the net's coordinates: these slopes, with the intercept and the shapes that suit them best of all."""
        problem, likelihood, kept = self.problem, self.problem.likelihood, np.flatnonzero(self.net.is_penalised == 0)
        found = point * self.net.is_penalised
        slopes = likelihood.scale_design.times((self.net.standard.to_whitened @ found)[None, likelihood.scale_span])[0]
        designs = problem.family.arranged(
            Design.intercept(len(likelihood)), problem.family.shapes_of(likelihood.designs)
        )
        found[kept] = find_maximum(
            replace(likelihood.shifted({0: slopes}), designs=tuple(designs)), problem.intercepts[:, kept]
        ).coefficients
        return found

    def at_best_shapes(self, descent: Descent, strength: float) -> Descent:
        """Shapes that were followed from the model with no terms may have stayed on a lesser top."""
        with suppress(Refusal):
            other = Descent(descent.likelihood, self.net, self._searched(descent.point))
            if other.value > descent.value + _ROUGH and other.settle(
                lambda _: strength, _FINE * self.problem.n, are_shapes_apart=False
            ):
                return other
        return descent

    def _log_spread(self, coefficients: Array) -> float:
        """Up to a constant. With one peak it is nearly straight in the shapes."""
        if self.problem.family.one_peak:
            return float(self._spread_slopes @ coefficients)
        return float(np.log(self.problem.family.scale_of(fitted_units(self.problem.likelihood, coefficients).tolist())))

    @cached_property
    def _spread_slopes(self) -> Array:
        return spread_slopes(self.problem, self.null)

    @cached_property
    def _null_spread(self) -> float:
        return self._log_spread(self.null)

    def steepness(self, coefficients: Array) -> float:
        """Strength over pressure. Infinite where the spread has collapsed."""
        narrowing = float(np.exp(self._log_spread(coefficients) - self._null_spread))
        return narrowing**-2 if narrowing > _COLLAPSE else np.inf

    def start(self, likelihood: Likelihood, information: Array | None = None) -> Descent:
        return Descent(likelihood, self.net, self.null.copy(), information)

    @cached_property
    def pressures(self) -> Array:
        net, own = self.net, self.start(self.problem.likelihood)
        top = np.max(net.norms(own.gradient)[net.sizes > 0] / net.sizes[net.sizes > 0]) / self.problem.n
        every = top / max(net.share, _LEAST_SHARE) * _RATIO ** (np.arange(_MOST_POINTS) * (1 if net.share else 2))
        return np.asarray(every[every >= _LEAST_PRESSURE * top])

    def press(self, descent: Descent, pressure: float, tolerance: float = _ROUGH) -> bool:
        return descent.settle(lambda point: pressure * self.steepness(point), tolerance, are_shapes_apart=True)

    def at_pressure(self, likelihood: Likelihood, pressure: float) -> Array:
        """The whitened coefficients for other weights on the rows, or NaN."""
        own = self.start(likelihood)
        is_found = all(self.press(own, each) for each in [*self.pressures[self.pressures > pressure][::4], pressure])
        return own.coefficients if is_found else own.coefficients * np.nan

    def at_strength(self, strength: float) -> Descent:
        own = self.start(self.problem.likelihood)
        for each in self.pressures[::2]:
            if each * self.steepness(own.coefficients) < strength / _RATIO**2 or not self.press(own, each):
                break
        own.information = None
        fine = _FINE * self.problem.n
        if not own.settle(
            lambda point: strength if np.isfinite(self.steepness(point)) else np.inf, fine, are_shapes_apart=False
        ):
            raise Refusal(
                "no_convergence",
                "At this `strength` the fit has no maximum: the terms follow the rows ever more closely. Raise it, or "
                "leave it to cross-validation.",
            )
        return own

    def validated(self, folds: int) -> Iterator[tuple[Descent, float, Array]]:
        """For each pressure, the fit to all the rows, and each fold's mean log score."""
        likelihood, weights = self.problem.likelihood, self.problem.likelihood.observations.case_weights[0]
        whole, held = self.start(likelihood), list(held_out_weights(self.problem, folds))
        information = whole.refresh(are_shapes_apart=True)
        trained = [
            self.start(likelihood.weighted((weights - own)[None]), information * (1 - own.sum() / weights.sum()))
            for own in held
        ]
        tests = [likelihood.take(rows := np.flatnonzero(own)).weighted(own[None, rows]) for own in held]
        for pressure in self.pressures:
            if not all(self.press(own, pressure) for own in (whole, *trained)):
                return
            scores = [
                test.loglik(own.coefficients) / test.observations.total
                for own, test in zip(trained, tests, strict=True)
            ]
            yield whole, pressure, np.nan_to_num(scores, nan=-np.inf)

    def curvature(self, descent: Descent, strength: float) -> tuple[float, Integers, Array]:
        """The edf; the coordinates that are in, and the information plus the penalty's curvature among them."""
        information = descent.refresh() if descent.information is None else descent.information
        model = self.net.quadratic(information, descent.point, strength * self.problem.n)
        kept, _, bend = model.bend(descent.point)
        total = model.curvature[np.ix_(kept, kept)] + bend
        return float(np.trace(np.linalg.solve(total, information[np.ix_(kept, kept)]))), kept, total

    def maximum(self, descent: Descent, strength: float) -> tuple[float, Maximum]:
        """With its edf."""
        (edf, kept, total), problem, point = self.curvature(descent, strength), self.problem, descent.coefficients
        units = np.repeat(
            np.nan_to_num(fitted_units(problem.likelihood, point), nan=1), [own.width for own in problem.plans]
        )
        optima = Optima(point[None], np.zeros(1), total[None], np.array([Stop.CONVERGED]), np.zeros(1, dtype=int))
        top, back = classify(optima, 0, units[kept]), self.net.standard.to_whitened[:, kept]
        return edf, replace(top, covariance_factor=back @ top.covariance_factor, runaway=back @ top.runaway)


def _chosen(path: Path, folds: int, progress: Progress) -> tuple[Descent, float, list[PathPoint], list[Array]]:
    """The fit at the best pressure and its strength; the path, and the coordinates along it."""
    lines, points, best = list[PathPoint](), list[Array](), 0
    for whole, pressure, scores in path.validated(folds):
        strength = pressure * path.steepness(whole.coefficients)
        error = scores.std(ddof=1) / np.sqrt(len(scores))
        lines.append(
            PathPoint(strength=strength, edf=path.curvature(whole, strength)[0], log_score=scores.mean(), se=error)
        )
        points.append(whole.point)
        best = int(np.argmax(np.array([own.log_score for own in lines])))
        progress(len(lines) / len(path.pressures))
        if len(lines) > best + _PATIENCE and lines[-1].edf > lines[best].edf + 1:
            break
    own = Descent(path.problem.likelihood, path.net, points[best]) if points else None
    if own is None or not path.press(own, path.pressures[best], _FINE * path.problem.n):
        raise Refusal("no_convergence", "The penalised fit did not converge on its folds. Try a simpler family.")
    return own, path.pressures[best] * path.steepness(own.coefficients), lines, points


def shrunk_fit(problem: Problem, progress: Progress) -> Estimate:
    path, penalty = Path(problem), problem.spec.penalty
    assert penalty is not None
    net, lines, traces = path.net, list[PathPoint](), {}
    if penalty.strength is None:
        descent, strength, lines, points = _chosen(path, penalty.folds, progress)
        slopes = np.array(points)[:, net.standard.places].T
        for k in np.sort(np.argsort(-np.abs(slopes).sum(axis=1))[:_MOST_TRACED]):
            traces[problem.labels[net.standard.places[k]][1]] = slopes[k].tolist()
    else:
        descent, strength = path.at_strength(penalty.strength), penalty.strength
    descent = descent if problem.family.one_peak else path.at_best_shapes(descent, strength)
    information = descent.refresh(are_shapes_apart=problem.likelihood.width > problem.n / 2)
    (edf, top), point = path.maximum(descent, strength), descent.coefficients
    norms, places = net.norms(descent.point)[net.groups], net.standard.places
    # The quadratic that has the penalty's slope here (Fan and Li 2001).
    rates = strength * problem.n * (1 - net.share + net.share * net.sizes[net.groups] / np.maximum(norms, 1e-300))
    precisions = np.zeros(len(point))
    variances = np.sum((net.standard.forms @ problem.whitened(np.eye(len(point))[:, places])) ** 2, axis=0)
    precisions[places] = np.minimum(rates, _STIFF * information.diagonal().max())[places] * variances
    problem = replace(problem.penalised(precisions), edf=edf)
    if net.share:
        factor, intervals = top.covariance_factor, _no_intervals(problem, point, top.covariance_factor)
    else:
        factor, intervals = penalised_intervals(problem, top, Overlap.of(problem, point), top.runaway[:, :0])
    return Estimate(
        point,
        factor,
        intervals,
        len(lines),
        runaway=top.runaway,
        extras=Extras(
            penalty=UsedPenalty(type=penalty.type, strength=strength, mix=net.share, path=lines, slopes=traces)
        ),
        problem=problem,
        precisions=precisions,
        is_dropped=(norms == 0) & (net.is_penalised > 0),
    )


def _no_intervals(problem: Problem, point: Array, factor: Array) -> Intervals:
    """But a new response has one, with the spread that the fit's own rows hide."""
    count, dispersion = events(problem.likelihood.observations), dispersion_of(problem, point)
    df = max(count - problem.n_parameters, 1)
    root = problem.transform @ factor
    return Intervals(
        _NO_INTERVALS,
        NoIntervals(problem.transform @ point, root, root[:, :0]),
        root,
        residual_student=Student(df=df, inflation=np.sqrt(count / df)),
        held_shape=dispersion.log_shape if dispersion.matters else None,
    )
