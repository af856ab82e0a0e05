"""Simulated rows are censored and rounded as the real ones were."""

import numpy as np
import pytest
from scipy import stats

from models.diagnostics.drawing import Simulator, _Censor
from models.diagnostics.envelope import _ranks
from models.likelihood.observations import Observations
from tests.statistics.entry_points import fitted_of


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("late", [False, True])
def test_an_exact_row_draws_its_limit_from_the_reverse_kaplan_meier_estimate_beyond_it(sign, late):
    """Rows are censored at 2 and 4. If one enters late, three are at risk at 2 and not four."""
    values, exact = np.array([[1.0, 2, 3, 4, 5]]), np.array([[1, 0, 1, 0, 1]]) > 0
    entry, never = np.array([[0, 0, 2.5 * late, 0, 0]]), np.full((1, 5), np.inf)
    ends, limits = (sign * values, sign * np.where(exact, values, np.inf)), (sign * entry, sign * never)
    rows = Observations(*ends[::sign], *(limits[::sign] if late else (None, None)))
    drawn, first = (
        sign * _Censor(sign, rows, sign * np.where(exact, values, np.nan)[0]).limits(np.random.default_rng(0), 20_000),
        1 / (4 - late),
    )
    shares = (drawn[..., None] == [2, 4, np.inf]).mean(axis=0)
    expected = [[first, (1 - first) / 2, (1 - first) / 2], [1, 0, 0], [0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]]
    assert shares == pytest.approx(np.array(expected), abs=0.01)


@pytest.mark.parametrize("side", ["right", "left"])
def test_under_one_limit_a_drawn_row_is_exact_on_one_side_and_censored_at_it_on_the_other(columns, side):
    y = np.minimum(columns["y"], 2) if side == "right" else np.maximum(columns["y"], 2)
    censoring = {"type": side, "event": "event"}
    own = fitted_of({"y": y, "event": (y != 2) * 1.0}, formula="y ~ 1", family="exponential", censoring=censoring)
    drawn, law = Simulator(own).draw(np.random.default_rng(0), 100), stats.expon(scale=np.exp(own.coefficients[0]))
    ends = np.exp(np.unique(np.array(drawn.ends)[:, ~drawn.exact], axis=1).ravel())
    assert ends == pytest.approx([2, np.inf] if side == "right" else [0, 2])
    low, high = (0, law.cdf(2)) if side == "right" else (law.cdf(2), 1)
    assert drawn.exact.mean() == pytest.approx(high - low, abs=0.015)
    assert stats.kstest(law.cdf(np.exp(drawn.lower[drawn.exact])), "uniform", (low, high - low)).pvalue > 0.01


def test_a_drawn_value_is_rounded_to_the_real_grid_before_it_is_divided(columns):
    rows = {"y": 0.5 + 3 * np.round(columns["y"]), "per": np.full(120, 4.0)}
    own = fitted_of(rows, formula="y / per ~ 1", family="exponential", censoring={"type": "rounded", "unit": 3})
    lower, upper = 4 * np.exp(Simulator(own).draw(np.random.default_rng(0), 100).ends)
    cells = np.round((upper - 2) / 3)
    assert np.allclose([lower, upper], [np.maximum(3 * cells - 1, 0), 3 * cells + 2])
    expected = stats.expon.cdf([2, 5, 8, 11], scale=4 * np.exp(own.coefficients[0]))
    assert [np.mean(cells <= k) for k in range(4)] == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize(("count", "most"), [(5000, 100), (100_001, 2000), (3000, 1)])
def test_a_long_envelopes_ranks_reach_both_ends_in_even_steps_of_the_normal_score(count, most):
    ranks, wanted = _ranks(count, most), max(most, 20)
    steps = np.diff(stats.norm.ppf((ranks + 0.5) / count))
    assert (ranks[0], ranks[-1], 0.7 * wanted < len(ranks) <= wanted) == (0, count - 1, True)
    assert np.median(steps) == pytest.approx(2 * stats.norm.isf(0.5 / count) / (wanted - 1), rel=0.03)
    assert _ranks(wanted, wanted).tolist() == list(range(wanted))
