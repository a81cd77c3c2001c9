"""Which clips a page shows for each pair, within its budget of bytes and of time."""

import collections
import dataclasses
import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from input_pipeline.clips import Clip, Source
from rcore_jax.evaluation.evaluation import Evaluation
from rcore_jax.report import filmstrips
from rcore_jax.report.filmstrips import Filmstrip

# What one page may spend on embedded footage, and how many clips it may list.
EMBEDDED_BYTES, DECODING_SECONDS, MOST_CLIPS = 5_000_000, 15, 8_000
_SUCCESSES_PER_GROUP = 2
# So many clips of each pair that the page lists as its worst come before any others.
_CLIPS_PER_LISTED_GROUP = 8

# The two parts of a page: the model that a user gets, and the test of composition.
Part = Literal["model", "composition"]
_Item = TypeVar("_Item")


class Group(NamedTuple):
    """The tests of one pair in one part of the page, while that pair was seen or was unseen."""

    part: Part
    pair: int
    is_seen: bool


@dataclasses.dataclass(frozen=True, eq=False)
class Answer:
    """One test of a clip: the pair that the model `called` it, with that answer's `probability`."""

    group: Group
    clip: Clip
    called: int
    probability: float

    @property
    def is_right(self) -> bool:
        return self.called == self.group.pair


@dataclasses.dataclass(frozen=True)
class Gallery:
    """The clips of a page, as its script reads them.

    Footage is a `filmstrip`, an index into `filmstrips`, while the budget lasts. It also has a
    `link` to its video file, which plays while the page and the file stay where they are.

    Attributes:
        answers: For each part of the page and each pair, the footage of its mistakes and of a few
            right answers, with what the page says of each.
        doubted: The footage of the labels to check.
        filmstrips: The embedded frames.
    """

    answers: dict[Part, dict[int, list[dict[str, Any]]]]
    doubted: list[dict[str, Any]]
    filmstrips: list[Filmstrip]


def answers_of(part: Part, evaluation: Evaluation, clips: Sequence[Clip]) -> list[Answer]:
    """Returns an answer for each row of an evaluation, whose `clips` these are."""
    outcomes = evaluation.outcomes
    probabilities = evaluation.summaries.confidence.probabilities[:, 0]
    answers = []
    for row, clip in enumerate(clips):
        group = Group(part, int(outcomes.truth[row]), bool(outcomes.is_seen[row]))
        answers.append(Answer(group, clip, int(outcomes.predicted[row]), float(probabilities[row])))
    return answers


def gallery(
    answers: Sequence[Answer], listed: Sequence[Group], doubted: Sequence[Clip], home: Path
) -> Gallery:
    """Lists every mistake and a few right answers of each pair, and embeds what the budget allows.

    Args:
        answers: Every test of a clip.
        listed: The groups that the page lists as its worst. Their clips are embedded first.
        doubted: The clips whose labels the page asks the reader to check.
        home: The page's folder, from which its links start.
    """
    examples = _examples(answers)
    first_of_listed = [examples[group][:_CLIPS_PER_LISTED_GROUP] for group in listed]
    of_listed = list(round_robin(first_of_listed))
    of_all = list(round_robin(examples.values()))
    shown = list(dict.fromkeys(of_listed + of_all))[:MOST_CLIPS]

    # The doubted clips come right after the first example of each listed group.
    clips = [answer.clip for answer in shown[: len(listed)]]
    clips += doubted
    clips += [answer.clip for answer in shown[len(listed) :]]
    embedded = embed(clip.source for clip in clips)
    numbers = {source: number for number, source in enumerate(embedded)}

    by_part: dict[Part, dict[int, list[dict[str, Any]]]] = {"model": {}, "composition": {}}
    for answer in shown:
        group = answer.group
        entry = _footage(answer.clip, numbers, home)
        entry["seen"] = int(group.is_seen)
        entry["called"] = answer.called
        entry["probability"] = round(100 * answer.probability)
        by_part[group.part].setdefault(group.pair, []).append(entry)
    doubted_footage = [_footage(clip, numbers, home) for clip in doubted]
    return Gallery(by_part, doubted_footage, list(embedded.values()))


def _examples(answers: Sequence[Answer]) -> dict[Group, list[Answer]]:
    """Returns each group's answers to show, in the order of their claim on the budget.

    The groups with most errors come first. Within one, the commonest mistakes come first, and among
    those the surest. Its first mistakes take turns with its surest right answers.
    """
    times = collections.Counter((answer.group, answer.called) for answer in answers)
    ranked = sorted(answers, key=lambda each: (-times[each.group, each.called], -each.probability))
    mistakes: dict[Group, list[Answer]] = {answer.group: [] for answer in answers}
    successes: dict[Group, list[Answer]] = {answer.group: [] for answer in answers}
    for answer in ranked:
        own = successes if answer.is_right else mistakes
        own[answer.group].append(answer)

    examples = {}
    for group in sorted(mistakes, key=lambda group: (-len(mistakes[group]), group)):
        few_successes = successes[group][:_SUCCESSES_PER_GROUP]
        examples[group] = list(round_robin([mistakes[group], few_successes]))
    return examples


def round_robin(lists: Iterable[Sequence[_Item]]) -> Iterator[_Item]:
    """Yields the first item of each list, then the second of each, and so on."""
    for turn in itertools.zip_longest(*lists):
        yield from (item for item in turn if item is not None)


def embed(sources: Iterable[Source]) -> dict[Source, Filmstrip]:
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
