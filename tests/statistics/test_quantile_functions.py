"""The families' quantiles, their tables and their derivatives, against closed forms."""

from dataclasses import replace

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

from models.distributions.catalogue import FAMILIES
from models.distributions.quantiles import (
    log_odds_between,
    log_quantiles,
    normal_log_odds,
    normal_score,
    quantile_table,
    quantiles_between,
    standard_quantile,
    with_derivatives,
)
from models.numerics.jets import variables
from tests.statistics.derivatives import exact_parts, jet_parts

WEIBULL = FAMILIES["weibull"]
LOG_ODDS = np.concatenate([[-np.inf, -300, 300, np.inf], np.sinh(np.random.default_rng(0).uniform(-5, 5, 2000))])


def weibull_quantile(log_odds, log_shape):
    return np.log(np.logaddexp(0, log_odds)) / np.exp(log_shape)


def burr_quantile(log_odds, log_shape, log_tail):
    hazard = np.logaddexp(0, log_odds) / np.exp(log_tail)
    return (hazard + np.log(-np.expm1(-hazard))) / np.exp(log_shape)


@pytest.mark.parametrize("guess", [0.0, -500.0, 500.0])
def test_the_solver_finds_each_rows_own_quantile_from_any_guess(guess):
    shapes = np.random.default_rng(1).uniform(-3, 3, (2, len(LOG_ODDS)))
    found = standard_quantile(FAMILIES["burr"], LOG_ODDS, shapes, guess)
    assert_allclose(found, burr_quantile(LOG_ODDS, *shapes), rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize("shapes", [(0.5, 0.3), (-2.0, 3.0), (3.0, -6.0)])
def test_a_table_is_right_inside_its_range_and_beyond(shapes):
    found = quantile_table(FAMILIES["burr"], *shapes)(LOG_ODDS)
    assert_allclose(found, burr_quantile(LOG_ODDS, *shapes), rtol=3e-10, atol=3e-10)


def test_a_table_too_coarse_for_a_sharp_bend_is_not_trusted():
    family, shapes = FAMILIES["beta_loglogistic"], (0.0, -9.0, -9.0)
    t = quantile_table(family, *shapes)(log_odds := np.linspace(-0.05, 0.05, 41))
    a = mp.exp(-9)
    lower_tails = [float(mp.betainc(a, a, 0, 1 / (1 + mp.exp(abs(x))), regularized=True)) for x in t]
    assert_allclose(logit(lower_tails), -np.abs(log_odds), rtol=0, atol=1e-12)


@pytest.mark.parametrize("rows", [10, len(LOG_ODDS)])
@pytest.mark.parametrize("log_shape", [np.array([0.4]), np.array([[0.4], [-1]])])
def test_log_quantiles_add_the_log_scale_with_or_without_a_table(rows, log_shape):
    log_odds, log_scale = LOG_ODDS[:rows], np.linspace(-2, 2, rows)
    found = log_quantiles(WEIBULL, log_odds, [log_scale, log_shape])
    assert_allclose(found, log_scale + weibull_quantile(log_odds, log_shape), rtol=0, atol=3e-10)


def test_a_quantile_has_exact_derivatives_in_the_log_odds_and_the_shapes():
    def exact(log_odds, log_shape, log_tail):
        return mp.log(mp.expm1(mp.log1p(mp.exp(log_odds)) / mp.exp(log_tail))) / mp.exp(log_shape)

    points = np.array([[-8, 0.5, 0.3], [0.2, -0.4, 1], [6, 1, -0.7]])
    log_odds, *shapes = variables(points.T)
    found = with_derivatives(FAMILIES["burr"], burr_quantile(*points.T), log_odds, shapes)
    assert_allclose(jet_parts(found, 3).T, [exact_parts(exact, point) for point in points], rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize(("lower", "upper"), [(0.5, 3), (0, 3), (0.5, np.inf), (0, np.inf), (40, 41)])
def test_quantiles_between_limits_are_those_of_the_truncated_law(lower, upper):
    p, limits = np.array([0.01, 0.4, 0.9]), np.log([[lower], [upper]])
    found = quantiles_between(WEIBULL, logit(p), np.log([[2], [1.5]]), *limits)
    before, after = (np.array([lower, upper]) / 2) ** 1.5
    assert_allclose(np.exp(found), 2 * (before - np.log1p(p * np.expm1(before - after))) ** (1 / 1.5), rtol=1e-12)


def test_a_share_of_the_way_between_two_probabilities_is_their_mixture():
    share, lower, upper = np.random.default_rng(0).uniform(size=(3, 20))
    found = log_odds_between(logit(share), logit(lower), logit(upper))
    assert_allclose(expit(found), lower + share * (upper - lower), rtol=1e-14)


def test_normal_scores_and_log_odds_convert_both_ways_in_both_tails():
    scores = np.array([-60, -3, -0.2, 0, 1, 60])
    log_odds = stats.norm.logcdf(scores) - stats.norm.logsf(scores)
    assert_allclose(normal_log_odds(scores), log_odds, rtol=1e-14)
    assert_allclose(normal_score(log_odds), scores, rtol=1e-13, atol=1e-15)


@pytest.mark.parametrize("family", ["weibull", "lognormal", "gamma", "gompertz", "burr", "beta_lomax"])
@pytest.mark.parametrize(("guess", "most"), [(0.0, 14), (300.0, 24)])
def test_a_quantile_takes_a_few_steps_and_from_its_own_answer_one(family, guess, most):
    own, calls, log_odds = FAMILIES[family], [], np.linspace(-30, 30, 41)
    counted = replace(own, law_at=lambda *arguments: calls.append(1) or own.law_at(*arguments))
    shapes = [np.array([0.5])] * len(own.shapes)
    found = standard_quantile(counted, log_odds, shapes, guess)
    first = len(calls)
    assert standard_quantile(counted, log_odds, shapes, found + 1e-11) == pytest.approx(found, rel=1e-12)
    assert (first <= most, len(calls) - first) == (True, 1), first
