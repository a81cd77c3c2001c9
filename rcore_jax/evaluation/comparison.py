"""Groups results into systems, which have a run for each seed, and tests between systems."""

import collections
import dataclasses
import itertools
import json
import re
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy
from jaxtyping import Bool, Float

from input_pipeline.errors import UserError
from rcore_jax.evaluation import headline
from rcore_jax.evaluation.predictions import Predictions
from rcore_jax.evaluation.results import Results
from rcore_jax.evaluation.verdict import judged_figures

_SEED_SUFFIX = re.compile(r"(^|[-_. /])seed[-_=]?\d+$", re.IGNORECASE)
# Two systems must agree on the settings that start so, for their towers' sharing to be compared.
_LIKE_FOR_LIKE = "data.", "model.video.", "model.head.kind", "torc.weight"
_ROUNDING_ERROR = 1e-9


@dataclasses.dataclass(frozen=True)
class System:
    """One method, with a run for each seed."""

    name: str
    runs: list[Results]

    def values(self, path: str) -> list[float | None]:
        """Returns each run's metric at a dotted path in `metrics.json`."""
        return [headline.look_up(run.metrics, path) for run in self.runs]

    def mean_and_spread(self, path: str) -> tuple[float | None, float | None]:
        """Returns a metric's mean and sample standard deviation, over the seeds that define it."""
        values = [value for value in self.values(path) if value is not None]
        mean = statistics.fmean(values) if values else None
        spread = statistics.stdev(values) if len(values) > 1 else None
        return mean, spread

    def mean(self, path: str) -> float | None:
        """Returns a metric's mean over the seeds that define it."""
        mean, _ = self.mean_and_spread(path)
        return mean


def group(results: Sequence[Results]) -> list[System]:
    """Groups results into systems: runs that differ only in seed, or scores of a like name.

    A folder that is given twice counts once. Results of different clips are refused.
    """
    results = list({result.folder.resolve(): result for result in results}.values())
    _refuse_other_clips(results)

    groups: dict[tuple[str, int], list[Results]] = collections.defaultdict(list)
    repeats: collections.Counter[tuple[str, int | None]] = collections.Counter()
    for result in results:
        key, seed = _system_key(result), _seed(result)
        # A seed that comes twice, as with a run and its own evaluation, starts another system.
        groups[key, repeats[key, seed]].append(result)
        repeats[key, seed] += 1

    name_counts = collections.Counter(_short_name(runs[0]) for runs in groups.values())
    systems = []
    for runs in groups.values():
        name = _short_name(runs[0])
        if name_counts[name] > 1:
            name = str(runs[0].folder)
        systems.append(System(name, runs))
    return systems


def are_judged(systems: Sequence[System]) -> bool:
    """Whether the systems are compared by the test of composition, and not as they are shipped.

    They are unless composition is not judged. Results that lack `shipped` have nothing else.
    """
    for system in systems:
        for run in system.runs:
            if judged_figures(run.metrics) or run.metrics["shipped"] is None:
                return True
    return False


def hits(
    systems: Sequence[System], as_shipped: bool = False
) -> tuple[Predictions, list[Bool[np.ndarray, "seeds N"]]]:
    """Returns the tests that all runs share, and for each system, which of them its runs got right.

    With `as_shipped`, the answers are those of the shipped models. Runs that did further rounds of
    folds have further rows at the end, which are left out.
    """
    by_system = [[run.predictions() for run in system.runs] for system in systems]
    every_run = list(itertools.chain.from_iterable(by_system))
    shared = min(len(run.right) for run in every_run)
    right = []
    for runs in by_system:
        by_seed = [run.shipped_right if as_shipped else run.right for run in runs]
        right.append(np.array([own[:shared] for own in by_seed]))
    return every_run[0].first(shared), right


def paired_test(system: System, baseline: System) -> dict[str, Any]:
    """Returns a system's change from the baseline, in points, with two paired tests.

    H.M. gets a t-test over the `seeds` that both ran. Unseen accuracy gets a sign test over the
    recordings on which the system does `better` or `worse`. What cannot be tested is None.
    """
    by_seed = _changes_by_seed(system, baseline)
    seeds_p = None
    if by_seed.size > 1 and np.ptp(by_seed) > _ROUNDING_ERROR:
        seeds_p = float(scipy.stats.ttest_1samp(by_seed, 0).pvalue)

    tests, (our_hits, their_hits) = hits([system, baseline])
    is_unseen = ~tests.is_seen
    by_clip = (our_hits.mean(axis=0) - their_hits.mean(axis=0))[is_unseen]
    # A recording's clips are right or wrong together, so it gets one vote.
    by_recording = np.bincount(tests.recordings[is_unseen], by_clip)
    better = int((by_recording > _ROUNDING_ERROR).sum())
    worse = int((by_recording < -_ROUNDING_ERROR).sum())
    recordings_p = None
    if better or worse:
        recordings_p = scipy.stats.binomtest(better, better + worse).pvalue
    return {
        "seeds": by_seed.size,
        "harmonic_mean": float(by_seed.mean()) if by_seed.size else None,
        "harmonic_mean_p": seeds_p,
        "unseen": 100 * float(by_clip.mean()) if by_clip.size else None,
        "better": better,
        "worse": worse,
        "unseen_p": recordings_p,
    }


