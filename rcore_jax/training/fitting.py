"""Learning in closed form: frozen features from the cache, and one fit of the head."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import jax

from input_pipeline.cache.fingerprints import digest
from input_pipeline.clips import SPLITS
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from rcore_jax.core.config import Config
from rcore_jax.devices import Devices
from rcore_jax.heads import HEADS
from rcore_jax.heads.closed_form import ClosedFormHead, Fit, HeldOutAccuracy
from rcore_jax.inference import inputs
from rcore_jax.inference.evaluator import Evaluator
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.probe.sizes import Size
from rcore_jax.runs import folder, writing
from rcore_jax.runs.folder import RunFolder
from rcore_jax.runs.manifest import Manifest
from rcore_jax.towers import text_embeddings
from rcore_jax.training import sizing
from rcore_jax.training.callbacks import Callback
from rcore_jax.training.encoding import Encoded, Encodings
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


class Fitting:
    """The `Learner` of closed-form heads. It loads the towers and features once for all folds.

    Each fold chooses its own size, on its own training clips, among those that the final model
    tried. So no fold is given the size that happens to suit its test clips. Reversed clips are
    encoded only at the final model's size, and a fold of another size does without them.
    """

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
        # What `encode` has made, for the folds to choose from.
        self._by_size: dict[Size, Encoded] = {}

    @classmethod
    def cache_features(cls, config: Config, labels: Labels) -> int:
        """Caches all that a fit on these labels will need, and returns how many clips that is."""
        if not labels.split("test"):
            labels = labels.all_in("train")
        with contextlib.ExitStack() as stack:
            _, readable = cls(config, (), stack).encode(labels, Path.cwd())
        return sum(bool(clip.split) for clip in readable.clips)

    def learn(self, labels: Labels, run: RunFolder, cross_validated: bool = False) -> FittedModel:
        """Locks `run`, encodes the clips of every split, and fits the head on those of train."""
        config = self._config
        self._stack.enter_context(writing.locked(run))
        earlier = None
        if run.is_finished or run.has_begun:
            _refuse_to_replace_another_model(config, run)
            earlier = run.manifest
        choice, labels = self.encode(labels, run.path)
        encoded = self._by_size[choice.size]
        fit, learnt = self.fit(encoded, labels)
        choices = fit.choices
        if sizing.is_automatic(config):
            choices = sizing.as_text(choice), *choices
        log.info("Fitted on %d clips", len(fit.embeddings))

        descriptions = labels.descriptions()
        architecture = learnt.evaluator.model.architecture
        manifest = Manifest.new(encoded.config, architecture, labels).updated(
            prior=fit.prior,
            chosen=fit.chosen,
            choices=choices,
            asked_size=sizing.size_fields(config),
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
            frozen=encoded.frozen,
            fit=fit,
            manifest=manifest,
            events=run.events,
            callbacks=self._callbacks,
        )

    def learn_fold(self, labels: Labels, run: RunFolder) -> Learnt:
        """Fits a fold's head, on features that `learn` has loaded. It writes nothing to `run`."""
        _, learnt = self.fit(self.chosen_for(labels), labels)
        return learnt

    def chosen_for(self, labels: Labels) -> Encoded:
        """Returns the features of the size that suits this train split, among those encoded."""
        choice = sizing.choose(
            list(self._by_size), lambda size: self._accuracy(self._by_size[size], labels)
        )
        return self._by_size[choice.size]

    def encode(self, labels: Labels, run: Path) -> tuple[sizing.Choice, Labels]:
        """Encodes the clips at each size that it tries, and some backwards at the one it chooses.

        The labels come back less any skipped clips. `run` may hold towers from an earlier fit.
        """
        config = self._config
        head_class = cast(type[ClosedFormHead], HEADS[config.model.head.kind])
        head_class.check_labels(config.model.head, labels)
        encodings = Encodings(config, labels, run)

        def accuracy_at(size: Size) -> HeldOutAccuracy:
            log.info("Trying the size %s", size.name)
            encoded = encodings.at(size)
            return self._accuracy(encoded, encodings.labels)

        has_accelerator = jax.default_backend() != "cpu"
        choice = sizing.choose(sizing.candidates(config, labels, has_accelerator), accuracy_at)
        chosen = encodings.at(choice.size)
        labels = encodings.labels
        if choice.has_room_to_rise:
            chosen = chosen.with_reversed(self._head(chosen, labels).clips_to_reverse(labels))
        self._by_size = encodings.by_size | {choice.size: chosen}
        return choice, labels

    def _accuracy(self, encoded: Encoded, labels: Labels) -> HeldOutAccuracy:
        """Cross-validates the head on these features, within the labels' train split."""
        train = encoded.features_of(labels.split("train")).blocks
        head = self._head(encoded, labels)
        return head.held_out_accuracy(labels, train, self._embed_texts, self._config.seed)

    def fit(self, encoded: Encoded, labels: Labels) -> tuple[Fit, Learnt]:
        """Fits the head on the features of these labels' train split."""
        config = encoded.config
        splits = {}
        for name in SPLITS:
            if labels.split(name):
                splits[name] = encoded.features_of(labels.split(name))
        backwards = encoded.reversed_among(labels.split("train"))
        head = self._head(encoded, labels)
        fit = head.fit(labels, splits["train"].blocks, self._embed_texts, config.seed, backwards)

        devices = Devices.all()
        reading = inputs.of(config.data, config.train)
        model = reading.recogniser(encoded.architecture_for(labels), devices)
        evaluator = Evaluator(model, devices, reading, labels.vocabulary, labels, splits, fit.prior)
        return fit, Learnt(evaluator, fit.weights, encoded.frozen)

    @staticmethod
    def _head(encoded: Encoded, labels: Labels) -> ClosedFormHead:
        """Returns the head that reads these features, with the labels' classes."""
        return cast(ClosedFormHead, Recogniser(encoded.architecture_for(labels)).head)


def _refuse_to_replace_another_model(config: Config, run: RunFolder) -> None:
    """Raises unless the stored fit is of the same table and settings.

    The table's rows may have changed, and so may the size.
    """
    before = run.config
    # Labels that came from code have no path but that of the run's own copy.
    own_rows = run.path / folder.ROWS
    table_before = Path(before.data.labels or own_rows)
    table_now = Path(config.data.labels).expanduser().resolve() if config.data.labels else own_rows
    if not sizing.differ_only_in_size(before, config) or table_now != table_before:
        raise UserError(
            f"{run.path} holds a model of other settings or of another table. Choose another "
            "folder, or remove that one."
        )
    log.info("Fitting again in %s", run.path)
