"""The README's and the tutorial's commands, the command line, and the papers' scripts, as users run them."""

import csv
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from models.core.specification import FitSpec
from models.estimators.catalogue import procedure_of
from models.likelihood.formulas import own_formulas
from tests.conftest import ROOT

SKEWFIT = [sys.executable, "-m", "app"]
ENGEL = ["examples/engel.csv", "food ~ log(income)"]


@pytest.fixture
def run(tmp_path, plain_service):
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    def run(*command, url=plain_service.url, status=0):
        environment = plain_service.environment | ({"SKEWFIT_URL": url} if url else {})
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run


def commands(page):
    blocks = re.findall(r"```bash\n(.*?)```", (ROOT / page).read_text(), re.S)
    return "bash", "-euo", "pipefail", "-c", "".join(blocks).replace(".venv/bin/skewfit", " ".join(SKEWFIT))


def script(page):
    return sys.executable, "-c", "".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S))


def test_the_readmes_python_predicts_what_its_curl_does(run, plain_service):
    request = {"formula": "murder ~ poverty + single", "family": "gamma_maxwell"}
    job = plain_service.run(
        "/v1/fits",
        request | {"dataset_id": plain_service.upload((ROOT / "examples/statecrime.csv").read_bytes())["id"]},
    )
    median = plain_service.post(f"/v1/fits/{job['id']}/predict", {"rows": [{"poverty": 14, "single": 25}]})[
        "predictions"
    ][0]
    assert float(run(*script("README.md")).splitlines()[1].split()[1]) == pytest.approx(median["estimate"][0], rel=1e-6)


def test_the_python_page_works(run, tmp_path):
    assert re.search(r"median.*survival_at_5.*control +0\.\d", run(*script("docs/python.md")), re.S)
    assert (tmp_path / "survival.png").read_bytes().startswith(b"\x89PNG")


def test_a_new_generator_goes_from_its_cdf_to_a_ranked_table_and_a_study(run, tmp_path):
    said = run(*script("docs/own-family.md"))
    assert re.search(r"4 models on 62 rows; 0 more.*sine_exponential +converged.*\| 100 \| a \| 1.5 \|", said, re.S)
    assert r"sine\_exponential & scale" in (tmp_path / "ranking.tex").read_text()


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="curl or jq is not installed")
def test_the_page_on_many_fits_works(run, plain_service):
    said = run(*commands("docs/many-fits.md"))
    assert [words in said for words in ('"control","converged"', '"kept":{"patient":["A-17"]}', '"kind":"batch"')] == [
        True
    ] * 3
    (left,) = plain_service.get("/v1/fits", tag="monthly")["items"]
    assert plain_service.get(f"/v1/fits/{left['id']}")["result"]["n"] == 400


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_readme_works(run, tmp_path):
    said = run(*commands("README.md"))
    assert '"outcome":"converged"' in said
    assert '"kind":"median"' in said
    assert "<svg" in (page := (tmp_path / "report.html").read_text()) or "data:image" in page
    predicted = pd.read_csv(tmp_path / "predicted.csv")
    assert predicted["mean"].mean() == pytest.approx(pd.read_csv(ROOT / ENGEL[0])["food"].mean(), rel=0.02)


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="curl or jq is not installed")
def test_the_tutorial_works(run):
    said = run(*commands("docs/tutorial.md"))
    assert '"kind":"survival"' in said
    assert "null" not in said.partition('"history"')[0]  # What jq prints for a field that is not there.


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"), ROOT / "examples/README.md"):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


def test_a_command_works_on_its_own_and_leaves_nothing(run, tmp_path):
    fit = json.loads(run(*SKEWFIT, "fit", *ENGEL, "--family", "lognormal", "--json", url=None))
    logs = np.log(pd.read_csv(ROOT / ENGEL[0]))
    intercept, slope = (line["estimate"] for line in fit["result"]["coefficients"][:2])
    assert [slope, intercept] == pytest.approx(np.polyfit(logs["income"], logs["food"], 1))
    assert [each.name for each in tmp_path.iterdir()] == ["examples"]


def test_the_table_of_a_fit_has_its_shape_on_its_own_scale_and_calls_a_log_a_log(run):
    command = *SKEWFIT, "fit", *ENGEL, "--family", "weibull"
    shape, said = json.loads(run(*command, "--json"))["result"]["shapes"]["shape"], run(*command)
    assert re.search(rf"\n shape +{shape['estimate']:.4g} .*{shape['upper']:.4g}", said)
    assert re.search(r"log scale +log\(income\) .* < 0.001", said)


