"""Covariate weights, least trimmed squares, and the start that they give the robust estimator."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.local import RIGHT, problem_of
from models.core.records import Refusal
from models.estimators.robust_start import _deviations, _trimmed_residuals, covariate_weights, robust_start
from tests.statistics.oracles import design, least_squares

LINE = np.array([1, 0.8])


def weights_of(formula, **covariates):
    y = 1 + np.arange(len(covariates["x"])) % 7.0
    return covariate_weights(problem_of({"y": y, **covariates}, formula=formula, family="lognormal"))


def line_with_noise(count, sigma=0.3, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count)
    return x, design(x) @ LINE + sigma * rng.normal(size=count)


def start_of(x, logs, event=None, **options):
    columns = {"x": x, "y": np.exp(logs), "event": event} if event is not None else {"x": x, "y": np.exp(logs)}
    problem = problem_of(columns, formula="y ~ x", family="lognormal", **options)
    return problem.transform @ robust_start(problem.likelihood, problem.intercepts, covariate_weights(problem))[0]


@pytest.mark.parametrize("count", [1000, 9000])
def test_the_robust_deviations_of_a_normal_column_are_its_z_scores(count):
    scores = stats.norm.ppf((np.arange(count) + 0.5) / count)[::-1]
    assert _deviations(7 + 3 * scores) == pytest.approx(np.abs(scores), rel=0.005, abs=0.005)


def test_a_column_that_is_mostly_one_value_is_measured_by_its_other_values_if_it_has_three():
    def sparse(*others):
        return np.r_[np.full(50, 5.0), others]

    assert _deviations(sparse(3, 9, 405))[-4:] == pytest.approx([0, 0.5, 1, 100])
    assert _deviations(sparse(3, 405)) == 0


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 0 + x"])
def test_a_weight_falls_as_the_squared_distance_beyond_25_deviations(formula):
    x = np.r_[stats.norm.ppf((np.arange(1996) + 0.5) / 1996), 24, -24, 50, -250]
    found = weights_of(formula, x=0.4 * x)
    assert (found[:-2] == 1).all()
    assert found[-2:] == pytest.approx([1 / 4, 1 / 100], rel=0.02)


def test_a_wild_row_off_the_line_of_two_covariates_has_the_weight_of_its_mahalanobis_distance():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    u = x + 0.1 * rng.normal(size=200)
    x[:2] = 40, -90
    rows = design(x, u)
    squares = np.vecdot(rows[:2] @ np.linalg.inv(rows[2:].T @ rows[2:] / 198), rows[:2])
    assert weights_of("y ~ x + u", x=x, u=u) == pytest.approx(np.r_[625 / squares, np.ones(198)])


@pytest.mark.parametrize("seed", range(4))
def test_trimmed_squares_is_least_squares_on_its_own_nearest_rows_and_ignores_a_cluster_of_leverage(seed):
    x, logs = line_with_noise(40, seed=seed)
    x[:10], logs[:10] = 4 + x[:10] / 10, logs[:10] / 10 - 3
    likelihood = problem_of({"x": x, "y": np.exp(logs)}, formula="y ~ x", family="lognormal").likelihood
    (found,) = _trimmed_residuals(likelihood, np.ones(40, dtype=bool))
    nearest = np.argsort(np.abs(found))[:28]
    assert nearest.min() >= 10
    assert found == pytest.approx(logs - design(x) @ least_squares(design(x[nearest]), logs[nearest])[0], abs=1e-7)


@pytest.mark.parametrize("sigma", [0.02, 3])
@pytest.mark.parametrize("shift", [0, 5.5, -5.5, 30])
def test_the_start_is_the_fit_to_the_rows_within_reach_of_it_and_a_cluster_of_errors_is_not(sigma, shift):
    x, logs = line_with_noise(200, sigma)
    if shift:
        logs[:30] = design(x[:30]) @ LINE + sigma * shift
    found = start_of(x, logs)
    kept = np.arange(200) >= (30 if shift else 0)
    for cut in (2, 2, 2.6):
        line, squares, _ = least_squares(design(x[kept]), logs[kept])
        kept = np.abs(logs - design(x) @ line) < cut * np.sqrt(squares / kept.sum())
    line, squares, _ = least_squares(design(x[kept]), logs[kept])
    assert found[:2] == pytest.approx(line, abs=0.04 * sigma)
    assert found[2] == pytest.approx(np.log(squares / kept.sum()) / 2, abs=0.05)


def test_the_start_keeps_rows_that_were_censored_early_and_sheds_a_wild_covariate():
    x, logs = line_with_noise(400)
    limit = np.random.default_rng(1).normal(2.2, 1, 400)
    logs, event = np.minimum(logs, limit), (logs < limit) * 1.0
    x[0] = 9999
    assert start_of(x, logs, event, censoring=RIGHT) == pytest.approx([*LINE, np.log(0.3)], abs=0.15)


def test_a_fit_that_is_exact_in_over_half_of_the_rows_is_refused():
    x, logs = line_with_noise(40)
    logs[:30] = design(x[:30]) @ LINE
    with pytest.raises(Refusal, match="Over half of the rows are fitted exactly"):
        start_of(x, logs)
