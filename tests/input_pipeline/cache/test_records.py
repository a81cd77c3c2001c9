"""Preparation: what it writes, and when it writes again."""

import dataclasses
import os
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
import tensorflow_datasets as tfds

from input_pipeline import video
from input_pipeline.cache import preparation, shards
from input_pipeline.cache.records import Records
from input_pipeline.clips import Clip, Source
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from input_pipeline.settings import DataSettings
from tests import commands, numbered_videos

STORED = Path(__file__).parents[2] / "data/stored/records_v1"


@pytest.fixture
def clips(tmp_path, monkeypatch):
    """Clip i has 2i + 1 frames, so its middle frame shows i. Shards hold two clips."""
    monkeypatch.setattr(shards, "CLIPS_PER_SHARD", 2)
    paths = [numbered_videos.write(tmp_path / f"{i}.mp4", 2 * i + 1) for i in range(5)]
    return [Clip(f"0{i}", "open", "café", Source(path), "train") for i, path in enumerate(paths)]


@pytest.fixture
def decoded(monkeypatch):
    """The stem of each video that is decoded."""
    read_frames, stems = video.read_frames, []

    def counted(source, *sizes):
        stems.append(source.path.stem)
        return read_frames(source, *sizes)

    monkeypatch.setattr(video, "read_frames", counted)
    return stems


def arguments(clips, **fields):
    folder = clips[0].source.path.parent
    defaults = {"cache": str(folder / "cache"), "frames": 1, "resolution": 28, "workers": 2}
    splits = list(dict.fromkeys(clip.split for clip in clips))
    return Labels(folder, tuple(clips)), splits, DataSettings(**defaults | fields)


def prepare(clips, **fields):
    return preparation.prepare(*arguments(clips, **fields))[1]["train"]


def write_shards(clips, **fields):
    labels, splits, settings = arguments(clips, **fields)
    labels, prepared = preparation.prepare(labels, splits, settings)
    return preparation.write_prepared_folder(labels, prepared, settings)


def examples(folder):
    return list(tfds.builder_from_directory(folder).as_data_source(split="train"))


def read_shards(folder, count):
    places = [("train", index) for index in range(count)]
    return Records(shards.ShardedJpegs(folder, "", places))


def shown(prepared):
    return [numbered_videos.indices(prepared.frames(i))[0] for i in range(len(prepared))]


def test_only_new_footage_is_decoded(clips, decoded):
    assert shown(prepare(clips[:3])) == [0, 1, 2]
    link = clips[0].source.path.with_stem("link")
    link.symlink_to(clips[4].source.path)
    changed = [
        dataclasses.replace(clips[2], id="other", verb="close", object="door"),
        dataclasses.replace(clips[1], split="test"),
        *clips[3:],
        dataclasses.replace(clips[4], source=Source(link)),
        clips[3],
    ]
    assert shown(prepare(changed)) == [2, 3, 4, 4, 3]
    assert len(decoded) == 5


def test_stale_frames_are_never_read(clips, decoded, monkeypatch):
    def cost(**fields):
        decoded.clear()
        prepare(clips, **fields)
        return len(decoded)

    assert [cost(), cost(workers=0), cost(skip_unreadable=True)] == [5, 0, 0]
    assert [cost(frames=2), cost(jitter=3), cost(resolution=42), cost(jpeg_quality=50)] == [5] * 4
    path = clips[0].source.path
    os.replace(numbered_videos.write(path.with_stem("new"), 19), path)
    assert cost() == 1
    assert shown(prepare(clips[::-1])) == [4, 3, 2, 1, 9]
    parts = [Source(path, 0.5), Source(path, None, 0.5), Source(path, frames=range(3))]
    assert shown(prepare([dataclasses.replace(clips[0], source=s) for s in parts])) == [12, 3, 1]
    monkeypatch.setattr(video, "READER_VERSION", video.READER_VERSION + 1)
    assert cost() == 5


