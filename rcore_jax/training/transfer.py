"""Starting from a trained model, perhaps on another vocabulary."""

import collections
import logging
from pathlib import Path

import numpy as np

from input_pipeline.errors import UserError, bulleted
from input_pipeline.vocabulary import Vocabulary
from rcore_jax.config import PAPER_CLIP, Config
from rcore_jax.models.architecture import Architecture, LabelSpec, TextSpec, VideoSpec
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.training.run_folder import RunFolder
from rcore_jax.weights import files, keys, pretrained, video_towers

_PARTS = {
    ".adapters.": "the adapters",
    "_lora.": "the adapters",
    "_video.": "the further video towers",
    "video.": "the video tower",
    "labels.encoder.": "the text encoder",
    "labels.": "the learned prompts and projections",
    "head.": "the head",
}
_FATES = "kept", "new", "dropped"
_KINDS = "verb", "object"

log = logging.getLogger(__name__)


def start_from(
    config: Config, vocabulary: Vocabulary, extras: pretrained.ExtraNames = ()
) -> tuple[Architecture, Weights]:
    """The towers are the model's own. Every weight that still fits is kept."""
    run = RunFolder(Path(str(config.model.start_from)).expanduser())
    source, known, head = run.architecture, run.vocabulary, config.model.head
    if config.model.frozen_towers and config.model.towers != source.towers:
        raise UserError(
            f"model.towers is {config.model.towers}, but those of {run.path} are {source.towers}, "
            "and frozen towers cannot become so. Start from another model."
        )
    video = video_towers.configured(source.video, config.model.video, config.data)
    if source.towers == config.model.towers == "independent":
        video = _keeping_towers_apart(video, source.video, config)
    weights = run.best_weights()[0] | run.frozen_weights()
    weights = video_towers.resampled(weights, source.video, video)
    rows = {
        "verb": _shared_rows(vocabulary.verbs, known.verbs),
        "object": _shared_rows(vocabulary.objects, known.objects),
    }
    labels: LabelSpec = pretrained.without_text(head, vocabulary, extras)
    same_names = (vocabulary.verbs, vocabulary.objects) == (known.verbs, known.objects)
    if head.embeds_labels and isinstance(source.labels, TextSpec):
        labels = source.labels
        if not same_names:
            labels = _prompt_new_names(labels, weights, config, vocabulary)
    if not same_names or labels != source.labels:
        weights = keys.other_than(weights, r"head\.\w+_classifier\..*")
    architecture = pretrained.assemble(config, video, labels).model_copy(
        update={"head": head.model_copy(update={"hidden": source.head.hidden})}
    )
    model = Recogniser(architecture)
    shapes = model.shapes()
    tables = {
        kind: table
        for kind in _KINDS
        if (table := weights.pop(f"labels.{kind}s", None)) is not None
        and shapes.get(f"labels.{kind}s", ())[1:] == table.shape[1:]
    }
    kept = {name: weight for name, weight in weights.items() if shapes.get(name) == weight.shape}
    weights = model.initialise(config.seed, kept)
    for kind, table in tables.items():
        weights[f"labels.{kind}s"] = fresh = np.array(weights[f"labels.{kind}s"])
        fresh[list(rows[kind])] = table[list(rows[kind].values())]
    if not tables and labels != source.labels and labels.kind != "text":
        rows = {kind: {} for kind in _KINDS}
    _say_what_was_kept(run, architecture, kept, rows, vocabulary)
    return architecture, weights


def _keeping_towers_apart(video: VideoSpec, source: VideoSpec, config: Config) -> VideoSpec:
    """Towers share what their spec freezes, so it may not freeze what they learnt differently."""
    if config.model.frozen_towers:
        fields = "frozen", "frozen_temporal_embedding", "first_adapted_layer"
        return video.model_copy(update=source.model_dump(include=set(fields)))
    if video.frozen and not source.frozen:
        raise UserError(
            "This model's independent towers were trained whole, so they cannot share frozen "
            "weights. Set model.video.frozen=False, or model.frozen_towers=True."
        )
    return video


def _shared_rows(new: tuple[str, ...], old: tuple[str, ...]) -> dict[int, int]:
    index = {name: row for row, name in enumerate(old)}
    return {row: index[name] for row, name in enumerate(new) if name in index}


def _prompt_new_names(
    spec: TextSpec, weights: Weights, config: Config, vocabulary: Vocabulary
) -> TextSpec:
    """A model keeps only its own names' tokens, so new names need the encoder that it came from."""
    settings = config.model.labels
    # An imported checkpoint does not say which it is. Then it is most likely the paper's CLIP.
    name = settings.pretrained or spec.pretrained or PAPER_CLIP
    mismatch = UserError(
        f"New names need the token table of the text encoder that this model was built on, and "
        f"{name} is not it. Set model.labels.pretrained to that encoder."
    )
    if not (text := pretrained.load_text(name, settings.tokenizer, vocabulary, files.Sources())):
        raise mismatch
    spec, fresh = text
    start, expected = (w["labels.verb_prompts.tokens"][0, 0] for w in (fresh, weights))
    if start.shape != expected.shape or not np.allclose(start, expected, rtol=2e-3, atol=1e-5):
        raise mismatch
    weights.update({name: fresh[name] for name in fresh if name.endswith(".tokens")})
    return spec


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
