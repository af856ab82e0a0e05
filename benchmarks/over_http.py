"""The speed of the service, as its clients see it."""

import http.client
import io
import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.local import RIGHT, formula, regression_data
from benchmarks.python_peers import bare_gamma_peers, lifelines_weibull
from benchmarks.service import Service
from benchmarks.timing import Absent, duration, heading, in_r, line, race, same_maximum, timed, within

COLUMNS = ("Work, over HTTP", "skewfit", "Peers, in process", "Ratio to the fastest", "Target")
STUDY = {"family": "gamma_maxwell", "parameters": {"scale": 2.75, "alpha": 2}, "sample_sizes": list(range(50, 1001, 5))}


@contextmanager
def service(*arguments):
    with tempfile.TemporaryDirectory() as folder, Service(folder, *arguments) as own:
        yield own


def stored(own, columns):
    return own.upload(pd.DataFrame(columns).to_parquet())["id"]


def quick_client(own, path, body):
    """The standard library's client, which costs a tenth of what httpx does on the same two cores."""
    connection, content = (
        http.client.HTTPConnection("127.0.0.1", own.port),
        body if isinstance(body, bytes) else json.dumps(body).encode(),
    )

    def call():
        connection.request("POST", path, content, {"Content-Type": "application/json"})
        return json.load(connection.getresponse())

    return call


def requests():
    heading(*COLUMNS)
    with service() as own:
        columns = regression_data("weibull", 60, 3)
        body = {"dataset_id": stored(own, columns), "formula": formula(3), "family": "weibull"}
        peer = {"lifelines": partial(lifelines_weibull, columns)}
        race("Weibull, 60 x 3, submit to result", partial(_loglik, own, body), peer, 8, same_maximum)

        def many(_):
            call = quick_client(own, "/v1/fits?wait=60", body)
            assert all(call()["status"] == "succeeded" for _ in range(150))

        with ThreadPoolExecutor(8) as pool:
            line(
                "The same, 1,200 from 8 clients",
                f"{1200 / timed(lambda: list(pool.map(many, range(8)))).seconds:.0f} a second",
                "",
                "",
                "150",
            )

        columns = regression_data("weibull", 800_000, 12)
        body = {"dataset_id": stored(own, columns), "formula": formula(12), "family": "weibull"}
        race(
            "Weibull, 800,000 x 12",
            partial(_loglik, own, body),
            {"lifelines": partial(lifelines_weibull, columns)},
            40,
            same_maximum,
        )
        columns = regression_data("gamma", 800_000, 12)
        body |= {"dataset_id": stored(own, columns), "family": "gamma"}

        def slopes():
            return [each["estimate"] for each in own.run("/v1/fits", body)["result"]["coefficients"][1:6]]

        race("Gamma, 800,000 x 12", slopes, bare_gamma_peers(columns), 2.5, within(1e-2))
        content = pd.DataFrame(columns).to_csv(index=False).encode()
        peer = {"pandas.read_csv": lambda: timed(lambda: len(pd.read_csv(io.BytesIO(content))))}
        race(
            "Store a CSV of 800,000 x 13",
            lambda: quick_client(own, "/v1/datasets", content)()["n_rows"],
            peer,
            0.5,
            within(0),
        )


def _loglik(own, body):
    return own.run("/v1/fits", body)["result"]["loglik"]


def wrk(url, body, connections):
    """Requests a second, and the 99th percentile of their latency in seconds."""
    with tempfile.NamedTemporaryFile("w") as script:
        script.write(
            f"wrk.method = 'POST'\nwrk.body = [[{json.dumps(body)}]]\nwrk.headers['Content-Type'] "
            "= 'application/json'\n"
        )
        script.flush()
        command = ["wrk", "-t1", f"-c{connections}", "-d5s", "--latency", "-s", script.name, url]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in report, report
    latency, unit = re.search(r"99%\s+([\d.]+)(\w+)", report).groups()
    return float(re.search(r"Requests/sec:\s+([\d.]+)", report)[1]), float(latency) * {"us": 1e-6, "ms": 1e-3, "s": 1}[
        unit
    ]


def _bare_rate(body):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "benchmarks.bare_route:app",
        "--port",
        str(port),
        "--log-level",
        "error",
    ]
    with subprocess.Popen(command, cwd=Path(__file__).parents[1]) as server:
        time.sleep(3)
        try:
            return wrk(f"http://127.0.0.1:{port}/predict", body, 8)[0]
        finally:
            server.terminate()


