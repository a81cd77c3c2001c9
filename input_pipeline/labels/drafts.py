"""Drafts a label map: a guess at the verb and the object of each English instruction.

Robot datasets have labels such as "Pick up the pen and put it in the cup". A few rules of English
reduce that to ("put in", "pen"), and the user corrects the result.
"""

import collections
import re
from collections.abc import Iterable
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.labels import phrases, tables, workbooks
from input_pipeline.labels.phrases import ADVERBS, PARTICLES

_CLAUSE_BREAK = re.compile(r"[,;.]\s|\b(?:and|then|before|after|while)\b")
# What may come before the verb, as in "please ..." or "use the sponge to ...".
_OPENING = re.compile(r"^(?:please|first|now|\w+ly) |^use .+? to (?!the )")
_DIRECTIONS = {
    "in": "in",
    "into": "in",
    "inside": "in",
    "on": "on",
    "onto": "on",
    "out": "out",
    "from": "out",
    "off": "off",
}
_ENDS_A_NOUN_PHRASE = re.compile(
    rf"{PARTICLES}|{ADVERBS}|into|onto|from|of|to|towards?|at|by|with|using|for|near|next|beside"
    r"|behind|under|above|below|between|across|through|against|that|which|so|until|open|closed|shut"
    r"|closer|further"
)
_DETERMINERS = ("the", "a", "an", "some", "all", "both", "one", "two", "three")
_PUTTING_VERBS = ("put", "place", "drop", "set", "insert")
_TAKING_VERBS = ("take", "remove", "pick", "get")
_GRASPING_VERBS = ("grab", "grasp", "lift")


def draft(label: str) -> tuple[str, str]:
    """Returns an instruction's verb and object: what is done in the end with its first noun.

    If no noun is found, the verb is the whole label and the object is empty.
    """
    pair = phrases.split_label(label)
    if pair is not None:
        verb, object_ = (name.lower() for name in pair)
        if not re.fullmatch(ADVERBS, object_):
            return verb, object_

    clauses = _clauses(label)
    if not clauses:
        return label, ""
    verb, *rest = clauses[0]
    if rest and re.fullmatch(PARTICLES, rest[0]):
        verb = f"{verb} {rest.pop(0)}"
    noun, after_noun = _first_noun(rest)
    if not noun:
        return label, ""
    if len(clauses) > 1 and _is_only_a_first_step(verb, after_noun, clauses[1]):
        verb, _pronoun, *after_noun = clauses[1]
    return _with_direction(verb, after_noun), noun


def write_draft(path: Path, labels: Iterable[str]) -> int:
    """Writes a drafted map as a new CSV file, with a row for each label, the commonest first.

    Returns how many of the rows have no object, and so need the user's attention.
    """
    if path.exists():
        raise UserError(f"{path} exists, and may hold your corrections. Choose another name.")
    if workbooks.is_workbook(path):
        raise UserError(f"The map is written as CSV, so name it {path.with_suffix('.csv')}.")
    counts = collections.Counter(labels)
    drafted = {label: draft(label) for label in counts}
    objects = [object_ for _verb, object_ in drafted.values()]
    # "Cups" becomes "cup", if another label has that.
    singulars = {f"{object_}s": object_ for object_ in objects}

    rows = [["label", "verb", "object", "clips"]]
    for label, count in counts.most_common():
        verb, object_ = drafted[label]
        cells = [label, verb, singulars.get(object_, object_), str(count)]
        rows.append([tables.as_text_cell(cell) for cell in cells])
    path.parent.mkdir(parents=True, exist_ok=True)
    # The byte order mark tells a spreadsheet that the text is UTF-8.
    path.write_text(tables.as_csv(rows), encoding="utf-8-sig", newline="")
    return objects.count("")


def _clauses(label: str) -> list[list[str]]:
    """Returns the lower-case words of each clause of a label, without an opening "please"."""
    text = " ".join(label.lower().replace("_", " ").split())
    text = _OPENING.sub("", text)
    clauses = [re.findall(r"\w[\w'-]*", clause) for clause in _CLAUSE_BREAK.split(text)]
    return [words for words in clauses if words]


def _first_noun(words: list[str]) -> tuple[str, list[str]]:
    """Returns the last word of the first noun phrase, or `''`, and the words after it.

    "the red cup on the table" gives "cup" and "on the table".
    """
    noun = ""
    for index, word in enumerate(words):
        is_noun_or_adjective = word not in _DETERMINERS and (
            not _ENDS_A_NOUN_PHRASE.fullmatch(word) or _is_adjective(word, words[index + 1 :])
        )
        if is_noun_or_adjective:
            noun = word
        elif noun:
            return noun, words[index:]
    return noun, []


def _is_adjective(word: str, following: list[str]) -> bool:
    """Whether a word describes the noun after it, as in "the left door" but not "the door left"."""
    if word not in ("left", "right", "open", "closed") or not following:
        return False
    return following[0] != "the" and not _ENDS_A_NOUN_PHRASE.fullmatch(following[0])


def _is_only_a_first_step(verb: str, after_noun: list[str], next_clause: list[str]) -> bool:
    """Whether a clause only fetches the thing, so that the next clause has the verb that matters.

    "Pick up the pen and put it in the cup" is about where the pen goes. But "take the pen out of
    the cup and put it on the table" is about taking it out, and the rest only sets it down.
    """
    next_verb, *next_words = next_clause
    is_fetching = verb.split()[0] in _TAKING_VERBS + _GRASPING_VERBS
    is_about_the_same_thing = bool(next_words) and next_words[0] in ("it", "them")
    is_taken_out = bool(_directions(after_noun) & {"out", "off"})
    is_set_down = next_verb in _PUTTING_VERBS and "in" not in _directions(next_words)
    return is_fetching and is_about_the_same_thing and not (is_taken_out and is_set_down)


def _with_direction(verb: str, after_noun: list[str]) -> str:
    """Completes a verb from the words after its object, so that synonyms become one class.

    "place" with "into the bowl" is "put in", and "turn" with "off" is "turn off".
    """
    directions = _directions(after_noun)
    if verb in _PUTTING_VERBS:
        for direction in ("in", "on"):
            if direction in directions:
                return f"put {direction}"
    if verb.split()[0] in _TAKING_VERBS:
        for direction in ("off", "out"):
            if direction in directions:
                return f"take {direction}"
    if len(after_noun) == 1 and re.fullmatch(PARTICLES, after_noun[0]):
        return f"{verb} {after_noun[0]}"
    return verb


def _directions(words: list[str]) -> set[str]:
    """Returns which of in, on, out and off these words express: "into" counts as in."""
    return {_DIRECTIONS[word] for word in words if word in _DIRECTIONS}
