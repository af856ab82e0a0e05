"""Tables for a paper, and a user's own family through every route."""

import io
import json
import shutil
import subprocess

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats

from app.reports.paper_tables import rounded
from tests.service.conftest import problem

MINE = {"name": "mine", "shapes": {"k": "log"}, "cdf": "1 - exp(-z^k)"}
Y = (3 * np.random.default_rng(1).weibull(2, 40)).tolist()
LEVELS = ["a", r"\input{x} 50% & $1_#^~", "=1|<b>*", "é β 日本"]


@pytest.fixture(scope="module")
def paths(plain_service):
    data = {"dataset_id": plain_service.upload(json.dumps({"columns": {"y": Y, "g": LEVELS * 10}}))["id"]}
    study = {"family": MINE, "parameters": {"scale": 2, "k": 2}, "sample_sizes": [20], "replicates": 20}
    requests = {
        "fits": data | {"formula": "y ~ g", "family": MINE},
        "comparisons": data | {"formula": "y ~ 1", "families": [MINE, "lognormal"]},
        "simulations": study | {"estimators": [{"method": "mle"}, {"method": "spacings"}], "replicates": 4},
    }
    return {name: f"/v1/{name}/{plain_service.run(f'/v1/{name}', body)['id']}" for name, body in requests.items()}


@pytest.mark.parametrize(
    ("value", "like", "text"),
    [(1.23456, 0.0234, "1.2346"), (-0.00001, 0.5, "0.000"), (123456.7, 4321, "123457"), (2.5e-12, 1e-13, "2.500e-12")],
)
def test_an_estimate_is_rounded_where_its_error_has_three_digits(value, like, text):
    assert rounded(value, like).text == text


def test_a_comparison_has_estimates_on_their_own_scale_with_criteria_and_tests(plain_service, paths):
    table = pd.read_csv(io.BytesIO(plain_service.http.get(paths["comparisons"] + "/table").content))
    own = table[table["Model"] == "mine"].set_index("Parameter")
    shape, _, scale = stats.weibull_min.fit(Y, floc=0)
    assert own["Estimate"].to_dict() == pytest.approx({"scale": scale, "k": shape}, abs=1e-3)
    law = stats.weibull_min(shape, scale=scale)
    assert own["AIC"]["scale"] == pytest.approx(4 - 2 * law.logpdf(Y).sum(), abs=0.006)
    assert own[["KS", "Textbook p of KS"]].iloc[0].tolist() == pytest.approx(stats.kstest(Y, law.cdf)[:2], abs=2e-3)
    assert own["p of KS"]["scale"] < own["Textbook p of KS"]["scale"]


def test_users_text_stays_text_in_a_workbook_and_in_markdown(plain_service, paths):
    get, path = plain_service.http.get, paths["fits"] + "/table"
    sheet = openpyxl.load_workbook(io.BytesIO(get(path, params={"format": "xlsx"}).content)).active
    assert {cell.data_type for cell in sheet["A"]} == {"s"}
    assert sheet["B2"].data_type == "n"
    assert any(LEVELS[1] in cell.value for cell in sheet["A"])
    lines = get(path, headers={"Accept": "text/markdown"}).text.splitlines()
    assert {line.replace(r"\|", "").count("|") for line in lines} == {7}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_latex_compiles(plain_service, paths, tmp_path):
    tables = [plain_service.http.get(f"{path}/table?format=latex").text for path in paths.values()]
    (tmp_path / "paper.tex").write_text(
        "\n\n".join([r"\documentclass{article}\begin{document}", *tables, r"\end{document}"])
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout[-600:]


def test_a_definition_is_evaluated_plotted_reported_and_exported(plain_service, paths):
    http, rows = plain_service.http, {"rows": [{"g": "a"}]}
    found = http.post("/v1/families/evaluate", json={"family": MINE, "parameters": {"scale": 2, "k": 3}, "p": [0.3]})
    assert found.json()["quantile"] == pytest.approx([stats.weibull_min.ppf(0.3, 3, scale=2)])
    for plot in (
        paths["fits"] + "/plots/qq",
        paths["comparisons"] + "/plots/cdf",
        paths["simulations"] + "/plots/bias",
    ):
        assert http.get(plot + ".pdf").content.startswith(b"%PDF")
    assert all("mine" in http.get(paths[name] + "/report").text for name in ("fits", "comparisons"))
    imported = http.post("/v1/fits/import", json=(exported := plain_service.get(paths["fits"] + "/export"))).json()
    medians = [
        http.post(f"{path}/predict", json=rows).json()["predictions"][0]["estimate"]
        for path in (paths["fits"], f"/v1/fits/{imported['id']}")
    ]
    assert medians[0] == pytest.approx(medians[1])
    exported["model"]["spec"]["family"]["cdf"] = "exp(-z^k)"
    assert problem(http.post("/v1/fits/import", json=exported))[0] == 422
