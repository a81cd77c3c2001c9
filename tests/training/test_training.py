"""Whole runs, through the command."""

import json
import shutil

import numpy as np
import pytest

from input_pipeline import datasets
from rcore_jax.core.config import flatten
from rcore_jax.devices import Devices
from rcore_jax.experiments.config_files import load_config, parse
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.planning import outline
from rcore_jax.runs.checkpoints import Checkpoints
from rcore_jax.runs.folder import RunFolder
from rcore_jax.runs.progress import BY_COMPONENT, Progress
from rcore_jax.runs.state import TrainState
from rcore_jax.training import resuming
from tests import commands


def test_a_run_folder(small_run):
    history, metrics = commands.history(small_run), commands.metrics(small_run)
    assert [(row["epoch"], row["step"]) for row in history] == [(1, 3), (2, 6), (3, 9)]
    assert history[-1]["train"]["composition"] < history[0]["train"]["composition"]
    assert history[0]["val"]["clips"] == {"seen": 6, "unseen": 3}
    assert metrics["clips"] == {"seen": 12, "unseen": 6}
    assert commands.saved_steps(small_run) == sorted({3 * metrics["provenance"]["epoch"], 9})
    run = RunFolder(small_run)
    assert run.config.train.epochs == 3
    assert run.vocabulary.train_counts.sum() == 24
    (events,) = run.events.iterdir()
    assert b"val/open_world/harmonic_mean/composition" in events.read_bytes()


def test_the_logged_loss_follows_the_ramps(small_run):
    for row, torc, margin in zip(
        commands.history(small_run), (0, 0.5, 1), (0, 0.1, 0.1), strict=True
    ):
        terms = row["train"]
        expected = 0.2 * (terms["verb"] + terms["object"]) + terms["composition"]
        expected += torc * (terms["torc_cosine"] + terms["torc_negative_entropy"])
        assert terms["loss"] == pytest.approx(expected + margin * terms["cpr_margin"], abs=1e-5)


def test_four_devices_with_accumulation_give_one_devices_losses(small_run, small_fields, tmp_path):
    words = commands.training(tmp_path, small_fields | {"train.device_batch_size": 1})
    output = commands.succeed(*words, env={"JAX_NUM_CPU_DEVICES": "4"})
    assert "on 4 × cpu, in float32; each batch of 8 takes 2 pass" in output
    for row, expected in zip(commands.history(tmp_path), commands.history(small_run), strict=True):
        assert flatten(row) == pytest.approx(flatten(expected), abs=2e-4)


def test_the_best_epoch_is_tested_not_the_last(small_fields, small_set, tmp_path, monkeypatch):
    """With test a copy of val, the test metrics must be the chosen epoch's validation metrics."""
    rows = [row for row in small_set.read_text().splitlines() if not row.endswith("test")]
    rows += [row.replace(",val", ",test") for row in rows if row.endswith("val")]
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    monkeypatch.setattr(Progress, "best", property(lambda self: next(iter(self.history), None)))
    fields = {"data.labels": tmp_path / "labels.csv", "data.videos": small_set.parent}
    commands.call(*commands.training(tmp_path / "run", small_fields | fields))
    first, _, last = (row["val"] for row in commands.history(tmp_path / "run"))
    tested = commands.metrics(tmp_path / "run")
    assert {name: tested[name] for name in first} == first != last
    assert commands.saved_steps(tmp_path / "run") == [3, 9]


@pytest.mark.parametrize(
    ("epochs", "best"),
    [
        ([(90, 10, 18), (50, 40, 44), (60, 30, 40)], 2),
        ([(50, 40, 44), (50, 40, 44)], 2),
        ([(30, 0, 0), (20, 0, 0)], 1),
        ([(30, None, None), (60, None, None), (40, None, None)], 2),
    ],
)
def test_selection(epochs, best):
    progress = Progress()
    for values in epochs:
        progress.add_step({})
        groups = zip(("seen", "unseen", "harmonic_mean"), values, strict=True)
        progress.end_epoch({"open_world": {name: {"composition": value} for name, value in groups}})
    assert progress.best["epoch"] == best


def test_a_pretrained_tower_trains_only_its_adapters(clip_run):
    trained, run = commands.final_weights(clip_run), RunFolder(clip_run)
    assert np.abs(trained["video.block_1.adapters.temporal.up.kernel"]).max() > 0
    assert "video.block_1.mlp_in.kernel" in run.frozen_weights().keys() - trained.keys()


