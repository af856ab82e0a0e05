"""Intervals from stored profiles and widenings, on numbers that are set by hand."""

import numpy as np
import pytest
from scipy import stats

from models.inference.estimands import LinearForms
from models.inference.expansion import SCORE, AxisProfile, Expansion, Outpost, Profiled, SparseAxes
from models.inference.uncertainty import Wald
from models.inference.widening import Widening, widened
from models.prediction.rivals import averaged_quantiles

CENTRE, NONE, TAILS = np.array([1.0, 10]), np.empty((2, 0)), np.array([0.025, 0.975])
WALD, FIRST, SUM = (
    Wald(CENTRE, np.diag([2.0, 3]), NONE),
    LinearForms(np.array([[1.0, 0]])),
    LinearForms(np.ones((1, 2))),
)
SKEWED = AxisProfile(axis=0, shift=0.25, lower=[-1.5, 10], upper=[6.5, 10])
"""Its middle is at 1.5, and its arms are 3 and 5."""


def expansion(wald=WALD, **stored):
    return Expansion(wald, Profiled(**{"sparsities": [0.01, 0.04], "profiles": [], "sparse": []} | stored))


def ends(own, forms, p=TAILS):
    return own.quantiles(forms, np.array(p))[:, 0]


def test_with_no_profile_it_is_walds_with_a_stretch():
    own = expansion(stretch=1.5)
    assert ends(own, SUM, [0.001, 0.3, 0.9]) == pytest.approx(stats.norm.ppf([0.001, 0.3, 0.9], 11, 1.5 * np.sqrt(13)))
    assert own.p_values(SUM) == pytest.approx([2 * stats.norm.sf(11 / 1.5 / np.sqrt(13))])
    assert own.joint_p_value(LinearForms(np.eye(2))) == pytest.approx(stats.chi2.sf((1 / 4 + 100 / 9) / 1.5**2, 2))
    assert (*own.sparsity(SUM.near(CENTRE)), *own.standard_errors(SUM)) == pytest.approx((0.4 / 13, np.sqrt(13)))


def test_a_profiled_axis_has_its_stored_ends_and_an_exponential_curve_through_them():
    own, rate = expansion(profiles=[SKEWED]), np.log(5 / 3) / SCORE
    assert ends(own, FIRST, [0.025, 0.5, 0.975]) == pytest.approx([-1.5, 1.5, 6.5])
    assert own.p_values(LinearForms(FIRST.forms, 6.5)) == pytest.approx([0.05], rel=1e-3)
    moves = ends(own, FIRST, stats.norm.cdf([1, 3, 4, 5])) - 1.5
    assert moves[0] == pytest.approx(5 * np.expm1(rate / 2) / np.expm1(rate / 2 * SCORE))
    assert moves[3] - moves[2] == pytest.approx(moves[2] - moves[1])


def test_a_sum_takes_an_axiss_bend_by_its_share_of_the_variance():
    reach = np.hypot(4, 3 * SCORE)
    assert ends(expansion(profiles=[SKEWED]), SUM) == pytest.approx(11.5 + np.array([-reach, reach]) + 16 / reach**2)


def test_the_changes_at_a_sparse_axiss_edge_are_added_in_quadrature():
    own = expansion(sparse=[SparseAxes(axes=[0], edge=[[-1, 10], [3, 10], [9, 10]])])
    assert ends(own, SUM) == pytest.approx([11 - np.hypot(2, 3 * SCORE), 11 + np.hypot(8, 3 * SCORE)])


def test_an_interval_reaches_an_outpost_only_at_a_level_that_holds_it():
    own = expansion(outposts=[Outpost(depth=1.5, coefficients=[20, 10])])
    assert ends(own, FIRST) == pytest.approx([1 - 2 * SCORE, 20 + 2 * np.sqrt(SCORE**2 - 1.5**2)])
    assert ends(own, FIRST, [0.1, 0.9]) == pytest.approx(stats.norm.ppf([0.1, 0.9], 1, 2))


def test_what_runs_away_has_its_stored_bound_and_the_rest_is_untouched():
    own = expansion(Wald(CENTRE, np.array([[2.0], [0]]), np.array([[0], [1e4]])), sparsities=[0.01], bounds=[[1, 4]])
    assert (*ends(own, SUM), *ends(own, FIRST)) == pytest.approx([5, np.inf, 1 - 2 * SCORE, 1 + 2 * SCORE])


def test_a_widening_keeps_the_shift_and_the_skew_and_has_satterthwaites_degrees_of_freedom():
    widening = Widening(factor=[[6, 0], [0, 8]], df=[4, 9], unsupported=[[], []], shift=[0, 0], excess=[0, 0])
    own, plain = widened(expansion(profiles=[SKEWED]), WALD, widening), widened(WALD, WALD, widening)
    middle, reach = 1 + 6 * 0.5 / 4 * SCORE, 6 * stats.t.ppf(0.975, 4)
    assert ends(own, FIRST) == pytest.approx([middle - 0.75 * reach, middle + 1.25 * reach], rel=1e-4)
    assert own.p_values(FIRST) == pytest.approx([2 * stats.t.sf(middle / 4.5, 4)])
    assert ends(plain, SUM) == pytest.approx(stats.t.ppf(TAILS, 13 / (4 / 4 + 9 / 9), 11, 10), rel=1e-4)
    assert plain.joint_p_value(LinearForms(np.eye(2))) == pytest.approx(stats.f.sf((1 / 36 + 100 / 64) / 2, 2, 72 / 13))


@pytest.mark.parametrize(("weight", "upper"), [(0.01, stats.norm.ppf(0.975 / 0.99)), (0.05, np.inf)])
def test_a_rival_with_no_finite_answer_opens_an_end_only_if_it_outweighs_the_tail(weight, upper):
    quantiles = [lambda p: stats.norm.ppf(p)[:, None], lambda p: np.full((len(p), 1), np.inf)]
    found = averaged_quantiles(quantiles, np.array([1 - weight, weight]), TAILS)[:, 0]
    assert found == pytest.approx([stats.norm.ppf(0.025 / (1 - weight)), upper])
