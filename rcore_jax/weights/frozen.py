"""A model's frozen weights, tower by tower. Each tower is known by a hash, and read only if needed.

The hash is enough to find a tower's file and its cached features. So a fit whose features are all
cached never reads the weights themselves, which may take gigabytes.
"""

import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from input_pipeline.cache.fingerprints import digest
from rcore_jax.weights.keys import Shape, Tensors


def hash_of(weights: Mapping[str, np.ndarray], identity: str = "") -> str:
    """Returns the SHA-256 of some text, and of these weights' names and float32 values in order."""
    hashed = hashlib.sha256(identity.encode())
    for name, weight in weights.items():
        hashed.update(name.encode())
        hashed.update(np.ascontiguousarray(weight, np.float32).data)
    return hashed.hexdigest()


@dataclasses.dataclass(frozen=True)
class TowerIdentity:
    """All that is known of one tower's frozen weights without reading them.

    Attributes:
        scope: What their names begin with, before a dot, such as `video.motion` or `labels`.
        values_hash: The `hash_of` them, sorted by name.
        shapes: By name, in that order.
    """

    scope: str
    values_hash: str
    shapes: dict[str, Shape]

    @classmethod
    def of(cls, scope: str, weights: Tensors) -> Self:
        """Hashes a tower's weights, which takes about a second for each gigabyte."""
        in_order = {name: weights[name] for name in sorted(weights)}
        shapes = {name: np.shape(weight) for name, weight in in_order.items()}
        return cls(scope, hash_of(in_order), shapes)

    @property
    def file_name(self) -> str:
        """A name for a file of these weights, which no other weights get."""
        return f"tower-{self.scope}-{digest([self.values_hash, self.shapes])}.safetensors"


class FrozenWeights(Mapping[str, np.ndarray]):
    """Weights by their dotted names. Looking one up reads its whole tower, once.

    Args:
        towers: The towers' identities.
        read: Returns the weights of the tower that it is given.
    """

    def __init__(
        self, towers: Sequence[TowerIdentity], read: Callable[[TowerIdentity], Tensors]
    ) -> None:
        self.towers = {tower.scope: tower for tower in towers}
        self._read = read
        self._scope_of = {name: tower.scope for tower in towers for name in tower.shapes}
        self._loaded: dict[str, Tensors] = {}

    @classmethod
    def of(cls, weights: Mapping[str, np.ndarray], scopes: Sequence[str]) -> "FrozenWeights":
        """Sorts weights into towers, and hashes each. If that has been done, it costs nothing.

        A weight's tower is the one of `scopes` that its name begins with, or else its name's first
        part, such as `labels`.
        """
        if isinstance(weights, FrozenWeights):
            return weights
        by_scope: dict[str, Tensors] = {}
        for name, weight in weights.items():
            first_part, _, _ = name.partition(".")
            scope = next((each for each in scopes if name.startswith(f"{each}.")), first_part)
            by_scope.setdefault(scope, {})[name] = weight
        towers = [TowerIdentity.of(scope, own) for scope, own in by_scope.items()]
        return cls(towers, lambda tower: by_scope[tower.scope])

    def under(self, prefix: str) -> Tensors:
        """Returns the weights whose names begin with `prefix`, and reads only their towers."""
        return {name: self[name] for name in self if name.startswith(prefix)}

    def of_tower(self, scope: str) -> Tensors:
        """Returns the weights of the tower with this scope."""
        if scope not in self._loaded:
            self._loaded[scope] = self._read(self.towers[scope])
        return self._loaded[scope]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.of_tower(self._scope_of[name])[name]

    def __contains__(self, name: object) -> bool:
        return name in self._scope_of

    def __iter__(self) -> Iterator[str]:
        return iter(self._scope_of)

    def __len__(self) -> int:
        return len(self._scope_of)
