"""Our weights as a state dict in the authors' layout, and back. Each part knows its own keys."""

import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np

from rcore_jax.models.architecture import Architecture
from rcore_jax.models.recogniser import Recogniser, without
from rcore_jax.weights import keys
from rcore_jax.weights.keys import Key, Tensors, renamed


def key_table(architecture: Architecture) -> list[Key]:
    """Maps each of the model's weights to its PyTorch name, except LoRA's and the buffers."""
    model = Recogniser(architecture)
    names = model.shapes()
    head_keys = model.head.key_table()
    if head_keys is None:
        head_keys = keys.by_convention(names, "head.", "own_head.")
    table = [key for key in model.labels.key_table() + head_keys if key.ours in names]
    tower_keys = [key for key in model.video.key_table() if key.ours in names]
    for tower in architecture.video_towers:
        for key in tower_keys:
            own_name = tower + key.ours.removeprefix("video")
            # A frozen weight that towers share is written out for each.
            ours = own_name if own_name in names else key.ours
            theirs = tuple(f"{tower}_encoder.{name}" for name in key.theirs)
            table.append(dataclasses.replace(key, ours=ours, theirs=theirs))
    return table


def with_lora_merged(weights: Tensors, architecture: Architecture) -> tuple[Tensors, Architecture]:
    """Returns equivalent weights and architecture, with LoRA merged into the matrices."""
    model = Recogniser(architecture)
    merged: Tensors = {}
    for tower in architecture.video_towers:
        plain, own = architecture.video.without_lora(model.tower_weights(weights, tower))
        merged |= renamed(own, "video", tower)
    return weights | merged, architecture.model_copy(update={"video": plain})


def to_state_dict(weights: Tensors, architecture: Architecture) -> Tensors:
    """Returns our weights under PyTorch's names and in its layouts, with the prompts' buffers."""
    state = Recogniser(architecture).labels.to_buffers(weights)
    for key in key_table(architecture):
        state |= key.to_theirs(weights[key.ours])
    return state


def from_state_dict(
    state: Mapping[str, np.ndarray], architecture: Architecture, source: str
) -> tuple[Tensors, Tensors]:
    """Converts a state dict to our weights, and the buffers that an export needs to restore it.

    Tensors that the model has no place for are passed over: `unused` names them.
    """
    model = Recogniser(architecture)
    scalars: Tensors = {}
    buffer_shapes = {}
    for name, blank in _blank_buffers(model).items():
        if blank.ndim:
            buffer_shapes[name] = blank.shape
        else:
            # A scalar, such as CLIP's unused scale, may be absent.
            scalars[name] = np.asarray(state.get(name, blank), np.float32)

    table = key_table(architecture) + [Key(name, (name,)) for name in buffer_shapes]
    left_out = scalars.keys() | unused(state, architecture)
    tensors = without(dict(state), left_out)
    weights = keys.convert(tensors, table, model.shapes() | buffer_shapes, source)
    buffers = {name: weights.pop(name) for name in buffer_shapes} | scalars
    return weights | model.labels.from_buffers(buffers), buffers


def unused(names: Iterable[str], architecture: Architecture) -> list[str]:
    """Returns those of a state dict's names that are no part of this model."""
    weights = {name for key in key_table(architecture) for name in key.theirs}
    buffers = _blank_buffers(Recogniser(architecture)).keys()
    return sorted(set(names) - weights - buffers)


def _blank_buffers(model: Recogniser) -> Tensors:
    """Returns the state dict's buffers for weights of zero, to learn their names and shapes."""
    blank = {name: np.broadcast_to(np.float32(0), shape) for name, shape in model.shapes().items()}
    return model.labels.to_buffers(blank)
