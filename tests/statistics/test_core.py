"""The small parts under everything else: blocks of rows, messages and tables."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pydantic import Field, ValidationError

from models.core.arrays import blocks, in_parallel, spaced_rows
from models.core.days import day, days_at
from models.core.lazy import lazy
from models.core.records import Failure, Note, Refusal, Request, in_rows, listing, quoted, row_notes, validated
from models.core.table import TRUTH, Categorical, Table, as_categorical, as_numbers, level_name, matching_level


@given(st.integers(0, 3000), st.integers(1, 500))
def test_blocks_hold_every_row_once_in_equal_runs_of_about_the_size(count, size):
    runs = [range(count)[rows] for rows in blocks(count, size)]
    assert [row for run in runs for row in run] == list(range(count))
    assert max(map(len, runs)) - min(map(len, runs)) <= 1
    assert all(min(count, 0.75 * size - 1) <= len(run) <= 1.5 * size for run in runs)


def test_spaced_rows_take_one_row_from_each_stretch_and_share_no_period_with_the_table():
    assert spaced_rows(100, 100) == slice(None)
    rows = spaced_rows(12_000, 1000)
    assert_array_equal(rows // 12, np.arange(1000))
    assert np.bincount(rows % 12) == pytest.approx(np.full(12, 1000 / 12), abs=2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [1, 20])
def test_parallel_results_keep_their_order_and_overflow_quietly(count):
    items = np.linspace(900, 0, count)
    assert list(in_parallel(np.exp, list(items))) == list(np.exp(items))


def test_a_lazy_property_is_computed_once_for_each_instance():
    class Holder:
        @lazy
        def value(self):
            return object()

    one, other = Holder(), Holder()
    assert one.value is one.value is not other.value
    assert isinstance(Holder.value, lazy)


def test_long_lists_and_texts_are_cut_short_in_messages():
    assert (listing(["a", 2], 2), listing(["a", 2, 3], 2)) == ("'a', 2", "'a', 2, …")
    assert listing(range(9)) == "0, 1, 2, 3, 4, 5, 6, 7, …"
    assert (quoted("x" * 80), quoted("x" * 81)) == (f"'{'x' * 80}'", f"'{'x' * 80}…'")
    assert (in_rows(np.array([4])), in_rows(np.arange(1, 8))) == ("row 4", "7 rows (1, 2, 3, 4, 5, …)")


def test_a_note_lists_its_first_hundred_rows_and_counts_them_all():
    (note,) = row_notes("code", "Text.", np.arange(150))
    assert note.model_dump() == {"code": "code", "message": "Text.", "rows": list(range(100)), "count": 150}
    assert Note(code="code", message="Text.").model_dump().keys() == {"code", "message"}
    assert row_notes("code", "Text.", np.arange(0)) == []


def test_a_refusal_becomes_a_failure_that_cannot_be_changed():
    failure = Failure.of(refusal := Refusal("code", "Why."))
    assert (failure.code, failure.detail, str(refusal)) == ("code", "Why.", "Why.")
    with pytest.raises(ValidationError, match="frozen"):
        failure.code = "other"


class Example(Request):
    size: int | list[int] = 1
    share: float = Field(default=0.5, gt=0)


@pytest.mark.parametrize(
    ("value", "detail"),
    [
        ({"size": None}, "size: Input should be a valid integer."),
        ({"share": np.inf}, "share: Input should be a finite number."),
        ({"share": 0, "other": 1}, "share: Input should be greater than 0. other: There is no such field."),
        (dict.fromkeys("abcdef"), " ".join(f"{name}: There is no such field." for name in "abcde")),
        (3, "Input should be a valid dictionary or instance of Example."),
    ],
)
def test_an_invalid_request_gets_a_sentence_for_each_of_its_first_fields(value, detail):
    with pytest.raises(Refusal) as caught:
        validated(Example, value)
    assert (caught.value.code, caught.value.detail) == ("invalid_request", detail)


TABLE = Table.of({"dose": np.array([1, np.nan, 3, 4]), "arm": Categorical(np.array([0, 1, -1, 1]), ("a", "b"))})


def test_rows_keep_their_numbers_in_the_dataset():
    part = TABLE.take(np.array([3, 0]))
    assert (len(part), list(part.rows), list(part["dose"]), list(part["arm"].codes)) == (2, [4, 1], [4, 1], [1, 0])


def test_missing_values_are_found_and_huge_ones_are_refused():
    assert_array_equal(TABLE.incomplete(["dose", "arm"]), [False, True, True, False])
    assert_array_equal(TABLE.incomplete(["arm"]), [False, False, True, False])
    with pytest.raises(Refusal, match=r"'dose' is infinite, or beyond 1e150, in 2 rows \(2, 4\)"):
        TABLE.with_column("dose", np.array([1e149, -np.inf, np.nan, 1e151])).incomplete(["dose"])


def test_an_unknown_column_and_text_for_numbers_are_refused_by_name():
    with pytest.raises(Refusal, match=r"no column 'dos'\. Did you mean 'dose'\? The table has 'dose', 'arm'\."):
        TABLE.numbers("dos")
    with pytest.raises(Refusal, match=r"'arm' must hold numbers\. It holds text: 'a', 'b'\."):
        TABLE.numbers("arm")


def test_truth_values_become_numbers_and_numbers_become_levels_in_numeric_order():
    assert_array_equal(as_numbers(Categorical(np.array([1, -1, 0]), TRUTH), "flag"), [1, np.nan, 0])
    found = as_categorical(np.array([10, 2.5, np.nan, 10, -0.0]))
    assert (found.levels, list(found.codes)) == (("0", "2.5", "10"), [2, 1, -1, 2, 0])
    assert [level_name(value) for value in (True, 3, "3.0")] == ["true", "3", "3.0"]


@pytest.mark.parametrize(
    ("value", "levels", "meant"),
    [
        (2.0, ("1", "2"), "2"),
        ("Yes", TRUTH, "true"),
        (0, ("N", "Y"), "N"),
        (True, ("maybe", "no", "yes"), "yes"),
        ("y", ("maybe", "no", "yes"), None),
        ("other", TRUTH, None),
    ],
)
def test_a_level_is_matched_however_its_truth_value_is_spelled(value, levels, meant):
    assert matching_level(value, levels) == meant


@pytest.mark.parametrize(("text", "days"), [("1970-01-01", 0), ("1969-12-31 18:00:00", -0.25), ("2000-03-01", 11_017)])
def test_a_date_is_its_days_since_1970(text, days):
    assert (days_at(text), day(days), days_at(f"{text[:10]}T06:00+06:00")) == (days, text, np.floor(days))
