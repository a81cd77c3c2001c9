"""A review folder's index page, and its table of counts and durations by recording and action."""

import collections
import itertools
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from input_pipeline import files
from input_pipeline.labels import reviews, tables
from input_pipeline.names import folded
from rcore_jax.report import pages, review_contents
from rcore_jax.report.review_contents import ReviewContents, ReviewedVideo, Span

INDEX = "index"
_TABLE = "summary"
# The table has no column of paths or of times, so that it cannot be read as labels.
_FIGURES = (
    "count",
    "seconds",
    "mean_seconds",
    "checked_count",
    "checked_seconds",
    "guessed_count",
    "guessed_seconds",
    "recording_seconds",
)


class Summary(NamedTuple):
    """The index page and the table that `write` wrote, and what they sum up."""

    page: Path
    table: Path
    contents: ReviewContents


def write(folder: Path) -> Summary:
    """Writes the index page and the table of a review folder, from all that it holds by now."""
    # The folder is read within the block, which keeps other commands out.
    with files.staged(folder) as stage:
        contents = review_contents.read(folder)
        digests = reviews.record(folder)
        index = index_name(folder)
        table = _own_or_free_name(folder, _TABLE, ".csv")
        tables.write_results(stage / table, _rows(contents))
        files.write_text(stage / index, _index_page(folder, contents, table))
        for name in index, table:
            digests[name] = reviews.digest(stage / name)
        files.write_json(stage / reviews.RECORD, digests)
    return Summary(folder / index, folder / table, contents)


def index_name(folder: Path) -> str:
    """Returns the name of the folder's index page, which is `index.html` unless that is taken."""
    return _own_or_free_name(folder, INDEX, ".html")


def _own_or_free_name(folder: Path, stem: str, suffix: str) -> str:
    """Returns the first of `stem`, `stem-2` and so on under which a summary replaces nothing else.

    A name is passed over if it is that of a video's page, or of a file that someone else wrote or
    edited.
    """
    as_written = reviews.record(folder)
    taken = {folded(f"{each}.html") for each in reviews.written_stems(folder)}
    numbered = (f"{stem}-{number}{suffix}" for number in itertools.count(2))
    for name in itertools.chain([stem + suffix], numbered):
        path = folder / name
        is_foreign = path.exists() and reviews.digest(path) != as_written.get(name)
        if name not in taken and not is_foreign:
            break
    return name


def _rows(contents: ReviewContents) -> Iterator[Sequence[object]]:
    """Yields the header, and a row for each recording and each action that any recording has."""
    yield _columns(contents)
    by_video = [_actions_by_name(video.spans) for video in contents.videos]
    names = sorted({name for actions in by_video for name in actions})
    for video, actions in zip(contents.videos, by_video, strict=True):
        for verb, object_ in names or [("", "")]:
            label = [verb, object_] if contents.has_objects else [verb]
            figures = _figures(actions.get((verb, object_), []), video.page.seconds)
            yield [video.page.video, *label, *figures]


def _columns(contents: ReviewContents) -> list[str]:
    label = ["verb", "object"] if contents.has_objects else ["class"]
    return ["recording", *label, *_FIGURES]


def _actions_by_name(spans: Sequence[Span]) -> dict[tuple[str, str], list[Span]]:
    by_name = collections.defaultdict(list)
    for span in spans:
        if span.kind != "idle":
            by_name[span.verb, span.object].append(span)
    return by_name


def _figures(actions: Sequence[Span], recording_seconds: float) -> list[object]:
    """Returns the cells under `_FIGURES`, for one recording's actions of one name."""
    checked = [action for action in actions if action.kind == "checked"]
    guessed = [action for action in actions if action.kind == "guess"]
    mean = round(_seconds(actions) / len(actions), 3) if actions else None
    return [
        len(actions),
        _seconds(actions),
        mean,
        len(checked),
        _seconds(checked),
        len(guessed),
        _seconds(guessed),
        recording_seconds,
    ]


def _seconds(actions: Sequence[Span]) -> float:
    return round(sum(action.interval.length for action in actions), 3)


def _index_page(folder: Path, contents: ReviewContents, table: str) -> str:
    """Returns the index's HTML. Its script counts again, with the edits that a browser keeps."""
    data = {
        "columns": _columns(contents),
        "videos": [_video_data(video) for video in contents.videos],
    }
    return pages.render(
        "review_index.html",
        name=folder.resolve().name,
        problems=contents.problems,
        table=table,
        data=data,
    )


def _video_data(video: ReviewedVideo) -> dict[str, Any]:
    """Returns one video's JSON for the index's script. A span is a list of its fields there."""
    return {
        "path": video.page.video,
        "firstPath": video.page.first_path,
        "address": urllib.parse.quote(f"{video.page.stem}.html"),
        "seconds": video.page.seconds,
        "spans": video.spans,
        "savedWorks": [work._asdict() for work in video.saved_works],
    }
