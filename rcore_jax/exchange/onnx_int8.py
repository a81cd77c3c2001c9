"""An export's ONNX file with 8-bit weights, which is written only if it answers real clips well."""

import logging
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.settings import DataSettings
from rcore_jax.core.prior import PairPrior
from rcore_jax.exchange import onnx_graph, quantising
from rcore_jax.exchange.int8_check import CheckClips, Comparison
from rcore_jax.runs.folder import RunFolder

FILE = "model.int8.onnx"
DATA_FILE = f"{FILE}.data"
_REMEDY = "Export without --int8."

log = logging.getLogger(__name__)


def write(run: RunFolder, prior: PairPrior, chosen: CheckClips, folder: Path) -> Comparison:
    """Makes `FILE` from the float file in `folder`, which is of `run` at this `prior`.

    Returns how the two compare on the `chosen` clips, and raises if the 8-bit one is clearly worse.
    """
    _write_rounded(folder)
    log.info("Checking the 8-bit file on %d clips.", len(chosen.clips))
    # By itself, ONNX Runtime would also start threads for cores that this process may not use.
    session = onnx_graph.session(folder, DataSettings().thread_count, FILE)
    comparison = Comparison.on(
        chosen, run, prior, lambda frames: onnx_graph.run(session, frames[None])["pair"][0]
    )
    if comparison.is_clearly_worse:
        raise UserError(
            f"The 8-bit file is clearly worse, so nothing was exported. {comparison.describe()} "
            f"{_REMEDY}"
        )
    return comparison


def _write_rounded(folder: Path) -> None:
    import onnx_ir

    model = onnx_ir.load(folder / onnx_graph.FILE)
    if not quantising.quantise(model):
        raise UserError(f"This model has no products that are large enough to gain. {_REMEDY}")
    # What stays in float must not be left in the float file's data, which this one does without.
    onnx_ir.external_data.load_to_model(model)
    onnx_graph.save(model, folder / FILE)
