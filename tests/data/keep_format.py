"""Write the folder of a new stored format, once: python -m tests.data.keep_format tests/data/format_N"""

import gzip
import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.service import Service
from tests.service.conftest import ROWS, TABLE

RIGHT = {"type": "right", "event": "event"}
MODELS = {
    "plain": {"formula": "y ~ ns(x, 2) + g", "shape_formulas": {"shape": "~ h"}, "censoring": RIGHT},
    "shrunk": {"formula": "y ~ s(x) + (1 | g)", "family": "gamma"},
    "ridge": {"penalty": {"type": "ridge"}},
    "spline": {"family": "royston_parmar", "censoring": RIGHT, "covariance": {"type": "sandwich"}},
    "defined": {"family": {"name": "own", "shapes": {"k": "log"}, "cdf": "1 / (1 + z^-k)"}},
    "count": {"formula": "event ~ x", "family": "poisson"},
}


def fill(service):
    """The paths to read again, and those to predict from."""
    head, *lines = TABLE.splitlines(keepends=True)
    first = service.upload(b"".join([head, *lines[:70]]), name="lives", tags=["kept"])["id"]
    whole = service.http.post(f"/v1/datasets/{first}/append", content=b"".join([head, *lines[70:]])).json()["id"]
    service.http.delete(f"/v1/datasets/{first}")
    request = {"dataset_id": whole, "formula": "y ~ x", "family": "weibull"}
    fits = [service.run("/v1/fits", request | own | {"name": name})["id"] for name, own in MODELS.items()]
    ranked = service.run("/v1/comparisons", request | {"family": None, "families": ["weibull", "gamma"]})
    service.http.put("/v1/models/kept", json={"fit_id": ranked["result"]["recommended"]})
    batches = [service.run("/v1/batches", request | {"by": by})["id"] for by in (["g", "h"], ["h"])]
    read = [f"datasets/{whole}", f"datasets/{whole}/rows?offset=68&limit=4", "models/kept", "jobs?limit=3"]
    read += [f"fits/{fits[0]}", f"comparisons/{ranked['id']}", *(f"batches/{own}/coefficients" for own in batches)]
    return read, ["models/kept", *(f"fits/{own}" for own in fits), *(f"batches/{own}" for own in batches)]


def main(target):
    target.mkdir()
    with TemporaryDirectory() as folder, Service(folder, "--workers", 1) as service:
        read, predicting = fill(service)
        expected = {
            "stored": {f"/v1/{path}": service.get(f"/v1/{path}") for path in read},
            "predictions": {
                f"/v1/{path}": service.post(f"/v1/{path}/predict", ROWS)["predictions"] for path in predicting
            },
        }
        exports = {f"/v1/{path}": service.get(f"/v1/{path}/export") for path in predicting if path.startswith("fits")}
        with closing(sqlite3.connect(f"{folder}/skewfit.db")) as database:
            database.execute("VACUUM INTO ?", [f"{folder}/copy"])
        (target / "sqlite.gz").write_bytes(gzip.compress(Path(folder, "copy").read_bytes()))
    (target / "expected.json").write_text(json.dumps(expected))
    (target / "exports.json").write_text(json.dumps(exports))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
