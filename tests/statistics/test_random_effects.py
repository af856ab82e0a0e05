"""Random effects, against lme4 and glmmTMB (tests/data/shrunk.R), the analysis of variance, and integrals by SciPy."""

from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from scipy.linalg import block_diag
from scipy.special import expit

from benchmarks.convergence import Case
from benchmarks.local import RIGHT, analyse
from models.core.records import Refusal
from models.core.specification import Limits
from models.core.table import Table
from models.estimators.fit import fit
from models.estimators.refitting import resampled_groups
from models.inference.integrity import check_model
from models.inference.model import Model
from models.inference.resampling import held_out_weights
from models.numerics import arrow
from models.numerics.newton import ALONE
from models.prediction.totals import TotalSpec, total
from tests.statistics.entry_points import (
    FREQUENCY,
    codes,
    column,
    compared,
    estimates,
    fit_of,
    fitted_of,
    predicted,
    repeated,
    rows_of,
    scored,
)
from tests.statistics.oracles import design, least_squares
from tests.statistics.test_smooths import DEFAULT, D, R

BALANCED = {"formula": "y ~ arm + (1 | g)", "family": "lognormal"} | DEFAULT
MEANS = np.log(D["y"]).reshape(12, 15).mean(axis=1)


def sds(own):
    return [each.sd for each in own.result.random_effects]


def effects_of(own):
    return own.model.random.table(own.model.family.parameters, 0.95)


def test_counts_have_the_fit_of_glmer_on_25_nodes():
    own, theirs = fit_of(D, formula="k ~ x + arm + (1 | g)", family="poisson"), R["counts"]
    assert_allclose([*estimates(own), *sds(own)], [*theirs["estimate"], theirs["sd"]], atol=5e-4)
    assert_allclose(column(own.result.coefficients, "se"), theirs["se"], rtol=2e-3)
    assert_allclose(effects_of(own)["estimate"], theirs["effects"], atol=5e-4)
    assert (own.result.n_parameters, own.result.edf, own.result.outcome) == (4, 4, "converged")


def test_correlated_slopes_have_the_fit_of_lmer():
    own, theirs = fit_of(D, formula="y ~ x + (x | g)", family="lognormal"), R["slopes"]
    correlation = own.result.random_effects[1].correlations[0]
    assert_allclose([own.result.loglik, *sds(own), correlation.estimate], [theirs["loglik"], *theirs["sd"]], atol=5e-4)
    assert_allclose(effects_of(own)["estimate"], theirs["effects"], atol=5e-4)


@pytest.mark.parametrize(
    ("name", "formula", "family"),
    [("crossed", "y ~ x + (1 | g) + (1 | h)", "gamma"), ("nested", "k ~ x + (1 | g/part) + (1 | h)", "poisson")],
)
def test_several_groupings_have_the_fit_of_glmmtmb(name, formula, family):
    own, theirs = fit_of(D, formula=formula, family=family), R[name]
    assert_allclose(
        [own.result.loglik, *estimates(own)[:2], *sds(own)],
        [theirs["loglik"], *theirs["estimate"], *theirs["sd"]],
        atol=5e-4,
    )
    assert_allclose(column(own.result.coefficients, "se")[:2], theirs["se"], rtol=0.01)


@pytest.mark.parametrize(
    "terms", [("(1 | g)", "~ (1 | g)"), ("(x | g) + (1 | h)", "~ z + (1 | h)"), ("(1 | g/part)", "~ 1")], ids=str
)
def test_the_marginal_gradient_and_information_are_those_of_its_value(terms):
    columns = D | {"event": 1.0 * (D["z"] < 0.6)}
    own = fitted_of(columns, formula=f"y ~ x + {terms[0]}", shape_formulas={"shape": terms[1]}, censoring=RIGHT)
    marginal, point = own.marginal(own.unconditional), own.marginal_point + 0.05
    _, (gradient,), (information,) = marginal(point[None], ALONE)
    steps = 1e-4 * np.eye(len(point))
    assert_allclose(
        gradient, [(marginal.value(point + step) - marginal.value(point - step)) / 2e-4 for step in steps], atol=0.05
    )
    bends = [(marginal(point - step[None], ALONE).gradient[0] - gradient) / 1e-4 for step in steps]
    assert_allclose(information, bends, atol=0.03 * np.abs(information).max())


