"""What a row could have shown, and how much the rows say, against closed forms."""

import numpy as np
import pytest
from scipy import integrate, stats

from benchmarks.local import RIGHT, formula, regression_data
from models.core.table import Categorical
from models.inference.information import (
    Matched,
    events,
    fitted_units,
    has_plenty_everywhere,
    level_forms,
    sparsities,
    weighted_sample,
)
from models.inference.skovgaard import ScoreCovariances, log_determinant, solved
from models.likelihood.episodes import joined
from models.likelihood.outcomes import possible_outcomes
from models.numerics.roots import bracketed_roots
from tests.statistics.entry_points import FREQUENCY, SAMPLING, fit_of, fitted_of

EXPONENTIAL = {"formula": "y ~ 1", "family": "exponential"}
INTERVAL = {"censoring": {"type": "interval", "upper": "to"}}
Y = np.array([0.4, 0.9, 1.3, 1.7, 2.2, 3, 3, 3])


def grouped(cuts):
    """The information on the log mean, from cells with these edges in units of the mean."""
    return np.sum(np.diff(np.nan_to_num(cuts * np.exp(-cuts))) ** 2 / -np.diff(np.exp(-cuts)))


def left_censored(limit):
    return grouped(np.array([0, limit])) + integrate.quad(lambda z: (z - 1) ** 2 * np.exp(-z), limit, np.inf)[0]


@pytest.mark.parametrize(
    ("columns", "options", "information"),
    [
        ({"y": Y}, {}, lambda mean: 1),
        ({"y": Y, "event": 1.0 * (Y < 3)}, {"censoring": RIGHT}, lambda mean: 1 - np.exp(-3 / mean)),
        ({"y": Y + 2, "entry": 0 * Y + 2}, {"truncation": {"lower": "entry"}}, lambda mean: 1),
        (
            {"y": Y + 2, "entry": 0 * Y + 2, "event": 1.0 * (Y < 3)},
            {"truncation": {"lower": "entry"}, "censoring": RIGHT},
            lambda mean: 1 - np.exp(-3 / mean),
        ),
        (
            {"y": Y / 3, "cap": 0 * Y + 3},
            {"truncation": {"upper": "cap"}},
            lambda mean: stats.truncexpon.var(3 / mean),
        ),
        (
            {"y": np.maximum(Y, 1), "event": 1.0 * (Y > 1)},
            {"censoring": {"type": "left", "event": "event"}},
            lambda mean: left_censored(1 / mean),
        ),
        (
            {"y": 2.0 * (Y > 2), "to": np.where(Y > 2, np.nan, 2)},
            INTERVAL,
            lambda mean: grouped(np.array([0, 2, np.inf]) / mean),
        ),
        (
            {"y": np.floor(Y), "to": np.where(Y < 3, np.floor(Y) + 1, np.nan)},
            INTERVAL,
            lambda mean: grouped(np.array([0, 1, 2, 3, np.inf]) / mean),
        ),
    ],
    ids=["exact", "right", "entry", "entry and right", "capped", "left", "inspected once", "inspected often"],
)
def test_the_expected_information_of_an_exponential_under_each_way_of_observing(columns, options, information):
    own = fitted_of(columns, **EXPONENTIAL, **options)
    rows, fits = own.likelihood, own.coefficients[None]
    found = ScoreCovariances(rows, fits).information[0, 0, 0] / own.problem.transform[0, 0] ** 2
    assert found == pytest.approx(8 * information(np.exp(own.model.estimate[0])), rel=2e-3)
    outcomes = possible_outcomes(rows.family, rows.observations, rows.predictors(fits))
    assert sum(chances.sum(axis=0) for _, chances in outcomes) == pytest.approx(1)


def test_skovgaards_covariances_of_an_exponential():
    """With r the fitted mean over another, the scores covary by n r, and with the gain in likelihood by n (r - 1)."""
    own = fitted_of({"y": Y}, **EXPONENTIAL)
    cross, gain = ScoreCovariances(own.likelihood, own.coefficients[None])(
        own.coefficients[None] - np.log(3), np.array([0])
    )
    assert (cross.item(), gain.item()) == pytest.approx((24, 16), rel=1e-5)


def test_a_singular_or_negative_member_of_a_batch_gives_nan_alone():
    matrices = np.array([np.diag(own) for own in ([2.0, 4], [1, 0], [1, -1])])
    assert solved(matrices, np.ones((3, 2))) == pytest.approx(
        np.array([[0.5, 0.25], [np.nan] * 2, [1, -1]]), nan_ok=True
    )
    assert log_determinant(matrices) == pytest.approx([np.log(8), np.nan, np.nan], nan_ok=True)


