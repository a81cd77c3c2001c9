"""The layout of the published splits, Sth-com and EK100-com: a folder of `*_pairs.json`.

Each split's file lists `{"id", "verb", "object"}`, where the id is a video's name.
"""

import json
from pathlib import Path
from typing import NamedTuple

from input_pipeline.clips import SPLITS, Clip, Source
from input_pipeline.errors import UserError
from input_pipeline.labels import contents
from input_pipeline.names import clean_name, folded
from input_pipeline.video.sources import VIDEO_SUFFIXES


class _Entry(NamedTuple):
    id: str
    verb: str
    object: str


def is_split_folder(path: Path) -> bool:
    """Whether this is a folder with the list of at least one of train, val and test."""
    return any((path / f"{split}_pairs.json").exists() for split in SPLITS)


def read_folder(folder: Path, videos: Path) -> list[Clip]:
    """Returns the clips of train, val and test, for each of those that has a list in the folder.

    An id that names no video file in `videos` is taken for a folder of frames there.
    """
    if not is_split_folder(folder):
        raise UserError(f"{folder} holds no train_pairs.json, val_pairs.json or test_pairs.json.")
    by_stem = _videos_by_stem(videos)
    by_folded_stem = _by_folded_name(by_stem)
    clips = []
    for split in SPLITS:
        file = folder / f"{split}_pairs.json"
        if not file.exists():
            continue
        for number, entry in enumerate(_read_entries(file), 1):
            path = by_stem.get(entry.id) or by_folded_stem.get(folded(entry.id))
            source = Source(path or videos / entry.id)
            place = f"{file.name}, entry {number}"
            clips.append(Clip(entry.id, entry.verb, entry.object, source, split, place=place))
    return clips


def _videos_by_stem(videos: Path) -> dict[str, Path]:
    """Maps the name of each video file in a folder, without its suffix, to the file."""
    paths = sorted(videos.iterdir())
    return {path.stem: path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES}


def _by_folded_name(paths: dict[str, Path]) -> dict[str, Path | None]:
    """Keys paths by their names without letter case or Unicode form, for ids that differ in those.

    Where several names have one key, its value is None, since the file would be a guess.
    """
    by_key: dict[str, Path | None] = {}
    for name, path in paths.items():
        key = folded(name)
        by_key[key] = None if key in by_key else path
    return by_key


def _read_entries(file: Path) -> list[_Entry]:
    """Reads one split's list, and checks each entry."""
    entries = contents.parse_json(file, contents.read_text(file))
    if not isinstance(entries, list):
        raise UserError(f'{file} must hold a list of {{"id", "verb", "object"}} entries.')
    return [_parse_entry(file, number, entry) for number, entry in enumerate(entries, 1)]


def _parse_entry(file: Path, number: int, entry: object) -> _Entry:
    """Returns the id and the names of a file's `number`th entry, or says what it lacks."""
    if isinstance(entry, dict):
        # EK100-com's test file numbers its rows in `id`, and names the clip in `vid`.
        id_ = entry.get("vid", entry.get("id"))
        verb = entry.get("verb")
        object_ = entry.get("object")
        has_names = all(isinstance(name, str) and name.strip() for name in (verb, object_))
        if has_names and isinstance(id_, str | int):
            return _Entry(str(id_), clean_name(entry["verb"]), clean_name(entry["object"]))
    raise UserError(
        f'{file}, entry {number}: expected an "id", and names in "verb" and "object", '
        f"but found {json.dumps(entry)[:200]}."
    )
