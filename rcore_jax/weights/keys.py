"""Tables from foreign tensor names and layouts to ours, and the strict conversion they drive."""

import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np

from input_pipeline.errors import UserError, bulleted

Shape = tuple[int, ...]
Tensors = dict[str, np.ndarray]

# How to transpose PyTorch's layout into Flax's.
LINEAR, CONV_1D, CONV_2D = (1, 0), (2, 1, 0), (2, 3, 1, 0)


@dataclasses.dataclass(frozen=True)
class Key:
    """One of our weights: `theirs`, less `leading` axes of one, transposed, then side by side."""

    ours: str
    theirs: tuple[str, ...]
    axes: tuple[int, ...] | None = None
    leading: int = 0

    def their_shape(self, ours: Shape) -> Shape:
        part = (*ours[:-1], ours[-1] // len(self.theirs))
        return (1,) * self.leading + tuple(part[axis] for axis in self._inverse_axes(len(part)))

    def to_ours(self, tensors: Mapping[str, np.ndarray]) -> np.ndarray:
        parts = [tensors[name][(0,) * self.leading] for name in self.theirs]
        parts = [part.transpose(self.axes) if self.axes else part for part in parts]
        return np.ascontiguousarray(np.concatenate(parts, axis=-1), np.float32)

    def to_theirs(self, weight: np.ndarray) -> Tensors:
        parts = np.split(np.asarray(weight), len(self.theirs), axis=-1)
        return {
            name: part.transpose(self._inverse_axes(part.ndim))[(None,) * self.leading]
            for name, part in zip(self.theirs, parts, strict=True)
        }

    def _inverse_axes(self, rank: int) -> list[int]:
        return np.argsort(self.axes or range(rank)).tolist()


def tensor(
    ours: str, theirs: str, axes: tuple[int, ...] | None = None, leading: int = 0
) -> list[Key]:
    return [Key(ours, (theirs,), axes, leading)]


def layer(ours: str, theirs: str, axes: tuple[int, ...] = LINEAR) -> list[Key]:
    """A linear or convolutional layer with a bias."""
    return tensor(f"{ours}.kernel", f"{theirs}.weight", axes) + tensor(
        f"{ours}.bias", f"{theirs}.bias"
    )


def norm(ours: str, theirs: str) -> list[Key]:
    return tensor(f"{ours}.scale", f"{theirs}.weight") + tensor(f"{ours}.bias", f"{theirs}.bias")


def convert(
    tensors: Mapping[str, np.ndarray],
    table: Iterable[Key],
    shapes: Mapping[str, Shape],
    source: str,
) -> Tensors:
    """Our weights from these tensors. Every one that is missing, extra or misshapen is named."""
    table = list(table)
    expected = {name: key.their_shape(shapes[key.ours]) for key in table for name in key.theirs}
    problems = {
        "Missing": [name for name in expected if name not in tensors],
        "Extra": sorted(name for name in tensors if name not in expected),
        "Misshapen": [
            f"{name} is {list(tensors[name].shape)}, expected {list(shape)}"
            for name, shape in expected.items()
            if name in tensors and tensors[name].shape != shape
        ],
    }
    if any(problems.values()):
        details = "".join(
            f"\n{kind}:{bulleted(names)}" for kind, names in problems.items() if names
        )
        raise UserError(f"The tensors in {source} do not fit the model.{details}")
    return {key.ours: key.to_ours(tensors) for key in table}
