"""Finds the file that a table's `path` cell means, though it is typed as people type paths."""

import collections
import functools
import os
import re
import urllib.parse
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.labels.tables import Row, Table
from input_pipeline.names import folded
from input_pipeline.video import sources

_ABSOLUTE = re.compile("[A-Za-z]:/|/|~/")


class VideoPaths:
    """The videos of one table's rows, under the folder `videos`."""

    def __init__(self, table: Table, videos: Path) -> None:
        self._table = table
        self._videos = videos
        self._finder = sources.Finder()
        self._files: dict[str, Path] = {}

    def name(self, row: Row) -> str:
        """Returns a row's path as a clean table would have it, with its video's extension."""
        name = self._local(row)
        file = self.file(row)
        lacks_extension = folded(name.rpartition("/")[2]) == folded(file.stem)
        return name + file.suffix if lacks_extension else name

    def file(self, row: Row) -> Path:
        """Returns a row's video or folder of frames, which need not exist."""
        name = self._local(row)
        if name not in self._files:
            self._files[name] = self._found(name)
        return self._files[name]

    def _local(self, row: Row) -> str:
        """Returns a row's path with forward slashes. Another machine's is cut to its tail."""
        typed = self._typed(row)
        return self._tails.get(typed, typed)

    def _typed(self, row: Row) -> str:
        """Returns a row's path as plain text with forward slashes, even if it was a `file:` URL."""
        text = self._table.cell(row, "path").replace("\\", "/")
        if text.startswith("file://"):
            return urllib.parse.unquote(text.removeprefix("file://"))
        # Only this `./` goes, which keeps a name such as `-a.mp4` from being a formula.
        return re.sub(r"^\./(?=[-+=@])", "", text)

    def _found(self, name: str) -> Path:
        """Returns the path as the disk spells it, with the extension that the name may lack."""
        path = self._finder(self._videos / os.path.expanduser(name))
        if path.suffix.lower() in sources.VIDEO_SUFFIXES or os.path.exists(path):
            return path
        similar = sources.similar(path.with_name(f"{path.name}.mp4")) if path.name else []
        matches = [video for video in similar if folded(video.stem) == folded(path.name)]
        matches = [video for video in matches if video.stem == path.name] or matches
        if len(matches) > 1:
            names = " or ".join(video.name for video in matches)
            raise UserError(f"{name!r} could be {names}. Write its extension.")
        return matches[0] if matches else path

    @functools.cached_property
    def _tails(self) -> dict[str, str]:
        """Maps each absolute path that is not on this machine to its longest tail that is.

        Two paths that would become one file, as cam1/a.mp4 and cam2/a.mp4 may, both stay missing.
        """
        tails = {}
        for typed in {self._typed(row) for row in self._table.rows}:
            if not _ABSOLUTE.match(typed) or os.path.exists(self._found(typed)):
                continue
            parts = [part for part in typed.split("/") if part]
            for first in range(1, len(parts)):
                tail = "/".join(parts[first:])
                if os.path.exists(self._found(tail)):
                    tails[typed] = tail
                    break

        # One video may be listed from two machines, so only the folder above its tail must agree.
        folders = collections.defaultdict(set)
        for typed, tail in tails.items():
            above = Path(typed.removesuffix(tail)).name
            folders[tail].add(folded(above))
        return {typed: tail for typed, tail in tails.items() if len(folders[tail]) == 1}
