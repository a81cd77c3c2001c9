"""The folder that `rcore timeline --out` fills. Its files are made to be corrected in place."""

import csv
import itertools
import logging
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from input_pipeline import files
from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import reviews, tables
from input_pipeline.labels.reviews import TABLE
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.names import folded
from rcore_jax.report import review_summary, timeline_page
from rcore_jax.timeline import formats
from rcore_jax.timeline.ground_truth import GroundTruth
from rcore_jax.timeline.segments import Timeline

_SUFFIXES = ".vtt", ".eaf", ".html"

log = logging.getLogger(__name__)


class ReviewFolder:
    """Writes the timelines of `videos` into `folder`, one at a time, beside any earlier ones.

    It raises `UserError` rather than replace a file that was edited, or is not ours. Several
    commands may fill one folder at the same time.
    """

    def __init__(self, folder: Path, videos: Sequence[Path], names: Vocabulary) -> None:
        files.recover(folder)
        self._folder = folder
        self._names = names
        self._columns = formats.columns(names.has_objects)
        self._stems = _stems(videos, folder)
        self._problems: set[str] = set()
        folder.mkdir(parents=True, exist_ok=True)
        # Both would fail in `add` too, but only after the long work.
        with files.staged(folder):
            self._refuse_to_replace_edits(self._stems.values(), reviews.record(folder))
            self._earlier_rows()

    def add(self, timeline: Timeline, truth: GroundTruth | None = None) -> Path:
        """Writes one video's files, and the table and the summary of all. Returns the page."""
        folder = self._folder
        # All appear together, or an interrupted write would later look like an edit. The folder is
        # read within the block, which keeps other commands out.
        with files.staged(folder) as stage:
            stem = self._stem_of(timeline.path)
            # Of each file as it was written, by which an edit is noticed.
            digests = reviews.record(folder)
            self._refuse_to_replace_edits([stem], digests)
            if not (folder / TABLE).exists():
                # A video's subtitles are on record only while the table lists it, or else it would
                # seem that its rows had been deleted.
                digests = {
                    name: each for name, each in digests.items() if not name.endswith(".vtt")
                }
            texts = {
                TABLE: self._table_with(timeline),
                f"{stem}.vtt": formats.webvtt(timeline),
                f"{stem}.eaf": formats.eaf(timeline, folder),
                f"{stem}.html": timeline_page.page(timeline, folder, stem, self._names, truth),
            }
            for name, text in texts.items():
                files.write_text(stage / name, text)
                digests[name] = reviews.digest(stage / name)
            files.write_json(stage / reviews.RECORD, digests)
            self._keep_earlier_guesses(stem, stage)
        self._summarise()
        return folder / f"{stem}.html"

    def _summarise(self) -> None:
        """Brings the index and the table of counts up to date, and warns once of each problem."""
        for problem in review_summary.write(self._folder).contents.problems:
            if problem not in self._problems:
                log.warning("%s", problem)
                self._problems.add(problem)

    def _stem_of(self, video: Path) -> str:
        """Returns the stem of the video's files. Another command may have taken the planned one."""
        planned = self._folder / f"{self._stems[video]}.eaf"
        is_free = not planned.exists() or reviews.video_of(planned) == _absolute(video)
        if not is_free:
            self._stems = _stems(list(self._stems), self._folder)
        return self._stems[video]

    def _table_with(self, timeline: Timeline) -> str:
        """Returns the text of the folder's table, with these rows in place of the video's last."""
        path = formats.relative_path(timeline.path, self._folder)
        rows = [r for r in self._earlier_rows() if tables.from_text_cell(str(r["path"])) != path]
        rows += formats.label_rows(timeline, self._folder)
        table: list[Sequence[object]] = [self._columns]
        for row in rows:
            table.append([row[column] for column in self._columns])
        return tables.as_csv(table)

    def _keep_earlier_guesses(self, stem: str, stage: Path) -> None:
        """Stages a copy of the subtitles that are about to be replaced, with their date."""
        earlier = self._folder / f"{stem}.vtt"
        if not earlier.exists():
            return
        if earlier.read_bytes() == (stage / earlier.name).read_bytes():
            shutil.copystat(earlier, stage / earlier.name)
            return
        kept = next(
            path for path in reviews.earlier_rounds(self._folder, stem) if not path.exists()
        )
        shutil.copy2(earlier, stage / kept.name)

    def _refuse_to_replace_edits(self, stems: Iterable[str], digests: dict[str, str]) -> None:
        """Raises `UserError` if a file that is to be written is there, and not as we left it."""
        names = [TABLE]
        for stem in stems:
            names += [stem + suffix for suffix in _SUFFIXES]
        edited = []
        for name in names:
            path = self._folder / name
            if path.exists() and reviews.digest(path) != digests.get(name):
                edited.append(name)
        if edited:
            raise UserError(
                f"{self._folder} holds files that were edited, or written by something else, and "
                f"would be lost. Choose another --out:{bulleted(edited)}"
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
    its ELAN document tells. Names that differ only in letter case count as the same. No
    new video gets the name of the index page.
    """
    stem_of_video = reviews.stems(folder)
    taken = {folded(stem) for stem in stem_of_video.values()}
    taken |= {review_summary.INDEX, Path(review_summary.index_name(folder)).stem}
    # A numbered name must not be the one that a later video has by right.
    reserved = {folded(video.stem) for video in videos}

    stems = {}
    for video in videos:
        absolute = _absolute(video)
        if absolute not in stem_of_video:
            stem = video.stem
            if folded(stem) in taken:
                stem = _numbered(stem, taken | reserved)
            stem_of_video[absolute] = stem
            taken.add(folded(stem))
        stems[video] = stem_of_video[absolute]
    return stems


def _absolute(video: Path) -> Path:
    """Resolves the video's folder. A video that is a link keeps its own name."""
    return video.parent.resolve() / video.name


def _numbered(stem: str, taken: set[str]) -> str:
    """Returns the first of `stem-2`, `stem-3` and so on that is not among the folded names."""
    numbered = (f"{stem}-{number}" for number in itertools.count(2))
    return next(name for name in numbered if folded(name) not in taken)
