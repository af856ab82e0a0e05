"""Each check on rows and requests, on both sides of its boundary."""

from contextlib import nullcontext

import numpy as np
import pytest

from benchmarks.local import RIGHT, analyse, problem_of
from models.choosing.candidates import ComparisonSpec
from models.core.methods import GammaPrior, NormalPrior
from models.core.records import Refusal, validated
from models.core.specification import FitSpec, Limits, Rounding, SelectionRule, Truncation
from models.core.table import Categorical
from models.diagnostics import bootstrap, influence
from models.diagnostics.analysis import failure_notes
from models.distributions.evaluation import EvaluationSpec
from models.estimators.checks import check_columns
from models.inference.resampling import held_out_weights
from models.likelihood.formulas import read_formulas
from models.studies.specification import BernoulliCovariate, Contamination, NormalCovariate, RandomCensoring, StudySpec
from tests.statistics.entry_points import CLUSTERS, DEFAULTS, FREQUENCY, SAMPLING, codes, fitted_of

INTERVAL = {"censoring": {"type": "interval", "upper": "high"}}
TRUNCATED = {"truncation": {"lower": "floor", "upper": "ceiling"}}
ROWS = {"y": 2, "high": 3, "floor": 1, "ceiling": 9, "count": 1, "per": 1, "event": 1}


def with_third_row(options, **values):
    columns = {name: np.r_[value, value, values.get(name, value), value] * 1.0 for name, value in ROWS.items()}
    return problem_of(columns, **{"formula": "y ~ 1", "family": "exponential"} | options)


@pytest.mark.parametrize(
    ("options", "sound", "wrong", "words"),
    [
        ({}, {"y": 1e-300}, {"y": 0}, "is zero in row 3"),
        ({"censoring": {"type": "rounded"}}, {"y": 0}, {"y": -0.1}, "is negative in row 3"),
        ({"censoring": {"type": "rounded", "unit": 3}}, {"y": 2e11}, {"y": 4e11}, "3 is too fine for 'y' in row 3"),
        ({"censoring": {"type": "left", "event": "event"}}, {"event": 0}, {"y": 0, "event": 0}, "zero in row 3"),
        ({"censoring": RIGHT}, {"event": 0}, {"event": 2}, "holds '1', '2', not 0 and 1"),
        ({"censoring": RIGHT}, {"event": 0}, {"event": -1}, "holds '-1', '1', not 0 and 1"),
        (INTERVAL, {"high": 2}, {"high": 1.99}, "below the lower end 'y' in row 3"),
        (INTERVAL, {"y": 0, "high": 0.1}, {"y": 0, "high": 0}, "is zero in row 3"),
        (TRUNCATED, {"floor": 0}, {"floor": -0.1}, "'floor' is negative in row 3"),
        (TRUNCATED, {"y": 1}, {"y": 0.99}, "not between its truncation limits in row 3"),
        (TRUNCATED, {"y": 9}, {"y": 9.01}, "not between its truncation limits in row 3"),
        (TRUNCATED, {"floor": 2, "ceiling": 2.1}, {"floor": 2, "ceiling": 2}, "limits in row 3"),
        (TRUNCATED | INTERVAL, {"floor": 2.9}, {"floor": 3}, "limits in row 3"),
        (TRUNCATED | INTERVAL, {"floor": 2.9}, {"floor": 4}, "limits in row 3"),
        (TRUNCATED | INTERVAL, {"ceiling": 2.1}, {"ceiling": 2}, "limits in row 3"),
        (TRUNCATED | INTERVAL, {"ceiling": 2.1}, {"ceiling": 1.5}, "limits in row 3"),
        (TRUNCATED | INTERVAL, {"floor": 2.4, "ceiling": 3.6}, {"floor": 2.6, "ceiling": 2.4}, "limits in row 3"),
        ({"weights": FREQUENCY}, {"count": 1e12}, {"count": 1e12 + 1}, "in row 3. Frequencies are whole"),
        ({"weights": FREQUENCY}, {"count": 2}, {"count": 1.5}, "is 1.5 in row 3. Frequencies are whole"),
        ({"weights": FREQUENCY}, {"count": 0}, {"count": -1}, "is -1 in row 3"),
        ({"weights": SAMPLING}, {"count": 1e13 + 0.5}, {"count": -0.5}, "is -0.5 in row 3. Weights cannot be"),
        ({"formula": "y / per ~ 1"}, {"per": 0.01}, {"per": 0}, "not positive in row 3"),
        ({"formula": "y / per ~ 1"}, {"per": 0.01}, {"per": -1}, "not positive in row 3"),
    ],
)
def test_a_row_is_refused_by_its_number_just_past_what_is_sound(options, sound, wrong, words):
    assert len(with_third_row(options, **sound).table) == (3 if sound.get("count") == 0 else 4)
    with pytest.raises(Refusal, match=words):
        with_third_row(options, **wrong)


