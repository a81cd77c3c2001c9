"""The head of `quick`: verbs from what happens, objects from how they look, and both by name.

It reads a dictionary of the tower's blocks. A pair's logit is the verb's, plus the object's, plus a
prior on the pair. docs/quick.md has the method, and `regression` fits it.
"""

from collections.abc import Iterator, Sequence

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pydantic
from jaxtyping import Array, Float, Int

from input_pipeline.clips import Clip
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.settings import Settings
from input_pipeline.splits import recordings
from rcore_jax.core.config import Config, HeadSettings
from rcore_jax.core.needs import Need
from rcore_jax.core.prior import EVEN_SHARE, PairPrior
from rcore_jax.core.scores import Features, LabelEmbeddings, Scores
from rcore_jax.heads import EmbedTexts, register_head
from rcore_jax.heads.closed_form import Backwards, Blocks, ClosedFormHead, Fit, HeldOutAccuracy
from rcore_jax.probe import regression, reversal, ridge, selection, zero_shot
from rcore_jax.probe.block_set import BlockSet
from rcore_jax.probe.names import as_words
from rcore_jax.probe.problem import Component, Problem, Reversed
from rcore_jax.probe.ridge import Linear
from rcore_jax.probe.spec import BlocksSpec
from rcore_jax.probe.zero_shot import NameReader
from rcore_jax.towers.classes import ClassesSpec
from rcore_jax.weights.keys import Tensors


class RidgeOptions(Settings):
    """The head's `model.head.options`.

    Attributes:
        names: Whether verbs' and objects' names are read as text.
        plausibility: Whether unseen pairs that are like trained ones are favoured.
        motion: Whether the blocks that only the verbs' regression reads are used.
        backwards: Whether clips are also played backwards, to teach the opposite verb.
        opposites: Couples of verbs that undo each other, such as `sitdown:standup,load:empty`.
        new_share: The share of clips that are expected to show unseen pairs. None estimates it.
    """

    names: bool = True
    plausibility: bool = True
    motion: bool = True
    backwards: bool = True
    opposites: str = ""
    new_share: pydantic.SkipValidation[float | None] = None


