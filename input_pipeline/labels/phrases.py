"""Splits a short English label, such as "pick up the cup", into its verb and its object."""

import re

from input_pipeline.names import clean_name

PARTICLES = "up|down|on|off|in|out|over|away|back"
ADVERBS = (
    "(?:for|back|up|down|left|right|in|out|on)wards?|(?:counter|anti)?-?clockwise|(?:up|down)stairs"
    "|left|right|sideways|straight|ahead|around|aside|apart|together|inside|outside|still|fast"
    "|again|once|twice|(?:slow|quick|gent|slight|ful|complete|careful|diagonal|partial)ly"
)
_SEPARATOR = re.compile(r"\s*[|:/,;+·]\s*|\s+[-\u2013]\s+")
# A word and perhaps its particle, perhaps an article, and a last word that is neither of those.
_VERB_AND_OBJECT = re.compile(
    rf"(?P<verb>\S+(?: (?:{PARTICLES}))?)(?: (?:the|an?))? "
    rf"(?!(?:{PARTICLES}|the|an?)$)(?P<object>\S+)",
    re.IGNORECASE,
)
# The words that may follow a verb as part of its name, as in "look through" or "pull open".
_PART_OF_A_VERB = re.compile(
    rf"{PARTICLES}|{ADVERBS}|for|at|to|into|onto|with|from|through|open|shut"
)
_NOT_A_THING = re.compile(
    rf"{ADVERBS}|ups|downs|it|them|45|90|180|270|360|\d+(?:°|x)", re.IGNORECASE
)
_MOST_WORDS_IN_AN_OBJECT = 4


def split_label(label: str) -> tuple[str, str] | None:
    """Returns a label's verb and object, or None if it is not plainly one of each.

    It is split at its one separator ("take out: bin bag"), or else before its last word if it is a
    verb and one noun ("open_drawer", "pick up the cup"). A sentence is not split.
    """
    label = clean_name(label)
    parts = _SEPARATOR.split(label)
    if len(parts) > 1:
        if len(parts) > 2 or not all(parts):
            return None
        verb, object_ = parts
        return None if _is_sentence(label, verb, object_) else (verb, object_)
    if label.endswith((".", "!", "?")):
        return None
    match = _VERB_AND_OBJECT.fullmatch(_with_spaces(label))
    return (match["verb"], match["object"]) if match else None


def has_separator(label: str) -> bool:
    """Whether the label has a mark, such as a colon, by which its writer may have divided it."""
    return bool(_SEPARATOR.search(label))


def cannot_be_an_object(word: str) -> bool:
    """Whether a word is a direction, an angle or the like, as in "move forward" and "turn 90"."""
    return bool(_NOT_A_THING.fullmatch(word))


def _with_spaces(label: str) -> str:
    """Writes `open_drawer`, `open-drawer` or `openDrawer` as separate words."""
    if " " in label:
        return label
    for joint in "_-":
        if joint in label:
            return clean_name(label.replace(joint, " "))
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)


def _is_sentence(label: str, before: str, after: str) -> bool:
    """Whether a label's separator is a sentence's punctuation, and so must not split it.

    "Grab the cup, then lift it" is a sentence, and "take out, bin bag" is a verb and an object.
    `before` and `after` are the text on the two sides of the separator.
    """
    words_after_the_verb = before.lower().split()[1:]
    object_words = after.lower().split()
    # A name has no "the" inside it, unless as in "lid of the jar".
    if "the" in words_after_the_verb or re.search(r"(?<!\bof) the ", after.lower()):
        return True
    is_deliberate_mark = any(mark in label for mark in ":|·")
    if is_deliberate_mark or len(object_words) == 1:
        return False
    verb_has_its_own_noun = not all(_PART_OF_A_VERB.fullmatch(w) for w in words_after_the_verb)
    return (
        verb_has_its_own_noun
        or len(object_words) > _MOST_WORDS_IN_AN_OBJECT
        or object_words[0] in ("then", "and")
        or label.endswith(".")
    )
