"""Which clips a page shows for each pair, within its budget of bytes and of time."""

import collections
import dataclasses
import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from input_pipeline.clips import Clip, Source
from input_pipeline.labels import Labels
from rcore_jax.evaluation.assessment import Assessment
from rcore_jax.evaluation.outcomes import Outcomes
from rcore_jax.report import films

FILM_BYTES, FILM_SECONDS, MOST_CLIPS = 5_000_000, 15, 8_000
_CLIPS_PER_PAIR = 3


@dataclasses.dataclass(frozen=True)
class Tests:
    """A row for each time that a clip was tested, with the probability of the answer."""

    clips: Sequence[Clip]
    outcomes: Outcomes
    sure: Float[np.ndarray, " N"]

    @classmethod
    def to_show(cls, assessment: Assessment, labels: Labels, split: str) -> Self:
        """The tests of seen pairs by the shipped model, and of unseen ones as they are judged."""
        clips, outcomes, sure = list[Clip](), [], []
        for is_seen, part in (True, assessment.shipped), (False, assessment.main):
            rows = part.outcomes.is_seen == is_seen
            clips += itertools.compress(part.clips(labels, split), rows)
            outcomes.append(part.outcomes.where(rows))
            sure.append(part.summaries.confidence.probabilities[rows, 0])
        return cls(clips, Outcomes.joined(outcomes), np.concatenate(sure))


@dataclasses.dataclass(frozen=True)
class Gallery:
    """The clips of a page. `clips` maps a row of the tests to what the page says of it.

    `pairs` lists each pair's rows when unseen, and then those when seen. `doubted` has the footage
    of the labels to check. Footage is a `film`, an index into `films`, while the budget lasts, and
    a `link` to its video file, which plays while the page and the file stay where they are.
    """

    pairs: dict[int, list[list[int]]]
    clips: dict[int, dict[str, Any]]
    doubted: list[dict[str, Any]]
    films: list[films.Film]


def gallery(
    tests: Tests, listed: Sequence[tuple[int, int]], doubted: Sequence[Clip], home: Path
) -> Gallery:
    """Chooses and decodes the clips: the listed pairs' first, and then each pair's in turn.

    `listed` has the pairs that the page lists, each with whether it is listed as seen.
    """
    examples, outcomes = _examples(tests), tests.outcomes
    first = _in_turns(examples[pair][is_seen] for pair, is_seen in listed)
    others = _in_turns(rows for groups in examples.values() for rows in groups)
    rows = list(dict.fromkeys(itertools.chain(first, others)))[:MOST_CLIPS]
    sources = [tests.clips[row].source for row in rows]
    sources[len(listed) : len(listed)] = [clip.source for clip in doubted]
    embedded = dict(_films(sources))
    numbers = {source: number for number, source in enumerate(embedded)}

    def footage(clip: Clip) -> dict[str, Any]:
        film = {"film": numbers[clip.source]} if clip.source in numbers else {}
        return film | {"id": clip.id, "link": films.link(clip.source, home)}

    shown = {
        row: footage(tests.clips[row])
        | {
            "pair": int(outcomes.truth[row]),
            "seen": int(outcomes.is_seen[row]),
            "called": int(outcomes.predicted[row]),
            "sure": round(100 * tests.sure[row]),
        }
        for row in rows
    }
    pairs = {
        pair: [[row for row in own if row in shown] for own in groups]
        for pair, groups in examples.items()
    }
    return Gallery(pairs, shown, [*map(footage, doubted)], list(embedded.values()))


def _examples(tests: Tests) -> dict[int, list[list[int]]]:
    """Each pair's rows to show, as unseen and as seen: its surest mistakes, then a success."""
    outcomes = tests.outcomes
    truth, right = outcomes.truth.tolist(), outcomes.right.tolist()
    kinds = list(zip(truth, outcomes.is_seen.tolist(), outcomes.predicted.tolist(), strict=True))
    times = collections.Counter(kinds)
    groups: dict[tuple[int, bool, bool], list[int]] = collections.defaultdict(list)
    for row in np.lexsort((-tests.sure, np.array([-times[kind] for kind in kinds]))).tolist():
        groups[truth[row], kinds[row][1], right[row]].append(row)

    def chosen(pair: int, is_seen: bool) -> list[int]:
        distinct: dict[Source, int] = {}
        for row in _in_turns([groups[pair, is_seen, False], groups[pair, is_seen, True]]):
            distinct.setdefault(tests.clips[row].source, row)
        return sorted([*distinct.values()][:_CLIPS_PER_PAIR], key=right.__getitem__)

    errors = collections.Counter(outcomes.truth[~outcomes.right].tolist())
    pairs = sorted(set(truth), key=lambda pair: (-errors[pair], pair))
    return {pair: [chosen(pair, False), chosen(pair, True)] for pair in pairs}


def _in_turns(lists: Iterable[Sequence[int]]) -> Iterator[int]:
    return (row for turn in itertools.zip_longest(*lists) for row in turn if row is not None)


def _films(sources: Iterable[Source]) -> Iterator[tuple[Source, films.Film]]:
    deadline, room = time.monotonic() + FILM_SECONDS, FILM_BYTES
    for source in dict.fromkeys(sources):
        if film := films.Film.read(source):
            if (room := room - len(film.picture)) < 0:
                return
            yield source, film
        if time.monotonic() > deadline:
            return
