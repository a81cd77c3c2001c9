"""Runs share their towers' files, each still stands alone, and a refit reads none of them."""

import errno
import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import rcore_jax
from input_pipeline.errors import UserError
from input_pipeline.settings import DataSettings
from rcore_jax.experiments import building
from rcore_jax.inference import training_statistics
from rcore_jax.runs import pretrained_towers, tower_files
from rcore_jax.runs.folder import RunFolder
from rcore_jax.weights import frozen as frozen_module
from rcore_jax.weights import hub
from rcore_jax.weights.files import map_safetensors
from rcore_jax.weights.frozen import FrozenWeights
from tests import commands

SCOPES = "video.motion", "video.looks"


def weights(looks=2.0):
    return {
        "video.motion.b": np.arange(600, dtype=np.float32).reshape(20, 30),
        "video.motion.a": np.ones(3, np.float32),
        "video.looks.a": np.full(500, looks, np.float32),
    }


@pytest.fixture
def store(tmp_path):
    """Stores towers as those of the run in this folder, and returns that."""

    def store(name, tensors=None):
        run = tmp_path / name
        run.mkdir(parents=True, exist_ok=True)
        shared = tower_files.SharedTowers(run, DataSettings(cache=str(tmp_path / "cache")))
        shared.write(FrozenWeights.of(tensors or weights(), SCOPES), {}, run)
        tower_files.remove_unlisted(run)
        return run

    return store


def file_of(run, tower):
    (path,) = run.glob(f"tower-video.{tower}-*")
    return path


def distinct_files(folder):
    return len({path.stat().st_ino for path in folder.rglob("tower-*")})


def overwrite(path, keep_time=False):
    before = path.stat()
    path.chmod(0o644)
    with path.open("r+b") as file:
        file.seek(-2, os.SEEK_END)
        file.write(b"12")
    later = 0 if keep_time else 10**9
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + later))


def forbid(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_: pytest.fail(f"{name} was called"))


def test_ten_runs_cost_one_and_each_stands_alone(store, tmp_path):
    runs = [store(f"project-{number}/runs/mine") for number in range(10)]
    other = store("other", weights(looks=3.0))
    assert distinct_files(tmp_path) == 3
    assert not file_of(other, "motion").stat().st_mode & 0o222

    moved = runs[0].rename(tmp_path / "moved")
    archive = shutil.make_archive(tmp_path / "archive", "zip", runs[1])
    shutil.unpack_archive(archive, tmp_path / "unzipped")
    for folder in tmp_path / "cache", *runs[1:]:
        shutil.rmtree(folder)
    for run in moved, tmp_path / "unzipped":
        np.testing.assert_equal(tower_files.read(run), weights())
    np.testing.assert_equal(tower_files.read(other), weights(looks=3.0))


def test_new_towers_in_one_run_leave_another_as_it_was(store):
    first, second = store("first"), store("second")
    store("second", weights(looks=3.0))
    np.testing.assert_equal(tower_files.read(first), weights())
    np.testing.assert_equal(tower_files.read(second), weights(looks=3.0))
    assert distinct_files(second) == 2


def test_the_same_values_in_another_shape_are_another_tower(store):
    store("first")
    reshaped = weights() | {"video.looks.a": weights()["video.looks.a"][None]}
    assert tower_files.read(store("second", reshaped))["video.looks.a"].shape == (1, 500)


@pytest.mark.parametrize("keep_time", [False, True])
def test_a_damaged_file_is_refused_does_not_spread_and_is_mended(store, keep_time, caplog):
    first, second = store("first"), store("second")
    overwrite(file_of(first, "looks"), keep_time)
    third = store("third")
    assert "is damaged" in caplog.text
    np.testing.assert_equal(tower_files.read(third), weights())
    with pytest.raises(UserError, match="has been overwritten"):
        tower_files.read(second)
    np.testing.assert_equal(tower_files.read(store("second")), weights())
    assert file_of(second, "looks").samefile(file_of(third, "looks"))


@settings(max_examples=20)
@given(st.lists(hnp.arrays(np.float32, hnp.array_shapes(min_dims=0, min_side=0)), max_size=5))
def test_a_mapped_file_gives_what_was_written_and_stays_as_it_is(tmp_path_factory, arrays):
    path = tmp_path_factory.getbasetemp() / f"mapped-{os.getpid()}.safetensors"
    tensors = {f"{9 - number}": array for number, array in enumerate(arrays)}
    safetensors.numpy.save_file(tensors, path)
    for _ in range(2):
        mapped = map_safetensors(path)
        assert mapped.keys() == tensors.keys()
        for name, array in mapped.items():
            np.testing.assert_array_equal(array, tensors[name], strict=True)
            array[...] = 7


def test_a_file_that_was_cut_short_is_refused(store):
    path = file_of(store("run"), "looks")
    path.chmod(0o644)
    os.truncate(path, path.stat().st_size - 4)
    with pytest.raises(UserError, match="damaged or incomplete"):
        tower_files.read(path.parent)


def test_a_file_that_was_only_touched_is_still_used(store):
    run = store("run")
    os.utime(file_of(run, "looks"), (0, 0))
    np.testing.assert_equal(tower_files.read(run), weights())


