"""Verbs' and objects' names as text for an encoder to read."""

import re


def as_words(name: str) -> str | None:
    """Returns a name as English words, or None if a text encoder could make nothing of it.

    That is so for a code such as `A-17`, which has a digit, and for a name in another script.
    """
    has_latin_word = re.search("[A-Za-z]{2}", name)
    has_digit = re.search(r"\d", name)
    if has_latin_word and not has_digit:
        return spaced(name)
    return None


def spaced(name: str) -> str:
    """Replaces underscores and hyphens by spaces, so that `hex_bolt` is read as two words."""
    return re.sub(r"[_-]", " ", name)


def with_something(verb: str) -> str:
    """Words a verb as the dataset Something-Something words its classes, so the two can be matched.

    "take out" becomes "take something out", and "Opening [something]" becomes "opening something".
    """
    words = re.sub(r"[\[\]]", "", verb).lower().split()
    if "something" not in words:
        words.insert(1, "something")
    return " ".join(words)
