"""What stands around a table, or shapes its rows, changes none of its values."""

import io
from datetime import time, timedelta

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from app.files.columns import describe
from models.core.records import Refusal
from tests.service.conftest import note, problem

TABLE = {"site": ["a", "b", "c"], "load": [1.5, 20.25, 3.5], "age": [7, 8, 9]}
CLEAN = "site,load,age\na,1.5,7\nb,20.25,8\nc,3.5,9\n"
SPACED = CLEAN.replace(",", " ")


def workbook(rows, *merges):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cells in merges:
        book.active.merge_cells(cells)
    book.save(file)
    return file.getvalue()


def with_units(text, units):
    return text.replace("\n", f"\n{units}\n", 1)


ROWS = [list(TABLE), *zip(*TABLE.values(), strict=True)]
LAID_OUT = {
    "spaces": (SPACED, []),
    "aligned": (" site   load  age\n    a    1.5    7\n    b  20.25    8\n    c    3.5    9  \n", []),
    "spaces and decimal commas": (SPACED.replace(".", ","), []),
    "a title over spaces": ("Loads at three sites\n\n" + SPACED, ["title_skipped"]),
    "a long title over spaces": ("Loads at the three sites in 2020\n" + SPACED, ["title_skipped"]),
    "a title and units": (
        "Some loads here\n\n" + with_units(SPACED, "(-) (kN) (y)"),
        ["title_skipped", "units_skipped"],
    ),
    "commas in a title and in numbers": ("Loads, 3 sites\n" + SPACED.replace(".", ","), ["title_skipped"]),
    "a fence": (f"```csv\n{CLEAN}```\n", ["title_skipped", "notes_skipped"]),
    "a rule under spaces": (with_units(SPACED, "---- ---- ---"), ["units_skipped"]),
    "some units under spaces": (with_units(SPACED, "     (kN) (y)"), ["units_skipped"]),
    "notes under spaces": (SPACED + "\nSource: our survey of 2020\nAll rights reserved\n", ["notes_skipped"]),
    "bare units": (with_units(CLEAN, ",kN/m2,years"), ["units_skipped"]),
    "one unit": (with_units(CLEAN, "[-],[kN],"), ["units_skipped"]),
    "a source with commas": (CLEAN + "Source: Survey, wave 2, table 4, 2020\n", ["notes_skipped"]),
    "a source as wide as the table": (CLEAN + "Source: Survey,2019,2020\n", ["notes_skipped"]),
    "notes from a spreadsheet": (CLEAN + ",,\n* provisional,,\nEnd,,\n", ["notes_skipped"]),
    "more notes than rows": (
        "Loads\n" + CLEAN.replace(",", "\t") + '"---"\n' + '"1. Rates, where given, are crude."\n' * 60,
        ["title_skipped", "notes_skipped"],
    ),
    "a total above notes": (CLEAN + "Total,25.25,\n" + "Note: none\n" * 4, ["notes_skipped", "total_skipped"]),
    "delimiters after one row": (CLEAN.replace("8\n", "8,,\n"), []),
    "a workbook": (
        workbook([ROWS[0], [None, "kN", "y"], *ROWS[1:], [], ["Note: x"]]),
        ["units_skipped", "notes_skipped"],
    ),
}


@pytest.mark.parametrize("name", LAID_OUT)
def test_each_layout_gives_the_same_table_and_says_what_was_skipped(upload, name):
    content, codes = LAID_OUT[name]
    read = upload(content)
    assert read.table.to_pydict() == TABLE
    assert [each.code for each in read.notes] == codes


def test_the_notes_quote_what_was_skipped(upload):
    read = upload(with_units(CLEAN, ",kN,y") + "Total,25.25,\nSource: us\nand them\n")
    assert [(each.message, each.count) for each in read.notes] == [
        ("The row under the header, 'kN y', was skipped as units. If it holds the names, set `header_row`.", None),
        ("The notes below the table were skipped, from 'Source: us'.", 2),
        ("Totals were skipped, from 'Total 25.25', and so was anything below the last.", 1),
    ]


