"""Arrays that are computed once for each clip, such as its frames or a frozen tower's features.

An entry is one safetensors file, keyed by the footage and never by labels, ids or splits:

    data.cache/per-clip/KIND-SETTINGS/store.json
    data.cache/per-clip/KIND-SETTINGS/KE/KEY.safetensors

It appears whole, by a rename, so readers take no lock and a kill loses only the clips in hand.
"""

import concurrent.futures
import contextlib
import dataclasses
import errno
import functools
import itertools
import json
import logging
import os
import re
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar, overload

import filelock
import numpy as np
import safetensors.numpy
from tqdm import tqdm

from input_pipeline import files, video
from input_pipeline.cache.fingerprints import Fingerprint, digest, fingerprints_of
from input_pipeline.clips import Source
from input_pipeline.errors import UserError, bulleted
from input_pipeline.settings import DataSettings

FORMAT_VERSION = 1
STORES = "per-clip"
MANIFEST = "store.json"
KIND = re.compile(r"\w+")
# An entry's time of modification is that of its last use, to within this.
_USE_PRECISION_SECONDS = 3600
_SECONDS_BETWEEN_LOG_LINES = 30

Arrays = dict[str, np.ndarray]
T = TypeVar("T")

log = logging.getLogger(__name__)


def cached_arrays(
    settings: DataSettings,
    stores: Mapping[str, "Store"],
    sources: Sequence[Source],
    load: Callable[[Source], Any],
    compute: Callable[[list[Any], tuple[str, ...]], Sequence[Mapping[str, Arrays]]],
    batch_size: int = 1,
) -> list["CachedArrays"]:
    """Each source's arrays in several stores. What they lack is computed in one pass over a clip.

    Args:
        settings: Gives `skip_unreadable`.
        stores: By names of the caller's choice.
        sources: The clips' footage. What is listed twice is computed once.
        load: Decodes a source, in other threads and a few clips ahead of `compute`.
        compute: From a list of what `load` returned, and the names of the stores that lack those
            clips, to each clip's arrays for each store. It runs in the calling thread, and never
            when every clip is cached.
        batch_size: The most clips that `compute` is given at once.

    Returns:
        For each store, the arrays in the order of `sources`, without the clips that were skipped.

    Raises:
        UserError: Names every clip for which `load` raised it, unless these are to be skipped.
            Any other error, and any error of `compute`, stops the work at once.
    """

    def make(own: str, batch: list[tuple[Source, Any]]) -> list[Arrays]:
        """Returns a batch's arrays for the store `own`, and writes those that others lack."""
        batch_sources = [source for source, _ in batch]
        others = [name for name in stores if name != own and stores[name].missing(batch_sources)]
        made = compute([loaded for _, loaded in batch], (own, *others))
        for source, arrays in zip(batch_sources, made, strict=True):
            for name in others:
                stores[name].put(source, arrays[name])
        return [arrays[own] for arrays in made]

    reasons: dict[Source, str] = {}
    for name, store in stores.items():
        wanted = [source for source in sources if source not in reasons]
        filled = store.fill(
            wanted,
            load=lambda source: (source, load(source)),
            compute=functools.partial(make, name),
            batch_size=batch_size,
        )
        reasons |= {wanted[index]: reason for index, reason in filled.unreadable.items()}

    unreadable = {i: reasons[source] for i, source in enumerate(sources) if source in reasons}
    report_unreadable(list(unreadable.values()), len(sources), settings)
    readable = [source for source in sources if source not in reasons]
    if sources and not readable:
        raise UserError(f"None of the {len(sources)} clips can be read.")
    keys = [fingerprint.key for fingerprint in fingerprints_of(readable)]
    return [CachedArrays(store.folder, keys, unreadable) for store in stores.values()]


def report_unreadable(reasons: Sequence[str], clips: int, settings: DataSettings) -> None:
    """Raises `UserError`, or with `skip_unreadable` warns, if any of `clips` clips has a reason."""
    if not reasons:
        return
    count = f"{len(reasons)} of {clips} clips"
    if not settings.skip_unreadable:
        raise UserError(
            f"{count} cannot be read:{bulleted(reasons, limit=None)}\nRepair them, or go on "
            "without them with --config.data.skip_unreadable=True."
        )
    log.warning("Going on without %s:%s", count, bulleted(reasons))


