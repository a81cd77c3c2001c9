"""Clips as JPEG frames in ArrayRecord shards, laid out so that tensorflow-datasets opens them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_data_source import ArrayRecordDataSource
from array_record.python.array_record_module import ArrayRecordWriter
from jaxtyping import UInt8
from tensorflow_datasets.proto import tf_example_pb2

from input_pipeline import files
from input_pipeline.clips import Clip
from input_pipeline.errors import UserError

FORMAT_VERSION = 1
METADATA = "dataset_info.json"
_DATASET_NAME = "rcore_clips"


class Records:
    """Random access to the prepared clips of one split, in the order of its labels."""

    def __init__(self, shards: Sequence[Path]) -> None:
        self.folder = shards[0].parent
        self._source = ArrayRecordDataSource([str(shard) for shard in shards])

    def __len__(self) -> int:
        return len(self._source)

    def frames(self, index: int) -> list[UInt8[np.ndarray, "H W 3"]]:
        return [_decode(jpeg) for jpeg in self._jpegs(index)]

    def some_frames(self, index: int, which: Sequence[int]) -> Iterator[UInt8[np.ndarray, "H W 3"]]:
        """One at a time, so that each can be cropped while it is in the processor's cache."""
        jpegs = self._jpegs(index)
        return (_decode(jpegs[frame]) for frame in which)

    def _jpegs(self, index: int) -> Sequence[bytes]:
        example = tf_example_pb2.Example.FromString(self._source[index])
        return example.features.feature["frames"].bytes_list.value


def _decode(jpeg: bytes) -> UInt8[np.ndarray, "H W 3"]:
    return np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB))


def shard_name(split: str, number: int, count: int) -> str:
    return f"{_DATASET_NAME}-{split}.array_record-{number:05d}-of-{count:05d}"


def encode(clip: Clip, frames: UInt8[np.ndarray, "T H W 3"], jpeg_quality: int) -> bytes:
    example = tf_example_pb2.Example()
    features = example.features.feature
    for name, text in ("id", clip.id), ("verb", clip.verb), ("object", clip.object):
        features[name].bytes_list.value.append(text.encode())
    quality = cv2.IMWRITE_JPEG_QUALITY, jpeg_quality
    for frame in frames:
        _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR), quality)
        features["frames"].bytes_list.value.append(jpeg.tobytes())
    return example.SerializeToString(deterministic=True)


def write_shard(path: Path, examples: list[bytes]) -> None:
    with files.atomic(path) as scratch:
        try:
            # Groups of one make random access cheap, and JPEG does not compress further.
            writer = ArrayRecordWriter(str(scratch), "group_size:1,uncompressed")
            for example in examples:
                writer.write(example)
            writer.close()
        except RuntimeError as error:
            raise UserError(
                f"Cannot write {path}: {error}. Free some space, or move data.cache."
            ) from None


def write_metadata(split: str, shards: dict[Path, int]) -> None:
    """What tensorflow-datasets needs to open these shards, given their lengths."""
    folder = next(iter(shards)).parent
    text = tfds.features.Text()
    frames = tfds.features.Sequence(tfds.features.Tensor(shape=(), dtype=np.bytes_))
    features = tfds.features.FeaturesDict(
        {"id": text, "verb": text, "object": text, "frames": frames}
    )
    features.save_config(str(folder))
    split_info = {
        "name": split,
        "shardLengths": list(shards.values()),
        "numBytes": sum(path.stat().st_size for path in shards),
    }
    files.write_json(
        folder / METADATA,
        {
            "name": _DATASET_NAME,
            "version": f"{FORMAT_VERSION}.0.0",
            "fileFormat": "array_record",
            "splits": [split_info],
        },
    )
