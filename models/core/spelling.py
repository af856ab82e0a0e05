"""Which spellings stand for the same value."""

import re
import unicodedata
from collections.abc import Collection, Sequence

SPELLINGS_OF_TRUTH = dict.fromkeys(("false", "f", "no", "n", "0"), False) | dict.fromkeys(
    ("true", "t", "yes", "y", "1"), True
)
_VOCABULARIES = ({"true", "false", "t", "f"}, {"yes", "no", "y", "n"}, {"true", "false", "yes", "no", "1", "0"})
"""An initial is a truth value only beside its own opposite: T and N are tumour and normal."""

_SHORTEST_WORD = 4
"""In anything shorter, case often has a meaning: Aa and aa, mM and mm."""
_BETWEEN_WORDS = re.compile(r"[-\s'’.,/&()_]+")
_CLOSING_CODE = re.compile(r"(?<=[-\s_(])\w\w?\)?$")
"""As in `genotype Aa`."""


def are_truths(spellings: Collection[str]) -> bool:
    words = {spelling.lower() for spelling in spellings}
    return any(words <= vocabulary for vocabulary in _VOCABULARIES)


def tidied(text: str) -> str:
    """One form for texts that look the same on a screen."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def meanings(alike: Sequence[str]) -> list[str]:
    """For texts that differ at most in case once tidied: keys that are equal where the texts mean the same.

    One spelling such as AaBb shows that case matters in all of them.
    """
    texts = [tidied(text) for text in alike]
    if not all(map(_is_plain, texts)):
        return texts
    return [text.lower() + "".join(_CLOSING_CODE.findall(text)) for text in texts]


def _is_plain(text: str) -> bool:
    words = [word for word in _BETWEEN_WORDS.split(text) if word and not word.isdigit()]
    return any(len(word) >= _SHORTEST_WORD for word in words) and all(
        word.isalpha() and (word.isupper() or word[1:] == word[1:].lower()) for word in words
    )
