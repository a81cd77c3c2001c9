"""How readily the frame model names each action, which trades misses against false alarms.

A sensitivity is added to the log likelihood of each step of an action, before the decoder searches.
So 0 changes nothing, more finds the action more often, and less raises fewer false alarms.
"""

import numbers
from collections.abc import Mapping

import numpy as np
from jaxtyping import Float

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.names import folded, pair_name

# Far more than any action needs, and little enough that sums of likelihoods keep their precision.
LIMIT = 1000


def by_pair(names: Vocabulary, sensitivity: Mapping[str, float]) -> Float[np.ndarray, "V+1 O+1"]:
    """Returns each pair's sensitivity, laid out as `decoding.allowed_pairs`. Idle time has 0.

    The keys of `sensitivity` are names as `pairs_called` takes them. A verb's value is for those of
    its pairs that have none of their own.
    """
    given: dict[tuple[int, ...], float] = {}
    for name, value in sensitivity.items():
        if not isinstance(value, numbers.Real) or not -LIMIT <= value <= LIMIT:
            raise UserError(
                f"The sensitivity of {name!r} is {value!r}, but must be a number from {-LIMIT} "
                f"to {LIMIT}."
            )
        earlier = given.setdefault(pairs_called(name, names), value)
        if earlier != value:
            raise UserError(f"{name!r} is given two sensitivities, {earlier:g} and {value:g}.")

    table = np.zeros(names.shape)
    # The verbs go first, so that a pair's own value covers its verb's.
    for pairs in sorted(given, key=len, reverse=True):
        table.flat[list(pairs)] = given[pairs]
    return np.pad(table, (0, 1))


def pairs_called(name: str, names: Vocabulary) -> tuple[int, ...]:
    """Returns the indices of the pairs that a user means by `name`, in any letter case.

    That is a class, a pair such as `open drawer` or `open · drawer`, or a verb for all its pairs.
    """
    objects = {folded(object_): index for index, object_ in enumerate(names.objects)}
    key = folded(name)
    matches = []
    for verb_index, verb in enumerate(names.verbs):
        first_pair = verb_index * len(names.objects)
        if key == folded(verb):
            return tuple(range(first_pair, first_pair + len(names.objects)))
        prefix = f"{folded(verb)} "
        rest = key.removeprefix(prefix).removeprefix("· ")
        if key.startswith(prefix) and rest in objects:
            matches.append(first_pair + objects[rest])
    if len(matches) == 1:
        return tuple(matches)

    if matches:
        problem = f"The action {name!r} may be any of these. Give one:"
    else:
        problem = f"The model has no action {name!r}. It has:"
        matches = np.flatnonzero(names.seen).tolist()
    raise UserError(problem + bulleted(pair_name(*names.names(pair)) for pair in matches))
