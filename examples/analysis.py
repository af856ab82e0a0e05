"""What both papers' scripts share: their arguments, a thin HTTP client, and a folder of tables and figures."""

import argparse
import csv
import os
from pathlib import Path

import httpx


def arguments(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("formula", help='such as "rate ~ poverty + urban"')
    parser.add_argument("--url", default="http://127.0.0.1:8000", help="a key is read from SKEWFIT_KEY")
    parser.add_argument("--out", type=Path, default=Path("results"))
    return parser


class Analysis:
    def __init__(self, chosen):
        key = os.environ.get("SKEWFIT_KEY")
        self.http = httpx.Client(base_url=f"{chosen.url}/v1", timeout=600, headers={"X-API-Key": key} if key else {})
        self.folder = chosen.out
        self.folder.mkdir(parents=True, exist_ok=True)
        dataset_id = self.send("POST", "/datasets", content=chosen.file.read_bytes()).json()["id"]
        self.dataset = f"/datasets/{dataset_id}"
        self.model = {"dataset_id": dataset_id, "formula": chosen.formula}
        self.response = chosen.formula.partition("~")[0].strip(" `")

    def send(self, method, path, **options):
        answer = self.http.request(method, path, **options)
        if answer.is_error:
            raise SystemExit(f"{path}: {answer.json()['detail']}")
        return answer

    def get(self, path, **query):
        return self.send("GET", path, params=query).json()

    def run(self, path, body):
        job = self.send("POST", path, json=body).json()
        while job["status"] in ("queued", "running"):
            job = self.get(f"/jobs/{job['id']}", wait=60)
        if job["status"] != "succeeded":
            raise SystemExit(f"{path}: {job['error']['detail'] if job['error'] else 'cancelled'}")
        return job

    def save(self, name, path, headers=None, **query):
        (self.folder / name).write_bytes(self.send("GET", path, params=query, headers=headers).content)
        print(self.folder / name)

    def table(self, name, lines):
        lines = [dict(_flattened(line)) for line in lines]
        with (self.folder / name).open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(key for line in lines for key in line)))
            writer.writeheader()
            writer.writerows(lines)
        print(self.folder / name)

    def ranking(self, name, **fields):
        comparison = self.run("/comparisons", self.model | fields)
        self.table(name, comparison["result"]["ranking"] + comparison["result"]["failed"])
        return f"/comparisons/{comparison['id']}"


def _flattened(record, prefix=""):
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, str) and value.startswith(("=", "+", "-", "@")):
            yield prefix + key, f"'{value}"  # A spreadsheet would run it.
        elif not isinstance(value, list):
            yield prefix + key, value
