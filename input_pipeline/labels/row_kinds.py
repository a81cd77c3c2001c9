"""What a row of labels is: a clip to classify, or only a statement about a span of its video."""

import enum
from collections.abc import Sequence

from input_pipeline.clips import Clip
from input_pipeline.names import is_action_verb, is_idle_verb, is_unknown_verb


class RowKind(enum.Enum):
    CLIP = enum.auto()
    IDLE = enum.auto()
    UNKNOWN = enum.auto()
    GUESS = enum.auto()


def of(rows: Sequence[Clip]) -> list[RowKind]:
    """Returns the kind of each row.

    `idle` is a class like any other where a person's own table lists it as one: among plain
    classes, or with an object. So is `unknown` if it has an object, or if no row has times.
    """
    has_objects = any(row.object for row in rows if is_action_verb(row.verb))
    has_times = not all(row.source.is_whole for row in rows)
    kinds = []
    for row in rows:
        is_from_a_review = row.checked is not None
        names_an_object = bool(row.object) and not is_unknown_verb(row.object)
        if is_unknown_verb(row.verb) and (is_from_a_review or (has_times and not names_an_object)):
            kinds.append(RowKind.UNKNOWN)
        elif row.is_guess:
            kinds.append(RowKind.GUESS)
        elif is_idle_verb(row.verb) and (is_from_a_review or (has_objects and not row.object)):
            kinds.append(RowKind.IDLE)
        else:
            kinds.append(RowKind.CLIP)
    return kinds
