"""A prepared folder's frames: ArrayRecord shards, which tensorflow-datasets opens.

Its imports are slow, so only commands that write or read shards import this file.
"""

import dataclasses
import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from tensorflow_datasets.proto import tf_example_pb2
from tqdm import tqdm

from input_pipeline import files
from input_pipeline.cache.cache_contents import DATASET_INFO, DATASET_NAME
from input_pipeline.cache.prepared import FORMAT_VERSION
from input_pipeline.cache.records import Jpeg, Records
from input_pipeline.clips import Clip
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels

CLIPS_PER_SHARD = 256
# A reader keeps each shard open, and a process may have only 1,024 open files by default.
_MOST_SHARDS_PER_SPLIT = 128


@dataclasses.dataclass(frozen=True)
class ShardedJpegs:
    """The frames of some clips of a prepared folder. `places` has each one's split and index."""

    folder: Path
    digest: str
    places: Sequence[tuple[str, int]] = dataclasses.field(repr=False)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> list[Jpeg]:
        split, index_in_split = self.places[index]
        try:
            record = _data_sources(self.folder, self.digest)[split][index_in_split]
        except (RuntimeError, ValueError, OSError) as error:
            raise UserError(
                f"A {split} shard in {self.folder} is missing or damaged: {error}"
            ) from None
        features = tf_example_pb2.Example.FromString(record).features.feature
        return [np.frombuffer(jpeg, np.uint8) for jpeg in features["frames"].bytes_list.value]


@functools.lru_cache(maxsize=2)
def _data_sources(folder: Path, digest: str) -> Mapping[str, Sequence[bytes]]:
    """Opens each split, once in each process and for each `digest` that the folder has had."""
    builder = tfds.builder_from_directory(folder)
    # Raw records, since only their frames are needed.
    return builder.as_data_source(deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES)


def write(folder: Path, labels: Labels, records: Mapping[str, Records]) -> None:
    """Copies each split's `records` into shards, and then describes them for tensorflow-datasets.

    Nothing is decoded. Shards that are whole already are kept, so a stopped call can go on.
    """
    lengths = {}
    for split, frames in records.items():
        clips = labels.split(split)
        shards = _shards_of(folder, split, len(clips))
        pending = [path for path in shards if not _holds(path, len(shards[path]))]
        for path in tqdm(pending, desc=split, unit="shard", disable=None, leave=False):
            _write_shard(path, (_example(clips[i], frames.jpegs[i]) for i in shards[path]))
        lengths[split] = {path: len(indices) for path, indices in shards.items()}
    _write_metadata(folder, lengths)


def _shards_of(folder: Path, split: str, clips: int) -> dict[Path, range]:
    """Returns the file of each shard of a split, with the indices of the clips that it holds."""
    size = max(CLIPS_PER_SHARD, math.ceil(clips / _MOST_SHARDS_PER_SPLIT))
    starts = range(0, clips, size)
    shards = {}
    for number, start in enumerate(starts):
        name = f"{DATASET_NAME}-{split}.array_record-{number:05d}-of-{len(starts):05d}"
        shards[folder / name] = range(start, min(start + size, clips))
    return shards


def _holds(path: Path, count: int) -> bool:
    """Says whether a shard is there with so many records. One that was cut short does not open."""
    try:
        reader = ArrayRecordReader(str(path))
        is_whole = reader.ok() and reader.num_records() == count
        reader.close()
    except RuntimeError:
        return False
    return is_whole


def _example(clip: Clip, jpegs: Sequence[Jpeg]) -> bytes:
    example = tf_example_pb2.Example()
    features = example.features.feature
    for name, text in ("id", clip.id), ("verb", clip.verb), ("object", clip.object):
        features[name].bytes_list.value.append(text.encode())
    features["frames"].bytes_list.value.extend(jpeg.tobytes() for jpeg in jpegs)
    return example.SerializeToString(deterministic=True)


def _write_shard(path: Path, examples: Iterable[bytes]) -> None:
    with files.atomic(path) as scratch:
        try:
            # Groups of one make random access cheap, and JPEG does not compress further.
            writer = ArrayRecordWriter(str(scratch), "group_size:1,uncompressed")
            for example in examples:
                writer.write(example)
            writer.close()
        except RuntimeError as error:
            raise UserError(
                f"Cannot write {path}: {error}. Free some space, or choose another folder."
            ) from None


def _write_metadata(folder: Path, lengths: Mapping[str, Mapping[Path, int]]) -> None:
    """Writes what tensorflow-datasets needs, given the number of clips in each split's shards."""
    text = tfds.features.Text()
    frames = tfds.features.Sequence(tfds.features.Tensor(shape=(), dtype=np.bytes_))
    features = tfds.features.FeaturesDict(
        {"id": text, "verb": text, "object": text, "frames": frames}
    )
    features.save_config(str(folder))
    splits = [
        {
            "name": split,
            "shardLengths": list(shards.values()),
            "numBytes": sum(path.stat().st_size for path in shards),
        }
        for split, shards in lengths.items()
    ]
    files.write_json(
        folder / DATASET_INFO,
        {
            "name": DATASET_NAME,
            "version": f"{FORMAT_VERSION}.0.0",
            "fileFormat": "array_record",
            "splits": splits,
        },
    )
