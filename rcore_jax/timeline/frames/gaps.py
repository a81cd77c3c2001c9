"""Finds the parts of the gaps between labels that look like actions which nobody labelled.

People label a few examples, or the start of a video, so a gap is only presumed to be idle. This is
learning from positive and unlabelled data. A first model takes all gaps for idle, and still ranks
the actions in them above the rest. The labelled actions' own scores tell how many there are.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.timeline.frames import estimation
from rcore_jax.timeline.frames.examples import GAP, Example, runs
from rcore_jax.timeline.frames.folds import folds
from rcore_jax.timeline.frames.hmm import Hmm, log_likelihoods
from rcore_jax.timeline.frames.stacks import Stacks

_FOLDS = 3
# A model's own mistakes make some of any gaps look like actions. So the gaps are trusted unless
# they seem to hide so many actions for each one that is labelled.
_LEAST_HIDDEN = 0.5
# If the gaps seem to hold a larger share of actions than this, the rest is within the error of that
# estimate, and there is no sign of any idle time.
_NEARLY_ALL = 0.9
# Where so many labels were to be expected, none comes by chance in only e⁻³, or 5%, of the cases.
_SURELY_MISSING = 3

_Scores = Float[np.ndarray, " steps"]
_Marks = Int[np.ndarray, " steps"]
_Mask = Bool[np.ndarray, " steps"]


class _Likeness(NamedTuple):
    """For each step, the verb that it is most like, and the log odds of that against idle time."""

    verbs: Int[np.ndarray, " steps"]
    scores: _Scores


def without_hidden_actions(
    examples: Sequence[Example], names: Vocabulary, stacks: Stacks, seed: int
) -> list[Example]:
    """Returns the examples, with what looks like an action in their gaps made unknown."""
    marks = [example.marks() for example in examples]
    is_gap = np.concatenate(marks) == GAP
    is_action = np.concatenate(marks) >= 0
    least_hidden_steps = _LEAST_HIDDEN * is_action.sum()
    if not 0 < least_hidden_steps < is_gap.sum():
        return list(examples)

    likeness = _held_out_likeness(examples, names, stacks, seed)
    scores = likeness.scores
    looks_like_action = _by_example(scores > np.median(scores[is_action]), examples)
    is_left_out = np.concatenate(_abandoned_ends(marks, looks_like_action))

    # A step's context reaches into its neighbours, and people place edges loosely.
    reach = round(stacks.stacker.typical_steps / 2)
    is_near_action = scipy.ndimage.maximum_filter1d(is_action, 2 * reach + 1)
    is_open = is_gap & ~is_left_out & ~is_near_action
    share = _share_of_actions(scores[is_open], scores[is_action], quantile=0.5)
    if share * is_open.sum() < least_hidden_steps:
        return _without(examples, is_left_out)

    is_hidden = _hidden_actions(likeness, is_open, is_action)
    if is_hidden[is_open].mean() > _NEARLY_ALL:
        return _without(examples, is_gap)
    is_left_out |= is_gap & is_hidden
    # A second model has purer idle time, and so finds actions that the first one missed.
    second = _held_out_likeness(_without(examples, is_left_out), names, stacks, seed)
    return _without(examples, is_left_out | (is_gap & (second.scores > 0)))


def _hidden_actions(likeness: _Likeness, is_open: _Mask, is_action: _Mask) -> _Mask:
    """Marks the steps that score as high as the share of the open gaps that seems to be actions.

    Each verb is judged apart, since one with few labels scores lower than the others. The share is
    estimated generously: to lose some idle time costs less than to learn an action as idle.
    """
    verbs, scores = likeness
    is_hidden = np.zeros(len(scores), bool)
    for verb in np.unique(verbs[is_open]):
        is_like = verbs == verb
        of_gaps = scores[is_open & is_like]
        of_labels = scores[is_action & is_like]
        if not len(of_labels):
            of_labels = scores[is_action]
        share = _share_of_actions(of_gaps, of_labels, quantile=0.25)
        is_hidden |= is_like & (scores >= np.quantile(of_gaps, 1 - share))
    return is_hidden


def _share_of_actions(of_gaps: _Scores, of_labels: _Scores, quantile: float) -> float:
    """Estimates from their scores what share of the gaps' steps are actions.

    A share 1 - q of actions score above the labels' quantile q, and hardly any idle step does. So
    the share of the gaps that do, over 1 - q, is that of actions. A low q overestimates it. This is
    the ratio of Garg et al. (2021), "Mixture Proportion Estimation and PU Learning".
    """
    if not len(of_gaps):
        return 0.0
    share_above = np.mean(of_gaps > np.quantile(of_labels, quantile))
    return min(float(share_above) / (1 - quantile), 1.0)


def _held_out_likeness(
    examples: Sequence[Example], names: Vocabulary, stacks: Stacks, seed: int
) -> _Likeness:
    """Scores all examples' steps, each by a model that has not learnt it, if there can be one."""
    splits = list(folds(examples, _FOLDS, seed)) or [(list(examples), list(examples))]
    found = {}
    for fitted_on, held_out in splits:
        hmm = estimation.fit(fitted_on, names, stacks)
        for example in held_out:
            found[id(example)] = _likeness(hmm, hmm.projected(stacks.chunks(example)))
    in_order = [found[id(example)] for example in examples]
    verbs = np.concatenate([each.verbs for each in in_order])
    return _Likeness(verbs, np.concatenate([each.scores for each in in_order]))


