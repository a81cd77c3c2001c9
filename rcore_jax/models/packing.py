"""Prompts of different lengths laid end to end, so that the text tower runs no padding."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int

_MIN_ROW_LENGTH = 32


@dataclasses.dataclass(frozen=True)
class Packing:
    """Which prompt, and which of its tokens, is in each slot. A spare slot is a prompt's start."""

    prompt: Int[np.ndarray, "rows N"]
    position: Int[np.ndarray, "rows N"]
    last_slot: Int[np.ndarray, " C"]

    @property
    def mask(self) -> Bool[np.ndarray, "rows 1 N N"]:
        """A token sees itself and the earlier tokens of its own prompt."""
        slots = np.arange(self.position.shape[1])
        distance = slots[:, None] - slots
        return (distance >= 0) & (distance <= self.position[:, None, :, None])


def pack(lengths: Sequence[int]) -> Packing:
    """Longest first, each into the first row that has room."""
    row_length = max(*lengths, _MIN_ROW_LENGTH)
    prompt, position = np.zeros((2, len(lengths), row_length), np.int32)
    used, last_slot = np.zeros((2, len(lengths)), np.int32)
    for index in np.argsort(lengths, kind="stable")[::-1]:
        length = lengths[index]
        row = np.argmax(used + length <= row_length)
        slots = slice(used[row], used[row] + length)
        prompt[row, slots], position[row, slots] = index, np.arange(length)
        used[row] += length
        last_slot[index] = row * row_length + used[row] - 1
    return Packing(prompt[used > 0], position[used > 0], last_slot)
