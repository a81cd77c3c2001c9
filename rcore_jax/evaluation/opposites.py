"""Verbs that undo each other, found by their English names, and how well they are told apart."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from rcore_jax.evaluation.outcomes import percent

NO_OPPOSITE = -1
_ANTONYMS = (
    "open close",
    "open shut",
    "put take",
    "put pick",
    "place pick",
    "insert remove",
    "attach detach",
    "connect disconnect",
    "assemble disassemble",
    "push pull",
    "raise lower",
    "lift lower",
    "tighten loosen",
    "fill empty",
    "grow shrink",
    "start stop",
    "enter exit",
    "grasp release",
    "sit stand",
    "in out",
    "into out",
    "on off",
    "up down",
    "left right",
    "closer away",
    "towards away",
    "forward backward",
    "clockwise anticlockwise",
    "clockwise counterclockwise",
)
# A long name has very many ways to swap its words, so the search is bounded.
_MOST_WORDS, _MOST_SWAPS = 20, 64


def opposite_verbs(verbs: Sequence[str]) -> Int[np.ndarray, " V"]:
    """Returns the index of each verb's opposite, as "take out" is of "put in", or `NO_OPPOSITE`."""
    index_of = {_stems(verb): index for index, verb in enumerate(verbs)}
    opposites = []
    for verb in verbs:
        found = (index_of[name] for name in _reversals(_stems(verb)) if name in index_of)
        opposites.append(next(found, NO_OPPOSITE))
    return np.array(opposites)


@dataclasses.dataclass(frozen=True)
class Choices:
    """Whether a clip's pair outscores the opposite verb on the same object: 1, 0, or ½ for a tie.

    `own` goes by the clip's scores, and `blind` by the mean scores of all clips. Both are NaN
    where the verb has no opposite.
    """

    own: Float[np.ndarray, " N"]
    blind: Float[np.ndarray, " N"]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Returns the clips of all the parts, end to end."""
        return cls(
            np.concatenate([part.own for part in parts]),
            np.concatenate([part.blind for part in parts]),
        )


def choices(
    scores: Float[np.ndarray, "B V O"],
    truth: Int[np.ndarray, " B"],
    opposite: Int[np.ndarray, " V"],
) -> Float[np.ndarray, " B"]:
    """Returns 1 where a clip's true pair outscores the opposite verb on its object, and else 0.

    A tie gives ½, and a verb with no `opposite` gives NaN.
    """
    rows = np.arange(len(truth))
    verbs, objects = np.divmod(truth, scores.shape[2])
    own = scores[rows, verbs, objects]
    rival = scores[rows, opposite[verbs], objects]
    points = np.select([own > rival, own == rival], [1.0, 0.5], default=0.0)
    return np.where(opposite[verbs] == NO_OPPOSITE, np.nan, points)


def accuracies(
    made: Choices, is_seen: Bool[np.ndarray, " N"], verbs: Sequence[str]
) -> dict[str, Any] | None:
    """Returns `opposite_verbs` of `metrics.json`, or None if no tested verb has an opposite.

    It lists the opposites, and says how often the model chooses rightly between them on seen and
    on unseen clips, beside a baseline that does not watch.
    """
    has_opposite = ~np.isnan(made.own)
    if not has_opposite.any():
        return None
    couples = set()
    for verb, other in zip(verbs, opposite_verbs(verbs), strict=True):
        if other != NO_OPPOSITE:
            couples.add(tuple(sorted([verb, verbs[other]])))
    seen, unseen = is_seen & has_opposite, ~is_seen & has_opposite
    return {
        "verbs": [list(couple) for couple in sorted(couples)],
        "seen": percent(made.own[seen]),
        "unseen": percent(made.own[unseen]),
        "object_only": {"seen": percent(made.blind[seen]), "unseen": percent(made.blind[unseen])},
        "clips": {"seen": int(seen.sum()), "unseen": int(unseen.sum())},
    }


def _stems(name: str) -> tuple[str, ...]:
    """Returns a name's words without their endings, so that "closing" and "close" are equal."""
    stems = []
    for word in re.findall(r"[^\W_]+", name.casefold()):
        without_ending = re.sub(r"(?<=\w{3})(ing|ed|es|e|s)$", "", word)
        # "putting" has become "putt".
        stems.append(re.sub(r"(?<=\w{2})(\w)\1$", r"\1", without_ending))
    return tuple(stems)


@functools.cache
def _antonyms_or_itself(stem: str) -> tuple[str, ...]:
    """Returns the stems that `_ANTONYMS` couples with this one, and then the stem itself."""
    found = []
    for couple in _ANTONYMS:
        first, second = _stems(couple)
        if stem == first:
            found.append(second)
        if stem == second:
            found.append(first)
    found.append(stem)
    return tuple(found)


def _reversals(stems: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Yields names that would be this one's opposite, the likeliest first.

    They have antonyms in place of some words, or an "un" added to one word or taken from it.
    """
    if len(stems) > _MOST_WORDS:
        return
    options = [_antonyms_or_itself(stem) for stem in stems]
    for name in itertools.islice(itertools.product(*options), _MOST_SWAPS):
        if name != stems:
            yield name
    for place, stem in enumerate(stems):
        undone = list(stems)
        undone[place] = stem.removeprefix("un") if stem.startswith("un") else f"un{stem}"
        yield tuple(undone)
