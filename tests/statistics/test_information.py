"""Ways of writing the same data give the same fit, the same verdict and nearly the same intervals."""

import numpy as np
import pytest
from scipy import optimize

from benchmarks.local import RIGHT, regression_data
from tests.statistics.entry_points import ENDS, FREQUENCY, codes, column, compared, fit_of, note

DEFAULT = {"intervals": "small_sample"}


def table_of(own):
    return np.array([column(own.result.coefficients, name) for name in ENDS])


def test_a_row_censored_at_zero_is_not_counted():
    columns, options = regression_data("weibull", 20, 1, censored=0.3), {"formula": "y ~ x0", "censoring": RIGHT}
    padded = fit_of({name: np.r_[values, np.zeros(30)] for name, values in columns.items()}, **options, **DEFAULT)
    assert table_of(padded) == pytest.approx(table_of(fit_of(columns, **options, **DEFAULT)))
    assert (padded.result.n, note(padded.result.notes, "no_information").count) == (20, 30)


def test_splitting_subjects_into_episodes_barely_moves_an_interval():
    whole, options = regression_data("weibull", 24, 1, censored=0.3), {"formula": "y ~ x0", "censoring": RIGHT}
    step, subject = np.nonzero(np.arange(40)[:, None] / 2 < whole["y"])
    episodes = {"entry": step / 2, "y": np.minimum(whole["y"][subject], (step + 1) / 2), "x0": whole["x0"][subject]}
    episodes["event"] = whole["event"][subject] * (episodes["y"] == whole["y"][subject])
    one, split = (
        fit_of(whole, **options, **DEFAULT),
        fit_of(episodes, truncation={"lower": "entry"}, **options, **DEFAULT),
    )
    assert np.abs((table_of(split) - table_of(one)) / column(one.result.coefficients, "se")).max() < 0.02


@pytest.mark.parametrize("survivors", [1e3, 1e5, 1e8])
def test_ten_failures_among_any_number_of_survivors_are_an_ordinary_maximum(survivors):
    """The shape solves the Weibull's own profile equation."""
    y, count = np.r_[np.sqrt(np.linspace(0.05, 0.95, 10)), 1], np.r_[np.ones(10), survivors]
    shape = optimize.brentq(lambda k: 1 / k + np.log(y[:10]).mean() - np.average(np.log(y), weights=count * y**k), 1, 9)
    columns = {"y": y, "event": 1.0 * (y < 1), "count": count}
    found = fit_of(columns, formula="y ~ 1", censoring=RIGHT, weights=FREQUENCY, **DEFAULT).result
    assert (found.outcome, found.shapes["shape"].estimate) == ("converged", pytest.approx(shape, rel=1e-4))
    assert np.isfinite([column(found.coefficients, name) for name in ("se", "lower", "upper")]).all()


@pytest.mark.parametrize("family", ["weibull", "gamma", "lognormal"])
@pytest.mark.parametrize("end", [5000, 1e6, 1e300])
def test_an_open_end_written_as_a_large_number_gives_the_fit_of_a_blank_one(family, end):
    lower = np.linspace(0.25, 6, 24)
    options = {"formula": "y ~ 1", "family": family, "censoring": {"type": "interval", "upper": "to"}} | DEFAULT
    written, blank = (
        fit_of({"y": lower, "to": np.where(lower < 4, lower + 0.5, own)}, **options) for own in (end, np.nan)
    )
    assert (written.result.outcome, table_of(written)) == ("converged", pytest.approx(table_of(blank), abs=0.02))


def test_the_best_fit_is_recommended_though_it_is_at_a_boundary(columns):
    result = compared(columns, families=["inverse_exponential", "lomax"])
    assert ([line.outcome for line in result.ranking], result.recommended) == (["boundary", "converged"], "1")
    assert (result.ties, result.notes) == ([], [])


def test_of_models_that_tie_the_best_with_a_mean_is_recommended():
    y = np.exp(np.random.default_rng(6).logistic(size=25) * 1.3)
    result = compared({"y": y}, formula="y ~ 1", families=["loglogistic", "lognormal", "exponential"])
    first, second, _ = result.ranking
    assert (first.family, second.delta < 2) == ("loglogistic", True)
    assert (result.recommended, result.ties, codes(result.notes)) == ("1", ["0"], ["tie", "best_has_no_mean"])
