"""Finds the same footage under two names, which is a leak if a split or a fold parts the two.

Copies are files, or folders of frames, with the same bytes. One that was encoded again is missed.
"""

import collections
import dataclasses
import functools
import hashlib
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path

from input_pipeline.clips import Clip

_FIRST_BYTES = 2**14


def under_one_name(clips: Sequence[Clip]) -> list[Clip]:
    """Returns the clips with the path of the first copy in place of that of any other."""
    originals = _originals(dict.fromkeys(clip.source.path for clip in clips))
    renamed = []
    for clip in clips:
        if clip.source.path in originals:
            source = dataclasses.replace(clip.source, path=originals[clip.source.path])
            clip = dataclasses.replace(clip, source=source)
        renamed.append(clip)
    return renamed


def copies_across_splits(clips: Sequence[Clip]) -> list[list[Clip]]:
    """Returns groups of clips, in several splits, that are the same span of identical files."""
    if not _spans_splits_and_files(clips):
        return []
    groups = collections.defaultdict(list)
    for clip, renamed in zip(clips, under_one_name(clips), strict=True):
        groups[renamed.source.path, clip.source.span].append(clip)
    return [group for group in groups.values() if _spans_splits_and_files(group)]


def _spans_splits_and_files(clips: Sequence[Clip]) -> bool:
    """Whether the clips are in several splits and several files, as leaking copies must be."""
    splits = {clip.split for clip in clips}
    paths = {clip.source.path for clip in clips}
    return len(splits) > 1 and len(paths) > 1


def _originals(paths: Iterable[Path]) -> dict[Path, Path]:
    """Maps each path that is a copy of an earlier one to that one.

    They are compared by ever more costly fingerprints, so that few of them are read whole.
    """
    groups = [list(paths)]
    for fingerprint in _size, _hash_of_beginning, _hash_of_whole:
        narrowed = []
        for group in groups:
            narrowed += _groups_that_match(group, fingerprint)
        groups = narrowed
    return {copy: original for original, *copies in groups for copy in copies}


def _groups_that_match(
    paths: list[Path], fingerprint: Callable[[Path], Hashable]
) -> list[list[Path]]:
    """Returns the groups of two or more with one fingerprint. Empty or absent files are in none."""
    groups = collections.defaultdict(list)
    for path in paths:
        try:
            state = path.stat()
            value = _remembered(fingerprint, path, state.st_size, state.st_mtime_ns)
        except (OSError, ValueError):
            continue
        if value:
            groups[value].append(path)
    return [group for group in groups.values() if len(group) > 1]


@functools.lru_cache(maxsize=2**18)
def _remembered(
    fingerprint: Callable[[Path], Hashable], path: Path, _size: int, _modified: int
) -> Hashable:
    """Every fold asks about the same files, which are read again only if they have changed."""
    return fingerprint(path)


def _files(path: Path) -> list[Path]:
    """Returns a folder's visible files in order, or a file itself."""
    if not path.is_dir():
        return [path]
    return [path / name for name in sorted(os.listdir(path)) if not name.startswith(".")]


def _size(path: Path) -> tuple[int, int] | None:
    """Returns the number of files, and the size of the first."""
    files = _files(path)
    size = files[0].stat().st_size if files else 0
    return (len(files), size) if size else None


def _hash_of_beginning(path: Path) -> bytes:
    """Hashes the first bytes, which tells most files of one size apart without reading them."""
    with _files(path)[0].open("rb") as file:
        return hashlib.sha256(file.read(_FIRST_BYTES)).digest()


def _hash_of_whole(path: Path) -> bytes:
    """Hashes all of a video, or of a folder of frames, to confirm that two are copies."""
    whole = hashlib.sha256()
    for each in _files(path):
        with each.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.digest()
