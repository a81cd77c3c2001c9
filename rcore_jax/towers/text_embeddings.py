"""Texts as a frozen encoder reads them, for heads that learn no prompts."""

from collections.abc import Sequence

import jax
import numpy as np
from flax import traverse_util
from jaxtyping import Float

from input_pipeline import cache
from input_pipeline.cache.fingerprints import digest, state_of
from input_pipeline.clips import Source
from input_pipeline.errors import UserError
from input_pipeline.settings import DataSettings
from rcore_jax.core.config import ModelSettings
from rcore_jax.core.scores import normalise
from rcore_jax.layers.compute import Compute
from rcore_jax.towers import families, prompts
from rcore_jax.weights import hub

_TEXTS_AT_ONCE = 64
# Raise it whenever the same files would give other vectors.
_VERSION = 1


class TextReader:
    """Gives a unit vector for each text. It loads an encoder only for texts that are not cached."""

    def __init__(self, model: ModelSettings, data: DataSettings) -> None:
        self._default_model = str(model.labels.pretrained or model.video.pretrained)
        self._default_tokenizer = model.labels.tokenizer
        self._data = data
        self._vectors_by_model: dict[str, dict[str, np.ndarray]] = {}

    def __call__(
        self, texts: Sequence[str], model: str | None = None
    ) -> Float[np.ndarray, "texts D"]:
        """Embeds the texts with the settings' text encoder, or with this other `model`."""
        name = model or self._default_model
        tokenizer = None if model else self._default_tokenizer
        known = self._vectors_by_model.setdefault(name, {})
        new = [text for text in dict.fromkeys(texts) if text not in known]
        if new:
            vectors = self._through_the_cache(hub.Pretrained(name), tokenizer, new)
            known.update(zip(new, vectors, strict=True))
        return np.stack([known[text] for text in texts])

    def _through_the_cache(
        self, model: hub.Pretrained, tokenizer: str | None, texts: list[str]
    ) -> Float[np.ndarray, "texts D"]:
        """Returns `embed_texts` from the cache on disk, or computes it and stores it there."""
        folder = hub.Pretrained(tokenizer).folder if tokenizer else model.folder
        tokenizer_states = [state_of(file) for file in sorted(folder.glob("tokenizer*.json"))]
        description = {"version": _VERSION, "texts": digest([texts, tokenizer, tokenizer_states])}
        store = cache.Store.of(self._data, "texts", description)
        # Keyed by the file of weights, as a clip's features are by its video.
        entry = store.remembered(
            Source(model.weights_file), lambda: {"vectors": embed_texts(model, tokenizer, texts)}
        )
        return entry["vectors"]


def embed_texts(
    model: hub.Pretrained, tokenizer: str | None, texts: Sequence[str]
) -> Float[np.ndarray, "texts D"]:
    """Returns a unit vector for each text. `tokenizer` names a model whose tokenizer to use."""
    encoder = families.text_model(model)
    if encoder is None:
        raise UserError(f"{model.name} has no text encoder to read names with.")
    folder = hub.Pretrained(tokenizer).folder if tokenizer else None
    ids = encoder.tokenize(texts, folder)
    for prompt in ids:
        # What does not fit is cut before the end token.
        del prompt[encoder.spec.positions - 1 : -1]

    tensors, token_table, position_table = encoder.read()
    weights = {key.ours: key.to_ours(tensors) for key in encoder.table}
    variables = {"params": traverse_util.unflatten_dict(weights, sep=".")["labels"]["encoder"]}
    vectors = []
    for start in range(0, len(ids), _TEXTS_AT_ONCE):
        some = ids[start : start + _TEXTS_AT_ONCE]
        # The encoder takes the texts' lengths from its spec, as it does those of verbs' prompts.
        lengths = tuple(len(prompt) for prompt in some)
        spec = encoder.spec.model_copy(update={"verb_lengths": lengths})
        module = spec.module(width=1).Encoder(spec, Compute())
        packed = module.pack()
        tokens = prompts.embed(some, token_table, spec.positions, encoder.padding)
        # Beyond its stored tokens, a prompt repeats the last, which is padding.
        x = tokens[packed.prompt, packed.position.clip(max=tokens.shape[1] - 1)]
        x = x + position_table[packed.position]
        with jax.default_matmul_precision("highest"):
            vectors.append(normalise(module.apply(variables, x, packed)))
    return np.concatenate(vectors)
