"""No reading changes what a cell means, or merges cells that differ in meaning."""

import io
from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.files.columns import describe
from app.files.inference import typed_table
from app.files.options import ReadOptions
from models.core.records import Refusal
from tests.service.conftest import note, problem


def typed(cells, **options):
    return typed_table(["v"], [pa.chunked_array([cells])], ReadOptions(**options))


def values(read):
    return read.table["v"].to_pylist()


def parquet(columns, **options):
    pyarrow.parquet.write_table(pa.table(columns), file := io.BytesIO(), **options)
    return file.getvalue()


def beside(cell, other, delimiter):
    return f'v{delimiter}w\n"{cell}"{delimiter}"{other}"\n640{delimiter}4\n'


@pytest.mark.parametrize(
    ("cell", "other", "delimiter"),
    [
        *(("3,180", "4,7", each) for each in ",;\t"),
        ("3,180", "4,0", ","),
        ("3.180", "4,7", "\t"),
        ("3.180", "4.7", ";"),
    ],
)
def test_what_may_be_codes_settles_no_other_column(upload, cell, other, delimiter):
    with pytest.raises(Refusal, match=f"'v', '{cell}' can be read in two ways"):
        upload(beside(cell, other, delimiter))


@pytest.mark.parametrize(
    ("cell", "other", "delimiter", "mark", "value"),
    [
        ("3,180", "4.7", ",", ".", 3180),
        ("3,180", "-4,7", ";", ",", 3.18),
        ("3.180", "1.004,7", ";", ",", 3180),
        ("3.180", "0.47", ";", ".", 3.18),
    ],
)
def test_a_column_that_follows_another_says_so(upload, cell, other, delimiter, mark, value):
    read = upload(beside(cell, other, delimiter))
    assert values(read) == [value, 640]
    assert f"`decimal={mark}`, like 'w'. If that is wrong" in note(read, "format_assumed").message


def test_many_distinct_decimals_are_no_codes(upload):
    assert values(upload("v;w\n" + "".join(f"3,180;{k},5\n" for k in range(1, 23)))) == [3.18] * 22


def test_a_point_between_commas_is_a_decimal_whatever_a_list_suggests(upload):
    read = upload(beside("3.180", "4,7", ","))
    assert values(read) == [3.18, 640]
    assert "commas in 'w' were read as decimal marks" in note(read, "format_assumed").message


def test_a_date_that_follows_another_says_so(upload):
    read = upload("v,w\n03/04/2021,25/04/2021\n")
    assert values(read) == [date(2021, 4, 3)]
    assert "`date_order=dmy`, like 'w'" in note(read, "format_assumed").message


@pytest.mark.parametrize("cells", ["F N T", "N T", "F Y", "N 0 1", "N NO", "Y y", "T Y F"])
def test_letters_that_are_not_one_pair_of_opposites_are_text(cells):
    assert values(typed(cells.split())) == cells.split()


@pytest.mark.parametrize("cells", ["T F", "y N", "Yes n", "TRUE f", "yes 0"])
def test_opposites_are_truth_values(cells):
    assert values(typed(cells.split())) == [True, False]


def test_plain_words_merge_under_their_commonest_spelling():
    cells = ["EAST", "East", "east", "East", None, "Malmo\u0308", "Malmö", "Malmö", "SAN  JOSE", "San Jose", "San Jose"]
    read = typed(cells)
    assert values(read) == [*["East"] * 4, None, *["Malmö"] * 3, *["San Jose"] * 3]
    assert note(read, "spellings_merged").count == 4
    assert "spellings of 'East', 'Malmö', 'San Jose' were merged with these: 'EAST'," in read.notes[0].message
    assert values(kept := typed(cells, text=["v"])) == cells
    assert not kept.notes


