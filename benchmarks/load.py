"""Whether heavy and abandoned requests slow the small ones, or swell the API process.

python -m benchmarks.load [--seconds 40]

/health and a one-row prediction should answer within 100 ms, and the API should stay under 1 GiB.
"""

import argparse
import io
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from zipfile import ZIP_DEFLATED, ZipFile

import httpx
import numpy as np
import orjson
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet

from benchmarks.local import formula, regression_data
from benchmarks.over_http import stored
from benchmarks.service import Service

JSON = {"Content-Type": "application/json"}
ROW = {"rows": [{"x0": 0.1, "x1": 0.2, "x2": 0.3}]}


def repeated_text_workbook(rows, length):
    """One shared string in every row, as Excel would save it."""
    pd.DataFrame({"y": np.arange(rows) + 1.0, "text": "same"}).to_excel(
        plain := io.BytesIO(), index=False, engine="openpyxl"
    )
    with ZipFile(plain) as source, ZipFile(packed := io.BytesIO(), "w", ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'"inlineStr"><is><t>same</t></is>', b'"s"><v>0</v>'))
        target.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'x' * length}</t></si></sst>")
    return packed.getvalue()


def heavy_requests(service):
    """By name: a method, a path, a body, headers, and how long the caller waits."""
    small, large = (stored(service, regression_data("weibull", n, 3)) for n in (60, 100_000))
    model = {"formula": formula(3), "family": "weibull"}
    plain = service.run("/v1/fits", model | {"dataset_id": large})["id"]
    bayes = service.run("/v1/fits", model | {"dataset_id": small, "estimator": {"method": "bayes"}})["id"]
    pyarrow.parquet.write_table(pa.table({"tags": pa.array([[0] * 100_000] * 200)}), lists := io.BytesIO())
    bodies = {
        "Bayes means, abandoned": (
            f"/v1/fits/{bayes}/predict",
            {"dataset_id": large, "quantities": [{"kind": "mean"}]},
            0.3,
        ),
        "effects": (f"/v1/fits/{plain}/effects", {"along": {"column": "x0"}, "quantity": {"kind": "mean"}}, 5),
        "score": (f"/v1/fits/{plain}/score", {"dataset_id": large}, 5),
        "evaluate": (
            "/v1/families/burr/evaluate",
            {"parameters": {"scale": 1, "shape": 2, "tail": 3}, "sample": 10**6},
            60,
        ),
        "a bad complete_in": ("/v1/fits", model | {"dataset_id": small, "complete_in": [1] * 250_000}, 60),
        "a fit with its rows": (
            "/v1/fits?wait=60",
            model | {"data": {"columns": regression_data("weibull", 100_000, 3)}},
            60,
        ),
    }
    found = {
        name: ("POST", path, orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY), JSON, patience)
        for name, (path, body, patience) in bodies.items()
    }
    quantiles = {"dataset_id": large, "quantities": [{"kind": "quantile", "p": k / 100} for k in range(1, 100)]}
    return found | {
        "99 quantiles as CSV": (
            "POST",
            f"/v1/fits/{plain}/predict",
            orjson.dumps(quantiles),
            JSON | {"Accept": "text/csv"},
            120,
        ),
        "summary": ("GET", f"/v1/datasets/{large}/summary", None, {}, 60),
        "Parquet lists": ("POST", "/v1/datasets", lists.getvalue(), {}, 60),
        "a workbook of long text": ("POST", "/v1/datasets", repeated_text_workbook(10_000, 32_000), {}, 60),
    }, {"plain": plain, "few rows": service.run("/v1/fits", model | {"dataset_id": small})["id"]}


def burden(url, requests, seconds):
    """Each request again and again, all at once. In a process of its own, so that it does not delay the probes."""
    deadline = time.monotonic() + seconds

    def repeat(request):
        (method, path, body, headers, patience), ends = request, []
        with httpx.Client(base_url=url, timeout=patience, trust_env=False) as http:
            while time.monotonic() < deadline:
                try:
                    with http.stream(method, path, content=body, headers=headers) as answer:
                        sum(map(len, answer.iter_raw()))
                    ends.append(answer.status_code)
                except httpx.TimeoutException:
                    ends.append("left")
                time.sleep(0.1)
        return {end: ends.count(end) for end in ends}

    with ThreadPoolExecutor(len(requests)) as threads:
        return dict(zip(requests, threads.map(repeat, requests.values()), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=40)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder, Service(folder) as service, ProcessPoolExecutor(1) as pool:
        requests, fits = heavy_requests(service)
        probes = {"/health": partial(service.get, "/health")} | {
            f"One row, of a fit to {rows} rows": partial(service.post, f"/v1/fits/{fit_id}/predict", ROW)
            for rows, fit_id in zip(("100,000", "60"), fits.values(), strict=True)
        }
        for probe in probes.values():
            probe()
        load, api = pool.submit(burden, service.url, requests, seconds), psutil.Process(service.process.pid)
        times, memory = defaultdict(list), 0
        while not load.done():
            for name, probe in probes.items():
                started = time.perf_counter()
                probe()
                times[name].append(1000 * (time.perf_counter() - started))
            memory = max(memory, api.memory_info().rss)
            time.sleep(0.02)
    print("| Probe | Asked | Median, ms | 99th percentile | Slowest |\n" + "|---" * 5 + "|")
    for name, own in times.items():
        print(
            f"| {name} | {len(own)} | " + " | ".join(f"{each:.0f}" for each in np.quantile(own, [0.5, 0.99, 1])) + " |"
        )
    print(f"\nThe API's peak memory: {memory / 2**20:.0f} MiB. How the heavy requests ended: {load.result()}")


if __name__ == "__main__":
    main()
