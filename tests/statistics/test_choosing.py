import numpy as np
import pytest
from scipy import stats

from benchmarks.local import RIGHT, analyse, problem_of
from models.choosing.comparison import ComparisonSpec, compare, read_candidates
from models.choosing.selection import SelectionSpec, select
from models.choosing.validation import held_out_weights
from models.core.progress import unreported
from models.core.specification import Limits
from models.core.table import Table
from models.inference.fitted import Fitted
from models.likelihood.formulas import read_formulas
from models.likelihood.problem import prepare
from models.studies.specification import StudySpec
from models.studies.study import Study
from tests.conftest import R


def compared(columns, **options):
    spec, table = ComparisonSpec(**options), Table.of(columns)
    candidates = {str(k): each for k, each in enumerate(read_candidates(spec, table.names, Limits()))}
    return compare(spec, candidates, table, Limits(), unreported)[0]


def selected(columns, **options):
    spec, rule = SelectionSpec(family="weibull", **options).parts()
    return select(
        read_formulas(spec, list(columns), Limits()), rule, Table.of(columns), Limits(), ("s", "f"), unreported
    )


def studied(**options):
    study = Study(StudySpec(**options))
    return study.report([study.run(share, unreported) for share in study.shares()]).items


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


def test_a_study_of_an_exponential_has_its_closed_forms():
    (item,) = studied(family="exponential", parameters={"scale": 3}, sample_sizes=[20], replicates=4000)
    ends = 20 * np.exp(np.array([-1, 1]) * stats.norm.ppf(0.975) / np.sqrt(20))
    assert item.bias == pytest.approx(0, abs=3 * item.bias_se)
    assert item.mse == pytest.approx(9 / 20, abs=3 * item.mse_se)
    assert item.coverage == pytest.approx(np.diff(stats.gamma.cdf(ends, 20))[0], abs=3 * item.coverage_se)


@pytest.mark.parametrize("family", ["weibull", "gamma_maxwell"])
@pytest.mark.parametrize("censoring", [None, {"share": 0.4}])
def test_default_intervals_cover_where_the_textbook_ones_do_not(family, censoring):
    options = {
        "family": family,
        "parameters": {"shape" if family == "weibull" else "alpha": 2},
        "coefficients": {"Intercept": 1, "a": 0.3, "b": 0, "c": -0.5},
        "covariates": {
            "a": {"distribution": "normal"},
            "b": {"distribution": "uniform"},
            "c": {"distribution": "bernoulli"},
        },
        "censoring": censoring,
        "sample_sizes": [50],
        "replicates": 1500,
    }
    assert [item.coverage for item in studied(**options)[1:]] == pytest.approx([0.95] * 4, abs=0.02)
    assert studied(**options, intervals="normal")[-1].coverage < 0.93


def test_the_papers_table_1():
    scale, alpha = studied(family="gamma_maxwell", parameters={"scale": 2.75, "alpha": 2}, sample_sizes=[50])
    assert (scale.average, alpha.average, scale.mse, alpha.mse) == pytest.approx((2.68, 2.17, 0.07, 0.25), abs=0.05)


def test_contamination_biases_the_plain_fit_alone():
    options = {"family": "lognormal", "parameters": {"scale": 1, "sigma": 0.3}, "sample_sizes": [100], "replicates": 10}
    options["contamination"] = {"share": 0.1, "factor": 100}
    assert abs(studied(**options, estimator={"method": "robust"})[1].bias) < 0.03 < 0.8 < studied(**options)[1].bias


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
