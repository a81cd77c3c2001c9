"""Before an export is written, each form of the model must give JAX's outputs on a seeded clip."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np
import scipy.special
from jaxtyping import UInt8

from input_pipeline.errors import UserError
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.core.prior import PairPrior
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.weights.keys import Tensors

if TYPE_CHECKING:
    import torch

_TOLERANCE = 1e-3


@dataclasses.dataclass(frozen=True)
class Probe:
    """Clips of noise, JAX's scores for them, and the scale of the logits in each softmax."""

    clips: UInt8[np.ndarray, "B T R R 3"]
    scores: Tensors
    scales: dict[str, float]

    @classmethod
    def of(cls, model: Recogniser, weights: Tensors, description: dict[str, Any]) -> Self:
        """Runs the JAX model on a seeded clip, at the prior of the export's `description`."""
        sizes = description["preprocessing"]
        shape = 1, sizes["frames"], sizes["resolution"], sizes["resolution"], 3
        clips = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        forward = jax.jit(Recogniser.forward, static_argnums=0)
        scores = jax.device_get(forward(model, weights, clips))
        head = model.architecture.head
        prior = PairPrior(**description["prior"])
        pair = scores.pair + prior.offsets(Vocabulary.from_json(description).seen, head.logit_scale)
        expected = {"verb": scores.verb, "object": scores.object, "pair": pair}
        expected.update(zip(head.extras, scores.extras, strict=True))
        scales = {"probability": head.logit_scale}
        if description["temperature"]:
            scales["confidence"] = head.logit_scale / description["temperature"]
        return cls(clips, expected, scales)

    @property
    def outputs(self) -> list[str]:
        """The names of the outputs to compare: the scores, their softmaxes, then any extras."""
        usual = ["verb", "object", "pair"]
        extras = [name for name in self.scores if name not in usual]
        return usual + list(self.scales) + extras

    def check(self, outputs: Mapping[str, Any], form: str, remedy: str) -> float:
        """Returns the largest difference from JAX, or raises if too large. −inf must match −inf.

        The error calls the model that gave the `outputs` its `form`, and ends with `remedy`.
        """
        largest = 0.0
        for name in self.outputs:
            if name in self.scales:
                # From its own scores, since a low temperature magnifies their last digits.
                logits = self.scales[name] * np.asarray(outputs["pair"]).astype(np.float64)
                ours = scipy.special.softmax(logits, (1, 2))
            else:
                ours = self.scores[name]
            theirs = np.asarray(outputs.get(name, ()))
            largest = max(largest, checked_difference(ours, theirs, name, form, remedy))
        return largest


def checked_difference(
    ours: np.ndarray, theirs: np.ndarray, name: str, form: str, remedy: str
) -> float:
    """Does `Probe.check` for the one output `name`, which JAX computes as `ours`."""
    if theirs.shape != ours.shape:
        raise UserError(
            f"{form} gives no `{name}` of the shape {list(ours.shape)}, so nothing was exported. "
            f"{remedy}"
        )
    unequal = ours != theirs
    difference = float(np.abs(ours[unequal] - theirs[unequal]).max(initial=0))
    if not np.allclose(theirs, ours, _TOLERANCE, _TOLERANCE):
        raise UserError(
            f"{form}'s scores differ from JAX's by up to {difference:.2g} in `{name}`, so nothing "
            f"was exported. {remedy}"
        )
    return difference


def load_twin(source: str, description: dict[str, Any], state: Tensors) -> "torch.nn.Module":
    """Builds the PyTorch model as its user will: from the very text of `rcore_torch.py`."""
    import torch

    module: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, "rcore_torch.py", "exec"), module)
    try:
        twin = module["Rcore"](description)
        twin.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
    except (RuntimeError, ValueError) as error:
        raise UserError(f"The PyTorch twin does not fit this model. {error}") from None
    return twin.eval().requires_grad_(False)


def check_twin(twin: "torch.nn.Module", probe: Probe) -> float:
    """Returns the twin's largest difference from JAX on the probe, or raises if too large."""
    import torch

    return probe.check(
        twin(torch.tensor(probe.clips)),
        "The PyTorch twin",
        "If the twin is a plug-in's, make it compute what its Flax module does.",
    )