def test_subtotals_in_a_column_of_their_own_are_skipped(upload):
    read = upload("Notes\tn\n\t1\n\t2\nTotal\t3\n\t4\nTotal\t4\nTotal\t7\n---\n")
    assert read.table["n"].to_pylist() == [1, 2, 4]


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("y,x\nND,ND\n2,3\n4,5\n", ["ND", "2", "4"]),
        ("g,y\na,lost\nb,3\nc,5\n", ["a", "b", "c"]),
        ("y,x\n1,2\n3,4\nnot detected,\n", ["1", "3", "not detected"]),
        ("g,y\na,1\nb,2\nNew York City,\n", ["a", "b", "New York City"]),
        ("g,y\na,1\nb,2\nIsle of Man and Jersey,withheld\n", ["a", "b", "Isle of Man and Jersey"]),
        ("g,y\nSource: web,1\nSource: shop,2\n", ["Source: web", "Source: shop"]),
        ("y\tx\n1,5\n2,5\t1\n3,5\n", [1.5, 2.5, 3.5]),
        ("full name\nAda Byron\nAlan Turing\n", ["Ada Byron", "Alan Turing"]),
        ("net cost\n1 200\n3 400\n", [1200, 3400]),
        (
            "town       mean age\nSan Jose       31.5\nLyon           40.0\nEl Paso        29.5\n",
            ["San Jose", "Lyon", "El Paso"],
        ),
        ('"g" "y"\n"1" "a b" 2.5\n"2" "c" 3.5\n', [1, 2]),
    ],
)
def test_rows_and_cells_that_only_look_odd_are_kept(upload, content, first):
    assert upload(content).table.column(0).to_pylist() == first


def test_rows_that_end_early_are_padded(upload):
    read = upload("y;x;remark\n1,5;2,5\n\n2,5;3,5;late\n3,5\n4,5;1,5\nSource: us\n")
    assert read.table.to_pydict() == {
        "y": [1.5, 2.5, 3.5, 4.5],
        "x": [2.5, 3.5, None, 1.5],
        "remark": [None, "late", None, None],
    }
    assert note(read, "rows_padded").rows == [1, 3, 4]
    assert "The cells at their ends were read as missing." in note(read, "rows_padded").message


def test_a_space_that_is_named_as_the_delimiter_may_leave_cells_empty(upload):
    assert upload("a b c\n1  3\n4 5 6\n", delimiter=" ").table["b"].to_pylist() == [None, 5]
    assert upload("a    b\nx   yy\nxx   y\n", delimiter=" ").table["b"].to_pylist() == ["yy", "y"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (SPACED + "d 4\n", "'d 4' has 2 cells where the table has 3. Where spaces separate, write NA"),
        (SPACED + "4\n", "'4' has one cell where"),
        (SPACED + "New York 4 5\n", "'New York 4 5' has 4 cells"),
        ("y,cost, net,x\n1,2,3\n4,5,6\n", "'1,2,3' has 3 cells where the table has 4. Give each column a name"),
        ("y,x\n1,5,3\n2,4\n3,5,6\n", "'2,4' has 2 cells"),
        ("y,x\n1,2\n3,4,5\n" + "1,2\n" * 600, "'3,4,5' has 3 cells"),
        ('y,g,x\n1,a,2\n2,"b,3\n3,c,4\n', "row 2, at"),
    ],
    ids=range(7),
)
def test_a_row_whose_cells_could_be_in_the_wrong_columns_is_refused(upload, content, words):
    with pytest.raises(Refusal, match=words):
        upload(content)


@settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(st.integers(1, 99), *[st.none() | st.sampled_from([-2.5, 0.25, 14.5])] * 2), max_size=6),
    st.sampled_from([",", ";", "\t", "|", " ", "    "]),
    st.sampled_from(["", "Survey\n\n"]),
    st.booleans(),
    st.sampled_from(["", "Source: a, b; c\n", "---\nSee the second table for more\n"]),
)
def test_any_mix_of_layouts_gives_the_table_back(upload, rows, delimiter, title, has_units, foot):
    rows, blank = [(5, 0.5, 1.5), *rows], "NA" if " " in delimiter else ""
    lines = [("y", "u", "v"), *[("(g)", "(m)", "(s)")] * has_units, *rows]
    text = "".join(delimiter.join(str(cell or blank) for cell in line).rstrip(delimiter) + "\n" for line in lines)
    assert [tuple(row.values()) for row in upload(title + text + foot).table.to_pylist()] == rows


def test_json_under_a_comment_is_not_a_column_of_text(upload):
    with pytest.raises(Refusal, match=r"JSON cannot be read.*line 1"):
        upload('// saved today\n[{"y": 1}]')


def test_a_word_that_means_missing_is_no_unit(upload):
    assert upload("y\nlost\n2\n3\n", missing=["lost"]).table["y"].to_pylist() == [None, 2, 3]


def test_a_unit_does_not_change_how_a_workbook_s_codes_are_spelt(upload):
    read = upload(workbook([["code"], ["(ICD)"], [250.1], [401.9]]), text=["code"])
    assert read.table["code"].to_pylist() == ["250.1", "401.9"]


MERGED = [["Trial"], ["oven", "y", "w"], [150, 1.5, 2], [None, 2.5, 1], [None, 4.5, 1], [200, 3.5, 1], [None, 9.5, 3]]


def test_a_merged_cell_holds_for_each_of_its_rows(upload):
    read = upload(workbook(MERGED, "A1:C1", "A3:A5", "A6:A900"))
    assert read.table["oven"].to_pylist() == [150, 150, 150, 200, 200]
    assert [column.merged for column in describe(read.table)] == [True, False, False]
    assert note(read, "merged_cells").rows == [2, 3, 5]
    assert "In 'oven', these rows took the value of the merged cell" in note(read, "merged_cells").message


def test_merges_that_are_only_layout_repeat_no_row(upload):
    rows = [["id", "Dose"], [None, "low", "high"], [1, 2, 3], [], [4, 5, 6]]
    read = upload(workbook(rows, "A1:A2", "B1:C1", "A3:A4", "B3:B4", "C3:C4"))
    assert read.table.to_pydict() == {"id": [1, 4], "low": [2, 5], "high": [3, 6]}
    assert not any(column.merged for column in describe(read.table))


def test_a_merged_cell_is_no_response_or_weight(plain_service):
    source = {"dataset_id": plain_service.upload(workbook(MERGED, "A3:A5", "A6:A7"))["id"]}
    model = source | {"formula": "y ~ oven", "family": "gamma"}
    assert plain_service.run("/v1/fits", model)["result"]["n"] == 5
    own = plain_service.run(
        "/v1/fits", {"data": {"columns": {"oven": [1, 2, 4]}}, "formula": "oven ~ 1", "family": "gamma"}
    )
    for path, body in (
        ("/v1/fits", model | {"formula": "oven ~ 1"}),
        ("/v1/fits", model | {"weights": {"column": "oven", "kind": "frequency"}}),
        ("/v1/comparisons", source | {"formula": "oven ~ 1"}),
        (f"/v1/fits/{own['id']}/score", source),
    ):
        answer = plain_service.http.post(path, json=body)
        assert problem(answer) == (422, "merged_cells")
        assert "'oven' has merged cells. As a response or a weight, one value would count" in answer.json()["detail"]


def test_a_workbook_s_durations_are_days(upload):
    read = upload(workbook([["wait", "clock"], *([cell, time(6)] for cell in (timedelta(hours=60), time(6), "NA"))]))
    assert read.table.to_pydict() == {"wait": [2.5, 0.25, None], "clock": ["06:00:00"] * 3}
    assert "'wait'" in note(read, "durations_as_days").message
