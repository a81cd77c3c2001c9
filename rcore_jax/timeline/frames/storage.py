"""An `Hmm` as the arrays of a run's `frame_model.safetensors`. Their names are its format."""

import numpy as np

from input_pipeline.errors import UserError
from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline.frames.context import ContextStacker
from rcore_jax.timeline.frames.hmm import Hmm

FORMAT_VERSION = 1


def write(hmm: Hmm, run: RunFolder) -> None:
    """Stores the model in the run. The arrays' names are those of the file's format."""
    stacker = hmm.stacker
    arrays = {
        "format_version": np.array(FORMAT_VERSION),
        "context.typical": np.array(stacker.typical_steps),
        "context.is_relative": np.array(stacker.subtracts_background),
        "context.components": stacker.principal_axes,
        "context.mean": stacker.mean,
        "context.scale": stacker.scale,
        "projection": hmm.projection,
        "verb_means": hmm.verb_means,
        "object_means": hmm.object_means,
        "unit_means": hmm.state_means,
        "pairs": hmm.chain_pairs,
        "mean_steps": hmm.mean_steps,
        "successions": hmm.bigrams,
        "weight": np.array(hmm.emission_weight),
    }
    if hmm.adapts_pace:
        arrays["adapts_pace"] = np.array(True)
    run.write_frame_model(arrays)


def read(run: RunFolder) -> Hmm | None:
    """Returns what `write` stored, or None if the run learnt from cut clips alone."""
    arrays = run.frame_model()
    if arrays is None:
        return None
    if arrays["format_version"].item() > FORMAT_VERSION:
        raise UserError(f"{run.path} was written by a newer rcore-jax. Upgrade to read it.")
    stacker = ContextStacker(
        typical_steps=float(arrays["context.typical"].item()),
        subtracts_background=bool(arrays["context.is_relative"].item()),
        principal_axes=arrays["context.components"],
        mean=arrays["context.mean"],
        scale=arrays["context.scale"],
    )
    return Hmm(
        stacker=stacker,
        projection=arrays["projection"],
        verb_means=arrays["verb_means"],
        object_means=arrays["object_means"],
        state_means=arrays["unit_means"],
        chain_pairs=arrays["pairs"],
        mean_steps=arrays["mean_steps"],
        bigrams=arrays["successions"],
        emission_weight=arrays["weight"].item(),
        adapts_pace="adapts_pace" in arrays,
    )
