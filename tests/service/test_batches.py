"""Batches through HTTP, against each group's own fit."""

import io

import numpy as np
import pandas as pd
import pytest

from tests.service.conftest import problem

MODEL = {"formula": "hours ~ load", "family": "weibull"}
ENDS = ("estimate", "lower", "upper")


def lots(count, size, seed=0):
    rng = np.random.default_rng(seed)
    lot = rng.permutation(np.repeat(np.arange(count), size))
    frame = pd.DataFrame({"plant": np.where(lot % 2, "north", "east"), "n": lot // 2, "load": rng.random(len(lot))})
    return frame.assign(hours=np.exp(lot % 5 - frame["load"]) * rng.weibull(2, len(lot)))


def table(service, path):
    return pd.read_parquet(
        io.BytesIO(service.http.get(path, headers={"Accept": "application/vnd.apache.parquet"}).content)
    )


def own_fit(service, rows, **options):
    return service.run("/v1/fits", MODEL | {"dataset_id": service.upload(rows.to_parquet())["id"]} | options)


@pytest.fixture(scope="module")
def small(service):
    """The lot east 0 has a negative life, east 1 is too large to be stacked, and one row is in no lot."""
    frame = pd.concat([lots(12, 10), lots(1, 200, 1).assign(n=1)], ignore_index=True)
    frame.loc[frame.index[(frame["plant"] == "east") & (frame["n"] == 0)][0], "hours"] = -1
    frame.loc[len(frame)] = [None, 3, 0.5, 1.0]
    return frame, service.run(
        "/v1/batches", MODEL | {"dataset_id": service.upload(frame.to_parquet())["id"], "by": ["plant", "n"]}
    )


def test_groups_come_sorted_with_their_outcomes_and_a_failure_is_its_groups_alone(service, small):
    frame, job = small
    counts = {name: job["result"][name] for name in ("groups", "converged", "boundary", "failed")}
    assert counts == {"groups": 12, "converged": 11, "boundary": 0, "failed": 1}
    assert [(note["code"], note["rows"]) for note in job["result"]["notes"]] == [("no_group", [len(frame)])]
    groups = table(service, f"/v1/batches/{job['id']}/groups")
    assert list(zip(groups["plant"], groups["by_n"], strict=True)) == [
        (p, n) for p in ("east", "north") for n in range(6)
    ]
    assert groups["n"].tolist()[1:] == [210] + [10] * 10
    assert f"row {np.argmax(frame['hours'] < 0) + 1}." in groups["error"][0]
    assert service.get(f"/v1/batches/{job['id']}/groups", offset=11)["columns"]["loglik"] == [groups["loglik"][11]]


@pytest.mark.parametrize("lot", [("east", 1), ("north", 4)], ids=["on its own", "stacked"])
def test_a_groups_coefficients_and_predictions_are_those_of_its_own_fit(service, small, lot):
    frame, job = small
    alone = own_fit(service, frame[(frame["plant"] == lot[0]) & (frame["n"] == lot[1])])
    lines = table(service, f"/v1/batches/{job['id']}/coefficients").set_index(["plant", "n"]).loc[lot]
    expected = pd.DataFrame(alone["result"]["coefficients"])
    assert lines["term"].tolist() == expected["term"].tolist()
    assert lines[[*ENDS, "se"]].to_numpy() == pytest.approx(expected[[*ENDS, "se"]].to_numpy(), abs=2e-3)
    others = [("north", 0), ("west", 1), ("east", 0)]
    rows = [{"plant": plant, "n": n, "load": 0.3} for plant, n in (*others, (lot[0].title(), lot[1]))]
    found = service.post(f"/v1/batches/{job['id']}/predict", {"rows": rows})
    own = service.post(f"/v1/fits/{alone['id']}/predict", {"rows": rows[-1:]})
    for each, wanted in zip(found["predictions"], own["predictions"], strict=True):
        assert [each[end][-1] for end in ENDS] == pytest.approx([wanted[end][0] for end in ENDS], rel=1e-6)
        assert [value is None for value in each["estimate"]] == [False, True, True, False]
    assert {note["code"]: note["rows"] for note in found["notes"]} == {"unknown_group": [2], "group_failed": [3]}
    assert found["kept"]["n"] == [0, 1, 0, lot[1]]


def test_a_batch_in_pieces_has_the_closed_form_of_every_group(service):
    frame = lots(2500, 20)
    request = {"formula": "hours ~ 1", "family": "lognormal", "by": ["n", "plant"]}
    job = service.run("/v1/batches", request | {"dataset_id": service.upload(frame.to_parquet())["id"]})
    lines = table(service, f"/v1/batches/{job['id']}/coefficients").query("parameter == 'scale'")
    logs = np.log(frame["hours"]).groupby([frame["n"], frame["plant"]])
    assert lines["estimate"].to_numpy() == pytest.approx(logs.mean().to_numpy(), abs=1e-7)
    reach = 2.093024 * logs.sem().to_numpy()  # qt(0.975, 19)
    assert (lines["upper"] - lines["estimate"]).to_numpy() == pytest.approx(reach, rel=2e-3)


@pytest.mark.parametrize(
    ("by", "code"), [(["lot"], "unknown_column"), (["load"], "not_applicable"), ([], "invalid_request")]
)
def test_a_wrong_by_is_refused_at_once(service, small, by, code):
    request = MODEL | {"dataset_id": small[1]["spec"]["dataset_id"], "by": by}
    assert problem(service.http.post("/v1/batches", json=request)) == (422, code)


def test_a_level_that_a_group_never_had_leaves_only_its_own_rows_null(service):
    columns = {"lot": list("aaaabbbb"), "oil": list("uuvvvvww"), "y": [1, 3, 4, 8, 2, 4, 5, 9]}
    request = {"data": {"columns": columns}, "formula": "y ~ oil", "family": "exponential", "by": ["lot"]}
    asked = {"columns": {"lot": list("aab"), "oil": list("wvw")}, "quantities": [{"kind": "mean"}]}
    found = service.post(f"/v1/batches/{service.run('/v1/batches', request)['id']}/predict", asked)
    assert found["predictions"][0]["estimate"] == [None, pytest.approx(6), pytest.approx(7)]
    assert [(note["code"], note["rows"]) for note in found["notes"]] == [("unseen_level", [1])]
