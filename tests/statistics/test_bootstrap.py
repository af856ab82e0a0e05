"""What is resampled, and what the bootstrap makes of its replicates."""

import numpy as np
import pytest
from scipy import special, stats

from benchmarks.local import ANALYSIS, RIGHT, analyse, problem_of
from models.core.records import Refusal
from models.diagnostics.bootstrap import Bootstrap
from models.inference.resampling import resampled_weights
from tests.statistics.entry_points import (
    CLUSTERS,
    DEFAULTS,
    FREQUENCY,
    SAMPLING,
    fields,
    fit_of,
    fitted_of,
    note,
    rows_of,
)

MEAN = {"formula": "y ~ 1", "family": "exponential"}
"""Its one coefficient is the log of the mean."""


def resamples(columns, count=4000, seed=0, **options):
    return resampled_weights(problem_of(columns, **DEFAULTS | options), np.random.default_rng(seed), count)


@pytest.mark.parametrize("weights", [None, FREQUENCY])
def test_cases_are_drawn_as_a_multinomial(columns, weights):
    drawn, counts = resamples(columns, weights=weights), columns["count"] if weights else np.ones(120)
    assert (drawn.sum(axis=1) == counts.sum()).all()
    assert drawn.mean(axis=0) == pytest.approx(counts, rel=0.06)
    assert np.mean(drawn.var(axis=0) / (counts * (1 - counts / counts.sum()))) == pytest.approx(1, abs=0.01)


def test_a_drawn_row_keeps_its_sampling_weight_and_a_cluster_stays_whole(columns):
    copies = resamples(columns, 200, weights=SAMPLING, covariance=CLUSTERS) * columns["count"].mean() / columns["count"]
    whole = np.round(copies[:, ::6])
    assert np.abs(copies - np.repeat(whole, 6, axis=1)).max() < 1e-12
    assert (whole.sum(axis=1) == 20).all()
    assert whole.var() == pytest.approx(19 / 20, abs=0.07)


@pytest.mark.parametrize("time", [None, "exit"])
def test_a_series_is_drawn_in_circular_runs_of_twice_the_cube_root_of_its_length(columns, time):
    """Each of 12 runs covers a given row with probability 10/120, and two rows k apart with (10 - k)/120."""
    drawn = resamples(columns, covariance={"type": "hac", "time": time})
    gaps = drawn[:, np.argsort(columns[time], kind="stable") if time else slice(None)] - 1
    lags = np.arange(13)
    expected = 12 * (np.maximum(10 - lags, 0) / 120 - (10 / 120) ** 2)
    assert [np.mean(gaps * np.roll(gaps, lag, axis=1)) for lag in lags] == pytest.approx(expected, abs=0.015)
    assert gaps.mean(axis=0) == pytest.approx(0, abs=0.06)


@pytest.mark.parametrize("interval", ["bca", "percentile"])
@pytest.mark.parametrize(
    ("options", "resampled"),
    [
        ({}, "cases"),
        ({"weights": FREQUENCY}, "cases"),
        ({"weights": SAMPLING}, "cases"),
        ({"covariance": CLUSTERS}, "clusters"),
        ({"covariance": {"type": "hac"}}, "blocks"),
    ],
)
def test_the_error_ends_and_p_value_are_efrons_on_the_same_resamples(columns, options, resampled, interval):
    y = columns["y"] = columns["y"] ** 2 / 12
    count = columns["count"] if "weights" in options else np.ones(120)
    mean, drawn = (
        np.average(y, weights=count),
        np.vstack(
            [
                resamples(columns, run.stop - run.start, [5, number], **MEAN, **options)
                for number, run in enumerate(Bootstrap(kind="bootstrap", replicates=999).shares)
            ]
        ),
    )
    replicates, bias, acceleration = np.log(drawn @ y / drawn.sum(axis=1)), 0, 0

    def score_of(value):
        return stats.norm.ppf((np.sum(replicates < value) + 0.5) / 1000)

    if interval == "bca":
        influence = (y - mean) * count
        if options.get("weights") is FREQUENCY:
            influence = np.repeat(y - mean, count.astype(int))
        elif resampled == "clusters":
            influence = influence.reshape(20, 6).sum(axis=1)
        bias, acceleration = score_of(np.log(mean)), np.sum(influence**3) / 6 / np.sum(influence**2) ** 1.5
    z, zero = bias + stats.norm.ppf([0.1, 0.9]), score_of(0) - bias
    ranks = np.round(1000 * stats.norm.cdf(bias + z / (1 - acceleration * z))).astype(int)
    p_value = 2 * stats.norm.sf(abs(zero / (1 + acceleration * zero) - bias))
    own = fitted_of(columns, **MEAN, **options)
    result = analyse(own, kind="bootstrap", interval=interval, replicates=999, level=0.8, seed=5).result
    assert fields(result.coefficients[0], "estimate", "se", "lower", "upper", "p_value") == pytest.approx(
        [np.log(mean), replicates.std(ddof=1), *np.sort(replicates)[ranks - 1], p_value], abs=2e-4
    )
    assert (result.resampled, result.interval, result.replicates, result.failures) == (resampled, interval, 999, 0)
    assert (result.notes, result.selected_share) == ([], None)