def test_exit_codes_tell_faults_apart(run, start):
    assert "'wage'" in run(*SKEWFIT, "fit", ENGEL[0], "food ~ wage", "--family", "gamma", status=1)
    assert "absent.csv" in run(*SKEWFIT, "fit", "absent.csv", "y ~ x", status=2)
    (stopped := start("--workers", 0)).kill()
    assert "Cannot reach" in run(*SKEWFIT, "fit", *ENGEL, url=stopped.url, status=3)


@pytest.mark.parametrize(
    ("script", "options", "table"),
    [("gamma_maxwell", ["--replicates", "2"], "table_4"), ("inverted_exponential", [], "table_8")],
)
def test_each_papers_script_runs(run, plain_service, tmp_path, script, options, table):
    said = run(sys.executable, f"examples/{script}.py", *ENGEL, "--url", plain_service.url, *options)
    with (tmp_path / "results" / f"{table}.csv").open() as file:
        assert next(csv.DictReader(file))["Parameter"] == "log scale: Intercept"
    assert "failed" not in said
    assert not any(re.search(r"\d{9}", own.read_text()) for own in tmp_path.glob("results/*.csv"))
    assert len(list(tmp_path.glob("results/figure_*.svg"))) >= 8


def test_the_reliability_page_bounds_a_life_as_its_closed_form_does(run, tmp_path):
    said = run(*commands("docs/reliability.md"))
    bound = (2 * (1500**2.5 + 2000**2.5) * np.log(0.9) / np.log(0.1)) ** 0.4
    assert float(said.split()[-2]) == pytest.approx(bound, rel=2e-3)
    assert "total of 650 units" in said
    assert "Use" in (tmp_path / "life_stress.svg").read_text()


def test_the_survival_page_contrasts_the_arms_and_its_causes_add_up(run, tmp_path):
    said = run(*commands("docs/survival.md"))
    assert re.search(r"arm: new against control +difference +\d", said)
    assert sum(map(float, said.split()[-9::3])) == pytest.approx(1, abs=2e-4)
    assert pd.read_csv(tmp_path / "draws.csv").shape == (1000, 4)


def test_a_command_fits_each_group_and_its_batch_predicts(run, tmp_path):
    trial = pd.read_csv(ROOT / "examples/trial.csv")
    response = trial.select_dtypes("float").columns[0]
    said = run(
        *SKEWFIT,
        "fit",
        "examples/trial.csv",
        f"{response} ~ 1",
        "--family",
        "exponential",
        "--by",
        "arm",
        "--table",
        "by.csv",
    )
    means = trial.groupby("arm")[response].mean()
    assert "2 groups, 2 converged" in said
    assert np.exp(pd.read_csv(tmp_path / "by.csv")["estimate"]).tolist() == pytest.approx(means.tolist())
    batch_id = re.search("id is (\\w+)", said)[1]
    found = json.loads(run(*SKEWFIT, "predict", batch_id, "examples/trial.csv", "--quantity", "mean", "--json"))
    assert found["predictions"][0]["estimate"] == pytest.approx(means[found["kept"]["arm"]].tolist())
    assert "--by needs --family" in run(*SKEWFIT, "fit", *ENGEL, "--by", "income", status=2)
    assert re.fullmatch(r"skewfit \d+\.\d+\.\d+\n", run(*SKEWFIT, "--version"))


def test_a_command_takes_a_definition_and_writes_its_table(run, tmp_path):
    (tmp_path / "own.json").write_text(json.dumps({"name": "own", "cdf": "1 - exp(-z)"}))
    run(*SKEWFIT, "fit", ENGEL[0], "food ~ 1", "--family", "own.json", "--table", "own.md")
    assert f"| scale | {pd.read_csv(ROOT / ENGEL[0])['food'].mean():.1f} |" in (tmp_path / "own.md").read_text()
    assert "Its cdf is 1 - (1 + z)^-shape" in run(*SKEWFIT, "families", "Pareto")


def test_every_fit_that_the_manual_shows_as_json_is_a_sound_request():
    texts = (page.read_text() for page in ROOT.glob("docs/*.md"))
    shown = [json.loads(line) for text in texts for line in re.findall(r'^\{.*"formula".*\}$', text, re.M)]
    assert len(shown) > 5
    for request in shown:
        formulas = own_formulas(FitSpec(**{name: own for name, own in request.items() if name != "dataset_id"}))
        procedure_of(formulas).check(formulas)
