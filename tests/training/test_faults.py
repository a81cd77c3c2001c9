"""A run that goes wrong loses nothing, and says what happened."""

import dataclasses
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import jax
import psutil
import pytest

from input_pipeline.errors import UserError
from input_pipeline.labels import contents, read_labels
from input_pipeline.loading import loader
from input_pipeline.settings import DataSettings
from rcore_jax.core.config import Config
from rcore_jax.devices import device_errors
from rcore_jax.runs.folder import RunFolder
from rcore_jax.training import loop
from rcore_jax.training.loop import Loop
from tests import commands


def interrupted(workdir, fields, moment, interrupt):
    """Starts a run, acts when it logs `moment`, and waits until all its processes have gone."""
    process = commands.start(*commands.training(workdir, fields), start_new_session=True)
    assert any(line.startswith(moment) for line in process.stdout)
    interrupt(process)
    # Workers hold the pipe too, so it closes only after the last of them.
    output, _ = process.communicate(timeout=120)
    assert "Traceback" not in output
    return process.returncode, output


def test_killed_again_and_again_it_ends_as_an_unbroken_run(small_run, small_fields, tmp_path):
    fields = small_fields | {"train.checkpoint_every_steps": 2}
    for moment, workers in ("epoch 1/", 1), ("step 7/", 0), ("epoch 3/", 0):
        interrupted(tmp_path, fields | {"data.workers": workers}, moment, lambda p: p.kill())
    assert "Resuming" in commands.succeed(*commands.training(tmp_path, fields))
    commands.assert_same_run(tmp_path, small_run)


@pytest.fixture(scope="module")
def stopped_run(small_fields, once):
    """Saved by SIGTERM at step 5, where no checkpoint was due."""

    def stop_at_step_5(workdir):
        read = loop._read

        def read_then_signal(unread, progress):
            scalars = read(unread, progress)
            if progress.step == 4:
                signal.raise_signal(signal.SIGTERM)
            return scalars

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(loop, "_read", read_then_signal)
            with pytest.raises(SystemExit, match="143"):
                commands.call(*commands.training(workdir, small_fields))

    return once("stopped_run", stop_at_step_5)


@pytest.fixture
def workdir(stopped_run, tmp_path):
    return shutil.copytree(stopped_run, tmp_path / "moved")


def test_sigterm_saves_and_a_moved_folder_resumes(workdir, small_run, small_fields, monkeypatch):
    assert commands.saved_steps(workdir) == [3, 5]
    assert RunFolder(workdir).best_weights()[1] == 1
    monkeypatch.chdir(workdir.parent)
    commands.call(*commands.training(Path("moved"), small_fields))
    commands.assert_same_run(workdir, small_run)


def test_resuming_on_other_devices_continues_the_stream(workdir, small_run, small_fields):
    commands.succeed(*commands.training(workdir, small_fields), env={"JAX_NUM_CPU_DEVICES": "2"})
    ours, expected = (commands.history(run)[-1]["train"] for run in (workdir, small_run))
    assert ours == pytest.approx(expected, abs=2e-4)


def test_ctrl_c_saves_and_leaves_no_process(small_fields, tmp_path):
    fields = small_fields | {"data.workers": 1, "train.epochs": 300}
    code, output = interrupted(
        tmp_path, fields, "step 2/", lambda p: os.killpg(p.pid, signal.SIGINT)
    )
    assert code == 130
    assert f"saved step {commands.saved_steps(tmp_path)[-1]}." in output
    assert "warn" not in output.lower()


def test_a_dead_worker_and_a_second_run_get_messages(small_fields, tmp_path):
    fields = small_fields | {"data.workers": 1, "train.epochs": 300}

    def interfere(process):
        assert "Another run is using" in commands.refusal(*commands.training(tmp_path, fields))
        for child in psutil.Process(process.pid).children():
            if "spawn_main" in " ".join(child.cmdline()):
                child.kill()

    code, output = interrupted(tmp_path, fields, "step 2/", interfere)
    assert code == 1
    assert "error: A loader worker died" in output


@pytest.mark.parametrize(("free", "workers"), [(41e9, 32), (20e9, 15), (64e6, 0)])
def test_workers_are_lowered_to_fit_the_shared_memory(free, workers, tmp_path, monkeypatch, caplog):
    """Sth-com's batch is 308 MB."""
    monkeypatch.setattr(loader, "_SHARED_MEMORY", str(tmp_path))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(9, 0, free))
    assert loader.workers_that_fit(DataSettings(workers=32), 128) == workers
    assert ("need 40,385 MB" in caplog.text) == (workers < 32)


def test_with_no_shared_memory_a_run_loads_its_own_batches(workdir, small_fields, monkeypatch):
    batches, asked = loader.training_batches, []

    def recorded(*arguments, workers, **options):
        asked.append(workers)
        return batches(*arguments, workers=workers, **options)

    monkeypatch.setattr(loader, "free_shared_memory", lambda: 0)
    monkeypatch.setattr(loader, "training_batches", recorded)
    commands.call(*commands.training(workdir, small_fields | {"data.workers": 2}))
    assert set(asked) == {0}


