"""The folder that `rcore timeline --out` fills. Its files are made to be corrected in place."""

import csv
import itertools
from collections.abc import Sequence
from pathlib import Path

from input_pipeline import files
from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import reviews, tables
from input_pipeline.labels.reviews import TABLE
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.names import folded
from rcore_jax.report import timeline_page
from rcore_jax.timeline import formats
from rcore_jax.timeline.ground_truth import GroundTruth
from rcore_jax.timeline.segments import Timeline

_SUFFIXES = ".vtt", ".eaf", ".html"


class ReviewFolder:
    """Writes the timelines of `videos` into `folder`, one at a time, beside any earlier ones.

    Making one raises `UserError` if that would replace a file that was edited, or is not ours.
    """

    def __init__(self, folder: Path, videos: Sequence[Path], names: Vocabulary) -> None:
        files.recover(folder)
        self._folder = folder
        self._names = names
        self._columns = formats.columns(names.has_objects)
        # Of each file as it was written, by which an edit is noticed.
        self._digests = reviews.record(folder)
        self._stems = _stems(videos, folder)
        self._refuse_to_replace_edits()
        self._rows = self._earlier_rows()
        folder.mkdir(parents=True, exist_ok=True)

    def add(self, timeline: Timeline, truth: GroundTruth | None = None) -> Path:
        """Writes one video's files, and the table of all so far. Returns the page."""
        folder = self._folder
        stem = self._stems[timeline.path]
        path = formats.relative_path(timeline.path, folder)
        self._rows = [row for row in self._rows if tables.from_text_cell(str(row["path"])) != path]
        self._rows += formats.label_rows(timeline, folder)
        table: list[Sequence[object]] = [self._columns]
        for row in self._rows:
            table.append([row[column] for column in self._columns])
        texts = {
            f"{stem}.vtt": formats.webvtt(timeline),
            f"{stem}.eaf": formats.eaf(timeline, folder),
            f"{stem}.html": timeline_page.page(timeline, folder, stem, self._names, truth),
        }
        # All appear together, or an interrupted write would later look like an edit.
        with files.staged(folder) as stage:
            tables.write_table(stage / TABLE, table)
            self._digests[TABLE] = reviews.digest(stage / TABLE)
            for name, text in texts.items():
                files.write_text(stage / name, text)
                self._digests[name] = reviews.digest(stage / name)
            files.write_json(stage / reviews.RECORD, self._digests)
        return folder / f"{stem}.html"

    def _refuse_to_replace_edits(self) -> None:
        """Raises `UserError` if a file that is to be written is there, and not as we left it."""
        names = [TABLE]
        for stem in self._stems.values():
            names += [stem + suffix for suffix in _SUFFIXES]
        edited = []
        for name in names:
            path = self._folder / name
            if path.exists() and reviews.digest(path) != self._digests.get(name):
                edited.append(name)
        if edited:
            raise UserError(
                f"{self._folder} holds files that were edited, or written by something else, and "
                f"would be lost. Move them, or choose another --out:{bulleted(edited)}"
            )

    def _earlier_rows(self) -> list[dict[str, object]]:
        """Returns the rows of the table that an earlier command left, so that they are kept."""
        if not (self._folder / TABLE).exists():
            return []
        rows: list[dict[str, object]] = []
        with (self._folder / TABLE).open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                if ("object" in row) != self._names.has_objects:
                    raise UserError(
                        f"{self._folder} holds the timelines of another kind of labels: one has "
                        "plain classes, and the other verbs and objects. Choose another --out."
                    )
                rows.append({"checked": 0, **row})
        return rows


def _stems(videos: Sequence[Path], folder: Path) -> dict[Path, str]:
    """Names each video's files in `folder`, so that no two videos share any.

    `cam1/a.mp4` and `cam2/a.mp4` become `a` and `a-2`. A video keeps the name that it had, which
    its ELAN document tells. Names that differ only in letter case count as the same.
    """
    stem_of_video = {}
    for document in folder.glob("*.eaf"):
        if relative := formats.video_of(document):
            stem_of_video[relative] = document.stem
    taken = {folded(stem) for stem in stem_of_video.values()}
    # A numbered name must not be the one that a later video has by right.
    reserved = {folded(video.stem) for video in videos}

    stems = {}
    for video in videos:
        relative = formats.relative_path(video, folder)
        if relative not in stem_of_video:
            stem = video.stem
            if folded(stem) in taken:
                stem = _numbered(stem, taken | reserved)
            stem_of_video[relative] = stem
            taken.add(folded(stem))
        stems[video] = stem_of_video[relative]
    return stems


def _numbered(stem: str, taken: set[str]) -> str:
    """Returns the first of `stem-2`, `stem-3` and so on that is not among the folded names."""
    numbered = (f"{stem}-{number}" for number in itertools.count(2))
    return next(name for name in numbered if folded(name) not in taken)
