"""Tables from foreign tensor names and layouts to ours, and the strict conversion they drive."""

import concurrent.futures
import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

import numpy as np

from input_pipeline.errors import UserError, bulleted

T = TypeVar("T")
Shape = tuple[int, ...]
Tensors = dict[str, np.ndarray]

# How to transpose PyTorch's layout into Flax's.
LINEAR, CONV_1D, CONV_2D, CONV_3D = (1, 0), (2, 1, 0), (2, 3, 1, 0), (2, 3, 4, 1, 0)


@dataclasses.dataclass(frozen=True)
class Key:
    """How one of our weights is made from the tensors of another library's checkpoint.

    Attributes:
        ours: Our name for it.
        theirs: Their tensors' names. Several, such as a query, key and value, lie side by side on
            our last axis.
        axes: The transposition from their layout to ours, if any.
        ones: Axes of length 1 that their tensors have and ours lacks.
    """

    ours: str
    theirs: tuple[str, ...]
    axes: tuple[int, ...] | None = None
    ones: tuple[int, ...] = ()

    def their_shape(self, ours: Shape) -> Shape:
        """Returns the shape of each of their tensors, given the shape of our weight."""
        part = list(ours)
        part[-1] //= len(self.theirs)
        shape = [part[axis] for axis in self._inverse_axes(len(part))]
        for axis in self.ones:
            shape.insert(axis, 1)
        return tuple(shape)

    def to_ours(self, tensors: Mapping[str, np.ndarray]) -> np.ndarray:
        """Makes our weight, in float32, from their checkpoint's tensors."""
        parts = [tensors[name].squeeze(self.ones) for name in self.theirs]
        parts = [part.transpose(self.axes) if self.axes else part for part in parts]
        return np.ascontiguousarray(np.concatenate(parts, axis=-1), np.float32)

    def to_theirs(self, weight: np.ndarray) -> Tensors:
        """The inverse of `to_ours`: splits our weight into their tensors, by their names."""
        parts = np.split(np.asarray(weight), len(self.theirs), axis=-1)
        return {
            name: np.expand_dims(part.transpose(self._inverse_axes(part.ndim)), self.ones)
            for name, part in zip(self.theirs, parts, strict=True)
        }

    def _inverse_axes(self, rank: int) -> list[int]:
        """Returns the transposition that undoes `axes`."""
        return np.argsort(self.axes or range(rank)).tolist()


def tensor(
    ours: str, theirs: str, axes: tuple[int, ...] | None = None, ones: tuple[int, ...] = ()
) -> list[Key]:
    """Returns a table of one row, for a single tensor."""
    return [Key(ours, (theirs,), axes, ones)]


def layer(ours: str, theirs: str, axes: tuple[int, ...] = LINEAR) -> list[Key]:
    """Returns the rows for a linear or convolutional layer's matrix and bias."""
    kernel = tensor(f"{ours}.kernel", f"{theirs}.weight", axes)
    return kernel + tensor(f"{ours}.bias", f"{theirs}.bias")


def norm(ours: str, theirs: str) -> list[Key]:
    """Returns the rows for a normalisation layer's scale and bias."""
    return tensor(f"{ours}.scale", f"{theirs}.weight") + tensor(f"{ours}.bias", f"{theirs}.bias")


def by_convention(shapes: Mapping[str, Shape], ours: str, theirs: str) -> list[Key]:
    """Returns the table for a PyTorch module whose layers are named as a Flax module's are.

    It has a row for each weight in `shapes` whose name begins with `ours`. Their name begins with
    `theirs` instead, and a kernel's layout follows from its number of axes.
    """
    layouts = {2: LINEAR, 3: CONV_1D, 4: CONV_2D, 5: CONV_3D}
    table = []
    for name, shape in shapes.items():
        if name.startswith(ours):
            in_torch = re.sub(r"\.(kernel|scale|embedding)$", ".weight", name.removeprefix(ours))
            axes = layouts.get(len(shape)) if name.endswith(".kernel") else None
            table += tensor(name, theirs + in_torch, axes)
    return table


def under(tensors: Mapping[str, np.ndarray], prefix: str) -> Tensors:
    """Returns the tensors whose names begin with `prefix`, with that taken off."""
    return {
        name.removeprefix(prefix): value
        for name, value in tensors.items()
        if name.startswith(prefix)
    }


def renamed(weights: Mapping[str, T], part: str, new_part: str) -> dict[str, T]:
    """Returns only the entries named `part.…`, and names them `new_part.…`."""
    return {
        new_part + name.removeprefix(part): weight
        for name, weight in weights.items()
        if name.startswith(f"{part}.")
    }


def other_than(tensors: Mapping[str, np.ndarray], unused: str) -> Tensors:
    """Returns the tensors whose whole names do not match the regular expression `unused`."""
    return {name: value for name, value in tensors.items() if not re.fullmatch(unused, name)}


def convert(
    tensors: Mapping[str, np.ndarray],
    table: Iterable[Key],
    shapes: Mapping[str, Shape],
    source: str,
) -> Tensors:
    """Makes our weights, which have these `shapes`, from a checkpoint's tensors by this `table`.

    Rows for weights that are not in `shapes` are passed over. An error names the `source`, and
    every tensor that is missing, extra or misshapen.
    """
    table = [key for key in table if key.ours in shapes]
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
    with concurrent.futures.ThreadPoolExecutor() as pool:
        return dict(pool.map(lambda key: (key.ours, key.to_ours(tensors)), table))
