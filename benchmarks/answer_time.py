"""The cold and the warm time of one answer, from a video file, in JAX and in ONNX Runtime.

    python -m benchmarks.answer_time RUN CLIP [--export=DIR] [--calls=5] [--json]

Cold is from the start of a new process to its first answer, with the files in the system's cache.
Warm is the median of the next answers. JAX is timed twice: as it is the first time on a machine,
and once its compiled programs are cached. `--export` is made by `rcore export --int8` or `--onnx`.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

from benchmarks.output import Row, show
from benchmarks.timing import peak_resident_bytes

_ONNX_FILES = {"ONNX, float": "model.onnx", "ONNX, 8-bit": "model.int8.onnx"}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path, metavar="RUN")
    parser.add_argument("clip", type=Path, metavar="CLIP")
    parser.add_argument("--export", type=Path, metavar="DIR")
    parser.add_argument("--calls", type=int, default=5)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--started", type=float, help=argparse.SUPPRESS)
    arguments = parser.parse_args(argv)
    if arguments.started:
        print(
            json.dumps(_timed(arguments.model, arguments.clip, arguments.calls, arguments.started))
        )
        return

    models = {"JAX, the first time": arguments.model, "JAX": arguments.model}
    for system, file in _ONNX_FILES.items():
        if arguments.export and (arguments.export / file).exists():
            models[system] = arguments.export / file
    rows = []
    with tempfile.TemporaryDirectory() as programs:
        for system, model in models.items():
            timed = _in_a_new_process(model, arguments.clip, arguments.calls, programs)
            rows.append({"system": system} | timed)
    show(rows, arguments.json)


def _in_a_new_process(model: Path, clip: Path, calls: int, programs: str) -> Row:
    """Returns `_timed` from a process of its own, whose compiled programs go in that folder."""
    _read_once(model)
    command = [sys.executable, "-m", "benchmarks.answer_time", str(model), str(clip)]
    command += [f"--calls={calls}", f"--started={time.time()}"]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": programs}
    return json.loads(subprocess.check_output(command, env=environment))


def _read_once(model: Path) -> None:
    """Brings the model's weights into the system's cache, so that no row pays for the disk."""
    paths = list(model.glob("*.safetensors")) + list(model.parent.glob(f"{model.name}*"))
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file, open(os.devnull, "wb") as nowhere:
            shutil.copyfileobj(file, nowhere)


def _timed(model: Path, clip: Path, calls: int, started: float) -> Row:
    """Loads a run or an ONNX file, and answers the clip. `started` is when the process began."""
    answer = _in_jax(model) if model.is_dir() else _in_onnx_runtime(model)
    first = answer(clip)
    cold = time.time() - started
    warm = statistics.median(timeit.repeat(lambda: answer(clip), number=1, repeat=calls))
    peak = peak_resident_bytes() / 1e9
    return {"cold seconds": cold, "warm seconds": warm, "peak GB": peak, "answer": first}


def _in_jax(run: Path) -> Callable[[Path], str]:
    import rcore_jax

    predictor = rcore_jax.Predictor(run)

    def answer(clip: Path) -> str:
        (best,) = predictor.predict(clip, top_k=1)
        return f"{best.verb} {best.object}"

    return answer


def _in_onnx_runtime(file: Path) -> Callable[[Path], str]:
    """Imports neither JAX nor PyTorch, as an app would not."""
    import onnxruntime

    from input_pipeline import video
    from input_pipeline.clips import Source
    from input_pipeline.settings import DataSettings

    options = onnxruntime.SessionOptions()
    # By itself it starts a thread for each of the machine's cores, even those that it may not use.
    options.intra_op_num_threads = DataSettings().thread_count
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    header = json.loads(session.get_modelmeta().custom_metadata_map["rcore_jax"])
    sizes = header["preprocessing"]
    data = DataSettings(
        frames=sizes["frames"], resolution=sizes["resolution"], framing=sizes["framing"]
    )

    def answer(clip: Path) -> str:
        frames = video.read_clip(Source(clip), data)
        (pairs,) = session.run(["pair"], {"frames": frames[None]})
        verb, object_ = divmod(int(pairs.argmax()), len(header["objects"]))
        return f"{header['verbs'][verb]} {header['objects'][object_]}"

    return answer


if __name__ == "__main__":
    main()
