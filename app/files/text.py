"""Columns of text: which cells are missing, and which are one value in several spellings."""

from collections import Counter, defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from app.files import missing
from app.files.options import ReadOptions
from models.core.records import Note, listing, quoted
from models.core.spelling import meanings


def read_text(name: str, cells: pa.ChunkedArray, options: ReadOptions) -> tuple[pa.ChunkedArray, list[Note]]:
    values, notes = missing.blanked(cells, missing.IN_TEXT, options), []
    if options.missing is None and pc.any(is_na := pc.equal(cells, "NA")).as_py():
        others = pc.unique(values).drop_null()
        # Among other short codes in capitals, NA is Namibia or North America.
        if is_code := len(others) and pc.match_substring_regex(others, "^[A-Z]{2,5}$").false_count == 0:
            values = pc.if_else(is_na, cells, values)
        how = (
            "a code, like its neighbours. If it means missing, upload with missing=NA"
            if is_code
            else "missing. If it is a value, upload with an empty `missing`"
        )
        notes.append(Note(code="na_in_text", message=f"In {quoted(name)}, NA was read as {how}."))
    if name in options.text:
        return values, notes
    values, more_notes = _under_commonest_spellings(name, values)
    return values, notes + more_notes


def _under_commonest_spellings(name: str, values: pa.ChunkedArray) -> tuple[pa.ChunkedArray, list[Note]]:
    respelt, apart = dict[str, str](), list[str]()
    for alike in _alike(values):
        kept: dict[str, str] = {}
        for spelling, meaning in zip(alike, meanings(alike), strict=True):
            if kept.setdefault(meaning, spelling) != spelling:
                respelt[spelling] = kept[meaning]
        apart += kept.values() if len(kept) > 1 else ()
    notes = []
    if respelt:
        places = pc.index_in(values, pa.array(respelt, pa.string()))
        values = pc.coalesce(pc.take(pa.array(respelt.values(), pa.string()), places), values)
        message = (
            f"In {quoted(name)}, other spellings of {listing(dict.fromkeys(respelt.values()))} were merged with "
            f"these: {listing(respelt)}. To keep them apart, name the column in the option `text`."
        )
        notes.append(Note(code="spellings_merged", message=message, count=len(places) - places.null_count))
    if apart:
        message = (
            f"In {quoted(name)}, {listing(apart)} differ only in case. They may be codes, so they stay apart. "
            "If they mean the same, spell them alike."
        )
        notes.append(Note(code="spellings_kept", message=message))
    return values, notes


def _alike(values: pa.ChunkedArray) -> list[list[str]]:
    """The groups of texts that differ only in case, spaces or Unicode form, each with its commonest first."""
    spellings, counts = pc.value_counts(values.drop_null()).flatten()
    keys = spellings
    if not pc.all(pc.ascii_is_alnum(keys), min_count=0).as_py():
        keys = pc.replace_substring_regex(pc.utf8_normalize(keys, "NFD"), r"[\s\pZ]+", " ")
    groups = pc.utf8_lower(keys).dictionary_encode()
    if len(groups.dictionary) == len(spellings):
        return []
    distinct, sizes = pc.value_counts(groups.indices).flatten()
    is_shared = pc.is_in(groups.indices, distinct.filter(pc.greater(sizes, 1)))
    found = defaultdict[int, Counter[str]](Counter)
    shared = (part.filter(is_shared).to_pylist() for part in (groups.indices, spellings, counts))
    for group, spelling, count in zip(*shared, strict=True):
        found[group][spelling] = count
    # A tie goes by the spelling, so that the order of the rows does not matter.
    return [sorted(group, key=lambda spelling: (-group[spelling], spelling)) for group in found.values()]
