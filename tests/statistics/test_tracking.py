"""Quantiles that start from the last ones."""

import numpy as np
import pytest
from scipy import special, stats

from models.distributions import quantiles
from models.distributions.catalogue import FAMILIES
from models.distributions.tracking import TrackedQuantiles
from models.numerics.jets import variables


def test_a_small_move_gives_scipys_quantile_and_slope_from_one_trial(monkeypatch):
    p, log_shapes, members = np.array([0.1, 0.7]), np.array([-2.0, 1.0]), np.arange(2)
    tracked, trials, evaluate = TrackedQuantiles(FAMILIES["gamma"], special.logit(p)), [], quantiles._log_odds
    tracked.at(variables([log_shapes - 1e-3]), members)
    monkeypatch.setattr(quantiles, "_log_odds", lambda *point: trials.append(point) or evaluate(*point))
    found = tracked.at(variables([log_shapes]), members)
    below, at, above = (
        np.log(stats.gamma.ppf(p, np.exp(own))) - own for own in np.add.outer([-1e-5, 0, 1e-5], log_shapes)
    )
    assert found.value == pytest.approx(at, abs=1e-12)
    assert found.first[0] == pytest.approx((above - below) / 2e-5, rel=1e-7)
    assert len(trials) == 1
