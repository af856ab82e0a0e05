"""A file as people save it gives the same dataset as a clean one, or a message that names the cause."""

import gzip
import io
from contextlib import suppress
from datetime import date

import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from app.files.columns import describe
from models.core.records import Refusal

CLEAN = "day,zip,land,cost,share,ok\n2020-03-23,00501,NA,1234.5,0.125,true\n2020-04-05,10001,US,,0.07,false\n"
EXPECTED = {
    "day": [date(2020, 3, 23), date(2020, 4, 5)],
    "zip": ["00501", "10001"],
    "land": ["NA", "US"],
    "cost": [1234.5, None],
    "share": [0.125, 0.07],
    "ok": [True, False],
}
FRAME = pd.DataFrame(EXPECTED)


def workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


GRID = [list(EXPECTED), *zip(*EXPECTED.values(), strict=True)]
SAVED = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes after spaces": CLEAN.replace("US", ' "US"'),
    "German": "sep=;\nday;zip;land;cost;share;ok\n"
    "23.03.2020;00501;NA;1.234,50 €;12,5 %;TRUE\n05.04.2020;10001;US;-;7 %;FALSE\n",
    "American": 'day,zip,land,cost,share,ok\n3/23/2020,00501,NA,"$1,234.50",12.5%,Yes\n4/5/2020,10001,US,#N/A,7%,No\n',
    "title and gaps": "Claims,,,,,,\n,,,,,,\n" + "".join(f",{line}\n,,,,,,\n\n" for line in CLEAN.splitlines()),
    "a wide title": "# Claims, by day, as, of, late, 2020\n" + CLEAN,
    "a total": CLEAN + ",,Total,1234.5,,\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "parquet": FRAME.to_parquet(),
    "json rows": FRAME.astype({"day": str}).to_json(orient="records"),
    "json lines": FRAME.astype({"day": str}).to_json(orient="records", lines=True),
    "pandas json": FRAME.astype({"day": str}).to_json(),
    "xlsx": workbook([["Read me"], ["first"]], [["Claims"], [], *([None, *row] for row in GRID)]),
}


@pytest.fixture
def read(upload):
    return lambda content, **options: upload(content, **options).table


@pytest.mark.parametrize("name", SAVED)
def test_each_way_of_saving_gives_the_same_table(read, name):
    assert read(SAVED[name]).to_pydict() == EXPECTED


@pytest.mark.parametrize(
    ("content", "words", "option", "value"),
    [
        ('v\n"1,234"\n"2,500"\n', "'v'.*'1,234'.*decimal", {"decimal": "."}, 1234),
        ("v;w\n1.234;1\n2.500;2\n", "'v'.*decimal", {"decimal": ","}, 1234),
        ("v\n03/04/2020\n", "'v'.*date_order", {"date_order": "mdy"}, date(2020, 3, 4)),
        ("v\ncafé\n".encode("cp1252"), "UTF-8.*encoding", {"encoding": "cp1252"}, "café"),
        ("v,w\ncafé,1\n".encode("utf-16"), "UTF-8.*encoding", {"encoding": "utf-16"}, "café"),
        ("1,2\nv,w\n3,4\n5,6\n7,8\n"[4:].replace("v,w", "1,2"), "header_row", {"header_row": 1}, None),
    ],
    ids=range(6),
)
def test_what_is_ambiguous_names_the_option_that_settles_it(read, content, words, option, value):
    with pytest.raises(Refusal, match=words):
        read(content)
    assert read(content, **option).column(0)[0].as_py() == (3 if value is None else value)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("y\n1,5\n2,25\n", {}, {"y": [1.5, 2.25]}),
        ("y,x,\n1,2,\n3,4,check\n5,6,\n", {}, {"y": [1, 3, 5], "x": [2, 4, 6], "column_3": [None, "check", None]}),
        ("sex,t\nF,NA\nF,none\n", {"text": ["t"]}, {"sex": ["F", "F"], "t": [None, "none"]}),
        ("icd\n001.1\n250.10\n", {}, {"icd": ["001.1", "250.10"]}),
        ("y\n-999.0\n3.5\n", {"missing": ["-999"]}, {"y": [None, 3.5]}),
        (workbook([["y"], [1.234], ["NA"], ["2,5"]]), {"decimal": ","}, {"y": [1.234, None, 2.5]}),
        (workbook([["a"], [1]], [["b"], [2]]), {"sheet": "3"}, {"b": [2]}),
    ],
    ids=range(7),
)
def test_forms_that_invite_a_misreading(read, content, options, expected):
    assert read(content, **options).to_pydict() == expected


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a,b,a\n1,2,3\n", "called 'a'"),
        ('{"columns": {"a": [1], "a": [2]}}', "called 'a'"),
        ('y,g\n1,a\n2,"b\n3,c\n', "(?s)row 2.*never closes"),
        ("y,x\n1,2\n3,4\n5,6,7\n", "'5,6,7' has 3 cells"),
        ("y,x\n", "no rows"),
        (FRAME.to_parquet()[:-20], "cannot be read"),
    ],
    ids=range(6),
)
def test_broken_files_are_explained(read, content, words):
    with pytest.raises(Refusal, match=words):
        read(content)


@pytest.mark.parametrize("strays", [1, 60])
def test_using_numbers_with_a_stray_word_names_the_cell(plain_service, strays):
    table = "y,x\n" + "".join(f"{k + 1},{k / 3}\n" for k in range(40)) + "7,<5\n" * strays
    body = {"dataset_id": plain_service.upload(table)["id"], "formula": "y ~ x", "family": "gamma"}
    assert "Row 41 holds '<5'" in plain_service.http.post("/v1/fits?wait=60", json=body).json()["detail"]


def test_a_form_carries_a_file_and_its_options(plain_service):
    dataset = plain_service.http.post(
        "/v1/datasets", files={"file": ("costs.csv", b'v\n"1,234"')}, data={"decimal": ","}
    ).json()
    assert (dataset["name"], plain_service.get(f"/v1/datasets/{dataset['id']}/rows")["columns"]) == (
        "costs.csv",
        {"v": [1.234]},
    )


@st.composite
def damaged_files(draw):
    content = SAVED[draw(st.sampled_from(list(SAVED)))]
    content = bytearray(content.encode() if isinstance(content, str) else content)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(content)))
        content[at : at + draw(st.integers(0, 4))] = draw(
            st.binary(max_size=3) | st.text('",;\n\r%e-.0[{ ', max_size=3).map(str.encode)
        )
    return bytes(content)


@settings(max_examples=600, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(damaged_files() | st.text('a1,;.\n"\t %', max_size=30))
def test_any_file_gives_a_table_or_a_refusal(read, content):
    with suppress(Refusal):
        table = read(content)
        assert len(describe(table)) == len(table.to_pydict()) > 0
