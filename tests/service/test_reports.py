"""What reports, plots and tables say, on data where they could easily say something false."""

import html
import io
import re

import numpy as np
import pandas as pd
import pytest

from app.cli.flags import in_flags
from app.figures import model_names, p_figure
from app.reports.checks import _distribution
from tests.service.conftest import TABLE, fit, problem

X, NOISE = np.random.default_rng(0).normal(size=(2, 150))
COUNTED = {"weights": {"column": "n", "kind": "frequency"}}


def fitted(service, columns, **options):
    dataset = service.upload(pd.DataFrame(columns).to_csv(index=False).encode())["id"]
    return service.run("/v1/fits", {"dataset_id": dataset, "formula": "y ~ 1", "family": "weibull"} | options)


def words(service, path):
    response = service.http.get(path, timeout=120)
    assert response.is_success, response.text
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def report(service, columns, **options):
    return words(service, f"/v1/fits/{fitted(service, columns, **options)['id']}/report")


def test_a_curved_relation_fails_a_check_that_names_a_rival(plain_service):
    y = np.exp(2 + 0.5 * X + 0.2 * X**2 + 0.4 * NOISE).round(2)
    y[7] = 999.25
    columns = {"y": y, "x": X.round(2), "site": [f"site {k}" for k in range(1, 151)]}
    said = report(plain_service, columns, formula="y ~ x", family="lognormal")
    assert re.search(r"! Look Shape of the effects The residuals bend along x \(p [^)]*\)\. Give x a curve\.", said)
    assert "This passes: y ~ x + I(x^2) ." in said
    assert re.search(rf"8 site 8, x {X[7]:.2f}\d? 999.25 \S+ moves the estimates and unusually high", said)
    assert "where the checks found a pattern" in said


def test_a_wrong_family_fails_its_checks_and_another_is_named(plain_service):
    said = report(plain_service, {"y": np.random.default_rng(0).gamma(0.6, size=300)}, family="lognormal")
    assert re.search(r"! Look Distribution .*? Change the family\. This passes: (gamma|weibull) \.", said)
    assert re.search(r"! Look Totals The fitted means add up to \d{3}\.\d% of the responses \(p < 0.001\)", said)


def test_a_field_sample_lists_no_failure_as_an_error_and_has_its_shape_on_its_own_scale(plain_service):
    columns = {"y": [230, 410, 560, 720, 850, 940, 1000], "failed": [1] * 6 + [0], "n": [1] * 6 + [4000]}
    job = fitted(plain_service, columns, censoring={"type": "right", "event": "failed"}, **COUNTED)
    said, shape = words(plain_service, f"/v1/fits/{job['id']}/report"), job["result"]["shapes"]["shape"]
    assert "Not checked Distribution With 6 events in 4,006 rows, a wrong model would pass too." in said
    assert "With 6 events, each of them moves the estimates. Rows that deserve a look None stands out." in said
    assert f"shape {shape['estimate']:.4g} {shape['se']:.4g} {shape['lower']:.4g} to {shape['upper']:.4g}" in said
    assert f"scale {np.exp(job['result']['coefficients'][0]['estimate']):,.0f} " in said


def test_an_interval_is_shown_as_it_was_recorded(plain_service):
    lower = np.r_[np.floor(10 * np.exp(0.2 * NOISE[:30])), 40]
    said = report(
        plain_service,
        {"y": lower, "to": lower + np.where(lower < 12, 1.5, 1)},
        censoring={"type": "interval", "upper": "to"},
    )
    assert re.search(r"31 40 to 41 \S+ moves the estimates", said)
    assert "nothing like them can be simulated. Judge it on the plots." in said


def test_a_long_list_says_where_it_stops(plain_service):
    said = report(plain_service, {"y": np.exp(NOISE), "g": [f"g{k % 50}" for k in range(150)]}, formula="y ~ g")
    assert "These are the first 40 of 49." in said
    assert re.search(r"These are the first 10 of \d\d\.", said)


@pytest.mark.parametrize(
    ("failures", "p", "verdict"), [(10, 1 / 40, "look"), (11, 1 / 39, "skipped"), (10, 0.5, "pass")]
)
def test_a_test_that_could_not_have_rejected_does_not_pass(failures, p, verdict):
    results = {"goodness_of_fit": {"a_star": {"p_value": p}, "replicates": 49, "failures": failures}}
    assert _distribution(None, 100, results, {}, has_sound_terms=False).verdict == verdict


def test_a_comparisons_page_tells_candidates_apart_keeps_its_notes_and_outlives_its_fits(plain_service):
    dataset = plain_service.upload(TABLE + b"," * TABLE.split(b"\n")[0].count(b",") + b"1\n")["id"]
    request = {"dataset_id": dataset, "formula": "y ~ x", "family": "weibull"}
    job = plain_service.run("/v1/comparisons", request | {"candidates": [{}, {"shape_formulas": {"shape": "~ x"}}]})
    path, result = f"/v1/comparisons/{job['id']}", job["result"]
    said = words(plain_service, f"{path}/report")
    assert "weibull (shape ~ x)" in said
    assert [note["message"] in said for note in result["notes"]] == [True] * max(len(result["notes"]), 1)
    ranking = pd.read_csv(io.BytesIO(plain_service.http.get(path, headers={"Accept": "text/csv"}).content))
    assert list(ranking["aic"]) == pytest.approx([line["criteria"]["aic"] for line in result["ranking"]])
    for line, left in zip(result["ranking"], ("the best that is left", "only their ranking is left"), strict=True):
        plain_service.http.delete(f"/v1/fits/{line['fit_id']}")
        assert left in words(plain_service, f"{path}/report")


