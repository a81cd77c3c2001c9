"""The ablations' and the second paper's losses, against loops and PyTorch."""

import itertools

import jax
import numpy as np
import pytest
import scipy.spatial
import scipy.special
import torch

from rcore_jax import losses
from rcore_jax.core.needs import Need
from rcore_jax.core.scores import Conditionals, Scores
from rcore_jax.experiments.config_files import load_config
from rcore_jax.losses import composition, independence
from rcore_jax.losses import prior as prior_loss

CLIPS, VERBS, OBJECTS, SCALE = 6, 4, 5, 14.0
GRID = list(itertools.product(range(VERBS), range(OBJECTS)))


def draw(seed, crosses_verbs=False):
    rng = np.random.default_rng(seed)
    verb, own = rng.integers(VERBS, size=CLIPS), rng.integers(OBJECTS, size=CLIPS)
    mixed = np.arange(CLIPS) > 1
    donor = (own + mixed * rng.integers(1, OBJECTS, CLIPS)) % OBJECTS
    donor_verb = np.where(mixed & crosses_verbs, rng.integers(VERBS, size=CLIPS), verb)
    targets = losses.Targets(
        verb, own, donor_verb, donor, mixed * rng.random(CLIPS), np.zeros((CLIPS, 0), int)
    )
    counts = rng.integers(9, size=(VERBS, OBJECTS)) * (rng.random((VERBS, OBJECTS)) < 0.4)
    counts[verb, own] += 1
    raw = [rng.random((CLIPS, *shape)) for shape in ([VERBS], [OBJECTS], [VERBS, OBJECTS])]
    conditionals = Conditionals(
        *rng.normal(0, 3, (4, CLIPS, 8)), *rng.random((2, CLIPS, VERBS, OBJECTS))
    )
    return Scores(*raw, SCALE, conditionals=conditionals), targets, losses.Pairs(counts, counts > 4)


def terms(config, scores, targets, pairs):
    def compute(scores, targets, pairs):
        label_set = composition.label_sets(pairs, targets, config.cpr)
        inputs = losses.LossInputs(scores, targets, pairs, label_set, config)
        return losses.values(inputs, {Need.OWN_VERB})

    return jax.jit(compute)(scores, targets, pairs)


@pytest.mark.parametrize(
    ("space", "group_size", "penalty"),
    [
        ("expanded", None, "frequent"),
        ("expanded", 4, "frequent"),
        ("per_clip", 4, "frequent"),
        ("seen", 4, "all"),
        ("all", 4, "frequent"),
    ],
)
def test_label_spaces_and_penalty_sets(space, group_size, penalty):
    cpr = {"cpr.label_space": space, "cpr.group_size": group_size, "cpr.penalty_set": penalty}
    config = load_config("sthcom", cpr | {"torc.weight": 0})
    groups = [slice(0, 4)] * 4 + [slice(4, 6)] * 2 if group_size else [slice(0, 6)] * 6
    for seed in range(3):
        scores, targets, pairs = draw(seed)
        ours = terms(config, scores, targets, pairs)
        rows = list(
            zip(targets.verb, targets.object, targets.donor_object, targets.mix_weight, strict=True)
        )
        seen = {pair for pair in GRID if pairs.counts[pair]}
        for clip, (v, o, d, share) in enumerate(rows):
            made = {(verb, donor) for verb, _, donor, weight in rows[groups[clip]] if weight}
            added = {"seen": [], "per_clip": [(v, d)], "expanded": made, "all": GRID}[space]
            rivals = seen | set(added)
            logit = SCALE * scores.pair[clip]
            kept = share if (v, d) in rivals else 0
            expected = scipy.special.logsumexp([logit[pair] for pair in rivals])
            expected -= (1 - kept) * logit[v, o] + kept * logit[v, d]
            assert ours["composition"][clip] == pytest.approx(expected, abs=1e-5)
            hard = [n for n in GRID if (n[0] == v) != (n[1] == d) and n != (v, o) and share]
            hard = [n for n in hard if penalty == "all" or pairs.frequent[n]]
            expected = sum(max(logit[n] - logit[v, d] + 0.5, 0) for n in hard)
            assert ours["cpr_margin"][clip] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("kept", "expected"), [("both", 3), ("cosine", 1), ("entropy", 2)])
def test_each_torc_term_alone(kept, expected):
    values = {"torc_cosine": np.float32(1), "torc_negative_entropy": np.float32(2)}
    assert losses.total(values, 10, load_config("sthcom", {"torc.terms": kept})) == expected


def cross_entropy(logits, own, donor, share, smoothing=0.0):
    parts = (
        torch.nn.functional.cross_entropy(
            torch.tensor(SCALE * logits).flatten(1),
            torch.tensor(label),
            reduction="none",
            label_smoothing=smoothing,
        ).numpy()
        for label in (own, donor)
    )
    return (1 - share) * next(parts) + share * next(parts)


def test_cutmix_and_label_smoothing_are_pytorchs():
    scores, t, pairs = draw(0, crosses_verbs=True)
    ours = terms(load_config("meccano:c2c_shared", {"cpr.label_space": "all"}), scores, t, pairs)
    own, donor = t.verb * OBJECTS + t.object, t.donor_verb * OBJECTS + t.donor_object
    crossed = t.verb * OBJECTS + t.donor_object, t.donor_verb * OBJECTS + t.object
    expected = {
        "verb": cross_entropy(scores.verb, t.verb, t.donor_verb, t.mix_weight, 0.1),
        "object": cross_entropy(scores.object, t.object, t.donor_object, t.mix_weight, 0.1),
        "composition": cross_entropy(scores.pair, own, donor, t.mix_weight, 0.1),
        "crossed": 2 * cross_entropy(scores.pair, *crossed, 0.5) * (t.mix_weight > 0),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(ours[name], values, 0, 1e-5, err_msg=name)


def dependence(a, b):
    def whitened(x):
        count, width = x.shape
        kernel = np.exp(-scipy.spatial.distance.cdist(x, x, "sqeuclidean") / (2 * 20**2 * width))
        centred = kernel @ (np.eye(count) - 1 / count)
        return centred @ np.linalg.inv(centred + 1e-5 * count * np.eye(count))

    return np.trace(whitened(a) @ whitened(b))


@pytest.mark.parametrize("seed", range(3))
def test_c2cs_independence_and_prior(seed):
    scores, targets, pairs = draw(seed)
    w, verbs, objects = (
        scores.conditionals,
        np.eye(VERBS)[targets.verb],
        np.eye(OBJECTS)[targets.object],
    )
    expected = dependence(w.verb_input, w.verb_feature) - dependence(w.verb_feature, verbs)
    expected += dependence(w.object_input, w.object_feature) - dependence(w.object_feature, objects)
    expected += dependence(w.verb_feature[:, :4], w.object_feature[:, :4])
    assert jax.jit(independence.independence)(w, verbs, objects) == pytest.approx(
        expected, abs=2e-3
    )

    def prior(conditional, counts):
        log_p = scipy.special.log_softmax(SCALE * conditional.mean(axis=0), axis=1)
        return np.mean(
            [-(row @ p) / max(row.sum(), 1) for row, p in zip(counts, log_p, strict=True)]
        )

    expected = prior(w.object_given_verb, pairs.counts)
    expected += prior(w.verb_given_object.swapaxes(1, 2), pairs.counts.T)
    ours = jax.jit(prior_loss.prior)
    assert ours(w, SCALE, np.ones(CLIPS, bool), pairs.counts) == pytest.approx(expected, abs=1e-5)
    assert ours(w, SCALE, np.zeros(CLIPS, bool), pairs.counts) == 0
