"""Decodes every clip once, into records. Goes on from the last whole shard if it was stopped."""

import concurrent.futures
import dataclasses
import functools
import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from input_pipeline import files, records, video
from input_pipeline.clips import Clip
from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import Labels
from input_pipeline.records import Records
from input_pipeline.settings import DataSettings

CLIPS_PER_SHARD = 256

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Shard:
    """Clips that cannot be read are left out of the shard, and noted beside it."""

    path: Path
    clips: list[Clip]

    @property
    def notes(self) -> Path:
        return self.path.with_name(
            f"unreadable-{self.path.name.rpartition('array_record-')[2]}.json"
        )

    def unreadable(self) -> list[tuple[Clip, str]]:
        return [(self.clips[index], reason) for index, reason in files.read_json(self.notes)]

    def write(self, outcomes: Sequence[bytes | UserError]) -> None:
        failed = [
            (i, str(outcome))
            for i, outcome in enumerate(outcomes)
            if isinstance(outcome, UserError)
        ]
        # New notes must never stand beside an old shard.
        self.path.unlink(missing_ok=True)
        files.write_json(self.notes, failed)
        records.write_shard(
            self.path, [outcome for outcome in outcomes if isinstance(outcome, bytes)]
        )


def prepare(
    labels: Labels, splits: Iterable[str], settings: DataSettings
) -> tuple[Labels, dict[str, Records]]:
    """The records of these splits, and the labels without any clips that had to be skipped."""
    clips = {split: labels.split(split) for split in splits}
    _refuse_a_wrong_folder([clip for split in clips.values() for clip in split])
    shards = {split: _prepare_split(split, clips[split], settings) for split in clips}
    unreadable = [
        entry for split in shards.values() for shard in split for entry in shard.unreadable()
    ]
    if unreadable:
        count = f"{len(unreadable)} of {sum(map(len, clips.values()))} clips"
        names = [f"{clip.id} ({clip.split}): {reason}" for clip, reason in unreadable]
        if not settings.skip_unreadable:
            raise UserError(
                f"{count} cannot be read:{bulleted(names, limit=None)}\nRepair them, or go on "
                "without them with --config.data.skip_unreadable=True."
            )
        log.warning("Going on without %s:%s", count, bulleted(names))
        labels = labels.without(unreadable)
        labels.require_splits(*clips)
    return labels, {split: Records([shard.path for shard in shards[split]]) for split in shards}


def is_prepared(labels: Labels, splits: Iterable[str], settings: DataSettings) -> bool:
    folders = (_folder(labels.split(split), _as_stored(split, settings)) for split in splits)
    return all((folder / records.METADATA).exists() for folder in folders)


def _as_stored(split: str, settings: DataSettings) -> DataSettings:
    frames = settings.frames * (settings.jitter if split == "train" else 1)
    return settings.model_copy(update={"frames": frames})


def _folder(clips: Sequence[Clip], settings: DataSettings) -> Path:
    return Path(settings.cache).expanduser().resolve() / "records" / _key(clips, settings)


def _refuse_a_wrong_folder(clips: Sequence[Clip]) -> None:
    if not any(os.path.exists(clip.source.path) for clip in clips):
        raise UserError(
            f"None of the {len(clips)} clips' files exist. Set data.videos to the folder that "
            f"their paths start from:{bulleted((str(clip.source.path) for clip in clips), 5)}"
        )


def _prepare_split(split: str, clips: list[Clip], settings: DataSettings) -> list[_Shard]:
    settings = _as_stored(split, settings)
    folder = _folder(clips, settings)
    starts = range(0, len(clips), CLIPS_PER_SHARD)
    shards = [
        _Shard(
            folder / records.shard_name(split, number, len(starts)),
            clips[start : start + CLIPS_PER_SHARD],
        )
        for number, start in enumerate(starts)
    ]
    encode = functools.partial(_encode, settings=settings)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        pending = [shard for shard in shards if not _is_done(shard, encode)]
        if pending:
            (folder / records.METADATA).unlink(missing_ok=True)
            log.info("Preparing %d %s clips in %s", len(clips), split, folder)
            done = len(clips) - sum(len(shard.clips) for shard in pending)
            bar = tqdm(
                desc=split, total=len(clips), initial=done, unit="clip", disable=None, leave=False
            )
            # Decoding, resizing and encoding all release the GIL, so threads are enough.
            with bar, concurrent.futures.ThreadPoolExecutor(settings.thread_count) as pool:
                for shard in pending:
                    outcomes = []
                    for outcome in pool.map(encode, shard.clips):
                        outcomes.append(outcome)
                        bar.update()
                    shard.write(outcomes)
        if not (folder / records.METADATA).exists():
            records.write_metadata(
                split, {s.path: len(s.clips) - len(s.unreadable()) for s in shards}
            )
    return shards


def _is_done(shard: _Shard, encode: Callable[[Clip], bytes | UserError]) -> bool:
    """A clip that failed is tried again, since the cause may have been a permission or a mount."""
    return shard.path.exists() and all(
        isinstance(encode(clip), UserError) for clip, _ in shard.unreadable()
    )


def _key(clips: Sequence[Clip], settings: DataSettings) -> str:
    """Differs whenever the records would, so that stale ones are never read."""
    layout = records.FORMAT_VERSION, CLIPS_PER_SHARD
    digest = hashlib.sha256(
        json.dumps([layout, settings.frames, settings.short_side, settings.jpeg_quality]).encode()
    )
    # Hundreds of segments may share a folder of tens of thousands of frames.
    fingerprint = functools.cache(_fingerprint)
    for clip in clips:
        source = clip.source
        footage = (
            (str(source.path), fingerprint(source.path), "frames", *source.span)
            if source.frames
            else (str(source.path), _file_states(source.path), source.start, source.end)
        )
        digest.update(json.dumps([clip.id, clip.verb, clip.object, clip.split, footage]).encode())
    return digest.hexdigest()[:20]


def _fingerprint(path: Path) -> str:
    return hashlib.sha256(json.dumps(_file_states(path)).encode()).hexdigest()


def _file_states(path: Path) -> list[tuple[str, int, int]]:
    paths = sorted(path.glob("[!.]*")) if os.path.isdir(path) else [path]
    states = {path.name: path.stat() for path in paths if os.path.exists(path)}
    return [(name, state.st_size, state.st_mtime_ns) for name, state in states.items()]


def _encode(clip: Clip, settings: DataSettings) -> bytes | UserError:
    try:
        frames = video.read_frames(clip.source, settings.frames, settings.short_side)
    except UserError as error:
        return error
    return records.encode(clip, frames, settings.jpeg_quality)
