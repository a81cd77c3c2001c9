"""Whatever stops a writer, the earlier model and its results stay, and the next try works."""

import errno
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rcore_jax
from input_pipeline import files
from rcore_jax.evaluation.results import Results
from rcore_jax.exchange import card
from rcore_jax.report import pages
from rcore_jax.runs import stored_results
from rcore_jax.runs.folder import RunFolder
from rcore_jax.training.fitting import Fitting
from tests import commands
from tests.reference import DATA


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


FULL_DISK = raising(OSError(errno.ENOSPC, "No space left on device"))


def test_a_refit_that_fails_or_is_killed_leaves_the_old_run(
    light_run, light_fields, tmp_path, monkeypatch
):
    run = shutil.copytree(light_run, tmp_path / "run")
    (run / "evaluation-val").mkdir(exist_ok=True)
    shutil.copy(run / "metrics.json", run / "evaluation-val")
    old, config = contents(run), rcore_jax.load_config("quick:light", light_fields)
    with monkeypatch.context() as patch:
        patch.setattr(Fitting, "learn_fold", raising(KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            rcore_jax.crossvalidate(config, run)
    assert contents(run) == old

    rename = Path.replace

    def copy_halfway(source, target):
        if target == run / "metrics.json":
            for name in "model", "results":
                shutil.copytree(run, tmp_path / name)
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", copy_halfway)
    rcore_jax.train(config, run)
    assert contents(run).keys() == old.keys()
    assert not contents(run / "evaluation-val")
    assert contents(RunFolder(tmp_path / "model").path) == old
    assert contents(Results.read(tmp_path / "results").folder) == old


def test_a_run_keeps_its_model_until_its_further_epochs_are_tested(
    small_run, small_fields, tmp_path, monkeypatch
):
    run = shutil.copytree(small_run, tmp_path / "run")
    words = commands.training(run, small_fields | {"train.epochs": 4})
    with monkeypatch.context() as patch:
        patch.setattr(pages, "report", FULL_DISK)
        assert "No space" in commands.refusal(*words)
    assert contents(run) | {"config.json": 0} == contents(small_run) | {"config.json": 0}
    assert stored_results.metrics(RunFolder(run)) == commands.metrics(small_run)
    commands.call(*words)
    assert len(commands.history(run)) == 4
    assert stored_results.metrics(RunFolder(run))["provenance"]["settings"]["extended_from"] == [3]


def test_a_failed_import_can_be_tried_again(small_set, tmp_path, monkeypatch):
    weights = DATA / "stored/v3/export/model.safetensors"
    words = "import", weights, f"--labels={small_set}", f"--out={tmp_path}"
    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "write_best_weights", FULL_DISK)
        assert "No space" in commands.refusal(*words)
    commands.call(*words)
    assert "not empty" in commands.refusal(*words)


def test_the_next_export_removes_what_a_killed_one_left(small_run, tmp_path, monkeypatch):
    def copy_and_stop(*_):
        shutil.copytree(tmp_path / "first", tmp_path / "killed")
        raise OSError

    (tmp_path / "first").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(card, "render", copy_and_stop)
        commands.refusal("export", f"--model={small_run}", f"--out={tmp_path / 'first'}")
    assert [*(tmp_path / "killed").glob(".*")]
    commands.call("export", f"--model={small_run}", f"--out={tmp_path / 'killed'}")
    assert not [*(tmp_path / "killed").glob(".*")]
    assert files.read_json(tmp_path / "killed/model.json")


def test_a_failed_checkpoint_gives_its_reason_and_no_tracebacks(tmp_path):
    """In a process of its own, since pytest takes over the log and unraisable errors."""
    program = f"""
import pathlib, resource, sys, numpy as np
from rcore_jax import UserError
from rcore_jax.runs.checkpoints import Checkpoints, Progress, TrainState

checkpoints = Checkpoints(pathlib.Path({str(tmp_path)!r}))
state = TrainState.initial({{f"w{{i}}": np.random.rand(9999) for i in range(30)}})
resource.setrlimit(resource.RLIMIT_FSIZE, (24_000, 24_000))
try:
    checkpoints.save(state, Progress(step=1))
    checkpoints.wait()
except UserError as error:
    sys.exit(str(error))
"""
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert f"Cannot save a checkpoint in {tmp_path}: File too large" in said
    assert "Traceback" not in said
