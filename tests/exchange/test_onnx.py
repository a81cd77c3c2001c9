"""Every kind of model in ONNX Runtime, and the example that its card gives."""

import json
import os
import re
import runpy
import shutil
import sys
from fractions import Fraction

import jax
import numpy as np
import onnx
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

import rcore_jax
from benchmarks import onnx_speed
from input_pipeline import datasets
from input_pipeline.video import transforms
from rcore_jax.exchange import card, onnx_graph
from rcore_jax.exchange.timeline_export import TimelineExport
from rcore_jax.experiments import building, plugins
from rcore_jax.experiments.config_files import load_config
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.runs import stored_results, writing
from rcore_jax.runs.folder import RunFolder
from rcore_jax.runs.manifest import Manifest
from tests import commands, numbered_videos
from tests.experiments.test_parts import SYSTEMS
from tests.experiments.test_plugins import EXAMPLES, PACKAGE, TWIN
from tests.marks import slow

ATOMIC, CLIP, RIDGE = "demo:joint,atomic", "sthcom:lora", "quick"
OTHERS = {
    "demo:independent": lambda _: {"model.video.scratch.layers": 1},
    str(EXAMPLES / "own_head.py"): lambda _: {"model.video.scratch.layers": 1},
}
USUAL = ATOMIC, CLIP, RIDGE


def write_seeded_run(folder, config):
    """With weights of noise where training would have put its own."""
    labels, rng = datasets.read(config.data), np.random.default_rng(0)
    extras = [labels.extra_names(part) for part in config.model.head.extras]
    architecture, pretrained = building.load(config, labels.vocabulary, extras)
    model = Recogniser(architecture)
    weights = {
        name: np.float32(rng.normal(name.endswith(".scale"), 0.2, shape))
        for name, shape in model.shapes().items()
    }
    trainable, frozen = model.partition(weights | pretrained)
    run = RunFolder(folder)
    with writing.locked(run):
        writing.start(run, Manifest.new(config, architecture, labels), labels, frozen)
        run.write_best_weights(trainable)
    return folder


@pytest.fixture(scope="module")
def exported(fields, quick_run, once):
    def export(name):
        if name == RIDGE:
            words = "export", f"--model={quick_run}", "--onnx"
            return quick_run, once("onnx_quick", lambda out: commands.call(*words, f"--out={out}"))

        def fill(folder):
            # No training clip shows this verb, so an atomic head can reach none of its pairs.
            rows = fields["data.labels"].read_text() + "\n1.mp4,shrink,red ball,test,,tool 0"
            (folder / "labels.csv").write_text(rows)
            more = (SYSTEMS | OTHERS)[name](once) | {"data.labels": folder / "labels.csv"}
            write_seeded_run(folder / "run", load_config(name, fields | more))
            commands.call(
                "export", f"--model={folder / 'run'}", f"--out={folder / 'out'}", "--onnx"
            )

        # A plug-in is registered in each process that reads its run.
        load_config(name, fields | (SYSTEMS | OTHERS)[name](once))
        folder = once("onnx_" + re.sub(r"\W", "_", os.path.basename(name)), fill)
        return folder / "run", folder / "out"

    return export


def assert_as_in_jax(run, out):
    folder = RunFolder(run)
    model, data = Recogniser(folder.architecture), folder.config.data
    rng, shape = np.random.default_rng(1), (3, data.frames, data.resolution, data.resolution, 3)
    clips = (rng.random(shape) * rng.integers(1, 256, (3, data.frames, 1, 1, 3))).astype(np.uint8)
    scores = jax.jit(model.forward)(folder.best_weights()[0] | folder.frozen_weights(), clips)
    share = folder.prior.new_share or 0.5
    pair = scores.pair + ~folder.vocabulary.seen * np.log(share / (1 - share)) / scores.scale
    expected = {"verb": scores.verb, "object": scores.object, "pair": pair}
    expected["probability"] = jax.nn.softmax(scores.scale * pair, (1, 2))
    if temperature := stored_results.temperature(folder):
        expected["confidence"] = jax.nn.softmax(scores.scale * pair / temperature, (1, 2))
    expected |= dict(zip(("target", "tool"), scores.extras, strict=False))
    assert not np.allclose(scores.pair[0], scores.pair[1], 0, 3e-4), "the clips make no difference"

    session = onnx_graph.session(out, threads=1)
    (frames,) = session.get_inputs()
    assert (frames.name, frames.type, frames.shape) == (
        "frames",
        "tensor(uint8)",
        ["batch", *shape[1:]],
    )
    outputs = onnx_graph.run(session, clips)
    assert list(outputs) == list(expected)
    for name, values in expected.items():
        # A score near 0 is a difference of large terms, and carries their rounding.
        largest = np.abs(np.where(np.isfinite(values), values, 0)).max(initial=1)
        np.testing.assert_allclose(outputs[name], values, 0, 1e-4 * largest, err_msg=name)
    return outputs


