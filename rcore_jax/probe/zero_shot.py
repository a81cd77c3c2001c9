"""Names as directions in a clip's vector, so that a name can score a clip with no training."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

from input_pipeline.errors import UserError
from rcore_jax.heads import EmbedTexts
from rcore_jax.probe.names import as_words, spaced
from rcore_jax.probe.spec import BlocksSpec, NameReading


@dataclasses.dataclass(frozen=True)
class NameReader:
    """Reads verbs' and objects' names with text encoders, for the blocks of this `tower`."""

    tower: BlocksSpec
    embed_texts: EmbedTexts

    def embed(
        self, names: Sequence[str], reading: NameReading, descriptions: Mapping[str, str]
    ) -> Float[np.ndarray, "names D"]:
        """Returns SigLIP's unit embedding of each name or its description, as a mean over prompts.

        A name that is a code, and has no description, is not read and gets zeros. With no SigLIP,
        no name is read.
        """
        words_by_row = {}
        for row, name in enumerate(names):
            if name in descriptions or as_words(name):
                words_by_row[row] = spaced(descriptions.get(name, name))
        embeddings = np.zeros((len(names), self.tower.text_width))
        if not (words_by_row and self.tower.text_width):
            return embeddings
        prompts = reading.prompt, *reading.more_prompts
        texts = [prompt.format(words) for words in words_by_row.values() for prompt in prompts]
        by_prompt = self.embed_texts(texts).reshape(len(words_by_row), len(prompts), -1)
        sums = by_prompt.sum(axis=1)
        embeddings[list(words_by_row)] = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return embeddings

    def directions(self, embeddings: Float[np.ndarray, "names D"]) -> Float[np.ndarray, "E names"]:
        """Turns SigLIP's text embeddings into directions in a clip's vector.

        The blocks of SigLIP's image features share a space with its text. Each of those gets the
        embedding times its `name_weight`, and every other block gets zeros.
        """
        blocks = self.tower.block_set
        by_block = []
        for block in blocks.blocks:
            if block.name_weight:
                by_block.append(block.name_weight * embeddings.T)
            else:
                by_block.append(np.zeros((blocks.width_of(block), len(embeddings))))
        return np.vstack(by_block)

    def new_verb_directions(
        self, verbs: Sequence[str], trained: Sequence[str]
    ) -> Float[np.ndarray, "E V"]:
        """Returns directions for verbs of which only some were `trained`.

        They come from the video model's classes if the tower has one, and otherwise from SigLIP.
        """
        by_classes = self.tower.verb_directions([spaced(verb) for verb in verbs], self.embed_texts)
        if by_classes is not None:
            return by_classes
        return self._new_directions(verbs, trained, self.tower.verb_names)

    def new_object_directions(
        self, objects: Sequence[str], trained: Sequence[str]
    ) -> Float[np.ndarray, "E O"]:
        """Returns directions, by SigLIP, for objects of which only some were `trained`."""
        if not self.tower.text_width:
            raise UserError(
                "This model has no SigLIP to read new objects' names with. Train it with "
                "--config=quick:medium."
            )
        return self._new_directions(objects, trained, self.tower.object_names)

    def _new_directions(
        self, names: Sequence[str], trained: Sequence[str], reading: NameReading
    ) -> Float[np.ndarray, "E names"]:
        """Returns the direction in which each name's embedding departs from the trained names'.

        A new name is read even if it looks like a code, since nothing else could score it.
        """
        as_typed = {name: name for name in names if name not in trained}
        embeddings = self.embed(names, reading, as_typed)
        trained_mean = _mean_of_those_read(embeddings[np.isin(names, trained)])
        return self.directions(embeddings - trained_mean)


def centred(embeddings: Float[np.ndarray, "names D"]) -> Float[np.ndarray, "names D"]:
    """Subtracts the names' mean, which is mostly their shared prompt. Unread names stay zeros."""
    is_read = embeddings.any(axis=1, keepdims=True)
    return np.where(is_read, embeddings - _mean_of_those_read(embeddings), 0)


def _mean_of_those_read(embeddings: Float[np.ndarray, "names D"]) -> Float[np.ndarray, " D"]:
    """Returns the mean of the rows that are not all zeros, or zeros if there is none."""
    names_read = embeddings.any(axis=1).sum()
    return embeddings.sum(axis=0) / max(names_read, 1)
