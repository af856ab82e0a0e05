"""Every long job tells its share done: the share never falls, and stays between 0 and 1."""

import numpy as np
import pytest

from benchmarks.local import ANALYSIS, problem_of
from models.choosing.candidates import ComparisonSpec, read_candidates
from models.choosing.comparison import try_candidates
from models.choosing.selection import SelectionSpec, select
from models.core.specification import Limits
from models.core.table import Table
from models.estimators.fit import fit
from models.likelihood.formulas import read_formulas
from models.optimise import refits
from models.studies.specification import StudySpec
from models.studies.study import Study
from tests.statistics.entry_points import DEFAULTS, fitted_of


@pytest.fixture
def five_batches_in_120(monkeypatch):
    monkeypatch.setattr(refits, "_BATCH_NUMBERS", 24 * (120 + 3**2))
    monkeypatch.setattr("models.diagnostics.bootstrap._SHARE_REPLICATES", 24)


@pytest.mark.usefixtures("five_batches_in_120")
@pytest.mark.parametrize(
    "spec",
    [
        *({"kind": kind, "replicates": 120} for kind in ("bootstrap", "envelope", "goodness_of_fit")),
        {"kind": "influence"},
        {"kind": "sensitivity", "scenarios": [{"drop": [row]} for row in range(1, 6)]},
    ],
    ids=lambda spec: spec["kind"],
)
def test_an_analysis_reports_the_share_of_its_refits_after_each_batch(columns, spec):
    reported = []
    ANALYSIS.validate_python(spec).run(fitted_of(columns), reported.append)
    assert reported == pytest.approx([0.2, 0.4, 0.6, 0.8, 1])


def rises(reported):
    return len(reported) > 0 and (np.diff([0, *reported, 1]) >= 0).all() and reported[-1] > 0


def test_a_profile_reports_each_round_and_is_never_done_early(columns):
    reported = []
    ANALYSIS.validate_python({"kind": "profile"}).run(fitted_of(columns), reported.append)
    assert rises(reported)
    assert len(set(reported)) == len(reported) > 3
    assert 0.3 < reported[-1] < 1


@pytest.mark.parametrize(
    "options",
    [{}, {"family": "kumaraswamy_weibull"}, {"estimator": {"method": "robust"}}],
    ids=["one", "many", "robust"],
)
def test_a_fit_reports_part_of_the_way(columns, options):
    reported = []
    fit(problem_of(columns, **DEFAULTS | options), reported.append)
    assert rises(reported)


@pytest.mark.usefixtures("five_batches_in_120")
def test_two_stage_reports_its_bootstrap(columns):
    reported, estimator = [], {"method": "two_stage", "prior": {"shape": 2.61, "rate": 0.5}}
    fit(problem_of(columns, **DEFAULTS | {"family": "inverse_exponential", "estimator": estimator}), reported.append)
    assert reported == pytest.approx(np.linspace(0, 1, len(reported) + 1)[1:], abs=0.002)
    assert len(reported) > 30


def test_a_comparison_reports_each_candidate(columns):
    spec = ComparisonSpec(formula="y ~ x", families=["weibull", "gamma", "lognormal"], intervals="normal")
    candidates, reported = dict(zip("abc", read_candidates(spec, list(columns), Limits()), strict=True)), []
    try_candidates(candidates, spec.folds, Table.of(columns), Limits(), reported.append)
    assert reported == pytest.approx([1 / 3, 2 / 3, 1])


def test_a_selection_that_drops_every_term_stays_short_of_the_end(columns):
    options = {"formula": "y ~ x + u + h", "criterion": "p_value", "alpha": 1e-100}
    (spec, rule), reported = SelectionSpec(**DEFAULTS | options).parts(), []
    select(read_formulas(spec, list(columns), Limits()), rule, Table.of(columns), Limits(), ("s", "f"), reported.append)
    assert rises(reported)
    assert len(set(reported)) == 3
    assert 0.7 < reported[-1] < 1


def test_each_share_of_a_study_reports_up_to_one():
    options = {"parameters": {"scale": 2}, "sample_sizes": [10, 20], "replicates": 40, "intervals": "normal"}
    study = Study(StudySpec(family="exponential", **options))
    for share in study.shares():
        reported = []
        study.run(share, reported.append)
        assert reported == pytest.approx(np.linspace(0, 1, len(share.batches) + 1)[1:])