def example_of(out):
    return re.findall("```python(.*?)```", (out / "README.md").read_text(), re.DOTALL)[-1]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in USUAL else slow)
        for name in [*SYSTEMS, *OTHERS, RIDGE]
    ],
    ids=os.path.basename,
)
def test_onnx_runtime_gives_jaxs_outputs(name, exported):
    run, out = exported(name)
    outputs = assert_as_in_jax(run, out)
    onnx.checker.check_model(out / "model.onnx", full_check=True)
    unseen = ~RunFolder(run).vocabulary.seen
    assert (np.isneginf(outputs["pair"]) == unseen & (name == ATOMIC)).all()
    assert ("not trained on. Those score −inf" in (out / "README.md").read_text()) == (
        name == ATOMIC
    )


def test_the_file_holds_no_text_tower_and_no_path(exported):
    _, out = exported(CLIP)
    names = [tensor.name for tensor in onnx.load(out / "model.onnx").graph.initializer]
    assert any("video_encoder" in name for name in names)
    assert not [name for name in names if re.search("text|prompt", name)]
    assert b".py" not in (out / "model.onnx").read_bytes()


@pytest.fixture(scope="module", params=[CLIP, RIDGE])
def example(request, exported, small_set, tmp_path_factory):
    """A run, and the card's example with nothing of the export beside it but model.onnx."""
    (run, out), folder = exported(request.param), tmp_path_factory.mktemp("example")
    shutil.copy(out / "model.onnx", folder)
    shutil.copy(small_set.with_name("1.mp4"), folder / "clip.mp4")
    (folder / "example.py").write_text(example_of(out))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return rcore_jax.Predictor(run), folder, runpy.run_path("example.py")


def test_the_example_prints_the_predictors_answer_with_neither_jax_nor_torch(example):
    predictor, folder, _ = example
    absent = "jax", "torch", "PIL", "cv2", "onnx", "rcore_jax", "input_pipeline"
    program = f"import sys; sys.modules.update(dict.fromkeys({absent})); import example"
    printed = commands.python(program, cwd=folder)
    (best,) = predictor.predict(folder / "clip.mp4", 1)
    assert printed == f"{best.verb} {best.object} {best.probability:.1%}\n"


@pytest.mark.parametrize(
    "kind",
    [
        {"count": 1},
        {"count": 2, "rotation": 180},
        {"count": 9, "rotation": 90, "sample_aspect_ratio": Fraction(4, 3)},
        {"count": 30, "rotation": -90, "mirrored": True, "size": (90, 50), "sound": True},
        {"count": 14, "mirrored": True, "size": (10, 14), "pix_fmt": "yuv420p10le"},
    ],
)
def test_the_example_reads_a_clip_as_the_predictor_does(example, kind, tmp_path, monkeypatch):
    def noise(index, *size):
        return np.random.default_rng(index).integers(0, 256, (*size, 3), np.uint8)

    predictor, _, names = example
    path, crop, seen = (
        numbered_videos.write(tmp_path / "a.mp4", draw=noise, **kind),
        transforms.centre_crop,
        [],
    )
    monkeypatch.setattr(
        transforms, "centre_crop", lambda *given: seen.append(crop(*given)) or seen[-1]
    )
    scores = predictor.scores(path)
    np.testing.assert_array_equal(names["read_clip"](path), seen[-1])
    outputs = onnx_graph.run(names["session"], seen[-1][None])
    np.testing.assert_allclose(outputs["pair"][0], scores, 1e-4, 1e-4)


@pytest.mark.parametrize("example", [CLIP], indirect=True)
@given(st.integers(1, 90), st.integers(1, 90), st.integers(1, 90), st.integers(1, 90))
def test_the_examples_resizing_is_pillows(example, height, width, new_height, new_width):
    image = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    resize = example[2]["resize"]
    np.testing.assert_array_equal(
        resize(resize(image, 1, new_width), 0, new_height),
        transforms.resize(image, new_height, new_width),
    )


