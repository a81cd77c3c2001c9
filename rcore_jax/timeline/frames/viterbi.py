"""Viterbi's algorithm for left-to-right chains of states, any of which may follow any other."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int


class Visit(NamedTuple):
    """One pass through a chain, from step `start` up to step `stop`."""

    start: int
    stop: int
    chain: int


class _Forward(NamedTuple):
    """What the forward pass leaves.

    Attributes:
        scores: The log probability of the best path into each state, at the last step.
        has_entered: Whether the best path into a state has only just entered it.
        previous_chain: The chain from which the best path into each chain's first state comes.
    """

    scores: Float[np.ndarray, "K S"]
    has_entered: Bool[np.ndarray, "T K S"]
    previous_chain: Int[np.ndarray, "T K"]


def best_path(
    log_emissions: Float[np.ndarray, "T K S"],
    mean_steps: Float[np.ndarray, " K"],
    log_transitions: Float[np.ndarray, "K K"],
) -> list[Visit]:
    """Returns the visits of the likeliest path, in order. It may begin and end in any state.

    Args:
        log_emissions: The log likelihood of each step, in each state of each chain.
        mean_steps: How long each chain lasts on average. Its states have equal shares.
        log_transitions: The log probability that one chain, a row, is followed by another.
    """
    no_offsets = np.zeros((1, len(mean_steps)))
    [visits] = best_paths(log_emissions, mean_steps, log_transitions, no_offsets)
    return visits


def best_paths(
    log_emissions: Float[np.ndarray, "T K S"],
    mean_steps: Float[np.ndarray, " K"],
    log_transitions: Float[np.ndarray, "K K"],
    offsets: Float[np.ndarray, "B K"],
) -> list[list[Visit]]:
    """Returns a `best_path` for each row of `offsets`, which is added to the chains' emissions.

    With few chains, that is many times as fast as one search after another.
    """
    passes = _forward(log_emissions, mean_steps, log_transitions, offsets)
    return [_trace_back(forward) for forward in passes]


def last_scores(
    log_emissions: Float[np.ndarray, "T K S"],
    mean_steps: Float[np.ndarray, " K"],
    log_transitions: Float[np.ndarray, "K K"],
) -> Float[np.ndarray, "K S"]:
    """Returns the log probability of the best path that ends in each state.

    As the first row of `log_emissions`, these let a later search go on from that last step.
    """
    no_offsets = np.zeros((1, len(mean_steps)))
    [forward] = _forward(log_emissions, mean_steps, log_transitions, no_offsets)
    return forward.scores


def _forward(
    log_emissions: Float[np.ndarray, "T K S"],
    mean_steps: Float[np.ndarray, " K"],
    log_transitions: Float[np.ndarray, "K K"],
    offsets: Float[np.ndarray, "B K"],
) -> list[_Forward]:
    """Does the forward pass of `best_paths`, for all rows of `offsets` side by side."""
    step_count, chain_count, state_count = log_emissions.shape
    shape = len(offsets), chain_count, state_count

    def for_each_state(of_chains: Float[np.ndarray, "... K"]) -> Float[np.ndarray, "B K S"]:
        """Repeats the values, since broadcasting along so short a last axis is slow."""
        return np.ascontiguousarray(np.broadcast_to(of_chains[..., None], shape))

    # A state that is left with probability p lasts 1 / p steps on average. The floor keeps p < 1.
    leave = state_count / np.maximum(mean_steps, 1.1 * state_count)
    log_leave = for_each_state(np.log(leave))
    log_stay = for_each_state(np.log1p(-leave))
    log_offsets = for_each_state(offsets.astype(log_emissions.dtype))

    has_entered = np.zeros((step_count, *shape), bool)
    previous_chain = np.zeros((step_count, *offsets.shape), np.int16)
    best = (log_emissions[0] + log_offsets).astype(np.float64)
    entering = np.empty(shape)
    # A row for the chain that is entered, since a search along rows is several times as fast.
    log_arrivals = np.ascontiguousarray(log_transitions.T)
    row_starts = chain_count * np.arange(offsets.size).reshape(offsets.shape)
    for step in range(1, step_count):
        leaving = best + log_leave
        staying = best + log_stay
        between_chains = log_arrivals + leaving[:, None, :, -1].copy()
        previous = between_chains.argmax(axis=2)
        # Each state is entered from the one before it, but a chain's first from another's last.
        entering.ravel()[1:] = leaving.ravel()[:-1]
        entering[:, :, 0] = between_chains.take(row_starts + previous)
        previous_chain[step] = previous
        has_entered[step] = entering > staying
        best = np.maximum(entering, staying) + (log_emissions[step] + log_offsets)
    rows = range(len(offsets))
    return [_Forward(best[row], has_entered[:, row], previous_chain[:, row]) for row in rows]


def _trace_back(forward: _Forward) -> list[Visit]:
    """Follows the back pointers from the best state at the last step, to the first step."""
    scores, has_entered, previous_chain = forward
    step_count, _, state_count = has_entered.shape
    chain, state = divmod(int(scores.argmax()), state_count)
    visits = []
    stop = step_count
    for step in range(step_count - 1, 0, -1):
        if not has_entered[step, chain, state]:
            continue
        if state > 0:
            state -= 1
        else:
            visits.append(Visit(step, stop, chain))
            stop = step
            chain = int(previous_chain[step, chain])
            state = state_count - 1
    visits.append(Visit(0, stop, chain))
    return visits[::-1]
