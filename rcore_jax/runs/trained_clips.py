"""The clips that a model trained on, so that it can be told when it is tested on one of them."""

import collections
import dataclasses
import functools
import logging
from collections.abc import Iterable, Sequence
from typing import Any, Self

from input_pipeline.clips import Clip, Source, footage_name
from input_pipeline.errors import bulleted
from input_pipeline.video import recording

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TrainedClip:
    """A training clip, with a key for its video that stays the same when the file is moved."""

    clip: Clip
    footage: str

    def to_json(self) -> dict[str, Any]:
        """Returns its entry in a run's `trained_clips.json`."""
        clip = self.clip
        return {
            "id": clip.id,
            "verb": clip.verb,
            "object": clip.object,
            "recording": clip.recording,
            "footage": self.footage,
            "source": clip.source.to_json(),
        }

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        """Reads an entry that `to_json` wrote."""
        source = Source.from_json(entry["source"])
        recording = entry.get("recording")
        clip = Clip(entry["id"], entry["verb"], entry["object"], source, "train", recording)
        return cls(clip, entry["footage"])


def of(clips: Iterable[Clip]) -> list[TrainedClip]:
    """Pairs each clip with the key of its video. A video that many clips share is sized once."""
    name_of = functools.cache(footage_name)
    return [TrainedClip(clip, clip.footage or name_of(clip.source.path)) for clip in clips]


def among(clips: Sequence[Clip], trained: Iterable[TrainedClip]) -> list[Clip]:
    """Returns those of `clips` that overlap a `trained` clip of the same video, and so leak."""
    trained_sources = collections.defaultdict(list)
    for known in trained:
        trained_sources[known.footage].append(known.clip.source)

    leaked = []
    for candidate in of(clips):
        sources = trained_sources[candidate.footage]
        if any(_overlap(candidate.clip.source, source) for source in sources):
            leaked.append(candidate.clip)
    return leaked


def _overlap(tested: Source, trained: Source) -> bool:
    """Says whether two parts of one video overlap, even if only one is given in frames."""
    start, end = tested.span
    trained_start, trained_end = trained.span
    if bool(tested.frames) != bool(trained.frames) and tested.path.is_file():
        start, end = recording.seconds_of(tested)
        # The video may have moved since it was trained on.
        here = dataclasses.replace(trained, path=tested.path)
        trained_start, trained_end = recording.seconds_of(here)
    return start < trained_end and trained_start < end


def flagged(leaked: Sequence[Clip], split: str) -> dict[str, list[str]]:
    """Warns that the model trained on these clips of the split that it is tested on, if any.

    Returns the entry that lists their ids in the results' provenance. Without any it is empty.
    """
    ids = list(dict.fromkeys(clip.id for clip in leaked))
    if not ids:
        return {}
    log.warning(
        "The model, or the one that it started from, trained on %d of the %s clips:%s",
        len(ids),
        split,
        bulleted(ids, 5),
    )
    return {"trained_on": ids}
