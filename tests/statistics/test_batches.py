"""A batch against each group's own fit, which other tests hold to R."""

import numpy as np
import pytest

from benchmarks.local import fit_columns
from models.batches.batch import FIGURES, batch_formulas, fit_groups, share_of
from models.batches.groups import Groups
from models.core.progress import unreported
from models.core.records import Refusal
from models.core.specification import FitSpec, Limits
from models.core.table import Categorical, Table

RIGHT = {"type": "right", "event": "event"}


def lines(seed, count=16, sizes=(9, 14)):
    """Groups that differ in unit and spread by orders of magnitude, with their rows shuffled together."""
    rng = np.random.default_rng(seed)
    line = rng.permutation(np.repeat(np.arange(count), rng.choice(sizes, count)))
    level, spread, x = rng.normal(0, 3, count), np.exp(rng.uniform(-4, 0.5, count)), rng.normal(50, 4, len(line))
    y = np.exp(level[line] + spread[line] * (0.1 * (x - 50) + np.log(rng.exponential(size=len(line)))))
    columns = {"line": 1.0 * line, "x": x, "y": y, "event": 1.0 * (rng.random(len(line)) < 0.85)}
    return columns | {
        "g": Categorical(rng.integers(3, size=len(line)), ("a", "b", "c")),
        "size": 1 + rng.random(len(line)),
    }


def batch(columns, **options):
    groups = Groups.of(Table.of(columns), ["line"])
    formulas = batch_formulas(FitSpec(**options), ["line"], list(columns), Limits())
    return sorted(fit_groups(formulas, groups, np.arange(len(groups)), Limits(), unreported), key=lambda own: own.group)


def assert_own_fits(columns, found, **options):
    for own in found:
        rows = np.flatnonzero(columns["line"] == own.group)
        try:
            alone = fit_columns({name: cells[rows] for name, cells in columns.items()}, **options).result
        except Refusal as refusal:
            assert (own.outcome, own.error_code) == ("failed", refusal.code)  # noqa: PT017
            continue
        assert (own.outcome, own.n) == (alone.outcome, alone.n)
        assert own.labels == [(line.parameter, line.term) for line in alone.coefficients]
        assert [own.loglik, own.aic] == pytest.approx([alone.loglik, alone.criteria.aic], abs=1e-6)
        if own.outcome == "converged":
            expected = np.array([[getattr(line, name) for name in FIGURES] for line in alone.coefficients])
            with np.errstate(invalid="ignore"):
                gaps = np.nan_to_num(np.abs(own.figures - expected) / expected[:, [1]])
            assert gaps[:, :2].max() < 1e-4
            assert gaps[:, 3:].max() < 0.02
            assert own.figures[:, 2] == pytest.approx(expected[:, 2], abs=2e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"family": "weibull", "censoring": RIGHT},
        {"family": "weibull", "censoring": RIGHT, "intervals": "normal", "level": 0.8},
        {"family": "lognormal", "formula": "y ~ g"},
        {"family": "gamma_maxwell", "formula": "y / size ~ 1"},
        {"family": "exponential", "formula": "y ~ x + offset(log(size))", "censoring": RIGHT},
        {"family": "weibull", "fixed": {"shape": 2}},
        {"family": "loglogistic", "shape_formulas": {"shape": "~ size"}, "formula": "y ~ 1"},
        {"family": "gamma", "censoring": RIGHT | {"type": "left"}},
    ],
    ids=lambda options: "-".join(options),
)
def test_a_stacked_group_has_the_answer_of_its_own_fit(options):
    columns, options = lines(1), {"formula": "y ~ x"} | options
    found = batch(columns, **options)
    assert sum(own.model is None and own.outcome == "converged" for own in found) >= 10
    assert_own_fits(columns, found, **options)


@pytest.mark.parametrize("options", [{"formula": "y ~ scale(x)"}, {"covariance": {"type": "sandwich"}}], ids=str)
def test_what_each_group_learns_from_its_own_rows_is_not_shared(options):
    columns, options = lines(2, count=5), {"formula": "y ~ x", "family": "weibull"} | options
    assert_own_fits(columns, batch(columns, **options), **options)


def test_a_group_that_fails_leaves_the_rest_as_they_are():
    columns, options = lines(3, count=24), {"formula": "y ~ x", "family": "weibull", "censoring": RIGHT}
    line = columns["line"]
    columns["y"][np.argmax(line == 0)] = -1
    columns["x"][line == 5] = 7
    columns["event"][line == 9] = 0
    columns["y"][np.flatnonzero(line == 14)[2:]] = np.nan
    columns["x"][np.argmax(line == 20)] = np.nan
    found = batch(columns, **options)
    codes = {0: "non_positive_response", 5: "collinear", 9: "all_censored", 14: "too_few_rows"}
    assert {own.group: own.error_code for own in found if own.outcome == "failed"} == codes
    assert f"row {np.argmax(line == 0) + 1}" in found[0].error
    assert_own_fits(columns, found, **options)


def test_shares_hold_each_group_once():
    groups = Groups.of(Table.of(lines(4, count=50, sizes=(1, 5, 400))), ["line"])
    assert sorted(np.concatenate([share_of(groups, number, 7) for number in range(7)])) == list(range(50))


def test_a_column_of_by_is_left_out_of_a_dot_and_refused_as_a_term():
    def formulas(formula):
        return batch_formulas(FitSpec(formula=formula, family="gamma"), ["line"], ["y", "x", "line"], Limits())

    assert formulas("y ~ .").columns == ["y", "x"]
    with pytest.raises(Refusal, match="'line' is in `by`"):
        formulas("y ~ x + line")
