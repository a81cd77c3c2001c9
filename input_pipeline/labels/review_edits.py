"""Finds what a person changed in a review's file, by comparing it with what the model guessed.

A row that differs from every guess counts as checked. Footage that was guessed to hold an action,
and that no row covers any more, is idle. The guesses are read from the folder's subtitles, which
nobody corrects. All times are a player's.
"""

import collections
import dataclasses
import html
import itertools
import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from input_pipeline.clips import Clip, Source
from input_pipeline.errors import bulleted
from input_pipeline.labels import label_files, page_saves, painting, reviews
from input_pipeline.labels.formats import elan
from input_pipeline.labels.painting import Interval
from input_pipeline.names import IDLE, class_key, pair_name
from input_pipeline.settings import ReadingSettings

_TIME = r"(\d+:\d\d:\d\d\.\d+)"
_CUE = re.compile(rf"^{_TIME} --> {_TIME}\n(.*) \(\d+%\)$", re.MULTILINE)
_LONGEST_HIDDEN_SLIVER = 1.0

log = logging.getLogger(__name__)


class _Segment(NamedTuple):
    """A guess or a row, in a form in which the two are equal unless the row was edited."""

    interval: Interval
    name: str


def of_table(path: Path, rows: list[Clip]) -> list[Clip]:
    """Returns the rows of a table in a review folder, with edits checked and deletions idle."""
    as_written = reviews.record(path.parent)
    # A page states each check and each deletion itself.
    if as_written.get(path.name) == reviews.digest(path) or page_saves.is_as_saved(path):
        return rows
    rows_by_video = collections.defaultdict(list)
    for row in rows:
        rows_by_video[row.source.path].append(row)
    edited = []
    for video, stem in _stems_in_table(path, rows_by_video, as_written).items():
        if path.name == reviews.TABLE:
            guesses = _latest_guesses(path.parent, stem, as_written)
            edited += _compared(video, rows_by_video[video], guesses)
        else:
            edited += _compared_with_its_round(path, stem, video, rows_by_video[video])
    _log_deletions(path, edited, rows)
    return edited


def read_document(path: Path, videos: Path, settings: ReadingSettings) -> list[Clip]:
    """Returns the rows of a review's ELAN document, with edits checked and deletions idle.

    Under a span on its tier `checked`, the guesses are checked too, and the rest is idle.
    """
    annotations = [each for each in elan.read_document(path, videos) if each.text]
    marks = [each for each in annotations if each.track == reviews.CHECKED_TIER]
    watched = [Interval(each.start, each.end) for each in marks]
    if marks:
        columns = f"{settings.columns or ''},ignore={reviews.CHECKED_TIER}".lstrip(",")
        settings = settings.model_copy(update={"columns": columns})
    rows = label_files.read(path, videos, settings) if len(annotations) > len(marks) else []
    video = rows[0].source.path if rows else reviews.video_of(path)
    if video is None:
        return []

    guesses = _latest_guesses(path.parent, path.stem, reviews.record(path.parent))
    covers = painting.union(watched)
    marked = []
    for row in rows:
        interval = _segment(row).interval
        unwatched = sum(piece.length for piece in painting.uncovered(interval, covers))
        marked.append(dataclasses.replace(row, checked=2 * unwatched < interval.length))
    edited = _compared(video, marked, guesses)
    _log_deletions(path, edited, rows)
    return edited + _idle_rows(video, covers, edited)


def grown_guesses(folder: Path, stem: str, unchecked: Iterable[Clip]) -> list[Clip]:
    """Returns those of a video's unchecked rows that reach beyond any guess of their name.

    A page makes such a row when it moves a guess's edge along with that of its neighbour.
    """
    ever_guessed = set().union(*_guesses_of_all_rounds(folder, stem).values())
    grown = []
    for row in unchecked:
        segment = _segment(row)
        if segment not in ever_guessed and not any(_is_part(segment, g) for g in ever_guessed):
            grown.append(row)
    return grown


def is_hidden_sliver(piece: Interval, guess: Interval) -> bool:
    """Whether a page hides this piece of a guess, as the little that sticks out of a correction."""
    is_short = piece.length <= min(_LONGEST_HIDDEN_SLIVER, guess.length / 2) + painting.ROUNDING
    return is_short and piece != guess


def _is_part(segment: _Segment, guess: _Segment) -> bool:
    inner, outer = segment.interval, guess.interval
    return segment.name == guess.name and outer.start <= inner.start and inner.end <= outer.end


def _guesses_of_all_rounds(folder: Path, stem: str) -> dict[Path, set[_Segment]]:
    """Returns what each model has found in a video, by its subtitles, the oldest first."""
    rounds = list(itertools.takewhile(Path.is_file, reviews.earlier_rounds(folder, stem)))
    if _is_as_written(folder / f"{stem}.vtt", reviews.record(folder)):
        rounds.append(folder / f"{stem}.vtt")
    return {subtitles: _guesses(subtitles) for subtitles in rounds}


def _stems_in_table(
    table: Path, listed: Iterable[Path], as_written: dict[str, str]
) -> dict[Path, str]:
    """Maps a table's videos to the stems of their files, with any that no row is left of."""
    stem_of = reviews.stems(table.parent)
    stem_of_target = {video.resolve(): stem for video, stem in stem_of.items()}
    saved_stem, _, _ = table.name.rpartition(reviews.CORRECTED)
    stems = {
        video: stem_of_target.get(video.resolve(), saved_stem or video.stem) for video in listed
    }
    for video, stem in stem_of.items():
        if table.name == reviews.TABLE:
            was_listed = f"{stem}.vtt" in as_written
        else:
            was_listed = stem == saved_stem
        if was_listed and stem not in stems.values() and video.is_file():
            stems[video] = stem
    return stems


