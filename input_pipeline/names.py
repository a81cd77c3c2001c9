"""Normalises names that look the same on a screen, though their characters differ."""

import re
import unicodedata

# The labels of footage in which nothing happens, and of footage that nobody has labelled.
IDLE = "idle"
UNKNOWN = "unknown"
# Variation selectors and blank letters. The other invisible characters are of category C.
_BLANKS = re.compile("[\u034f\u115f\u1160\u2800\u3164\ufe00-\ufe0f\uffa0]")
_STRAY = " .,;:!?*_-'\"`\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb\u2013\u2014\u3001\u3002"
# Cyrillic and Greek letters, dashes and an apostrophe that look like those of ASCII.
_AS_LATIN = str.maketrans(
    "\u0430\u0435\u043e\u0440\u0441\u0443\u0445\u0456\u0458\u0455\u03bf\u2010\u2013\u2212\u2019",
    "aeopcyxijso---'",
)


def clean_name(name: str) -> str:
    """Returns a name as it is stored: in composed Unicode, with single spaces between words."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def pair_name(verb: str, object_: str) -> str:
    """Returns `open · drawer`, or for a plain class, which has no object, the class alone."""
    return f"{verb} · {object_}" if object_ else verb


def folded(name: str) -> str:
    """Returns a key that ignores letter case, Unicode form, spacing and invisible characters."""
    if not (name.isascii() and name.isprintable()):
        visible = (c for c in name if c.isspace() or unicodedata.category(c) not in ("Cc", "Cf"))
        name = unicodedata.normalize("NFKC", _BLANKS.sub("", "".join(visible)))
    return " ".join(name.casefold().split())


def is_idle_verb(verb: str) -> bool:
    """Whether a verb or class is a usual name for nothing happening."""
    return folded(verb) in (IDLE, "background", "nothing", "none", "no action")


def is_unknown_verb(verb: str) -> bool:
    """Whether a verb or class says that its footage has not been labelled."""
    return folded(verb) in (UNKNOWN, "unlabelled", "unlabeled", "not labelled", "not labeled")


def is_action_verb(verb: str) -> bool:
    return not is_idle_verb(verb) and not is_unknown_verb(verb)


def appearance(name: str) -> str:
    """Returns `folded`, also ignoring outer punctuation and other alphabets' look-alike letters."""
    plain = folded(name).translate(_AS_LATIN)
    # A sign belongs to its number: `-90` is not `90`.
    begins_with_a_number = re.match(r"[-.]\d", plain)
    stripped = plain.rstrip(_STRAY) if begins_with_a_number else plain.strip(_STRAY)
    return stripped or plain


def class_key(name: str) -> str:
    """Returns `folded`, without the full stop that a sentence may or may not have."""
    return folded(name).rstrip(" .!\u3002") or name


def letters(name: str) -> str:
    """Returns only the letters and digits, without accents: alike for `pick up` and `pick-up`."""
    decomposed = unicodedata.normalize("NFD", appearance(name))
    # This removes combining accents, and ASCII that is no letter or digit.
    return re.sub(r"[\u0300-\u036f]|(?![^\x00-\x7f])[\W_]", "", decomposed) or name
