"""A run's curves and hyperparameters, as TensorBoard reads them."""

import importlib
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

from rcore_jax.evaluation import headline


class EventWriter:
    """Writes a run's event file in `folder`, beginning after `first_step`."""

    def __init__(
        self, folder: Path, hyperparameters: Mapping[str, object], first_step: int
    ) -> None:
        library = _without_torch("tensorboardX")
        # `purge_step` hides what a killed run logged after its last checkpoint.
        self._writer = library.SummaryWriter(str(folder), purge_step=first_step + 1)
        shown = {
            name: value if isinstance(value, int | float) else str(value)
            for name, value in hyperparameters.items()
        }
        # `add_hparams` would start another run, without this one's curves.
        experiment, start, _ = library.summary.hparams(shown, dict.fromkeys(_compared_tags(), 0))
        self._writer.file_writer.add_summary(experiment)
        self._writer.file_writer.add_summary(start)

    def write(self, step: int, numbers: Mapping[str, float]) -> None:
        for tag, value in numbers.items():
            self._writer.add_scalar(tag, value, step)
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


def _compared_tags() -> list[str]:
    """Returns the tags of the metrics that TensorBoard's table of hyperparameters shows."""
    paths = [path.replace(".", "/") for path in headline.PATHS.values()]
    return [f"{split}/{path}" for split in ("val", "test") for path in paths]


def _without_torch(name: str) -> ModuleType:
    """Imports a module with PyTorch hidden, which would take seconds and load CUDA libraries."""
    if "torch" in sys.modules:
        return importlib.import_module(name)
    sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        return importlib.import_module(name)
    finally:
        del sys.modules["torch"]
