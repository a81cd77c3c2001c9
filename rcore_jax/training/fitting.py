"""Learning in closed form: frozen features from the cache, and one fit of the head."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import jax

from input_pipeline.cache.fingerprints import digest
from input_pipeline.clips import SPLITS, Source
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from input_pipeline.loading.feature_set import Features, FeaturesInMemory
from rcore_jax.core.config import Config
from rcore_jax.devices import Devices
from rcore_jax.heads.closed_form import ClosedFormHead, Fit
from rcore_jax.inference import features, inputs
from rcore_jax.inference.evaluator import Evaluator
from rcore_jax.models.architecture import Architecture
from rcore_jax.runs import folder, pretrained_towers, writing
from rcore_jax.runs.folder import RunFolder
from rcore_jax.runs.manifest import Manifest
from rcore_jax.towers import text_embeddings
from rcore_jax.training.callbacks import Callback
from rcore_jax.training.learner import FinalModel, Learnt
from rcore_jax.training.monitor import Monitor
from rcore_jax.training.tensorboard import EventWriter
from rcore_jax.weights.frozen import FrozenWeights

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class FittedModel(FinalModel):
    """A head that was fitted in closed form, with the manifest of the run that is to hold it."""

    frozen: FrozenWeights
    fit: Fit
    manifest: Manifest
    events: Path
    callbacks: Sequence[Callback]

    @contextlib.contextmanager
    def stored_in(self, run: RunFolder) -> Iterator[RunFolder]:
        with writing.replacing_with_fit(run) as draft:
            writing.start(draft, self.manifest, self.evaluator.labels, self.frozen)
            draft.write_embeddings(self.fit.embeddings)
            draft.write_best_weights(self.fit.weights)
            yield draft

    def announce(self, metrics: dict[str, Any]) -> None:
        config = self.manifest.config
        events = EventWriter(self.events, config.defining_fields(), first_step=0)
        with contextlib.closing(Monitor(events, config.train, self.callbacks)) as monitor:
            monitor.end(0, metrics)


@dataclasses.dataclass(frozen=True)
class _Encoded:
    """What the final fit and all folds share, since the towers are frozen.

    Attributes:
        architecture: The model's sizes. Each fit puts in its own classes.
        frozen: The towers' weights, which are read only if some clip has to be encoded.
        features: Each readable clip's features.
    """

    architecture: Architecture
    frozen: FrozenWeights
    features: Mapping[Source, Features]


class Fitting:
    """The `Learner` of closed-form heads. It loads the towers and features once for all folds."""

    has_steps = False
    required_splits = ()

    def __init__(
        self, config: Config, callbacks: Sequence[Callback], stack: contextlib.ExitStack
    ) -> None:
        if jax.process_count() > 1:
            raise UserError(f"The {config.model.head.kind} head is fitted by one process alone.")
        self._config = config
        self._callbacks = callbacks
        self._stack = stack
        self._embed_texts = text_embeddings.TextReader(config.model, config.data)
        self._encoded: _Encoded | None = None

    def learn(self, labels: Labels, run: RunFolder, cross_validated: bool = False) -> FittedModel:
        """Locks `run`, encodes the clips of every split, and fits the head on those of train."""
        config = self._config
        self._stack.enter_context(writing.locked(run))
        earlier = None
        if run.is_finished or run.has_begun:
            _refuse_to_replace_another_model(config, run)
            earlier = run.manifest
        self._encoded, labels = self._encode(labels, run)
        fit, learnt = self._fit(labels)
        chosen = ", ".join(f"{name} {value:.2f}" for name, value in fit.chosen.items())
        log.info("Fitted on %d clips. Chosen within them: %s", len(fit.embeddings), chosen)

        descriptions = labels.descriptions()
        manifest = Manifest.new(config, learnt.evaluator.model.architecture, labels).updated(
            prior=fit.prior,
            chosen=fit.chosen,
            descriptions=digest(sorted(descriptions.items())) if descriptions else None,
            cross_validated=cross_validated,
        )
        if earlier:
            manifest = manifest.updated(
                kept_fields=earlier.kept_fields, kept_fields_if=earlier.kept_fields_if
            )
        return FittedModel(
            evaluator=learnt.evaluator,
            weights=learnt.weights,
            frozen=self._encoded.frozen,
            fit=fit,
            manifest=manifest,
            events=run.events,
            callbacks=self._callbacks,
        )

    def learn_fold(self, labels: Labels, run: RunFolder) -> Learnt:
        """Fits a fold's head, on features that `learn` has loaded. It writes nothing to `run`."""
        _, learnt = self._fit(labels)
        return learnt

    def _encode(self, labels: Labels, run: RunFolder) -> tuple[_Encoded, Labels]:
        """Loads the towers and the clips' features. The labels come back less any skipped clips."""
        config = self._config
        architecture, frozen = pretrained_towers.load(config, labels.vocabulary, run.path)
        clips = [clip for clip in labels.clips if clip.split]
        records, skipped = features.cached(architecture, frozen, clips, config.data, config.train)
        readable = labels.without(skipped)
        needed = ["train", "test"] if labels.split("test") else ["train"]
        readable.require_splits(*needed)
        return _Encoded(architecture, frozen, records.by_source()), readable

    def _fit(self, labels: Labels) -> tuple[Fit, Learnt]:
        """Fits the head on the features of these labels' train split, which are in memory."""
        config = self._config
        encoded = self._encoded
        assert encoded, "`learn` comes before any fold."
        classes = encoded.architecture.head_class.classes(labels.vocabulary, ())
        architecture = encoded.architecture.model_copy(update={"labels": classes})
        devices = Devices.all()
        reading = inputs.of(config.data, config.train)
        model = reading.recogniser(architecture, devices)
        splits = {}
        for name in SPLITS:
            rows = [encoded.features[clip.source] for clip in labels.split(name)]
            if rows:
                splits[name] = FeaturesInMemory.of(rows)
        head = cast(ClosedFormHead, model.head)
        fit = head.fit(labels, splits["train"].blocks, self._embed_texts, config.seed)
        evaluator = Evaluator(model, devices, reading, labels.vocabulary, labels, splits, fit.prior)
        return fit, Learnt(evaluator, fit.weights)


def _refuse_to_replace_another_model(config: Config, run: RunFolder) -> None:
    """Raises unless the stored fit is of the same table and settings. Its rows may have changed."""
    before = run.config
    # Labels that came from code have no path but that of the run's own copy.
    own_rows = run.path / folder.ROWS
    table_before = Path(before.data.labels or own_rows)
    table_now = Path(config.data.labels).expanduser().resolve() if config.data.labels else own_rows
    if before.defining_fields() != config.defining_fields() or table_now != table_before:
        raise UserError(
            f"{run.path} holds a model of other settings or of another table. Choose another "
            "folder, or remove that one."
        )
    log.info("Fitting again in %s", run.path)
