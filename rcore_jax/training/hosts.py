"""One run as several processes. The leader, process 0, alone writes files and talks to people."""

import atexit
import contextlib
import ipaddress
import itertools
import json
import logging
import os
import socket
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import jax
import numpy as np
import orbax.checkpoint as ocp
from jax.experimental import multihost_utils

from input_pipeline.errors import UserError
from rcore_jax.devices import Devices

T = TypeVar("T")

# Preparing a dataset can take hours, which is longer than a collective would wait.
_TIMEOUT_MS = 7 * 24 * 3600 * 1000
_BARRIERS = itertools.count()


@contextlib.contextmanager
def connected(coordinator: str | None, count: int | None, index: int | None) -> Iterator[None]:
    """Joins the other processes until this one ends. With no coordinator, JAX asks the cluster."""
    # JAX's own handler would swallow a SIGTERM that comes before the loop has set ours.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            coordinator,
            count,
            index,
            cluster_detection_method="deactivate" if coordinator else None,
            coordinator_bind_address=coordinator if _is_loopback(coordinator) else None,
        )
    except ValueError as error:
        raise UserError(
            f"Cannot find the other processes ({error}) Outside Slurm, Open MPI and TPU pods, "
            "give --coordinator, --process_count and --process_id."
        ) from None
    if not is_leader():
        logging.disable(logging.WARNING)
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        # On its way out JAX would wait for the others, while they wait for this one's next step.
        atexit.register(os._exit, 130 if isinstance(error, KeyboardInterrupt) else 1)
        raise


def is_leader() -> bool:
    return jax.process_index() == 0


def together(work: Callable[[], T]) -> list[T]:
    """Runs `work` on every process. All get every result, via JSON, or raise the first error."""
    if jax.process_count() == 1:
        return [work()]
    outcome: dict[str, Any]
    try:
        outcome = {"result": work()}
    except (OSError, UserError) as error:
        where = "" if is_leader() else f"Process {jax.process_index()}: "
        outcome = {"error": f"{where}{error}"}
    wait_for_all = ocp.multihost.get_barrier_sync_fn()
    wait_for_all(key=f"meeting-{next(_BARRIERS)}", timeout_ms=_TIMEOUT_MS)
    outcomes = _gathered(outcome)
    for outcome in outcomes:
        if "error" in outcome:
            raise UserError(outcome["error"])
    return [outcome["result"] for outcome in outcomes]


def _gathered(value: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns every process's `value`, in their order. It travels as JSON, in an array of bytes."""
    message = json.dumps(value).encode()
    # Gathered arrays must have one length, so shorter messages are padded with spaces.
    longest = multihost_utils.process_allgather(np.int32(len(message))).max()
    padded = np.frombuffer(message.ljust(longest), np.uint8)
    messages = multihost_utils.process_allgather(padded)
    return [json.loads(row.tobytes()) for row in messages]


def processes_here() -> int:
    """Counts the processes that share this host, and so its memory. Every process must call it."""
    return together(socket.gethostname).count(socket.gethostname())


def from_leader(work: Callable[[], T]) -> T:
    """Runs `work` on the leader alone, and returns its result on every process."""
    results = together(work if is_leader() else lambda: None)
    return cast(T, results[0])


def leader_first(lead: Callable[[], T], follow: Callable[[], T] | None = None) -> T:
    """Runs `lead` on the leader, which fills a cache, and only then `follow` on the others.

    Each process gets its own result. `follow` is `lead` by default. An error stops all processes.
    """
    # `together` sends results as JSON, so these are kept aside instead.
    own_result: list[T] = []

    def as_leader() -> None:
        own_result.append(lead())

    def as_follower() -> None:
        if not is_leader():
            own_result.append((follow or lead)())

    from_leader(as_leader)
    together(as_follower)
    return own_result[0]


def leaders_arrays(tree: T) -> T:
    """Broadcasts the leader's arrays. The other processes pass arrays of the same shapes."""
    return tree if jax.process_count() == 1 else multihost_utils.broadcast_one_to_all(tree)


class StopVote:
    """Makes all processes stop after the same step, though a signal may reach only one."""

    def __init__(self, devices: Devices) -> None:
        self._devices = devices
        self._highest = jax.jit(jax.numpy.max, out_shardings=devices.replicated)
        self._previous: jax.Array | int = 0

    def cast(self, signal: int) -> int:
        """Votes, and returns the signal to stop for, or 0. It lags a step, so no device waits."""
        if jax.process_count() == 1:
            return signal
        votes = self._devices.shard(np.full(jax.local_device_count(), signal, np.int32))
        decided = self._previous
        self._previous = self._highest(votes)
        return int(decided)

    def settle(self, signal: int) -> int:
        """Votes a last time, and waits for that vote's result."""
        self.cast(signal)
        return self.cast(signal)


def _is_loopback(address: str | None) -> bool:
    """Says whether `HOST:PORT` is on this machine, so that no other network need be listened on."""
    host = (address or "").rpartition(":")[0].strip("[]")
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