def test_a_parametric_bootstrap_of_an_exponential_mean_is_a_gamma(columns):
    y = columns["y"][:15] / 2.5
    own, law = fitted_of({"y": y}, **MEAN, level=0.9), stats.gamma(15, scale=1 / 15)
    result = analyse(own, kind="bootstrap", resample="parametric", interval="percentile", replicates=20_000).result
    line = result.coefficients[0]
    assert (result.resampled, line.se) == ("parametric", pytest.approx(np.sqrt(special.polygamma(1, 15)), rel=0.015))
    assert [line.lower, line.upper] == pytest.approx(np.log(y.mean() * law.ppf([0.05, 0.95])), abs=0.012)
    assert line.p_value == pytest.approx(2 * min(law.cdf(1 / y.mean()), law.sf(1 / y.mean())), abs=0.015)


def test_a_robust_fits_bootstrap_refits_robustly(columns):
    columns = rows_of(columns, slice(60)) | {"y": np.r_[1e9, columns["y"][1:60]]}
    options = {"formula": "y ~ 1", "family": "lognormal", "estimator": {"method": "robust"}}
    line = analyse(fitted_of(columns, **options), kind="bootstrap", replicates=60).result.coefficients[0]
    assert line.se == pytest.approx(fit_of(columns, **options).result.coefficients[0].se, rel=0.25)


def test_replicates_that_cannot_be_fitted_are_counted_and_most_of_them_are_refused(columns):
    """Least squares fails where a resample has no row of a level."""
    columns |= {f"z{k}": np.eye(120)[k] for k in range(2)}
    estimator = {"method": "two_stage", "prior": {"shape": 2, "rate": 0.5}}
    options = {"formula": "y ~ z0", "family": "inverse_exponential", "estimator": estimator}
    result = analyse(fitted_of(columns, **options), kind="bootstrap", replicates=99).result
    failures, failed = np.sum(resamples(columns, 99)[:, 0] == 0), note(result.notes, "replicates_failed")
    assert result.failures == failed.count == failures
    assert failed.message == f"{failures} of 99 replicates could not be fitted, and are left out."
    with pytest.raises(Refusal, match=f"^{np.sum(resamples(columns, 99)[:, :2].min(axis=1) == 0)} of 99"):
        analyse(fitted_of(columns, **options | {"formula": "y ~ z0 + z1"}), kind="bootstrap", replicates=99)


def test_a_replicate_that_runs_away_is_infinite_in_the_interval_alone(columns):
    """The level has 20 rows and one event."""
    columns |= {"z": (np.arange(120) < 20) * 1.0, "event": (np.arange(120) >= 19) * 1.0}
    options = {"formula": "y ~ z", "family": "exponential", "censoring": RIGHT}
    result = analyse(fitted_of(columns, **options), kind="bootstrap", interval="percentile", replicates=99).result
    drawn = resamples(columns, 99, **options)
    kept = drawn[drawn[:, 19] > 0]
    means = [
        (kept[:, rows] @ columns["y"][rows]) / (kept[:, rows] @ columns["event"][rows]) for rows in np.s_[:20, 20:]
    ]
    assert note(result.notes, "replicates_at_boundary").count == 99 - len(kept)
    assert result.coefficients[1].se == pytest.approx(np.log(means[0] / means[1]).std(ddof=1), rel=1e-3)
    assert result.coefficients[1].upper == np.inf


@pytest.mark.parametrize(
    ("options", "resample"),
    [
        ({"estimator": {"method": "bayes"}}, "cases"),
        ({"covariance": CLUSTERS}, "parametric"),
        ({"weights": SAMPLING}, "parametric"),
    ],
)
def test_a_bootstrap_that_would_mislead_is_refused(columns, options, resample):
    spec = problem_of(columns, **DEFAULTS | options).spec
    with pytest.raises(Refusal) as caught:
        ANALYSIS.validate_python({"kind": "bootstrap", "resample": resample}).check(spec)
    assert caught.value.code == "not_applicable"
