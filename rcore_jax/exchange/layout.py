"""Our weights as the authors' state dict, and back."""

from collections.abc import Mapping

import numpy as np

from rcore_jax.models import text
from rcore_jax.models.architecture import Architecture, JointSpec, TextSpec
from rcore_jax.models.lora import TARGETS
from rcore_jax.models.recogniser import Recogniser, moved
from rcore_jax.weights import authors, keys
from rcore_jax.weights.keys import Key, Tensors

_CLIP_LOGIT_SCALE = np.log(100, dtype=np.float32)


def buffer_names(kind: str) -> tuple[str, str]:
    """Each class's start token, and all its tokens after the context."""
    learner = authors.PROMPT_LEARNERS[kind]
    return f"{learner}.token_prefix", f"{learner}.token_suffix"


def with_lora_merged(weights: Tensors, architecture: Architecture) -> tuple[Tensors, Architecture]:
    """The same function with no LoRA. Its towers share nothing, since each has other matrices."""
    video, model = architecture.video, Recogniser(architecture)
    if not isinstance(video, JointSpec) or video.first_adapted_layer is None:
        return weights, architecture
    merged = dict(weights)
    for tower in architecture.video_towers:
        own = model.tower_weights(weights, tower)
        for layer in range(video.first_adapted_layer, video.transformer.layers):
            for lora, matrix in TARGETS.items():
                block = f"video.block_{layer}"
                change = own[f"{block}.{lora}.down"] @ own[f"{block}.{lora}.up"]
                name = f"{block}.{matrix}"
                own[name] = own[name] + video.lora.alpha / video.lora.rank * change
        merged |= moved(own, "video", tower)
    plain = video.model_copy(update={"first_adapted_layer": None, "frozen": False})
    return merged, architecture.model_copy(update={"video": plain})


def to_state_dict(weights: Tensors, architecture: Architecture) -> Tensors:
    state: Tensors = {}
    for key in authors.table(architecture):
        state |= key.to_theirs(weights[key.ours])
    if isinstance(architecture.labels, TextSpec):
        state["logit_scale"] = np.asarray(_CLIP_LOGIT_SCALE)
        for kind in authors.PROMPT_LEARNERS:
            state |= buffers(
                kind, weights[f"labels.{kind}_prompts.tokens"], architecture.labels.positions
            )
    return state


def buffers(kind: str, tokens: np.ndarray, positions: int) -> Tensors:
    """The last stored token of each class is its padding."""
    padded = tokens[:, np.minimum(np.arange(positions), tokens.shape[1] - 1)]
    return dict(zip(buffer_names(kind), (padded[:, :1], padded[:, text.NAME_START :]), strict=True))


def from_state_dict(
    state: Mapping[str, np.ndarray], architecture: Architecture, source: str
) -> tuple[Tensors, Tensors]:
    """Our weights, and the tensors that an export needs to give this state dict back whole."""
    table, shapes, spec = (
        authors.table(architecture),
        Recogniser(architecture).shapes(),
        architecture.labels,
    )
    if not isinstance(spec, TextSpec):
        return keys.convert(state, table, shapes, source), {}
    state = {"logit_scale": np.asarray(_CLIP_LOGIT_SCALE), **state}
    kept = {"logit_scale": np.asarray(state.pop("logit_scale"), np.float32)}
    for kind in authors.PROMPT_LEARNERS:
        classes, _, width = shapes[f"labels.{kind}_prompts.tokens"]
        for name, length in zip(
            buffer_names(kind), (1, spec.positions - text.NAME_START), strict=True
        ):
            table.append(Key(name, (name,)))
            shapes[name] = classes, length, width
    weights = keys.convert(state, table, shapes, source)
    for kind in authors.PROMPT_LEARNERS:
        prefix, suffix = (kept.setdefault(name, weights.pop(name)) for name in buffer_names(kind))
        name = f"labels.{kind}_prompts.tokens"
        context = np.zeros_like(suffix[:, : text.CONTEXT_TOKENS])
        weights[name] = np.concatenate([prefix, context, suffix], axis=1)[:, : shapes[name][1]]
    return weights, kept
