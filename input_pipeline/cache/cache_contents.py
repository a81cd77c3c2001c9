"""What the cache holds, and its pruning. A file counts only by a name and place that we give it.

`data.cache` may be a folder with other things in it, so no folder is ever removed with its content.
"""

import contextlib
import dataclasses
import functools
import os
import re
import stat
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from input_pipeline import cache, files
from input_pipeline.cache import fingerprints
from input_pipeline.errors import UserError

RECORDS = "records"
DATASET_INFO = "dataset_info.json"
DATASET_NAME = "rcore_clips"
CLIP_LIST = "clips.json"
PROGRAMS = "programs"
TOWERS = "towers"
# A tower's weights, under what their names begin with and their hash.
TOWER_FILE = r"tower-([\w.]+)-[0-9a-f]{32}\.safetensors"

_STORE = rf"{cache.KIND.pattern}-[0-9a-f]{{16}}"
_ENTRY = r"[0-9a-f]{32}\.safetensors"
_SHARD = rf"{DATASET_NAME}-\w+\.array_record-\d+-of-\d+"
_BESIDE_SHARDS = r"clips\.json|dataset_info\.json|features\.json|unreadable-\d+-of-\d+\.json"
_PROGRAM = r".+-[0-9a-f]{64}-(cache|atime)"
_TOWER_HASHES = r"[0-9a-f]{32}\.json"
# Until then, a scratch file may belong to a process that is still writing it.
_ABANDONED_AFTER_SECONDS = 3600


@dataclasses.dataclass(frozen=True)
class Item:
    """Files that are kept or removed together: a clip's entry, a prepared folder, or a program.

    `runs` is given for a tower's file: how many runs share it, by hard links.
    """

    paths: Sequence[Path]
    clips: int
    size: int
    last_used: float
    is_entry: bool = False
    is_scratch: bool = False
    runs: int | None = None


@dataclasses.dataclass(frozen=True)
class Section:
    """One folder of the cache. Its `fittings`, such as locks, go when its last item does."""

    kind: str
    folder: Path
    settings: Mapping[str, Any]
    items: Sequence[Item]
    fittings: Sequence[Path] = ()


def sections(root: Path) -> list[Section]:
    """All that the cache in this folder holds, apart from what a newer format wrote."""
    found = [_store(folder) for folder in _folders(root / cache.STORES, _STORE)]
    found += [_records(folder) for folder in _folders(root / RECORDS, "[0-9a-f]{20}")]
    found += _towers(root / TOWERS)
    programs = _items(root / PROGRAMS, _PROGRAM, read_counts=True)
    found.append(Section(PROGRAMS, root / PROGRAMS, {}, programs))
    return [section for section in found if section and (section.items or section.fittings)]


def prune(
    root: Path,
    *,
    everything: bool = False,
    older_than_days: float | None = None,
    gone: bool = False,
    dry_run: bool = False,
) -> list[Section]:
    """Removes the items that meet any of the conditions, and gives them by section.

    A tower that runs share goes only with `everything`. They keep it, so its size is given as 0.

    Args:
        root: The cache's folder.
        everything: Every item.
        older_than_days: The items that have not been used for so long.
        gone: The entries whose footage is missing or has changed, or that are damaged, and the
            towers that no run has any more.
        dry_run: Nothing is removed.
    """
    now = time.time()
    state_of = functools.cache(fingerprints.state_of)

    def is_chosen(item: Item) -> bool:
        idle = now - item.last_used
        if item.is_scratch:
            return everything or idle > _ABANDONED_AFTER_SECONDS
        if item.runs:
            return everything
        if gone and item.runs == 0:
            return True
        is_old = older_than_days is not None and idle > older_than_days * 86400
        return everything or is_old or (gone and item.is_entry and _is_stale(item, state_of))

    removed = []
    for section in sections(root):
        chosen = [item for item in section.items if is_chosen(item)]
        if not dry_run:
            paths = [path for item in chosen for path in item.paths]
            is_emptied = everything or 0 < len(chosen) == len(section.items)
            if is_emptied:
                paths += section.fittings
            _remove(paths)
        if chosen:
            freed = [dataclasses.replace(item, size=0) if item.runs else item for item in chosen]
            removed.append(dataclasses.replace(section, items=freed))
    return removed


