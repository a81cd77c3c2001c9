"""Cross-validation: one model for each fold, to test every clip, and one on all clips, to keep."""

import dataclasses
import itertools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from input_pipeline.clips import Clip
from input_pipeline.labels import Labels
from input_pipeline.splits import recordings
from input_pipeline.splits.folds import CrossedFolds, FoldMasks
from input_pipeline.splits.given_folds import with_the_clips_of
from rcore_jax.evaluation import fold_biases
from rcore_jax.evaluation.assessment import Assessment, CalibratedFolds
from rcore_jax.evaluation.evaluation import Evaluation
from rcore_jax.evaluation.explanations import Explanation
from rcore_jax.evaluation.folds import pool, pool_assessments
from rcore_jax.inference import occlusion
from rcore_jax.inference.evaluator import Evaluator
from rcore_jax.models.recogniser import Weights
from rcore_jax.report import publishing
from rcore_jax.runs import stored_results, trained_clips
from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline import held_out
from rcore_jax.training.learner import FinalModel, Learner, Learnt
from rcore_jax.weights.frozen import FrozenWeights

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _TestedFold:
    """One fold's labels, its model, and how that did.

    The frozen weights are the final model's, or else `frozen`, since a fold may have another size.
    """

    labels: Labels
    evaluator: Evaluator
    trainable: Weights
    frozen: FrozenWeights | None
    assessment: Assessment

    @property
    def size(self) -> str:
        """Text that is the same for all folds whose video towers have the same sizes."""
        return self.evaluator.model.architecture.video.cache_identity()


@dataclasses.dataclass(frozen=True)
class CrossValidation:
    """A `final` model on all clips, and the folds' `pooled` results, to be written to `out`.

    There is one of the `explainers` for each size of model among the folds.
    """

    final: FinalModel
    folds: Sequence[_TestedFold]
    pooled: Assessment
    explainers: Mapping[str, occlusion.Explainer]
    out: Path

    def publish(self, model: RunFolder, epoch: int | None) -> dict[str, Any]:
        """Writes the pooled results, and returns their metrics. `model` holds the final model."""
        labels = self.final.evaluator.labels
        origin = stored_results.provenance(model, epoch)
        origin |= _leaks([fold.labels for fold in self.folds], model, len(labels.clips))
        return publishing.publish(
            self.out,
            self.pooled,
            None,
            labels,
            "test",
            origin,
            explanations=self._explain,
            timeline=held_out.read(model),
        )

    def _explain(self, clip: Clip, row: int) -> Explanation:
        """Finds the regions on which the pooled answer at `row` rests, in its own fold's model."""
        fold = self.folds[self.pooled.main.fold_numbers[row]]
        called = self.pooled.main.outcomes.predicted[row]
        weights = self.final.weights | fold.trainable
        explainer = self.explainers[fold.size]
        return explainer(fold.evaluator.model, weights, clip, called)


def run_folds(
    learner: Learner, seed: int, labels: Labels, folds: int | Sequence[Labels], run: RunFolder
) -> CrossValidation:
    """Learns a final model on all clips, and tests a model on each fold.

    `folds` is their number, or each one's labels. Neither model nor results are in `run` yet.
    """
    if isinstance(folds, int):
        # Too few clips are refused here, before the long work.
        CrossedFolds.deal(labels.clips, folds, seed)
    log.info("The final model, on all %d clips", len(labels.clips))
    final = learner.learn(labels.all_in("train"), run, cross_validated=True)
    labels = final.evaluator.labels
    if isinstance(folds, int):
        crossed, plain = made_folds(labels, folds, seed, not learner.has_steps)
    else:
        crossed, plain = [with_the_clips_of(labels, fold) for fold in folds], []

    tested = _test_folds(learner, crossed, plain, run)
    results = [(fold.assessment, fold.labels.split("test")) for fold in tested]
    pooled = pool_assessments(
        results[: len(crossed)], results[len(crossed) :], labels, final.evaluator.prior
    )
    if learner.has_steps and crossed:
        calibrated = _calibrated_in_train(pooled.composition, tested[: len(crossed)], final)
        pooled = dataclasses.replace(pooled, calibrated_in_train=calibrated)
    explainers = {
        fold.size: occlusion.Explainer(fold.evaluator.reading, fold.frozen) for fold in tested
    }
    return CrossValidation(final, tested, pooled, explainers, run.path)


