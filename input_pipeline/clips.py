"""What a clip is: where its frames are, and what happens in them."""

import dataclasses
from pathlib import Path

SPLITS = ("train", "val", "test")


@dataclasses.dataclass(frozen=True, slots=True)
class Source:
    """A video file, or the part of it from `start` up to `end`, in seconds."""

    path: Path
    start: float | None = None
    end: float | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class Clip:
    id: str
    verb: str
    object: str
    source: Source
    split: str | None
    recording: str | None = None
