"""What a LeRobot dataset (v2.0 to v3.0) says of its episodes, cameras, files and splits."""

import collections
import dataclasses
import itertools
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from input_pipeline.clips import SPLITS
from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import contents

if TYPE_CHECKING:
    import pyarrow

INFO_FILE = "meta/info.json"
# A camera whose name has one of these words shows little of the scene.
_CLOSE_UP_WORDS = ("wrist", "hand", "gripper", "depth")
# An episode's row of metadata, with `episode_index`, `length` in frames, `tasks` and more.
Episode = dict[str, Any]

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Dataset:
    """A dataset's folder, and the content of its `meta/info.json`."""

    folder: Path
    info: dict[str, Any]

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Reads the dataset's description, and refuses a version whose layout is not known."""
        path = folder / INFO_FILE
        info = contents.parse_json(path, contents.read_text(path))
        version = str(info["codebase_version"])
        if not version.startswith(("v2.", "v3.")):
            raise UserError(f"{folder} is of LeRobot's format {version}. v2.0 to v3.0 are read.")
        return cls(folder, info)

    @property
    def fps(self) -> float:
        return self.info["fps"]

    @property
    def episodes_share_files(self) -> bool:
        """Whether a file holds many episodes, as since v3.0. Before, each had files of its own."""
        return str(self.info["codebase_version"]).startswith("v3.")

    def has_feature(self, name: str) -> bool:
        """Whether the dataset records a value of this name for every frame."""
        return name in self.info["features"]

    def episodes(self) -> dict[int, Episode]:
        """Returns each episode's metadata by its number, without the bulky statistics."""
        if self.episodes_share_files:
            rows = []
            for file in sorted(self.folder.glob("meta/episodes/*/*.parquet")):
                rows += contents.read_parquet(file, lambda name: "stats/" not in name).to_pylist()
        else:
            rows = self._json_lines("meta/episodes.jsonl")
        if not rows:
            raise UserError(f"{self.folder} lists no episodes. Download all of its `meta` folder.")
        return {row["episode_index"]: row for row in rows}

    def choose_camera(self, wanted: str | None) -> str | None:
        """Returns the full name of the `wanted` camera, or else of the first with a wide view.

        Returns None if no camera was saved as video.
        """
        features = self.info["features"]
        cameras = [name for name, feature in features.items() if feature["dtype"] == "video"]
        if not cameras:
            log.warning(
                "%s has no camera that was saved as video, so it can only be audited.", self.folder
            )
            return None
        if wanted is not None:
            for camera in cameras:
                if camera.lower() in (wanted.lower(), f"observation.images.{wanted.lower()}"):
                    return camera
            raise UserError(f"{self.folder} has no camera {wanted!r}, only {', '.join(cameras)}.")

        chosen = next((camera for camera in cameras if not _is_close_up(camera)), cameras[0])
        others = ", ".join(camera for camera in cameras if camera != chosen)
        hint = f" Set `camera` for another: {others}." if others else ""
        log.info("The camera is %s.%s", chosen, hint)
        return chosen

    def video_path(self, episode: Episode, camera: str | None) -> str:
        """Returns the path, within the dataset, of the video that shows an episode from a camera.

        With no camera it is a name of no real file, which lets the labels be audited all the same.
        """
        if camera is None:
            return f"images/episode_{episode['episode_index']:06d}"
        numbers = self._file_numbers(episode, f"videos/{camera}")
        return self.info["video_path"].format(video_key=camera, **numbers)

    def splits(self, episodes: Iterable[int]) -> dict[int, str]:
        """Maps each episode's number to its split. It is empty if the dataset has no usable split.

        Nearly every dataset calls all of its episodes train, which is no split.
        """
        ranges = self.info.get("splits") or {}
        if len(ranges) < 2:
            return {}
        numbers = set(episodes)
        splits = {}
        for name, text in ranges.items():
            # The text is a slice of the episodes, such as "0:40".
            members = range(*map(int, text.split(":")))
            splits.update({number: name for number in numbers if number in members})
        names_are_known = all(name in SPLITS or name == "validation" for name in ranges)
        if names_are_known and len(splits) == len(numbers):
            return splits
        log.warning(
            "The splits of %s are not used: not every episode is in train, val or test.", INFO_FILE
        )
        return {}

    def names_by_index(self, kind: str) -> dict[int, str]:
        """Returns the text of each `task` or `subtask`, by the index that frames refer to it by."""
        file = self.folder / f"meta/{kind}s.parquet"
        if file.is_file():
            rows = contents.read_parquet(file).to_pylist()
        else:
            rows = self._json_lines(f"meta/{kind}s.jsonl")
        if not rows:
            log.warning("%s is absent, so episodes are not divided into %ss.", file, kind)
        names = {}
        for position, row in enumerate(rows):
            # The texts are a data frame's index, which is stored under any name.
            text = row.get(kind) or next(value for value in row.values() if isinstance(value, str))
            names[row.get(f"{kind}_index", position)] = text
        return names

    def frame_values(
        self, episodes: Iterable[Episode], column: str
    ) -> Iterator[tuple[int, "pyarrow.ChunkedArray"]]:
        """Yields each episode's number, with the value that each of its frames has in a column.

        These are in the `data` folder. Episodes whose file was not downloaded are left out.
        """
        wanted_by_file = collections.defaultdict(set)
        for episode in episodes:
            name = self.info["data_path"].format(**self._file_numbers(episode, "data"))
            wanted_by_file[self.folder / name].add(episode["episode_index"])
        absent = [str(file) for file in wanted_by_file if not file.is_file()]
        if absent:
            log.warning("The times of tasks are in files that are absent:%s", bulleted(absent, 3))

        for file, wanted in wanted_by_file.items():
            if not file.is_file():
                continue
            table = contents.read_parquet(file, lambda name: name in ("episode_index", column))
            first_row = 0
            for number, frames in itertools.groupby(table["episode_index"].to_pylist()):
                length = len(list(frames))
                if number in wanted:
                    yield number, table[column].slice(first_row, length)
                first_row += length

    def _file_numbers(self, episode: Episode, kind: str) -> dict[str, int]:
        """Returns the numbers that fill a path's template, for one of an episode's files.

        `kind` is `data`, or `videos/` and a camera.
        """
        if self.episodes_share_files:
            return {name: episode[f"{kind}/{name}"] for name in ("chunk_index", "file_index")}
        number = episode["episode_index"]
        chunk = number // self.info["chunks_size"]
        # Some converters write the names of v3.0 into the templates of v2.1.
        names_of_v3 = {"chunk_index": chunk, "file_index": number}
        return {"episode_index": number, "episode_chunk": chunk} | names_of_v3

    def _json_lines(self, name: str) -> list[dict[str, Any]]:
        """Returns the object on each line of a file of the dataset, or none if it is absent."""
        path = self.folder / name
        if not path.is_file():
            return []
        lines = contents.read_text(path).split("\n")
        return [contents.parse_json(path, line) for line in lines if line.strip()]


def _is_close_up(camera: str) -> bool:
    """Whether a camera's name suggests a view that is a poor default, as a wrist camera's is."""
    return any(word in camera.lower() for word in _CLOSE_UP_WORDS)
