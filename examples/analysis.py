"""What both papers' scripts share: their arguments, and a folder of tables and figures."""

import argparse
from pathlib import Path

import pandas as pd

import skewfit
from skewfit.results import TABLE_FORMATS

SUMMARY = ["name", "mean", "median", "sd", "skewness", "kurtosis", "min", "max", "cv_percent"]


def arguments(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("formula", help="such as 'rate ~ poverty + urban'")
    parser.add_argument("--url", help="a running service, whose key is read from SKEWFIT_KEY; by default a private one")
    parser.add_argument("--out", type=Path, default=Path("results"))
    parser.add_argument("--tables", choices=list(TABLE_FORMATS), default=".csv", help="the form of the model tables")
    return parser


class Analysis:
    def __init__(self, chosen):
        self.service, self.folder, self.suffix = skewfit.connect(chosen.url), chosen.out, chosen.tables
        self.folder.mkdir(parents=True, exist_ok=True)
        self.dataset, self.formula = self.service.upload(chosen.file), chosen.formula
        self.dataset_path = f"datasets/{self.dataset.id}"
        self.response = chosen.formula.partition("~")[0].strip(" `")

    def file(self, name):
        print(self.folder / name)
        return self.folder / name

    def get(self, path, **query):
        return self.service.request("GET", f"/v1/{path}", params=query)

    def download(self, name, path, **query):
        self.file(name).write_bytes(self.get(path, **query).content)

    def model_table(self, name, job, **options):
        job.save(self.file(name + self.suffix), **options)

    def table(self, name, lines):
        """For one that the service does not typeset. A spreadsheet would run text that starts like a formula."""
        frame = pd.DataFrame(lines).replace(r"^(\s*[=+@-])", r"'\1", regex=True)
        frame.to_csv(self.file(f"{name}.csv"), index=False, float_format="%.4g")

    def summary(self, name):
        columns = self.get(f"{self.dataset_path}/summary").json()["columns"]
        self.table(name, [{key: own[key] for key in SUMMARY} for own in columns if own["mean"] is not None])
        return columns
