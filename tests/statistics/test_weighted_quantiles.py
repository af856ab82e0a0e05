"""Weighted quantiles, against NumPy's and a case worked on paper."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from models.numerics.weighted import weighted_median, weighted_quantiles


@pytest.mark.parametrize("seed", range(5))
def test_whole_weights_give_the_median_of_the_repeated_values(seed):
    rng = np.random.default_rng(seed)
    values, weights = rng.normal(size=9), rng.integers(4, size=(20, 9))
    assert_array_equal(weighted_median(values, weights), [[np.median(np.repeat(values, line))] for line in weights])


def test_equal_weights_of_any_size_give_hazens_quantiles():
    values, p = np.random.default_rng(0).normal(size=11), np.linspace(0, 1, 30)
    assert_allclose(
        weighted_quantiles(values, np.full(11, 0.3), p), np.quantile(values, p, method="hazen"), rtol=0, atol=1e-14
    )


def test_each_value_stands_at_the_middle_of_its_weight():
    found = weighted_quantiles(np.array([30.0, 10, 20]), np.array([2.0, 2, 6]), np.array([0, 0.1, 0.3, 0.5, 0.8, 1]))
    assert_allclose(found, [10, 10, 15, 20, 27.5, 30], rtol=1e-15)
