"""Starting from a trained model, perhaps on another vocabulary."""

import collections
import logging
from pathlib import Path

import numpy as np

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.core.config import Config
from rcore_jax.experiments import building, config_files
from rcore_jax.heads import HEADS
from rcore_jax.models.architecture import Architecture
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.runs.folder import RunFolder
from rcore_jax.towers.labels import LabelSpec
from rcore_jax.towers.table import TableSpec
from rcore_jax.towers.video import VideoSpec, resampled
from rcore_jax.weights import keys

# What the model that a run starts from decides, whatever its config says.
INHERITED = (
    *(f"model.video.{name}" for name in ("kind", "options", "pretrained", "overlay", "scratch")),
    "model.labels",
    "model.head.hidden",
)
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


def parent_of(config: Config) -> RunFolder:
    return RunFolder(Path(str(config.model.start_from)).expanduser())


def start_from(
    config: Config, vocabulary: Vocabulary, extras: building.ExtraNames = ()
) -> tuple[Architecture, Weights]:
    """Builds a model on the towers of `model.start_from`, keeping every weight that still fits."""
    run, head = parent_of(config), HEADS[config.model.head.kind]
    source, known = run.architecture, run.vocabulary
    video = video_tower(config, source, run.path)
    weights = resampled(run.best_weights().trainable | run.frozen_weights(), source.video, video)
    same_names = (vocabulary.verbs, vocabulary.objects) == (known.verbs, known.objects)
    labels: LabelSpec = head.classes(vocabulary, extras)
    if head.embeds_labels:
        labels = source.labels if source.labels.reads_names else TableSpec.of(vocabulary)
    if labels.reads_names and not same_names:
        asked, own = (run.manifest.pinned(each).model.labels for each in (config, run.config))
        reading = asked.model_copy(update={"tokenizer": asked.tokenizer or own.tokenizer})
        labels, weights = labels.with_names(vocabulary, weights, reading)
    if not same_names or labels != source.labels:
        weights = keys.other_than(weights, rf"head\.({source.head_class.per_class})")
    architecture = building.assemble(config, video, labels).model_copy(
        update={"head": config.model.head.model_copy(update={"hidden": source.head.hidden})}
    )

    model = Recogniser(architecture)
    shapes, by_name = model.shapes(), model.labels.rows_by_name
    tables = {
        name: table
        for name in by_name
        if (table := weights.pop(name, None)) is not None and shapes[name][1:] == table.shape[1:]
    }
    kept = {name: weight for name, weight in weights.items() if shapes.get(name) == weight.shape}
    weights = model.initialise(config.seed, kept)
    rows = {
        "verb": _shared_rows(vocabulary.verbs, known.verbs),
        "object": _shared_rows(vocabulary.objects, known.objects),
    }
    for name, table in tables.items():
        weights[name] = fresh = np.array(weights[name])
        fresh[list(rows[by_name[name]])] = table[list(rows[by_name[name]].values())]
    if not tables and labels != source.labels and not labels.reads_names:
        rows = {kind: {} for kind in _KINDS}
    _log_what_was_kept(run, architecture, kept, rows, vocabulary)
    return architecture, weights


def as_built(config: Config, architecture: Architecture) -> Config:
    """Returns the config, changed to describe the towers that came from `model.start_from`."""
    asked, theirs = config.model, parent_of(config).config
    changes = {
        "model.labels.kind": architecture.labels.setting,
        "model.labels.pretrained": asked.labels.pretrained or theirs.model.labels.pretrained,
        "model.labels.tokenizer": asked.labels.tokenizer or theirs.model.labels.tokenizer,
        "model.video.frozen": asked.video.frozen and asked.video.pretrained is not None,
        # A tower from scratch is pretrained now.
        "model.video.pretrained": theirs.model.video.pretrained or asked.start_from,
    }
    inheriting = config_files.with_sections(config, theirs, INHERITED)
    return config_files.parse(inheriting.model_dump(), changes)


def video_tower(config: Config, source: Architecture, path: Path) -> VideoSpec:
    """Returns the video spec of `source`, the model at `path`, changed as the config asks."""
    model, video = config.model, source.video.configured(config.model.video, config.data)
    if model.frozen_towers and model.towers != source.towers:
        raise UserError(
            f"model.towers is {model.towers}, but those of {path} are {source.towers}, "
            "and frozen towers cannot become so. Start from another model."
        )
    if not source.towers == model.towers == "independent":
        return video
    # Towers share what their spec freezes, so it may not freeze what they learnt differently.
    if model.frozen_towers:
        fields = {"frozen", "frozen_temporal_embedding", "first_adapted_layer", "lora"}
        return video.model_copy(update={k: v for k, v in source.video if k in fields})
    if video.frozen and not source.video.frozen:
        raise UserError(
            "This model's independent towers were trained whole, so they cannot share frozen "
            "weights. Set model.video.frozen=False, or model.frozen_towers=True."
        )
    return video


def _shared_rows(new: tuple[str, ...], old: tuple[str, ...]) -> dict[int, int]:
    index = {name: row for row, name in enumerate(old)}
    return {row: index[name] for row, name in enumerate(new) if name in index}


def _log_what_was_kept(
    run: RunFolder,
    architecture: Architecture,
    kept: Weights,
    rows: dict[str, dict[int, int]],
    vocabulary: Vocabulary,
) -> None:
    fates_of = collections.defaultdict(set)
    tables, shapes = {"labels.verbs", "labels.objects"}, Recogniser(architecture).shapes()
    for name in (shapes.keys() | Recogniser(run.architecture).shapes().keys()) - tables:
        part = next(part for marker, part in _PARTS.items() if marker in name)
        fates_of[part].add("kept" if name in kept else "new" if name in shapes else "dropped")
    lines = [
        f"{part}: {', partly '.join(sorted(fates, key=_FATES.index))}"
        for part, fates in sorted(fates_of.items())
    ]
    others = (
        "are read by the text encoder" if architecture.labels.reads_names else "start at random"
    )
    for kind, count in zip(_KINDS, vocabulary.shape, strict=True):
        new = count - len(rows[kind])
        lines.append(
            f"{kind}s: {len(rows[kind])} of {count} kept" + (f"; {new} new {others}" if new else "")
        )
    log.info("Starting from %s:%s", run.path, bulleted(lines))