def test_a_censored_likelihood_is_the_integral_over_each_groups_effect():
    columns = rows_of(D, np.arange(0, 180, 5)) | {"event": 1.0 * (np.arange(36) % 3 > 0)}
    own = fit_of(columns, formula="y ~ x + (1 | g)", censoring=RIGHT)
    (level, slope, log_shape), (sd,), effects = estimates(own), sds(own), np.linspace(-8, 8, 2001)[:, None]
    law = stats.weibull_min(np.exp(log_shape), scale=np.exp(level + slope * columns["x"] + sd * effects))
    rows = np.where(columns["event"], law.logpdf(columns["y"]), law.logsf(columns["y"]))
    each = integrate.simpson(
        np.exp(rows.reshape(-1, 12, 3).sum(axis=2)) * stats.norm.pdf(effects), x=effects[:, 0], axis=0
    )
    assert (sd > 0.2, own.result.loglik) == (True, pytest.approx(np.log(each).sum(), abs=0.005))


def test_a_balanced_design_has_the_intervals_of_the_analysis_of_variance():
    own, exact = fit_of(D, **BALANCED), stats.ttest_ind(MEANS[::2], MEANS[1::2])
    arm, (sd,) = own.result.coefficients[1], own.result.random_effects
    assert_allclose([arm.lower, arm.upper, arm.p_value], [*exact.confidence_interval(), exact.pvalue], atol=2e-3)
    between, within = (
        (MEANS[::2].var() + MEANS[1::2].var()) * 6,
        np.log(D["y"]).reshape(12, 15).var(axis=1, ddof=1).mean(),
    )
    assert_allclose(
        [sd.upper, sd.lower], np.sqrt(between / stats.chi2.ppf([0.025, 0.975], 10) - within / 15), rtol=0.02
    )
    # The mean of a group of 15 is known about as well as its own rows give it.
    _, lower, upper = np.log(predicted(own.model, rows_of(D, [0]), {"kind": "median"}).values[0, :, 0])
    assert (upper - lower) / 2 == pytest.approx(1.97 * np.sqrt(within / 15), rel=0.06)


def test_nested_groups_have_remls_errors_and_a_known_part_has_those_of_the_mixed_model_equations():
    own = fit_of(D, formula="y ~ x + arm + (1 | g/part)", family="lognormal", **DEFAULT)
    assert_allclose(np.linalg.norm(own.model.widening.factor, axis=1)[:3], R["nested_reml_se"], rtol=0.02)
    inner, outer = sds(own)
    design = np.column_stack(
        [
            np.ones(180),
            D["x"],
            D["arm"],
            np.eye(12)[D["g"].astype(int) - 1],
            np.eye(36)[(3 * D["g"] + D["part"]).astype(int) - 4],
        ]
    )
    prior = block_diag(np.zeros((3, 3)), np.eye(12) / outer**2, np.eye(36) / inner**2)
    error = np.sqrt(
        design[0] @ np.linalg.solve(design.T @ design / own.result.shapes["sigma"].estimate ** 2 + prior, design[0])
    )
    _, lower, upper = np.log(predicted(own.model, rows_of(D, [0]), {"kind": "median"}).values[0, :, 0])
    assert 1 < (upper - lower) / 2 / 1.96 / error < 1.2