@pytest.mark.parametrize("flag", ["--workdir", "--config.data.cache"])
def test_a_bucket_does_not_become_a_local_folder(flag, small_fields, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    message = commands.refusal(*commands.training("run", small_fields), f"{flag}=gs://bucket/run")
    assert "Mount it" in message
    assert not any(tmp_path.iterdir())


def test_a_failed_background_save_keeps_the_last_checkpoint(workdir, small_run, small_fields):
    words = commands.training(workdir, small_fields)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (24_000, 24_000))"
    program = f"{limit}; import rcore_jax.cli; rcore_jax.cli.main()"
    environment = os.environ | {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "999"}
    result = subprocess.run(
        [sys.executable, "-c", program, *words], env=environment, capture_output=True
    )
    assert result.returncode == 1
    assert b"error: Cannot save a checkpoint" in result.stderr
    assert commands.saved_steps(workdir) == [3, 5]
    commands.call(*words)
    commands.assert_same_run(workdir, small_run)


def with_step(monkeypatch, change):
    run_to_end = Loop.run_to_end

    def changed(loop, *arguments):
        def update(state, *rest):
            return loop.update(change(state), *rest)

        return run_to_end(dataclasses.replace(loop, update=update), *arguments)

    monkeypatch.setattr(Loop, "run_to_end", changed)


def test_a_non_finite_state_is_never_saved(workdir, small_fields, monkeypatch):
    """The moments are spoilt, so this step's loss is still finite, but its weights are not."""
    with_step(
        monkeypatch,
        lambda s: s.replace(first_moments=jax.tree.map(lambda x: x / 0, s.first_moments)),
    )
    assert "not finite at step 6" in commands.refusal(*commands.training(workdir, small_fields))
    assert commands.saved_steps(workdir) == [3, 5]


def test_running_out_of_device_memory_names_the_fields(workdir, small_fields, monkeypatch):
    with_step(monkeypatch, lambda state: jax.numpy.zeros((2**30, 2**20)).block_until_ready())
    assert "Lower train.device_batch_size" in commands.refusal(
        *commands.training(workdir, small_fields)
    )


@pytest.mark.parametrize(
    ("raised", "said"),
    [
        ("INTERNAL: NCCL operation ncclGroupEnd() failed: unhandled system error", "--shm-size"),
        ("INTERNAL: NCCL failed: Cuda failure 'Out of memory'", "could not exchange data"),
        ("RESOURCE_EXHAUSTED: Shared memory size limit exceeded", "triton_gemm=false"),
        ("FAILED_PRECONDITION: DNN library initialization failed.", "fused_attention=False"),
        ("INTERNAL: CUDNN_STATUS_EXECUTION_FAILED\nin cuda_dnn.cc(5763)", "cuDNN failed"),
    ],
)
def test_a_gpu_librarys_error_is_quoted_with_its_own_advice(raised, said):
    with pytest.raises(UserError) as error, device_errors.explained(Config().data):
        raise jax.errors.JaxRuntimeError(raised)
    assert raised.splitlines()[0] in str(error.value)
    assert said in str(error.value)
    assert "Lost contact" not in str(error.value)
    assert "device_batch_size" not in str(error.value)


@pytest.mark.parametrize(
    "words", [["doctor"], ["plan", "--config=demo"], ["train", "--config=demo"]], ids=lambda w: w[0]
)
@pytest.mark.parametrize(
    ("raised", "said"),
    [
        (RuntimeError("Unable to initialize backend 'tpu': in use"), "'tpu': in use"),
        (AssertionError(), "JAX_PLATFORMS names none"),
    ],
)
def test_devices_that_do_not_start_get_a_message(words, raised, said, monkeypatch, tmp_path):
    def devices():
        raise raised

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jax, "devices", devices)
    assert said in commands.refusal(*words)


def test_skipped_clips_are_disclosed(small_fields, small_set, tmp_path, capsys):
    extra = [
        "gone.mp4,juggle,red ball,train",
        "labels.csv,grow,red ball,test",
        "1.mp4,move left,red ball,val",
    ]
    (tmp_path / "more.csv").write_text("\n".join([small_set.read_text(), *extra]))
    fields = small_fields | {"data.labels": tmp_path / "more.csv", "data.videos": small_set.parent}
    words = commands.training(tmp_path / "run", fields)
    assert "2 of 54 clips cannot be read" in commands.refusal(*words)
    commands.call(*words, "--config.data.skip_unreadable")
    assert "1.mp4: line 2; line 55" in capsys.readouterr().err
    metrics = commands.metrics(tmp_path / "run")
    assert [clip["id"] for clip in metrics["provenance"]["skipped_clips"]] == [
        "gone.mp4",
        "labels.csv",
    ]
    assert sum(metrics["clips"].values()) == 18
    assert "juggle" not in RunFolder(tmp_path / "run").vocabulary.verbs
    assert "left out: 1 in train, 1 in test" in (tmp_path / "run/report.html").read_text()
    commands.call("evaluate", f"--model={tmp_path / 'run'}")
    assert commands.metrics(tmp_path / "run/evaluation-test") == metrics


def test_tables_and_vocabularies_past_their_limits(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text("\n".join(["path,verb,object", *(f"{i}.mp4,v{i},o{i}" for i in range(2001))]))
    with pytest.raises(UserError, match="2,001 verbs and 2,001 objects are past the limits"):
        _ = read_labels(path).vocabulary
    os.truncate(path, contents.MAX_FILE_BYTES + 1)
    with pytest.raises(UserError, match="larger than 128 MiB"):
        read_labels(path)
