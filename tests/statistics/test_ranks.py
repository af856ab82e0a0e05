"""The product of spacings and the least distances."""

import numpy as np
import pytest
from scipy import optimize, stats

from models.core.records import Refusal
from tests.statistics.entry_points import FREQUENCY, column, estimates, fit_of, studied

ESTIMATORS = {"spacings": {"method": "spacings"}} | {
    name: {"method": "distance", "statistic": name}
    for name in ("cramer_von_mises", "anderson_darling", "least_squares")
}
Y = np.sort(3 * np.random.default_rng(2).weibull(1.7, 30))
RANKS = np.arange(1, 31)
LOSSES = {
    "spacings": lambda u: -np.log(np.diff([0, *u, 1])).sum(),
    "cramer_von_mises": lambda u: ((u - (RANKS - 0.5) / 30) ** 2).sum(),
    "anderson_darling": lambda u: -((2 * RANKS - 1) * np.log(u * (1 - u[::-1]))).sum(),
    "least_squares": lambda u: ((u - RANKS / 31) ** 2).sum(),
}
CDFS = {
    "weibull": lambda p: stats.weibull_min.cdf(Y, p[1], scale=p[0]),
    "exponentiated_exponential": lambda p: stats.expon.cdf(Y, scale=p[0]) ** p[1],
}


@pytest.mark.parametrize("family", CDFS)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_minimises_its_own_statistic(name, family):
    best = optimize.minimize(lambda p: LOSSES[name](CDFS[family](np.exp(p))), [1, 0.5], method="Nelder-Mead", tol=1e-10)
    found = fit_of({"y": Y[::-1]}, formula="y ~ 1", family=family, estimator=ESTIMATORS[name])
    assert estimates(found) == pytest.approx(best.x, abs=2e-4)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_frequency_is_so_many_tied_rows(name):
    counts, options = 1 + RANKS % 3, {"formula": "y ~ 1", "estimator": ESTIMATORS[name]}
    weighted = fit_of({"y": Y, "count": 1.0 * counts}, weights=FREQUENCY, **options)
    assert estimates(weighted) == pytest.approx(estimates(fit_of({"y": np.repeat(Y, counts)}, **options)))


def test_a_study_gives_each_the_same_samples_and_their_intervals_cover():
    design = {"family": "weibull", "parameters": {"scale": 2, "shape": 1.5}, "sample_sizes": [12], "replicates": 120}
    every = [{"method": "mle"}, ESTIMATORS["spacings"], ESTIMATORS["cramer_von_mises"]]
    items = studied(estimators=every, intervals="small_sample", **design).items
    assert [own.estimator for own in items[::2]] == ["mle", "spacings", "distance cramer_von_mises"]
    assert column(items, "coverage") == pytest.approx([0.95] * 6, abs=0.05)
    first, turned = (studied(estimators=own, **design | {"replicates": 3}).items for own in (every[:2], every[1::-1]))
    assert column(first, "average") == pytest.approx(column(turned[2:] + turned[:2], "average"))


@pytest.mark.parametrize(
    ("options", "words"),
    [({"formula": "y ~ x"}, "covariates"), ({"censoring": {"type": "rounded", "unit": 0.1}}, "`rounded` censoring")],
)
def test_what_they_cannot_take_is_refused_by_name(options, words):
    with pytest.raises(Refusal, match=words):
        fit_of({"y": Y, "x": np.sin(RANKS)}, **{"formula": "y ~ 1", "estimator": ESTIMATORS["spacings"]} | options)


def test_a_tied_value_has_one_spacing_and_the_density_of_its_other_copies():
    copies = np.resize([1.0, 3, 2], 30)

    def loss(logs):
        law = stats.weibull_min(np.exp(logs[1]), scale=np.exp(logs[0]))
        return LOSSES["spacings"](law.cdf(Y)) - (copies - 1) @ law.logpdf(Y)

    found = fit_of({"y": Y, "count": copies}, formula="y ~ 1", weights=FREQUENCY, estimator=ESTIMATORS["spacings"])
    assert estimates(found) == pytest.approx(optimize.minimize(loss, [1, 0.5], tol=1e-8).x, abs=1e-5)
