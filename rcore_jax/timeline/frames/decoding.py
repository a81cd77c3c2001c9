"""From a recording's observations to its actions, by the likeliest path through an `Hmm`."""

import dataclasses

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.timeline.frames import viterbi
from rcore_jax.timeline.frames.hmm import Hmm, log_likelihoods
from rcore_jax.timeline.segments import Detection

# The most chains that one search takes, since its time grows with their number squared.
MOST_CHAINS = 300


@dataclasses.dataclass(frozen=True)
class _Candidates:
    """What a search may choose from: trained chains by index, and pairs that were never filmed.

    Arrays over all candidates have the trained chains first.
    """

    chains: Int[np.ndarray, " trained"]
    new_pairs: Int[np.ndarray, "new 2"]

    def __len__(self) -> int:
        return len(self.chains) + len(self.new_pairs)


def allowed_pairs(
    names: Vocabulary, wanted: Vocabulary, allows_idle: bool
) -> Bool[np.ndarray, "V+1 O+1"]:
    """Marks the pairs of the `wanted` names among a model's own. The last cell is idle time."""
    is_wanted_verb = np.isin(names.verbs, wanted.verbs)
    is_wanted_object = np.isin(names.objects, wanted.objects)
    allowed = np.pad(np.outer(is_wanted_verb, is_wanted_object), (0, 1))
    allowed[-1, -1] = allows_idle
    return allowed


def decode(
    hmm: Hmm,
    observations: Float[np.ndarray, "T R"],
    allowed: Bool[np.ndarray, "V+1 O+1"],
    new_share: float,
    sensitivities: Float[np.ndarray, "V+1 O+1"] | None = None,
) -> list[Detection]:
    """Returns the actions on the likeliest path, without the idle time between them.

    Args:
        hmm: The model.
        observations: From `Hmm.observations`.
        allowed: The pairs that may be found, from `allowed_pairs`.
        new_share: The share of the actions that are expected to show a pair that was never filmed.
        sensitivities: What is added to each step's log likelihood under each pair, from
            `sensitivity.by_pair`. They steer the search, and are no part of the probabilities.
    """
    if sensitivities is None:
        sensitivities = np.zeros(allowed.shape)
    candidates = _all_candidates(hmm, allowed, new_share)
    if len(candidates) > MOST_CHAINS:
        candidates = _pruned(hmm, candidates, observations, new_share, sensitivities)
    if not len(candidates):
        return []

    chains, new_pairs = candidates.chains, candidates.new_pairs
    typical_steps = hmm.stacker.typical_steps
    pairs = np.vstack([hmm.chain_pairs[chains], new_pairs])
    means = np.vstack([hmm.state_means[chains], hmm.composed_means(new_pairs)])
    mean_steps = np.append(hmm.mean_steps[chains], np.full(len(new_pairs), typical_steps))
    log_emissions = log_likelihoods(observations, means)
    step_weight = hmm.emission_weight / typical_steps
    log_emissions *= step_weight
    offsets = step_weight * sensitivities[pairs[:, 0], pairs[:, 1]]
    steered = log_emissions + offsets[:, None].astype(log_emissions.dtype)
    log_transitions = _log_transitions(hmm, candidates, new_share)

    object_count = allowed.shape[1] - 1
    detections = []
    for start, stop, chain in viterbi.best_path(steered, mean_steps, log_transitions):
        verb, object_ = pairs[chain].tolist()
        is_idle = object_ == object_count
        if not is_idle:
            has_same_pair = (pairs == pairs[chain]).all(axis=1)
            probability = _mean_posterior(log_emissions[start:stop], has_same_pair)
            detections.append(Detection(start, stop, verb * object_count + object_, probability))
    return detections


