"""`rcore plan`, and the passes that training chooses in the same way."""

import importlib.util
import json
import math
import re
import socket

import jax
import numpy as np
import pytest

from input_pipeline.errors import UserError
from rcore_jax.core.config import flatten
from rcore_jax.devices import Devices
from rcore_jax.experiments import building
from rcore_jax.experiments.config_files import load_config
from rcore_jax.losses import Pairs
from rcore_jax.planning import counts, outline, plan, targets
from rcore_jax.runs.folder import RunFolder
from rcore_jax.training import compiling
from tests import commands, model_folders

SMALL = {"data.frames": 2, "model.video.scratch.layers": 2, "train.batch_size": 8}


def planned(capsys, config, fields):
    flags = [f"--config.{name}={value}" for name, value in fields.items()]
    commands.call("plan", f"--config={config}", "--json", *flags)
    return json.loads(capsys.readouterr().out)


@pytest.fixture
def no_network(monkeypatch):
    attempts = []

    def refuse(*address, **options):
        attempts.append(address)
        raise OSError("no network")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    yield
    assert not attempts


@pytest.mark.usefixtures("no_network")
def test_a_plan_counts_the_real_step(capsys):
    made = planned(capsys, "demo", SMALL | {"data.workers": 3})
    assert (made["fits"], made["passes"], made["clips_per_pass"]) == (True, 1, 8)
    config = load_config("demo", SMALL)
    step = compiling.step_for(config, outline.architecture(config), Devices.first(), 1)
    # Each weight is there with its two moments.
    state = 3 * 4 * sum(map(math.prod, step.model.shapes().values()))
    assert state < made["memory_gib"] * 2**30 < 20 * state
    assert made["traffic_gb"] * 1e9 > 2 * state
    arguments = compiling.abstract_arguments(step, Devices.first(), Pairs.of(outline.vocabulary()))
    products = counts.matrix_work(jax.make_jaxpr(step.update)(*arguments))
    assert products < made["tflop"] * 1e12 < 3 * products
    assert made["host"]["shared_memory_gb"] * 1e9 == pytest.approx((4 * 3 + 3) * 8 * 2 * 32**2 * 3)


def test_a_hosts_cores_follow_the_devices_rate_but_a_tiny_step_needs_few(monkeypatch):
    config = load_config("demo", SMALL)
    assert (
        plan.plan(config, targets.Target(Devices.first(), math.inf, lambda _: 1e15))["host"][
            "cores"
        ]
        == 2
    )
    monkeypatch.setattr(plan, "_LEAST_PASS_SECONDS", 0)
    slow, faster, fastest = (
        plan.plan(config, targets.Target(Devices.first(), math.inf, lambda _, r=rate: r))["host"]
        for rate in (1e9, 5e12, 1e15)
    )
    assert (slow["cores"], slow["workers"], slow["keeps_up"]) == (2, 1, True)
    assert 2 < faster["cores"] < 17
    assert (fastest["cores"], fastest["keeps_up"]) == (17, False)


def test_what_cannot_fit_is_said_not_to(capsys, monkeypatch):
    monkeypatch.setattr(Devices, "memory_limit", lambda self: 1000)
    commands.call("plan", "--config=demo", *(f"--config.{k}={v}" for k, v in SMALL.items()))
    output = capsys.readouterr().out
    assert "does not fit" in output
    assert "8 pass(es) of 1 clip(s) a device, with train.remat" in output


@pytest.mark.usefixtures("no_network")
@pytest.mark.parametrize(
    ("name", "millions"),
    [("custom", 29), ("sthcom", 143), ("sthcom:internvideo2_1b", 1294), ("havid", 35)],
)
def test_shipped_configs_are_outlined_with_no_download(name, millions):
    step = compiling.step_for(c := load_config(name), outline.architecture(c), Devices.first(), 1)
    assert round(sum(map(math.prod, step.model.shapes().values())) / 1e6) == millions


@pytest.mark.usefixtures("no_network")
def test_another_model_is_outlined_from_its_folder_or_refused(once, clip_run):
    fields = {"model.video.pretrained": once("clip", model_folders.write_clip)}
    config = load_config("sthcom", fields | {"data.resolution": 16})
    real, _ = building.load(config, RunFolder(clip_run).vocabulary)
    for ours in (
        config,
        load_config("sthcom", {"model.start_from": clip_run, "data.resolution": 16}),
    ):
        outlined = outline.architecture(ours)
        assert outlined.video.transformer == real.video.transformer
        assert outlined.labels.transformer == real.labels.transformer
    with pytest.raises(UserError, match="downloads nothing"):
        outline.architecture(load_config("custom", {"model.video.pretrained": "nobody/nothing"}))


def test_the_quick_models_towers_are_planned(quick_fields, capsys):
    made = planned(capsys, "quick", quick_fields)
    assert (made["program"], made["clips_per_pass"], made["fits"]) == ("frozen towers", 1, True)
    assert made["tflop"] > 0


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("h1000", "Give one of a100"),
        ("h100:0", "Give one of"),
        ("", "Give one of"),
        ("h100:12", "A host has 8"),
        ("v5e", "as 2x2."),
        ("v4:2x2", "as 2x2x1"),
        ("v5e:64x64", "more than 1,024"),
    ],
)
def test_a_wrong_target_is_refused(target, said):
    assert said in commands.refusal("plan", "--config=demo", f"--target={target}")


