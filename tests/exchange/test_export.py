"""A model trained here, in real PyTorch."""

import json
import re
import runpy
import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import rcore_jax
from input_pipeline.errors import UserError
from input_pipeline.video import transforms
from rcore_jax.exchange import bundle, parity, rcore_torch
from rcore_jax.layers import block
from rcore_jax.report.expectation import expectation
from tests import commands, numbered_videos


def exported(run, folder):
    commands.call("export", f"--model={run}", f"--out={folder}")
    return runpy.run_path(str(folder / "rcore_torch.py"))["load"](folder)


def assert_the_predictors_probabilities(module, clip, predictor, video):
    outputs, answers = module(clip[None]), predictor.predict(video, 99)
    for name in outputs.keys() - {"verb", "object", "pair"} | {"probability"}:
        ours = [
            outputs[name][0, module.verbs.index(a.verb), module.objects.index(a.object)].item()
            for a in answers
        ]
        assert ours == pytest.approx([getattr(answer, name) for answer in answers], abs=1e-4)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_stored_export_gives_the_predictors_probabilities(version):
    stored = Path(__file__).parents[1] / "data/stored" / version
    module = rcore_torch.load(stored / "export")
    video = np.random.default_rng(0).integers(0, 256, (7, 20, 30, 3), np.uint8)
    clip = module.preprocess(torch.tensor(video))
    assert_the_predictors_probabilities(module, clip, rcore_jax.Predictor(stored / "run"), video)


@pytest.mark.parametrize("name", ["small_run", "clip_run"])
def test_the_same_scores_from_the_same_file(name, request, small_set, tmp_path):
    run = request.getfixturevalue(name)
    module, predictor = exported(run, tmp_path / "out"), rcore_jax.Predictor(run)
    turned = numbered_videos.write(
        tmp_path / "a.mp4", 9, rotation=90, sample_aspect_ratio=Fraction(4, 3)
    )
    for path in small_set.with_name("1.mp4"), turned:
        scores = module(module.read_video(path)[None])["pair"][0].detach()
        np.testing.assert_allclose(scores, predictor.scores(path), 0, 1e-5)
        (best,) = predictor.predict(path, 1)
        assert module.names(scores.argmax()) == (best.verb, best.object)
        assert_the_predictors_probabilities(module, module.read_video(path), predictor, path)

    weights = tmp_path / "out/model.safetensors"
    commands.call("import", weights, f"--labels={small_set}", f"--out={tmp_path / 'back'}")
    assert rcore_jax.Predictor(tmp_path / "back").predict(turned) == predictor.predict(turned)


def test_an_imported_model_evaluates_as_its_run_did(clip_run, small_set, small_fields, tmp_path):
    commands.call("export", f"--model={clip_run}", f"--out={tmp_path / 'out'}")
    weights = tmp_path / "out/model.safetensors"
    commands.call("import", weights, f"--labels={small_set}", f"--out={tmp_path / 'back'}")
    commands.call(
        "evaluate",
        f"--model={tmp_path / 'back'}",
        "--config.train.device_batch_size=8",
        f"--config.data.cache={small_fields['data.cache']}",
    )
    ours, expected = commands.metrics(tmp_path / "back/evaluation-test"), commands.metrics(clip_run)
    assert ours | {"provenance": None} == expected | {"provenance": None}
    assert rcore_jax.Predictor(tmp_path / "back", calibrated=True).verbs[0] == "grow"


