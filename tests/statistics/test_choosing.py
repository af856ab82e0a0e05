import numpy as np
import pytest
from scipy import stats

from benchmarks.local import RIGHT, analyse, problem_of
from models.choosing.validation import _trained
from models.core.records import Refusal
from models.core.specification import Limits
from models.core.table import Table
from models.diagnostics.likelihood_ratio import likelihood_ratio
from models.estimators.stepwise import reselect
from models.inference.fitted import Fitted
from models.inference.resampling import held_out_weights, resampled_weights
from models.likelihood.formulas import read_formulas
from models.likelihood.problem import prepare
from tests.conftest import R
from tests.statistics.entry_points import (
    CLUSTERS,
    DEFAULTS,
    FREQUENCY,
    SAMPLING,
    codes,
    column,
    compared,
    estimates,
    fields,
    fit_of,
    fitted_of,
    note,
    selected,
)
from tests.statistics.oracles import R_INFERENCE, design, distances, exponential_crps, weibull, weibull_measures


def test_candidates_share_their_rows_and_one_that_fails_is_listed(columns):
    candidates = [{}, {"formula": "~ x + high"}, {"formula": "~ x + I(2 * x)"}, {"family": "lomax"}]
    result = compared(columns, formula="y ~ x", family="weibull", candidates=candidates, criterion="bic")
    bics = np.array([line.criteria.bic for line in result.ranking])
    assert (result.n, result.failed[0].error.code) == (np.isfinite(columns["high"]).sum(), "collinear")
    assert [line.weight for line in result.ranking] == pytest.approx(np.exp(-bics / 2) / np.exp(-bics / 2).sum())
    assert sorted(bics) == list(bics)


def test_leave_one_out_is_the_log_score_of_refits(columns):
    y = columns["y"][:25]
    expected = np.mean([stats.expon.logpdf(y[k], scale=np.delete(y, k).mean()) for k in range(25)])
    assert compared({"y": y}, formula="y ~ 1", families=["exponential"], folds=25).ranking[
        0
    ].log_score == pytest.approx(expected, abs=1e-5)


def test_a_mix_of_estimators_is_cross_validated_and_clusters_stay_whole(columns):
    result = compared(columns, formula="y ~ x", family="weibull", candidates=[{}, {"estimator": {"method": "robust"}}])
    assert (result.criterion, result.folds) == ("log_score", 5)
    problem = problem_of(
        columns, formula="y ~ x", family="weibull", covariance={"type": "cluster", "column": "cluster"}
    )
    held = np.array(list(held_out_weights(problem, 4)))
    assert (held.sum(axis=0) == 1).all()
    assert set(held.reshape(4, 20, 6).sum(axis=2).ravel()) == {0, 6}


@pytest.mark.parametrize("direction", ["backward", "both"])
def test_selection_agrees_with_r(columns, direction):
    result, chosen = selected(columns, formula="y ~ x * h + g + u", censoring=RIGHT, direction=direction)
    assert sorted(result.terms) == sorted(np.atleast_1d(R["step"]))
    assert result.steps[-1].value == pytest.approx(chosen.result.criteria.aic)
    assert (chosen.result.selected_by, chosen.result.notes[0].code) == ("s", "selected")


@pytest.mark.parametrize("criterion", ["aic", "p_value"])
def test_an_interaction_keeps_its_main_effects_and_the_rows_stay(columns, criterion):
    columns["y"] = columns["y"] * np.exp((columns["u"] - 5) * (columns["h"].codes - 0.5))
    columns["z"] = np.where(np.arange(120) < 9, np.nan, np.sin(np.arange(120)))
    result, chosen = selected(columns, formula="y ~ u * h + z", criterion=criterion)
    assert (result.terms, chosen.result.n) == (["u", "h", "u:h"], 111)


def test_a_bootstrap_selects_again(columns):
    _, chosen = selected(columns, formula="y ~ x + u", direction="forward")
    problem = problem_of(columns, **dict(chosen.model.spec))
    shares = analyse(Fitted(problem, chosen.model), kind="bootstrap", replicates=60).result.selected_share
    assert shares["x"] == 1
    assert 0 < shares["u"] < 0.8


