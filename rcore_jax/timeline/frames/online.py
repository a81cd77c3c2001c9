"""Decodes a recording's features as they come, after a fixed delay and in constant memory.

Viterbi's algorithm searches up to the newest step, and the steps that are older than the delay get
the pairs of its best path. Only paths that agree with those go on, so nothing is ever taken back.
What a whole recording takes from its future has a causal stand-in:

- The background is a running mean, which begins at the usual background of training.
- Context that has not come yet is taken to look like the last two seconds.
- The pace is that of the latest actions that have ended.
"""

import collections
import math
import numbers
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float

from input_pipeline.errors import UserError
from rcore_jax.timeline.frames import decoding, pace, viterbi
from rcore_jax.timeline.frames.context import ContextStacker
from rcore_jax.timeline.frames.detector import Detector
from rcore_jax.timeline.frames.features import APPEARANCE_STRIDE, STEP_SECONDS
from rcore_jax.timeline.segments import Detection

# In seconds.
DEFAULT_DELAY = 4.0
SHORTEST_DELAY = 0.5
LONGEST_DELAY = 60.0
# How many typical actions of a stream's own footage the usual background counts for.
_USUAL_BACKGROUND_ACTIONS = 3
_STEPS_LIKE_THE_FUTURE = 8
_ACTIONS_FOR_PACE = 30


class Change(NamedTuple):
    """An action has started or ended. At its start, `detection` holds only its first steps."""

    kind: Literal["start", "end"]
    detection: Detection


class OnlineDecoder:
    """Takes one step after another, and tells of each action at most `delay` seconds late.

    Attributes:
        ongoing: The action at the last step that is decided, up to there. None in idle time.
        step_count: How many steps have been added.
    """

    def __init__(self, detector: Detector, delay: float) -> None:
        self.ongoing: Detection | None = None
        self.step_count = 0
        self._detector = detector
        self._allowed = decoding.allowed_pairs(detector.names, detector.wanted, allows_idle=True)
        self._lag = _lag(delay)
        self._recent = _RecentSteps(detector.hmm.stacker, self._lag)
        self._paced_hmm = detector.hmm
        self._ended: collections.deque[Detection] = collections.deque(maxlen=_ACTIONS_FOR_PACE)
        self._decided_count = 0
        # By its id, the scores of each chain that the last decided step may be in.
        self._scores: dict[int, Float[np.ndarray, " S"]] = {}

    @property
    def wants_appearance(self) -> bool:
        """Whether the next step is one of those whose appearance is taken."""
        return self.step_count % APPEARANCE_STRIDE == 0

    def add(
        self, motion: Float[np.ndarray, " M"], appearance: Float[np.ndarray, " E"] | None
    ) -> list[Change]:
        """Takes the next step, with its appearance if it `wants_appearance`."""
        self.step_count += 1
        self._recent.add(motion, appearance)
        if appearance is None:
            return []
        return self._decide(self.step_count - self._lag, has_ended=False)

    def finish(self) -> list[Change]:
        """Decides all the steps that are left, and ends the last action. No step may follow."""
        self._recent.finish()
        return self._decide(self.step_count, has_ended=True) + self._end_action()

    def _decide(self, stop: int, has_ended: bool) -> list[Change]:
        """Gives a pair to each undecided step before `stop`."""
        if stop <= self._decided_count:
            return []
        # The search begins at the last decided step, if there is one. Its rows count from there.
        first = max(self._decided_count - 1, 0)
        rows = range(self._decided_count - first, stop - first)
        self._decided_count = stop
        trellis = self._trellis(first, has_ended)
        if not len(trellis.pairs):
            return []
        changes = []
        for visit in self._search(trellis, rows):
            part = visit._replace(start=max(visit.start, rows.start))
            pair = self._paced_hmm.pair_index(*trellis.pairs[visit.chain].tolist())
            if pair is None:
                changes += self._end_action()
            else:
                found = Detection(
                    first + part.start, first + part.stop, pair, trellis.probability(part)
                )
                changes += self._follow(found, is_new_visit=visit.start in rows)
        return changes

    def _trellis(self, first: int, has_ended: bool) -> decoding.Trellis:
        """Returns what to search, from step `first` to the newest."""
        hmm = self._paced_hmm
        vectors = self._recent.vectors()
        steps = range(len(vectors) - (self.step_count - first), len(vectors))
        if not has_ended:
            future = vectors[-_STEPS_LIKE_THE_FUTURE:].mean(axis=0)
            vectors = np.vstack([vectors, np.tile(future, (hmm.stacker.edges[-1], 1))])
        return decoding.trellis(
            hmm,
            hmm.observations(vectors, steps),
            self._allowed,
            self._detector.new_share,
            self._detector.sensitivities,
            kept_ids=self._scores.keys(),
        )

    def _search(self, trellis: decoding.Trellis, rows: range) -> list[viterbi.Visit]:
        """Returns the best path's visits that reach into `rows`, cut off at their end.

        The next search goes on from the last of those rows, in the chains of the pair there.
        """
        log_emissions = trellis.steered.astype(np.float64)
        if self._scores:
            log_emissions[0] = -np.inf
            kept = np.searchsorted(trellis.ids, list(self._scores))
            log_emissions[0, kept] = list(self._scores.values())
        visits = []
        for visit in viterbi.best_path(log_emissions, trellis.mean_steps, trellis.log_transitions):
            if visit.start < rows.stop and visit.stop > rows.start:
                visits.append(visit._replace(stop=min(visit.stop, rows.stop)))

        decided = log_emissions[: rows.stop]
        scores = viterbi.last_scores(decided, trellis.mean_steps, trellis.log_transitions)
        agrees = trellis.has_pair_of(visits[-1].chain)
        # Only differences count, and the sums would otherwise grow without end.
        scores = scores[agrees] - scores[agrees].max()
        self._scores = dict(zip(trellis.ids[agrees].tolist(), scores, strict=True))
        return visits

    def _follow(self, found: Detection, is_new_visit: bool) -> list[Change]:
        """Adds newly decided steps to the ongoing action, or starts another with them."""
        ongoing = self.ongoing
        if ongoing is not None and ongoing.pair == found.pair:
            # A visit takes a step in each state. A new one that comes sooner is the same visit,
            # whose start this search puts a little later than the last did.
            state_count = self._paced_hmm.state_means.shape[1]
            is_repetition = is_new_visit and ongoing.stop - ongoing.start >= state_count
            if not is_repetition:
                self.ongoing = _joined(ongoing, found)
                return []
        changes = self._end_action()
        self.ongoing = found
        changes.append(Change("start", found))
        return changes

    def _end_action(self) -> list[Change]:
        """Ends the ongoing action, if there is one, and takes up the pace that it shows."""
        ended = self.ongoing
        if ended is None:
            return []
        self.ongoing = None
        hmm = self._detector.hmm
        sensitivities = self._detector.sensitivities
        # A sensitivity stretches its action, which then tells nothing of the pace.
        is_steered = sensitivities is not None and sensitivities[:-1, :-1].flat[ended.pair] != 0
        if hmm.adapts_pace and not is_steered:
            self._ended.append(ended)
            self._paced_hmm = hmm.at_pace(pace.of_detections(hmm, self._ended))
        return [Change("end", ended)]


