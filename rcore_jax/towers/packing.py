"""Prompts of different lengths laid end to end, so that the text tower runs no padding."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

_MIN_ROW_LENGTH = 32


@dataclasses.dataclass(frozen=True)
class Packing:
    """What lies in each slot of some rows of N tokens, several prompts to a row.

    Attributes:
        prompt: The index of the slot's prompt. A spare slot repeats some prompt's first token.
        position: The slot's position within its prompt.
        place: Numbers the prompts within each row, and is -1 in a spare slot.
    """

    prompt: Int[np.ndarray, "rows N"]
    position: Int[np.ndarray, "rows N"]
    place: Int[np.ndarray, "rows N"]

    def mask(self, causal: bool) -> Bool[np.ndarray, "rows 1 N N"]:
        """Returns the attention mask: a token sees its own prompt, if `causal` up to itself."""
        together = self.place[:, None, :, None] == self.place[:, None, None, :]
        return np.tril(together) if causal else together

    @property
    def members(self) -> Bool[np.ndarray, "rows places N"]:
        """Marks the slots of each row's first prompt, of its second, and so on."""
        return self.place[:, None] == np.arange(self.place.max() + 1)[:, None]

    def pooling_shares(self, pooling: str) -> Float[np.ndarray, "rows places N"]:
        """Returns each slot's weight in each prompt's feature, for `first`, `end` or `mean`."""
        members = self.members
        count, so_far = members.sum(axis=-1, keepdims=True), members.cumsum(axis=-1)
        shares = {"first": so_far == 1, "end": so_far == count, "mean": 1 / np.maximum(count, 1)}
        return (members * shares[pooling]).astype(np.float32)

    @property
    def order(self) -> Int[np.ndarray, " C"]:
        """The index of each prompt among the flattened (row, place) pairs."""
        rows, slots = np.nonzero((self.position == 0) & (self.place >= 0))
        places = rows * (self.place.max() + 1) + self.place[rows, slots]
        return places[np.argsort(self.prompt[rows, slots])]


def pack(lengths: Sequence[int], devices: int = 1) -> Packing:
    """Packs prompts into rows, first fit and longest first, with as many rows for each device."""
    row_length = max(max(lengths), _MIN_ROW_LENGTH)
    # Enough for a row for each prompt, and for the spare ones that even out the devices.
    most_rows = len(lengths) + devices
    prompt = np.zeros((most_rows, row_length), np.int32)
    position = np.zeros_like(prompt)
    place = np.full_like(prompt, -1)
    used = np.zeros(most_rows, np.int32)
    for index in np.argsort(lengths, kind="stable")[::-1]:
        length = lengths[index]
        row = np.argmax(used + length <= row_length)
        slots = slice(used[row], used[row] + length)
        prompt[row, slots] = index
        position[row, slots] = np.arange(length)
        place[row, slots] = place[row].max() + 1
        used[row] += length
    rows = math.ceil(np.count_nonzero(used) / devices) * devices
    return Packing(prompt[:rows], position[:rows], place[:rows])
