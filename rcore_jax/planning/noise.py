"""Seeded noise in place of weights and clips, for an outlined model."""

import numpy as np

from input_pipeline.loading.training_set import Batch
from rcore_jax.core.config import Config
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.planning.outline import OBJECTS, vocabulary


def weights(model: Recogniser) -> Weights:
    """Returns small random weights, around 1 for the norms' scales and around 0 for all others."""
    rng = np.random.default_rng(0)
    noise = {}
    for name, shape in model.shapes().items():
        mean = 1.0 if name.endswith(".scale") else 0.0
        noise[name] = mean + 0.02 * rng.standard_normal(shape, np.float32)
    return noise


def batch(config: Config, clips: int) -> Batch:
    """Returns random pixels with seen pairs as labels. If the config mixes, every clip is mixed."""
    rng = np.random.default_rng(0)
    side = config.data.resolution
    pairs = rng.choice(np.flatnonzero(vocabulary().seen), clips)
    verbs, objects = np.divmod(pairs, OBJECTS)
    donor_objects, mix_weight = objects, 0.0
    if config.cpr.mixing.probability:
        donor_objects, mix_weight = (objects + 1) % OBJECTS, 0.25
    return Batch(
        clips=rng.integers(0, 256, (clips, config.data.frames, side, side, 3), np.uint8),
        verb=verbs.astype(np.int32),
        object=objects.astype(np.int32),
        donor_verb=verbs.astype(np.int32),
        donor_object=donor_objects.astype(np.int32),
        mix_weight=np.full(clips, mix_weight, np.float32),
        extras=np.zeros((clips, len(config.model.head.extras)), np.int32),
    )
