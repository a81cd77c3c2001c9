"""Which clips a page shows for each pair, within its budget of bytes and of time."""

import collections
import dataclasses
import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float

from input_pipeline.clips import Clip, Source
from input_pipeline.labels import Labels
from rcore_jax.evaluation.assessment import Assessment
from rcore_jax.evaluation.outcomes import Outcomes
from rcore_jax.report import filmstrips
from rcore_jax.report.filmstrips import Filmstrip

# What one page may spend on embedded footage, and how many clips it may list.
EMBEDDED_BYTES, DECODING_SECONDS, MOST_CLIPS = 5_000_000, 15, 8_000
_CLIPS_PER_PAIR = 3


@dataclasses.dataclass(frozen=True)
class Answers:
    """A row for each time that a clip was tested, with the `probability` of the model's answer."""

    clips: Sequence[Clip]
    outcomes: Outcomes
    probability: Float[np.ndarray, " N"]

    @classmethod
    def to_show(cls, assessment: Assessment, labels: Labels, split: str) -> Self:
        """Returns the shipped model's answers for seen pairs, and the main ones for unseen pairs.

        A shipped prior may all but rule unseen pairs out, so its mistakes on those say little.
        """
        clips: list[Clip] = []
        outcomes, probabilities = [], []
        for is_seen, evaluation in (True, assessment.shipped), (False, assessment.main):
            rows = evaluation.outcomes.is_seen == is_seen
            clips += itertools.compress(evaluation.clips(labels, split), rows)
            outcomes.append(evaluation.outcomes.where(rows))
            probabilities.append(evaluation.summaries.confidence.probabilities[rows, 0])
        return cls(clips, Outcomes.joined(outcomes), np.concatenate(probabilities))


class Examples(NamedTuple):
    """The rows to show for one pair: from when it was unseen, and from when it was seen."""

    unseen: list[int]
    seen: list[int]


@dataclasses.dataclass(frozen=True)
class Gallery:
    """The clips of a page, as its script reads them.

    Footage is a `filmstrip`, an index into `filmstrips`, while the budget lasts. It also has a
    `link` to its video file, which plays while the page and the file stay where they are.

    Attributes:
        pairs: Each pair's rows of the answers.
        clips: The footage of each of those rows, with what the page says of it.
        doubted: The footage of the labels to check.
        filmstrips: The embedded frames.
    """

    pairs: dict[int, Examples]
    clips: dict[int, dict[str, Any]]
    doubted: list[dict[str, Any]]
    filmstrips: list[Filmstrip]


def gallery(
    answers: Answers, listed: Sequence[tuple[int, bool]], doubted: Sequence[Clip], home: Path
) -> Gallery:
    """Chooses a few clips for each pair, and embeds as many as the budget allows.

    Args:
        answers: Every test of a clip.
        listed: The pairs that the page lists as its worst, each with whether it is listed as seen.
            Their clips are embedded first.
        doubted: The clips whose labels the page asks the reader to check.
        home: The page's folder, from which its links start.
    """
    examples = _examples(answers)
    rows = _rows_by_priority(examples, listed)
    sources = [answers.clips[row].source for row in rows]
    # The doubted clips come right after the first example of each listed pair.
    sources = sources[: len(listed)] + [clip.source for clip in doubted] + sources[len(listed) :]
    embedded = _embedded(sources)
    numbers = {source: number for number, source in enumerate(embedded)}

    outcomes = answers.outcomes
    shown = {}
    for row in rows:
        shown[row] = _footage(answers.clips[row], numbers, home) | {
            "pair": int(outcomes.truth[row]),
            "seen": int(outcomes.is_seen[row]),
            "called": int(outcomes.predicted[row]),
            "sure": round(100 * answers.probability[row]),
        }
    pairs = {}
    for pair, own in examples.items():
        unseen = [row for row in own.unseen if row in shown]
        seen = [row for row in own.seen if row in shown]
        pairs[pair] = Examples(unseen, seen)
    doubted_footage = [_footage(clip, numbers, home) for clip in doubted]
    return Gallery(pairs, shown, doubted_footage, list(embedded.values()))


def _examples(answers: Answers) -> dict[int, Examples]:
    """Returns the rows to show for each pair. The pairs with most errors come first."""
    outcomes = answers.outcomes
    truth, is_seen = outcomes.truth.tolist(), outcomes.is_seen.tolist()
    # Within a pair, its commonest answers come first, and among those the surest.
    kinds = list(zip(truth, is_seen, outcomes.predicted.tolist(), strict=True))
    times = collections.Counter(kinds)
    frequency = np.array([times[kind] for kind in kinds])
    rows_of: dict[tuple[int, bool], list[int]] = collections.defaultdict(list)
    for row in np.lexsort((-answers.probability, -frequency)).tolist():
        rows_of[truth[row], is_seen[row]].append(row)

    errors = collections.Counter(outcomes.truth[~outcomes.right].tolist())
    right = outcomes.right.tolist()
    examples = {}
    for pair in sorted(set(truth), key=lambda pair: (-errors[pair], pair)):
        unseen = _few_of(rows_of[pair, False], right, answers.clips)
        seen = _few_of(rows_of[pair, True], right, answers.clips)
        examples[pair] = Examples(unseen, seen)
    return examples


def _few_of(rows: Sequence[int], right: Sequence[bool], clips: Sequence[Clip]) -> list[int]:
    """Picks three of a pair's rows, of distinct clips: two mistakes and then a success, if it can.

    Earlier rows are preferred.
    """
    mistakes = [row for row in rows if not right[row]]
    successes = [row for row in rows if right[row]]
    by_source: dict[Source, int] = {}
    for row in _round_robin([mistakes, successes]):
        by_source.setdefault(clips[row].source, row)
    chosen = list(by_source.values())[:_CLIPS_PER_PAIR]
    return sorted(chosen, key=lambda row: right[row])


def _rows_by_priority(
    examples: dict[int, Examples], listed: Sequence[tuple[int, bool]]
) -> list[int]:
    """Orders the rows to show: the `listed` pairs' first, and one of each pair before a second."""
    of_listed = [
        examples[pair].seen if is_seen else examples[pair].unseen for pair, is_seen in listed
    ]
    of_all = itertools.chain.from_iterable(examples.values())
    rows = itertools.chain(_round_robin(of_listed), _round_robin(of_all))
    return list(dict.fromkeys(rows))[:MOST_CLIPS]


def _round_robin(lists: Iterable[Sequence[int]]) -> Iterator[int]:
    """Yields the first item of each list, then the second of each, and so on."""
    for turn in itertools.zip_longest(*lists):
        yield from (item for item in turn if item is not None)


def _embedded(sources: Iterable[Source]) -> dict[Source, Filmstrip]:
    """Decodes clips in order until the page's bytes or time run out. It skips unreadable ones."""
    deadline = time.monotonic() + DECODING_SECONDS
    bytes_used = 0
    embedded = {}
    for source in dict.fromkeys(sources):
        filmstrip = Filmstrip.read(source)
        if filmstrip:
            bytes_used += len(filmstrip.picture)
            if bytes_used > EMBEDDED_BYTES:
                break
            embedded[source] = filmstrip
        if time.monotonic() > deadline:
            break
    return embedded


def _footage(clip: Clip, numbers: dict[Source, int], home: Path) -> dict[str, Any]:
    """Returns how the page can play a clip: its filmstrip's number if it has one, and its link."""
    footage: dict[str, Any] = {"id": clip.id, "link": filmstrips.link(clip.source, home)}
    if clip.source in numbers:
        footage["filmstrip"] = numbers[clip.source]
    return footage