def made_folds(
    labels: Labels, count: int, seed: int, is_fit_cheap: bool
) -> tuple[list[Labels], list[Labels]]:
    """Returns crossed folds, which hold out pairs and recordings, and plain ones: recordings only.

    There are no crossed folds if no pair can be held out, or the labels are a fixed list of
    actions. Otherwise, unless `is_fit_cheap`, the first round of crossed folds has to do for both.
    """
    dealt = CrossedFolds.deal(labels.clips, count, seed)
    for caution in dealt.cautions:
        log.warning("%s", caution)

    crossed: list[FoldMasks]
    plain: list[FoldMasks]
    if recordings.are_a_fixed_list(labels.clips) or not dealt.pair_groups:
        crossed, plain = [], dealt.by_recording()
    elif is_fit_cheap:
        crossed, plain = list(itertools.chain.from_iterable(dealt.rounds())), dealt.by_recording()
    else:
        crossed, plain = next(dealt.rounds()), []
    crossed_labels = [fold.applied_to(labels) for fold in crossed]
    plain_labels = [fold.applied_to(labels) for fold in plain]
    return crossed_labels, plain_labels


def _test_folds(
    learner: Learner, crossed: list[Labels], plain: list[Labels], run: RunFolder
) -> list[_TestedFold]:
    """Learns and tests a model on each fold, the crossed ones first.

    All folds of a kind lead with the same prior, so that they can be pooled: the crossed ones with
    the head's own scores if any of them has an unseen clip, and the plain ones with the shipped.
    """
    tests_composition = any(_has_unseen_tests(fold) for fold in crossed)
    folds = crossed + plain
    tested = []
    for number, fold in enumerate(folds):
        learnt = learner.learn_fold(fold, _folder(run, number, fold))
        leads_with_shipped = number >= len(crossed) or not tests_composition
        evaluator = dataclasses.replace(learnt.evaluator, leads_with_shipped=leads_with_shipped)
        assessment = evaluator.evaluate(learnt.weights, "test")
        trainable, _ = evaluator.model.partition(learnt.weights)
        # Only a head that is trained by steps is tested again, so only it holds on to its clips.
        records = {"test": evaluator.records["test"]} if learner.has_steps else {}
        evaluator = dataclasses.replace(evaluator, records=records)
        tested.append(_TestedFold(fold, evaluator, trainable, learnt.frozen, assessment))
        if learner.has_steps or len(tested) % 5 == 0:
            log.info("Tested %d of %d folds", len(tested), len(folds))
    return tested


def _has_unseen_tests(fold: Labels) -> bool:
    return not fold.vocabulary.seen.flat[fold.pair_indices("test")].all()


def _calibrated_in_train(
    pooled: Evaluation, folds: Sequence[_TestedFold], final: Learnt
) -> CalibratedFolds | None:
    """Tests each fold again, with a bias on unseen pairs that it chose on its training clips.

    `pooled` has the folds' own scores, and `final` lends the frozen weights. None if no fold can
    choose a bias.
    """
    training_clips = [fold.labels.split("train") for fold in folds]
    biases = fold_biases.chosen_within_train(pooled, training_clips)
    if all(bias is None for bias in biases):
        return None
    results = []
    for fold, bias in zip(folds, biases, strict=True):
        evaluator = fold.evaluator
        prior = evaluator.prior.calibrated(bias or 0.0, evaluator.logit_scale)
        evaluation = evaluator.evaluate_at(prior, final.weights | fold.trainable, "test")
        results.append((evaluation, fold.labels.split("test")))
    return CalibratedFolds(biases, pool(results, final.evaluator.labels))


def _folder(run: RunFolder, number: int, fold: Labels) -> RunFolder:
    """Returns where this fold trains: `folds/NUMBER`, unless that holds a fold of other clips."""
    usual = RunFolder(run.path / "folds" / str(number))
    if usual.has_begun and not usual.manifest.began_with(fold):
        return RunFolder(usual.path.with_name(f"{number}-{fold.digest()}"))
    return usual


def _leaks(folds: Sequence[Labels], run: RunFolder, own_clips: int) -> dict[str, Any]:
    """Returns the entries of `provenance` on test clips that their fold's model may know.

    A model knows its fold's training clips, and those of any model that it started from. The run
    lists the latter after its `own_clips`.
    """
    inherited = (run.trained_clips() or [])[own_clips:]
    by_source = {each.clip.source: each for each in trained_clips.of(folds[0].clips)}
    leaked = []
    from_trained_recordings = 0
    for fold in folds:
        train, test = fold.split("train"), fold.split("test")
        known = [by_source[clip.source] for clip in train] + inherited
        leaked += trained_clips.among(test, known)
        from_trained_recordings += recordings.also_trained(test, train)
    provenance = trained_clips.flagged(leaked, "test")
    return provenance | {"from_trained_recordings": from_trained_recordings}
