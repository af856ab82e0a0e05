"""Ridge, lasso and elastic net, against glmnet (tests/data/shrunk.R) and the conditions of their maxima."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from benchmarks.local import RIGHT, problem_of
from models.core.records import Refusal
from models.inference.resampling import held_out_weights
from models.numerics.lasso import Lasso
from models.prediction.ratios import ratios
from tests.statistics.entry_points import column, compared, estimates, fit_of, note, predicted, rows_of
from tests.statistics.test_smooths import DEFAULT, D, R

COUNTS = {"formula": "k ~ x + z + arm + t + C(h)", "family": "poisson"}


@pytest.mark.parametrize("kind", ["lasso", "elastic_net", "ridge"])
def test_a_given_strength_has_glmnets_coefficients_and_its_exact_zeros(kind):
    own = fit_of(D, **COUNTS, penalty={"type": kind, "strength": 0.2})
    assert_allclose(estimates(own), R[kind], atol=2e-6)
    assert list(estimates(own) == 0) == list(np.equal(R[kind], 0))
    if kind == "lasso":
        assert own.result.edf == pytest.approx(np.count_nonzero(R[kind]))


def test_with_a_shape_and_censoring_the_slopes_of_the_likelihood_meet_the_penalty():
    columns, options = (
        D | {"event": 1.0 * (D["t"] < 8)},
        {"formula": "y ~ x + z + arm", "family": "weibull", "censoring": RIGHT},
    )
    own, problem = (
        fit_of(columns, **options, penalty={"type": "lasso", "strength": 0.1}),
        problem_of(columns, **options),
    )
    slopes = (
        np.linalg.solve(problem.transform.T, problem.likelihood.slopes(problem.whitened(estimates(own))[None])[1][0])
        / 180
    )
    pulls, signs = slopes[1:4] / [D[name].std() for name in ("x", "z", "arm")] / 0.1, np.sign(estimates(own)[1:4])
    assert_allclose([*slopes[[0, 4]], *(pulls - signs)[signs != 0]], 0, atol=1e-5)
    assert 0 < np.abs(pulls[signs == 0]).max() < 1


@pytest.mark.parametrize("seed", range(20))
def test_the_solver_meets_the_conditions_of_a_grouped_lasso_with_more_columns_than_rows(seed):
    rng = np.random.default_rng(seed)
    design, groups = (
        rng.normal(size=(15, 40)) + rng.normal(size=(15, 1)),
        np.unique(rng.integers(25, size=40), return_inverse=True)[1],
    )
    weights = rng.uniform(0.2, 4) * (np.arange(groups.max() + 1) > 0) * np.sqrt(np.bincount(groups))
    problem = Lasso(design.T @ design, design.T @ rng.normal(size=15), groups, weights)
    with np.errstate(all="ignore"):
        x = problem.least(np.zeros(40), 1e-13)
    pulls, norms = problem.target - problem.curvature @ x, problem.norms(x)
    assert_allclose(pulls[x != 0], weights[groups][x != 0] * x[x != 0] / norms[groups][x != 0], atol=1e-5)
    assert (problem.norms(pulls)[norms == 0] <= weights[norms == 0] + 1e-6).all()


def test_a_grouped_factor_stays_or_goes_whole_whatever_its_reference():
    for strength, is_kept in ((0.1, True), (0.6, False)):
        penalty = {"type": "lasso", "strength": strength, "grouped": True}
        one, other = (
            fit_of(D, formula=f"k ~ x + C(h, {first})", family="poisson", penalty=penalty) for first in (1, 5)
        )
        assert set(estimates(one)[2:] != 0) == {is_kept}
        assert one.result.loglik == pytest.approx(other.result.loglik, abs=1e-5)


def test_the_paths_scores_are_those_of_refits_without_each_fold():
    own = fit_of(D, **COUNTS, penalty={"type": "lasso", "folds": 3})
    best, scores = max(own.result.penalty.path, key=lambda point: point.log_score), []
    for held in held_out_weights(problem_of(D, **COUNTS), 3):
        trained = fit_of(
            rows_of(D, np.flatnonzero(held == 0)), **COUNTS, penalty={"type": "lasso", "strength": best.strength}
        )
        scores.append(
            stats.poisson.logpmf(D["k"], predicted(trained.model, D, {"kind": "mean"}).values[0, 0]) @ held / held.sum()
        )
    assert (own.result.penalty.strength, best.log_score) == (best.strength, pytest.approx(np.mean(scores), abs=3e-3))
    assert own.result.penalty.path[0].edf == pytest.approx(1)


def test_three_times_as_many_columns_as_rows_give_the_true_terms_and_honest_new_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(240, 2080))
    columns = {f"x{k}": own for k, own in enumerate(x)} | {
        "y": np.exp(0.5 * x[:4].sum(axis=0) + 0.3 * rng.normal(size=2080))
    }
    options = {"formula": "y ~ .", "family": "lognormal"} | DEFAULT
    own = fit_of(rows_of(columns, np.arange(80)), penalty={"type": "lasso"}, **options)
    assert estimates(own)[1:5].min() > 0.3 > 2 * np.abs(estimates(own)[5:-1]).max()
    _, lower, upper = predicted(own.model, columns, {"kind": "interval"}).values[0]
    assert 0.91 < np.mean(((lower < columns["y"]) & (columns["y"] < upper))[80:]) < 0.99
    with pytest.raises(Refusal, match="Raise it"):
        fit_of(rows_of(columns, np.arange(80)), penalty={"type": "lasso", "strength": 1e-3}, **options)


def test_a_lasso_has_no_intervals_and_says_so_and_a_ridge_has_its_posteriors():
    own = fit_of(D, **COUNTS, penalty={"type": "lasso", "strength": 0.2}, **DEFAULT)
    assert np.isnan([column(own.result.coefficients, name) for name in ("se", "p_value", "lower", "upper")]).all()
    assert (
        "A lasso gives the mean no interval"
        in note(predicted(own.model, D, {"kind": "mean"}).notes, "no_interval").message
    )
    readings = [each.reading for each in ratios(own.model, own.result.coefficients, None)]
    assert (readings[0].endswith("higher, once shrunk."), readings[5]) == (
        True,
        "Where h is 3, against 1, the penalty has left no effect.",
    )
    ridge = fit_of(D, formula="k ~ x + z", family="poisson", penalty={"type": "ridge", "strength": 2})
    design = np.array([np.ones(180), D["x"], D["z"]])
    information = design * np.exp(estimates(ridge) @ design) @ design.T
    covariance = np.linalg.inv(information + 2 * 180 * np.diag(design.var(axis=1)))
    assert_allclose(ridge.result.covariance, covariance, rtol=1e-4)
    assert ridge.result.edf == pytest.approx(np.trace(covariance @ information))


def test_a_comparison_refits_the_lasso_in_each_fold():
    rng = np.random.default_rng(1)
    columns = {f"x{k}": rng.normal(size=60) for k in range(50)} | {"y": rng.exponential(size=60)}
    candidates = [{"formula": "~ 1"}, {"penalty": {"type": "lasso", "strength": 0.05}}]
    ranking = compared(columns, formula="y ~ .", family="exponential", candidates=candidates, folds=5).ranking
    assert (ranking[0].penalty, ranking[1].loglik > ranking[0].loglik + 10) == (None, True)


def test_a_shape_at_its_limit_is_a_boundary_under_a_penalty_too():
    even = D | {"k": np.round(np.exp(2 + 0.3 * D["x"]))}
    for kind in ("lasso", "ridge"):
        own = fit_of(even, formula="k ~ x + z", family="negative_binomial", penalty={"type": kind, "strength": 0.01})
        assert (own.result.outcome, "shape" in note(own.result.notes, "boundary").message) == ("boundary", True)


def test_a_ridge_stores_the_precisions_of_its_standardised_slopes():
    model = fit_of(D, formula="k ~ x + t", family="poisson", penalty={"type": "ridge", "strength": 0.2}).model
    assert model.precisions == pytest.approx(0.2 * len(D["k"]) * np.array([0, np.var(D["x"]), np.var(D["t"])]))