@register_head("ridge")
class RidgeHead(ClosedFormHead):
    """Two linear layers on a clip's vector, for its verb and its object, and a prior on pairs."""

    needs = frozenset({Need.BLOCKS})
    reads = ()
    per_class = ".*"

    @classmethod
    def conflicts(cls, config: Config) -> Iterator[str]:
        """Yields a sentence for each way in which the config does not suit this head."""
        try:
            RidgeOptions.model_validate(config.model.head.options)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            known = ", ".join(RidgeOptions.model_fields)
            yield f"model.head.options.{first['loc'][0]}: {first['msg']}. The options are {known}."
        if not config.train.cache_features or config.model.towers != "shared":
            yield "The ridge head is fitted on one tower's cached features. Use the method `ridge`."
        if config.model.start_from or config.loss.terms:
            yield (
                "The ridge head is fitted anew, with no loss, so it takes no model.start_from or "
                "loss.terms. Give it the old clips with the new: they are cached."
            )

    @classmethod
    def check_labels(cls, settings: HeadSettings, labels: Labels) -> None:
        """Refuses `opposites` that are miswritten, or that name a verb which the labels lack."""
        options = RidgeOptions.model_validate(settings.options)
        reversal.opposites(labels.vocabulary.verbs, options.opposites, options.names)

    @nn.compact
    def __call__(self, features: Features, labels: None) -> Scores:
        """Returns logits for every verb, object and pair, given each block's features by name."""
        classes = self.architecture.labels
        assert isinstance(classes, ClassesSpec)
        x = self._tower.block_set.clip_vectors(features)
        verb = nn.Dense(classes.verbs, name="verb")(x)
        object_ = nn.Dense(classes.objects, name="object")(x)
        log_prior = self.param("prior", nn.initializers.zeros, (classes.verbs, classes.objects))
        pair = verb[..., None] + object_[:, None] + log_prior
        return Scores(verb, object_, pair, self.architecture.head.logit_scale)

    def embed(self, features: Features, labels: LabelEmbeddings | None) -> Float[Array, "B E"]:
        """Returns each clip's vector, by which its nearest training clips are found."""
        return jnp.asarray(self._tower.block_set.clip_vectors(features))

    @nn.nowrap
    def fit(
        self,
        labels: Labels,
        features: Blocks,
        embed_texts: EmbedTexts,
        seed: int,
        backwards: Backwards | None = None,
    ) -> Fit:
        """Fits the head to the train split of `labels`, given those clips' `features`, in order."""
        options = self._options
        clips = labels.split("train")
        reader = NameReader(self._tower, embed_texts)
        problem = _problem(features, backwards, labels, reader, options)
        chosen = selection.choose(problem, clips, seed, options.plausibility)
        return Fit(
            weights=_named_weights(regression.solve(problem, chosen)),
            chosen=chosen._asdict(),
            embeddings=np.asarray(self._tower.block_set.clip_vectors(features)),
            prior=_shipped_prior(options, clips),
            choices=_sentences_on_reversal(problem, chosen),
        )

    @nn.nowrap
    def held_out_accuracy(
        self, labels: Labels, features: Blocks, embed_texts: EmbedTexts, seed: int
    ) -> HeldOutAccuracy:
        """Cross-validates the head within the train split, with no reversed clips."""
        options = self._options
        clips = labels.split("train")
        problem = _problem(features, None, labels, NameReader(self._tower, embed_texts), options)
        is_fixed_list = recordings.are_a_fixed_list(labels.clips)
        return selection.accuracy(problem, clips, seed, options.plausibility, is_fixed_list)

    @nn.nowrap
    def clips_to_reverse(self, labels: Labels) -> list[Clip]:
        """Returns some training clips of each pair whose verb has an opposite."""
        options = self._options
        verbs = labels.vocabulary.verbs
        opposites = reversal.opposites(verbs, options.opposites, options.names)
        if not options.backwards:
            return []
        return reversal.clips_to_reverse(labels.split("train"), verbs, opposites)

    @nn.nowrap
    def with_names(
        self,
        weights: Tensors,
        known: Vocabulary,
        wider: Vocabulary,
        embeddings: Float[np.ndarray, "N E"] | None,
        embed_texts: EmbedTexts,
    ) -> Tensors:
        """Returns the weights for the `wider` names, of which the head was fitted on the `known`.

        Known names keep their scores. A new name scores a clip by its likeness to the name's text,
        as a z-score among the training clips' `embeddings`. A new pair gets the mean prior.
        """
        if embeddings is None:
            raise UserError(
                "New names are scored against the training clips' embeddings, and this model has "
                "no embeddings.safetensors. Use the run that it was exported from."
            )
        tower, x = self._tower, embeddings.astype(np.float64)
        reader = NameReader(tower, embed_texts)
        verb_places = np.searchsorted(wider.verbs, known.verbs)
        object_places = np.searchsorted(wider.objects, known.objects)

        verb = Linear(weights["head.verb.kernel"], weights["head.verb.bias"])
        if wider.verbs != known.verbs:
            directions = reader.new_verb_directions(wider.verbs, known.verbs)
            by_name = ridge.standard_scores(x, directions).scaled(tower.verb_names.new_name_scale)
            verb = _with_classes_replaced(by_name, verb_places, verb)

        object_ = Linear(weights["head.object.kernel"], weights["head.object.bias"])
        if wider.objects != known.objects:
            directions = reader.new_object_directions(wider.objects, known.objects)
            by_name = ridge.standard_scores(x, directions).scaled(tower.object_names.new_name_scale)
            object_ = _with_classes_replaced(by_name, object_places, object_)

        mean_prior = np.exp(weights["head.prior"]).mean()
        log_prior = np.full(wider.shape, np.log(mean_prior))
        log_prior[np.ix_(verb_places, object_places)] = weights["head.prior"]
        return weights | _named_weights(regression.Solution(verb, object_, log_prior))

    @property
    def _options(self) -> RidgeOptions:
        return RidgeOptions.model_validate(self.architecture.head.options)

    @property
    def _tower(self) -> BlocksSpec:
        """The tower's spec, which `needs` has made sure is one that gives named blocks."""
        tower = self.architecture.video
        assert isinstance(tower, BlocksSpec)
        return tower