def root(settings: DataSettings) -> Path:
    """The folder that `data.cache` names."""
    return Path(settings.cache).expanduser().resolve()


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Adds the remedy to an error of writing in this folder of the cache."""
    try:
        yield
    except OSError as error:
        if isinstance(error, PermissionError) or error.errno == errno.EROFS:
            raise UserError(
                f"The cache lacks what this command needs, and {folder} is read-only "
                f"({error.strerror}). Make it writable, or choose another --config.data.cache."
            ) from None
        raise OSError(
            f"Cannot write in {folder}: {error.strerror}. Free some space, as with `rcore cache "
            "prune`, or move data.cache."
        ) from None


@dataclasses.dataclass(frozen=True)
class CachedArrays(Sequence[Arrays]):
    """Entries that are read when they are indexed, in any thread or process.

    `unreadable` has the reason for each source that was left out, by its index among the sources.
    """

    folder: Path
    keys: Sequence[str] = dataclasses.field(repr=False)
    unreadable: Mapping[int, str]

    def __len__(self) -> int:
        return len(self.keys)

    @overload
    def __getitem__(self, index: int) -> Arrays: ...
    @overload
    def __getitem__(self, index: slice) -> list[Arrays]: ...
    def __getitem__(self, index: int | slice) -> Arrays | list[Arrays]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        path = _entry(self.folder, self.keys[index])
        try:
            with open(path, "rb") as file:
                return safetensors.numpy.load(file.read())
        except (FileNotFoundError, safetensors.SafetensorError):
            raise UserError(
                f"{path} was removed or damaged while in use. Run the command again, and it is "
                "made anew."
            ) from None


@dataclasses.dataclass(frozen=True)
class Store:
    """The entries of one kind that were made with the same settings."""

    folder: Path
    manifest: Mapping[str, Any]
    threads: int

    @classmethod
    def of(cls, settings: DataSettings, kind: str, description: Mapping[str, Any]) -> Self:
        """The store for these settings. It writes nothing until an entry is made.

        Args:
            settings: Gives the cache's folder and the number of threads.
            kind: One word for what the arrays are, such as `features`.
            description: JSON values for all that decides the arrays, apart from the footage.
        """
        if not KIND.fullmatch(kind):
            raise ValueError(f"A kind of cached arrays is one word, which {kind!r} is not.")
        manifest = {
            "format_version": FORMAT_VERSION,
            "reader_version": video.READER_VERSION,
            "kind": kind,
            "settings": dict(description),
        }
        folder = root(settings) / STORES / f"{kind}-{digest(manifest)[:16]}"
        return cls(folder, manifest, settings.thread_count)

    def missing(self, sources: Sequence[Source]) -> list[Source]:
        """The sources that have no entry, or a damaged one."""
        pairs = zip(sources, fingerprints_of(sources), strict=True)
        return [source for source, fingerprint in pairs if not self._use(fingerprint)]

    def get(self, source: Source) -> Arrays | None:
        """The source's arrays, if it has an entry."""
        (fingerprint,) = fingerprints_of([source])
        if not self._use(fingerprint):
            return None
        return CachedArrays(self.folder, [fingerprint.key], {})[0]

    def put(self, source: Source, arrays: Arrays) -> None:
        """Stores these arrays as the source's entry."""
        self._write(fingerprints_of([source])[0], arrays)

    def remembered(self, source: Source, compute: Callable[[], Arrays]) -> Arrays:
        """The source's entry, or else what `compute` gives, which is stored if it can be."""
        with contextlib.suppress(OSError):
            if stored := self.get(source):
                return stored
        arrays = compute()
        with contextlib.suppress(OSError, UserError):
            self.put(source, arrays)
        return arrays

    def fill(
        self,
        sources: Sequence[Source],
        *,
        load: Callable[[Source], Any],
        compute: Callable[[list[Any]], list[Arrays]] | None = None,
        batch_size: int = 1,
        name: str = "clips",
    ) -> CachedArrays:
        """Makes the missing and damaged entries. The caller must report unreadable clips.

        `compute` takes what `load` gives for up to `batch_size` clips. Without it, `load` gives the
        arrays, and all the work is done in threads. `name` says in the log what the clips are. A
        failure is never stored, since its cause may have been a permission or a mount.
        """
        wanted = fingerprints_of(sources)
        keys = [fingerprint.key for fingerprint in wanted]
        distinct = dict(zip(wanted, sources, strict=True))
        failures: dict[str, str] = {}
        missing = [fingerprint for fingerprint in distinct if not self._use(fingerprint)]
        if missing:
            with self._turn(keys):
                # Another process may have made some while this one waited.
                jobs = {each: distinct[each] for each in missing if not self._use(each)}
                if jobs:
                    failures = self._make(jobs, load, compute, batch_size, name)
        return CachedArrays(
            self.folder,
            [key for key in keys if key not in failures],
            {index: failures[key] for index, key in enumerate(keys) if key in failures},
        )

    @contextlib.contextmanager
    def _turn(self, keys: Iterable[str]) -> Iterator[None]:
        """Saves work when several runs start on the same clips. No entry's safety rests on it."""
        lock = filelock.FileLock(self.folder / f".{digest(sorted(set(keys)))}.lock")
        # A read-only cache may lack only clips that cannot be read, and then nothing is written.
        with contextlib.suppress(OSError):
            try:
                lock.acquire(blocking=False)
            except filelock.Timeout:
                log.info("Waiting for another process that is caching the same clips")
                lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _make(
        self,
        jobs: Mapping[Fingerprint, Source],
        load: Callable[[Source], Any],
        compute: Callable[[list[Any]], list[Arrays]] | None,
        batch_size: int,
        name: str,
    ) -> dict[str, str]:
        """Writes these entries, and gives the reason for each key that failed."""
        failures = {}
        nothing_left = object()

        def start(fingerprint: Fingerprint) -> Any:
            """Loads a clip, and returns it if `compute` has yet to work on it."""
            # A process that works on other clips too may have come to this one since.
            if self._use(fingerprint):
                return nothing_left
            try:
                loaded = load(jobs[fingerprint])
            except UserError as error:
                failures[fingerprint.key] = str(error)
                return nothing_left
            if compute:
                return loaded
            self._write(fingerprint, loaded)
            return nothing_left

        log.info("Preparing %d %s in %s", len(jobs), name, self.folder)
        started = _in_threads(start, jobs, self.threads)
        with contextlib.closing(started):
            shown = _with_progress(started, len(jobs), self.manifest["kind"])
            waiting = (job for job in shown if job[1] is not nothing_left)
            while batch := dict(itertools.islice(waiting, batch_size)):
                assert compute
                made = compute(list(batch.values()))
                for fingerprint, arrays in zip(batch, made, strict=True):
                    self._write(fingerprint, arrays)
        return failures

    def _use(self, fingerprint: Fingerprint) -> bool:
        """Whether the entry exists and is whole, by its header. If so, this counts as a use."""
        path = _entry(self.folder, fingerprint.key)
        try:
            idle = time.time() - os.stat(path).st_mtime
            safetensors.safe_open(path, "numpy")
        except (FileNotFoundError, safetensors.SafetensorError):
            return False
        if idle > _USE_PRECISION_SECONDS:
            # A cache that is read-only, or a colleague's, is still good to read.
            with contextlib.suppress(OSError):
                os.utime(path)
        return True

    def _write(self, fingerprint: Fingerprint, arrays: Arrays) -> None:
        # safetensors stores an array's memory as it lies, whatever its strides.
        dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        footage = {"footage": json.dumps([fingerprint.path, fingerprint.state])}
        path = Path(_entry(self.folder, fingerprint.key))
        with writing(self.folder):
            path.parent.mkdir(parents=True, exist_ok=True)
            if not (self.folder / MANIFEST).exists():
                with files.atomic(self.folder / MANIFEST, shared=True) as scratch:
                    scratch.write_text(json.dumps(self.manifest, indent=2) + "\n")
            with files.atomic(path, shared=True) as scratch:
                scratch.write_bytes(safetensors.numpy.save(dense, footage))


