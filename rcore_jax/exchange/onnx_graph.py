"""PyTorch twins traced into ONNX files. The classifier's label embeddings become constants."""

import contextlib
import importlib.util
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from input_pipeline.errors import UserError
from rcore_jax.exchange.parity import Probe

if TYPE_CHECKING:
    import onnx_ir
    import onnxruntime
    import torch

FILE = "model.onnx"
DATA_FILE = f"{FILE}.data"
OPSET = 20
# Protobuf cannot read a message of 2 GiB. The rest is room for the nodes.
MOST_BYTES_INSIDE = 2_000_000_000
_PACKAGES = "torch", "onnx", "onnxscript", "onnxruntime"
INSTALLING = 'In rcore-jax\'s folder, run: pip install ".[onnx]"'
_REMEDY = "Export without --onnx for the PyTorch module alone."


def missing_packages() -> str | None:
    """Says which packages an ONNX export lacks, as the end of a sentence. None if it has all."""
    missing = [name for name in _PACKAGES if not importlib.util.find_spec(name)]
    if not missing:
        return None
    return f"needs the `onnx` extra, of which {', '.join(missing)} cannot be found"


def require_packages() -> None:
    """Raises unless all that an ONNX export needs is installed."""
    missing = missing_packages()
    if missing:
        raise UserError(f"--onnx {missing}. {INSTALLING}")


def write(
    twin: "torch.nn.Module", probe: Probe, metadata: Mapping[str, str], folder: Path
) -> float:
    """Writes `FILE`, and `DATA_FILE` if it must. Returns its largest difference from JAX."""
    with _quiet():
        model = _trace(twin, probe.clips.shape[1:], probe.outputs)
        _save(model, metadata, folder / FILE)
    try:
        outputs = run(session(folder), probe.clips)
    except Exception as error:  # ONNX Runtime's errors have no narrower base.
        raise UserError(
            f"ONNX Runtime cannot run the traced model, so nothing was exported. {error}\n{_REMEDY}"
        ) from None
    return probe.check(outputs, "The ONNX file", _REMEDY)


def write_module(
    module: "torch.nn.Module",
    input_name: str,
    input_shape: Sequence[int],
    outputs: list[str],
    path: Path,
) -> None:
    """Writes a module of our own, which takes a batch of uint8 arrays of this shape."""
    with _quiet():
        _save(_graph_of(module, input_name, input_shape, outputs), {}, path)


def save(model: "onnx_ir.Model", path: Path) -> None:
    """Writes a graph as it is. Weights that are too large for it go into `PATH.data`."""
    import onnx_ir

    size = sum(value.const_value.nbytes for value in model.graph.initializers.values())
    data_file = f"{path.name}.data" if size > MOST_BYTES_INSIDE else None
    onnx_ir.save(model, path, external_data=data_file)


def session(folder: Path, threads: int = 0, file: str = FILE) -> "onnxruntime.InferenceSession":
    """Opens the folder's ONNX file on the CPU. With 0 threads, ONNX Runtime chooses how many."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(folder / file, options, ["CPUExecutionProvider"])


def run(session: "onnxruntime.InferenceSession", clips: np.ndarray) -> dict[str, np.ndarray]:
    """Runs the session on uint8 clips `[B, T, R, R, 3]`, and returns every output by name."""
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, {"frames": clips}), strict=True))


def _trace(
    twin: "torch.nn.Module", clip_shape: Sequence[int], outputs: list[str]
) -> "onnx_ir.Model":
    """Traces the twin on clips of this shape and any batch size, to a graph of these outputs."""
    import torch

    labels = twin.embed_labels()

    class Graph(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = twin

        def forward(self, frames: torch.Tensor) -> tuple[torch.Tensor, ...]:
            scores = self.model(frames, labels)
            return tuple(scores[name] for name in outputs)

    try:
        return _graph_of(Graph(), "frames", clip_shape, outputs)
    except (RuntimeError, ValueError) as error:
        reason = "\n".join(str(error.__cause__ or error).strip().splitlines()[:3])
        raise UserError(
            f"The PyTorch twin cannot be traced for ONNX, so nothing was exported. {reason}\n"
            "A plug-in's twin must not branch on a tensor's values, and must read the batch size "
            f"as x.shape[0], not len(x). {_REMEDY}"
        ) from None


def _graph_of(
    module: "torch.nn.Module", input_name: str, input_shape: Sequence[int], outputs: list[str]
) -> "onnx_ir.Model":
    """Traces a module on a batch, of any size, of uint8 arrays of this shape."""
    import torch

    # PyTorch takes an axis of length 1 for a constant.
    example = (torch.zeros(2, *input_shape, dtype=torch.uint8),)
    # Left to trace by itself, the ONNX exporter would fix a batch that it cannot free.
    program = torch.export.export(
        module.eval(), example, dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]
    )
    return torch.onnx.export(
        program,
        input_names=[input_name],
        output_names=outputs,
        opset_version=OPSET,
        dynamic_shapes=[{0: "batch"}],
        optimize=False,
        verbose=False,
    ).model


def _save(model: "onnx_ir.Model", metadata: Mapping[str, str], path: Path) -> None:
    """Simplifies the graph, and writes it with this metadata."""
    _simplify(model)
    model.metadata_props.update(metadata)
    save(model, path)


def _simplify(model: "onnx_ir.Model") -> None:
    """Simplifies the graph. The exporter's own optimiser would drop the guard in `x + 1e-8`."""
    from onnx_ir.passes import common
    from onnxscript import optimizer, rewriter
    from onnxscript.rewriter.rules.common import remove_optional_bias_from_conv_rule

    common.InlinePass()(model)
    optimizer.fold_constants(model, onnx_shape_inference=True)
    for step in (
        # A Conv3d without a bias is given zeros of the wrong shape.
        rewriter.RewritePass([remove_optional_bias_from_conv_rule]),
        # With the weights that nothing reads, such as the text tower's.
        common.RemoveUnusedNodesPass(),
        common.RemoveUnusedOpsetsPass(),
        common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        # Independent towers hold the same frozen weights.
        common.DeduplicateHashedInitializersPass(),
        common.NameFixPass(),
        # Each node's stack trace, which has this machine's paths in it.
        common.ClearMetadataAndDocStringPass(),
    ):
        step(model)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Silences exporter warnings that no user can act on, such as of a missing torchvision."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=FutureWarning))
        for logger in map(logging.getLogger, ("torch.onnx", "onnxscript")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield
