"""Grain pipelines from cached clips to uint8 batches."""

import bisect
import contextlib
import copy
import logging
import math
import multiprocessing
import os
import shutil
import signal
import threading
from collections.abc import Iterator, Sequence
from typing import cast

import cv2
import grain
import numpy as np
from jaxtyping import Int, UInt8

from input_pipeline.cache.records import Records
from input_pipeline.errors import UserError
from input_pipeline.loading.feature_set import FeatureRecords, FeaturesInMemory
from input_pipeline.loading.training_set import Batch, TrainingSet
from input_pipeline.settings import DataSettings

_SHARED_MEMORY = "/dev/shm"
# A worker's: one being written, one in its queue, and two in the thread that Grain reads it by.
_BATCHES_PER_WORKER = 4
_BATCHES_IN_TRAINER = 3
_LARGE_BLOCK = 31 * 2**20

log = logging.getLogger(__name__)


def training_batches(
    training_set: TrainingSet,
    *,
    batch_size: int,
    steps: range,
    seed: int,
    workers: int,
    rows: Sequence[int] | None = None,
    group_size: int | None = None,
) -> grain.IterDataset[Batch]:
    """Returns a batch for each step, which depends on the seed and the step alone.

    Args:
        training_set: The clips, and how they are cropped and mixed.
        batch_size: The clips of a whole batch, over all hosts.
        steps: The steps to load, counted from the start of the run.
        seed: Of the clips' order, the crops and the mixes.
        workers: The processes that load. With 0, the caller's does.
        rows: The rows of each batch that this host needs, if not all.
        group_size: The consecutive rows that form one of CPR's groups, if not the whole batch.
    """
    order = grain.MapDataset.range(len(training_set.verbs)).seed(seed).shuffle().repeat()
    # Grain seeds a generator for each place in the stream, and reuses it once the call returns.
    draws = order.random_map(lambda index, rng: (index, copy.deepcopy(rng)))
    own_rows = rows or range(batch_size)
    mixing = training_set.mixing
    never_mixed = training_set.with_probability(0)
    always_mixed = training_set.with_probability(1)

    def source_for(step: int) -> TrainingSet:
        if mixing.mode != "cutmix":
            return training_set
        # C2C mixes whole batches, and has a loss for the others.
        is_mixed = np.random.default_rng([seed, step]).random() < mixing.probability
        return always_mixed if is_mixed else never_mixed

    def examples(step: int) -> Iterator[Batch]:
        source = source_for(step)
        first_place = step * batch_size
        for row in own_rows:
            next_row = _next_in_group(row, group_size or batch_size, batch_size)
            index, rng = draws[first_place + row]
            yield source.example(index, rng, neighbour=order[first_place + next_row])

    def batch(step: int) -> Batch:
        return _collate(examples(step), len(own_rows))

    batches = (
        grain.MapDataset.range(steps.start, steps.stop)
        .map(batch)
        .to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    )
    options = grain.MultiprocessingOptions(num_workers=workers, per_worker_buffer_size=1)
    return batches.mp_prefetch(options, worker_init_fn=_init_worker)


def _next_in_group(row: int, group_size: int, batch_size: int) -> int:
    """Returns the row after `row` in its group, or the group's first row after its last."""
    first = row - row % group_size
    end = min(first + group_size, batch_size)
    return row + 1 if row + 1 < end else first


def _collate(examples: Iterator[Batch], count: int) -> Batch:
    """Stacks examples into a batch, copying each while in the CPU's cache, so memory is reused."""
    arrays = {}
    for row, example in enumerate(examples):
        for name, value in cast(dict[str, np.ndarray], example).items():
            if row == 0:
                arrays[name] = np.empty((count, *value.shape), value.dtype)
            arrays[name][row] = value
    return cast(Batch, arrays)


def shared_memory(settings: DataSettings, batch_size: int, workers: int) -> int:
    """Returns the bytes of /dev/shm that so many workers need to hand over their batches."""
    batches = _BATCHES_PER_WORKER * workers + _BATCHES_IN_TRAINER if workers else 0
    return batches * batch_size * settings.frames * settings.resolution**2 * 3


def free_shared_memory() -> float:
    return shutil.disk_usage(_SHARED_MEMORY).free if os.path.isdir(_SHARED_MEMORY) else math.inf


def workers_that_fit(settings: DataSettings, batch_size: int, processes: int = 1) -> int:
    """Returns how many loader workers fit in /dev/shm, since they die silently if it fills.

    `processes` is how many processes on this host each load batches of this size.
    """
    wanted = settings.worker_count
    free = free_shared_memory()
    needs = [shared_memory(settings, processes * batch_size, n) for n in range(wanted + 1)]
    fitting = bisect.bisect_right(needs, free) - 1
    if fitting < wanted:
        log.warning(
            "%d loader workers need %s MB of %s, which has %s MB free, so %d will run. To load "
            "faster, enlarge it (in Docker: --shm-size).",
            wanted,
            f"{needs[-1] / 1e6:,.0f}",
            _SHARED_MEMORY,
            f"{free / 1e6:,.0f}",
            fitting,
        )
    return fitting


@contextlib.contextmanager
def explained_worker_deaths() -> Iterator[None]:
    """Turns Grain's error for a worker that died into advice."""
    try:
        yield
    except RuntimeError as error:
        if "Worker process was terminated" not in str(error):
            raise
        raise UserError(
            f"A loader worker died, most likely for lack of memory or of room in {_SHARED_MEMORY}. "
            "Run the command again to resume, with a lower data.workers."
        ) from None


def evaluation_batches(
    records: Records | FeatureRecords | FeaturesInMemory,
    batch_size: int,
    settings: DataSettings,
    rows: Int[np.ndarray, " B"],
) -> grain.IterDataset[UInt8[np.ndarray, "B T R R 3"]]:
    """Returns `rows` of each batch of the clips in order, padded by repeating the last clip."""
    batch_starts = np.arange(0, len(records), batch_size)
    indices = np.minimum(batch_starts[:, None] + rows, len(records) - 1)
    threads = settings.thread_count
    return (
        grain.MapDataset.source(indices.ravel().tolist())
        .map(lambda index: records.evaluation_view(index, settings.resolution))
        .to_iter_dataset(grain.ReadOptions(threads, prefetch_buffer_size=len(rows) + threads))
        .batch(len(rows))
    )


def tune_for_loading() -> None:
    """Turns off OpenCV's threads and tunes malloc, in a process that loads clips on one core."""
    cv2.setNumThreads(0)
    # Once glibc has freed a block this large, it keeps smaller ones for reuse: see mallopt(3).
    # Otherwise a clip's memory goes back to the kernel each time, and faults in again page by page.
    np.empty(_LARGE_BLOCK, np.uint8)


def _init_worker(worker: int, workers: int) -> None:
    tune_for_loading()
    # The trainer decides when to stop, and its workers must not outlive it even if it is killed.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