def test_episodes_are_joined_only_where_their_covariates_agree():
    columns = {
        "entry": np.array([0.0, 1, 2, 0, 1, 0, 1]),
        "y": np.array([1.0, 2, 3.5, 1, 4, 1, 2.5]),
        "event": np.array([0.0, 0, 1, 0, 1, 0, 1]),
        "x": np.array([0.0, 0, 0, 1, 1, 2, 3]),
    }
    own = fitted_of(columns, censoring=RIGHT, truncation={"lower": "entry"})
    whole = joined(own.likelihood)
    spans = sorted(
        zip(*(np.exp(end[0]).round(9) for end in (whole.observations.floor, whole.observations.lower)), strict=True)
    )
    assert spans == [(0, 1), (0, 3.5), (0, 4), (1, 2.5)]
    assert whole.values(own.coefficients[None]) == pytest.approx(own.likelihood.values(own.coefficients[None]))


def test_an_axis_is_as_sparse_as_its_rows_are_few():
    """Under a lognormal, a group's mean moves each of its m rows by 1 / √m of the spread."""
    codes = np.repeat([0, 1], [5, 45])
    columns = {"y": np.exp(3 * np.random.default_rng(0).normal(size=50)), "g": Categorical(codes, ("a", "b"))}
    own = fitted_of(columns, formula="y ~ 0 + g", family="lognormal")
    axes = own.problem.whitened(np.diag(np.linalg.norm(own.model.covariance_factor, axis=1)))
    assert sparsities(own.likelihood, own.coefficients, axes) == pytest.approx([1 / 5, 1 / 45, 1 / 100], rel=1e-4)
    assert fitted_units(own.likelihood, own.coefficients) == pytest.approx([np.exp(own.model.estimate[2]), 1])
    levels = [np.average(own.model.estimate[:2], weights=[5, 45]), own.model.estimate[2]]
    assert level_forms(own.likelihood) @ own.coefficients == pytest.approx(levels)


@pytest.mark.parametrize("rare", [140, 160])
@pytest.mark.parametrize("levels", [2, 40])
@pytest.mark.parametrize("options", [{}, {"weights": FREQUENCY}, {"weights": SAMPLING}, {"censoring": RIGHT}])
def test_there_is_plenty_everywhere_once_the_rarest_level_has_150_events(rare, levels, options):
    """A frequency of 2 doubles a row, an equal sampling weight does nothing, and every other row is censored."""
    rows = rare * (2 if "censoring" in options else 1) // (2 if options.get("weights") == FREQUENCY else 1)
    codes = np.repeat(np.arange(levels), [*[9000 // (levels - 1) + 200] * (levels - 1), rows])
    columns = {"y": 1.0 + np.arange(len(codes)) % 7, "g": Categorical(codes, tuple(map(str, range(levels))))}
    columns |= {"count": np.full(len(codes), 2.0), "event": 1.0 * (np.arange(len(codes)) % 2)}
    problem = fitted_of(columns, formula="y ~ g", family="exponential", **options).problem
    assert has_plenty_everywhere(problem) == (rare > 150)
    assert events(problem.likelihood.observations) == problem.n / (1 + ("censoring" in options))


@pytest.mark.parametrize(("n", "is_wald"), [(200, False), (500, True)])
def test_walds_intervals_stand_once_the_shapes_bias_is_negligible(n, is_wald):
    """With 5 coefficients, 7 times the error of log sigma, 1 / √(2 n), passes 0.3 at 272 rows."""
    columns = regression_data("lognormal", n, 0) | {f"x{k}": (np.arange(n) >> k) % 2 * 1.0 for k in range(3)}
    assert (
        fit_of(columns, formula=formula(3), family="lognormal", intervals="small_sample").model.profiled is None
    ) == is_wald


def test_a_weighted_sample_keeps_rare_events_and_is_matched_to_all_the_rows():
    own = fitted_of(regression_data("weibull", 20_000, 1, censored=0.995), formula="y ~ x0", censoring=RIGHT)
    whole, fit = own.likelihood, own.coefficients
    sample = weighted_sample(whole, fit)
    assert len(sample) < 2500
    assert sample.observations.exact.sum() == whole.observations.exact.sum()
    assert sample.observations.total == pytest.approx(20_000, rel=0.03)
    matched, points = Matched.of(sample, fit, whole(fit[None])), fit + np.r_[[np.zeros(3)], 2 * own.covariance_factor.T]
    found, exact = matched(points, np.zeros(4, dtype=int)), whole(points)
    assert found.information[0] == pytest.approx(exact.information[0])
    assert found.value - found.value[0] == pytest.approx(exact.value - exact.value[0], abs=0.02)


def test_bracketed_roots_of_a_curve_that_stalls_plain_false_position():
    targets = np.array([1e-3, 0.5, 900])
    assert bracketed_roots(lambda x: x**5 - targets, np.zeros(3), np.full(3, 4.0)) == pytest.approx(targets**0.2)
