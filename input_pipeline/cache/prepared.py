"""A prepared folder: a dataset's frames as shards, with a list of clips that stands in for labels.

    clips.json                     the clips, and the settings that they were prepared with
    rcore_clips-SPLIT.array_record-NNNNN-of-NNNNN
    dataset_info.json, features.json    for tensorflow-datasets, written last

`data.labels` may name such a folder, and then no video is needed. This file reads and writes the
list. `shards` reads and writes the frames.
"""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from input_pipeline import files
from input_pipeline.cache.cache_contents import CLIP_LIST, DATASET_INFO, DATASET_NAME
from input_pipeline.clips import Clip, Source, footage_name
from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import Labels
from input_pipeline.settings import DataSettings, ReadingSettings

FORMAT_VERSION = 1
# The fields of `data` that decided which clips a folder holds, and which frames of them.
_FIXED_FIELDS = (
    "subset",
    "view",
    "hand",
    "frames",
    "jitter",
    "resolution",
    "framing",
    "jpeg_quality",
)


@dataclasses.dataclass(frozen=True)
class PreparedFolder:
    """The list of a prepared folder.

    Attributes:
        path: The folder.
        labels: Its clips. Those of each split are in the order of that split's records.
        settings: The values of `data`'s fields that it was prepared with.
        reading: The settings with which its label files were read.
        digest: Differs whenever the folder's content would.
    """

    path: Path
    labels: Labels
    settings: Mapping[str, Any]
    reading: Mapping[str, Any]
    digest: str

    @classmethod
    def of(cls, path: Path, labels: Labels, settings: DataSettings, digest: str) -> Self:
        fixed = {name: getattr(settings, name) for name in _FIXED_FIELDS}
        return cls(path, labels, fixed, _reading_of(settings), digest)

    @classmethod
    def read(cls, path: Path) -> Self:
        listing = files.read_json(path / CLIP_LIST)
        if listing["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer release. Upgrade rcore-jax to read it.")
        labels = Labels(
            path,
            clips=tuple(_clip_from(row) for row in listing["clips"]),
            skipped=tuple((_clip_from(row), reason) for row, reason in listing["skipped"]),
            guesses=tuple(_clip_from(row) for row in listing["guesses"]),
            idle=tuple(_clip_from(row) for row in listing["idle"]),
            unknown=tuple(_clip_from(row) for row in listing["unknown"]),
        )
        return cls(path, labels, listing["settings"], listing["reading"], listing["digest"])

    def write(self) -> None:
        # Many segments may share one file, or one folder of frames.
        name_of = functools.cache(footage_name)

        def row_of(clip: Clip) -> dict[str, Any]:
            return _row_of(clip) | {"footage": name_of(clip.source.path)}

        listing = {
            "format_version": FORMAT_VERSION,
            "digest": self.digest,
            "settings": self.settings,
            "reading": self.reading,
            "clips": [row_of(clip) for clip in self.labels.clips],
            "skipped": [(row_of(clip), reason) for clip, reason in self.labels.skipped],
            "guesses": [row_of(clip) for clip in self.labels.guesses],
            "idle": [row_of(clip) for clip in self.labels.idle],
            "unknown": [row_of(clip) for clip in self.labels.unknown],
        }
        files.write_json(self.path / CLIP_LIST, listing)

    @functools.cached_property
    def places(self) -> dict[Source, tuple[str, int]]:
        """Maps each clip's footage to its split, and its index among that split's records."""
        places = {}
        for split in {str(clip.split) for clip in self.labels.clips}:
            for index, clip in enumerate(self.labels.split(split)):
                places[clip.source] = split, index
        return places

    def refuse_other_settings(self, settings: DataSettings) -> None:
        """Raises `UserError` if `settings` ask for other clips or frames than the folder holds."""
        problems = []
        for name, prepared in self.settings.items():
            asked = getattr(settings, name)
            if asked != prepared:
                problems.append(f"data.{name} is {asked}, but it was prepared with {prepared}")
        for name, asked in _reading_of(settings).items():
            if asked != self.reading.get(name):
                problems.append(f"data.{name} is for label files, which were read without it")
        if problems:
            raise UserError(
                f"{self.path} does not suit the config. Change the config, or prepare another "
                f"folder:{bulleted(problems)}"
            )


def is_named_by(settings: DataSettings) -> bool:
    """Says whether `data.labels` is a folder that `rcore prepare` wrote, or began to."""
    if settings.labels is None:
        return False
    path = Path(settings.labels).expanduser()
    return any(path.glob(f"{DATASET_NAME}-*.array_record-*"))


def named_by(settings: DataSettings) -> PreparedFolder:
    """Opens the prepared folder that `data.labels` names, and checks that it suits `settings`."""
    path = Path(str(settings.labels)).expanduser().resolve()
    if not (path / CLIP_LIST).exists():
        raise UserError(
            f"{path} has records, but no {CLIP_LIST}. Give the folder that `rcore prepare "
            "--out=FOLDER` writes."
        )
    if not (path / DATASET_INFO).exists():
        raise UserError(f"{path} is not whole. Run `rcore prepare` again, and it goes on.")
    folder = _read_whole(path, (path / DATASET_INFO).stat().st_mtime_ns)
    folder.refuse_other_settings(settings)
    return folder


@functools.lru_cache(maxsize=1)
def _read_whole(path: Path, modified: int) -> PreparedFolder:
    """Checks the shards' sizes and reads the list, once for each time that they were `modified`.

    A copy that was cut short would otherwise show only when training comes to the missing clips.
    """
    for split in files.read_json(path / DATASET_INFO)["splits"]:
        shards = path.glob(f"{DATASET_NAME}-{split['name']}.array_record-*")
        if sum(shard.stat().st_size for shard in shards) != split["numBytes"]:
            raise UserError(
                f"Shards in {path} are missing or cut short, in the split {split['name']}. Copy "
                "the folder again, or prepare it anew."
            )
    return PreparedFolder.read(path)


def _reading_of(settings: ReadingSettings) -> dict[str, Any]:
    """Returns, as JSON, the settings for reading label files that are not at their defaults."""
    # The form is set whenever a model is evaluated, which checks the names in any case.
    names = ReadingSettings.model_fields.keys() - {"label_form"}
    reading = settings.model_dump(mode="json", include=names, exclude_defaults=True)
    # Files count by their names, since they need not be there any more, or in the same place.
    if settings.label_map:
        reading["label_map"] = Path(settings.label_map).name
    if settings.more_labels:
        reading["more_labels"] = [Path(path).name for path in settings.more_labels]
    return reading


def _row_of(clip: Clip) -> dict[str, Any]:
    row = dataclasses.asdict(clip)
    row["source"] = clip.source.to_json()
    return row


def _clip_from(row: dict[str, Any]) -> Clip:
    fields = dict(row)
    fields["source"] = Source.from_json(row["source"])
    return Clip(**fields)
