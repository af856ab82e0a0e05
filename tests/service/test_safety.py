"""Keys, workspaces, foreign pages and limits."""

import gzip
import io
import json
import resource
import subprocess
import sys

import httpx
import openpyxl
import pandas as pd
import psutil

from benchmarks.service import Service
from tests.service.conftest import ENDLESS, problem

FIRST_KEY = "a-first-key-for-tests"


def command(service, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "app", *arguments], env=service.environment, capture_output=True, text=True
    )


def test_without_keys_only_this_machines_own_pages_are_answered(plain_service):
    def status(**headers):
        return plain_service.http.get("/v1/datasets", headers=headers).status_code

    assert [status(Host=host) for host in ("localhost:1", "[::1]", "rebound.example", "localhost.example")] == [
        200,
        200,
        403,
        403,
    ]
    assert [
        status(Origin=origin) for origin in (plain_service.url, "https://site.example", "http://127.0.0.1:1", "null")
    ] == [200, 403, 403, 403]


def test_another_address_is_not_served_without_keys(tmp_path):
    refused = command(Service(tmp_path), "serve", "--host", "0.0.0.0", "--workers", "0")
    assert (refused.returncode, "needs a key" in refused.stderr) == (1, True)


def examples(operation):
    content = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
    return [each["value"] for each in content.get("examples", {}).values()] or [content.get("example")]


def every_request(document, things):
    """Each operation with its examples, aimed at `things`: an id for each collection."""
    for template, methods in document["paths"].items():
        for method, operation in methods.items():
            collection = template.split("/")[2] if template.startswith("/v1/") else ""
            values = {
                own["name"]: own["schema"].get("enum", [things.get(collection)])[0]
                for own in operation.get("parameters", ())
            }
            path = template.format(**values | {"analysis_id": things["analysis"]})
            path += (
                f"?against={things['smaller']}" if path.endswith("ratio") else "?wait=60" if "wait" in values else ""
            )
            path += "?seconds=0" * path.endswith("events") + "?cascade=true" * ("cascade" in values)
            if path.endswith("random-effects"):
                path = path.replace(things["fits"], things["grouped"])
            for body in examples(operation):
                if body and "dataset_id" in body:
                    body = body | {"dataset_id": things["datasets"]}
                if path == "/v1/competing-risks":
                    body = body | {"fits": {cause: things[cause] for cause in body["fits"]}}
                yield method, path, {"fit_id": things["fits"]} if method == "put" else body


def make_things(service, document):
    def example(collection, **changes):
        return service.run(f"/v1/{collection}", examples(document["paths"][f"/v1/{collection}"]["post"])[0] | changes)

    things = {name: example(name)["id"] for name in ("fits", "batches", "comparisons", "selections", "simulations")}
    things["datasets"] = service.post("/v1/datasets", examples(document["paths"]["/v1/datasets"]["post"])[0])["id"]
    things["smaller"] = example("fits", family="maxwell")["id"]
    lives = {"y": list(range(1, 25)), "cause": ["wear", "shock", "none"] * 8, "lot": list("abcd") * 6}
    lives = {"dataset_id": service.post("/v1/datasets", {"columns": lives})["id"], "family": "weibull"}
    things["grouped"] = service.run("/v1/fits", lives | {"formula": "y ~ (1 | lot)"})["id"]
    for cause in ("wear", "shock"):
        censoring = {"type": "right", "event": "cause", "event_value": cause}
        things[cause] = service.run("/v1/fits", lives | {"formula": "y ~ 1", "censoring": censoring})["id"]
    things["analysis"] = service.run(f"/v1/fits/{things['fits']}/analyses", {"kind": "influence"})["id"]
    things["jobs"] = service.post("/v1/simulations", ENDLESS)["id"]
    service.http.put("/v1/models/food", json={"fit_id": things["fits"]})
    return things | {"models": "food", "families": "gamma_maxwell"}


