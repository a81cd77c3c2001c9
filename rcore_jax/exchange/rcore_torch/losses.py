"""RCORE's losses, for your own training loop. Each gives a number per clip, [B]."""

import torch
import torch.nn.functional as F
from torch import Tensor


def torc_loss(forward: Tensor, backward: Tensor, shuffled_logits: Tensor) -> Tensor:
    """Returns TORC from verb features [B, D], forward and reversed, and shuffled logits [B, V]."""
    log_p = shuffled_logits.log_softmax(dim=-1)
    cosine = (F.normalize(forward, dim=-1) * F.normalize(backward, dim=-1)).sum(dim=-1)
    entropy = -(log_p.exp() * log_p).sum(dim=-1)
    return cosine - entropy


def mixed_cross_entropy(
    logits: Tensor, own: Tensor, donor: Tensor, mix_weight: Tensor, *, smoothing: float = 0.0
) -> Tensor:
    """Returns CPR's object loss: logits [B, C] against (1 − λ) · own + λ · donor, each [B]."""
    own_loss, donor_loss = (
        F.cross_entropy(logits, label.long(), reduction="none", label_smoothing=smoothing)
        for label in (own, donor)
    )
    return (1 - mix_weight) * own_loss + mix_weight * donor_loss


def cpr_label_set(seen: Tensor, verb: Tensor, donor_object: Tensor, mix_weight: Tensor) -> Tensor:
    """Returns `seen` [V, O] plus the pairs that mixing made, from the whole batch's three [B]."""
    made = mix_weight.new_zeros(seen.shape).index_put((verb, donor_object), mix_weight, True)
    return seen | (made > 0)


def cpr_composition_loss(
    logits: Tensor,
    verb: Tensor,
    object_: Tensor,
    donor_object: Tensor,
    mix_weight: Tensor,
    label_set: Tensor,
    *,
    donor_verb: Tensor | None = None,
    smoothing: float = 0.0,
) -> Tensor:
    """Returns the cross-entropy of logits [B, V, O] over `label_set` [V, O]. The rest are [B].

    The label is (1 − λ) · (verb, object) + λ · (verb, donor's object).
    """
    mixed_verb = verb if donor_verb is None else donor_verb
    # A mixed pair that is not in the label set leaves its share to the clip's own pair.
    share = mix_weight * label_set[mixed_verb, donor_object]
    own_logit = _pair_at(logits, verb, object_)
    mixed_logit = _pair_at(logits, mixed_verb, donor_object)
    # Cross-entropy is the logits' log-sum-exp, less their mean under the label.
    target = (1 - share) * own_logit + share * mixed_logit
    if smoothing:
        mean = logits.where(label_set, 0).sum(dim=(1, 2)) / label_set.sum()
        target = target + smoothing * (mean - target)
    return logits.where(label_set, -torch.inf).logsumexp(dim=(1, 2)) - target


def frequent_pairs(counts: Tensor) -> Tensor:
    """Marks the pairs whose P(o | v) and P(v | o) exceed mean + s.d., from clip counts [V, O]."""
    seen = counts > 0
    object_given_verb = counts.double() / counts.sum(dim=1, keepdim=True).clamp(min=1)
    verb_given_object = counts.double() / counts.sum(dim=0, keepdim=True).clamp(min=1)
    return _stands_out(object_given_verb, seen) & _stands_out(verb_given_object, seen)


def _stands_out(values: Tensor, seen: Tensor) -> Tensor:
    """Marks the values that exceed the mean of the `seen` ones by a standard deviation."""
    return values > values[seen].mean() + values[seen].std()


def cpr_margin_loss(
    logits: Tensor,
    verb: Tensor,
    object_: Tensor,
    donor_object: Tensor,
    mix_weight: Tensor,
    frequent: Tensor,
    *,
    margin: float = 0.5,
    rival_object: Tensor | None = None,
) -> Tensor:
    """Returns a hinge loss: the pair that mixing made must beat `frequent` [V, O] by `margin`.

    They have the clip's verb or `rival_object`, by default the donor's. Logits are [B, V, O], and
    the rest [B].
    """
    if rival_object is None:
        rival_object = donor_object
    verbs = torch.arange(logits.shape[1], device=logits.device)
    objects = torch.arange(logits.shape[2], device=logits.device)
    has_verb = verbs[:, None] == verb[:, None, None]
    has_own = objects == object_[:, None, None]
    has_donor = objects == donor_object[:, None, None]
    has_rival = objects == rival_object[:, None, None]
    is_labelled = has_verb & (has_own | has_donor)
    negatives = frequent & (has_verb | has_rival) & ~is_labelled

    mixed_logit = _pair_at(logits, verb, donor_object)[:, None, None]
    violations = (logits - mixed_logit + margin).relu()
    loss = violations.where(negatives, 0).sum(dim=(1, 2))
    return loss.where(mix_weight > 0, 0)


def _pair_at(values: Tensor, verb: Tensor, object_: Tensor) -> Tensor:
    """From [B, V, O], picks each clip's value at its own verb and object, [B]."""
    return values[torch.arange(len(values), device=values.device), verb, object_]
