"""Counts of failures, competing causes, draws, inspections and the curves of lifetimes, against closed forms and R."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from benchmarks.local import RIGHT, analyse
from models.core.records import Refusal
from models.core.table import Table
from models.diagnostics.drawing import Simulator
from models.diagnostics.life_curves import default_grouping, grouped, paper
from models.inference.draws import drawn_columns
from models.prediction.competing import Cause, Risk, check_causes, competing_risks
from models.prediction.quantities import IntervalOptions
from models.prediction.totals import TotalSpec, total
from tests.statistics.entry_points import FREQUENCY, estimates, fit_of, fitted_of, predicted
from tests.statistics.test_lifetimes import DEFAULT, INTERVAL, NEW, D, R

CONSTANT = {"formula": "y ~ 1", "family": "exponential"}
TIME = D["y"].sum()


def of_cause(value, **options):
    return fit_of(D, censoring={"type": "right", "event": "cause", "event_value": value}, **options).model


def risks(models, *asked, rows=NEW):
    causes = {name: Cause(model, Table.of(rows)) for name, model in zip("ab", models, strict=True)}
    return competing_risks(causes, [Risk(**own) for own in asked], IntervalOptions()).values


def test_with_a_known_law_a_count_has_the_quantiles_of_its_exact_distribution():
    model = fit_of(D | {"count": np.full(240, 1e6)}, censoring=RIGHT, weights=FREQUENCY).model
    rng = np.random.default_rng(0)
    rows = {"x": rng.normal(0, 3, 300), "age": rng.uniform(0, 9, 300), "units": 1.0 * rng.integers(1, 4, 300)}
    found = total(
        model, Table.of(rows), TotalSpec(kind="count", at=3, given={"column": "age"}, remaining=True, weights="units")
    )
    intercept, slope, shape = model.estimate
    law = stats.weibull_min(np.exp(shape), scale=np.exp(intercept + slope * rows["x"]))
    exact = stats.poisson_binom(np.repeat(1 - law.sf(rows["age"] + 3) / law.sf(rows["age"]), rows["units"].astype(int)))
    assert [found.estimate, found.lower, found.upper] == pytest.approx(
        [exact.mean(), *exact.cdf(np.arange(900)).searchsorted([0.025, 0.975])]
    )


def test_with_few_failures_a_count_is_near_the_negative_binomial_of_its_rates_error():
    rows = {"y": np.full(500, 10.0), "event": 1.0 * (np.arange(500) < 6)}
    own = fitted_of(rows, censoring=RIGHT, **CONSTANT | DEFAULT)
    spec = TotalSpec(kind="count", at=0.01, weights="units")
    found = total(own.model, Table.of({"units": np.full(1, 5e6)}), spec, lambda: own.neighbourhood)
    # r* gives the rate a gamma law whose shape is the number of events and a half.
    assert [found.lower, found.upper] == pytest.approx(stats.nbinom(6.5, 1 / 11).ppf([0.025, 0.975]), abs=1)


def test_a_count_needs_its_period_and_a_cured_share_has_no_sum():
    with pytest.raises(ValueError, match="needs `at`"):
        TotalSpec(kind="count")
    with pytest.raises(Refusal, match="never fails"):
        total(fit_of(D, censoring=RIGHT, cure="~ 1").model, Table.of(NEW), TotalSpec())


def test_two_constant_hazards_compete_as_their_closed_form_says_with_the_delta_methods_interval():
    events = np.array([(D["cause"] == k).sum() for k in (1, 2)])
    found = risks(
        [of_cause(k, **CONSTANT) for k in (1, 2)],
        {"kind": "incidence", "cause": "b", "at": 4},
        {"kind": "survival", "at": 4},
    )

    def working(log_rates):
        rates = np.exp(log_rates)
        return np.log([-np.log1p(rates[1] / rates.sum() * np.expm1(-4 * rates.sum())), 4 * rates.sum()])

    middle = working(point := np.log(events / TIME))
    errors = np.linalg.norm(
        [(working(point + step) - middle) * 1e7 for step in np.diag(1e-7 / np.sqrt(events))], axis=0
    )
    hazards = np.exp(middle + np.array([[0], [-1.959964], [1.959964]]) * errors).T
    assert_allclose(found[..., 0], [-np.expm1(-hazards[0]), np.exp(-hazards[1][[0, 2, 1]])], rtol=1e-6)


@pytest.mark.parametrize("given", [None, 1.5])
def test_the_incidences_of_unlike_models_are_their_integrals_and_add_up_with_survival(given):
    models = of_cause(1, cure="~ arm", **DEFAULT), of_cause(2, family="lognormal", form="odds", **DEFAULT)
    period = {"at": 40, "given": given}
    rows = {"arm": np.array([1.0, 0, 1]), "x": np.array([0.5, 1, np.nan])}
    found = risks(
        models,
        *({"kind": "incidence", "cause": name} | period for name in "ab"),
        {"kind": "survival"} | period,
        rows=rows,
    )

    def rate(at):
        first, second = (
            predicted(own, NEW, {"kind": kind, "at": at, "given": given}).values[0, 0, 0]
            for own, kind in zip(models, ("pdf", "survival"), strict=True)
        )
        return first * second

    assert found[0, 0, 0] == pytest.approx(integrate.quad(rate, given or 0, 40, epsabs=1e-8)[0], rel=1e-6)
    assert_allclose(found[:, 0].sum(axis=0), [1, 1, np.nan], rtol=1e-7)
    assert ((found[:, 1] < found[:, 0]) & (found[:, 0] < found[:, 2]))[:, :2].all()


def test_causes_that_share_events_are_refused_on_one_dataset_alone():
    models = {"a": of_cause([1, 2]), "b": of_cause(2)}
    check_causes(models, {"a": "one", "b": "other"})
    with pytest.raises(Refusal, match="count the same rows"):
        check_causes(models, {"a": "one", "b": "one"})


def test_draws_have_the_estimates_and_their_covariance_and_a_boundary_has_none():
    own = fit_of(D, censoring=RIGHT)
    columns, notes = drawn_columns(own.model, 100_000, 1)
    assert (list(columns), notes) == (["scale: Intercept", "scale: x", "shape: Intercept"], [])
    assert_allclose(np.mean(list(columns.values()), axis=1), estimates(own))
    assert_allclose(np.cov(list(columns.values())), own.result.covariance, atol=2e-4)
    with pytest.raises(Refusal, match="boundary"):
        drawn_columns(fit_of(D, censoring=RIGHT, family="gompertz").model, 10, 0)


def inspected(y, schedule, last):
    ends = np.concatenate([[0], schedule, [np.inf]])
    cells = schedule.searchsorted(y)
    return {"y": np.where(y > last, last, ends[cells]), "upper": np.where(y > last, np.inf, ends[cells + 1])}


def test_rows_on_a_schedule_are_simulated_on_it_and_leave_as_often():
    rng, schedule = np.random.default_rng(0), np.array([0.3, 0.5, 1, 2])
    rows = inspected(rng.weibull(1.5, 4000), schedule, rng.choice(schedule, 4000, p=[0.1, 0.2, 0.2, 0.5]))
    rows["upper"] = np.where(np.isinf(rows["upper"]), np.nan, rows["upper"])
    own = fitted_of(rows, formula="y ~ 1", censoring=INTERVAL)

    def shares(observations):
        kinds, counts = np.unique(np.exp(observations.ends).reshape(2, -1).round(9), axis=1, return_counts=True)
        return np.vstack([kinds, counts / counts.sum()])

    assert_allclose(shares(Simulator(own).draw(rng, 20)), shares(own.likelihood.observations), atol=0.012)


def test_units_inspected_once_keep_their_inspections_and_unknown_schedules_are_refused():
    rng = np.random.default_rng(0)
    times, y = rng.uniform(0.2, 2, 300), rng.weibull(1.5, 300)
    own = fitted_of(
        {"y": np.where(y > times, times, 0), "upper": np.where(y > times, np.nan, times)},
        formula="y ~ 1",
        censoring=INTERVAL,
    )
    drawn, (scale, shape) = Simulator(own).draw(rng, 400), np.exp(own.model.estimate)
    assert_allclose(np.exp(drawn.typical), np.tile(times, (400, 1)))
    assert drawn.open_above.mean() == pytest.approx(stats.weibull_min(shape, 0, scale).sf(times).mean(), abs=0.004)
    with pytest.raises(Refusal, match="common schedule"):
        analyse(fitted_of({"y": y, "upper": y + times}, formula="y ~ 1", censoring=INTERVAL), kind="envelope")


def test_a_groups_curve_and_numbers_at_risk_are_survfits():
    own = fitted_of(D, formula="y ~ x + arm", censoring=RIGHT)
    group, times = grouped(own, (default_grouping(own), D["arm"]))[1], np.array([1.0, 3, 6])
    assert (group.name, group.at_risk(times).tolist()) == ("arm 1", R["kaplan_meier"]["at_risk"])
    assert_allclose(group.observed_survival(times), R["kaplan_meier"]["survival"])
    assert [each.name for each in grouped(own, ("k", np.arange(240.0) % 10))] == ["k up to 3", "k 3 to 6", "k over 6"]


def test_an_exponential_sample_has_its_textbook_positions_bounds_hazard_and_time_on_test():
    y = stats.expon(0, 5).ppf((np.arange(200) + 0.5) / 200)
    own = fitted_of({"y": y}, **CONSTANT)
    (group,), mean = grouped(own, None), y.mean()
    times, cdf = group.plotting_positions()
    assert_allclose(paper(own, cdf), np.log(times / 5), atol=1e-9)
    assert_allclose(
        group.bounds(y), -np.expm1(-y / mean * np.exp(np.array([[-1.959964], [1.959964]]) / np.sqrt(200))), rtol=1e-6
    )
    assert_allclose(np.array(group.hazards())[1:, :250], 0.2, rtol=0.01)
    (shares, areas), fitted = group.total_time_on_test()
    assert_allclose(
        [shares[1:], areas[1:]], [np.arange(1, 201) / 200, (np.cumsum(y) + y * np.arange(200)[::-1]) / y.sum()]
    )
    assert_allclose(*fitted, atol=1e-3)


def test_a_regressions_curve_goes_on_past_its_last_row_as_its_rows_do():
    own = fitted_of(D, formula="y ~ arm", family="exponential", censoring=RIGHT)
    group, times = grouped(own, ("arm", D["arm"]))[0], np.linspace(0, 40, 9)
    assert_allclose(group.survival(times), np.exp(-times / np.exp(own.model.estimate[0])))