def test_a_new_blank_or_absent_level_has_the_populations_distribution():
    own = fit_of(D, formula="y ~ x + (x | g)", family="lognormal")
    law = stats.lognorm(
        np.sqrt([1, 2] @ own.model.random.blocks[0].population.values @ [1, 2] + np.exp(2 * estimates(own)[2])),
        scale=np.exp(estimates(own)[:2] @ [1, 2]),
    )
    asked = [{"kind": "mean"}, {"kind": "variance"}, {"kind": "quantile", "p": 0.99}, {"kind": "hazard", "at": 30}]
    mixed = predicted(own.model, {"x": np.full(3, 2.0), "g": np.array([99, np.nan, 1])}, *asked)
    for values in (
        mixed.values[:, 0, 0],
        mixed.values[:, 0, 1],
        predicted(own.model, {"x": np.array([2.0])}, *asked).values[:, 0, 0],
    ):
        assert_allclose(values, [law.mean(), law.var(), law.ppf(0.99), law.pdf(30) / law.sf(30)], rtol=1e-5)
    assert [(note.code, note.rows) for note in mixed.notes] == [("unseen_level", [1, 2])]
    assert_allclose(mixed.values[..., 2:], predicted(own.model, {"x": np.array([2.0]), "g": np.ones(1)}, *asked).values)
    found = scored(own.model, {"x": np.array([2.0]), "y": np.array([9.0])})
    assert found.log_score == pytest.approx(law.logpdf(9), abs=1e-5)


def test_a_new_levels_counts_and_zeros_are_mixtures_too():
    scores, counts = np.linspace(-8, 8, 801)[:, None], np.arange(400)
    chances = stats.norm.pdf(scores[:, 0]) / stats.norm.pdf(scores).sum()
    own = fit_of(D, formula="k ~ (1 | g)", family="poisson")
    masses = chances @ stats.poisson.pmf(counts, np.exp(estimates(own)[0] + sds(own)[0] * scores))
    asked = [{"kind": "mean"}, {"kind": "variance"}, {"kind": "pdf", "at": 2}, {"kind": "quantile", "p": 0.9}]
    expected = [mean := masses @ counts, masses @ (counts - mean) ** 2, masses[2], np.cumsum(masses).searchsorted(0.9)]
    assert_allclose(predicted(own.model, {"x": np.zeros(1)}, *asked).values[:, 0, 0], expected, rtol=1e-4)
    own = fit_of(D | {"y": D["y"] * (D["k"] > 2)}, formula="y ~ 1", family="gamma", zero="~ (1 | g)")
    zero = chances @ expit(estimates(own)[2] + sds(own)[0] * scores[:, 0])
    found = predicted(own.model, {"x": np.zeros(1)}, {"kind": "cdf", "at": 0}, {"kind": "mean"})
    assert_allclose(found.values[:, 0, 0], [zero, (1 - zero) * np.exp(estimates(own)[0])], rtol=1e-4)


def test_a_total_shares_the_effect_of_one_new_group_and_not_those_of_many():
    own = fit_of(D, formula="k ~ (1 | g)", family="poisson", **DEFAULT)
    one, many, known = (
        total(own.model, Table.of({"g": g}), TotalSpec()) for g in (np.full(180, 99.0), 99.0 + np.arange(180), D["g"])
    )
    assert one.estimate == pytest.approx(many.estimate)
    assert np.log(one.upper / one.lower) / 2 == pytest.approx(
        stats.t.ppf(0.975, 11) * sds(own)[0] * np.sqrt(13 / 11), rel=0.12
    )
    assert many.upper / many.lower < 0.4 * one.upper / one.lower
    assert (known.mean_upper - known.mean_lower) / 2 == pytest.approx(1.96 * np.sqrt(D["k"].sum()), rel=0.25)