def test_large_weights_lie_beside_the_graph_and_go_with_it(exported, tmp_path, monkeypatch):
    run, earlier = exported(ATOMIC)
    out = shutil.copytree(earlier, tmp_path / "out")
    words = "export", f"--model={run}", f"--out={out}"
    assert "model.onnx would be out of date. Add --onnx" in commands.refusal(*words)

    monkeypatch.setattr(onnx_graph, "MOST_BYTES_INSIDE", 1000)
    monkeypatch.setattr(stored_results, "temperature", lambda _: 0.25)
    commands.call(*words, "--onnx")
    assert "`model.onnx.data`, which holds its weights" in (out / "README.md").read_text()
    assert (out / "model.onnx").stat().st_size < (earlier / "model.onnx").stat().st_size
    clips = np.random.default_rng(0).integers(0, 256, (2, 4, 16, 16, 3), np.uint8)
    moved = shutil.copytree(out, tmp_path / "moved")
    before, after = (onnx_graph.run(onnx_graph.session(f, 1), clips) for f in (earlier, moved))
    np.testing.assert_allclose(after["pair"], before["pair"], 0, 1e-6)
    scale = json.loads((out / "model.json").read_text())["architecture"]["head"]["logit_scale"]
    sharpened = scipy.special.softmax(4 * scale * before["pair"], (1, 2))
    np.testing.assert_allclose(after["confidence"], sharpened, 0, 1e-5)

    (out / "model.onnx").unlink()
    commands.call(*words)
    assert not [path for path in out.iterdir() if re.search(r"onnx|^\.", path.name)]
    assert "onnx" not in (out / "README.md").read_text().lower()


def test_a_file_that_fails_the_probe_leaves_the_earlier_export(exported, tmp_path, monkeypatch):
    run, earlier = exported(ATOMIC)
    out = shutil.copytree(earlier, tmp_path / "out")

    def save_a_wrong_one(model, metadata, path):
        graph = onnx.load(earlier / "model.onnx")
        for tensor in graph.graph.initializer:
            if "classifiers.pair.weight" in tensor.name:
                tensor.raw_data = (-onnx.numpy_helper.to_array(tensor)).tobytes()
        onnx.save(graph, path)

    monkeypatch.setattr(onnx_graph, "_trace", lambda *_: None)
    monkeypatch.setattr(onnx_graph, "_save", save_a_wrong_one)
    message = commands.refusal("export", f"--model={run}", f"--out={out}", "--onnx")
    assert "The ONNX file's scores differ from JAX's" in message
    contents = [{path.name: path.read_bytes() for path in f.iterdir()} for f in (out, earlier)]
    assert contents[0] == contents[1]


def test_the_benchmark_times_one_model_in_both_forms(exported, capsys):
    _, out = exported(CLIP)
    capsys.readouterr()
    onnx_speed.main([f"--export={out}", "--clips=3", "--calls=1", "--json"])
    results = json.loads(capsys.readouterr().out)
    assert results["from PyTorch"] < 1e-5
    assert results["model.onnx, MB"] == (out / "model.onnx").stat().st_size / 1e6


def test_the_card_says_how_a_fitted_model_was_made_and_tested(exported, monkeypatch):
    run, out = exported(RIDGE)
    text = (out / "README.md").read_text()
    assert "in closed form" in text
    assert not re.search("TORC|all folds|only the middle", text)
    manifest = RunFolder(run).manifest.updated(cross_validated=True)
    monkeypatch.setattr(RunFolder, "manifest", manifest)
    description = json.loads((out / "model.json").read_text())
    text = card.render(RunFolder(run), description, set(), TimelineExport(None))
    assert "learnt from all the clips" in text


def test_a_missing_extra_is_named_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    message = commands.refusal("export", "--model=absent", f"--out={tmp_path / 'out'}", "--onnx")
    assert "onnxscript cannot be found" in message
    assert 'pip install ".[onnx]"' in message


@pytest.mark.parametrize("fixes_the_batch", [pytest.param(False, marks=slow), True])
def test_a_plug_in_tower(fixes_the_batch, small_fields, tmp_path):
    kind = f"flat_{int(fixes_the_batch)}"
    twin = TWIN.replace(".flatten(2)", ".reshape(len(clips), 4, -1)") if fixes_the_batch else TWIN
    (tmp_path / "flat_torch.py").write_text(twin.replace('"flat"', repr(kind)))
    tower = PACKAGE.replace('"flat"', repr(kind)).replace('"listed"', repr(kind))
    (tmp_path / "tower.py").write_text(tower)
    plugins.run_file(tmp_path / "tower.py")
    more = {"model.video.kind": kind, "model.video.options.width": 12}
    run = write_seeded_run(tmp_path / "run", load_config("demo", small_fields | more))
    words = "export", f"--model={run}", f"--out={tmp_path / 'out'}", "--onnx"
    if fixes_the_batch:
        assert "x.shape[0], not len(x)" in commands.refusal(*words)
        assert not [*tmp_path.glob("out"), *tmp_path.glob(".*")]
    else:
        commands.call(*words)
        assert_as_in_jax(run, tmp_path / "out")
