"""Inference on all of a host's devices. Each holds the weights, and takes a share of the rows."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from rcore_jax.devices import Devices
from rcore_jax.layers.compute import BATCH_AXIS

# From weights and a batch to a result for each row of the batch. It is written for one device, and
# is compiled once for all functions that are equal to it.
RowFunction = Callable[[Any, Any], Any]


class Replicas:
    """A model's weights, which are copied to the host's other devices when a batch needs them.

    Every device runs the same program on the same number of rows as a single device would, so the
    results do not depend on how many devices there are.
    """

    def __init__(self, weights: PyTree) -> None:
        self._weights = weights
        self._first = Devices.first()
        self._all = Devices.local()

    def map(self, function: RowFunction, rows: PyTree, rows_per_device: int) -> PyTree:
        """Returns `function(weights, rows)` as NumPy arrays.

        Args:
            function: No row of its result may depend on another row of its batch.
            rows: Arrays with one first axis, of at most `rows_per_device` for each device.
            rows_per_device: Fewer rows are padded to this, since each size is compiled anew.
        """
        count = _row_count(rows)
        results = jax.device_get(self.start(function, rows, rows_per_device))
        return jax.tree.map(lambda result: result[:count], results)

    def start(self, function: RowFunction, rows: PyTree, rows_per_device: int) -> PyTree:
        """Does what `map` does, but does not wait for the results, or cut off their padding."""
        if _row_count(rows) <= rows_per_device:
            devices, weights = self._first, self._on_first_device
        else:
            devices, weights = self._all, self._on_all_devices
        size = devices.count * rows_per_device
        batch = jax.tree.map(lambda array: _padded(array, size), rows)
        return _apply(function, devices, weights, jax.device_put(batch, devices.by_row))

    @functools.cached_property
    def _on_first_device(self) -> PyTree:
        return jax.device_put(self._weights, self._first.replicated)

    @functools.cached_property
    def _on_all_devices(self) -> PyTree:
        return jax.device_put(self._weights, self._all.replicated)


def batch_size(rows_per_device: int) -> int:
    """Returns how many rows keep all of this host's devices busy."""
    return rows_per_device * jax.local_device_count()


@functools.partial(jax.jit, static_argnums=(0, 1))
def _apply(function: RowFunction, devices: Devices, weights: PyTree, batch: PyTree) -> PyTree:
    if devices.count == 1:
        return function(weights, batch)
    whole, by_row = jax.P(), jax.P(BATCH_AXIS)
    on_each_device = jax.shard_map(
        function, mesh=devices.mesh, in_specs=(whole, by_row), out_specs=by_row, check_vma=False
    )
    return on_each_device(weights, batch)


def _row_count(rows: PyTree) -> int:
    return len(jax.tree.leaves(rows)[0])


def _padded(rows: np.ndarray, size: int) -> np.ndarray:
    """Repeats the last row until there are `size` of them."""
    if len(rows) == size:
        return rows
    return np.concatenate([rows, np.repeat(rows[-1:], size - len(rows), axis=0)])