def test_groups_that_do_not_differ_are_a_boundary_with_the_plain_fits_estimates():
    columns = D | {"y": D["y"] / np.exp(MEANS).repeat(15)}
    own, plain = (
        fit_of(columns, formula="y ~ (1 | g)", family="lognormal", **DEFAULT),
        fit_of(columns, formula="y ~ 1", family="lognormal"),
    )
    assert (own.result.outcome, codes(own.result.notes), sds(own)) == ("boundary", ["boundary"], [0])
    assert_allclose([own.result.loglik, *estimates(own)], [plain.result.loglik, *estimates(plain)], atol=1e-5)
    assert own.result.random_effects[0].upper > 0


def test_frequencies_are_repeated_rows_and_neither_order_nor_units_matter():
    columns = rows_of(D, np.arange(0, 180, 3)) | {"count": 1.0 + np.arange(60) % 3}
    options = {"formula": "y ~ x + (x | g)", "family": "gamma"} | DEFAULT
    plain = rows_of(repeated(columns), np.random.default_rng(0).permutation(120))
    one, other = fit_of(columns, weights=FREQUENCY, **options), fit_of(plain | {"x": 1e3 * plain["x"] + 2e7}, **options)
    slope, scaled = one.result.coefficients[1], other.result.coefficients[1]
    assert_allclose(
        [one.result.loglik, slope.estimate, slope.upper],
        [other.result.loglik, 1e3 * scaled.estimate, 1e3 * scaled.upper],
        atol=5e-3,
    )