def entanglements(systems: Sequence[System]) -> Iterator[tuple[System, System, dict[str, Any]]]:
    """Yields Li and Xiao's measures of what it costs the verb and the object to share a tower.

    Each item is a system with a shared tower, a like one with independent towers, and for `verb`
    and `object` their `seen_margin` and Δ_ent (`delta`).
    """
    for shared, independent in itertools.permutations(systems, 2):
        if _are_shared_and_independent(shared, independent):
            parts = {part: _entanglement(shared, independent, part) for part in ("verb", "object")}
            yield shared, independent, parts


def differing_settings(systems: Sequence[System]) -> dict[str, list[str]]:
    """Returns the settings that differ, each with every system's value as JSON, or "" if absent.

    A system that has no settings at all, such as another model's scores, makes no difference.
    """
    by_system = [system.runs[0].settings or {} for system in systems]
    names = {name for settings in by_system for name in settings}
    differing = {}
    for name in sorted(names):
        known_values = {_as_json(settings, name) for settings in by_system if settings}
        if len(known_values) > 1:
            differing[name] = [_as_json(settings, name) for settings in by_system]
    return differing


def _as_json(settings: dict[str, Any], name: str) -> str:
    """Returns a setting's value as JSON, or "" if there is no such setting."""
    return json.dumps(settings[name], ensure_ascii=False) if name in settings else ""


def _refuse_other_clips(results: Sequence[Results]) -> None:
    """Raises `UserError` unless every result shares its clips with the one that tested most."""
    fullest = max(results, key=lambda result: sum(result.metrics["clips"].values()))
    for result in results:
        if not result.shares_clips_with(fullest):
            raise UserError(
                f"{fullest.folder} and {result.folder} were evaluated on different clips or "
                "labels, so their numbers cannot be compared. Compare each set on its own."
            )


def _changes_by_seed(system: System, baseline: System) -> Float[np.ndarray, " seeds"]:
    """Returns the system's H.M. less the baseline's, for each seed at which both have one."""
    path = headline.PATHS["H.M."]
    baseline_by_seed = {_seed(run): headline.look_up(run.metrics, path) for run in baseline.runs}
    changes = []
    for run in system.runs:
        ours = headline.look_up(run.metrics, path)
        theirs = baseline_by_seed.get(_seed(run))
        if ours is not None and theirs is not None:
            changes.append(ours - theirs)
    return np.array(changes)


def _are_shared_and_independent(first: System, second: System) -> bool:
    """Whether the first shares a tower and the second does not, while they are otherwise alike."""
    ours, theirs = first.runs[0].settings or {}, second.runs[0].settings or {}
    if ours.get("model.towers") != "shared" or theirs.get("model.towers") != "independent":
        return False
    return all(ours[name] == theirs.get(name) for name in ours if name.startswith(_LIKE_FOR_LIKE))


def _entanglement(shared: System, independent: System, part: str) -> dict[str, float | None]:
    """Returns what the verb or the object gains on seen pairs by sharing a tower, and its Δ_ent.

    Δ_ent is that gain less the gain on unseen pairs, so it is high if sharing helps only the seen.
    """
    seen = _lead(shared, independent, f"open_world.seen.{part}")
    unseen = _lead(shared, independent, f"open_world.unseen.{part}")
    delta = None if seen is None or unseen is None else seen - unseen
    return {"seen_margin": seen, "delta": delta}


def _lead(first: System, second: System, path: str) -> float | None:
    """Returns the first system's mean of a metric less the second's. None if one lacks it."""
    ours, theirs = first.mean(path), second.mean(path)
    return None if ours is None or theirs is None else ours - theirs


def _system_key(result: Results) -> str:
    """Returns what a system's runs have in common: their settings, or their path but for a seed."""
    if result.settings:
        return json.dumps(result.settings, sort_keys=True)
    return _SEED_SUFFIX.sub("", str(result.folder.resolve()))


def _short_name(result: Results) -> str:
    """Returns a name to show: that of the model's folder, without any seed at its end."""
    folder = result.folder.resolve()
    if folder.name.startswith("evaluation-"):
        folder = folder.parent
    return _SEED_SUFFIX.sub("", folder.name) or folder.parent.name


def _seed(result: Results) -> int | None:
    """Returns the run's seed or, for another model's scores, any that ends its folder's name."""
    if "seed" in result.metrics["provenance"]:
        return result.metrics["provenance"]["seed"]
    suffix = _SEED_SUFFIX.search(result.folder.resolve().name)
    return int(re.sub(r"\D", "", suffix[0])) if suffix else None
