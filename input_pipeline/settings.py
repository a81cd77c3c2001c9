"""The config sections that the input pipeline reads."""

import os
import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PositiveFloat, field_validator

from input_pipeline.clips import TimeZero

# Each worker holds four whole batches in shared memory.
_MOST_WORKERS_BY_DEFAULT = 32

# A file's own header may hold a comma.
_COLUMN_PAIR = re.compile(r"\s*(\w+)\s*=\s*(.+?)\s*(?:,(?=\s*\w+\s*=)|$)")

TimeUnit = Literal[
    "seconds",
    "minutes",
    "hours",
    "days",
    "mm.ss",
    "mm:ss",
    "hh:mm",
    "mm:ss:ff",
    "mm:ss:ms",
    "hh:mm:ss:ms",
]

# A plug-in's own settings.
Options = dict[str, JsonValue]


class Settings(BaseModel):
    """A frozen, validated group of fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __hash__(self) -> int:
        # Pydantic's own hash fails on a field that is a dictionary.
        return hash(tuple(value for value in vars(self).values() if not isinstance(value, dict)))


class BenchmarkSettings(Settings):
    """The share of pairs left out of train, and the Zipf exponent of each object's verbs."""

    sparsity: float = Field(0.5, ge=0, le=0.875)
    skew: float = Field(1.0, ge=0, le=8)
    seed: int = Field(0, ge=0)


class ReadingSettings(Settings):
    """How to read a label file, where the file itself does not say, and what to add to it."""

    more_labels: tuple[str, ...] = ()
    encoding: str | None = None
    sheet: str | None = None
    columns: str | None = None
    label_map: str | None = None
    label_form: Literal["plain", "pairs"] | None = None
    camera: str | None = None
    subtasks: bool = True
    frame_rate: PositiveFloat | Literal["video"] | None = None
    time_unit: TimeUnit | None = None
    empty_times: Literal["next_start", "video_edge"] | None = None
    time_zero: TimeZero | None = None

    @property
    def counted_rate(self) -> float | None:
        """The rate at which the labels count frames, or None if they count the video's own."""
        return None if self.frame_rate == "video" else self.frame_rate

    @property
    def column_pairs(self) -> list[tuple[str, str]]:
        """The `columns` setting, such as `start=Anfang,end=Ende`, as (our name, the file's)."""
        return _COLUMN_PAIR.findall(self.columns or "")

    def for_labels_like(self, has_objects: bool) -> Self:
        """Returns the settings for labels that must match others, such as a model's."""
        form = self.label_form or ("pairs" if has_objects else "plain")
        return self.model_copy(update={"label_form": form})

    @field_validator("more_labels", mode="before")
    @classmethod
    def _are_paths(cls, paths: Any) -> Any:
        paths = [paths] if isinstance(paths, str | os.PathLike) else paths or ()
        return tuple(os.fspath(p) if isinstance(p, os.PathLike) else p for p in paths)

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"{name!r} is no text encoding, as cp1252 and shift_jis are") from None
        return name

    @field_validator("columns", mode="before")
    @classmethod
    def _are_pairs(cls, pairs: Any) -> Any:
        # Kept as text, so that it is one field of a config, whatever columns it names.
        if isinstance(pairs, Mapping):
            pairs = ",".join(f"{ours}={theirs}" for ours, theirs in pairs.items())
        if isinstance(pairs, str) and _COLUMN_PAIR.sub("", pairs):
            raise ValueError(f"{pairs!r} is not of the form start=Anfang,end=Ende")
        return pairs


class DataSettings(ReadingSettings):
    dataset: str = "custom"
    options: Options = {}
    benchmark: BenchmarkSettings = BenchmarkSettings()
    labels: str | None = None
    videos: str | None = None
    annotations: str | None = None
    view: str | None = None
    hand: Literal["left", "right"] | None = None
    subset: Literal["balanced", "diagonal"] | None = None
    cache: str = "~/.cache/rcore-jax"
    frames: int = Field(16, ge=1, le=256)
    jitter: int = Field(1, ge=1, le=16)
    resolution: int = Field(224, ge=16, le=1024)
    framing: Literal["crop", "whole"] = "crop"
    jpeg_quality: int = Field(90, ge=1, le=100)
    skip_unreadable: bool = False
    workers: int | None = Field(None, ge=0)

    @property
    def is_whole(self) -> bool:
        return self.framing == "whole"

    @property
    def short_side(self) -> int:
        return self.resolution if self.is_whole else round(self.resolution * 256 / 224)

    @property
    def worker_count(self) -> int:
        """The loader's processes: `workers`, or else all cores but one, and at most 32."""
        if self.workers is not None:
            return self.workers
        return min(_usable_cores() - 1, _MOST_WORKERS_BY_DEFAULT)

    @property
    def thread_count(self) -> int:
        """The threads for preparation and evaluation: one more, as the caller mostly waits."""
        return self.worker_count + 1


class MixingSettings(Settings):
    probability: float = Field(0.95, ge=0, le=1)
    strength: float = Field(0.5, gt=0, le=1)
    mode: Literal["in_place", "box", "whole_frame", "mixup", "labels_only", "cutmix"] = "in_place"
    donor: Literal["other_object", "group"] = "other_object"
    mask_resolution: int | None = Field(56, ge=8)


def _usable_cores() -> int:
    # A cluster job sees all of its machine's cores in `cpu_count`, but may use only its own.
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
