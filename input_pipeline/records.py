"""Clips as JPEG frames in ArrayRecord shards, laid out so that tensorflow-datasets opens them."""

import concurrent.futures
import functools
import hashlib
import json
import logging
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_data_source import ArrayRecordDataSource
from array_record.python.array_record_module import ArrayRecordWriter
from filelock import FileLock
from jaxtyping import UInt8
from tensorflow_datasets.proto import tf_example_pb2
from tqdm import tqdm

from input_pipeline import files, video
from input_pipeline.clips import Clip
from input_pipeline.errors import UserError, bulleted
from input_pipeline.settings import DataSettings

FORMAT_VERSION = 1
CLIPS_PER_SHARD = 256
_DATASET_NAME = "rcore_clips"

log = logging.getLogger(__name__)


class Records:
    """Random access to the prepared clips of one split, in the order of its labels."""

    def __init__(self, shards: Sequence[Path]) -> None:
        self.folder = shards[0].parent
        self._source = ArrayRecordDataSource([str(shard) for shard in shards])

    def __len__(self) -> int:
        return len(self._source)

    def frames(self, index: int, which: slice = slice(None)) -> UInt8[np.ndarray, "T H W 3"]:
        example = tf_example_pb2.Example.FromString(self._source[index])
        jpegs = example.features.feature["frames"].bytes_list.value
        buffers = [np.frombuffer(jpeg, np.uint8) for jpeg in jpegs[which]]
        return np.stack([np.asarray(cv2.imdecode(b, cv2.IMREAD_COLOR_RGB)) for b in buffers])


def prepare(splits: dict[str, list[Clip]], settings: DataSettings) -> dict[str, Records]:
    """Writes the shards that are not there yet. Names every clip that cannot be read."""
    every_clip = [clip for clips in splits.values() for clip in clips]
    if missing := [clip for clip in every_clip if not clip.source.path.exists()]:
        raise UserError(
            f"{len(missing)} of {len(every_clip)} clips have no video file. Check their paths, "
            f"and data.videos:{bulleted(f'{clip.id}: {clip.source.path}' for clip in missing)}"
        )
    shards, broken = {}, []
    for split, clips in splits.items():
        folder = Path(settings.cache).expanduser().resolve() / "records" / _key(clips, settings)
        shards[split] = _plan_shards(folder, split, clips)
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if not (folder / "dataset_info.json").exists():
                log.info("Preparing %d %s clips in %s", len(clips), split, folder)
                broken += _write_split(split, shards[split], settings)
    if broken:
        raise UserError(
            f"{len(broken)} of {len(every_clip)} clips cannot be read. Replace their files or "
            f"remove their rows:{bulleted(broken, limit=None)}"
        )
    return {split: Records(list(paths)) for split, paths in shards.items()}


def _key(clips: Sequence[Clip], settings: DataSettings) -> str:
    """Differs whenever the records would, so that stale ones are never read."""
    layout = FORMAT_VERSION, CLIPS_PER_SHARD
    digest = hashlib.sha256(
        json.dumps([layout, settings.frames, settings.short_side, settings.jpeg_quality]).encode()
    )
    for clip in clips:
        source = clip.source
        paths = sorted(source.path.iterdir()) if source.path.is_dir() else [source.path]
        states = [
            (path.name, (s := path.stat()).st_size, s.st_mtime_ns)
            for path in paths
            if path.exists()
        ]
        file = str(source.path), states, source.start, source.end
        digest.update(json.dumps([clip.id, clip.verb, clip.object, clip.split, file]).encode())
    return digest.hexdigest()[:20]


def _plan_shards(folder: Path, split: str, clips: list[Clip]) -> dict[Path, list[Clip]]:
    starts = range(0, len(clips), CLIPS_PER_SHARD)
    stem = f"{_DATASET_NAME}-{split}.array_record"
    return {
        folder / f"{stem}-{number:05d}-of-{len(starts):05d}": clips[start : start + CLIPS_PER_SHARD]
        for number, start in enumerate(starts)
    }


def _write_split(split: str, shards: dict[Path, list[Clip]], settings: DataSettings) -> list[str]:
    """Returns what is wrong with each broken clip. A shard that has one is not written."""
    pending = {path: clips for path, clips in shards.items() if not path.exists()}
    total = sum(map(len, shards.values()))
    done = total - sum(map(len, pending.values()))
    broken: list[str] = []
    # Decoding, resizing and encoding all release the GIL, so threads are enough.
    with (
        concurrent.futures.ThreadPoolExecutor(settings.thread_count) as pool,
        tqdm(desc=split, total=total, initial=done, unit="clip", disable=None, leave=False) as bar,
    ):
        for path, clips in pending.items():
            encoded = []
            for outcome in pool.map(functools.partial(_encode, settings=settings), clips):
                if isinstance(outcome, UserError):
                    broken.append(str(outcome))
                else:
                    encoded.append(outcome)
                bar.update()
            if len(encoded) == len(clips):
                _write_shard(path, encoded)
    if not broken:
        _write_metadata(split, shards)
    return broken


def _encode(clip: Clip, settings: DataSettings) -> bytes | UserError:
    try:
        frames = video.read_frames(clip.source, settings.frames, settings.short_side)
    except UserError as error:
        return error
    example = tf_example_pb2.Example()
    features = example.features.feature
    for name, text in ("id", clip.id), ("verb", clip.verb), ("object", clip.object):
        features[name].bytes_list.value.append(text.encode())
    quality = cv2.IMWRITE_JPEG_QUALITY, settings.jpeg_quality
    for frame in frames:
        _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR), quality)
        features["frames"].bytes_list.value.append(jpeg.tobytes())
    return example.SerializeToString(deterministic=True)


def _write_shard(path: Path, examples: list[bytes]) -> None:
    with files.atomic(path) as scratch:
        # Groups of one make random access cheap, and JPEG does not compress further.
        writer = ArrayRecordWriter(str(scratch), "group_size:1,uncompressed")
        for example in examples:
            writer.write(example)
        writer.close()


def _write_metadata(split: str, shards: dict[Path, list[Clip]]) -> None:
    """Writes `dataset_info.json` last: it marks the split as complete."""
    folder = next(iter(shards)).parent
    text = tfds.features.Text()
    frames = tfds.features.Sequence(tfds.features.Tensor(shape=(), dtype=np.bytes_))
    features = tfds.features.FeaturesDict(
        {"id": text, "verb": text, "object": text, "frames": frames}
    )
    features.save_config(str(folder))
    split_info = {
        "name": split,
        "shardLengths": [len(clips) for clips in shards.values()],
        "numBytes": sum(path.stat().st_size for path in shards),
    }
    files.write_json(
        folder / "dataset_info.json",
        {
            "name": _DATASET_NAME,
            "version": f"{FORMAT_VERSION}.0.0",
            "fileFormat": "array_record",
            "splits": [split_info],
        },
    )
