"""Grain pipelines from records to uint8 batches."""

import multiprocessing
import os
import signal
import threading

import cv2
import grain
import numpy as np
from jaxtyping import UInt8

from input_pipeline import transforms
from input_pipeline.records import Records
from input_pipeline.settings import DataSettings
from input_pipeline.training_set import Batch, TrainingSet


def training_batches(
    training_set: TrainingSet, *, batch_size: int, steps: range, seed: int, workers: int
) -> grain.IterDataset[Batch]:
    """The batches of these steps. Each depends on the seed and its step, and on nothing else."""
    stream = (
        grain.MapDataset.range(len(training_set.verbs))
        .seed(seed)
        .shuffle()
        .repeat()
        .random_map(training_set.example)
    )
    batches = (
        stream[steps.start * batch_size : steps.stop * batch_size]
        .batch(batch_size)
        .to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    )
    options = grain.MultiprocessingOptions(num_workers=workers, per_worker_buffer_size=1)
    return batches.mp_prefetch(options, worker_init_fn=_settle_worker)


def evaluation_batches(
    records: Records, batch_size: int, settings: DataSettings
) -> grain.IterDataset[UInt8[np.ndarray, "B T R R 3"]]:
    """Every clip once, in order. The last batch may be short."""
    threads = settings.thread_count
    return (
        grain.MapDataset.range(len(records))
        .map(lambda index: transforms.centre_crop(records.frames(index), settings.resolution))
        .to_iter_dataset(grain.ReadOptions(threads, prefetch_buffer_size=batch_size + threads))
        .batch(batch_size)
    )


def _settle_worker(worker: int, workers: int) -> None:
    cv2.setNumThreads(0)
    # The trainer decides when to stop, and its workers must not outlive it even if it is killed.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
