"""Compositional action recognition without the object shortcut: RCORE in JAX.

The names in `__all__` are the public API. Each is imported on first use, so that scoring does not
wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from input_pipeline.datasets import register_dataset
    from input_pipeline.errors import UserError
    from rcore_jax.core.needs import Need
    from rcore_jax.core.scores import OrderProbe, Scores
    from rcore_jax.experiments.config_files import load_config
    from rcore_jax.heads import Head, register_head
    from rcore_jax.losses import LossInputs, register_loss
    from rcore_jax.predictor import Neighbour, Prediction, Predictor
    from rcore_jax.report.diagnosis import score
    from rcore_jax.timeline.frames.live import Stream, StreamEvent
    from rcore_jax.timeline.segments import Segment
    from rcore_jax.towers.video import Published, VideoTower, register_tower
    from rcore_jax.training.callbacks import Event
    from rcore_jax.training.experiment import crossvalidate, train

__all__ = [
    "Event",
    "Head",
    "LossInputs",
    "Need",
    "Neighbour",
    "OrderProbe",
    "Prediction",
    "Predictor",
    "Published",
    "Scores",
    "Segment",
    "Stream",
    "StreamEvent",
    "UserError",
    "VideoTower",
    "crossvalidate",
    "load_config",
    "register_dataset",
    "register_head",
    "register_loss",
    "register_tower",
    "score",
    "train",
]

_NAMES = {
    "input_pipeline.datasets": ["register_dataset"],
    "input_pipeline.errors": ["UserError"],
    "rcore_jax.experiments.config_files": ["load_config"],
    "rcore_jax.report.diagnosis": ["score"],
    "rcore_jax.heads": ["Head", "register_head"],
    "rcore_jax.predictor": ["Neighbour", "Prediction", "Predictor"],
    "rcore_jax.losses": ["LossInputs", "register_loss"],
    "rcore_jax.core.scores": ["OrderProbe", "Scores"],
    "rcore_jax.core.needs": ["Need"],
    "rcore_jax.timeline.frames.live": ["Stream", "StreamEvent"],
    "rcore_jax.timeline.segments": ["Segment"],
    "rcore_jax.towers.video": ["Published", "VideoTower", "register_tower"],
    "rcore_jax.training.callbacks": ["Event"],
    "rcore_jax.training.experiment": ["crossvalidate", "train"],
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
