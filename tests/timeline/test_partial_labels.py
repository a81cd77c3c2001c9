"""The frame model on labels as people make them, with features whose truth is known."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from input_pipeline.labels import painting, read_labels
from input_pipeline.labels.painting import Interval
from rcore_jax.timeline import scoring
from rcore_jax.timeline.frames import training
from rcore_jax.timeline.frames.examples import Example, with_paces
from rcore_jax.timeline.frames.features import FrameFeatures
from rcore_jax.timeline.frames.fitting import Method
from rcore_jax.timeline.frames.hmm import Hmm
from rcore_jax.timeline.labelled_spans import LabelledSpan
from rcore_jax.timeline.segments import Action

LOOKS = {"left": (1, 0, 0, 0), "right": (0, 1, 0, 0), "up": (0, 0, 1, 0)}
# It is no action, but is nearer to one than to a pause.
SHADOW = 0.9, 0, 0, 0.7


@pytest.fixture(scope="module")
def method():
    rows = [{"path": "a.mp4", "class": name} for name in LOOKS]
    return Method(read_labels(rows).all_in("train").vocabulary)


def recording(seed, count=24, pauses=(6, 14), shadows=False):
    """Actions of 2 to 4 s, with `pauses` of so many steps. With `shadows`, they are no actions."""
    rng = np.random.default_rng(seed)
    rows, actions = [], []
    for name in rng.permutation(list(LOOKS) * count)[:count].tolist():
        rows += [(0, 0, 0, 0)] * rng.integers(*pauses)
        length = rng.integers(8, 17)
        if not shadows:
            actions.append(Action(len(rows) / 4, (len(rows) + length) / 4, name, ""))
        rows += [SHADOW if shadows else LOOKS[name]] * length
    motion = np.array(rows) + rng.normal(0, 0.2, (len(rows), 4))
    features = FrameFeatures(rng.normal(0, 1, (len(motion[::2]), 6)), motion, len(rows) / 4)
    return Example(LabelledSpan(Path(f"{seed}.mp4"), 0, len(rows) / 4, actions, seed), features)


def relabelled(example, **fields):
    return Example(dataclasses.replace(example.span, **fields), example.features)


def f1(hmm, method, **options):
    new = [recording(seed, **options) for seed in (100, 101)]
    return scoring.figures(method.trials(hmm, new))["f1_50"]


KEPT = {
    "one in six": lambda actions: actions[2::6],
    "the first 30 s": lambda actions: [action for action in actions if action.end < 30],
    "the last 30 s": lambda actions: [a for a in actions if a.start > actions[-1].end - 30],
}


@pytest.mark.parametrize(
    ("kept", "pauses", "least"),
    [
        ("one in six", (6, 14), 95),
        ("one in six", (30, 50), 95),
        ("the first 30 s", (6, 14), 95),
        ("the last 30 s", (6, 14), 95),
        # Where no pause parts them, two like actions cannot be told from one.
        ("the first 30 s", (0, 1), 80),
    ],
)
def test_actions_that_nobody_labelled_are_not_learnt_as_idle(method, kept, pauses, least):
    whole = [recording(seed, pauses=pauses) for seed in range(6)]
    some = [relabelled(each, actions=KEPT[kept](each.span.actions)) for each in whole]
    hmm, left_out = method.fit(some)
    assert f1(hmm, method, pauses=pauses) > least
    hidden = [set(a.span.actions) - set(b.span.actions) for a, b in zip(whole, some, strict=True)]
    assert left_out > 0.8 * sum(action.seconds for actions in hidden for action in actions)


def test_that_is_reported_and_can_be_turned_off(method, caplog):
    some = [relabelled(e, actions=e.span.actions[2::6]) for e in map(recording, range(4))]
    scores = training.fit_and_test(some, method, 2).scores
    assert f"{scores['left_out_seconds']:.0f} s between the labels look like actions" in caplog.text
    assert scores["seconds"] == sum(each.span.seconds for each in some)
    hmm, left_out = dataclasses.replace(method, gaps_are_idle=True).fit(some)
    assert left_out == 0
    assert f1(hmm, method) < 70


def test_of_complete_labels_nothing_is_left_out_not_even_a_long_idle_end(method):
    examples = []
    for seed in range(4):
        each = recording(seed, count=6)
        still = np.random.default_rng(seed).normal(0, 0.2, (800, 4))
        motion = np.vstack([each.features.motion, still])
        appearance = np.resize(each.features.appearance, (len(motion[::2]), 6))
        span = dataclasses.replace(each.span, end=len(motion) / 4)
        examples.append(Example(span, FrameFeatures(appearance, motion, span.end)))
    assert method.fit(examples).left_out_seconds == 0


@pytest.mark.parametrize("marked", ["the false alarms", "the whole video"])
def test_what_is_marked_as_idle_raises_no_more_false_alarms(method, marked):
    examples = [recording(seed) for seed in range(6)]
    reviewed, new = (recording(seed, 12, (20, 40), shadows=True) for seed in (50, 51))
    [(span, false_alarms)] = method.trials(method.fit(examples).hmm, [reviewed])
    assert len(false_alarms) == 12

    whole = Interval(0, span.end)
    idle = [whole] if marked == "the whole video" else [each.interval for each in false_alarms]
    unknown = painting.uncovered(whole, idle)
    hmm = method.fit([*examples, relabelled(reviewed, idle=idle, unknown=unknown)]).hmm
    assert [found for _, found in method.trials(hmm, [reviewed, new])] == [[], []]
    assert f1(hmm, method) > 95


def test_a_few_false_alarms_count_against_much_idle_time(method):
    examples = [recording(seed, pauses=(30, 50)) for seed in range(6)]
    reviewed, new = (recording(seed, 3, (30, 50), shadows=True) for seed in (50, 51))
    examples.append(relabelled(reviewed, idle=[Interval(0, reviewed.span.end)]))
    [(_, found)] = method.trials(method.fit(examples).hmm, [new])
    assert not found


def test_unknown_footage_teaches_nothing(method):
    examples = [
        relabelled(recording(seed), actions=recording(seed).span.actions[:9]) for seed in range(3)
    ]
    examples = [
        relabelled(e, unknown=[Interval(e.span.actions[-1].end, e.span.end)]) for e in examples
    ]
    hmm, left_out = method.fit(examples)
    assert left_out == 0
    assert len(hmm.bigrams) == 3 * (2 * 9 - 1)
    assert hmm.mean_steps.max() < 17


def test_in_continuous_work_the_model_follows_each_persons_pace(method, monkeypatch):
    def at_pace(seed, times):
        usual = recording(seed, pauses=(0, 1))
        actions = [a._replace(start=times * a.start, end=times * a.end) for a in usual.span.actions]
        span = dataclasses.replace(usual.span, end=times * usual.span.end, actions=actions)
        appearance, motion = (each.repeat(times, axis=0) for each in usual.features[:2])
        return Example(span, FrameFeatures(appearance, motion, span.end))

    examples = [at_pace(seed, 1 + seed % 2) for seed in range(4)]
    assert [each.pace for each in with_paces(examples)] == pytest.approx(
        [2 / 3, 4 / 3] * 2, abs=0.1
    )
    assert not method.fit([recording(seed) for seed in range(2)]).hmm.adapts_pace
    hmm = method.fit(examples).hmm
    paces = []
    monkeypatch.setattr(Hmm, "at_pace", lambda model, found: paces.append(found) or model)
    method.trials(hmm, [at_pace(8, 1), at_pace(9, 2)])
    assert paces[0] < 0.9 < 1 < paces[1]