def test_every_bad_clip_is_named_and_none_is_replaced(clips):
    clips[0].source.path.write_bytes(b"")
    clips[1].source.path.unlink()
    clips[3].source.path.write_text("not a video")
    assert not preparation.is_prepared(*arguments(clips))
    with pytest.raises(
        UserError, match=r"(?s)3 of 5 clips.*0\.mp4.*1\.mp4.*3\.mp4.*skip_unreadable"
    ):
        prepare(clips)
    assert shown(prepare(clips, skip_unreadable=True)) == [2, 4]
    assert [e["id"] for e in examples(write_shards(clips, skip_unreadable=True))] == [b"02", b"04"]
    assert preparation.is_prepared(*arguments(clips))
    numbered_videos.write(clips[1].source.path, 3)
    assert not preparation.is_prepared(*arguments(clips))


def test_a_clip_that_failed_by_chance_is_tried_again(clips, monkeypatch):
    def unplugged(source, *sizes):
        raise UserError("Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(video, "read_frames", unplugged)
        with pytest.raises(UserError, match="5 of 5"):
            prepare(clips)
    assert shown(prepare(clips)) == [0, 1, 2, 3, 4]


def test_memory_does_not_grow_with_the_number_of_clips(clips):
    def peak(count):
        sources = [Source(clips[4].source.path, count / 1e3 + i / 1e6) for i in range(count)]
        many = [dataclasses.replace(clips[4], source=source) for source in sources]
        tracemalloc.start()
        prepare(many, frames=16, resolution=224, workers=0)
        _, highest = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return highest

    prepare(clips)
    assert peak(24) < 1.1 * peak(3)


def test_shards_come_from_the_cache_and_tensorflow_datasets_opens_them(clips, decoded):
    prepare(clips)
    folder = write_shards(clips)
    found = examples(folder)
    assert [example["id"] for example in found] == [b"00", b"01", b"02", b"03", b"04"]
    assert found[3]["object"].decode() == "café"
    frame = cv2.imdecode(np.frombuffer(found[3]["frames"][0], np.uint8), cv2.IMREAD_COLOR_RGB)
    assert frame.shape == (32, 64, 3)
    assert numbered_videos.indices(frame[None]) == [3]
    next(folder.glob("*-00001-of-00003")).unlink()
    assert write_shards(clips) == folder
    assert shown(read_shards(folder, 5)) == [0, 1, 2, 3, 4]
    relabelled = write_shards([dataclasses.replace(clips[0], verb="close"), *clips[1:]])
    assert examples(relabelled)[0]["verb"] == b"close"
    assert len(decoded) == 5


def test_stored_records_open_and_hold_the_very_frames_that_are_cached_today(tmp_path):
    clips = []
    for i in range(3):
        (tmp_path / str(i)).mkdir()
        pictures = np.random.default_rng(i).integers(256, size=(3, 18, 24, 3), dtype=np.uint8)
        for time, picture in enumerate(pictures):
            cv2.imwrite(str(tmp_path / f"{i}/{time}.png"), picture)
        clips.append(Clip(f"0{i}", "open", "café", Source(tmp_path / str(i)), "train"))
    stored, fields = read_shards(STORED, 3), {"frames": 2, "resolution": 16}
    for index in range(3):
        np.testing.assert_equal(stored.frames(index), prepare(clips, **fields).frames(index))
    assert examples(write_shards(clips, **fields)) == examples(STORED)


def test_the_command_prints_the_folders(small_set, tmp_path, capsys):
    fields = {"labels": small_set, "cache": tmp_path, "frames": 2, "resolution": 16}
    words = ["prepare", "--config=demo", *(f"--config.data.{k}={v}" for k, v in fields.items())]
    commands.call(*words, "--no_records")
    assert "test: 18 clips in" in capsys.readouterr().out
    assert not (tmp_path / "records").exists()
    commands.call(*words)
    count, folder = capsys.readouterr().out.splitlines()[0].split(" clips in ")
    assert (count, len(examples(folder))) == ("train: 24", 24)


def test_loading_does_not_import_tensorflow_datasets():
    modules = "input_pipeline.cache.preparation, input_pipeline.loading.loader"
    loaded = commands.python(f"import sys, {modules}; print(*sys.modules)").split()
    assert "input_pipeline.cache" in loaded
    assert "tensorflow_datasets" not in loaded
