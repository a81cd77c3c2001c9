"""What a review folder says of each of its videos: the model's guesses, with the corrections.

The guesses are read from the videos' pages, and the corrections as training reads them. All times
are in seconds, on a player's clock.
"""

import collections
import dataclasses
import html
import json
import re
import urllib.parse
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from input_pipeline.clips import Clip
from input_pipeline.errors import UserError
from input_pipeline.labels import merging, page_saves, painting, reading, review_edits, reviews
from input_pipeline.labels.painting import Interval
from input_pipeline.names import class_key, is_action_verb, pair_name

_PAGE_DATA = re.compile(r'<script type="application/json" id="data">(.*?)</script>')
_PAGE_VIDEO = re.compile(r'<video id="video" src="(.*?)"')


class Span(NamedTuple):
    """An action that is a model's `guess` or that a person has `checked`, or else `idle` time."""

    start: float
    end: float
    kind: Literal["guess", "checked", "idle"]
    verb: str = ""
    object: str = ""

    @property
    def interval(self) -> Interval:
        return Interval(self.start, self.end)


@dataclasses.dataclass(frozen=True)
class Page:
    """What a video's page holds.

    Attributes:
        stem: Of the names of the video's files in the folder.
        video: The video's path from the folder.
        first_path: Its whole path when the page was written, by which a browser keeps its edits.
        seconds: Where it ends.
        guesses: The model's actions.
        has_objects: Whether those are pairs, and not plain classes.
    """

    stem: str
    video: str
    first_path: str
    seconds: float
    guesses: list[Span]
    has_objects: bool


class SavedWork(NamedTuple):
    """A table that a browser saved, which that browser's next one will replace.

    `corrections` are the table's, and `without` is the video's timeline if it had not been saved.
    """

    work_id: int
    corrections: list[Span]
    without: list[Span]


class ReviewedVideo(NamedTuple):
    """A video's page, its timeline with all corrections, and the saved tables among those."""

    page: Page
    spans: list[Span]
    saved_works: list[SavedWork]


@dataclasses.dataclass(frozen=True)
class ReviewContents:
    """A folder's videos, by name. `problems` are sentences on what could not be counted."""

    videos: list[ReviewedVideo]
    problems: list[str]

    @property
    def has_objects(self) -> bool:
        return any(video.page.has_objects for video in self.videos)


# The rows that each corrected file has of one video, the oldest file first.
_Sources = list[tuple[Path, list[Clip]]]


def read(folder: Path) -> ReviewContents:
    """Reads a review folder. A file that cannot be read is left out, and named as a problem."""
    pages, page_problems = _pages(folder)
    sources, file_problems = _corrections(folder, pages)
    videos = [_reviewed(folder, page, sources[page.stem]) for page in pages]
    return ReviewContents(_with_one_spelling(videos), page_problems + file_problems)


def _pages(folder: Path) -> tuple[list[Page], list[str]]:
    """Returns the pages of the folder's videos, and a problem for each that cannot be read."""
    pages = []
    problems = []
    for stem in reviews.written_stems(folder):
        page = _page(folder, stem)
        if page:
            pages.append(page)
        elif (folder / f"{stem}.vtt").exists():
            problems.append(f"{stem}.html is missing or damaged, so its video is not counted.")
    return sorted(pages, key=lambda page: page.video), problems


def _page(folder: Path, stem: str) -> Page | None:
    """Reads the data that `timeline_page` put into a page. None if they are not there."""
    try:
        text = (folder / f"{stem}.html").read_text(encoding="utf-8")
        (script,) = _PAGE_DATA.findall(text)
        (address,) = _PAGE_VIDEO.findall(text)
        data = json.loads(script)
    except (FileNotFoundError, ValueError):
        return None
    action_verbs = set(filter(is_action_verb, {found["verb"] for found in data["found"]}))
    guesses = []
    for found in data["found"]:
        if found["verb"] in action_verbs:
            guess = Span(found["start"], found["end"], "guess", found["verb"], found["object"])
            guesses.append(guess)
    return Page(
        stem=stem,
        video=urllib.parse.unquote(html.unescape(address)),
        first_path=data["path"],
        seconds=data["seconds"],
        guesses=guesses,
        has_objects="object" in data["columns"],
    )