def test_sparse_and_dense_solutions_agree_with_the_whole_inverse(monkeypatch):
    rng = np.random.default_rng(0)
    inner = rng.integers(40, size=300)
    for others in ([inner // 4, inner // 8], [rng.integers(9, size=300), inner // 4]):
        every, widths = [inner, *others], [2, 1, 2]
        counts, loadings = [own.max() + 1 for own in every], [rng.normal(size=(300, width)) for width in widths]
        design = np.hstack(
            [
                (np.eye(m)[own][:, :, None] * z[:, None]).reshape(300, -1)
                for m, own, z in zip(counts, every, loadings, strict=True)
            ]
        )
        whole, starts = design.T @ design + np.eye(design.shape[1]), np.cumsum([0, *np.multiply(counts, widths)])
        for cells in (0, 10**6):
            monkeypatch.setattr(arrow, "_DENSE_CELLS", cells)
            monkeypatch.setattr(arrow, "_DENSE_SHARE", 2)
            pattern = arrow.Pattern.of(every, counts, widths)
            places = {
                (i, j): (lines - pattern.spans[i].start + starts[i], columns - pattern.spans[j].start + starts[j])
                for (i, j), (lines, columns) in pattern.places.items()
            }
            own = arrow.Arrow(pattern, {key: whole[at] for key, at in places.items()})
            assert own.log_determinant == pytest.approx(np.linalg.slogdet(whole).logabsdet)
            for key, at in places.items():
                assert_allclose(own.inverse[key], np.linalg.inv(whole)[at], atol=1e-12)
            found = own.solve([np.ones((m, width, 1)) for m, width in zip(counts, widths, strict=True)])
            assert_allclose(whole @ np.concatenate([each.ravel() for each in found]), 1)


def test_folds_and_resamples_keep_groups_whole():
    own = fitted_of(D, formula="y ~ x + (1 | g/part)")
    assert all(set(held.reshape(12, 15).sum(axis=1)) == {0, 15} for held in held_out_weights(own.problem, 4))
    inner, outer = resampled_groups(own.unconditional, np.random.default_rng(0)).groupings
    assert (set(np.bincount(inner.codes)), set(np.bincount(outer.codes)), outer.count) == ({5}, {15}, 12)
    with pytest.raises(Refusal, match="Crossed groups"):
        analyse(fitted_of(D, formula="y ~ (1 | g) + (1 | h)"), kind="bootstrap", replicates=19)


@pytest.mark.parametrize("resample", ["cases", "parametric"])
def test_a_bootstrap_has_the_error_of_the_groups(resample):
    own = fitted_of(D, **BALANCED)
    found = analyse(own, kind="bootstrap", resample=resample, replicates=199).result.coefficients[1]
    assert found.se == pytest.approx(np.sqrt((MEANS[::2].var() + MEANS[1::2].var()) / 6), rel=0.15)


def test_cross_validation_scores_a_held_out_group_by_the_population_for_every_candidate():
    ranking = compared(
        D, family="lognormal", candidates=[{"formula": "~ 1"}, {"formula": "~ (1 | g)"}], folds=12
    ).ranking
    logs = np.log(D["y"])
    # In a balanced design both fit the mean and the variance of the other groups' rows.
    expected = np.mean(
        [
            stats.lognorm(logs[D["g"] != g].std(), scale=np.exp(logs[D["g"] != g].mean())).logpdf(D["y"][D["g"] == g])
            for g in range(1, 13)
        ]
    )
    assert_allclose(column(ranking, "log_score"), expected, atol=1e-4)


def test_tests_of_fit_hold_in_small_groups_and_influence_follows_exact_deletions():
    rng, g = np.random.default_rng(1), np.arange(2000.0) // 2
    y = rng.weibull(2, 2000) * np.exp(rng.normal(size=1000)).repeat(2)
    right, wrong = (
        fitted_of({"g": g, "y": y}, formula="y ~ (1 | g)", family=family) for family in ("weibull", "inverse_weibull")
    )
    p_values = [analyse(own, kind="envelope", replicates=99).result.p_value for own in (right, wrong)]
    assert p_values[0] > 0.05 >= p_values[1]
    options = {"formula": "y ~ x + (1 | g)", "family": "lognormal"}
    changes = analyse(own := fitted_of(D, **options), kind="influence").table["change:scale:x"]
    for row in np.argsort(-np.abs(changes))[:3]:
        without = estimates(fit_of(rows_of(D, np.delete(np.arange(180), row)), **options))[1]
        assert changes[row] == pytest.approx(without - own.model.estimate[1], rel=0.1)


def test_an_export_predicts_alike_and_a_damaged_one_is_refused():
    own = fit_of(D, formula="y ~ s(t) + (x | g) + (1 | h)", family="gamma", **DEFAULT)
    again = Model.model_validate_json(own.model.model_dump_json())
    check_model(again, own.result, Limits())
    assert_allclose(
        *(predicted(model, rows_of(D, [0, 99]), {"kind": "interval"}).values for model in (own.model, again))
    )
    damaged = own.model.model_dump()
    damaged["random"]["blocks"][0]["slopes"] = damaged["random"]["blocks"][0]["covariances"]
    with pytest.raises(Refusal, match="do not match its coefficients"):
        check_model(Model.model_validate(damaged), own.result, Limits())


@pytest.mark.parametrize(
    ("formula", "message"),
    [("y ~ (1 | arm:arm2)", "one level"), ("y ~ (1 | g) + (x | g)", "two random effects of 'Intercept'")],
)
def test_groups_that_cannot_be_fitted_are_refused_by_name(formula, message):
    with pytest.raises(Refusal, match=message):
        fit_of(D | {"arm": np.ones(180), "arm2": np.ones(180)}, formula=formula)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_the_means_of_small_known_groups_add_up_to_their_responses(family):
    rng, g = np.random.default_rng(0), np.arange(3000.0) // 2
    means = 0.3 * np.exp(rng.normal(0, 0.8, 1500)).repeat(2)
    columns = {"g": g, "y": 1.0 * rng.poisson(means) if family == "poisson" else rng.exponential(means)}
    own = fit_of(columns, formula="y ~ (1 | g)", family=family, **DEFAULT)
    mean, interval = predicted(own.model, columns, {"kind": "mean"}, {"kind": "interval"}).values
    assert mean[0].sum() == pytest.approx(columns["y"].sum(), rel=0.04)
    if family == "gamma":
        new = rng.exponential(means, (20, 3000))
        assert_allclose([np.mean(new < interval[1]), np.mean(new > interval[2])], 0.025, atol=0.006)


def test_a_climb_that_sticks_for_want_of_nodes_reaches_the_top_of_the_exact_integral():
    """The effects are wide beside the family's light tail, so five nodes are out by 2 in the log-likelihood."""
    case = Case("odd_loglogistic_maxwell", 300, False, True, 53, "groups")
    columns, result = case.data(), fit(case.problem().asking(intervals="normal")).result
    scores = np.linspace(-7, 7, 1401)[:, None]

    def loglik(point):
        *line, log_alpha, sd = point
        scale = np.exp(design(columns["x"], columns["group"]) @ line + sd * scores) / np.sqrt(2)
        own, alpha = stats.maxwell(scale=scale), np.exp(log_alpha)
        below, above = own.logcdf(columns["y"]), _maxwell_log_survival((columns["y"] / scale) ** 2 / 2)
        rows = log_alpha + own.logpdf(columns["y"]) + (alpha - 1) * (below + above)
        rows = rows - 2 * np.logaddexp(alpha * below, alpha * above)
        by_group = rows.reshape(len(scores), -1, 6).sum(axis=2) + stats.norm.logpdf(scores)
        return (special.logsumexp(by_group, axis=0) + np.log(0.01)).sum()

    point = np.append(column(result.coefficients, "estimate"), result.random_effects[0].sd)
    assert result.outcome == "converged"
    assert result.loglik == pytest.approx(loglik(point), abs=0.02)
    assert all(loglik(point + move) < loglik(point) for move in 0.03 * np.vstack([np.eye(5), -np.eye(5)]))


def _maxwell_log_survival(x):
    return np.log(special.erfcx(np.sqrt(x)) + 2 * np.sqrt(x / np.pi)) - x


def test_shapes_that_ran_to_an_edge_without_the_effects_come_back_to_a_higher_top():
    """The rows are from this family. At the edge, where both searches end, the marginal likelihood is 1.2 lower."""
    case = Case("beta_maxwell", 300, True, False, 61, "groups")
    result = fit(case.problem().asking(intervals="normal")).result
    assert result.outcome == "converged"
    assert np.abs(column(result.coefficients, "estimate")[-2:]).max() < 2


def six_groups(seed):
    """Samples with a random slope, and an arm that has no effect."""
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(6), 6)
    while True:
        x, (levels, slopes) = rng.normal(size=36), rng.normal(0, [[0.6], [0.3]], (2, 6))
        y = np.exp(levels[g] + slopes[g] * x + rng.normal(0, 0.5, 36))
        yield {"y": y, "x": x, "g": 1.0 * g, "arm": 1.0 * (g % 2)}


def arm_of(columns):
    own = fit_of(columns, formula="y ~ x + arm + (x | g)", family="lognormal", intervals="small_sample")
    return own.result.coefficients[2]


def test_with_a_random_slope_and_six_groups_an_interval_between_them_still_covers():
    """Half these fits put the correlation at ±1. On Satterthwaite's rule alone, 8 of the 40 intervals miss."""
    assert 36 <= sum(own.lower < 0 < own.upper for own in map(arm_of, islice(six_groups(1), 40))) < 40


def test_a_climb_that_levels_off_among_the_deviations_lets_no_coefficient_run_away():
    """The intercepts' deviation is nearly 0, so the error is about that of least squares with six slopes."""
    columns = next(islice(six_groups(5), 139, None))
    x = design(columns["arm"], *(columns["x"] * (columns["g"] == k) for k in range(6)))
    _, squares, inverse = least_squares(x, np.log(columns["y"]))
    arm = arm_of(columns)
    assert arm.lower < arm.estimate < arm.upper
    assert arm.se == pytest.approx(np.sqrt(squares / 28 * inverse[1, 1]), rel=0.3)
