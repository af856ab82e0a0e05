"""Whatever fits a model again must give the fit that a user would get."""

import numpy as np
import pytest

from benchmarks import local
from benchmarks.local import RIGHT, analyse, fit_columns, fitted, problem_of
from models.choosing.selection import SelectionSpec, select
from models.core.progress import unreported
from models.core.specification import Limits
from models.core.table import Categorical, Table
from models.inference.fitted import Fitted
from models.likelihood.formulas import read_formulas
from models.studies.specification import StudySpec
from models.studies.study import Study

FREQUENCY = {"column": "count", "kind": "frequency"}


@pytest.mark.parametrize(
    ("family", "shapes", "replicates"),
    [("transmuted_weibull", {"shape": 2, "lambda": 0.5}, 12), ("weibull", {"shape": 2}, 30)],
)
def test_a_study_averages_the_fits_that_a_user_would_get(family, shapes, replicates, monkeypatch):
    samples, draw = [], Study._draw
    monkeypatch.setattr(Study, "_draw", lambda *given: samples.append(draw(*given)) or samples[-1])
    options = {"family": family, "parameters": {"scale": 1} | shapes, "sample_sizes": [50], "intervals": "normal"}
    study = Study(StudySpec(**options, replicates=replicates))
    item = study.report([study.run(share, unreported) for share in study.shares()]).items[1]
    results = [
        fit_columns({"y": np.exp(logs)}, formula="y ~ 1", family=family, intervals="normal").result
        for sample in samples[1:]
        for logs in sample.lower
    ]
    kept = [result.shapes["shape"] for result in results if result.outcome == "converged"]
    assert item.failures == replicates - len(kept)
    assert item.average == pytest.approx(np.mean([shape.estimate for shape in kept]), rel=1e-4)
    assert item.average_length == pytest.approx(np.mean([shape.upper - shape.lower for shape in kept]), rel=5e-3)


def bootstrapped_selection(columns, formula, keep, replicates):
    spec, rule = SelectionSpec(formula=formula, family="lognormal", keep=keep).parts()
    formulas = read_formulas(spec, list(columns), Limits())
    model = select(formulas, rule, Table.of(columns), Limits(), ("s", "f"), unreported)[1].model
    return analyse(
        Fitted(problem_of(columns, **dict(model.spec)), model), kind="bootstrap", replicates=replicates
    ).result


@pytest.mark.parametrize("term", ["scale(x)", "poly(x, 2)", "ns(x, 3)"])
def test_a_selection_with_no_choice_is_bootstrapped_as_the_plain_fit_is(columns, term):
    plain = analyse(fitted(columns, formula=f"y ~ {term}", family="lognormal"), kind="bootstrap", replicates=40).result
    selected = bootstrapped_selection(columns, f"y ~ {term}", [term], 40)
    assert [c.se for c in selected.coefficients] == pytest.approx([c.se for c in plain.coefficients], rel=1e-4)


def test_a_resample_without_the_reference_level_is_not_read_against_another(columns):
    codes = np.r_[0, 0, np.arange(118) % 2 + 1]
    columns |= {"g": Categorical(codes, ("a", "b", "c")), "y": columns["y"] * np.where(codes, 1, 1e6)}
    result = bootstrapped_selection(columns, "y ~ g", ["g"], 60)
    assert result.failures > 0
    assert result.coefficients[2].se < 1


def test_a_parametric_bootstrap_of_a_robust_fit_takes_frequencies_as_rows(columns):
    repeated = {
        name: column[np.repeat(np.arange(120), columns["count"].astype(int))] for name, column in columns.items()
    }
    options = {"formula": "y ~ x", "family": "weibull", "estimator": {"method": "robust"}}
    one, other = (
        analyse(own, kind="bootstrap", resample="parametric", replicates=19).result.coefficients
        for own in (fitted(columns, **options, weights=FREQUENCY), fitted(repeated, **options))
    )
    assert [c.se for c in one] == pytest.approx([c.se for c in other], rel=1e-2)


def compared(columns, **options):
    return local.compared(Table.of(columns), formula="y ~ x", families=["weibull"], **options)[0]


def test_a_comparison_takes_frequencies_of_any_size(columns):
    repeated = {
        name: column[np.repeat(np.arange(120), columns["count"].astype(int))] for name, column in columns.items()
    }
    (few,), (same,) = compared(columns, weights=FREQUENCY).ranking, compared(repeated).ranking
    assert (few.ks, few.w_star, few.a_star) == pytest.approx((same.ks, same.w_star, same.a_star), rel=1e-6)
    columns["count"] = columns["count"] * 1e9
    (many,) = compared(columns, weights=FREQUENCY).ranking
    assert (many.ks, many.a_star / 1e9) == (pytest.approx(few.ks, rel=1e-6), pytest.approx(few.a_star, rel=0.02))
    censored = compared(columns, weights=FREQUENCY, censoring=RIGHT)
    assert (np.isnan(censored.ranking[0].ks), [note.code for note in censored.notes]) == (True, ["no_distances"])
