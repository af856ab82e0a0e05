"""An envelope's bands and p-value from simulated curves that the test supplies."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from benchmarks.local import analyse
from models.diagnostics import envelope, goodness_of_fit
from tests.statistics.entry_points import fitted_of, note
from tests.statistics.oracles import distances


@pytest.fixture
def supplied(monkeypatch, columns):
    """A fit, its residuals, and the 49 of 52 simulated samples that are usable."""
    y, samples = columns["y"][:15], np.random.default_rng(0).gumbel(-0.5, 0.8, (51, 15))
    samples[:2, 3] = np.nan, np.inf
    batches = [
        SimpleNamespace(quantile=part, ranked=lambda _, ranks, part=part: np.sort(part)[:, ranks])
        for part in (samples[:20], samples[20:])
    ]
    for module in (envelope, goodness_of_fit):
        monkeypatch.setattr(module, "refitted_residuals", lambda *_: batches)
    return fitted_of({"y": y}, formula="y ~ 1", family="lognormal"), stats.zscore(np.log(y)), samples[2:]


@pytest.mark.parametrize(("level", "outside"), [(0.9, 5), (0.55, 22), (0.99, 0)])
def test_the_real_curve_is_ranked_among_the_usable_simulated_ones(supplied, level, outside):
    own, residuals, samples = supplied
    result, table = analyse(own, kind="envelope", replicates=52, level=level)
    curves = np.sort(np.vstack([residuals, samples]))
    gaps = curves - np.median(curves, axis=0)
    down, up = np.quantile(gaps, [0.1, 0.9], axis=0)
    departures = np.where(gaps < 0, gaps / down, gaps / up).max(axis=1)
    reach = np.sort(departures)[-1 - outside]
    pointwise = np.quantile(curves, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0)
    found = [table[name] for name in ("lower", "expected", "upper", "simultaneous_lower", "simultaneous_upper")]
    assert found == pytest.approx(np.vstack([pointwise, pointwise[1] + reach * np.array([down, up])]), abs=1e-6)
    assert result.p_value == np.mean(departures >= departures[0])
    assert result.outside_pointwise == np.sum((curves[0] < pointwise[0] - 1e-6) | (curves[0] > pointwise[2] + 1e-6))
    assert result.failures == note(result.notes, "replicates_failed").count == 3


def test_a_p_value_of_fit_counts_the_real_sample_with_the_usable_simulated_ones(supplied):
    own, residuals, samples = supplied
    result = analyse(own, kind="goodness_of_fit", replicates=52).result
    figures = np.array([distances(stats.norm.cdf(each)) for each in (residuals, *samples)])
    found = [result.ks.p_value, result.w_star.p_value, result.a_star.p_value]
    assert (found, result.failures) == (pytest.approx(np.mean(figures >= figures[0], axis=0)), 3)
