import gc
import importlib.metadata
import logging
import os
import sys
from pathlib import Path

import hypothesis
import numpy as np
import pytest
from filelock import FileLock

from tests.startup import sitecustomize

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.05"
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
# Most of the tests' time goes into compiling small programs that then run for milliseconds.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
os.environ["XLA_FLAGS"] += " --xla_cpu_parallel_codegen_split_count=1"
if importlib.metadata.version("jaxlib").startswith("0.10."):
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
# Two test processes, each with spinning PyTorch threads, would starve one another.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(sitecustomize.__file__).parent), os.environ.get("PYTHONPATH")])
)
# Otherwise each worker, and each command that a test starts, compiles every library again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
hypothesis.settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()
    # pytest listens to loggers that do not propagate, so PyTorch would print out its every graph.
    logging.getLogger("torch.__trace").propagate = True


@pytest.fixture(scope="session")
def once(tmp_path_factory, worker_id):
    """Fills a named folder once, however many processes the tests run in."""
    root = tmp_path_factory.getbasetemp()
    root = root if worker_id == "master" else root.parent

    def once(name, fill):
        with FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.done").exists():
                (root / name).mkdir(exist_ok=True)
                fill(root / name)
                (root / f"{name}.done").touch()
        return root / name

    return once


@pytest.fixture(scope="session", autouse=True)
def _share_compilations(once):
    """Tests, and the commands that they start, compile the same few programs over and over.

    A `JAX_COMPILATION_CACHE_DIR` that is set already keeps them from one test run to the next.
    """
    import jax

    fresh = once("compilations", lambda _: None)
    cache = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(fresh))
    jax.config.update("jax_compilation_cache_dir", cache)


@pytest.fixture(scope="session")
def assets():
    """Real clips and annotations, whose licences keep them out of this repository."""
    folder = Path(os.environ.get("RCORE_TEST_ASSETS", Path(__file__).parents[2] / "shared"))
    if not (folder / "clips").is_dir():
        pytest.skip("needs third-party clips and labels: set RCORE_TEST_ASSETS to their folder")
    return folder


@pytest.fixture(scope="session")
def small_set(once):
    """The CSV of 3 verbs × 3 objects: 24 train, 9 val and 18 test clips, with 3 unseen pairs."""
    return once("small_set", write_small_set) / "labels.csv"


def write_small_set(folder):
    from input_pipeline.datasets import generated, rendering

    rows = ["path,verb,object,split"]
    for i, verb in enumerate(["move left", "move right", "grow"]):
        for j, object_ in enumerate(["red ball", "green box", "blue cone"]):
            trained = {0: 6, 1: 2, 2: 0}[(i - j) % 3]
            for split in ["train"] * trained + ["val", "test", "test"]:
                name = f"{len(rows)}.mp4"
                frames = generated.render(verb, object_, np.random.default_rng(len(rows)))
                rendering.write_video(folder / name, frames)
                rows.append(f"{name},{verb},{object_},{split}")
    (folder / "labels.csv").write_text("\n".join(rows))


@pytest.fixture(scope="session")
def small_fields(small_set):
    """Overrides that shrink the demo to three epochs of three steps, with every loss at work."""
    return {
        "data.labels": str(small_set),
        "data.cache": str(small_set.parent / "cache"),
        "data.frames": 4,
        "data.resolution": 16,
        "data.workers": 0,
        "model.video.scratch.patch": 8,
        "model.video.scratch.width": 16,
        "model.video.scratch.heads": 2,
        "model.head.hidden": 16,
        "train.epochs": 3,
        "train.batch_size": 8,
        "train.warmup_epochs": 1,
        "train.log_every_steps": 1,
        "cpr.group_size": 3,
        "torc.start_epoch": 0,
        "torc.end_epoch": 2,
        "cpr.margin_loss.start_epoch": 1,
        "cpr.margin_loss.end_epoch": 1,
    }


@pytest.fixture(scope="session")
def fields(small_fields, small_set, once):
    def with_extras(folder):
        header, *rows = small_set.read_text().splitlines()
        rows = [f"{row},{'left' if 'ball' in row else ''},tool {len(row) % 3}" for row in rows]
        (folder / "labels.csv").write_text("\n".join([f"{header},target,tool", *rows]))

    return small_fields | {
        "data.dataset": "custom",
        "data.labels": once("extras", with_extras) / "labels.csv",
        "data.videos": small_set.parent,
        "train.epochs": 2,
        "train.learning_rate": 0.01,
        "torc.end_epoch": 1,
    }


@pytest.fixture(scope="session")
def small_run(small_fields, once):
    """A finished run. Copy it before changing it."""
    from tests import commands

    return once("small_run", lambda run: commands.call(*commands.training(run, small_fields)))


@pytest.fixture(scope="session")
def clip_run(small_fields, once):
    """The same for the Sth-com config, on a small seeded CLIP."""
    from tests import commands, model_folders

    clip = once("clip", model_folders.write_clip)
    fields = small_fields | {"model.video.pretrained": clip, "train.learning_rate": 0.01}
    return once(
        "clip_run", lambda run: commands.call(*commands.training(run, fields, "sthcom:released"))
    )


@pytest.fixture(scope="session")
def light_fields(small_set, once):
    """The config `quick:light`, on a small seeded SigLIP and DINOv2."""
    from tests import model_folders

    return {
        "data.labels": str(small_set),
        "data.cache": str(small_set.parent / "cache"),
        "data.resolution": 32,
        "model.video.pretrained": str(once("siglip", model_folders.write_siglip)),
        "model.video.options.motion": str(once("dinov2", model_folders.write_dinov2)),
    }


@pytest.fixture(scope="session")
def light_run(light_fields, once):
    from tests import commands

    words = light_fields, "quick:light"
    return once("light_run", lambda run: commands.call(*commands.training(run, *words)))


@pytest.fixture(scope="session")
def quick_fields(light_fields, once):
    """The config `quick`, with a small seeded V-JEPA 2 and BERT too, alike on every processor."""
    from tests import model_folders

    sentences = once("sentences", model_folders.write_bert)
    return light_fields | {
        "model.video.options.action": str(once("vjepa2", model_folders.write_vjepa2)),
        "model.video.options.sentences": str(sentences),
        "model.video.size": "medium",
        "train.precision": "float32",
    }


@pytest.fixture(scope="session")
def quick_run(quick_fields, once):
    from tests import commands

    return once(
        "quick_run", lambda run: commands.call(*commands.training(run, quick_fields, "quick"))
    )


@pytest.fixture
def cudnn_on_the_cpu(monkeypatch):
    """The padded path of the fused attention, with XLA's kernel standing in for cuDNN's."""
    import jax

    from rcore_jax.layers import attention

    attention.for_sequence.cache_clear()
    real = jax.nn.dot_product_attention

    def stand_in(q, k, v, implementation, **options):
        assert implementation == "cudnn"
        assert q.shape[1] % 2 == 0
        return real(q, k, v, implementation="xla", **options)

    monkeypatch.setattr(jax.nn, "dot_product_attention", stand_in)
