"""A posterior's density, modes and choice of sampler, against SciPy and quadrature."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from benchmarks.local import problem_of
from models.core.records import Refusal
from models.estimators import markov, posterior
from models.estimators.posterior import Posterior, _highest_distinct
from models.estimators.priors import weak_prior
from tests.statistics.derivatives import differences
from tests.statistics.entry_points import estimates, fit_of, predicted
from tests.statistics.oracles import design, least_squares

CENTRE, PRECISION = np.array([0.5, 0.2]), np.array([[0.3, 0.1], [0.1, 0.4]])
LAWS = {"weibull": stats.weibull_min, "lomax": stats.lomax}
MEAN = {"formula": "y ~ 1", "family": "exponential"}


def posterior_of(y, family, tilt=None, precision=PRECISION):
    problem = problem_of({"y": y}, formula="y ~ 1", family=family)
    return Posterior(problem.likelihood, problem.intercepts, CENTRE, precision, tilt)


def log_kernel(y, family, points, precision=PRECISION):
    """Of log y, at [..., log scale and log shape]."""
    rows = LAWS[family].logpdf(y, np.exp(points[..., 1:]), scale=np.exp(points[..., :1])) + np.log(y)
    return rows.sum(axis=-1) - np.vecdot((points - CENTRE) @ precision, points - CENTRE) / 2


@pytest.mark.parametrize("family", LAWS)
@pytest.mark.parametrize("tilt", [None, np.array([0.7, -1.3])])
def test_the_density_is_likelihood_times_prior_in_the_samplers_own_coefficients(columns, family, tilt):
    own, points = posterior_of(columns["y"], family, tilt), np.random.default_rng(0).normal(0.5, 0.3, (5, 2))
    plain, stretch = own.plain(points)[0], np.linalg.det(differences(lambda at: own.plain(at)[0], points))

    def expected(at):
        return log_kernel(columns["y"], family, at) + (0 if tilt is None else at @ tilt)

    assert own.log_density(points) == pytest.approx(expected(plain) + np.log(stretch))
    assert own.slopes(points)[0] == pytest.approx(own.log_density(points))
    assert own.slopes(points)[1] == pytest.approx(differences(own.log_density, points), rel=1e-5)
    value, gradient, _ = own(plain, np.arange(5))
    assert value == pytest.approx(expected(plain))
    assert gradient == pytest.approx(differences(expected, plain), rel=1e-5)


@pytest.mark.parametrize("rows", [40, 2500])
def test_climbs_that_meet_are_one_mode_and_it_is_that_of_all_the_rows(rows):
    y = stats.lomax.rvs(2, size=rows, random_state=0)
    own, best = posterior_of(y, "lomax"), optimize.minimize(lambda at: -log_kernel(y, "lomax", at), CENTRE)
    assert own.plain(own.modes.coefficients)[0] == pytest.approx(best.x[None], abs=1e-4)
    assert own.modes.value == pytest.approx([-best.fun])


def test_the_highest_few_distinct_heights_are_kept_in_order():
    assert _highest_distinct(np.array([-3, 2.0001, 2, -np.inf, 5, 1.99, -7]), 3).tolist() == [4, 1, 5, 0]


@pytest.mark.parametrize("method", ["importance", "mcmc"])
def test_either_sampler_gives_the_mean_and_the_integral_of_a_skewed_posterior(monkeypatch, method):
    if method == "mcmc":
        monkeypatch.setattr(posterior, "_MOST_DRAWS", 0)
    y, precision, reported = stats.lomax.rvs(2, size=15, random_state=0), PRECISION / 10, []
    grid = np.stack(np.meshgrid(*[np.arange(-12, 24, 0.2)] * 2), axis=-1).reshape(-1, 2)
    heights = log_kernel(y, "lomax", grid, precision)
    found = posterior_of(y, "lomax", precision=precision).draws(np.random.default_rng(0), reported.append)
    assert found.weights @ found.points == pytest.approx(special.softmax(heights) @ grid, abs=0.1)
    assert found.log_evidence == pytest.approx(special.logsumexp(heights) + np.log(0.04), abs=0.03)
    assert (found.sampler.method, found.sampler.draws) == (method, pytest.approx(len(found.points), rel=0.02))
    assert 5000 <= found.sampler.effective_sample_size <= found.sampler.draws < 20_000
    assert all(0 <= share <= 1 for share in reported)


def test_a_nearly_normal_posterior_needs_no_adapting_and_hardly_a_spare_draw(columns):
    reported = []
    sampler = posterior_of(columns["y"], "weibull").draws(np.random.default_rng(0), reported.append).sampler
    assert 5000 <= sampler.effective_sample_size <= sampler.draws < 5500
    assert reported == []


def test_chains_that_stop_short_are_refused_with_their_diagnostics(monkeypatch, columns):
    monkeypatch.setattr(posterior, "_MOST_DRAWS", 0)
    monkeypatch.setattr(markov, "_MOST_RUNS", 0)
    with pytest.raises(Refusal, match=r"size is \d{3,4} of 5000 and R-hat is [01]\.\d{3}\."):
        fit_of({"y": columns["y"][:10]}, **MEAN, estimator={"method": "bayes"})


@pytest.mark.parametrize("a", [-6, 0.5, 25])
def test_a_linex_estimate_has_its_closed_form_however_far_out_in_the_tail(columns, a):
    """The rate's posterior is gamma(n, Σ y), and exp(-a θ) is its power a."""
    y, estimator = columns["y"][:12], {"method": "bayes", "prior": "flat", "loss": "linex", "linex_a": a}
    expected = np.log(y.sum()) - (special.gammaln(12 + a) - special.gammaln(12)) / a
    assert estimates(fit_of({"y": y}, **MEAN, estimator=estimator)) == pytest.approx([expected], abs=0.012)


