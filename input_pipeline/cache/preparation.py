"""Where training and evaluation get frames: the cache, filled here, or a prepared folder."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock
from jaxtyping import UInt8

from input_pipeline import cache, video
from input_pipeline.cache import prepared, records
from input_pipeline.cache.cache_contents import CLIP_LIST, RECORDS
from input_pipeline.cache.fingerprints import digest, fingerprints_of
from input_pipeline.cache.prepared import PreparedFolder
from input_pipeline.cache.records import Records
from input_pipeline.clips import Clip, Source
from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import Labels
from input_pipeline.settings import DataSettings
from input_pipeline.video import transforms


def prepare(
    labels: Labels, splits: Iterable[str], settings: DataSettings
) -> tuple[Labels, dict[str, Records]]:
    """Returns the labels without any clips that had to be skipped, and the splits' frames.

    Clips that the cache lacks are decoded into it, unless `data.labels` is a prepared folder.
    """
    clips = {split: labels.split(split) for split in splits}
    if prepared.is_named_by(settings):
        folder = prepared.named_by(settings)
        return labels, {split: _from_shards(folder, clips[split], split) for split in clips}
    refuse_a_wrong_folder([clip for split in clips.values() for clip in split])
    entries = {
        split: frame_store(split, settings).fill(
            [clip.source for clip in clips[split]],
            load=functools.partial(_encode, split=split, settings=settings),
            name=f"{split} clips",
        )
        for split in clips
    }
    unreadable = [
        (clips[split][index], reason)
        for split in clips
        for index, reason in entries[split].unreadable.items()
    ]
    if unreadable:
        reasons = [f"{clip.id} ({clip.split}): {reason}" for clip, reason in unreadable]
        cache.report_unreadable(reasons, sum(map(len, clips.values())), settings)
        labels = labels.without(unreadable)
        labels.require_splits(*clips)
    return labels, {split: Records(records.CachedJpegs(entries[split])) for split in clips}


def is_prepared(labels: Labels, splits: Iterable[str], settings: DataSettings) -> bool:
    """Says whether the frames of every readable clip of these splits are there to be read."""
    if prepared.is_named_by(settings):
        return True
    for split in splits:
        sources = [clip.source for clip in labels.split(split)]
        missing = frame_store(split, settings).missing(sources)
        if 0 < len(missing) == len(sources) or any(
            _is_readable(s, split, settings) for s in missing
        ):
            return False
    return True


def read_clip(source: Source, settings: DataSettings) -> UInt8[np.ndarray, "T R R 3"]:
    """Reads one clip as evaluation takes it: from its video, or else from the prepared folder."""
    if os.path.exists(source.path) or not prepared.is_named_by(settings):
        return video.read_clip(source, settings)
    folder = prepared.named_by(settings)
    if source not in folder.places:
        return video.read_clip(source, settings)
    one_clip = _records_at(folder, [folder.places[source]])
    frames = one_clip.evaluation_view(0, settings.resolution)
    # With jitter, a training clip has several frames for each of the model's.
    return frames[transforms.frame_indices(len(frames), settings.frames)]


def write_prepared_folder(
    labels: Labels, frames: Mapping[str, Records], settings: DataSettings, out: Path | None = None
) -> Path:
    """Packs what `prepare` returned into a prepared folder, and returns its path.

    The folder is `out`, or else one in the cache. A call that was stopped goes on where it was.
    """
    from input_pipeline.cache import shards

    content = digest(
        [
            prepared.FORMAT_VERSION,
            shards.CLIPS_PER_SHARD,
            [frame_store(split, settings).manifest for split in frames],
            repr((labels.clips, labels.guesses, labels.idle, labels.unknown)),
            [repr(clip) for clip, _ in labels.skipped],
            [each.key for each in fingerprints_of(clip.source for clip in labels.clips)],
        ]
    )
    path = out or cache.root(settings) / RECORDS / content[:20]
    _refuse_other_content(path, content)
    with cache.writing(path), FileLock(path / ".lock"):
        if not (path / CLIP_LIST).exists():
            PreparedFolder.of(path, labels, settings, content).write()
        shards.write(path, labels, frames)
    return path


def frame_store(split: str, settings: DataSettings) -> cache.Store:
    """Where a split's frames are kept. All splits share one store, unless there is jitter."""
    description = {
        "frames": _frame_count(split, settings),
        "short_side": settings.short_side,
        "jpeg_quality": settings.jpeg_quality,
    }
    return cache.Store.of(
        settings, "frames", description | ({"whole": True} if settings.is_whole else {})
    )


def refuse_a_wrong_folder(clips: Sequence[Clip]) -> None:
    """If no clip's file exists, the cause is one setting and not each of the clips."""
    if not any(os.path.exists(clip.source.path) for clip in clips):
        raise UserError(
            f"None of the {len(clips)} clips' files exist. Set data.videos to the folder that "
            f"their paths start from:{bulleted((str(clip.source.path) for clip in clips), 5)}"
        )


def _from_shards(folder: PreparedFolder, clips: Sequence[Clip], split: str) -> Records:
    """Returns the frames of these clips, which a fold may have moved to another `split`."""
    if clips == folder.labels.split(split):
        places = [(split, index) for index in range(len(clips))]
    elif folder.settings["jitter"] > 1:
        raise UserError(
            f"With data.jitter, {folder.path} has more frames of its training clips than of the "
            "others, so its split cannot change. Give the labels and the videos instead."
        )
    else:
        places = [folder.places[clip.source] for clip in clips]
    return _records_at(folder, places)


def _records_at(folder: PreparedFolder, places: Sequence[tuple[str, int]]) -> Records:
    from input_pipeline.cache import shards

    return Records(shards.ShardedJpegs(folder.path, folder.digest, places))


def _refuse_other_content(path: Path, content: str) -> None:
    """Keeps a folder from being overwritten, since a run may be reading it."""
    if (path / CLIP_LIST).exists():
        is_free = PreparedFolder.read(path).digest == content
    else:
        is_free = not any(path.glob("[!.]*"))
    if not is_free:
        raise UserError(
            f"{path} holds something other than these clips. Remove it, or choose another --out."
        )


def _frame_count(split: str, settings: DataSettings) -> int:
    return settings.frames * (settings.jitter if split == "train" else 1)


def _encode(source: Source, split: str, settings: DataSettings) -> cache.Arrays:
    frames = video.read_frames(
        source, _frame_count(split, settings), settings.short_side, settings.is_whole
    )
    return records.encode(frames, settings.jpeg_quality)


def _is_readable(source: Source, split: str, settings: DataSettings) -> bool:
    try:
        _encode(source, split, settings)
    except UserError:
        return False
    return True