def footage_of(entry: Path) -> tuple[str, str] | None:
    """The path and the state of the footage that an entry was made from. None if it is damaged."""
    try:
        with safetensors.safe_open(entry, "numpy") as file:
            path, state = json.loads(file.metadata()["footage"])
    except safetensors.SafetensorError:
        return None
    return path, state


def _entry(folder: Path, key: str) -> str:
    return f"{folder}/{key[:2]}/{key}.safetensors"


def _in_threads(
    function: Callable[[T], Any], items: Iterable[T], threads: int
) -> Generator[tuple[T, Any], None, None]:
    """Each item with its result, as they finish. Few run ahead, since results may be large."""
    waiting = iter(items)
    # Decoding, resizing and encoding all release the GIL, so threads are enough.
    pool = concurrent.futures.ThreadPoolExecutor(threads)
    try:
        running = {
            pool.submit(function, item): item for item in itertools.islice(waiting, threads + 1)
        }
        while running:
            done, _ = concurrent.futures.wait(running, return_when="FIRST_COMPLETED")
            done_in_order = [future for future in running if future in done]
            for future in done_in_order:
                for next_item in itertools.islice(waiting, 1):
                    running[pool.submit(function, next_item)] = next_item
                yield running.pop(future), future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _with_progress(items: Iterable[T], total: int, kind: str) -> Iterator[T]:
    """Shows a bar on a terminal, and elsewhere logs a line now and then."""
    began = logged = time.monotonic()
    with tqdm(desc=kind, total=total, unit="clip", disable=None, leave=False) as bar:
        for done, item in enumerate(items, 1):
            yield item
            bar.update()
            now = time.monotonic()
            if bar.disable and now - logged >= _SECONDS_BETWEEN_LOG_LINES:
                logged = now
                left = tqdm.format_interval((now - began) * (total - done) / done)
                log.info("Cached the %s of %d of %d clips, %s to go", kind, done, total, left)