def _likeness(hmm: Hmm, observations: Float[np.ndarray, "steps R"]) -> _Likeness:
    """Compares each action with idle time, on average over half an action around each step."""
    is_idle = hmm.is_idle
    if is_idle.all() or not is_idle.any():
        return _Likeness(np.zeros(len(observations), int), np.zeros(len(observations)))
    by_chain = log_likelihoods(observations, hmm.state_means).max(axis=2)
    odds = by_chain[:, ~is_idle] - by_chain[:, is_idle].max(axis=1, keepdims=True)
    width = 2 * round(hmm.stacker.typical_steps / 4) + 1
    odds = scipy.ndimage.uniform_filter1d(odds, width, axis=0, mode="nearest")
    chain_verbs = hmm.chain_pairs[~is_idle, 0]
    return _Likeness(chain_verbs[odds.argmax(axis=1)], odds.max(axis=1))


def _without(examples: Sequence[Example], is_left_out: _Mask) -> list[Example]:
    """Returns the examples with the marked steps made unknown, so that nothing learns them."""
    masks = _by_example(is_left_out, examples)
    return [example.without(mask) for example, mask in zip(examples, masks, strict=True)]


def _by_example(mask: _Mask, examples: Sequence[Example]) -> list[_Mask]:
    """Cuts a mask over all examples' steps into one for each example."""
    ends = list(itertools.accumulate(len(example.steps) for example in examples))
    return np.split(mask, ends[:-1])


def _abandoned_ends(marks: Sequence[_Marks], looks_like_action: Sequence[_Mask]) -> list[_Mask]:
    """Marks the long gaps after each example's last label, if labelling seems to stop early.

    It does if many labels seem to be missing there: from gaps that are far too long for the labels'
    pace, and that hold what looks like an action. The same goes for a labelling that starts late.
    """
    abandoned = [np.zeros(len(each), bool) for each in marks]
    starts = [[start for start, _ in runs(each) if each[start] >= 0] for each in marks]
    distances = np.concatenate([np.diff(each) for each in starts])
    if not len(distances):
        return abandoned
    pace = distances.mean()
    label_count = sum(map(len, starts))

    for end_of in _before_the_labels, _after_the_labels:
        ends = [end_of(each) & (each == GAP) for each in marks]
        missing_labels = 0.0
        for is_end, is_action in zip(ends, looks_like_action, strict=True):
            expected = is_end.sum() / pace
            if expected > _SURELY_MISSING and is_action[is_end].any():
                missing_labels += expected
        if missing_labels < _LEAST_HIDDEN * label_count:
            continue
        for is_abandoned, is_end in zip(abandoned, ends, strict=True):
            if is_end.sum() > pace:
                is_abandoned |= is_end
    return abandoned


def _before_the_labels(marks: _Marks) -> _Mask:
    """Marks the steps before the first action, or none if there is no action."""
    return np.arange(len(marks)) < np.argmax(marks >= 0)


def _after_the_labels(marks: _Marks) -> _Mask:
    return _before_the_labels(marks[::-1])[::-1]