def test_every_route_needs_a_key_shuts_out_other_workspaces_and_serves_its_own_examples(start, shared_database):
    service = start("--workers", 1, **shared_database, bootstrap_key=FIRST_KEY)
    document, other_key = (
        service.get("/openapi.json"),
        command(service, "keys", "create", "--workspace", "other").stdout.strip(),
    )
    service.http.headers["Authorization"] = f"Bearer {FIRST_KEY}"
    things = make_things(service, document)
    ids = [value for name, value in things.items() if name != "families"]
    stranger, nobody = (
        httpx.Client(base_url=service.url, auth=("", other_key), timeout=60),
        httpx.Client(base_url=service.url),
    )
    requests = sorted(
        every_request(document, things),
        key=lambda each: (not each[1].endswith("cancel"), each[0] == "delete", "/models/" not in each[1]),
    )

    for method, path, body in requests:
        assert nobody.request(method, path, json=body).status_code == (200 if path in ("/health", "/ready") else 401), (
            path
        )
        if any(own in path for own in ids) or {"fits", "dataset_id"} & set(body or ()):
            assert problem(stranger.request(method, path, json=body)) == (404, "not_found"), path
        elif method == "get":
            response = stranger.get(path)
            assert response.status_code == (403 if path == "/metrics" else 200), path
            assert not any(own in response.text for own in ids), path
        elif body and "data" in body:
            assert (
                stranger.post(path, json=body | {"data": None, "dataset_id": things["datasets"]}).status_code == 404
            ), path
    own_fit = stranger.post("/v1/fits?wait=60", json=examples(document["paths"]["/v1/fits"]["post"])[0]).json()["id"]
    for route in ("predict", "score"):
        assert stranger.post(f"/v1/fits/{own_fit}/{route}", json={"dataset_id": things["datasets"]}).status_code == 404
    for route in ("likelihood-ratio", "plots/predicted.svg"):
        assert stranger.get(f"/v1/fits/{own_fit}/{route}?against={things['smaller']}").status_code == 404

    for method, path, body in requests:
        response = service.http.request(method, path, json=body)
        assert response.is_success, (path, response.text)

    other_id = next(line for line in command(service, "keys", "list").stdout.splitlines() if "other" in line).split()[0]
    assert command(service, "keys", "revoke", other_id).returncode == 0
    assert stranger.get("/v1/jobs").status_code == 401
    stored = b"".join(file.read_bytes() for file in service.folder.iterdir())
    assert not any(key.encode() in stored for key in (FIRST_KEY, other_key))
    lines = [json.loads(line) for line in service.log.read_text().splitlines()]
    assert all(line["request_id"] for line in lines if line["event"] == "request")
    assert "income" not in service.log.read_text()


def workbook_with_a_stray_cell():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1048576"] = "y"
    book.save(file)
    return file.getvalue()


def test_past_a_limit_the_refusal_comes_with_memory_flat(start):
    limits = {
        "max_upload_bytes": 2_000_000,
        "max_json_bytes": 300_000,
        "max_rows": 5000,
        "max_columns": 50,
        "max_queued_jobs": 2,
    }
    service = start("--workers", 0, **limits)
    dataset, process = (
        service.upload(pd.DataFrame({"y": range(1, 5001), "g": map(str, range(5000))}).to_parquet())["id"],
        psutil.Process(service.process.pid),
    )
    before, cap = process.memory_info().rss, process.memory_info().vms + 2**31
    process.rlimit(resource.RLIMIT_AS, (cap, cap))
    repeated = pd.DataFrame({"text": pd.Categorical.from_codes([0] * 5000, ["x" * 1_000_000])}).to_parquet(
        compression="gzip"
    )
    for content, status in (
        (b"y\n" + b"1\n" * 1_100_000, 413),
        (iter([b"y\n", *[b"1\n" * 100_000] * 11]), 413),
        (gzip.compress(b"y\n" + b"1\n" * 50_000_000, 1), 413),
        (repeated, 413),
        (workbook_with_a_stray_cell(), 422),
        (b"y\n" + b"1\n" * 5001, 422),
        (b",".join(b"c%d" % k for k in range(51)) + b"\n" + b"1," * 50 + b"1", 422),
        (b"[" * 100_000, 422),
    ):
        assert problem(service.http.post("/v1/datasets", content=content))[0] == status
    json_type = {"Content-Type": "application/json"}
    assert problem(service.http.post("/v1/fits", content=iter([b" " * 400_000]), headers=json_type))[0] == 413
    assert problem(service.http.post("/v1/fits", content=b"[" * 100_000, headers=json_type))[0] == 400
    assert problem(service.http.post("/v1/simulations", json=ENDLESS | {"replicates": 100_001})) == (422, "too_large")
    assert process.memory_info().rss < before + 150 * 2**20

    answers = [
        service.http.post("/v1/fits", json={"dataset_id": dataset, "formula": "y ~ 1", "family": "gamma"})
        for _ in range(3)
    ]
    assert ([answer.status_code for answer in answers], answers[2].headers["retry-after"]) == ([202, 202, 429], "5")
