"""The Python client, as a notebook uses it."""

import subprocess
import sys
from datetime import time
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest

import skewfit
from tests.service.conftest import ENDLESS, eventually, has_ended

DOSES = ["none", "low", "NA", "high"]


@pytest.fixture(scope="module")
def service(plain_service):
    with skewfit.connect(plain_service.url) as own:
        yield own


@pytest.fixture(scope="module")
def frame():
    rng, count = np.random.default_rng(0), np.arange(48)
    columns = {
        "dose": pd.Categorical(np.array(DOSES)[count % 4], [*DOSES, "unused"]),
        "<b>lot</b>": pd.Categorical(count % 3 * 5 + 5, [15, 5, 10]),
        "day": pd.Timestamp("2024-01-01", tz="Europe/Paris") + pd.to_timedelta(count**2, "D"),
        "life": pd.to_timedelta(rng.lognormal(5, 0.5, 48), "h"),
        7: [1, "mixed"] * 24,
    }
    return pd.DataFrame(columns, index=count * 2)


def test_categories_dates_and_durations_arrive_intact_and_frames_come_back(service, frame):
    fit = service.fit(frame, "life ~ dose + `<b>lot</b>` + day", "lognormal")
    days = (frame["day"] - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    dummies = pd.get_dummies(frame[["dose", "<b>lot</b>"]], drop_first=True).drop(columns="dose_unused")
    design = np.column_stack([np.ones(48), dummies, days]).astype(float)
    line = np.linalg.lstsq(design, np.log(frame["life"] / pd.Timedelta(days=1)))[0]
    assert fit.coefficients["term"][1:6].tolist() == [
        "dose[low]",
        "dose[NA]",
        "dose[high]",
        "<b>lot</b>[5]",
        "<b>lot</b>[10]",
    ]
    assert fit.coefficients["estimate"][:-1].tolist() == pytest.approx(line, rel=1e-6)
    stored = service.request("GET", "/v1/datasets").json()["total"]
    new = frame[40:].astype({"<b>lot</b>": int})
    found = fit.predict(new, "median", {"kind": "survival", "at": 5}, keep=["dose"])
    assert (found.index.tolist(), found["dose"].tolist()) == (new.index.tolist(), new["dose"].tolist())
    assert found["median"].tolist() == pytest.approx(np.exp(design[40:] @ line), rel=1e-6)
    assert "survival_at_5_upper" in found
    assert service.request("GET", "/v1/datasets").json()["total"] == stored
    assert [words in fit._repr_html_() for words in ("&lt;b&gt;lot", "<b>")] == [True, False]


def test_a_comparison_shows_its_ranking_and_its_fit_is_saved_drawn_and_found_again(service, frame, tmp_path):
    ranked = service.compare(frame, "life ~ 1", families=["exponential", "lognormal"])
    fit = ranked.recommended
    assert ranked.ranking["family"].tolist() == ["lognormal", "exponential"]
    assert repr(ranked).index("lognormal") < repr(ranked).index("exponential")
    plot = fit.plot("cdf")
    assert "<svg" in plot._repr_svg_()
    plot.save(tmp_path / "cdf.pdf")
    fit.save(tmp_path / "table.tex")
    assert [(tmp_path / name).read_bytes()[:5] for name in ("cdf.pdf", "table.tex")] == [b"%PDF-", rb"\begi"]
    service.request("PUT", "/v1/models/life", json={"fit_id": fit.id})
    assert service.get("life").predict().equals(fit.predict())
    assert len(fit.residuals()) == 48


def test_a_batch_is_refitted_on_appended_rows(service, frame):
    first = service.upload(frame[:24])
    batch = service.batch(first, "life ~ 1", "exponential", by="dose").refit(first.append(frame[24:]))
    means = (frame["life"] / pd.Timedelta(days=1)).groupby(frame["dose"]).mean()
    assert batch.groups[["dose", "n"]].to_numpy().tolist() == [[dose, 12] for dose in DOSES]
    assert batch.predict({"dose": DOSES}, "mean")["mean"].tolist() == pytest.approx(means.tolist())


def test_one_row_times_of_day_sparse_columns_and_two_levels_of_names_are_taken(service):
    frame = pd.DataFrame({("y", "max"): pd.arrays.SparseArray([1.0, 3, 4, 8]), "shift": [time(6), time(14)] * 2})
    fit = service.fit(frame, "y_max ~ shift", "exponential")
    for row in ({"shift": time(14)}, frame.iloc[1]):
        assert fit.predict(row, "mean")["mean"].tolist() == pytest.approx([5.5])


def test_problems_are_exceptions_and_notes_are_logged(service, frame, caplog):
    for data, code, words in (
        ({"y": [1, 2, 3]}, "unknown_column", "'life'"),
        ({"life": [1, -2, 3]}, "non_positive_response", "row 2"),
    ):
        with pytest.raises(skewfit.Error, match=words) as caught:
            service.fit(data, "life ~ 1", "gamma")
        assert caught.value.code == code
    found = service.fit(frame, "life ~ dose", "gamma").predict({"dose": ["low", None]})
    assert found.attrs["notes"][0]["rows"] == [2]
    assert "their predictions are null. (1: row 2)" in caplog.text


def test_a_long_job_shows_progress_and_an_interrupt_cancels_it(service, monkeypatch):
    shown = []

    def interrupted(text):
        shown.append(text)
        if len(shown) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(sys, "stderr", SimpleNamespace(isatty=lambda: True, write=interrupted, flush=lambda: None))
    with pytest.raises(KeyboardInterrupt):
        service.run("/v1/simulations", ENDLESS)
    assert shown[0].startswith("\rsimulation ")
    assert service.request("GET", "/v1/simulations").json()["items"][0]["status"] == "cancelled"


def test_a_private_service_goes_with_its_files_even_if_its_owner_is_killed(tmp_path):
    script = """import skewfit
print(skewfit.fit({"y": [1, 2, 6]}, "y ~ 1", "exponential").predict(None, "mean")["mean"][0])
input()"""
    with TemporaryDirectory() as folder:  # A socket's path must be short.
        environment = {"TMPDIR": folder, "PYTHONPATH": str(Path(skewfit.__file__).parents[1])}
        with subprocess.Popen(
            [sys.executable, "-uc", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            cwd=tmp_path,
        ) as owner:
            assert float(owner.stdout.readline()) == pytest.approx(3)
            processes = psutil.Process(owner.pid).children(recursive=True)
            assert list(Path(folder).glob("skewfit-*"))
            owner.kill()
        eventually(lambda: all(map(has_ended, processes)))
        assert list(Path(folder).iterdir()) == []
