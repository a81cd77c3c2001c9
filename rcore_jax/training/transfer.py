"""Starting from a trained model, perhaps on another vocabulary."""

import collections
import logging
from pathlib import Path

import numpy as np
from jaxtyping import Float

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.core.config import Config, LabelTowerSettings
from rcore_jax.experiments import building, config_files
from rcore_jax.heads import HEADS, Head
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
    """Returns the run that `model.start_from` names."""
    return RunFolder(Path(str(config.model.start_from)).expanduser())


def start_from(
    config: Config, vocabulary: Vocabulary, extras: building.ExtraNames = ()
) -> tuple[Architecture, Weights]:
    """Builds a model on the towers of `model.start_from`, keeping every weight that still fits.

    Returns its architecture and all of its weights, of which those that did not fit are new.
    """
    parent = parent_of(config)
    source = parent.architecture
    known = parent.vocabulary
    video = video_tower(config, source, parent.path)
    weights = parent.best_weights().trainable | parent.frozen_weights()
    weights = resampled(weights, source.video, video)

    has_same_names = (vocabulary.verbs, vocabulary.objects) == (known.verbs, known.objects)
    labels = _label_spec(HEADS[config.model.head.kind], source.labels, vocabulary, extras)
    if labels.reads_names and not has_same_names:
        labels, weights = labels.with_names(vocabulary, weights, _text_settings(config, parent))
    if not has_same_names or labels != source.labels:
        weights = keys.other_than(weights, rf"head\.({source.head_class.per_class})")
    head = config.model.head.model_copy(update={"hidden": source.head.hidden})
    architecture = building.assemble(config, video, labels).model_copy(update={"head": head})

    model = Recogniser(architecture)
    shapes = model.shapes()
    # A table has a row for each name, so it is kept row by row instead of whole.
    kind_of_table = model.labels.rows_by_name
    tables = {
        name: weights[name]
        for name in kind_of_table
        if name in weights and weights[name].shape[1:] == shapes[name][1:]
    }
    kept = {
        name: weight
        for name, weight in weights.items()
        if name not in kind_of_table and weight.shape == shapes.get(name)
    }
    weights = model.initialise(config.seed, kept)

    rows = {
        "verb": _shared_rows(vocabulary.verbs, known.verbs),
        "object": _shared_rows(vocabulary.objects, known.objects),
    }
    for name, table in tables.items():
        weights[name] = _with_rows(weights[name], table, rows[kind_of_table[name]])
    if not tables and labels != source.labels and not labels.reads_names:
        rows = {kind: {} for kind in _KINDS}
    _log_what_was_kept(parent, architecture, kept, rows, vocabulary)
    return architecture, weights


def _label_spec(
    head: type[Head], inherited: LabelSpec, vocabulary: Vocabulary, extras: building.ExtraNames
) -> LabelSpec:
    """Returns what the head needs of labels: their counts, the parent's text tower, or a table."""
    if not head.embeds_labels:
        return head.classes(vocabulary, extras)
    if inherited.reads_names:
        return inherited
    return TableSpec.of(vocabulary)


def _text_settings(config: Config, parent: RunFolder) -> LabelTowerSettings:
    """Returns the settings that read new names, with the parent's tokenizer unless one is set."""
    asked = parent.manifest.pinned(config).model.labels
    inherited = parent.manifest.pinned(parent.config).model.labels
    return asked.model_copy(update={"tokenizer": asked.tokenizer or inherited.tokenizer})


def _with_rows(
    fresh: Float[np.ndarray, "C D"], trained: Float[np.ndarray, "K D"], rows: dict[int, int]
) -> Float[np.ndarray, "C D"]:
    """Returns `fresh`, with each of its `rows` replaced by the matching row of `trained`."""
    table = np.array(fresh)
    table[list(rows)] = trained[list(rows.values())]
    return table


def as_built(config: Config, architecture: Architecture) -> Config:
    """Returns the config, changed to describe the towers that came from `model.start_from`."""
    asked = config.model
    theirs = parent_of(config).config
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
    model = config.model
    video = source.video.configured(model.video, config.data)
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
    """Maps the row of each name in `new` that `old` has too, to its row in `old`."""
    index = {name: row for row, name in enumerate(old)}
    return {row: index[name] for row, name in enumerate(new) if name in index}


def _log_what_was_kept(
    run: RunFolder,
    architecture: Architecture,
    kept: Weights,
    rows: dict[str, dict[int, int]],
    vocabulary: Vocabulary,
) -> None:
    """Logs which parts were kept, are new or were dropped, and how many names are known."""
    shapes = Recogniser(architecture).shapes()
    names = shapes.keys() | Recogniser(run.architecture).shapes().keys()
    fates_of = collections.defaultdict(set)
    for name in names - {"labels.verbs", "labels.objects"}:
        part = next(part for marker, part in _PARTS.items() if marker in name)
        if name in kept:
            fates_of[part].add("kept")
        elif name in shapes:
            fates_of[part].add("new")
        else:
            fates_of[part].add("dropped")
    lines = []
    for part, fates in sorted(fates_of.items()):
        lines.append(f"{part}: " + ", partly ".join(sorted(fates, key=_FATES.index)))

    reads_names = architecture.labels.reads_names
    fate_of_new = "are read by the text encoder" if reads_names else "start at random"
    for kind, count in zip(_KINDS, vocabulary.shape, strict=True):
        known = len(rows[kind])
        line = f"{kind}s: {known} of {count} kept"
        if known < count:
            line += f"; {count - known} new {fate_of_new}"
        lines.append(line)
    log.info("Starting from %s:%s", run.path, bulleted(lines))
