"""Labels as the plainest table that is read: a path, seconds and names for each clip."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from input_pipeline.clips import Clip, Source
from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import actions, tables
from input_pipeline.names import folded, is_action_verb
from input_pipeline.video import decoding, measures, timing

# A header's length includes the sound, so an end this near it is held against the frames.
_NEAR_THE_END_SECONDS = 1
_OPTIONAL_COLUMNS = (
    "first_frame",
    "last_frame",
    "time_zero",
    "id",
    "target",
    "tool",
    "object_description",
)

log = logging.getLogger(__name__)


def in_seconds(clips: Sequence[Clip]) -> list[Clip]:
    """Returns the clips with each segment in seconds, and cut to its video's end.

    A segment that lies outside its video is an error. One whose video is missing, or has no times,
    stays as it is.
    """
    missing = [str(clip.source.path) for clip in clips if not os.path.exists(clip.source.path)]
    if missing:
        log.warning(
            "These videos are not there. If they are in another folder, give it as --videos:%s",
            bulleted(dict.fromkeys(missing), 5),
        )
    measured = []
    problems = []
    for clip in clips:
        try:
            measured.append(dataclasses.replace(clip, source=_measured(clip.source)))
        except UserError as error:
            problems.append(f"{clip.place}: {error}")
    if problems:
        raise UserError(
            "These segments do not fit their videos. Correct them, or add --no_check to write them "
            f"as they are:{bulleted(problems)}"
        )
    return measured


def as_rows(clips: Sequence[Clip], folder: Path) -> list[list[str]]:
    """Returns a header and a row for each clip, which read back alike if saved in `folder`."""
    columns = ["path", "start", "end", "label", "split", "recording"]
    # Plain classes that a `label` column would split are written as verbs with no objects.
    names = [clip.verb for clip in clips if is_action_verb(clip.verb)]
    if any(clip.object for clip in clips) or actions.are_pairs(names):
        columns[3:4] = ["verb", "object"]
    records = [_record(clip, folder.resolve()) for clip in clips]
    columns += [name for name in _OPTIONAL_COLUMNS if any(record[name] for record in records)]
    # By these columns a timeline's table is known, whose rows may be guesses, or idle time.
    if any(clip.checked is not None for clip in clips):
        columns += ["probability", "seen", "checked"]
    rows = [columns]
    for record in records:
        rows.append([tables.as_text_cell(record.get(name) or "") for name in columns])
    return rows


def _measured(source: Source) -> Source:
    """Returns a segment with both of its ends in seconds, within its video."""
    path = source.path
    is_whole = source.frames is None and source.start is None and source.end is None
    header = None if is_whole else measures.header(path)
    clock = timing.clock(path) if header else None
    if header is None or clock is None:
        return source
    if source.frames:
        edges = measures.frame_edges(path)
        present = range(len(edges) - 1)[source.frames.start : source.frames.stop]
        decoding.check_frames(path, source.frames, len(present))
        start, end = float(edges[present.start]), float(edges[present.stop])
        return Source(path, start, end, time_zero="first_frame" if clock.delay else None)

    start, end = source.span
    if end < header.seconds - _NEAR_THE_END_SECONDS:
        return dataclasses.replace(source, start=start)
    length = measures.length(path)
    if source.time_zero == "player":
        length += clock.delay
    decoding.refuse_overrun(path, start, end, length)
    return dataclasses.replace(source, start=start, end=min(end, length))


def _record(clip: Clip, folder: Path) -> dict[str, str | None]:
    """Returns the text of each column that a clip may fill."""
    source = clip.source
    return {
        "path": _path_from(folder, source.path),
        "start": _as_number(source.start),
        "end": _as_number(source.end),
        "label": clip.verb,
        "verb": clip.verb,
        "object": clip.object,
        "split": clip.split,
        "recording": clip.recording,
        "first_frame": str(source.frames[0]) if source.frames else None,
        "last_frame": str(source.frames[-1]) if source.frames else None,
        "time_zero": source.time_zero,
        "id": None if _is_named_by_its_path(clip) else clip.id,
        "target": clip.target,
        "tool": clip.tool,
        "object_description": clip.object_description,
        "checked": "0" if clip.is_guess else "1",
    }


def _path_from(folder: Path, video: Path) -> str:
    """Returns the path from the table's folder if the video is under it, or else all of it."""
    video = Path(os.path.abspath(video))
    if not video.is_relative_to(folder):
        return str(video)
    relative = video.relative_to(folder).as_posix()
    needs_a_folder = relative.startswith("~") or tables.as_text_cell(relative) != relative
    return f"./{relative}" if needs_a_folder else relative


def _as_number(seconds: float | None) -> str | None:
    """Writes seconds to the nanosecond, which hides the noise of floats, and with no exponent."""
    return None if seconds is None else f"{seconds:.9f}".rstrip("0").rstrip(".")


def _is_named_by_its_path(clip: Clip) -> bool:
    """Whether the clip has the id that a row gets by default, such as `a.mp4@1.5-3.0`."""
    spellings = (clip.id, clip.id.rpartition("@")[0])
    return any(folded(Path(each).name) == folded(clip.source.path.name) for each in spellings)
