"""From a recording's observations to its actions, by the likeliest path through an `Hmm`."""

import dataclasses
from collections.abc import Collection
from typing import Self

import numpy as np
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

    def only(self, indices: Int[np.ndarray, " K"]) -> Self:
        """Returns the candidates with these indices, which are sorted."""
        is_trained = indices < len(self.chains)
        new_indices = indices[~is_trained] - len(self.chains)
        return type(self)(self.chains[indices[is_trained]], self.new_pairs[new_indices])


@dataclasses.dataclass(frozen=True)
class Trellis:
    """What Viterbi's algorithm searches: T steps, by K chains of S states.

    Attributes:
        ids: Each chain's place among all that were allowed, before any were pruned.
        pairs: Each chain's verb and object.
        log_emissions: Each step's log likelihood in each state, times `step_weight`.
        step_weight: How many independent observations one step counts for.
        sensitivities: That of each chain's pair.
        mean_steps: How many steps each chain lasts on average.
        log_transitions: The log probability that one chain, a row, is followed by another.
    """

    ids: Int[np.ndarray, " K"]
    pairs: Int[np.ndarray, "K 2"]
    log_emissions: Float[np.ndarray, "T K S"]
    step_weight: float
    sensitivities: Float[np.ndarray, " K"]
    mean_steps: Float[np.ndarray, " K"]
    log_transitions: Float[np.ndarray, "K K"]

    @property
    def steered(self) -> Float[np.ndarray, "T K S"]:
        """The `log_emissions` with the sensitivities added, as the search takes them."""
        offsets = self.step_weight * self.sensitivities
        return self.log_emissions + offsets[:, None].astype(self.log_emissions.dtype)

    def has_pair_of(self, chain: int) -> Bool[np.ndarray, " K"]:
        """Marks the chains that stand for the same pair as this one."""
        return (self.pairs == self.pairs[chain]).all(axis=1)

    def probability(self, visit: viterbi.Visit) -> float:
        """Returns the probability of a visit's pair by the emissions alone, averaged over steps."""
        log_emissions = self.log_emissions[visit.start : visit.stop]
        likelihoods = np.exp(log_emissions - log_emissions.max(axis=(1, 2), keepdims=True))
        of_pair = likelihoods[:, self.has_pair_of(visit.chain)].sum(axis=(1, 2))
        return float(np.mean(of_pair / likelihoods.sum(axis=(1, 2))))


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
    searched = trellis(hmm, observations, allowed, new_share, sensitivities)
    if not len(searched.pairs):
        return []
    detections = []
    for visit in viterbi.best_path(searched.steered, searched.mean_steps, searched.log_transitions):
        pair = hmm.pair_index(*searched.pairs[visit.chain].tolist())
        if pair is not None:
            detections.append(Detection(visit.start, visit.stop, pair, searched.probability(visit)))
    return detections


def trellis(
    hmm: Hmm,
    observations: Float[np.ndarray, "T R"],
    allowed: Bool[np.ndarray, "V+1 O+1"],
    new_share: float,
    sensitivities: Float[np.ndarray, "V+1 O+1"] | None = None,
    kept_ids: Collection[int] = (),
) -> Trellis:
    """Returns what `decode` searches, given its arguments. Pruning spares the chains `kept_ids`."""
    if sensitivities is None:
        sensitivities = np.zeros(allowed.shape)
    candidates = _all_candidates(hmm, allowed, new_share)
    ids = np.arange(len(candidates))
    if len(candidates) > MOST_CHAINS:
        margins = _best_margins(hmm, candidates, observations, new_share, sensitivities)
        margins[list(kept_ids)] = np.inf
        ids = np.sort(np.argsort(-margins)[:MOST_CHAINS])
        candidates = candidates.only(ids)

    chains, new_pairs = candidates.chains, candidates.new_pairs
    typical_steps = hmm.stacker.typical_steps
    pairs = np.vstack([hmm.chain_pairs[chains], new_pairs])
    means = np.vstack([hmm.state_means[chains], hmm.composed_means(new_pairs)])
    step_weight = hmm.emission_weight / typical_steps
    log_emissions = log_likelihoods(observations, means)
    log_emissions *= step_weight
    return Trellis(
        ids=ids,
        pairs=pairs,
        log_emissions=log_emissions,
        step_weight=step_weight,
        sensitivities=sensitivities[pairs[:, 0], pairs[:, 1]],
        mean_steps=np.append(hmm.mean_steps[chains], np.full(len(new_pairs), typical_steps)),
        log_transitions=_log_transitions(hmm, candidates, new_share),
    )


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


def _best_margins(
    hmm: Hmm,
    candidates: _Candidates,
    observations: Float[np.ndarray, "T R"],
    new_share: float,
    sensitivities: Float[np.ndarray, "V+1 O+1"],
) -> Float[np.ndarray, " candidates"]:
    """Returns how close each candidate comes to being the best somewhere. 0 is the closest.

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
    return best_margins


def _log_transitions(
    hmm: Hmm, candidates: _Candidates, new_share: float
) -> Float[np.ndarray, "K K"]:
    """Returns the log probability that each candidate, a row, is followed by each other.

    The new pairs share `new_share` equally. The trained chains share the rest by their bigram
    counts, smoothed with one more count that is spread by how common each chain is.
    """
    chains = candidates.chains
    new_count = len(candidates.new_pairs)
    _, after = hmm.bigrams.T
    unigrams = np.bincount(after, minlength=len(hmm.chain_pairs))[chains] + 1

    is_among_candidates = np.isin(hmm.bigrams, chains).all(axis=1)
    rows, columns = np.searchsorted(chains, hmm.bigrams[is_among_candidates]).T
    counts = np.zeros((len(candidates), len(chains)))
    np.add.at(counts, (rows, columns), 1)
    counts += unigrams / unigrams.sum()
    to_trained = (1 - new_share) * counts / counts.sum(axis=1, keepdims=True)
    to_new = np.full((len(candidates), new_count), new_share / max(new_count, 1))
    return np.log(np.hstack([to_trained, to_new]))