def test_an_interval_is_cut_at_its_truncation_limits_and_divided_with_them():
    own = with_third_row(TRUNCATED | INTERVAL | {"formula": "y / per ~ 1"}, y=0.5, high=8, per=4)
    rows = own.likelihood.observations
    ends = np.exp([part[0, 1:3] for part in (rows.lower, rows.upper, rows.floor, rows.ceiling)])
    assert ends == pytest.approx(np.array([[2, 0.25], [3, 2], [1, 0.25], [9, 2.25]]))
    assert np.exp(
        with_third_row(TRUNCATED | INTERVAL, high=np.nan).likelihood.observations.upper[0, 2]
    ) == pytest.approx(9)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(("levels", "value"), [(("alive", "dead"), "dead"), (("FALSE", "TRUE"), None)])
def test_an_event_may_be_text_and_rows_with_none_are_refused(side, levels, value):
    def exact(*codes):
        columns = {"y": np.arange(1.0, 4), "event": Categorical(np.array(codes), levels)}
        censoring = {"type": side, "event": "event", "event_value": value}
        return problem_of(columns, formula="y ~ 1", family="weibull", censoring=censoring).likelihood.observations

    assert (exact(0, 1, 0).exact.tolist(), exact(1, 1, 1).upper) == ([[False, True, False]], None)
    with pytest.raises(Refusal, match=f"same side.* holds '{levels[0]}'.* none marks"):
        exact(0, 0, 0)


def test_a_model_needs_one_row_more_than_it_has_coefficients():
    def rows(*y, **options):
        return problem_of({"y": np.array(y), "x": np.sqrt(np.arange(len(y)))}, **DEFAULTS | options).n

    assert rows(1.0, 2, 3, 4) == 4
    for y, options, words in [
        ((1, 2, 3, np.nan), {}, "3 can be used after 1 with missing values were dropped. A model with 3 .* least 4"),
        ((1.0,), {"formula": "y ~ 1", "family": "exponential"}, r"1 can be used\. Add rows"),
        ((1.0, 2), {"formula": "y ~ 1"}, r"2 can be used\. A model with 2 coefficients needs at least 3\."),
        ((np.nan,), {}, r"0 can be used after 1 with missing values were dropped\. Add rows"),
    ]:
        with pytest.raises(Refusal, match=words):
            rows(*y, **options)


def test_too_few_rows_and_text_for_numbers_are_refused_before_a_row_is_read(columns):
    def check(rows, text=None, **options):
        check_columns(read_formulas(FitSpec(**DEFAULTS | options), list(columns), Limits()), rows, text or {})

    check(4, {"x": None})
    check(1, weights=FREQUENCY)
    for rows, text, options, words in [
        (3, None, {}, "needs at least 4"),
        (2, None, {"weights": SAMPLING}, "needs at least 4"),
        (9, {"y": None}, {}, "'y' must hold numbers. It holds text"),
        (9, {"count": "Row 2 is 'x'."}, {"weights": FREQUENCY}, "'count' must hold numbers. Row 2 is"),
    ]:
        with pytest.raises(Refusal, match=words):
            check(rows, text, **options)


@pytest.mark.parametrize(("distinct", "step", "noted"), [(2, 1, 0), (3, 1, 1), (20, 2, 1), (21, 1, 0), (5, 0.5, 0)])
@pytest.mark.parametrize("late", [0, 300])
def test_three_to_twenty_whole_values_may_be_codes_wherever_they_first_appear(distinct, step, noted, late):
    x = 1 + np.r_[np.zeros(late), np.arange(42) % distinct * step]
    assert codes(problem_of({"y": x, "x": x}, **DEFAULTS).notes) == ["integer_as_number"] * noted


