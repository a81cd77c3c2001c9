"""What a clip is: where its frames are, and what happens in them."""

import collections
import dataclasses
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from input_pipeline.errors import UserError

SPLITS = ("train", "val", "test")
# In seconds: edges that were rounded apart may overlap by this much.
_ROUNDING = 0.002
TimeZero = Literal["first_frame", "player"]


@dataclasses.dataclass(frozen=True, slots=True)
class Source:
    """A folder of frames, a video file, or its part from `start` up to `end`, in seconds.

    `frames` gives a part in frame numbers instead: a video's count from 0, and a folder's are those
    in its pictures' names. Seconds count from the first frame unless `time_zero` is `player`, whose
    clock may start earlier, with the sound. If it is None and the two differ, there is a warning.
    """

    path: Path
    start: float | None = None
    end: float | None = None
    frames: range | None = None
    time_zero: TimeZero | None = None

    def __post_init__(self) -> None:
        if self.frames is not None and not 0 <= self.frames.start < self.frames.stop:
            raise UserError(
                f"{self.path.name}: a segment from frame {self.frames.start} to frame "
                f"{self.frames.stop - 1} is empty, or begins before the video."
            )
        if not 0 <= (self.start or 0) < (math.inf if self.end is None else self.end):
            raise UserError(
                f"{self.path.name}: a segment from {self.start or 0:g} s to {self.end} s is empty, "
                "or begins before the video."
            )

    @property
    def is_whole(self) -> bool:
        """Whether it is all of its video or folder, and no segment."""
        return self.span == (0, math.inf)

    def to_json(self) -> dict[str, Any]:
        """Returns its fields. JSON has no ranges, so `frames` becomes its start and its stop."""
        fields = dataclasses.asdict(self)
        fields["path"] = str(self.path)
        fields["frames"] = self.span if self.frames else None
        return fields

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Reads what `to_json` wrote."""
        fields = dict(stored)
        fields["path"] = Path(fields["path"])
        if fields["frames"]:
            fields["frames"] = range(*fields["frames"])
        return cls(**fields)

    @property
    def span(self) -> tuple[float, float]:
        """The segment's start and end: in frames if it was given in frames, else in seconds."""
        if self.frames:
            return self.frames.start, self.frames.stop
        return self.start or 0, self.end or math.inf


@dataclasses.dataclass(frozen=True, slots=True)
class Clip:
    """One labelled clip. `place` is where the label file lists it, such as `line 12`.

    `target` and `tool` are further parts of an action, outside the grid of verbs and objects.
    `object_description` says in words what the object is. `checked` is None unless a model proposed
    the label, and then says whether a person has looked at it. `footage` is the `footage_name` of
    its file, if that was noted down for when the file is out of reach.
    """

    id: str
    verb: str
    object: str
    source: Source
    split: str | None
    recording: str | None = None
    place: str = dataclasses.field(default="", compare=False)
    target: str | None = None
    tool: str | None = None
    object_description: str | None = None
    checked: bool | None = dataclasses.field(default=None, compare=False)
    footage: str | None = dataclasses.field(default=None, compare=False)

    @property
    def is_guess(self) -> bool:
        return self.checked is False

    @property
    def identity(self) -> tuple[str, Source, str, str]:
        """The fields that identify a clip in every fold, whichever split it is in."""
        return self.id, self.source, self.verb, self.object


def footage_name(path: Path) -> str:
    """Names a video, or a folder of frames, by its name and size, which a move does not change."""
    paths = path.iterdir() if os.path.isdir(path) else [path]
    sizes = [file.stat().st_size for file in paths if os.path.isfile(file)]
    if not sizes:
        return str(path)
    return f"{path.name}:{sum(sizes)}"


def recording_names(clips: Sequence[Clip]) -> list[str | None]:
    """Returns each clip's recording. A file's segments are one, unless the labels name others."""
    per_file = collections.Counter(source.path for source in {clip.source for clip in clips})
    return [
        clip.recording or (str(clip.source.path) if per_file[clip.source.path] > 1 else None)
        for clip in clips
    ]


def named_recordings(clips: Sequence[Clip]) -> list[Clip]:
    """Returns the clips with `recording_names`, unless all are of one file, which folds divide."""
    if len({clip.source.path for clip in clips}) == 1:
        return list(clips)
    return [
        clip if name == clip.recording else dataclasses.replace(clip, recording=name)
        for clip, name in zip(clips, recording_names(clips), strict=True)
    ]


def shared_footage(clips: Sequence[Clip]) -> list[int]:
    """Returns a group id per clip, shared by clips that overlap, directly or through others."""
    indices_by_video = collections.defaultdict(list)
    for index, clip in enumerate(clips):
        indices_by_video[clip.source.path].append(index)

    starts = [clip.source.span[0] for clip in clips]
    groups = [0] * len(clips)
    for indices in indices_by_video.values():
        # In order of their starts, a clip begins a new group if all before it have ended.
        latest_end = -math.inf
        for index in sorted(indices, key=starts.__getitem__):
            start, end = clips[index].source.span
            if start >= latest_end - _ROUNDING:
                group = index
                latest_end = end
            groups[index] = group
            latest_end = max(latest_end, end)
    return groups