def test_a_result_that_is_no_table_is_not_sent_as_one(plain_service):
    job = plain_service.run(
        f"/v1/fits/{fit(plain_service)['id']}/analyses", {"kind": "goodness_of_fit", "replicates": 19}
    )
    response = plain_service.http.get(f"/v1/jobs/{job['id']}", headers={"Accept": "text/csv"})
    assert problem(response) == (422, "not_applicable")


def test_a_plot_refuses_an_option_that_it_would_ignore_and_a_fit_of_another_response(plain_service):
    own = fit(plain_service)
    other = fit(plain_service, dataset_id=own["spec"]["dataset_id"], formula="count ~ x")["id"]
    for plot in (
        "qq.svg?column=x",
        f"cook.svg?against={own['id']}",
        "cdf.svg?residual=deviance",
        f"cdf.svg?against={other}",
    ):
        assert problem(plain_service.http.get(f"/v1/fits/{own['id']}/plots/{plot}")) == (422, "not_applicable")
    assert "Residuals by h" in words(plain_service, f"/v1/fits/{own['id']}/plots/residuals.svg?column=h")
    assert "log shape: Intercept" in words(plain_service, f"/v1/fits/{own['id']}/plots/profile.svg")


def test_dates_are_shown_and_taken_as_dates(plain_service):
    days = pd.date_range("2024-01-01", periods=150).strftime("%Y-%m-%d")
    job = fitted(plain_service, {"y": np.exp(NOISE + np.arange(150) / 100), "day": days}, formula="y ~ day")
    asked = {"along": {"column": "day"}, "contrasts": [{"column": "day", "from": "2024-01-01", "to": "2024-01-11"}]}
    found = plain_service.post(f"/v1/fits/{job['id']}/effects", asked)
    assert found["ratios"][0]["reading"].startswith("For each 10 days later in day, y is")
    assert found["contrasts"][0]["ratio"]["estimate"] == pytest.approx(found["ratios"][0]["ratio"] ** 10)
    assert found["curve"]["dates"][::24] == ["2024-01-01", "2024-05-29"]
    dataset = f"/v1/datasets/{job['spec']['dataset_id']}"
    assert plain_service.get(f"{dataset}/summary")["columns"][1]["dates"]["median"] == "2024-03-15 12:00:00"
    for path in (
        f"{dataset}/plots/histogram.svg",
        f"{dataset}/plots/box.svg",
        f"/v1/fits/{job['id']}/plots/residuals.svg",
    ):
        assert "Mar" in words(plain_service, f"{path}?column=day").split()


def test_a_tiny_p_value_is_not_zero():
    assert [p_figure(p) for p in (0.0, 0.00099, 0.001, 0.04567, None)] == ["< 0.001", "< 0.001", "0.001", "0.046", "–"]


def test_models_are_named_by_what_differs():
    plain = {"family": "gamma", "formula": "y ~ x", "estimator": {"method": "robust", "tuning": 4}}
    others = [{"family": "weibull"}, {"formula": "y ~ 1"}, {"estimator": {"method": "robust", "tuning": 3}}]
    assert [model_names([plain, plain | other]) for other in others] == [
        ["gamma", "weibull"],
        ["gamma (x)", "gamma (1)"],
        ["gamma (tuning 4)", "gamma (tuning 3)"],
    ]


@pytest.mark.parametrize(
    ("message", "said"),
    [
        ('For counts, send "censoring": {"type": "rounded", "unit": 1}.', "For counts, add --rounded 1."),
        ('Fit with "covariance": {"type": "hac"}.', """Fit with --set covariance='{"type": "hac"}'."""),
        ("Leave `criterion` out, or use `mle`.", "Leave --criterion out, or use `mle`."),
        (
            "folds: Too few. censoring.rounded.unit: Not 0. level: High.",
            "--folds: Too few. --rounded: Not 0. --set level: High.",
        ),
    ],
)
def test_the_command_line_names_its_own_flags(message, said):
    assert in_flags(message, "/v1/fits", "invalid_request") == said


def test_a_response_with_limits_in_its_cells_has_a_report_that_shows_them(plain_service):
    y = np.exp(1 + 0.3 * NOISE).round(2)
    cells = ["<0.2", *(f"{value}" if value > 2 else "<2" for value in y[1:])]
    said = report(plain_service, {"y": cells, "x": X}, formula="y ~ x", family="lognormal")
    assert f"{1 + (y[1:] <= 2).sum()} of them are censored or rounded." in said
    assert re.search(r"1 x \S+ at most 0.2 ", said)