def _compared(video: Path, rows: list[Clip], guesses: set[_Segment] | None) -> list[Clip]:
    """Checks the rows that are none of the guesses, and adds idle ones where guesses are gone."""
    if guesses is None:
        return rows
    compared = []
    for row in rows:
        is_checked = row.checked or _segment(row) not in guesses
        compared.append(dataclasses.replace(row, checked=is_checked))
    return compared + _idle_rows(video, [guess.interval for guess in guesses], rows)


def _compared_with_its_round(table: Path, stem: str, video: Path, rows: list[Clip]) -> list[Clip]:
    """Does as `_compared` for a saved table, which may be older than the video's last timeline.

    If it cannot be told which guesses the table began as, its rows are taken as they are.
    """
    guesses_of = _guesses_of_all_rounds(table.parent, stem)
    segments = {_segment(row) for row in rows}
    checked_edges = {edge for row in rows if row.checked for edge in _segment(row).interval}
    unchecked = {_segment(row) for row in rows if not row.checked}

    fits = {}
    for number, (subtitles, guesses) in enumerate(guesses_of.items()):
        is_older = subtitles.stat().st_mtime <= table.stat().st_mtime
        untouched = {each for each in unchecked if _is_untouched(each, guesses, checked_edges)}
        if segments <= guesses or (is_older and 2 * len(untouched) >= len(unchecked)):
            fits[subtitles] = len(segments & guesses), is_older, number
    if not fits:
        log.warning(
            "%s cannot be matched to the model's guesses, so only the rows that are marked as "
            "checked count. If you changed others by hand, set their `checked` to 1.",
            table,
        )
        return rows
    guesses = guesses_of[max(fits, key=fits.__getitem__)]
    ever_guessed = set().union(*guesses_of.values())
    compared = []
    for row in rows:
        is_checked = row.checked or not _is_untouched(_segment(row), ever_guessed, checked_edges)
        compared.append(dataclasses.replace(row, checked=is_checked))
    covers = painting.union(segment.interval for segment in segments)
    deleted = []
    for guess in guesses:
        pieces = painting.uncovered(guess.interval, covers)
        deleted += [piece for piece in pieces if not is_hidden_sliver(piece, guess.interval)]
    return compared + _idle_rows(video, deleted, rows)


def _is_untouched(segment: _Segment, guesses: set[_Segment], checked_edges: set[float]) -> bool:
    """Whether a row is a guess, but for edges that a page moved along with a checked neighbour."""
    if segment in guesses:
        return True
    start, end = segment.interval
    for guess in guesses:
        if guess.name == segment.name and guess.interval.overlap(segment.interval) > 0:
            keeps_start = start == guess.interval.start or start in checked_edges
            keeps_end = end == guess.interval.end or end in checked_edges
            if keeps_start and keeps_end:
                return True
    return False


def _idle_rows(video: Path, intervals: Iterable[Interval], rows: list[Clip]) -> list[Clip]:
    """Returns a checked idle row for each piece of the intervals that no row covers."""
    covers = painting.union(_segment(row).interval for row in rows)
    idle = []
    for interval in sorted(intervals):
        for start, end in painting.uncovered(interval, covers):
            source = Source(video, start, end, time_zero="player")
            idle.append(Clip(f"{video}@{start}-{end}", IDLE, "", source, None, checked=True))
    return idle


def _latest_guesses(folder: Path, stem: str, as_written: dict[str, str]) -> set[_Segment] | None:
    """Returns what the model found in a video, or None if its subtitles no longer tell."""
    subtitles = folder / f"{stem}.vtt"
    if _is_as_written(subtitles, as_written):
        return _guesses(subtitles)
    log.warning(
        "%s is missing or has changed, so edits of that video's rows cannot be told from the "
        "model's guesses. Only the rows that are marked as checked count.",
        subtitles,
    )
    return None


def _is_as_written(subtitles: Path, as_written: dict[str, str]) -> bool:
    """Says whether the subtitles are there, and have not changed since they were written."""
    if not subtitles.is_file():
        return False
    return as_written.get(subtitles.name) in (None, reviews.digest(subtitles))


def _guesses(subtitles: Path) -> set[_Segment]:
    """Reads the model's segments from the subtitles, with which edited rows are compared."""
    guesses = set()
    for start, end, name in _CUE.findall(subtitles.read_text(encoding="utf-8")):
        interval = Interval(_seconds(start), _seconds(end))
        guesses.add(_Segment(interval, class_key(html.unescape(name))))
    return guesses


def _seconds(clock_time: str) -> float:
    hours, minutes, seconds = map(float, clock_time.split(":"))
    return round(3600 * hours + 60 * minutes + seconds, 3)


def _segment(row: Clip) -> _Segment:
    """Returns a row's times and name in the form in which they are compared with guesses."""
    start, end = row.source.span
    name = class_key(pair_name(row.verb, row.object))
    return _Segment(Interval(round(start, 3), round(end, 3)), name)


def _log_deletions(path: Path, edited: list[Clip], rows: list[Clip]) -> None:
    """Tells the user how much became idle because rows were deleted or shortened."""
    count = len(edited) - len(rows)
    if count:
        places = "1 place" if count == 1 else f"{count} places"
        log.info("%s: what was deleted or cut off counts as idle, in %s.", path.name, places)
    emptied = {row.source.path for row in edited} - {row.source.path for row in rows}
    if emptied:
        log.warning(
            "%s has no row left of these videos, so all that was found in them counts as idle:%s",
            path.name,
            bulleted(sorted(video.name for video in emptied), 5),
        )