def test_the_module_trains_compiles_and_exports(clip_run, tmp_path):
    commands.call("export", f"--model={clip_run}", f"--out={tmp_path}")
    module = rcore_torch.load(tmp_path)
    torch.manual_seed(0)
    clips = torch.randint(256, (3, 4, 16, 16, 3), dtype=torch.uint8)
    expected = module(clips)
    program = torch.export.export(
        module, (clips[:2],), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]
    )
    torch.testing.assert_close(program.module()(clips), expected)
    # The whole graph, forward and backward, without the minutes that generating C++ would take.
    torch.testing.assert_close(
        torch.compile(module, fullgraph=True, backend="aot_eager")(clips), expected
    )

    optimiser, losses = torch.optim.Adam(module.train().parameters(), 0.01), []
    for _ in range(8):
        loss = torch.nn.functional.cross_entropy(
            14 * module(clips)["pair"].flatten(1), torch.tensor([4, 4, 4])
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 2
    assert all(weight.grad is not None for weight in module.parameters() if weight.requires_grad)


def test_the_model_card_has_the_metrics_and_an_example_that_runs(small_run, small_set, tmp_path):
    commands.call("export", f"--model={small_run}", f"--out={tmp_path}")
    card = (tmp_path / "README.md").read_text()
    assert f"| {commands.metrics(small_run)['open_world']['seen']['composition']:.1f} |" in card
    opening = re.search(r"^# .*\n\n(.*)", card, re.MULTILINE)[1]
    assert opening.startswith(expectation(commands.metrics(small_run)).title)
    example = re.search("```python(.*?)```", card, re.DOTALL)[1].replace(
        "clip.mp4", str(small_set.with_name("1.mp4"))
    )
    example += "import sys; assert not {'jax', 'rcore_jax', 'input_pipeline'} & set(sys.modules)"
    shape = re.search(r"features = .*# \[B, (.*)\]", example)[1]
    example += f"; assert features.shape == (1, {shape})"
    commands.python(example, cwd=tmp_path)
    assert "not an earlier export" in commands.refusal(
        "export", f"--model={small_run}", f"--out={small_run}"
    )


@given(st.integers(8, 90), st.integers(8, 90), st.integers(8, 90), st.integers(8, 90))
def test_resizing_is_pillows_to_the_last_bit(height, width, new_height, new_width):
    image = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    resized = rcore_torch.resize(
        rcore_torch.resize(torch.tensor(image), 1, new_width), 0, new_height
    )
    np.testing.assert_array_equal(resized, transforms.resize(image, new_height, new_width))


def test_the_probe_allows_for_a_near_tie_at_the_lowest_temperature():
    module = rcore_torch.load(Path(__file__).parents[1] / "data/stored/v1/export")
    module.temperature, pair = 2**-11, np.float32([[[0.9, 0.9], [0.1, -np.inf]]])
    scores = {"verb": pair[:, :, 0], "object": pair[:, 0], "pair": pair}
    expected = parity.Probe(None, scores, {"probability": 14, "confidence": 14 * 2**11})
    rounded = torch.tensor(pair) + torch.tensor([1e-6, 0])
    outputs = scores | {"pair": rounded} | module.probabilities(rounded)
    assert outputs["confidence"].max() > 0.505
    assert expected.check(outputs, "It", "") < 2e-6
    with pytest.raises(UserError, match="in `confidence`"):
        expected.check(outputs | {"confidence": outputs["probability"]}, "It", "")


def test_a_project_that_copied_the_module_is_not_an_earlier_export(small_run, tmp_path):
    for name in "rcore_torch.py", "README.md":
        (tmp_path / name).write_text("mine")
    assert "Choose another --out" in commands.refusal(
        "export", f"--model={small_run}", f"--out={tmp_path}"
    )
    for _ in range(2):
        commands.call("export", f"--model={small_run}", f"--out={tmp_path / 'out'}")


@pytest.mark.parametrize(("start", "named"), [(0, True), (3, False)])
def test_the_card_names_torc_only_if_it_began(small_run, tmp_path, start, named):
    run = shutil.copytree(small_run, tmp_path / "run")
    manifest = json.loads((run / "config.json").read_text())
    manifest["config"]["torc"].update(start_epoch=start, end_epoch=start)
    (run / "config.json").write_text(json.dumps(manifest))
    commands.call("export", f"--model={run}", f"--out={tmp_path / 'out'}")
    (line,) = re.findall("It was trained with .*", (tmp_path / "out/README.md").read_text())
    assert ("CPR's mixing" in line, "TORC" in line) == (True, named)


@pytest.mark.parametrize("name", [*block.ACTIVATIONS])
def test_the_twins_activations_are_ours_and_no_others(name):
    x = np.linspace(-4, 4, 33, dtype=np.float32)
    theirs = rcore_torch.blocks.activation_layer(name)(torch.tensor(x))
    np.testing.assert_allclose(block.ACTIVATIONS[name](x), theirs, 0, 1e-6)
    with pytest.raises(ValueError, match="no activation"):
        rcore_torch.blocks.activation_layer(f"not_{name}")


def test_the_twins_modules_share_no_name_since_they_become_one_file():
    names = re.findall(r"^(?:class |def )?(\w+)(?:\(| = |: )", bundle.source(), re.MULTILINE)
    assert len(names) > 50
    assert [name for name in names if names.count(name) > 1] == []