@pytest.mark.parametrize("cells", ["Bb,bb", "CDK4,Cdk4", "AABB,AaBb,aabb", "allele B,allele b", "mM,mm"])
def test_codes_that_differ_in_case_stay_apart(cells):
    read = typed(cells.split(","))
    assert values(read) == cells.split(",")
    assert "differ only in case. They may be codes" in note(read, "spellings_kept").message


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["West", "WEST", "west", "Wést", "We\u0301st", "We", "we", "WeSt1"]), min_size=1))
def test_merging_does_not_depend_on_the_order_of_rows_and_invents_nothing(cells):
    merged = values(typed(cells))
    assert values(typed(cells[::-1])) == merged[::-1]
    assert set(merged) <= set(cells)
    assert values(typed(merged)) == merged


def test_padded_measurements_are_numbers_and_padded_whole_numbers_are_codes():
    doses, codes = typed(["01.5", "05", "12.5"]), typed(["007", "120"])
    assert (values(doses), values(codes)) == ([1.5, 5, 12.5], ["007", "120"])
    assert "read as numbers. If it holds codes" in note(doses, "padded_numbers").message
    assert "name it in the option `number`" in note(codes, "digits_as_text").message


@pytest.mark.parametrize("form", ["-{}", "{}.0"])
def test_long_ids_stay_apart(form):
    cells = [form.format(2**53 + k) for k in range(2)]
    assert values(typed(cells)) == cells


def test_the_option_number_forces_numbers_or_names_the_cell(upload, plain_service):
    assert values(typed(["007", "120"], number=["v"])) == [7, 120]
    assert values(upload('{"v": ["1", "2"]}', number=["v"])) == [1, 2]
    with pytest.raises(Refusal, match=r"column 'v' is to hold numbers\. Row 1 holds 'yes' among numbers"):
        typed(["yes", "no"], number=["v"])
    form = {"files": {"file": ("a.csv", b"v,w\n01,02\n")}, "url": "/v1/datasets"}
    both = plain_service.http.post(**form, data={"number": ["v", "w"]}).json()
    assert [column["type"] for column in both["columns"]] == ["integer"] * 2
    for where in ("data", "params"):
        refused = plain_service.http.post(**form, **{where: {"number": "v", "text": "v"}})
        assert problem(refused) == (422, "invalid_request")
        assert "'v' cannot be both `text` and `number`" in refused.json()["detail"]


@pytest.mark.parametrize(
    ("cells", "doubt"),
    [
        (["$5", "€5"], "It has amounts in '$', '€'. Convert them to one currency."),
        (["3", "4", "10²"], "Row 3 holds '10²' among numbers. Correct it"),
        (["<1", "4", "lost"], "Row 3 holds 'lost' among numbers. Correct it"),
        (["3", "4", "<LOD"], "write the limit, as in <0.5. Leaving such rows out would bias a fit."),
        (["3", "4", "n.d."], "write the limit"),
    ],
)
def test_numbers_in_doubt_stay_text(cells, doubt):
    read = typed(cells)
    assert values(read) == cells
    assert doubt in describe(read.table)[0].doubt


def test_parquet_keeps_far_dates_long_ids_and_exact_decimals(upload):
    columns = {
        "end": [datetime(9999, 12, 31), datetime(1500, 1, 1)],
        "id": [Decimal(10**20), Decimal(10**20 + 1)],
        "price": pa.array([Decimal("1.1"), Decimal("4.35")], pa.decimal128(38, 18)),
    }
    assert upload(parquet(columns, use_deprecated_int96_timestamps=True)).table.to_pydict() == {
        "end": [date(9999, 12, 31), date(1500, 1, 1)],
        "id": [str(10**20), str(10**20 + 1)],
        "price": [1.1, 4.35],
    }


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_parquet_durations_are_days(upload, unit):
    read = upload(parquet({"v": pa.array([timedelta(hours=36), None, timedelta(0)], pa.duration(unit))}))
    assert values(read) == [1.5, None, 0]
    assert note(read, "durations_as_days").message == "The durations in 'v' were read as numbers of days."


def test_parquet_lists_are_refused(upload):
    with pytest.raises(Refusal, match="must be numbers, text, truth values, dates or durations"):
        upload(parquet({"v": [[1], [2]]}))