def test_a_term_that_runs_away_is_not_significant_for_that(columns):
    columns["alone"] = np.eye(120)[np.argmin(np.where(columns["event"], np.inf, columns["y"]))]
    assert selected(columns, formula="y ~ alone + x", censoring=RIGHT, criterion="p_value")[0].terms == ["x"]


def test_a_bootstrap_keeps_the_names_of_an_interaction(columns):
    _, chosen = selected(columns, formula="y ~ x:h + h + x", keep=["x:h"])
    problem = prepare(
        read_formulas(chosen.model.spec, list(columns), Limits()), Table.of(columns), Limits(), chosen.model.plans
    )
    result = analyse(Fitted(problem, chosen.model), kind="bootstrap", replicates=19).result
    assert (result.selected_share["x:h"], result.coefficients[3].se > 0) == (1, True)


def test_a_comparisons_line_has_the_figures_of_its_own_fit(columns):
    result = compared(columns, families=["inverse_exponential", "weibull"])
    line, own, x = result.ranking[0], fit_of(columns), design(columns["x"])
    measures = weibull_measures(estimates(own), x, columns["y"])
    names = ("loglik", "deviance", "deviance_per_df", "mse", "theil")
    assert fields(line, *names) == pytest.approx([measures[name] for name in names])
    assert fields(line, "ks", "w_star", "a_star") == pytest.approx(
        distances(weibull(estimates(own), x).cdf(columns["y"]))
    )
    assert (line.fit_id, line.family, line.formula, line.n_parameters) == ("1", "weibull", "y ~ x", 3)
    assert (line.criteria.aic, line.plug_in_criteria, line.log_score) == (pytest.approx(measures["aic"]), None, None)
    assert (result.criterion, result.folds, result.n, result.failed, result.notes) == ("aic", None, 120, [], [])


@pytest.mark.parametrize("criterion", ["aic", "aicc", "bic", "hqic"])
def test_ranks_deltas_and_akaike_weights_follow_the_criterion(columns, criterion):
    formulas = ["y ~ x + u", "y ~ x", "y ~ x + g"]
    costs = np.array([getattr(fit_of(columns, formula=text).result.criteria, criterion) for text in formulas])
    candidates, deltas = [{"formula": text} for text in formulas], np.sort(costs) - costs.min()
    ranking = compared(columns, family="weibull", candidates=candidates, criterion=criterion).ranking
    assert [(line.rank, int(line.fit_id)) for line in ranking] == list(enumerate(np.argsort(costs), 1))
    assert column(ranking, "delta") == pytest.approx(deltas)
    assert column(ranking, "weight") == pytest.approx(np.exp(-deltas / 2) / np.exp(-deltas / 2).sum())


@pytest.mark.parametrize(("criterion", "best"), [("log_score", np.max), ("crps", np.min)])
def test_cross_validated_scores_rank_and_weigh_the_candidates(columns, criterion, best):
    columns = {"y": columns["y"][:20]}
    ranking = compared(
        columns, formula="y ~ 1", families=["exponential", "gamma"], folds=20, criterion=criterion
    ).ranking
    scores, likelihoods = column(ranking, criterion), np.exp(20 * column(ranking, "log_score"))
    assert (scores[0], column(ranking, "delta")) == (best(scores), pytest.approx(np.abs(scores - scores[0])))
    assert column(ranking, "weight") == pytest.approx(likelihoods / likelihoods.sum())


@pytest.mark.parametrize(
    ("options", "folds", "fold_of"),
    [
        ({"covariance": CLUSTERS, "weights": SAMPLING}, 20, lambda columns: columns["cluster"]),
        (
            {"covariance": {"type": "hac", "time": "exit"}},
            4,
            lambda columns: stats.rankdata(columns["exit"], "ordinal"),
        ),
    ],
    ids=["clusters", "runs of time"],
)
def test_each_fold_is_scored_by_the_fit_to_the_others(columns, options, folds, fold_of):
    y, weights = columns["y"], columns["count"] if "weights" in options else np.ones(120)
    fold = (fold_of(columns) - 1) * folds // fold_of(columns).max()
    means = np.array([np.average(y, weights=weights * (fold != own)) for own in fold])
    (line,) = compared(columns, formula="y ~ 1", families=["exponential"], folds=folds, **options).ranking
    expected = np.average([stats.expon.logpdf(y, scale=means), exponential_crps(y, means)], axis=1, weights=weights)
    assert [line.log_score, line.crps] == pytest.approx(expected, rel=1e-5)