def predictions():
    if not shutil.which("wrk"):
        print("\nPredictions skipped: wrk is not installed")
        return
    heading("One-row prediction, under wrk", "skewfit", "Against", "Ratio", "Target")
    row = {"rows": [{"x0": 0.1, "x1": -0.4, "x2": 1.2}]}
    bare = _bare_rate(row)
    with service() as own:
        spec = {
            "dataset_id": stored(own, regression_data("weibull", 500, 3)),
            "formula": formula(3),
            "family": "weibull",
        }
        url = f"{own.url}/v1/fits/{own.run('/v1/fits', spec)['id']}/predict"
        for name, body in (
            ("The median with its interval", row | {"quantities": [{"kind": "median"}]}),
            ("With the interval for a new row too", row),
        ):
            rate = wrk(url, body, 8)[0]
            line(name, f"{rate:,.0f} a second", f"a bare route {bare:,.0f}", f"{rate / bare:.0%}", "50%")
        idle = wrk(url, row, 8)[1]
        own.post("/v1/simulations", STUDY | {"replicates": 10_000})
        time.sleep(1)
        busy = wrk(url, row, 8)[1]
        line(
            "99th percentile, all workers busy",
            duration(busy),
            f"idle {duration(idle)}",
            f"{busy / idle:.1f}x",
            "at most 3x",
        )


def study():
    """R does 20 replicates at each of ten sizes, and its time is scaled up."""
    heading(*COLUMNS)

    def average(own):
        items = own.run("/v1/simulations", STUDY)["result"]["items"]
        return np.mean([item["average"] for item in items if item["parameter"] == "alpha"])

    with service("--workers", 1) as own:
        one = timed(partial(average, own))
    with service("--workers", 2) as own:
        two = timed(partial(average, own))
        memory = max(
            int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{child.pid}/status").read_text())[1])
            for child in own.children()
        )
    assert one.value == two.value
    try:
        loop = in_r("stats", "study", {"y": [1.0]}, sizes=list(range(75, 1000, 100)), refits=20, scale_up=191_000 / 200)
        assert abs(loop.value - two.value) < 0.05
        peer = f"R optim loop {duration(loop.seconds)}", f"{loop.seconds / two.seconds:.0f}x"
    except Absent as absent:
        peer = f"skipped: {absent} is not installed", ""
    line(f"The 191,000-fit study; a worker peaks at {memory / 1024:.0f} MiB", duration(two.seconds), *peer, "100x")
    line(
        "The same, two workers against one",
        duration(two.seconds),
        f"one worker {duration(one.seconds)}",
        f"{one.seconds / two.seconds:.2f}x",
        "1.8x",
    )


def batches():
    """survreg gives the textbook intervals, which `normal` matches."""
    heading(*COLUMNS)

    def lots(count, sizes):
        lot = np.repeat(np.arange(count), np.random.default_rng(3).choice(sizes, count))
        return regression_data("weibull", len(lot), 1, censored=0.2) | {"case": 1.0 * lot}

    def logliks(body):
        return own.get(f"/v1/batches/{own.run('/v1/batches', body)['id']}/groups")["columns"]["loglik"]

    def agree(ours, theirs):
        ours, theirs = np.array([ours, theirs], dtype=float)
        return np.mean(np.abs(ours - theirs) < 1e-4) > 0.99

    request = {"formula": formula(1), "family": "weibull", "censoring": RIGHT, "by": ["case"]}
    with service() as own:
        for sizes, name in (([20], "20"), (range(10, 61), "10 to 60")):
            body = request | {"dataset_id": stored(own, columns := lots(3000, sizes))}
            peer = {"survreg": cache(partial(in_r, "survival", "sweep", columns, family="weibull"))}
            race(
                f"3,000 Weibull fits of {name} rows, `normal` intervals",
                partial(logliks, body | {"intervals": "normal"}),
                peer,
                10,
                agree,
            )
            race("The same, with the default intervals", partial(logliks, body), peer, None, agree)
        body = request | {"dataset_id": stored(own, lots(100_000, [20]))}
        line("100,000 such fits of 20 rows", duration(timed(partial(logliks, body)).seconds), "", "", "")


PARTS = (requests, predictions, study, batches)
