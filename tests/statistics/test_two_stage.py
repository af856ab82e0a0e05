"""The two-stage estimator's bootstrap, damping and refusals, against the paper's steps in plain NumPy."""

import numpy as np
import pytest
from scipy import special

from benchmarks.local import problem_of
from models.core.records import Refusal
from models.estimators import two_stage as procedure
from models.estimators.two_stage import two_stage_point
from tests.statistics.entry_points import estimates, fit_of, note, rows_of
from tests.statistics.oracles import design, least_squares


def options_of(shape=2.61, rate=0.5, formula="y ~ x", **estimator):
    estimator |= {"method": "two_stage", "prior": {"shape": shape, "rate": rate}}
    return {"formula": formula, "family": "inverse_exponential", "estimator": estimator}


def point_of(columns, **options):
    problem = problem_of(columns, **options_of(**options))
    return problem.transform @ two_stage_point(problem)


@pytest.mark.parametrize(("good", "refused"), [(999, False), (250, False), (249, True)])
def test_the_covariance_is_that_of_the_resamples_that_could_be_fitted_if_a_quarter_could(
    monkeypatch, columns, good, refused
):
    columns, weights = rows_of(columns, slice(20)), np.random.default_rng(0).poisson(2, (999, 20)) * 1.0
    weights[good:] = np.eye(20)[0]
    monkeypatch.setattr(procedure, "resampled_weights", lambda problem, rng, count: weights[:count])
    if refused:
        with pytest.raises(Refusal, match="750 of the 999 bootstrap replicates"):
            fit_of(columns, **options_of())
        return
    result, targets = fit_of(columns, **options_of()).result, np.log(3.61 / (0.5 + np.log(2) / columns["y"]))
    lines = [least_squares(design(columns["x"]) * root[:, None], targets * root)[0] for root in weights[:good] ** 0.5]
    assert result.covariance == pytest.approx(np.cov(np.transpose(lines)))
    assert good == 999 or note(result.notes, "replicates_failed").count == 749


def reweighted(x, y, point, offset=0):
    errors = y - np.exp(x @ point + offset)
    root = np.maximum(1 - (errors / (4.685 * 1.4826 * np.median(np.abs(errors)))) ** 2, 0)
    return least_squares(x * root[:, None], (np.log(3.61 / (0.05 + np.log(2) / y)) - offset) * root)[0]


def test_damping_settles_the_samples_on_which_the_published_iteration_cycles():
    cycled = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x = design(rng.normal(size=15))
        y = np.exp(x @ [0, 1.5]) / rng.exponential(size=15)
        found = point_of({"x": x[:, 1], "y": y}, rate=0.05, weight_function="biweight")
        assert reweighted(x, y, found) == pytest.approx(found, abs=1e-7)
        plain = found + 1e-3
        for _ in range(60):
            plain = reweighted(x, y, plain)
        cycled += np.abs(plain - found).max() > 1e-3
    assert cycled > 0


def test_the_errors_that_set_the_weights_allow_for_an_offset(columns):
    found = point_of(columns, formula="y ~ x + offset(u / 20)", rate=0.05, weight_function="biweight")
    assert reweighted(design(columns["x"]), columns["y"], found, columns["u"] / 20) == pytest.approx(found, abs=1e-7)


def test_weights_that_do_not_settle_are_refused_by_name(monkeypatch, columns):
    monkeypatch.setattr(procedure, "_MOST_STEPS", 2)
    with pytest.raises(Refusal, match="The hampel weights did not settle"):
        point_of(columns, weight_function="hampel")


def test_a_given_prior_must_let_an_estimate_reach_the_median_response():
    columns = {"y": np.array([1.0, 2, 5, 9, 30])}
    assert np.exp(point_of(columns, formula="y ~ 1", shape=2.5, rate=0.69)) < 5
    with pytest.raises(Refusal, match=r"= 4\.93, and the median response is 5\."):
        point_of(columns, formula="y ~ 1", shape=2.5, rate=0.71)


def test_the_linex_constant_must_be_below_the_shape_plus_one(columns):
    found = point_of(columns, formula="y ~ 1", shape=2.5, loss="linex", linex_a=3.4)
    constant = (special.gammaln(3.5) - special.gammaln(0.1)) / 3.4
    assert found == pytest.approx([constant - np.log(0.5 + np.log(2) / columns["y"]).mean()])
    with pytest.raises(Refusal, match=r"plus 1, which is 3\.5\."):
        point_of(columns, shape=2.5, loss="linex", linex_a=3.5)


def test_an_empirical_shape_under_a_given_rate_has_its_closed_form(columns):
    own, logs = fit_of(columns, **options_of("empirical", 0.3, "y ~ 1")), np.log1p(np.log(2) / columns["y"] / 0.3)
    assert [own.result.prior.shape, own.result.prior.rate] == pytest.approx([1 / logs.mean(), 0.3])
    assert estimates(own) == pytest.approx([np.log((1 / logs.mean() + 1) / 0.3) - logs.mean()])
