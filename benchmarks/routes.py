"""Every route and command, as users call them, at three sizes. Each is timed once, on a service that has just started.

python -m benchmarks.routes [ROWS ...]
"""

import gzip
import io
import subprocess
import sys
import time
from collections import defaultdict
from functools import partial

import pandas as pd

import skewfit
from benchmarks.local import formula, regression_data
from benchmarks.over_http import service
from benchmarks.timing import duration, heading, line

TWO_STAGE = {"method": "two_stage", "prior": {"shape": 2.61, "rate": "empirical"}}


def workbook(frame):
    frame.to_excel(content := io.BytesIO(), index=False)
    return content.getvalue()


def calls(own, n):
    """Each call's name and work. What resamples or tries many models is left out at a million rows."""
    frame, modest = pd.DataFrame(regression_data("weibull", n, 5, seed=7)), n <= 100_000
    text = frame.to_csv(index=False).encode()
    files = {"CSV": text, "gzipped CSV": gzip.compress(text, 1), "Parquet": frame.to_parquet()}
    if modest:
        files |= {"JSON Lines": frame.to_json(orient="records", lines=True).encode(), "xlsx": workbook(frame)}
    for name, content in files.items():
        yield f"Upload {name}", partial(own.upload, content)

    def get(path, **headers):
        return lambda: own.http.get(path, headers=headers).raise_for_status()

    data = {"dataset_id": own.upload(files["Parquet"])["id"]}
    spec = data | {"formula": formula(5), "family": "weibull"}
    yield "Summary", get(f"/v1/datasets/{data['dataset_id']}/summary")
    fits = {
        "Weibull, the first job": {},
        "Weibull": {},
        "Weibull with splines": {"formula": "y ~ ns(x0, df=5) + bs(x1, df=6) + x2"},
        "gamma-Maxwell": {"family": "gamma_maxwell"},
        "generalised gamma": {"family": "generalized_gamma"},
        "robust": {"estimator": {"method": "robust"}},
    }
    if modest:
        fits |= {
            "beta-gamma": {"family": "beta_gamma"},
            "Bayes": {"estimator": {"method": "bayes"}},
            "two-stage": {"family": "inverse_exponential", "estimator": TWO_STAGE},
        }
    for name, fields in fits.items():
        yield f"Fit {name}", partial(own.run, "/v1/fits", spec | fields)
    fit = f"/v1/fits/{own.run('/v1/fits', spec)['id']}"
    as_parquet = {"Accept": "application/vnd.apache.parquet"}
    yield "Predict every row", lambda: own.http.post(f"{fit}/predict", json=data, headers=as_parquet).raise_for_status()
    yield "Residuals, the first page", get(f"{fit}/residuals")
    for kind in ("influence", *("profile", "envelope", "goodness_of_fit", "bootstrap") * modest):
        yield f"Analysis: {kind}", partial(own.run, f"{fit}/analyses", {"kind": kind})
    yield "Plot, the first", get(f"{fit}/plots/residuals.png")
    yield "Plot", get(f"{fit}/plots/predicted.svg")
    yield "Report", get(f"{fit}/report")
    if modest:
        yield "Compare the default families", partial(own.run, "/v1/comparisons", data | {"formula": formula(5)})
    yield (
        "Append 50 rows",
        lambda: own.http.post(
            f"/v1/datasets/{data['dataset_id']}/append", content=frame[:50].to_csv(index=False)
        ).raise_for_status(),
    )
    yield "Table for a paper", get(f"{fit}/table?format=latex")
    yield "The page of a model", get(fit.replace("/v1/fits", "/pages/models"))
    if modest:
        with skewfit.connect(own.url) as client:
            yield "Python: a frame to its predictions", lambda: client.fit(frame, formula(5), "weibull").predict(frame)
    yield "Backward selection", partial(own.run, "/v1/selections", spec)
    (file := own.folder / "table.csv").write_bytes(text)
    command = [sys.executable, "-m", "app", "fit", file, formula(5), "--family", "weibull"]
    for name, more in (("with `--url`", ["--url", own.url]), ("on its own", [])):
        yield f"`skewfit fit` {name}", partial(subprocess.run, command + more, capture_output=True, check=True)


def main():
    sizes, times = [int(each) for each in sys.argv[1:]] or [50, 10_000, 1_000_000], defaultdict(dict)
    for n in sizes:
        with service() as own:
            for name, work in calls(own, n):
                started = time.perf_counter()
                work()
                times[name][n] = duration(time.perf_counter() - started)
    heading("Call", *(f"{n:,} rows" for n in sizes))
    for name, found in times.items():
        line(name, *(found.get(n, "") for n in sizes))


if __name__ == "__main__":
    main()
