"""A step computes the same on any number of devices, in any number of passes."""

import json

import jax
import numpy as np
import pytest

from rcore_jax import losses
from rcore_jax.devices import Devices
from rcore_jax.experiments.config_files import load_config
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.planning import outline
from rcore_jax.runs.state import TrainState
from rcore_jax.training.step import Constants, Step
from tests import commands, reference

CLIPS = 32
FIELDS = {
    "data.frames": 2,
    "data.resolution": 16,
    "model.video.scratch.layers": 1,
    "model.video.scratch.width": 8,
    "model.head.hidden": 8,
}


def print_scalars():
    """Run in a process of its own, which has eight devices."""
    config = load_config("demo", FIELDS)
    assert (config.train.batch_size, config.cpr.group_size) == (CLIPS, 16)
    architecture = outline.architecture(config)
    weights = Recogniser(architecture).initialise(0, {})
    verbs, objects = outline.vocabulary().shape
    rng = np.random.default_rng(0)
    verb = rng.integers(verbs, size=CLIPS)
    # With few seen pairs, each pair that a mix adds to a label set shows in the loss.
    seen = np.zeros((verbs, objects), int)
    seen[verb, 0] = 1
    batch = {
        "clips": rng.integers(256, size=(CLIPS, 2, 16, 16, 3), dtype=np.uint8),
        "verb": verb,
        "object": np.zeros(CLIPS, int),
        "donor_verb": verb,
        "donor_object": rng.integers(1, objects, size=CLIPS),
        "mix_weight": rng.random(CLIPS, np.float32) / 2,
        "extras": np.zeros((CLIPS, 0), int),
    }
    for count, passes in (1, 1), (1, 4), (2, 4), (8, 1), (8, 4):
        devices = Devices.of(jax.devices()[:count])
        model = Recogniser(architecture, devices.compute(config.train))
        trainable, frozen = model.partition(weights)
        state = devices.replicate(TrainState.initial(trainable))
        constants = devices.replicate(Constants(frozen, losses.Pairs(seen, seen > 0), 0))
        _, scalars = Step(model, config, 1, passes).jitted()(state, constants, devices.shard(batch))
        print(json.dumps({name: float(value) for name, value in scalars.items()}))


def test_one_two_and_eight_devices_in_one_and_four_passes_give_the_same_losses():
    program = f"import {__name__} as this; this.print_scalars()"
    lines = commands.python(
        program, env={"JAX_NUM_CPU_DEVICES": "8"}, cwd=reference.DATA.parents[1]
    )
    alone, *others = map(json.loads, lines.splitlines())
    assert others == [pytest.approx(alone, rel=1e-5, abs=1e-6)] * 4
