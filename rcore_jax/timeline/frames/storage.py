"""An `Hmm` in a run's `frame_model.safetensors`."""

import numpy as np

from input_pipeline.errors import UserError
from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline.frames.hmm import Hmm

FORMAT_VERSION = 1


def write(hmm: Hmm, run: RunFolder) -> None:
    """Stores the model in the run."""
    run.write_frame_model({"format_version": np.array(FORMAT_VERSION)} | hmm.to_arrays())


def read(run: RunFolder) -> Hmm | None:
    """Returns what `write` stored, or None if the run learnt from cut clips alone."""
    arrays = run.frame_model()
    if arrays is None:
        return None
    if arrays["format_version"].item() > FORMAT_VERSION:
        raise UserError(f"{run.path} was written by a newer rcore-jax. Upgrade to read it.")
    return Hmm.from_arrays(arrays)
