"""Appending, refitting, finding, following and cleaning up."""

import io
import json
from uuid import uuid4

import pandas as pd
import pytest

from app.files.writing import XLSX
from tests.service.conftest import ENDLESS, TABLE, fit, problem, sql

FIRST = "day,site,code,cost,open,remark\n2024-01-01,North,007,10,yes,\n2024-01-02,South,x1,20,no,\n"
INLINE = {"data": {"columns": {"y": [1, 2, 4, 3, 9, 5]}}, "formula": "y ~ 1"}


def append(service, dataset, content, **query):
    return service.http.post(f"/v1/datasets/{dataset['id']}/append", content=content, params=query)


def rows(service, dataset, **query):
    return service.get(f"/v1/datasets/{dataset['id']}/rows", **query)["columns"]


def ids(service, collection, **query):
    return [item["id"] for item in service.get(f"/v1/{collection}", **query)["items"]]


def stored_parts(service, *datasets):
    owners = {owner for (owner,) in sql(service, "SELECT owner_id FROM dataset_chunks")}
    return [dataset["id"] in owners for dataset in datasets]


def test_appended_rows_are_read_as_the_earlier_ones_and_give_the_table_of_one_file(service):
    first = service.upload(FIRST, name="costs", tags=["daily"])
    second = append(service, first, "cost,day,site,code,open,remark\n2.5,2024-01-03 12:00,north ,12,1,\n").json()
    third = append(service, second, "cost,day,site,code,open,remark\n<1,2024-01-04,,13,,late\n").json()
    more = "2024-01-03 12:00,North,12,2.5,yes,\n2024-01-04,,13,<1,,late\n"
    whole = service.upload(FIRST.replace("-01,", "-01 00:00,").replace("-02,", "-02 00:00,") + more)
    assert rows(service, third) == rows(service, whole)
    assert [(own["type"], own["missing"]) for own in third["columns"]] == [
        (own["type"], own["missing"]) for own in whole["columns"]
    ]
    for offset, limit in ((0, 1), (1, 2), (3, 5), (9, 1)):
        assert rows(service, third, offset=offset, limit=limit) == rows(service, whole, offset=offset, limit=limit)
    assert (third["name"], third["tags"], third["base_id"]) == ("costs", ["daily"], second["id"])
    assert rows(service, first)["cost"] == [10, 20]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("day,site,code,cost,open\n2024-01-03,North,1,2,no\n", "lack 'remark'"),
        ("day,site,code,cost,open,remark,more\n2024-01-03,North,1,2,no,,1\n", "also have 'more'"),
        ("day,site,code,cost,open,remark\n2024-01-03,North,1,lots,no,\n", "Row 1 holds 'lots'"),
        ("day,site,code,cost,open,remark\nsoon,North,1,2,no,\n", "'day' is date in the dataset"),
        ("day,site,code,cost,open,remark\n2024-01-03,North,1,2,maybe,\n", "must be true or false"),
    ],
)
def test_rows_that_do_not_fit_the_dataset_are_refused_by_name(service, content, words):
    assert words in append(service, service.upload(FIRST), content).json()["detail"]


def test_what_stood_for_missing_or_settled_a_date_holds_for_appended_rows(service):
    first = service.upload("y,day\n1,03/04/2020\n-999,04/04/2020\n", missing="-999", date_order="dmy")
    later = append(service, append(service, first, "y,day\n2,05/04/2020\n").json(), "y,day\n-999,06/04/2020\n").json()
    assert rows(service, later) == {"y": [1, None, 2, None], "day": [f"2020-04-0{k}" for k in (3, 4, 5, 6)]}
    regions = service.upload("region,y\nNA,1\nEU,2\n")
    assert rows(service, append(service, regions, "region,y\nNA,3\nn/a,NA\n").json())["region"] == [
        "NA",
        "EU",
        "NA",
        None,
    ]
    assert "more digits" in append(service, regions, "region,y\nEU,9007199254740993\n").json()["detail"]


def european(service):
    content = "day\tcost\n13/01/2024\t1.234,5\n14/01/2024\t20,25\n"
    return service.http.post("/v1/datasets", content=content).json()


def test_an_appended_cell_that_reads_two_ways_is_read_like_the_earlier_rows(service):
    plain = append(service, european(service), "day\tcost\n2024-02-01\t7\n").json()
    dataset = append(service, plain, "day\tcost\n03/04/2024\t1.234\n").json()
    assert rows(service, dataset, offset=3) == {"day": ["2024-04-03"], "cost": [1234]}
    assert ["like the earlier rows" in note["message"] for note in dataset["notes"]] == [True, True]


def test_an_append_whose_delimiter_speaks_against_the_earlier_decimal_mark_needs_the_option(service):
    first, content = european(service), "day,cost\n2024-02-01,1.234\n"
    assert append(service, first, content).json()["code"] == "ambiguous_format"
    assert rows(service, append(service, first, content, decimal=".").json())["cost"] == [1234.5, 20.25, 1.234]


def test_a_refit_on_appended_rows_is_the_fit_of_the_whole_and_outlives_its_base(service):
    head, *lines = TABLE.splitlines(keepends=True)
    first = service.upload(b"".join([head, *lines[:70]]))
    old, later = (
        fit(service, dataset_id=first["id"], name="life", tags=["a"]),
        append(service, first, b"".join([head, *lines[70:]])).json(),
    )
    assert service.http.delete(f"/v1/datasets/{first['id']}").status_code == 409
    new = service.run(f"/v1/fits/{old['id']}/refit", {"dataset_id": later["id"], "tags": []})
    assert (new["result"], new["name"], new["tags"]) == (fit(service)["result"], "life", [])
    assert service.http.delete(f"/v1/datasets/{first['id']}?cascade=true").status_code == 204
    assert [
        service.http.get(f"/v1/{path}").status_code for path in (f"datasets/{first['id']}", f"fits/{old['id']}")
    ] == [404, 404]
    assert service.get(f"/v1/fits/{new['id']}/residuals")["total"] == 120
    service.http.delete(f"/v1/datasets/{later['id']}?cascade=true")
    assert stored_parts(service, first, later) == [False, False]


