"""Compositional action recognition without the object shortcut: RCORE in JAX.

The names in `__all__` are the public API. Each is imported on first use, so that scoring does not
wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from input_pipeline.errors import UserError
    from rcore_jax.config_files import load_config
    from rcore_jax.diagnosis import score
    from rcore_jax.predictor import Prediction, Predictor
    from rcore_jax.training.experiment import train

__all__ = ["Prediction", "Predictor", "UserError", "load_config", "score", "train"]

_MODULES = {
    "Prediction": "rcore_jax.predictor",
    "Predictor": "rcore_jax.predictor",
    "UserError": "input_pipeline.errors",
    "load_config": "rcore_jax.config_files",
    "score": "rcore_jax.diagnosis",
    "train": "rcore_jax.training.experiment",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
