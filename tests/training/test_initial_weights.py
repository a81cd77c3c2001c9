"""How new weights are drawn, which no test on seeded weights can see."""

import numpy as np
import pytest
import scipy.stats
import torch

from rcore_jax.core.config import HeadSettings
from rcore_jax.exchange import layout
from rcore_jax.exchange.rcore_torch.model import Rcore
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.towers.classes import ClassesSpec
from tests import reference

HEADS = {
    "c2c": {"head": HeadSettings(hidden=400, width=200, pooling="attention")},
    "linear": {
        "head": HeadSettings(kind="linear", hidden=400),
        "labels": ClassesSpec(verbs=300, objects=200),
    },
}


def initial_weights(architecture):
    model = Recogniser(architecture)
    _, pretrained = Recogniser(reference.tiny().architecture).partition(reference.tiny().weights)
    return model.initialise(0, {k: v for k, v in pretrained.items() if k in model.shapes()})


@pytest.mark.parametrize(("head", "tensors"), [("c2c", 34), ("linear", 10)])
def test_heads_and_the_label_towers_output_start_as_pytorchs_layers_do(head, tensors):
    architecture = reference.tiny().architecture.model_copy(update=HEADS[head])
    ours = layout.to_state_dict(initial_weights(architecture), architecture)
    torch.manual_seed(0)
    names = {"verbs": ["verb"], "objects": ["object"], "preprocessing": {}}
    twin = Rcore(names | {"architecture": architecture.model_dump()})
    theirs = {
        name: weight.numpy().ravel()
        for name, weight in twin.state_dict().items()
        if name.startswith(("c2c_", "classifiers."))
    }
    assert len(theirs) == tensors
    for name, expected in theirs.items():
        drawn = ours[name].ravel()
        assert np.abs(drawn).max() == pytest.approx(np.abs(expected).max(), rel=0.1), name
        assert scipy.stats.ks_2samp(drawn, expected, method="asymp").pvalue > 1e-4, name
    random = [ours[name].tobytes() for name in theirs if ours[name].std()]
    assert len(set(random)) == len(random)


def test_adapters_start_by_changing_nothing():
    weights = initial_weights(reference.tiny().architecture.model_copy(update=HEADS["c2c"]))
    adapters = {name: weight for name, weight in weights.items() if ".adapters." in name}
    assert adapters
    for name, weight in adapters.items():
        expected = 0.02 if name.endswith("down.kernel") else 0
        assert np.sqrt(np.square(weight).mean()) == pytest.approx(expected, rel=0.05), name
    assert not weights["video.temporal_embedding"].any()
