"""Finds the same video under two names, on both sides of a split, where it is a leak."""

import collections
import functools
import hashlib
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

from input_pipeline.clips import Clip


def copies_across_splits(clips: Sequence[Clip]) -> list[list[Clip]]:
    """Returns groups of clips, in several splits, that are the same span of identical files.

    Files are compared by ever more costly fingerprints, so that few of them are read whole.
    """
    if not _spans_splits_and_files(clips):
        return []
    groups = [list(clips)]
    for fingerprint in (_size, _hash_of_beginning, _hash_of_whole):
        narrowed = []
        for group in groups:
            narrowed += _groups_that_match(group, functools.cache(fingerprint))
        groups = narrowed
    return groups


def _groups_that_match(
    clips: list[Clip], fingerprint: Callable[[Path], Hashable]
) -> list[list[Clip]]:
    """Groups clips by their file's fingerprint and their span. Returns the groups that may leak.

    Files that are empty or cannot be read are left out.
    """
    groups = collections.defaultdict(list)
    for clip in clips:
        try:
            value = fingerprint(clip.source.path)
        except (OSError, ValueError):
            continue
        if value:
            groups[value, clip.source.span].append(clip)
    return [group for group in groups.values() if _spans_splits_and_files(group)]


def _spans_splits_and_files(clips: Sequence[Clip]) -> bool:
    """Whether the clips are in several splits and several files, as leaking copies must be."""
    splits = {clip.split for clip in clips}
    paths = {clip.source.path for clip in clips}
    return len(splits) > 1 and len(paths) > 1


def _size(path: Path) -> int:
    return path.stat().st_size


def _hash_of_beginning(path: Path) -> int:
    with path.open("rb") as file:
        return hash(file.read(2**14))


def _hash_of_whole(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