def _store(folder: Path) -> Section | None:
    """Lists a folder of per-clip entries, or returns None if a newer release wrote it."""
    manifest = _json_object(folder / cache.MANIFEST)
    if manifest.get("format_version", cache.FORMAT_VERSION) != cache.FORMAT_VERSION:
        return None
    items = []
    for bucket in _folders(folder, "[0-9a-f]{2}"):
        items += [dataclasses.replace(i, clips=1, is_entry=True) for i in _items(bucket, _ENTRY)]
        items += [dataclasses.replace(i, is_scratch=True) for i in _items(bucket, _scratch(_ENTRY))]
    name = re.escape(cache.MANIFEST)
    fittings = _items(folder, rf"{name}|{_scratch(name)}|\.[0-9a-f]{{32}}\.lock")
    settings = manifest.get("settings", {}) | {"reader_version": manifest.get("reader_version")}
    kind = folder.name.partition("-")[0]
    return Section(kind, folder, settings, items, [item.paths[0] for item in fittings])


def _records(folder: Path) -> Section | None:
    """Lists a prepared folder as one item, or returns None if the folder is not one of ours."""
    info = _json_object(folder / DATASET_INFO)
    # Records that were cut short have no description yet, and are known by their shards.
    if info.get("name") != DATASET_NAME and not _items(folder, f"{_SHARD}|{_scratch(_SHARD)}"):
        return None
    own = f"{_SHARD}|{_BESIDE_SHARDS}"
    parts = _items(folder, rf"{own}|{_scratch(own)}|\.lock")
    if not parts:
        return None
    splits = info.get("splits", [])
    clips = sum(int(length) for split in splits for length in split["shardLengths"])
    settings = {"split": ",".join(split["name"] for split in splits)} if splits else {}
    whole = Item(
        sorted((part.paths[0] for part in parts), key=lambda path: path.name != DATASET_INFO),
        clips,
        sum(part.size for part in parts),
        max(part.last_used for part in parts),
    )
    return Section(RECORDS, folder, settings, [whole])


def _towers(folder: Path) -> list[Section]:
    """Lists each tower's file as a section, and in one more the towers' remembered hashes."""
    found = []
    for entry in sorted(_matching(folder, TOWER_FILE), key=lambda entry: entry.name):
        with contextlib.suppress(FileNotFoundError):
            state = entry.stat(follow_symlinks=False)
            if stat.S_ISREG(state.st_mode):
                runs = state.st_nlink - 1
                # The time of change is when a run last took the file, or was deleted.
                item = Item([Path(entry)], 0, state.st_size, state.st_ctime, runs=runs)
                settings = {"weights": re.sub(TOWER_FILE, r"\1", entry.name), "runs": runs}
                found.append(Section(TOWERS, folder, settings, [item]))
    hashes = _items(folder, _TOWER_HASHES)
    for item in _items(folder, _scratch(_TOWER_HASHES)):
        hashes.append(dataclasses.replace(item, is_scratch=True))
    found.append(Section("hashes", folder, {}, hashes))
    return found


def _scratch(pattern: str) -> str:
    """The names under which `files.atomic` writes these files."""
    return rf"\.({pattern})(\.[0-9a-f]{{16}})?\.partial"


def _items(folder: Path, pattern: str, read_counts: bool = False) -> list[Item]:
    """An item for each file. With `read_counts`, the system's time of access counts as a use."""
    items = []
    for entry in _matching(folder, pattern):
        with contextlib.suppress(FileNotFoundError):
            if entry.is_file(follow_symlinks=False):
                state = entry.stat()
                used = max(state.st_mtime, state.st_atime if read_counts else 0)
                items.append(Item([Path(entry)], 0, state.st_size, used))
    return items


def _folders(parent: Path, pattern: str) -> list[Path]:
    entries = _matching(parent, pattern)
    return sorted(Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False))


def _matching(folder: Path, pattern: str) -> Iterator[os.DirEntry[str]]:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        yield from (entry for entry in entries if re.fullmatch(pattern, entry.name))


def _json_object(path: Path) -> dict[str, Any]:
    try:
        content = files.read_json(path)
    except UserError:
        return {}
    return content if isinstance(content, dict) else {}


def _is_stale(entry: Item, state_of: Callable[[str], str]) -> bool:
    try:
        footage = cache.footage_of(entry.paths[0])
    except FileNotFoundError:
        return False
    return footage is None or state_of(footage[0]) != footage[1]


def _remove(paths: Sequence[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
    for folder in sorted({path.parent for path in paths}, reverse=True):
        # This fails, as it should, for a folder that still holds anything.
        with contextlib.suppress(OSError):
            folder.rmdir()
