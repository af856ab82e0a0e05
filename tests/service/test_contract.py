"""The OpenAPI document is true, and what was stored keeps opening."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import DATA
from tests.service.conftest import ROWS, statuses_when_damaged

BIN = Path(sys.executable).parent
STORED = DATA / "format_1"

CLIENT = """
import sys
from skewfit_client import Client
from skewfit_client.api.datasets import upload_dataset
from skewfit_client.api.fits import create_fit
from skewfit_client.api.pictures import plot_fit
from skewfit_client.api.predictions import get_effects, predict_from_fit
from skewfit_client.models import FitRequest, PlotFitForm, PlotFitName, PredictRequest
from skewfit_client.models import UploadDatasetJsonJsonDataset as JsonDataset

client = Client(sys.argv[1])
dataset = upload_dataset.sync(client=client, body=JsonDataset.from_dict({"columns": {"y": [1, 2, 6]}}))
spec = FitRequest(dataset_id=dataset.id, formula="y ~ 1", family="exponential")
job = create_fit.sync(client=client, wait=60, body=spec)
asked = PredictRequest.from_dict({"rows": [{}], "quantities": [{"kind": "mean"}]})
mean = predict_from_fit.sync(job.id, client=client, body=asked).predictions[0].estimate[0]
plot = plot_fit.sync(job.id, PlotFitName.CDF, PlotFitForm.PNG, client=client).payload.read(4)[1:].decode()
print(job.result.coefficients[0].term, round(mean, 6), plot, get_effects.sync(job.id, client=client).ratios)
"""


def test_schemathesis_finds_no_500_and_no_answer_off_its_schema(start, tmp_path):
    service = start("--workers", 1, max_job_seconds=1, max_simulated_rows=100_000)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        BIN / "schemathesis",
        "run",
        f"{service.url}/openapi.json",
        "--exclude-path=/v1/events",  # It never ends.
        "--seed=1",
        "--max-examples=3",
        f"--checks={checks}",
    ]
    found = subprocess.run(
        [*command, "--phases=examples,fuzzing", "--suppress-health-check=all", "--request-timeout=90"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert found.returncode == 0, found.stdout[-6000:]
    assert "job_crashed" not in service.log.read_text()


def test_a_generated_client_uploads_fits_and_predicts_with_typed_results(plain_service, tmp_path):
    (tmp_path / "openapi.json").write_text(plain_service.http.get("/openapi.json").text)
    options = {"cwd": tmp_path, "capture_output": True, "text": True, "env": os.environ | {"PATH": str(BIN)}}
    made = subprocess.run([BIN / "openapi-python-client", "generate", "--path=openapi.json", "--meta=none"], **options)
    used = subprocess.run([sys.executable, "-c", CLIENT, plain_service.url], **options)
    assert "warning" not in (made.stdout + made.stderr).lower()
    assert used.stdout == "Intercept 3.0 PNG []\n", made.stdout + made.stderr + used.stderr


def test_a_damaged_export_is_refused_or_still_predicts(plain_service):
    exported = json.loads((STORED / "export.json").read_text())
    assert statuses_when_damaged(plain_service, exported, lambda way: way[0] != "root" or len(way) < 3, 400) == {
        200,
        422,
    }


def holds(found, old):
    """An answer may have gained fields."""
    if isinstance(old, dict):
        return all(holds(found[name], own) for name, own in old.items())
    if isinstance(old, list):
        return len(found) == len(old) and all(map(holds, found, old))
    return found == old


def test_a_database_and_an_export_of_format_1_open_whole(start, tmp_path):
    """These files are never made again: a later format adds a folder of its own."""
    (tmp_path / "skewfit.db").write_bytes(gzip.decompress((STORED / "sqlite.gz").read_bytes()))
    service, expected = start("--workers", 1), json.loads((STORED / "expected.json").read_text())
    for path, answer in expected["stored"].items():
        assert holds(service.get(path), answer), path
    assert service.get("/v1/fits", family="weibull")["total"]  # The migration fills that in.
    assert service.finish(expected["waiting"])["result"]["n"] == 120
    imported = service.post("/v1/fits/import", json.loads((STORED / "export.json").read_text()))["id"]
    for path in ("/v1/models/kept/predict", f"/v1/fits/{imported}/predict"):
        for found, old in zip(service.post(path, ROWS)["predictions"], expected["predictions"], strict=True):
            assert found["estimate"] + found["upper"] == pytest.approx(old["estimate"] + old["upper"], rel=1e-9)


def test_a_database_and_the_exports_of_format_2_open_whole(start, tmp_path):
    """From data/keep_format.py."""
    folder = DATA / "format_2"
    (tmp_path / "skewfit.db").write_bytes(gzip.decompress((folder / "sqlite.gz").read_bytes()))
    service, expected = start("--workers", 0), json.loads((folder / "expected.json").read_text())
    for path, answer in expected["stored"].items():
        assert holds(service.get(path), answer), path
    imported = {
        f"/v1/fits/{service.post('/v1/fits/import', own)['id']}": expected["predictions"][path]
        for path, own in json.loads((folder / "exports.json").read_text()).items()
    }
    for path, old in (expected["predictions"] | imported).items():
        found = service.post(f"{path}/predict", ROWS)["predictions"]
        assert found[0]["estimate"] + found[1]["upper"] == pytest.approx(
            old[0]["estimate"] + old[1]["upper"], rel=1e-6
        ), path