def _problem(
    features: Blocks,
    backwards: Backwards | None,
    labels: Labels,
    reader: NameReader,
    options: RidgeOptions,
) -> Problem:
    """Gathers what the head is fitted on: the training clips' vectors and labels, and the names."""
    tower, vocabulary = reader.tower, labels.vocabulary
    x = np.asarray(tower.block_set.clip_vectors(features), np.float64)
    reversed_ = Reversed(x[:0], np.zeros(0, int))
    if backwards:
        vectors = np.asarray(tower.block_set.clip_vectors(backwards.features), np.float64)
        reversed_ = Reversed(vectors, np.array(backwards.rows))
    verb_scales, object_scales = _scales(tower.block_set, x, labels, options)

    object_names = np.zeros((len(vocabulary.objects), tower.text_width))
    verb_directions = None
    if options.names:
        verb_words = [as_words(verb) for verb in vocabulary.verbs]
        verb_directions = tower.verb_directions(verb_words, reader.embed_texts)
        embeddings = reader.embed(vocabulary.objects, tower.object_names, labels.descriptions())
        object_names = zero_shot.centred(embeddings)
    if verb_directions is None:
        verb_directions = np.zeros((x.shape[1], len(vocabulary.verbs)))

    verbs, objects = np.unravel_index(labels.pair_indices("train"), vocabulary.shape)
    return Problem(
        x,
        verbs=Component(verbs, verb_scales, verb_directions),
        objects=Component(objects, object_scales, reader.directions(object_names)),
        object_names=object_names,
        opposites=reversal.opposites(vocabulary.verbs, options.opposites, options.names),
        reversed=reversed_,
    )


def _scales(
    blocks: BlockSet, x: Float[np.ndarray, "N E"], labels: Labels, options: RidgeOptions
) -> tuple[Float[np.ndarray, " E"], Float[np.ndarray, " E"]]:
    """Returns how much the verbs' regression reads of each column of `x`, and the objects'."""
    for_verbs = blocks.columns(lambda block: "verb" in block.read_for)
    for_objects = blocks.columns(lambda block: "object" in block.read_for)
    if not labels.vocabulary.has_objects:
        # A plain class may be told by its things as well as by what is done with them.
        for_verbs |= for_objects
    if not options.motion:
        for_verbs &= for_objects
    # By all clips, since a grid may look like a list once a fold has held out some of its pairs.
    if recordings.are_a_fixed_list(labels.clips):
        for_lists = blocks.columns(lambda block: "fixed_list" in block.read_for)
        for_verbs |= for_lists
        for_objects |= for_lists
    scales = blocks.column_scales(x)
    return np.where(for_verbs, scales, 0), np.where(for_objects, scales, 0)


def _sentences_on_reversal(problem: Problem, chosen: regression.EvidenceWeights) -> tuple[str, ...]:
    """Returns text for the report on what became of the reversed clips, if there were any."""
    count = len(problem.reversed.rows)
    if not count:
        return ()
    if chosen.verb_both_ways or chosen.object_both_ways:
        return (f"It also learnt from {count} clips played backwards, as the opposite verb.",)
    return ("Clips played backwards did not help on held-out clips, so it does not use them.",)


def _shipped_prior(options: RidgeOptions, clips: Sequence[Clip]) -> PairPrior:
    """Returns how often the model is to expect an unseen pair in use: as set, or else estimated.

    The estimate is the share of training clips whose pair no other recording has, up to one half.
    """
    if options.new_share is not None:
        return PairPrior(options.new_share)
    # Half a clip more, so that no table rules unseen pairs out. A table with one recording of each
    # pair estimates a share of 1, and its owner still wants those pairs named.
    estimate = (recordings.new_share(clips) * len(clips) + 0.5) / (len(clips) + 1)
    return PairPrior(min(estimate, EVEN_SHARE))


def _with_classes_replaced(layer: Linear, places: Int[np.ndarray, " K"], other: Linear) -> Linear:
    """Returns `layer`, except that the K classes at these `places` are scored by `other`."""
    kernel, bias = layer.kernel.copy(), layer.bias.copy()
    kernel[:, places] = other.kernel
    bias[places] = other.bias
    return Linear(kernel, bias)


def _named_weights(solution: regression.Solution) -> Tensors:
    """Returns the solution as float32 weights, under the names that `RidgeHead` reads them by."""
    weights = {
        "head.prior": solution.log_prior,
        "head.verb.kernel": solution.verb.kernel,
        "head.verb.bias": solution.verb.bias,
        "head.object.kernel": solution.object.kernel,
        "head.object.bias": solution.object.bias,
    }
    return {name: np.asarray(weight, np.float32) for name, weight in weights.items()}