def test_folds_share_out_the_copies_of_a_row(columns):
    problem = problem_of(
        columns | {"count": 100 * columns["count"]}, formula="y ~ x", family="weibull", weights=FREQUENCY
    )
    held = np.array(list(held_out_weights(problem, 4)))
    assert (held.sum(axis=0) == 100 * columns["count"]).all()
    assert held.sum(axis=1) / held.sum() == pytest.approx(0.25, abs=0.01)


def test_a_comparison_warns_of_dropped_rows_and_of_a_criterion_that_does_not_hold(columns):
    result = compared(columns, formula="y ~ high", families=["weibull"], covariance=CLUSTERS, criterion="aic")
    assert codes(result.notes) == ["rows_dropped", "pseudo_likelihood"]
    assert result.notes[0].count == np.isnan(columns["high"]).sum()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"criterion": "crps", "censoring": RIGHT}, "no CRPS"),
        ({"criterion": "aic", "candidates": [{}, {"estimator": {"method": "robust"}}]}, "different estimators"),
        ({"candidates": [{"formula": "u ~ x"}]}, "the response 'y'"),
        ({"shape_formulas": {"sigma": "~ x"}}, "No candidate has the shape 'sigma'"),
        ({"folds": 121}, "No candidate could be fitted. 121 folds"),
    ],
)
def test_a_comparison_that_cannot_be_fair_is_refused(columns, options, words):
    with pytest.raises(Refusal, match=words):
        compared(columns, family="weibull", **options)


@pytest.mark.parametrize("name", R_INFERENCE["steps"])
def test_each_step_and_its_criterion_agree_with_r(columns, name):
    (direction, criterion), expected = name.split("_"), R_INFERENCE["steps"][name]
    result, _ = selected(
        columns, formula="y ~ x * h + g + u", censoring=RIGHT, direction=direction, criterion=criterion
    )
    signs = {"add": "+", "drop": "-"}
    assert [f"{signs[step.action]} {step.term}" for step in result.steps[1:]] == expected["moves"]
    assert column(result.steps, "value") == pytest.approx(expected["values"], abs=1e-5)
    assert (result.steps[0].action, result.steps[-1].terms, result.formula) == ("start", ["x", "h"], "y ~ x + h")
    assert (result.fit_id, codes(result.notes)) == ("f", ["selected"])


def test_selection_by_p_value_moves_the_most_extreme_term_until_alpha_stops_it(columns):
    options, wald = {"censoring": RIGHT, "criterion": "p_value"}, R_INFERENCE["right"]["wald"]["p_value"]
    _, dropped = selected(columns, formula="y ~ x + g", alpha=0.9 * wald, **options)[0].steps
    assert (dropped.term, dropped.value) == ("g", pytest.approx(wald, rel=1e-4))
    start, *added = selected(columns, formula="y ~ g + x", alpha=1.1 * wald, direction="forward", **options)[0].steps
    assert (start.value, [step.term for step in added]) == (None, ["x", "g"])
    assert selected(columns, formula="y ~ g + u", alpha=1e-9, **options)[0].steps[1].term == "u"


def test_kept_terms_stay_and_a_step_that_cannot_be_fitted_is_passed_over(columns):
    assert selected(columns, formula="y ~ x + u", keep=["u"])[0].terms == ["x", "u"]
    result, _ = selected(columns, formula="y ~ x + I(2 * x)", direction="forward", keep=["x"])
    assert result.terms == ["x"]
    assert note(result.notes, "step_failed").message.startswith("Passed over y ~ x + I(2 * x): ")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"keep": ["z"]}, "`keep` names 'z'"),
        ({"criterion": "p_value", "estimator": {"method": "bayes"}}, "no p-values"),
        ({"covariance": CLUSTERS}, "Select by `p_value`"),
    ],
)
def test_a_rule_that_does_not_hold_is_refused(columns, options, words):
    with pytest.raises(Refusal, match=words):
        selected(columns, **options)


