"""A prepared folder stands in for the labels and the videos."""

import dataclasses
import shutil

import numpy as np
import pytest

import rcore_jax
from input_pipeline import datasets
from input_pipeline.cache import preparation
from input_pipeline.clips import SPLITS, Source
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from input_pipeline.loading import loader
from input_pipeline.loading.training_set import TrainingSet
from input_pipeline.settings import MixingSettings
from rcore_jax.experiments.config_files import load_config
from tests import commands
from tests.reference import DATA


def preparing(fields, out):
    flags = [f"--config.{name}={value}" for name, value in fields.items()]
    return ["prepare", "--config=demo", f"--out={out}", *flags]


@pytest.fixture(scope="module")
def folder(small_fields, small_set, once):
    """The small set, prepared from copies of its videos that were then deleted and moved."""

    def prepare(root):
        videos = root / "videos"
        shutil.copytree(small_set.parent, videos, ignore=shutil.ignore_patterns("cache"))
        places = {"data.labels": videos / "labels.csv", "data.cache": videos / "cache"}
        commands.call(*preparing(small_fields | places, root / "written"))
        shutil.rmtree(videos)
        (root / "written").rename(root / "moved")

    return once("prepared", prepare) / "moved"


def settings(small_fields, labels, **changes):
    fields = {f"data.{name}": value for name, value in changes.items()}
    return load_config("demo", small_fields | {"data.labels": labels} | fields).data


def test_a_run_from_shards_is_the_run_from_the_cache(folder, small_fields, small_run, tmp_path):
    run, cache = tmp_path / "run", tmp_path / "cache"
    fields = small_fields | {"data.labels": folder, "data.cache": cache}
    commands.call(*commands.training(run, fields))
    assert commands.history(run) == commands.history(small_run)
    np.testing.assert_equal(commands.final_weights(run), commands.final_weights(small_run))
    assert (run / "predictions.csv").read_text() == (small_run / "predictions.csv").read_text()
    assert (run / "known_footage.safetensors").exists()
    assert not (cache / "per-clip").exists()

    commands.call("evaluate", f"--model={small_run}", f"--labels={folder}", f"--out={tmp_path}/a")
    assert commands.metrics(tmp_path / "a")["open_world"] == commands.metrics(run)["open_world"]

    # Its training clips come from the shards.
    clip = small_fields["data.labels"].replace("labels.csv", "1.mp4")
    nearest, *_ = rcore_jax.Predictor(run).nearest(clip)
    assert (nearest.verb, nearest.similarity > 0.99) == ("move left", True)

    # The clips that it trained on are still recognised, where their videos are at hand.
    videos = small_fields["data.labels"].removesuffix("labels.csv")
    leaky = tmp_path / "leaky.csv"
    leaky.write_text(f"path,verb,object,split\n{videos}1.mp4,move left,red ball,test")
    commands.call("evaluate", f"--model={run}", f"--labels={leaky}", f"--out={tmp_path}/b")
    assert len(commands.metrics(tmp_path / "b")["provenance"]["trained_on"]) == 1


def test_workers_load_the_caches_batches_from_shards(folder, small_fields, small_set):
    def batches(labels_path, workers):
        data = settings(small_fields, labels_path)
        labels, frames = preparation.prepare(datasets.read(data), ["train"], data)
        clips = TrainingSet.of(labels, frames["train"], data, MixingSettings())
        options = {"batch_size": 8, "steps": range(4), "seed": 0, "workers": workers}
        return list(loader.training_batches(clips, **options))

    np.testing.assert_equal(batches(folder, workers=1), batches(small_set, workers=0))


def test_a_fold_may_move_clips_between_splits(folder, small_fields, small_set):
    def frames(labels_path):
        data = settings(small_fields, labels_path)
        _, found = preparation.prepare(datasets.read(data).all_in("train"), ["train"], data)
        return [found["train"].frames(index) for index in range(51)]

    np.testing.assert_equal(frames(folder), frames(small_set))


def test_every_field_of_a_clip_survives(small_fields, small_set, tmp_path):
    fields = {"jitter": 2, "columns": "verb=verb"}
    data = settings(small_fields, small_set, skip_unreadable=True, cache=tmp_path / "c", **fields)
    first, *others = datasets.read(data).clips
    details = {"recording": "día 1", "target": "", "tool": "hand", "object_description": "round"}
    clips = [
        dataclasses.replace(first, source=Source(first.source.path, frames=range(2, 6)), **details),
        dataclasses.replace(first, source=Source(first.source.path, 0.1, 0.5, time_zero="player")),
        dataclasses.replace(first, id="gone", source=Source(tmp_path / "gone.mp4")),
        *others[:8],
    ]
    labels, frames = preparation.prepare(Labels(small_set, tuple(clips)), SPLITS, data)
    preparation.write_prepared_folder(labels, frames, data, tmp_path / "out")
    data = settings(small_fields, tmp_path / "out", **fields)
    read = datasets.read(data)
    assert (read.clips, read.skipped, len(read.skipped)) == (labels.clips, labels.skipped, 1)
    assert len(preparation.prepare(read, ["train"], data)[1]["train"].frames(0)) == 8
    with pytest.raises(UserError, match="its split cannot change"):
        preparation.prepare(read.all_in("train"), ["train"], data)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"frames": 8}, "data.frames is 8, but it was prepared with 4"),
        ({"subset": "balanced"}, "data.subset is balanced, but it was prepared with None"),
        ({"label_map": "map.csv"}, "data.label_map is for label files"),
    ],
)
def test_other_settings_are_refused(folder, small_fields, change, reason):
    with pytest.raises(UserError, match=reason):
        datasets.read(settings(small_fields, folder, **change))


def test_a_model_on_cached_features_asks_for_the_videos(folder, small_fields, tmp_path):
    fields = small_fields | {"data.labels": folder}
    assert "trains from features" in commands.refusal(
        *commands.training(tmp_path, fields, "demo:frozen")
    )


def test_a_folder_that_is_not_whole_is_refused(folder, small_fields, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    data = settings(small_fields, copy)
    (shard,) = copy.glob("*-test.*")
    shard.write_bytes(shard.read_bytes()[:1000])
    with pytest.raises(UserError, match=r"(?s)missing or cut short.*test"):
        datasets.read(data)
    (copy / "dataset_info.json").unlink()
    with pytest.raises(UserError, match="is not whole"):
        datasets.read(data)
    with pytest.raises(UserError, match=r"no clips\.json"):
        datasets.read(settings(small_fields, DATA / "stored/records_v1"))


def test_preparing_again_goes_on_and_overwrites_nothing_else(small_fields, small_set, tmp_path):
    out = tmp_path / "out"
    commands.call(*preparing(small_fields, out))
    written = {path: path.read_bytes() for path in out.glob("[!.]*")}
    next(out.glob("*-val.*")).unlink()
    cut = next(out.glob("*-test.*"))
    cut.write_bytes(cut.read_bytes()[:70_000])
    commands.call(*preparing(small_fields, out))
    assert "something other" in commands.refusal(*preparing(small_fields | {"data.frames": 2}, out))
    assert "something other" in commands.refusal(*preparing(small_fields, tmp_path))
    assert "is a prepared folder" in commands.refusal("audit", f"--labels={out}")
    again = preparing(small_fields | {"data.labels": out}, tmp_path / "second")
    assert "prepared already" in commands.refusal(*again)
    assert {path: path.read_bytes() for path in out.glob("[!.]*")} == written