@pytest.mark.parametrize(("options", "most"), [({}, 120), ({"covariance": CLUSTERS}, 20)])
def test_there_can_be_as_many_folds_as_rows_or_clusters(columns, options, most):
    problem = problem_of(columns, **DEFAULTS | options)
    assert np.count_nonzero(list(held_out_weights(problem, most)), axis=1).tolist() == [120 // most] * most
    with pytest.raises(Refusal, match=f"{most + 1} folds need as many"):
        list(held_out_weights(problem, most + 1))


def test_half_of_the_replicates_may_fail_and_no_more():
    assert (failure_notes(0, 20), failure_notes(10, 20)[0].count) == ([], 10)
    with pytest.raises(Refusal, match="10 of 19 replicates"):
        failure_notes(10, 19)


def test_a_bootstrap_too_large_to_keep_is_refused_and_influence_leaves_its_changes_out(monkeypatch, columns):
    own = fitted_of(columns)
    monkeypatch.setattr(bootstrap, "_MOST_KEPT", 60)
    assert analyse(own, kind="bootstrap", replicates=20).result.replicates == 20
    with pytest.raises(Refusal, match="at most 60"):
        analyse(own, kind="bootstrap", replicates=21)
    answers = []
    for most in (360, 359):
        monkeypatch.setattr(influence, "_MOST_CHANGES", most)
        answers.append(analyse(own, kind="influence"))
    whole, brief = answers
    assert (codes(whole.result.notes), codes(brief.result.notes)) == ([], ["changes_left_out"])
    assert whole.table.keys() - brief.table.keys() == {f"change:{name}:{term}" for name, term in own.problem.labels}
    assert brief.table["generalized_cook"] == pytest.approx(whole.table["generalized_cook"])


STUDY = {"family": "exponential", "sample_sizes": [5]}


@pytest.mark.parametrize(
    ("kind", "rest", "name", "sound", "wrong"),
    [
        (FitSpec, DEFAULTS, "level", [0.5, 0.9999], [0, 1, 95]),
        (FitSpec, DEFAULTS, "seed", [0, np.iinfo(np.int64).max], [-1, np.iinfo(np.int64).max + 1]),
        (FitSpec, DEFAULTS, "covariance", [{"type": "hac", "lags": 0}], [{"type": "hac", "lags": -1}]),
        (
            FitSpec,
            DEFAULTS,
            "estimator",
            [{"method": "robust", "tuning": each} for each in (0.1, [1, 2, 3])],
            [{"method": "robust", "tuning": each} for each in (0, [1, 2], [1, 2, 3, 4], [0, 1, 2])],
        ),
        (Rounding, {"type": "rounded"}, "unit", [1e-9], [0, np.inf]),
        (NormalPrior, {"term": "x"}, "sd", [1e-9, 1e9], [0, 1e-200, 1e200]),
        (NormalPrior, {"term": "x", "sd": 1}, "mean", [-1e9, 1e9], [-1e200, 1e200, np.nan]),
        (GammaPrior, {"rate": 1}, "shape", [1e-9, "empirical"], [0, 1e200]),
        (SelectionRule, {}, "alpha", [1e-9, 0.99], [0, 1]),
        (ComparisonSpec, {"formula": "y ~ x"}, "folds", [2], [1]),
        (ComparisonSpec, {"formula": "y ~ x"}, "families", [["gamma"]], [[]]),
        (ComparisonSpec, {"formula": "y ~ x"}, "candidates", [[{"family": "gamma"}]], [[]]),
        (EvaluationSpec, {"parameters": {}}, "p", [[0, 1]], [[-0.01], [1.01]]),
        (EvaluationSpec, {"parameters": {}}, "sample", [0], [-1]),
        (StudySpec, STUDY, "sample_sizes", [[2]], [[], [1]]),
        (StudySpec, STUDY, "replicates", [2], [1]),
        (StudySpec, STUDY, "coefficients", [{"x": -1e6}, {"x": 1e6}], [{"x": -1e200}, {"x": 1e200}]),
        (NormalCovariate, {"distribution": "normal"}, "sd", [1e-9], [0]),
        (BernoulliCovariate, {"distribution": "bernoulli"}, "p", [0.01, 0.99], [0, 1]),
        (RandomCensoring, {}, "share", [0.01, 0.9], [0, 1]),
        (Contamination, {"factor": 2}, "share", [0.01, 0.49], [0, 0.5]),
        (bootstrap.Bootstrap, {"kind": "bootstrap"}, "replicates", [19], [18]),  # The fewest for a p-value of 5%.
    ],
)
def test_a_field_takes_the_values_that_have_a_meaning_and_names_itself_for_the_rest(kind, rest, name, sound, wrong):
    for value in sound:
        assert name in validated(kind, rest | {name: value}).model_fields_set
    for value in wrong:
        with pytest.raises(Refusal, match=f"^{name}"):
            validated(kind, rest | {name: value})


@pytest.mark.parametrize(
    ("kind", "value", "words"),
    [
        (Truncation, {}, "name a `lower` column"),
        (ComparisonSpec, {"formula": "y ~ x", "families": ["gamma"], "candidates": [{"family": "gamma"}]}, "not both"),
        (ComparisonSpec, {"formula": "y ~ x", "candidates": [{"family": "gamma"}, {}]}, "in every candidate"),
    ],
)
def test_fields_that_make_no_sense_together_are_refused(kind, value, words):
    with pytest.raises(Refusal, match=words):
        validated(kind, value)


@pytest.mark.parametrize(("spread", "constant"), [(1e-15, True), (1e-12, False)])
@pytest.mark.parametrize("size", [1e-9, 1e9])
def test_a_covariate_that_varies_only_by_rounding_is_constant_whatever_its_size(columns, size, spread, constant):
    rows = columns | {"x": size * (1 + spread * (np.arange(120) % 2))}
    with pytest.raises(Refusal, match="the same in every row") if constant else nullcontext():
        assert problem_of(rows, **DEFAULTS).likelihood.width == 3
