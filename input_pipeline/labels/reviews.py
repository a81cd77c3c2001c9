"""A folder that `rcore timeline --out` filled, as labels: which of its files hold corrections."""

import collections
import contextlib
import hashlib
import itertools
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from input_pipeline import files
from input_pipeline.errors import bulleted
from input_pipeline.labels import page_saves
from input_pipeline.labels.formats import elan

TABLE = "timeline.csv"
# What each file's digest was when it was written.
RECORD = ".timeline.json"
# How the name of a table ends that a timeline's page saved. A browser may number a second one.
CORRECTED = ".corrected"
# The tier of an ELAN document on which a person marks what they have checked.
CHECKED_TIER = "checked"

log = logging.getLogger(__name__)


def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def record(folder: Path) -> dict[str, str]:
    return files.read_json(folder / RECORD) if is_folder(folder) else {}


def is_folder(path: Path) -> bool:
    """Says whether `path` is a review folder, which `rcore timeline --out` has written into."""
    return (path / RECORD).is_file()


def is_review(path: Path) -> bool:
    """Whether it is such a folder, one of its label files, or a table that a page saved."""
    is_table = path.name == TABLE and is_folder(path.parent)
    return is_folder(path) or is_table or is_document(path) or CORRECTED in path.name


def is_document(path: Path) -> bool:
    """Whether it is an ELAN document that began as a model's guesses."""
    if path.suffix != ".eaf" or not is_folder(path.parent):
        return False
    return path.with_suffix(".vtt").is_file() or path.name in record(path.parent)


def label_files(path: Path) -> list[Path]:
    """Returns the files that stand for these labels, in the order in which they cover one another.

    Those of a review folder are the files with corrections, or its table if there are none.
    """
    if not is_folder(path):
        return [path]
    return corrected_files(path) or [path / TABLE]


def warn_of_corrections_left_out(used: list[Path]) -> None:
    """Warns if only some of a review folder's corrected files are among those that are `used`."""
    _note_several_saves(page_saves.without_replaced(used))
    given = {path.resolve() for path in used}
    for folder in sorted({path.parent for path in given if is_review(path)}):
        if not is_folder(folder):
            continue
        names = [path.name for path in corrected_files(folder) if path not in given]
        if names:
            log.warning(
                "The corrections in %s are not read. To use them, give the folder %s as labels.",
                ", ".join(names),
                folder,
            )


def stems(folder: Path) -> dict[Path, str]:
    """Maps each video of the folder, as `video_of` gives it, to the stem of its files there."""
    found = {}
    for document in sorted(folder.glob("*.eaf")):
        video = video_of(document)
        # A copy of a document, saved under another name, has no subtitles beside it.
        if video and (video not in found or document.with_suffix(".vtt").is_file()):
            found[video] = document.stem
    return found


def written_stems(folder: Path) -> list[str]:
    """Returns the stem of each video's files in the folder, without opening any of them."""
    return [name.removesuffix(".eaf") for name in record(folder) if name.endswith(".eaf")]


def video_of(document: Path) -> Path | None:
    """Returns the absolute path of the video that an ELAN document names, if it can be read."""
    with contextlib.suppress(ElementTree.ParseError):
        for medium in ElementTree.parse(document).iter("MEDIA_DESCRIPTOR"):
            if relative := medium.get("RELATIVE_MEDIA_URL"):
                return Path(os.path.normpath(document.parent.resolve() / relative))
    return None


def earlier_rounds(folder: Path, stem: str) -> Iterator[Path]:
    """Yields without end the names under which a video's subtitles are kept when they are replaced.

    They say what the model had guessed, which is needed to read a table that was saved back then.
    """
    for number in itertools.count(1):
        yield folder / f".{stem}.round{number}.vtt"


def _note_several_saves(used: list[Path]) -> None:
    """Says so if a video has several saved tables that do not replace one another."""
    saves = collections.defaultdict(list)
    for path in used:
        if CORRECTED in path.name:
            stem, _, _ = path.name.rpartition(CORRECTED)
            saves[path.parent, stem].append(path.name)
    lines = [", ".join(names) for names in saves.values() if len(names) > 1]
    if lines:
        log.info(
            "These tables add up, the later over the earlier. To take back a correction that only "
            "an earlier one holds, delete that table:%s",
            bulleted(lines, 5),
        )


def corrected_files(folder: Path) -> list[Path]:
    """Returns the files that a person edited or saved, the oldest first."""
    as_written = record(folder)
    candidates = elan.documents(folder)
    candidates += folder.glob(TABLE)
    corrected = [path for path in candidates if digest(path) != as_written.get(path.name)]
    # Names that begin with `._` are what macOS leaves beside a file on a foreign disk.
    saved = folder.glob(f"*{CORRECTED}*.csv")
    corrected += [path for path in saved if not path.name.startswith("._")]
    # Of two that are equally old, the one that a browser numbered is the later.
    corrected.sort(key=lambda path: (_date(path), len(path.name), path.name))
    return page_saves.without_replaced(corrected)


def _date(path: Path) -> float:
    """Returns when a page saved the file, which no copy changes, or else when it was modified."""
    stamp = page_saves.stamp(path)
    return stamp.seconds if stamp else path.stat().st_mtime
