"""Tells, without reading it, whether footage is the same as when it was cached."""

import dataclasses
import functools
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from input_pipeline.clips import Source


class Fingerprint(NamedTuple):
    """`key` stands for all that decides a source's frames, and `state` for its files alone."""

    key: str
    path: str
    state: str


def fingerprints_of(sources: Iterable[Source]) -> list[Fingerprint]:
    """One for each source. Paths that lead to the same file give the same fingerprint."""
    fields = [field.name for field in dataclasses.fields(Source) if field.name != "path"]

    # Hundreds of segments may share a folder of tens of thousands of frames.
    @functools.cache
    def on_disk(path: Path) -> tuple[str, str]:
        return os.path.realpath(path), state_of(path)

    def fingerprint(source: Source) -> Fingerprint:
        path, state = on_disk(source.path)
        part = {name: getattr(source, name) for name in fields}
        # A time of 2 and one of 2.0 are the same time.
        part |= {name: float(value) for name, value in part.items() if isinstance(value, int)}
        return Fingerprint(digest([path, state, repr(part)]), path, state)

    return [fingerprint(source) for source in sources]


def state_of(path: str | Path) -> str:
    """Changes with the size or time of a video, or of any file in a folder of frames."""
    if not os.path.isdir(path):
        return digest(_size_and_time(path))
    return digest([(file.name, _size_and_time(file)) for file in sorted(Path(path).glob("[!.]*"))])


def digest(content: Any) -> str:
    """32 hexadecimal digits that stand for this JSON value."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]


def _size_and_time(path: str | Path) -> tuple[int, int] | None:
    try:
        state = os.stat(path)
    except (OSError, ValueError):
        return None
    return state.st_size, state.st_mtime_ns