def test_with_the_cache_on_another_disk_runs_share_with_those_beside_them(
    store, tmp_path, monkeypatch
):
    link = Path.hardlink_to

    def link_within_a_disk(new, existing):
        if tmp_path / "cache" in new.parents:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        link(new, existing)

    monkeypatch.setattr(Path, "hardlink_to", link_within_a_disk)
    for name in "[runs]/first", "[runs]/second", "[runs]/second/folds/0":
        store(name)
    assert distinct_files(tmp_path) == 2
    assert distinct_files(tmp_path / "cache") == 0


def test_with_no_links_each_run_has_a_copy_that_is_written_once(store, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    store("first")
    store("second")
    assert distinct_files(tmp_path) == 4
    forbid(monkeypatch, tower_files, "write_safetensors")
    np.testing.assert_equal(tower_files.read(store("second")), weights())


def test_a_listing_names_no_file_outside_its_run(store):
    first, second = store("first"), store("second")
    listing = second / "towers.json"
    listing.write_text(listing.read_text().replace('"tower-', f'"../{first.name}/tower-'))
    with pytest.raises(UserError, match=r"towers\.json is damaged"):
        tower_files.read(second)


def test_the_cache_lists_towers_and_prunes_those_that_no_run_uses(store, tmp_path, capsys):
    def towers(*words):
        commands.call("cache", *words, "--json", f"--config.data.cache={tmp_path / 'cache'}")
        rows = json.loads(capsys.readouterr().out)["contents"]
        return sorted((*row["settings"].values(), row["bytes"]) for row in rows)

    kept, deleted = store("kept"), store("deleted", weights(looks=3.0))
    looks, motion = (file_of(kept, tower).stat().st_size for tower in ("looks", "motion"))
    shutil.rmtree(deleted)
    unused = ("video.looks", 0, looks)
    used = [("video.looks", 1, looks), ("video.motion", 1, motion)]
    assert towers() == [unused, *used]
    assert towers("prune", "--older_than=1") == []
    assert towers("prune", "--older_than=0", "--dry_run") == [unused]
    assert towers("prune", "--gone") == [unused]
    assert towers() == used
    assert towers("prune", "--all") == [("video.looks", 1, 0), ("video.motion", 1, 0)]
    assert not (tmp_path / "cache/towers").exists()
    np.testing.assert_equal(tower_files.read(kept), weights())


def test_a_towers_hash_is_that_of_its_sorted_names_and_values():
    """The keys of cached features rest on it."""
    tensors = weights()
    content = b"video.motion.a" + tensors["video.motion.a"].tobytes()
    content += b"video.motion.b" + tensors["video.motion.b"].tobytes()
    tower = FrozenWeights.of(tensors, SCOPES).towers["video.motion"]
    assert tower.values_hash == hashlib.sha256(content).hexdigest()


def test_a_run_says_what_its_towers_are(light_run, light_fields):
    listed = {
        tower["scope"]: tower for tower in json.loads((light_run / "towers.json").read_text())
    }
    assert listed["video.looks"]["source"] == light_fields["model.video.pretrained"]
    assert listed["video.motion"]["source"] == light_fields["model.video.options.motion"]
    for tower in listed.values():
        stored = safetensors.numpy.load_file(light_run / tower["file"])
        assert tower["parameters"] == sum(weight.size for weight in stored.values())


def test_a_refit_reads_hashes_and_writes_no_tower(light_run, light_fields, tmp_path, monkeypatch):
    run = shutil.copytree(light_run, tmp_path / "run")
    forbid(monkeypatch, tower_files, "map_safetensors")
    forbid(monkeypatch, tower_files, "write_safetensors")
    forbid(monkeypatch, hub.Pretrained, "_read_folder")
    forbid(monkeypatch, frozen_module, "hash_of")
    # Nor are the training clips measured again.
    monkeypatch.delattr(training_statistics, "recording")
    metrics = rcore_jax.train(rcore_jax.load_config("quick:light", light_fields), run)
    assert metrics["open_world"] == commands.metrics(light_run)["open_world"]


def test_remembered_towers_are_the_published_ones_even_after_those_change(
    light_run, light_fields, tmp_path
):
    motion = shutil.copytree(light_fields["model.video.options.motion"], tmp_path / "dinov2")
    fields = {"model.video.options.motion": str(motion), "data.cache": str(tmp_path / "cache")}
    config = rcore_jax.load_config("quick:light", light_fields | fields)
    vocabulary = RunFolder(light_run).vocabulary

    def load():
        _, frozen = pretrained_towers.load(config, vocabulary, tmp_path / "runs/new")
        return dict(frozen)

    def change_the_published_weights():
        tensors = safetensors.numpy.load_file(motion / "model.safetensors")
        changed = {name: tensor + 1 for name, tensor in tensors.items()}
        safetensors.numpy.save_file(changed, motion / "model.safetensors")

    for _ in range(2):
        _, published = building.load(config, vocabulary)
        np.testing.assert_equal(load(), published)
        np.testing.assert_equal(load(), published)
        change_the_published_weights()

    load()
    before = (motion / "model.safetensors").stat()
    change_the_published_weights()
    os.utime(motion / "model.safetensors", ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(UserError, match="not those that the cache remembered"):
        load()
    np.testing.assert_equal(load(), building.load(config, vocabulary)[1])