def test_a_selected_fits_bootstrap_counts_a_dropped_term_as_zero_and_its_likelihood_ratio_warns(columns):
    options = {"formula": "y ~ h", "family": "exponential"}
    own = Fitted(problem_of(columns, **DEFAULTS | options), selected(columns, **options)[1].model)
    result = analyse(own, kind="bootstrap", replicates=59).result
    drawn, y = resampled_weights(own.problem, np.random.default_rng(0), 59), columns["y"]
    groups = np.eye(2)[columns["h"].codes]
    logs = np.log((drawn * y) @ groups / (drawn @ groups))
    kept = 120 * np.log(drawn @ y / 120) - np.vecdot(drawn @ groups, logs) > 1
    assert (result.interval, result.selected_share) == ("percentile", {"h": pytest.approx(kept.mean())})
    assert result.coefficients[1].se == pytest.approx((kept * (logs[:, 1] - logs[:, 0])).std(ddof=1), rel=1e-4)
    assert codes(likelihood_ratio(own, fitted_of(columns, formula="y ~ 1", family="exponential")).notes) == ["selected"]


@pytest.mark.parametrize("formula", ["y ~ alone", "y ~ C(alone, reference=1)", "y ~ 0 + C(alone)"])
@pytest.mark.parametrize("lone", [0.01, 300])
def test_a_level_that_only_the_held_out_row_has_is_scored_as_the_other_rows_are(columns, formula, lone):
    y, alone = np.r_[columns["y"][:19], lone], np.r_[np.zeros(19), 1]
    means = np.r_[(y[:19].sum() - y[:19]) / 18, y[:19].mean()]
    (line,) = compared({"y": y, "alone": alone}, formula=formula, families=["exponential"], folds=20).ranking
    expected = [stats.expon.logpdf(y, scale=means).mean(), exponential_crps(y, means).mean()]
    assert [line.log_score, line.crps] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("formula", ["y ~ x + alone", "y ~ 0 + x + alone", "y ~ 0 + alone"])
@pytest.mark.parametrize("frequency", [1, 1e9])
def test_a_folds_coefficients_owe_nothing_to_the_responses_that_it_holds_out(columns, formula, frequency):
    rows = {"x": columns["x"][:20], "alone": np.r_[np.zeros(19), 1], "count": np.full(20, float(frequency))}
    fits = (
        fitted_of(rows | {"y": np.r_[columns["y"][:19], lone]}, formula=formula, weights=FREQUENCY) for lone in (1, 300)
    )
    one, other = (_trained(own, (frequency * (1 - rows["alone"]))[None])[0][1] for own in fits)
    assert one == pytest.approx(other, abs=1e-3)


@pytest.mark.parametrize(("copies", "has_distances"), [(1, True), (10**6, False)])
def test_a_comparison_says_why_huge_censored_frequencies_have_no_distances(columns, copies, has_distances):
    counted = columns | {"count": columns["count"] * copies}
    result = compared(counted, families=["weibull"], weights=FREQUENCY, censoring=RIGHT)
    assert np.isfinite(result.ranking[0].ks) == has_distances
    assert ("no_distances" in codes(result.notes)) != has_distances


def test_a_resample_without_the_reference_level_is_not_selected_from(columns):
    table = columns | {"y": columns["y"] * np.exp(3.0 * columns["g"].codes)}
    own = Fitted.of(problem_of(table, **DEFAULTS | {"formula": "y ~ g"}), selected(table, formula="y ~ g")[1].model)
    whole, partial = reselect(own, np.array([np.ones(120), columns["g"].codes > 0]), chosen := [])
    assert whole == pytest.approx(own.model.estimate, abs=1e-6)
    assert np.isnan(partial).all()
    assert chosen == [["g"]]
