"""Starting from a trained model, perhaps on another vocabulary."""

import collections
import logging
from pathlib import Path

import numpy as np

from input_pipeline.errors import UserError, bulleted
from input_pipeline.vocabulary import Vocabulary
from rcore_jax.config import PAPER_CLIP, Config
from rcore_jax.models.architecture import Architecture, TableSpec, TextSpec
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.training.run_folder import RunFolder
from rcore_jax.weights import files, pretrained

_PARTS = {
    ".adapters.": "the adapters",
    "video.": "the video tower",
    "labels.encoder.": "the text encoder",
    "labels.": "the learned prompts and projections",
    "head.": "the head",
}
_FATES = "kept", "new", "dropped"
_KINDS = "verb", "object"

log = logging.getLogger(__name__)


def start_from(config: Config, vocabulary: Vocabulary) -> tuple[Architecture, Weights]:
    """The towers are the model's own. Every weight that still fits is kept."""
    run = RunFolder(Path(str(config.model.start_from)).expanduser())
    source, known = run.architecture, run.vocabulary
    weights = run.best_weights()[0] | run.frozen_weights()
    architecture = Architecture(
        video=pretrained.configured(source.video, config.model.video, config.data.resolution),
        labels=TableSpec(verbs=len(vocabulary.verbs), objects=len(vocabulary.objects)),
        head=config.model.head.model_copy(update={"hidden": source.head.hidden}),
    )
    if architecture.video.grid != source.video.grid:
        weights["video.positions"] = pretrained.resample_positions(
            weights["video.positions"], architecture.video.grid
        )
    rows = {
        "verb": _shared_rows(vocabulary.verbs, known.verbs),
        "object": _shared_rows(vocabulary.objects, known.objects),
    }
    tables = {kind: weights.pop(f"labels.{kind}s", None) for kind in _KINDS}
    if isinstance(source.labels, TextSpec):
        architecture = architecture.model_copy(update={"labels": source.labels})
        if (vocabulary.verbs, vocabulary.objects) != (known.verbs, known.objects):
            architecture = _prompt_new_names(
                architecture, source.labels, weights, config, vocabulary
            )

    model = Recogniser(architecture)
    kept = {name: weights[name] for name in model.shapes() if name in weights}
    weights = model.initialise(config.seed, kept)
    for kind, table in tables.items():
        if table is not None:
            weights[f"labels.{kind}s"] = fresh = np.array(weights[f"labels.{kind}s"])
            fresh[list(rows[kind])] = table[list(rows[kind].values())]
    _say_what_was_kept(run, architecture, kept, rows, vocabulary)
    return architecture, weights


def _shared_rows(new: tuple[str, ...], old: tuple[str, ...]) -> dict[int, int]:
    index = {name: row for row, name in enumerate(old)}
    return {row: index[name] for row, name in enumerate(new) if name in index}


def _prompt_new_names(
    architecture: Architecture,
    spec: TextSpec,
    weights: Weights,
    config: Config,
    vocabulary: Vocabulary,
) -> Architecture:
    """A model keeps only its own names' tokens, so new names need the CLIP that it came from."""
    # An imported checkpoint does not say which CLIP it is. Then it is most likely the paper's.
    name = config.model.labels.pretrained or spec.pretrained or PAPER_CLIP
    mismatch = UserError(
        f"New names need the token table of the CLIP that this model was built on, and {name} is "
        "not it. Set model.labels.pretrained to that CLIP."
    )
    if (clip := files.open_model(name)).config.get("model_type") != "clip":
        raise mismatch
    architecture, fresh = pretrained.load_text(clip, architecture, vocabulary)
    start, expected = (w["labels.verb_prompts.tokens"][0, 0] for w in (fresh, weights))
    if start.shape != expected.shape or not np.allclose(start, expected, rtol=2e-3, atol=1e-5):
        raise mismatch
    weights.update({name: fresh[name] for name in fresh if name.endswith(".tokens")})
    return architecture


def _say_what_was_kept(
    run: RunFolder,
    architecture: Architecture,
    kept: Weights,
    rows: dict[str, dict[int, int]],
    vocabulary: Vocabulary,
) -> None:
    parts = collections.defaultdict(set)
    tables, shapes = {"labels.verbs", "labels.objects"}, Recogniser(architecture).shapes()
    for name in (shapes.keys() | Recogniser(run.architecture).shapes().keys()) - tables:
        part = next(part for marker, part in _PARTS.items() if marker in name)
        parts[part].add("kept" if name in kept else "new" if name in shapes else "dropped")
    lines = [
        f"{part}: {', partly '.join(sorted(fates, key=_FATES.index))}"
        for part, fates in sorted(parts.items())
    ]
    others = (
        "are read by the text encoder" if architecture.labels.kind == "text" else "start at random"
    )
    for kind, count in zip(_KINDS, vocabulary.shape, strict=True):
        new = count - len(rows[kind])
        lines.append(
            f"{kind}s: {len(rows[kind])} of {count} kept" + (f"; {new} new {others}" if new else "")
        )
    log.info("Starting from %s:%s", run.path, bulleted(lines))
