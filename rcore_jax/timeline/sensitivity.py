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

    A key of `sensitivity` is a class, a pair such as `open drawer` or `open · drawer`, or a verb,
    which stands for those of its pairs that have no key of their own. Letter case does not count.
    """
    verbs = {folded(verb): index for index, verb in enumerate(names.verbs)}
    of_verbs: dict[int, float] = {}
    of_pairs: dict[int, float] = {}
    for name, value in sensitivity.items():
        if not isinstance(value, numbers.Real) or not -LIMIT <= value <= LIMIT:
            raise UserError(
                f"The sensitivity of {name!r} is {value!r}, but must be a number from {-LIMIT} "
                f"to {LIMIT}."
            )
        if folded(name) in verbs:
            earlier = of_verbs.setdefault(verbs[folded(name)], value)
        else:
            earlier = of_pairs.setdefault(_pair_called(name, names), value)
        if earlier != value:
            raise UserError(f"{name!r} is given two sensitivities, {earlier:g} and {value:g}.")

    table = np.zeros(names.shape)
    for verb, value in of_verbs.items():
        table[verb] = value
    for pair, value in of_pairs.items():
        table.flat[pair] = value
    return np.pad(table, (0, 1))


def _pair_called(name: str, names: Vocabulary) -> int:
    """Returns the index of the pair whose verb and object, with a space or a dot, make `name`."""
    objects = {folded(object_): index for index, object_ in enumerate(names.objects)}
    key = folded(name)
    matches = []
    for verb_index, verb in enumerate(names.verbs):
        prefix = f"{folded(verb)} "
        rest = key.removeprefix(prefix).removeprefix("· ")
        if key.startswith(prefix) and rest in objects:
            matches.append(verb_index * len(names.objects) + objects[rest])
    if len(matches) == 1:
        return matches[0]

    if matches:
        problem = f"A sensitivity is given for {name!r}, which may be any of these. Give one:"
    else:
        problem = f"A sensitivity is given for {name!r}, which the model does not know. It knows:"
        matches = np.flatnonzero(names.seen).tolist()
    raise UserError(problem + bulleted(pair_name(*names.names(pair)) for pair in matches))
