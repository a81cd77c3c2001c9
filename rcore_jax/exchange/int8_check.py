"""Compares an 8-bit file's answers on real clips with those of the run that it was made from."""

import dataclasses
import hashlib
import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import jax
import numpy as np
import scipy.special
from jaxtyping import Float, Int, UInt8
from tqdm import tqdm

from input_pipeline import datasets
from input_pipeline.cache import preparation, prepared
from input_pipeline.clips import Clip
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from rcore_jax.core.prior import PairPrior
from rcore_jax.devices import Devices
from rcore_jax.evaluation.headline import counted
from rcore_jax.inference import inputs
from rcore_jax.runs import trained_clips, training_labels
from rcore_jax.runs.folder import RunFolder
from rcore_jax.towers.video import is_video

MOST_CLIPS = 256
# An 8-bit file is refused if it surely loses more than this share of right answers, or surely
# changes more than this share of all answers. "Surely" is a one-sided test at this level.
_MOST_LOST = 0.01
_MOST_CHANGED = 0.1
_LEVEL = 0.05

log = logging.getLogger(__name__)


class CheckClips(NamedTuple):
    """The clips to compare on, and whether the model was trained on them."""

    clips: list[Clip]
    were_trained_on: bool


def choose_clips(run: RunFolder, given: Labels | None) -> CheckClips:
    """Picks up to `MOST_CLIPS` of the `given` labels' clips, or else of the run's own.

    They are those that the model did not train on, if there are any whose videos are at hand.
    """
    trained = training_labels.trained_clips_of(run)
    if given:
        # This refuses a name that the model lacks.
        run.vocabulary.pair_indices(given.clips)
        listed = list(given.clips)
    else:
        listed = _own_clips(run) or [each.clip for each in trained]
    names = run.vocabulary
    is_prepared = not given and prepared.is_named_by(run.config.data)
    at_hand = []
    for clip in listed:
        is_known = clip.verb in names.verbs and clip.object in names.objects
        if is_known and (is_prepared or clip.source.path.exists()):
            at_hand.append(clip)
    if not at_hand:
        raise UserError(
            "An 8-bit file is checked on real clips, and none of the labelled videos is where it "
            "was. Give some labelled clips as --labels."
        )
    known = set(trained_clips.among(at_hand, trained))
    held_out = [clip for clip in at_hand if clip not in known]
    shuffled = sorted(held_out or at_hand, key=_hashed_id)
    return CheckClips(shuffled[:MOST_CLIPS], were_trained_on=not held_out)


def _own_clips(run: RunFolder) -> list[Clip]:
    """Returns the clips that the run's labels list by now, or none if those cannot be read."""
    try:
        return list(datasets.read(training_labels.reading_as_begun(run, run.config.data)).clips)
    except UserError as error:
        log.info("The run's labels cannot be read, so its list of clips is used: %s", error)
        return []


def _hashed_id(clip: Clip) -> bytes:
    return hashlib.sha256(clip.id.encode()).digest()


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The true pair of each clip, and the answers of the run and of the 8-bit file."""

    truth: Int[np.ndarray, " N"]
    original: Int[np.ndarray, " N"]
    rounded: Int[np.ndarray, " N"]
    were_trained_on: bool

    @classmethod
    def on(
        cls,
        chosen: CheckClips,
        run: RunFolder,
        prior: PairPrior,
        score: Callable[[UInt8[np.ndarray, "T R R 3"]], Float[np.ndarray, "V O"]],
    ) -> Self:
        """Answers each readable clip with the run at this `prior`, and with `score`."""
        readable = []
        rounded = []
        for clip in tqdm(chosen.clips, "8-bit check", unit="clip", leave=False, disable=None):
            try:
                frames = preparation.read_clip(clip.source, run.config.data)
            except UserError as error:
                log.warning("Left out of the check: %s", error)
                continue
            scores = score(frames)
            if np.isnan(scores).any():
                raise UserError(f"The 8-bit file gives NaN for {clip.id}, so nothing was exported.")
            readable.append(clip)
            rounded.append(scores.argmax())
        if not readable:
            raise UserError("None of the clips can be read, so the 8-bit file cannot be checked.")
        truth = run.vocabulary.pair_indices(readable)
        original = _answers_of(run, prior, readable)
        return cls(truth, original, np.array(rounded), chosen.were_trained_on)

    @property
    def changed(self) -> int:
        """How many answers differ."""
        return int((self.original != self.rounded).sum())

    @property
    def lost(self) -> int:
        """How many clips only the run gets right."""
        return int(((self.original == self.truth) & (self.rounded != self.truth)).sum())

    @property
    def gained(self) -> int:
        """How many clips only the 8-bit file gets right."""
        return int(((self.original != self.truth) & (self.rounded == self.truth)).sum())

    @property
    def is_clearly_worse(self) -> bool:
        """Whether the 8-bit file differs by more than a few near ties would explain.

        Its losses are tested against its gains, as in McNemar's exact test. The share of changed
        answers counts too, since a model that is seldom right has little to lose.
        """
        count = len(self.truth)
        loses_much = self.lost - self.gained > _MOST_LOST * count
        loses_surely = _chance_of_at_least(self.lost, self.lost + self.gained, 0.5) < _LEVEL
        changes_surely = _chance_of_at_least(self.changed, count, _MOST_CHANGED) < _LEVEL
        return (loses_much and loses_surely) or changes_surely

    def describe(self) -> str:
        """Returns the result in sentences, for the terminal and the model card."""
        count = len(self.truth)
        trained = "was trained" if self.were_trained_on else "was not trained"
        original = np.mean(self.original == self.truth)
        rounded = np.mean(self.rounded == self.truth)
        commonest = np.bincount(self.truth).max() / count
        text = (
            f"On {counted(count, 'clip')} that the model {trained} on, 8-bit weights change "
            f"{counted(self.changed, 'answer')}: {self.lost} from right to wrong, and "
            f"{self.gained} from wrong to right. They get {rounded:.1%} right, against "
            f"{original:.1%} before, and {commonest:.1%} for always giving the commonest label."
        )
        if self.were_trained_on:
            text += (
                " Those are not accuracies to expect. A model is surer of its training clips, so "
                "more answers may change on new ones. To check that, export with --labels."
            )
        return text


def _chance_of_at_least(successes: int, trials: int, probability: float) -> float:
    """Returns the upper tail of a binomial distribution."""
    return float(scipy.special.bdtrc(successes - 1, trials, probability))


def _answers_of(run: RunFolder, prior: PairPrior, clips: Sequence[Clip]) -> Int[np.ndarray, " N"]:
    """Returns the run's best pair for each clip. With cached features, no tower runs."""
    config = run.config
    device = Devices.first()
    reading = inputs.of(config.data, config.train)
    model = reading.recogniser(run.architecture, device)
    frozen = run.frozen_weights()
    needed = frozen
    if config.train.cache_features:
        needed = {name: weight for name, weight in frozen.items() if not is_video(name)}
    weights = device.replicate(run.best_weights().trainable)
    weights |= device.place_frozen(needed, config.train)
    labels = jax.jit(model.embed_labels)(weights)
    features_of = jax.jit(model.features)
    score = jax.jit(model.score)
    offsets = prior.offsets(run.vocabulary.seen, run.architecture.head.logit_scale)

    answers = []
    for clip in reading.each(lambda: (run.architecture, frozen), clips):
        batch = jax.tree.map(lambda array: array[None], clip)
        pairs = score(weights, features_of(weights, batch), labels).pair
        answers.append((np.asarray(pairs) + offsets).argmax())
    return np.array(answers)
