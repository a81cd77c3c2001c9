"""Writes one file, or several together, so that a kill at any moment leaves the old or the new."""

import contextlib
import json
import os
import secrets
import shutil
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from filelock import AcquireReturnProxy, FileLock

from input_pipeline.errors import UserError

_SCRATCH = ".staged"
# The folder of new files of each `staged` block in progress, by its thread and its target.
_open_stages: dict[tuple[int, Path], Path] = {}


@contextlib.contextmanager
def atomic(path: Path, *, shared: bool = False) -> Iterator[Path]:
    """Yields a scratch path that takes the place of `path` if the block succeeds.

    With `shared`, other processes may be writing the same file, and the last to finish wins.
    """
    writer = f".{secrets.token_hex(8)}" if shared else ""
    scratch = path.with_name(f".{path.name}{writer}.partial")
    try:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        # A full disk's error does not say which file, or which disk.
        error.filename = error.filename or str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


@contextlib.contextmanager
def staged(folder: Path, obsolete: Iterable[str] = ()) -> Iterator[Path]:
    """Yields an empty folder, whose files all move into `folder` if the block succeeds.

    Otherwise the old files stay. After a kill between two moves, `recover` brings them back.
    A folder among the new files replaces the whole folder of its name.

    Args:
        folder: Made if need be. A block inside another for the same folder adds to the outer one.
        obsolete: Glob patterns of files in `folder` that go, even if no new file has their name.
    """
    key = threading.get_ident(), folder.resolve()
    if key in _open_stages:
        yield _open_stages[key]
        return
    new = folder / _SCRATCH / "new"
    old = folder / _SCRATCH / "old"
    with _alone_in(folder):
        new.mkdir()
        old.mkdir()
        _open_stages[key] = new
        try:
            yield new
        finally:
            del _open_stages[key]
        _move_in(folder, new, old, obsolete)


def _move_in(folder: Path, new: Path, old: Path, obsolete: Iterable[str]) -> None:
    """Moves the files of `new` into `folder`, and those that they replace into `old`.

    A journal lists the moves until all are done, so that they can be undone after a kill.
    """
    arriving = {path: folder / path.name for path in sorted(new.iterdir())}
    # A file never takes the place of a folder, which may be a user's.
    leaving = {target for path, target in arriving.items() if target.is_dir() == path.is_dir()}
    for pattern in obsolete:
        leaving.update(path for path in folder.glob(pattern) if path.is_file())
    # All old files leave before a new one arrives, so that no program ever sees a mixture.
    moves = [(path, old / str(i)) for i, path in enumerate(sorted(leaving)) if path.exists()]
    moves += arriving.items()

    journal = []
    for source, target in moves:
        journal.append([str(source.relative_to(folder)), str(target.relative_to(folder))])
    write_json(_journal(folder), journal)
    for source, target in moves:
        source.replace(target)
    _journal(folder).unlink()


def recover(folder: Path) -> None:
    """Before reading what `staged` wrote: waits for moves in progress, or undoes killed ones."""
    if os.path.exists(_journal(folder)):
        with _alone_in(folder):
            pass


@contextlib.contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Keeps other writers out, and undoes unfinished work both before the block and after it."""
    scratch = folder / _SCRATCH
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    if scratch.is_symlink():
        scratch.unlink()
    with _acquired_lock(scratch):
        _undo(folder)
        try:
            yield
        finally:
            _undo(folder)
            shutil.rmtree(scratch, ignore_errors=True)
            with contextlib.suppress(OSError):
                for path in made:
                    path.rmdir()


def _acquired_lock(scratch: Path) -> AcquireReturnProxy:
    """Waits for the lock in `scratch`. Whoever holds it removes that folder when they are done."""
    while True:
        scratch.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            return FileLock(scratch / "lock").acquire()


def _undo(folder: Path) -> None:
    """Reverses the moves that an unfinished journal lists, and deletes the staged files."""
    journal = _journal(folder)
    home = folder.resolve()
    if journal.exists():
        for source, target in reversed(read_json(journal)):
            source, target = folder / source, folder / target
            # A model's folder may come from a stranger.
            if not all(p.parent.resolve().is_relative_to(home) for p in (source, target)):
                raise UserError(f"{journal} names files outside {folder}. Remove it.")
            if not os.path.lexists(source):
                target.replace(source)
        journal.unlink()
    for name in "new", "old":
        shutil.rmtree(folder / _SCRATCH / name, ignore_errors=True)


def _journal(folder: Path) -> Path:
    return folder / _SCRATCH / "moves.json"


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8 atomically, with the line endings as they are."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: object) -> None:
    """Writes indented JSON atomically. NaN is refused, since it is not JSON."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    """Reads a JSON file that we wrote. If it is missing or damaged, the error says so."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        raise UserError(f"{path} is missing.") from None
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}") from None


def read_json_lines(path: Path) -> list[Any]:
    """Returns the value on each line, or an empty list if there is no such file."""
    if not path.exists():
        return []
    return [json.loads(line) for line in path.read_bytes().splitlines()]
