"""What a timeline is."""

import dataclasses
import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

from input_pipeline.clips import TimeZero
from input_pipeline.labels.painting import Interval
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.video.playback import Playback


@dataclasses.dataclass(frozen=True)
class Segment:
    """An action from `start` to `end`, in seconds. `seen`: the pair occurred in training.

    `probability` is that of the pair, and does not cover the times.
    """

    start: float
    end: float
    verb: str
    object: str
    probability: float
    seen: bool


class Action(NamedTuple):
    """A labelled or a predicted action, in seconds from its video's first frame."""

    start: float
    end: float
    verb: str
    object: str

    @property
    def pair(self) -> tuple[str, str]:
        return self.verb, self.object

    @property
    def interval(self) -> Interval:
        return Interval(self.start, self.end)

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Detection(NamedTuple):
    """An action as an engine finds it: from step `start` up to step `stop` of a sampled video.

    `pair` is an index into a vocabulary's pairs.
    """

    start: int
    stop: int
    pair: int
    probability: float


def named_segment(detection: Detection, start: float, end: float, names: Vocabulary) -> Segment:
    """Returns a detection as users get it: with its names, and these times in seconds."""
    verb, object_ = names.names(detection.pair)
    return Segment(
        start=round(start, 3),
        end=round(end, 3),
        verb=verb,
        object=object_,
        probability=round(detection.probability, 4),
        seen=bool(names.seen.flat[detection.pair]),
    )


@dataclasses.dataclass(frozen=True)
class Timeline:
    """One video's segments, in order.

    Attributes:
        seconds: Where the video ends.
        player_offset: How far a player's clock is ahead of these times.
        first_frame: The time of the video's first frame.
        frame_seconds: The usual time between two frames.
        notes: Sentences on how the segments were found.
    """

    path: Path
    segments: list[Segment]
    seconds: float
    player_offset: float = 0.0
    first_frame: float = 0.0
    frame_seconds: float = 0.04
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        recording: Playback,
        detections: Iterable[Detection],
        step_seconds: float,
        names: Vocabulary,
        time_zero: TimeZero | None,
        notes: Iterable[str],
    ) -> Self:
        """Turns detections into segments with names, and times that count from `time_zero`."""
        first_frame = recording.first_frame(time_zero)
        # Rounded down to milliseconds, so that a label never ends after its video.
        length = math.floor(1000 * recording.seconds + 1e-3) / 1000
        segments = []
        for detection in detections:
            reaches_last_step = (detection.stop + 0.5) * step_seconds >= length
            end = length if reaches_last_step else detection.stop * step_seconds
            start = detection.start * step_seconds
            segments.append(named_segment(detection, first_frame + start, first_frame + end, names))
        return cls(
            path=recording.path,
            segments=segments,
            seconds=round(first_frame + length, 3),
            player_offset=recording.delay - first_frame,
            first_frame=first_frame,
            frame_seconds=recording.frame_seconds,
            notes=tuple(notes),
        )

    @property
    def actions(self) -> list[Action]:
        """The segments with times that count from the first frame, as labels are compared."""
        zero = self.first_frame
        return [
            Action(segment.start - zero, segment.end - zero, segment.verb, segment.object)
            for segment in self.segments
        ]