def test_names_tags_families_and_times_find_a_fit(service):
    tag = f"{uuid4().hex}_%"
    first, second = (
        service.run("/v1/fits", INLINE | {"family": own, "name": own, "tags": [tag, own]}) for own in ("gamma", "lomax")
    )
    both = service.run("/v1/comparisons", INLINE | {"families": ["gamma", "weibull"], "tags": [tag]})
    candidates = {line["fit_id"] for line in both["result"]["ranking"]}

    def found(**query):
        return ids(service, "fits", **{"tag": tag, "candidates": False} | query)

    assert found() == [second["id"], first["id"]]
    assert set(found(candidates=True, comparison_id=both["id"])) == candidates
    assert {service.get(f"/v1/fits/{own}")["comparison_id"] for own in candidates} == {both["id"]}
    assert (
        found(name="gamma") == found(tag=[tag, "gamma"]) == found(created_before=second["created_at"]) == [first["id"]]
    )
    later = pd.Timestamp(second["created_at"]).tz_convert("Asia/Tokyo").isoformat()
    assert found(family="Pareto") == found(created_after=later) == [second["id"]]
    assert found(tag=tag.upper()) == found(tag=tag[:-1]) == found(created_before="2020-01-01") == []
    changed = service.http.patch(f"/v1/fits/{first['id']}", json={"tags": []}).json()
    assert (changed["name"], found()) == ("gamma", [second["id"]])
    dataset = service.http.patch(f"/v1/datasets/{first['spec']['dataset_id']}", json={"tags": [tag]}).json()
    assert ids(service, "datasets", tag=tag) == [dataset["id"]]


def test_a_cascade_takes_candidates_and_an_inline_table_unless_a_name_or_another_fit_needs_them(service):
    job = service.run("/v1/comparisons", INLINE | {"families": ["gamma", "weibull"]})
    dataset_id, path = job["spec"]["dataset_id"], f"/v1/comparisons/{job['id']}?cascade=true"
    other = service.run("/v1/fits", {"dataset_id": dataset_id, "formula": "y ~ 1", "family": "gamma"})
    service.http.put("/v1/models/in-the-way", json={"fit_id": job["result"]["recommended"]})
    for own in (path, f"/v1/datasets/{dataset_id}?cascade=true"):
        assert problem(service.http.delete(own)) == (409, "in_use")
    service.http.delete("/v1/models/in-the-way")
    service.http.delete(path)
    assert ids(service, "jobs", dataset_id=dataset_id) == [other["id"]]
    service.http.delete(f"/v1/fits/{other['id']}?cascade=true")
    assert service.http.get(f"/v1/datasets/{dataset_id}").status_code == 404
    uploaded = fit(service)
    service.http.delete(f"/v1/fits/{uploaded['id']}?cascade=true")
    assert service.http.get(f"/v1/datasets/{uploaded['spec']['dataset_id']}").status_code == 200


def test_events_tell_of_each_end_once_and_resume(service):
    with service.http.stream("GET", "/v1/events") as stream:
        lines = (line.partition(": ")[2] for line in stream.iter_lines() if line)
        start = next(lines)
        done = service.run("/v1/comparisons", INLINE | {"families": ["gamma", "weibull"], "name": "two\nlines"})
        number, event = next(lines), json.loads(next(lines))
    assert (event["id"], event["status"], event["name"]) == (done["id"], "succeeded", "two\nlines")
    cancelled = service.post("/v1/simulations", ENDLESS)["id"]
    service.post(f"/v1/jobs/{cancelled}/cancel")
    service.http.post("/v1/fits?wait=60", json=INLINE | {"family": "gamma", "data": {"columns": {"y": [1, -2, 3]}}})

    def since(last):
        text = service.http.get("/v1/events?seconds=0", headers={"Last-Event-ID": last}).text
        return [json.loads(line[6:])["status"] for line in text.splitlines() if line.startswith("data: ")]

    assert (since(start), since(number)) == (["succeeded", "cancelled", "failed"], ["cancelled", "failed"])


def test_predictions_keep_the_callers_columns_on_every_page_and_in_a_workbook(service):
    path = f"/v1/fits/{service.run('/v1/fits', INLINE | {'family': 'gamma'})['id']}/predict"
    columns = {"serial": ["007", "=1+1", "x"], "median": [5, 6, 7]}
    for source in ({"columns": columns}, {"dataset_id": service.post("/v1/datasets", {"columns": columns})["id"]}):
        body = source | {"keep": ["serial", "median"]}
        assert service.post(path, body, offset=1, limit=1)["kept"] == {"serial": ["=1+1"], "median": [6]}
        sheet = pd.read_excel(
            io.BytesIO(service.http.post(path, json=body, headers={"Accept": XLSX}).content), engine="openpyxl"
        )
        assert sheet.iloc[:, :3].to_dict("list") == {
            "serial": columns["serial"],
            "kept_median": [5, 6, 7],
            "row": [1, 2, 3],
        }
        assert problem(service.http.post(path, json=source | {"keep": ["lot"]})) == (422, "unknown_column")