def test_a_linex_estimate_that_does_not_exist_is_refused(columns):
    estimator = {"method": "bayes", "prior": "flat", "loss": "linex", "linex_a": -13}
    with pytest.raises(Refusal, match="coefficient 1 does not exist for a = -13"):
        fit_of({"y": columns["y"][:12]}, **MEAN, estimator=estimator)


def test_a_flat_prior_needs_two_events_more_than_coefficients(columns):
    def fit_with(events):
        rows = {"y": columns["y"][:20], "event": (np.arange(20) < events) * 1.0}
        censoring = {"type": "right", "event": "event"}
        return fit_of(rows, **MEAN, censoring=censoring, estimator={"method": "bayes", "prior": "flat"})

    assert estimates(fit_with(3)) == pytest.approx([np.log(columns["y"][:20].sum()) - special.digamma(3)], abs=0.03)
    with pytest.raises(Refusal, match="too few of them are events"):
        fit_with(2)


def test_the_weak_prior_is_the_same_model_whatever_the_unit_of_y_and_the_offset_of_a_shape(columns):
    def centre(unit, shift):
        rows = columns | {"y": unit * columns["y"], "shift": np.full(120, float(shift))}
        options = {"family": "inverse_gaussian", "shape_formulas": {"shape": "~ u + offset(shift)"}}
        problem = problem_of(rows, formula="y ~ 0 + g + x", **options)
        return problem.transform @ weak_prior(problem).centre

    level = np.log(columns["y"]).mean()
    assert centre(1, 0) == pytest.approx([level, level, level, 0, level, 0], abs=1e-9)
    assert centre(np.exp(3), 2) - centre(1, 0) == pytest.approx([3, 3, 3, 0, 1, 0], abs=1e-9)


def test_the_weak_prior_widens_with_log_y_and_holds_later_shapes_more_tightly(columns):
    y, x, u = columns["y"] ** 5, columns["x"], columns["u"]
    problem = problem_of(columns | {"y": y}, formula="y ~ x", family="burr", shape_formulas={"tail": "~ u"})
    prior, spread = weak_prior(problem), np.sqrt(least_squares(design(x), np.log(y))[1] / 120)
    lines = np.diag([1, x.std(), 1, 1, u.std()])
    lines[0, 1], lines[3, 4] = x.mean(), u.mean()
    lines = lines @ problem.transform
    covariance = np.linalg.inv(prior.precision)
    assert lines @ covariance @ lines.T == pytest.approx(np.diag([10 * spread, 5 * spread, 5, 2.5, 2.5]) ** 2, abs=1e-8)
    assert prior.log_constant == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(np.zeros(5)))
    assert prior.slopes.tolist() == [1]


def test_a_curved_posterior_is_reached_by_adapting_and_splitting_the_proposal():
    y, reported = stats.lomax.rvs(6, size=25, random_state=1), []
    own = posterior_of(y, "lomax", precision=PRECISION / 100)
    proposal, sample = own._importance_sample(np.random.default_rng(0), reported.append)
    grid = np.stack(np.meshgrid(*[np.arange(-10, 70, 0.25)] * 2), axis=-1).reshape(-1, 2)
    exact = special.logsumexp(log_kernel(y, "lomax", grid[np.abs(grid @ [1, -1]) < 8], PRECISION / 100)) + np.log(
        1 / 16
    )
    assert sample.log_evidence == pytest.approx(exact, abs=0.03)
    assert (len(proposal.shares) > len(own.modes.value), sample.pareto_k < 0.7) == (True, True)
    assert 5000 <= sample.effective_size < len(sample.points) < 20_000
    assert 0 <= reported[0] < reported[-1] < 0.3


def test_a_posterior_mean_has_the_interval_of_the_closed_form_at_each_draw():
    rng = np.random.default_rng(5)
    model = fit_of({"x": rng.normal(size=40), "y": rng.weibull(1.3, 40)}, estimator={"method": "bayes"}).model
    x, (intercept, slope, log_shape) = np.linspace(-1, 1, 300), model.posterior.T[..., None]
    means = np.exp(intercept + slope * x) * special.gamma(1 + np.exp(-log_shape))
    expected = np.quantile(means, [(1 - 0.95) / 2, 0.975], axis=0, method="inverted_cdf")
    assert predicted(model, {"x": x}, {"kind": "mean"}).values[0, 1:] == pytest.approx(expected, rel=1e-8)
