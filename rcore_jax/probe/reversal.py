"""Which training clips are also played backwards, as examples of the opposite verb.

"Open drawer" in reverse shows "close drawer", which may be a pair that was never filmed.
"""

import collections
import hashlib
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from input_pipeline.clips import Clip
from input_pipeline.errors import UserError
from input_pipeline.names import class_key
from rcore_jax.evaluation.opposites import NO_OPPOSITE, opposite_verbs

# Each costs a pass of the video model, and more of a pair than these were not seen to help.
MOST_CLIPS_OF_A_PAIR = 8
_OPTION = "model.head.options.opposites"


def opposites(verbs: Sequence[str], named: str, reads_names: bool) -> Int[np.ndarray, " V"]:
    """Returns the index of each verb's opposite, or `NO_OPPOSITE`.

    Args:
        verbs: The model's verbs, or its plain classes.
        named: The user's couples, such as `sitdown:standup,load:empty`. They win over any others.
        reads_names: Whether to find the other verbs' opposites by their English names.
    """
    found = opposite_verbs(verbs) if reads_names else np.full(len(verbs), NO_OPPOSITE)
    given: dict[int, int] = {}
    for couple in filter(str.strip, named.split(",")):
        first, second = _couple(couple, verbs)
        for verb, other in (first, second), (second, first):
            if given.setdefault(verb, other) != other:
                raise UserError(f"{_OPTION} gives {verbs[verb]!r} two opposites. Keep one.")
    found[np.isin(found, list(given))] = NO_OPPOSITE
    for verb, other in given.items():
        found[verb] = other
    return found


def clips_to_reverse(
    clips: Sequence[Clip], verbs: Sequence[str], opposite: Int[np.ndarray, " V"]
) -> list[Clip]:
    """Returns up to `MOST_CLIPS_OF_A_PAIR` clips of each pair whose verb has an opposite.

    They are drawn by a hash of their ids, so a changed or added row changes few of them.
    """
    reversible = {verb for verb, other in zip(verbs, opposite, strict=True) if other != NO_OPPOSITE}
    by_pair = collections.defaultdict(list)
    for clip in clips:
        if clip.verb in reversible:
            by_pair[clip.verb, clip.object].append(clip)
    chosen = []
    for own in by_pair.values():
        own.sort(key=lambda clip: hashlib.sha256(clip.id.encode()).digest())
        chosen += own[:MOST_CLIPS_OF_A_PAIR]
    return chosen


def _couple(text: str, verbs: Sequence[str]) -> tuple[int, int]:
    """Returns the indices of the two verbs in a text such as `open:close`."""
    names = text.split(":")
    if len(names) != 2:
        raise UserError(
            f"{_OPTION} has {text.strip()!r}. Write each couple with one colon, and commas between "
            "couples, as in open:close,sit:stand."
        )
    index_of = {class_key(verb): index for index, verb in enumerate(verbs)}
    for name in names:
        if class_key(name) not in index_of:
            raise UserError(
                f"{_OPTION} names {name.strip()!r}, which is not among the labels' verbs: "
                f"{', '.join(verbs)}."
            )
    first, second = (index_of[class_key(name)] for name in names)
    return first, second
