"""One-row predictions that are served together."""

import asyncio

import numpy as np

from app.web.coalescing import Coalescer
from models.core.records import Note, Refusal
from models.prediction.predict import Predicted


def served(*requests):
    """Each is a key and a number, whose prediction is its double. 0 gets a note, and -1 a refusal."""
    sizes = []

    def predict(rows):
        sizes.append(len(rows))
        if -1 in (values := [float(row["x"]) for row in rows]):
            raise Refusal("invalid_value", "")
        return Predicted(2.0 * np.array([[values]]), [Note(code="zero", message="")] * (0 in values))

    async def at_once(coalescer):
        each = (coalescer.predict(key, {"x": x}, predict) for key, x in requests)
        return await asyncio.gather(*each, return_exceptions=True)

    answers = asyncio.run(at_once(Coalescer()))
    return [own.code if isinstance(own, Refusal) else (own.values.item(), len(own.notes)) for own in answers], sizes


def test_requests_with_one_key_share_a_call_and_each_gets_its_own_row():
    assert served(("a", 1), ("b", 2), ("a", 3)) == ([(2, 0), (4, 0), (6, 0)], [2, 1])


def test_a_note_or_a_refusal_stays_with_its_own_request():
    assert served(("a", 1), ("a", 0))[0] == [(2, 0), (0, 1)]
    assert served(("a", -1), ("a", 4))[0] == ["invalid_value", (8, 0)]


def test_a_number_is_not_joined_with_anothers_text():
    assert served(("a", 1), ("a", "2"), ("a", 3)) == ([(2, 0), (4, 0), (6, 0)], [2, 1])
