"""Scores of a model on rows that it has not seen."""

import numpy as np
import pytest
from scipy import integrate, stats

from benchmarks.local import RIGHT
from models.core.records import Refusal
from models.distributions.catalogue import FAMILIES
from models.likelihood.observations import Observations
from models.prediction.scoring import crps
from tests.statistics.entry_points import FREQUENCY, SAMPLING, estimates, fit_of, note, predicted, rows_of, scored
from tests.statistics.oracles import accuracy, design, exponential_crps, weibull


@pytest.mark.parametrize("weights", [None, FREQUENCY, SAMPLING])
def test_every_score_of_new_rows_is_a_weighted_mean(columns, weights):
    own = fit_of(rows_of(columns, slice(60)), family="exponential", weights=weights, level=0.6)
    new = rows_of(columns, slice(60, None))
    y, mean, count = new["y"], np.exp(design(new["x"]) @ estimates(own)), new["count"] if weights else None
    _, lower, upper = predicted(own.model, new, {"kind": "interval"}).values[0]
    expected = accuracy(y, mean * np.log(2), count) | {
        "log_score": np.average(stats.expon.logpdf(y, scale=mean), weights=count),
        "crps": np.average(exponential_crps(y, mean), weights=count),
        "coverage": np.average((lower < y) & (y < upper), weights=count),
        "n": count.sum() if weights is FREQUENCY else 60,
        "n_dropped": 0,
        "level": 0.6,
    }
    assert scored(own.model, new).model_dump(exclude={"notes"}) == pytest.approx(expected)


def test_new_rows_may_lack_weights_and_limits_and_incomplete_ones_are_dropped(columns):
    own = fit_of(columns, weights=FREQUENCY, truncation={"lower": "entry"})
    found = scored(own.model, {"y": np.array([2, np.nan, 3]), "x": np.array([0.5, 0, np.nan])})
    assert (found.n, found.n_dropped, note(found.notes, "rows_dropped").rows) == (1, 2, [2, 3])
    assert found.log_score == pytest.approx(weibull(estimates(own), np.array([1, 0.5])).logpdf(2))
    with pytest.raises(Refusal, match="nothing to score"):
        scored(own.model, {"y": np.array([np.nan]), "x": np.zeros(1)})


def test_a_censored_row_scores_its_probability(columns):
    own = fit_of(columns, censoring=RIGHT)
    found, law = scored(own.model, columns), weibull(estimates(own), design(columns["x"]))
    y, exact = columns["y"], columns["event"] == 1
    assert found.log_score == pytest.approx(np.where(exact, law.logpdf(y), law.logsf(y)).mean())
    assert found.mse == pytest.approx(np.mean((y - law.median())[exact] ** 2))
    assert note(found.notes, "censored").rows == (np.flatnonzero(~exact) + 1).tolist()


def test_a_rounded_row_scores_its_cell_and_its_recorded_value(columns):
    y = np.ceil(columns["y"])
    own = fit_of({"y": y}, formula="y ~ 1", family="exponential", censoring={"type": "rounded"})
    found, mean = scored(own.model, {"y": y}), np.exp(estimates(own)[0])
    cells = stats.expon.cdf(y + 0.5, scale=mean) - stats.expon.cdf(y - 0.5, scale=mean)
    assert (found.log_score, found.crps) == pytest.approx((np.log(cells).mean(), exponential_crps(y, mean).mean()))


def test_a_late_entry_is_scored_from_there_on(columns):
    own = fit_of(columns, formula="y ~ 1", family="exponential", truncation={"lower": "entry"})
    found, lived = scored(own.model, columns), columns["y"] - columns["entry"]
    expected = [-1 - np.log(lived.mean()), exponential_crps(lived, lived.mean()).mean()]
    assert [found.log_score, found.crps] == pytest.approx(expected, rel=1e-5)


def test_a_tail_too_heavy_for_a_crps_is_named():
    columns = {"y": stats.fisk.ppf(np.linspace(0.02, 0.98, 30), 0.3)}
    found = scored(fit_of(columns, formula="y ~ 1", family="loglogistic").model, columns)
    assert (found.crps, note(found.notes, "not_finite").count) == (np.inf, 30)


def test_rows_that_are_all_censored_have_a_log_score_and_no_accuracy(columns):
    own, new = fit_of(columns, censoring=RIGHT), rows_of(columns, columns["event"] == 0)
    found = scored(own.model, new)
    assert found.log_score == pytest.approx(weibull(estimates(own), design(new["x"])).logsf(new["y"]).mean())
    assert np.isnan([found.mse, found.theil, found.mean_relative_error, found.max_relative_error]).all()


@pytest.mark.parametrize(("shape", "ceiling", "exists"), [(0.49, np.inf, False), (0.7, np.inf, True), (0.3, 9.0, True)])
def test_a_crps_is_the_integral_of_the_squared_miss_of_the_cdf_where_that_is_finite(shape, ceiling, exists):
    law, y = stats.fisk(shape, scale=2), np.array([[0.02, 5]])
    rows = Observations(np.log(y), None, np.full((1, 2), -np.inf), np.full((1, 2), np.log(ceiling)))
    found = crps(FAMILIES["loglogistic"], rows, list(np.log([[[2]], [[shape]]])), y)[0]

    def exact(value):
        t = np.linspace([-40, np.log(value)], [np.log(value), min(np.log(ceiling), 60)], 4001)
        misses = np.c_[law.cdf(np.exp(t[:, 0])), law.sf(np.exp(t[:, 1])) - law.sf(ceiling)] / law.cdf(ceiling)
        return integrate.simpson(misses**2 * np.exp(t), x=t, axis=0).sum()

    assert found == pytest.approx([exact(value) if exists else np.inf for value in y[0]], rel=1e-5)
