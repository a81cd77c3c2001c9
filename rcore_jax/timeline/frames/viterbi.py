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
    return _trace_back(_forward(log_emissions, mean_steps, log_transitions))


def last_scores(
    log_emissions: Float[np.ndarray, "T K S"],
    mean_steps: Float[np.ndarray, " K"],
    log_transitions: Float[np.ndarray, "K K"],
) -> Float[np.ndarray, "K S"]:
    """Returns the log probability of the best path that ends in each state.

    As the first row of `log_emissions`, these let a later search go on from that last step.
    """
    return _forward(log_emissions, mean_steps, log_transitions).scores


def _forward(
    log_emissions: Float[np.ndarray, "T K S"],
    mean_steps: Float[np.ndarray, " K"],
    log_transitions: Float[np.ndarray, "K K"],
) -> _Forward:
    step_count, chain_count, state_count = log_emissions.shape
    # A state that is left with probability p lasts 1 / p steps on average. The floor keeps p < 1.
    leave = state_count / np.maximum(mean_steps, 1.1 * state_count)
    log_leave = np.log(leave)[:, None]
    log_stay = np.log1p(-leave)[:, None]

    has_entered = np.zeros(log_emissions.shape, bool)
    previous_chain = np.zeros((step_count, chain_count), np.int16)
    best = log_emissions[0].astype(np.float64)
    entering = np.empty((chain_count, state_count))
    chains = np.arange(chain_count)
    # A row for the chain that is entered, since a search along rows is several times as fast.
    log_arrivals = np.ascontiguousarray(log_transitions.T)
    for step in range(1, step_count):
        leaving = best + log_leave
        staying = best + log_stay
        between_chains = log_arrivals + leaving[:, -1]
        previous_chain[step] = between_chains.argmax(axis=1)
        entering[:, 0] = between_chains[chains, previous_chain[step]]
        entering[:, 1:] = leaving[:, :-1]
        has_entered[step] = entering > staying
        best = np.maximum(entering, staying) + log_emissions[step]
    return _Forward(best, has_entered, previous_chain)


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