def _all_candidates(
    hmm: Hmm, allowed: Bool[np.ndarray, "V+1 O+1"], new_share: float
) -> _Candidates:
    """Returns the allowed chains and, if any are expected, the new pairs of trained names."""
    verbs, objects = hmm.chain_pairs.T
    chains = np.flatnonzero(allowed[verbs, objects])
    if new_share == 0:
        return _Candidates(chains, np.zeros((0, 2), int))
    is_filmed = np.zeros_like(allowed)
    is_filmed[verbs, objects] = True
    has_trained_names = np.outer(is_filmed.any(axis=1), is_filmed.any(axis=0))
    is_new = allowed & has_trained_names & ~is_filmed
    # The last verb and the last object stand for idle time, and pair with nothing else.
    return _Candidates(chains, np.argwhere(is_new[:-1, :-1]))


def _pruned(
    hmm: Hmm,
    candidates: _Candidates,
    observations: Float[np.ndarray, "T R"],
    new_share: float,
    sensitivities: Float[np.ndarray, "V+1 O+1"],
) -> _Candidates:
    """Keeps the `MOST_CHAINS` candidates that come closest to being the best somewhere.

    This is a cheap first pass, with no transitions. It compares the mean of each action-long piece
    of the recording with the mean of each candidate's states.
    """
    chain_means = hmm.state_means[candidates.chains].mean(axis=1)
    verb_means = hmm.verb_means.mean(axis=1)
    new_verbs, new_objects = candidates.new_pairs.T
    # The log likelihood at a mean v + o is that at v, plus that at o, less v·o.
    cross_terms = (verb_means @ hmm.object_means.T)[new_verbs, new_objects]
    log_new_share = np.log(new_share) if new_share else 0.0
    verbs, objects = np.vstack([hmm.chain_pairs[candidates.chains], candidates.new_pairs]).T
    offsets = sensitivities[verbs, objects]

    best_margins = np.full(len(candidates), -np.inf)
    piece_count = max(len(observations) // round(hmm.stacker.typical_steps), 1)
    for piece in np.array_split(observations, piece_count):
        centre = piece.mean(axis=0, keepdims=True)
        [of_chains] = log_likelihoods(centre, chain_means)
        [of_verbs] = log_likelihoods(centre, verb_means)
        [of_objects] = log_likelihoods(centre, hmm.object_means)
        of_new_pairs = of_verbs[new_verbs] + of_objects[new_objects] - cross_terms + log_new_share
        scores = np.append(of_chains, of_new_pairs) + offsets
        best_margins = np.maximum(best_margins, scores - scores.max())

    is_kept = np.zeros(len(candidates), bool)
    is_kept[np.argsort(-best_margins)[:MOST_CHAINS]] = True
    keeps_chain, keeps_new_pair = np.split(is_kept, [len(candidates.chains)])
    return _Candidates(candidates.chains[keeps_chain], candidates.new_pairs[keeps_new_pair])


def _log_transitions(
    hmm: Hmm, candidates: _Candidates, new_share: float
) -> Float[np.ndarray, "K K"]:
    """Returns the log probability that each candidate, a row, is followed by each other.

    The new pairs share `new_share` equally. The trained chains share the rest by their bigram
    counts, smoothed with one more count that is spread by how common each chain is.
    """
    chains = candidates.chains
    new_count = len(candidates.new_pairs)
    before, after = hmm.bigrams.T
    shape = len(hmm.chain_pairs), len(hmm.chain_pairs)
    all_counts = scipy.sparse.coo_array((np.ones(len(before)), (before, after)), shape).tocsr()
    unigrams = (all_counts.sum(axis=0) + 1)[chains]

    counts = np.zeros((len(candidates), len(chains)))
    counts[: len(chains)] = all_counts[chains][:, chains].toarray()
    counts += unigrams / unigrams.sum()
    to_trained = (1 - new_share) * counts / counts.sum(axis=1, keepdims=True)
    to_new = np.full((len(candidates), new_count), new_share / max(new_count, 1))
    return np.log(np.hstack([to_trained, to_new]))


def _mean_posterior(
    log_emissions: Float[np.ndarray, "T K S"], is_counted: Bool[np.ndarray, " K"]
) -> float:
    """Returns the probability of the marked chains by the emissions alone, averaged over steps."""
    by_state = scipy.special.softmax(log_emissions, axis=(1, 2))
    by_chain = by_state.sum(axis=2)
    return float(by_chain[:, is_counted].sum(axis=1).mean())