class _RecentSteps:
    """The features of the steps that a search or its context may still need, and the background."""

    def __init__(self, stacker: ContextStacker, lag: int) -> None:
        self._stacker = stacker
        longest_context = stacker.at_pace(pace.SLOWEST).edges[-1]
        capacity = longest_context + lag + APPEARANCE_STRIDE
        self._appearances: collections.deque[np.ndarray] = collections.deque(maxlen=capacity)
        self._motions: collections.deque[np.ndarray] = collections.deque(maxlen=capacity)
        # The motion of the steps since the last sample of appearance, which wait for the next.
        self._waiting: list[np.ndarray] = []
        self._background = np.zeros(stacker.principal_axes.shape[1])
        self._background_steps = 0.0
        if stacker.usual_background is not None:
            self._background += stacker.usual_background
            self._background_steps = _USUAL_BACKGROUND_ACTIONS * stacker.typical_steps

    def add(
        self, motion: Float[np.ndarray, " M"], appearance: Float[np.ndarray, " E"] | None
    ) -> None:
        """Takes a step. One with no appearance gets the mean of the samples on its two sides."""
        if appearance is None:
            self._waiting.append(motion)
            return
        projected = appearance.astype(np.float32) @ self._stacker.principal_axes
        if self._waiting:
            self._append_waiting((self._appearances[-1] + projected) / 2)
        self._append(projected, motion)

    def finish(self) -> None:
        """Gives the steps that still wait the last sample of appearance."""
        if self._waiting:
            self._append_waiting(self._appearances[-1])

    def vectors(self) -> Float[np.ndarray, "steps D"]:
        """Returns them as `ContextStacker.step_vectors` does, less the background as it is now."""
        appearance = np.array(self._appearances)
        if self._stacker.subtracts_background:
            appearance -= self._background
        return self._stacker.standardised(appearance, np.array(self._motions))

    def _append_waiting(self, appearance: Float[np.ndarray, " C"]) -> None:
        for motion in self._waiting:
            self._append(appearance, motion)
        self._waiting.clear()

    def _append(self, appearance: Float[np.ndarray, " C"], motion: Float[np.ndarray, " M"]) -> None:
        self._appearances.append(appearance)
        self._motions.append(motion)
        # The mean of all steps so far. Once the count stops growing, the old ones fade.
        self._background_steps = min(self._background_steps + 1, self._stacker.background_steps)
        self._background += (appearance - self._background) / self._background_steps


def _lag(delay: float) -> int:
    """Returns how many later steps a step can wait for, and still be decided within `delay`."""
    if not isinstance(delay, numbers.Real) or not SHORTEST_DELAY <= delay <= LONGEST_DELAY:
        raise UserError(
            f"delay is {delay!r}, but must be from {SHORTEST_DELAY:g} to {LONGEST_DELAY:g} seconds."
        )
    # A step's picture is taken at its middle, and a search waits for a step that has an appearance.
    return math.floor(delay / STEP_SECONDS - 0.5) - (APPEARANCE_STRIDE - 1)


def _joined(earlier: Detection, later: Detection) -> Detection:
    """Returns two neighbours as one, whose probability is the mean over all their steps."""
    later_share = (later.stop - later.start) / (later.stop - earlier.start)
    probability = earlier.probability + later_share * (later.probability - earlier.probability)
    return earlier._replace(stop=later.stop, probability=probability)
