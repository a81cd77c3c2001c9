"""Compiled programs are kept on disk, so that a restart does not wait for the compiler."""

import contextlib
import warnings

import jax

from input_pipeline import cache
from input_pipeline.cache import cache_contents
from input_pipeline.settings import DataSettings


def enable(settings: DataSettings) -> None:
    """Puts JAX's compilation cache beside the cached clips, unless it has one already."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        folder = cache.root(settings) / cache_contents.PROGRAMS
        jax.config.update("jax_compilation_cache_dir", str(folder))
        # A read-only cache is still good to read, but JAX would warn for every program.
        warnings.filterwarnings("ignore", "Error .* compilation cache.*(PermissionError|Read-only)")


def enable_for_prediction() -> None:
    """Does as `enable`, in the user's default cache, whichever cache the model's run names.

    That run may have come from another machine, or from a stranger, and cached programs are run.
    """
    # A service's account may have no home folder.
    with contextlib.suppress(RuntimeError):
        enable(DataSettings())