def _corrections(folder: Path, pages: Sequence[Page]) -> tuple[dict[str, _Sources], list[str]]:
    """Returns each video's corrected rows by its stem, and a problem for any that are left out."""
    video_of = {page.stem: (folder / page.video).resolve() for page in pages}
    stem_of = {video: stem for stem, video in video_of.items()}
    has_objects = any(page.has_objects for page in pages)

    sources: dict[str, _Sources] = collections.defaultdict(list)
    problems = []
    for file in reviews.corrected_files(folder):
        try:
            rows = reading.read_corrected_file(file, has_objects)
        except (OSError, UserError) as error:
            problems.append(f"The corrections in {file.name} are not counted: {error}")
            continue
        rows_by_path = collections.defaultdict(list)
        for row in rows:
            rows_by_path[row.source.path].append(row)
        for path, own in rows_by_path.items():
            stem = stem_of.get(path.resolve()) or _stem_by_name(file, path, pages)
            if stem is None:
                problems.append(f"{file.name} has rows of {path}, which has no page here.")
            else:
                sources[stem].append((file, [_in_video(row, video_of[stem]) for row in own]))
    return sources, problems


def _stem_by_name(file: Path, video: Path, pages: Sequence[Page]) -> str | None:
    """Finds the page of a video that `file` places elsewhere, as on another machine, or nowhere.

    It is the one whose stem the file has, if its video has the same name.
    """
    own_stem, _, _ = file.stem.partition(reviews.CORRECTED)
    for page in pages:
        if page.stem == own_stem and Path(page.video).name == video.name:
            return page.stem
    return None


def _in_video(row: Clip, video: Path) -> Clip:
    return dataclasses.replace(row, source=dataclasses.replace(row.source, path=video))


def _reviewed(folder: Path, page: Page, sources: _Sources) -> ReviewedVideo:
    """Works out a video's timeline, both with all corrected files and without each saved table."""
    saved_works = []
    for file, rows in sources:
        stamp = page_saves.stamp(file)
        if stamp and not stamp.is_edited:
            others = [source for source in sources if source[0] != file]
            without = _corrected(folder, page, others)
            saved_works.append(SavedWork(stamp.work_id, _stated(rows, page), without))
    return ReviewedVideo(page, _corrected(folder, page, sources), saved_works)


def _corrected(folder: Path, page: Page, sources: _Sources) -> list[Span]:
    """Returns what a person said of a video, and what that leaves of the model's latest guesses."""
    if not sources:
        return page.guesses
    rows = merging.merged(sources)
    stated = _stated(rows, page)
    # A guess may have grown, as its edge moved along with that of a checked neighbour.
    unchecked = [row for row in rows if row.is_guess and is_action_verb(row.verb)]
    grown = [_span(row, page) for row in review_edits.grown_guesses(folder, page.stem, unchecked)]
    spans = stated + _left_of(grown, stated)
    return sorted(spans + _left_of(page.guesses, spans))


def _stated(rows: Iterable[Clip], page: Page) -> list[Span]:
    """Returns the rows that a person checked or wrote."""
    return [_span(row, page) for row in rows if not row.is_guess]


def _span(row: Clip, page: Page) -> Span:
    start, end = row.source.span
    end = max(start, min(end, page.seconds))
    if not is_action_verb(row.verb):
        return Span(start, end, "idle")
    return Span(start, end, "guess" if row.is_guess else "checked", row.verb, row.object)


def _left_of(guesses: Iterable[Span], covering: Iterable[Span]) -> list[Span]:
    """Returns the pieces of the guesses that show beside the `covering` spans, as in a page."""
    covers = painting.union(span.interval for span in covering)
    left = []
    for guess in guesses:
        for piece in painting.uncovered(guess.interval, covers):
            if not review_edits.is_hidden_sliver(piece, guess.interval):
                left.append(guess._replace(start=piece.start, end=piece.end))
    return left


def _with_one_spelling(videos: Sequence[ReviewedVideo]) -> list[ReviewedVideo]:
    """Gives names such as `Sit down` and `sit down` one spelling, the model's if it has one."""
    guessed = [(guess.verb, guess.object) for video in videos for guess in video.page.guesses]
    shown = [(span.verb, span.object) for video in videos for span in video.spans]
    first_spellings: dict[str, tuple[str, str]] = {}
    spelling_of = {}
    for name in dict.fromkeys(guessed + shown):
        spelling_of[name] = first_spellings.setdefault(class_key(pair_name(*name)), name)

    respelt = []
    for video in videos:
        spans = []
        for span in video.spans:
            verb, object_ = spelling_of[span.verb, span.object]
            spans.append(Span(span.start, span.end, span.kind, verb, object_))
        respelt.append(video._replace(spans=spans))
    return respelt