@pytest.mark.parametrize(
    ("new", "old", "share"), [("", "", 0.75), ("0.9", "", 0.9), ("", "0.5", 0.5)]
)
def test_a_named_gpu_has_the_memory_that_jax_would_take(new, old, share, monkeypatch):
    monkeypatch.setattr(targets, "_absent", lambda *names, **options: Devices.first())
    monkeypatch.setenv("XLA_FLAGS", "")
    monkeypatch.setenv("XLA_CLIENT_MEM_FRACTION", new)
    monkeypatch.setenv("XLA_PYTHON_CLIENT_MEM_FRACTION", old)
    assert targets.named("h100").memory == pytest.approx(share * 85e9, rel=0.01)


def planned_for(target, config, fields):
    """In a process of its own, since a named target changes JAX's settings."""
    flags = [f"--config.{name}={value}" for name, value in fields.items()]
    words = "plan", f"--config={config}", f"--target={target}", "--json", *flags
    output, _ = commands.start(*words, env={"XLA_FLAGS": ""}).communicate()
    compilers = ["libtpu"] if target[0] == "v" else ["jax_cuda13_plugin", "jax_cuda12_plugin"]
    if not any(map(importlib.util.find_spec, compilers)):
        assert "comes with `pip install" in output
        pytest.skip(f"needs {compilers[0]}")
    assert "cuDNN refuses" not in output
    return json.loads(output[output.index("{\n") : output.rindex("}") + 1])


def test_products_that_triton_cannot_tile_unaided_compile_for_a_gpu():
    assert planned_for("h100", "quick", {})["fits"]


@pytest.mark.parametrize("target", ["h100:4", "v5e:2x2"])
def test_the_step_compiles_for_an_accelerator_that_is_not_here(target):
    made = planned_for(target, "demo", SMALL)
    assert (made["precision"], made["clips_per_pass"], made["fits"]) == ("bfloat16", 2, True)
    assert 0 < made["memory_gib"] < 0.1
    # The gradients of a quarter of a million weights are summed.
    assert made["exchanged_mb"] > 0.4


def test_remat_saves_as_much_on_several_gpus_as_on_one():
    fields = {"model.video.scratch.layers": 6, "model.labels.kind": "table"}
    one, two = (
        planned_for(f"h100:{n}", "sthcom:internvideo2_1b", fields | {"train.batch_size": 16 * n})
        for n in (1, 2)
    )
    assert two["memory_gib"] == pytest.approx(one["memory_gib"], rel=0.1)


def test_collectives_are_read_from_a_program():
    program = """
      %a = (f32[3,4]{1,0}, /*index=1*/f32[], pred[5]{0}) all-reduce(%x, %y, %z), channel_id=1
      %b = bf16[8,2]{1,0} all-gather(%a), dimensions={0}
      %c = f32[9]{0} add(%all-reduce.1, %all-gather.2)
      %d = (bf16[2,2]{1,0}, bf16[8,2]{1,0}) all-gather-start(%a), dimensions={0}
      %e = bf16[8,2]{1,0} all-gather-done(%d)
    """
    assert counts.collectives(program) == [("all-reduce", 57), *[("all-gather", 32)] * 2]


def chosen(workdir):
    return RunFolder(workdir).manifest.step


def test_training_takes_more_passes_to_fit_and_learns_the_same(
    small_run, small_fields, tmp_path, monkeypatch, capsys
):
    whole = chosen(small_run)
    assert (whole["passes"], whole["clips_per_pass"]) == (1, 8)
    monkeypatch.setattr(Devices, "memory_limit", lambda self: whole["memory_gib"] * 2**30)
    commands.call(*commands.training(tmp_path, small_fields))
    assert re.search("8 clip.* does not fit.* train.device_batch_size=7", capsys.readouterr().err)
    assert (chosen(tmp_path)["passes"], chosen(tmp_path)["clips_per_pass"]) == (2, 4)
    assert RunFolder(tmp_path).config == RunFolder(small_run).config
    for row, expected in zip(commands.history(tmp_path), commands.history(small_run), strict=True):
        assert flatten(row) == pytest.approx(flatten(expected), abs=2e-4)


@pytest.mark.parametrize(("prior", "passes"), [(0.0, 4), (0.1, 1)])
def test_a_compiler_that_runs_out_of_memory_is_given_less(prior, passes, monkeypatch):
    """As a TPU's does. A loss that compares the clips of a pass must keep them all."""

    class Refusing:
        def __init__(self, step):
            self.fits = step.clips_per_pass <= 2 or step.model.compute.remat

        def compile(self):
            if not self.fits:
                raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Ran out of memory in hbm")
            return jax.jit(lambda x: -x).lower(np.float32(1)).compile()

        trace = lower = lambda self, *arguments: self

    monkeypatch.setattr(compiling, "_jitted", Refusing)
    config, devices = load_config("demo", SMALL | {"loss.prior_weight": prior}), Devices.first()
    step = compiling.step_for(config, outline.architecture(config), devices, 1)
    step, program = compiling.fitted(step, devices, (), 2**30)
    assert (step.accumulation_steps, step.model.compute.remat) == (passes, passes == 1)
    assert program.share_of(2**30) < 1