def test_resuming_with_other_maths_is_refused(small_run, small_fields, small_set, tmp_path):
    workdir = shutil.copytree(small_run, tmp_path / "run")
    changed = {"seed": 1, "torc.weight": 0.5, "data.workers": 3}
    message = commands.refusal(*commands.training(workdir, small_fields | changed))
    assert "seed was 0, and is now 1" in message
    assert "torc.weight was 1.0, and is now 0.5" in message
    assert "workers" not in message
    (tmp_path / "fewer.csv").write_text(small_set.read_text().rpartition("\n")[0])
    changed = {"data.labels": tmp_path / "fewer.csv", "data.videos": small_set.parent}
    assert "are not those" in commands.refusal(*commands.training(workdir, small_fields | changed))
    commands.assert_same_run(workdir, small_run)


def test_other_peoples_folders_are_left_alone(small_fields, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "clip"}))
    assert "not a run folder" in commands.refusal(*commands.training(tmp_path, small_fields))
    assert [path.name for path in tmp_path.iterdir()] == ["config.json"]


def test_fields_are_maths_wherever_they_change_it(small_run, small_fields, tmp_path):
    def maths(variant, cells):
        fields = small_fields | {"cpr.mixing.mask_resolution": cells}
        return load_config(f"demo:{variant}", fields).defining_fields()

    assert maths("rcore", 8) != maths("rcore", 16) == maths("rcore", None)
    assert maths("c2c", 8) == maths("c2c", None)
    workdir = shutil.copytree(small_run, tmp_path / "run")
    words = commands.training(workdir, small_fields)
    assert "was None, and is now 8" in commands.refusal(
        *words, "--config.cpr.mixing.mask_resolution=8"
    )

    manifest = json.loads((workdir / "config.json").read_text())
    manifest["config"]["loss"]["prior_weight"] = 0.1
    (workdir / "config.json").write_text(json.dumps(manifest))
    more = "--config.loss.prior_weight=0.1", "--config.train.device_batch_size=4"
    assert "a pass had 8 clips" in commands.refusal(*words, *more)


def test_a_finished_run_takes_more_epochs(small_run, small_fields, tmp_path):
    workdir = shutil.copytree(small_run, tmp_path / "run")
    assert "was 3" in commands.refusal(
        *commands.training(workdir, small_fields | {"train.epochs": 2})
    )
    commands.call(*commands.training(workdir, small_fields | {"train.epochs": 4}))
    *before, last = commands.history(workdir)
    assert before == commands.history(small_run)
    assert (last["step"], last["train"]["learning_rate"] > 0) == (12, True)
    assert commands.metrics(workdir)["provenance"]["settings"]["extended_from"] == [3]


def test_more_epochs_do_not_stretch_a_schedule_that_has_run(small_run, tmp_path):
    run, devices = RunFolder(shutil.copytree(small_run, tmp_path / "run")), Devices.first()
    run.note(config=parse(run.config.model_dump(), {"train.scale_schedule": True}).model_dump())
    stretched = parse(run.config.model_dump(), {"torc.end_epoch": 4})
    assert resuming.as_begun(stretched, run) == stretched
    longer = parse(stretched.model_dump(), {"train.epochs": 6})
    config = resuming.continued(resuming.as_begun(longer, run), run, devices)
    assert (config.train.epochs, config.torc.end_epoch) == (6, 2)
    resuming.record(config, datasets.read(config.data), run)
    assert run.manifest.extended_from == (3,)
    assert resuming.as_begun(longer, run) == config


def test_independent_components_each_keep_their_own_best_epoch(tmp_path):
    model = Recogniser(outline.architecture(load_config("demo:independent")))
    progress, checkpoints = Progress(select=BY_COMPONENT), Checkpoints(tmp_path)
    for verb, object_ in (90, 10), (20, 30), (30, 80), (40, 40):
        progress.add_step({})
        progress.end_epoch({"open_world": {"seen": {"verb": verb, "object": object_}}})
        weights = {name: w + progress.step for name, w in model.blank_trainable().items()}
        checkpoints.save(TrainState.initial(weights), progress)
    checkpoints.wait()
    for name, weight in checkpoints.best_trainable(progress, model).items():
        assert (weight == (1 if name.startswith(("video.", "head.verb_")) else 3)).all(), name
    checkpoints.close()
