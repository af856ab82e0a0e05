"""How a study is cut into shares, and what its covariates are drawn from."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from models.core.records import Refusal
from models.studies.specification import StudySpec
from models.studies.study import Study

EXPONENTIAL = {"family": "exponential", "parameters": {"scale": 2}, "intervals": "normal"}


def study_of(sizes, replicates, **options):
    return Study(StudySpec(**EXPONENTIAL | options, sample_sizes=sizes, replicates=replicates))


def regression(**covariates):
    return {"parameters": {}, "covariates": covariates, "coefficients": dict.fromkeys(["Intercept", *covariates], 0)}


@pytest.mark.parametrize(
    ("sizes", "replicates", "count"), [([10], 2, 1), ([50, 150, 50], 40_000, 6), ([9950], 50_000, 128), ([10**6], 9, 4)]
)
def test_shares_of_about_two_million_rows_hold_every_replicate_once(sizes, replicates, count):
    shares = study_of(sizes, replicates).shares()
    batches = [batch for share in shares for batch in share.batches]
    assert Counter((n, k) for n, first, size in batches for k in range(first, first + size)) == Counter(
        (n, k) for n in set(sizes) for k in range(replicates)
    )
    assert (len(shares), np.ptp([len(share.batches) for share in shares]) <= 1) == (count, True)
    assert all(size == 1 or n * size < 300_000 for n, _, size in batches)


def test_the_work_grows_with_the_coefficients_the_search_and_the_estimator():
    def dearer(**options):
        return study_of([30], 100, **options).work / study_of([30], 100).work

    normal = {"distribution": "normal"}
    assert [dearer(**regression(**dict.fromkeys("abcdefghi"[:count], normal))) for count in (3, 4, 9)] == [1, 2, 3]
    searched, robust = {"family": "lomax", "parameters": {"scale": 1, "shape": 2}}, {"estimator": {"method": "robust"}}
    assert dearer(**searched, **robust) == dearer(**searched) * dearer(**robust) > 100
    slow = study_of([30], 1000, **robust).shares()
    assert max(size for share in slow for _, _, size in share.batches) == 25


def test_covariates_follow_their_laws():
    covariates = {
        "a": {"distribution": "normal", "mean": 3, "sd": 2},
        "b": {"distribution": "normal"},
        "c": {"distribution": "uniform", "low": 2, "high": 7},
        "d": {"distribution": "uniform"},
        "e": {"distribution": "bernoulli", "p": 0.2},
        "f": {"distribution": "bernoulli"},
    }
    table = study_of([4000], 2, **regression(**covariates))._problem(4000).table
    for k, law in enumerate([stats.norm(3, 2), stats.norm, stats.uniform(2, 5), stats.uniform]):
        assert stats.kstest(table[f"x{k}"], law.cdf).pvalue > 0.01
    assert [table["x4"].mean(), table["x5"].mean()] == pytest.approx([0.2, 0.5], abs=0.025)


def test_a_rare_indicator_is_drawn_again_until_it_varies_or_is_refused():
    def indicator(p):
        return study_of([5], 2, **regression(a={"distribution": "bernoulli", "p": p}))._problem(5).table["x0"]

    assert set(indicator(0.02)) == {0, 1}
    with pytest.raises(Refusal, match="At n = 5 the covariates keep coming out constant"):
        indicator(1e-9)


@pytest.mark.parametrize("share", [0.07, 0.3, 0.9])
@pytest.mark.parametrize("rows", [40, 30_000])
def test_a_study_censors_the_share_that_was_asked_for(share, rows):
    study = study_of([rows], 2, censoring={"share": share})
    drawn = study._draw(study._problem(rows), np.random.default_rng(0), 30_000 // rows)
    assert drawn.open_above.mean() == pytest.approx(share, abs=0.01)
