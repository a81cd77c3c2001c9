"""8-bit weights in an ONNX file, and the check of its answers on real clips."""

import json
import shutil

import numpy as np
import onnx
import onnx_ir
import onnxruntime
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import rcore_jax
from benchmarks import answer_time
from input_pipeline.errors import UserError
from input_pipeline.labels import read_labels
from input_pipeline.video import read_clip
from rcore_jax.exchange import int8_check, onnx_graph, onnx_int8, quantising
from rcore_jax.exchange.int8_check import Comparison
from rcore_jax.runs.folder import RunFolder
from tests import commands
from tests.exchange.test_onnx import RIDGE
from tests.exchange.test_onnx import exported as exported
from tests.marks import slow


def product(weights, rank=3):
    """Quantises `x @ weights`. Returns how many products became 8-bit, and the function."""
    axes = [f"axis {number}" for number in range(rank - 1)]
    x, y = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [*axes, width])
        for name, width in zip("xy", weights.shape, strict=True)
    )
    node = onnx.helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = onnx.helper.make_graph(
        [node], "g", [x], [y], [onnx.numpy_helper.from_array(weights, "w")]
    )
    opsets = [onnx.helper.make_opsetid("", onnx_graph.OPSET)]
    model = onnx_ir.from_proto(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10))
    count = quantising.quantise(model)
    session = onnxruntime.InferenceSession(onnx_ir.to_proto(model).SerializeToString())
    return count, lambda tokens: session.run(None, {"x": tokens})[0]


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("width", [256, 136, 129])
def test_each_token_and_column_keeps_its_precision_however_large_the_others_are(width):
    weights = noise(width, 160) * np.logspace(-3, 3, 160, dtype=np.float32)
    tokens = noise(2, 7, width) * np.logspace(-3, 3, 7, dtype=np.float32)[:, None]
    count, multiply = product(weights)
    typical = np.linalg.norm(tokens, axis=-1, keepdims=True) * weights.std(axis=0)
    errors = np.abs(multiply(tokens) - tokens @ weights) / typical
    assert count == 1
    assert 0.003 < errors.mean() < 0.012
    assert errors.max() < 0.06
    np.testing.assert_array_equal(multiply(tokens[:1]), multiply(tokens)[:1])
    np.testing.assert_allclose(multiply(0 * tokens), 0, atol=1e-12)


def test_a_large_channel_does_not_drown_the_others():
    weights, tokens = noise(256, 128), noise(1, 50, 256)
    tokens[..., 3] = 100
    weights[3] = 0
    _, multiply = product(weights)
    exact = tokens @ weights
    step = 100 / 127
    plainly_rounded = np.round(tokens / step) * step @ weights
    assert (multiply(tokens) - exact).std() < 0.4 * (plainly_rounded - exact).std()


def test_a_small_product_and_one_of_whole_clips_stay_exact():
    assert product(noise(256, 20))[0] == product(noise(256, 256), rank=2)[0] == 0


@given(
    hnp.arrays(
        np.float32,
        hnp.array_shapes(min_dims=2, max_dims=2, max_side=9),
        elements=st.floats(-1e3, 1e3, width=32),
    )
)
def test_rounded_weights_are_near_and_overflow_no_sum_of_16_bits(weights):
    integers, scales = quantising.rounded_weights(weights)
    assert (np.abs(integers * scales - weights) <= 0.501 * scales).all()
    pairs = integers[: len(weights) // 2 * 2].astype(int).reshape(-1, 2, weights.shape[1])
    for bytes_ in (255, 255), (255, 0), (0, 255):
        assert np.abs(np.array(bytes_) @ pairs).max(initial=0) < 2**15


def comparison(same_right=0, same_wrong=0, lost=0, gained=0, other_wrong=0):
    answers = [(0, 0)] * same_right + [(1, 1)] * same_wrong
    answers += [(0, 1)] * lost + [(1, 0)] * gained + [(1, 2)] * other_wrong
    original, rounded = np.array(answers).T
    return Comparison(np.zeros(len(answers), int), original, rounded, were_trained_on=False)


@pytest.mark.parametrize(
    ("counts", "is_worse"),
    [
        ({"same_right": 100}, False),
        ({"same_right": 2, "lost": 1}, False),
        ({"lost": 3}, True),
        ({"same_right": 96, "lost": 4}, False),
        ({"same_right": 95, "lost": 5}, True),
        ({"same_right": 995, "lost": 5}, False),
        ({"same_right": 90, "lost": 7, "gained": 3}, False),
        ({"same_wrong": 85, "other_wrong": 15}, False),
        ({"same_wrong": 80, "other_wrong": 20}, True),
    ],
)
def test_a_file_is_refused_for_more_than_a_few_near_ties(counts, is_worse):
    assert comparison(**counts).is_clearly_worse == is_worse


@given(st.integers(0, 40), st.integers(0, 40))
def test_the_binomial_tail_is_scipys(successes, failures):
    trials = successes + failures
    expected = scipy.stats.binom.sf(successes - 1, trials, 0.1)
    assert int8_check._chance_of_at_least(successes, trials, 0.1) == pytest.approx(expected)


def test_the_result_in_words():
    said = comparison(same_right=12, same_wrong=4, lost=2, gained=1, other_wrong=1).describe()
    assert "On 20 clips that the model was not trained on" in said
    assert "change 4 answers: 2 from right to wrong, and 1 from wrong to right" in said
    assert "65.0% right, against 70.0% before" in said


def test_clips_are_held_out_if_any_are_at_hand(light_run, small_set, tmp_path, monkeypatch):
    labels = read_labels(small_set)
    run = RunFolder(shutil.copytree(light_run, tmp_path / "run"))

    def chosen(given=None):
        clips, were_trained_on = int8_check.choose_clips(run, given)
        return {clip.id for clip in clips}, were_trained_on

    held_out = {clip.id for clip in labels.clips if clip.split != "train"}
    trained = {clip.id for clip in labels.split("train")}
    assert chosen() == (held_out, False)
    manifest = run.path / "config.json"
    manifest.write_text(manifest.read_text().replace("labels.csv", "gone.csv"))
    assert chosen() == (trained, True)

    listed = run.path / "trained_clips.json"
    listed.write_text(listed.read_text().replace(str(small_set.parent), "/gone"))
    with pytest.raises(UserError, match="--labels"):
        chosen()
    assert chosen(labels) == (held_out, False)
    monkeypatch.setattr(int8_check, "MOST_CLIPS", 5)
    assert len(chosen(labels)[0] & held_out) == 5


@pytest.fixture
def float_export(exported, tmp_path, monkeypatch):
    """A run of `quick` and a folder with its float file. Its tiny products count as large."""
    run, earlier = exported(RIDGE)
    monkeypatch.setattr(quantising, "SMALLEST_SIDE", 8)
    return RunFolder(run), shutil.copytree(earlier, tmp_path / "out")


def test_an_export_says_how_its_8_bit_file_answers_the_test_clips(
    float_export, small_set, tmp_path, monkeypatch, capsys
):
    run, out = float_export

    def write_with_its_weights_apart(twin, probe, metadata, folder):
        onnx_ir.save(
            onnx_ir.load(out / "model.onnx"), folder / "model.onnx", external_data="model.onnx.data"
        )
        return 0.0

    monkeypatch.setattr(onnx_graph, "write", write_with_its_weights_apart)
    header, *rows = small_set.read_text().splitlines()
    tests = [row for row in rows if row.endswith(",test")]
    (tmp_path / "test.csv").write_text("\n".join([header, *tests]))
    words = "export", f"--model={run.path}", f"--out={out}"
    labels = f"--labels={tmp_path / 'test.csv'}", f"--videos={small_set.parent}"
    commands.call(*words, "--int8", *labels)

    said = capsys.readouterr().out
    for text in said, (out / "README.md").read_text():
        assert "On 18 clips that the model was not trained on" in text
    assert "Add --int8" in commands.refusal(*words, "--onnx")
    assert "Add --int8" in commands.refusal(*words, *labels)

    (alone := tmp_path / "alone").mkdir()
    shutil.copy(out / onnx_int8.FILE, alone)
    onnx.checker.check_model(alone / onnx_int8.FILE, full_check=True)
    exact, rounded = onnx_graph.session(out, 1), onnx_graph.session(alone, 1, onnx_int8.FILE)
    assert rounded.get_modelmeta().custom_metadata_map == exact.get_modelmeta().custom_metadata_map
    clips = np.stack(
        [read_clip(clip.source, run.config.data) for clip in read_labels(small_set).split("test")]
    )
    before, after = (onnx_graph.run(session, clips)["pair"] for session in (exact, rounded))
    assert 0 < np.abs(after - before).mean() < 0.1 * before.std(axis=0).mean()
    truth = read_labels(small_set).pair_indices("test")
    right = [np.mean(pairs.reshape(18, -1).argmax(axis=1) == truth) for pairs in (after, before)]
    assert f"{right[0]:.1%} right, against {right[1]:.1%} before" in said


def test_a_file_that_answers_otherwise_is_refused(float_export, monkeypatch):
    run, out = float_export
    chosen = int8_check.choose_clips(run, None)
    as_it_is = quantising.rounded_weights

    def negated(weights):
        integers, scales = as_it_is(weights)
        return -integers, 9 * scales

    monkeypatch.setattr(quantising, "rounded_weights", negated)
    with pytest.raises(UserError, match="clearly worse"):
        onnx_int8.write(run, run.prior, chosen, out)
    monkeypatch.setattr(quantising, "SMALLEST_SIDE", 1000)
    with pytest.raises(UserError, match="no products that are large enough"):
        onnx_int8.write(run, run.prior, chosen, out)


def test_a_model_that_reads_frames_is_compared_on_its_readable_clips(
    small_run, small_set, tmp_path
):
    run = RunFolder(small_run)
    (tmp_path / "broken.mp4").write_text("no video")
    rows = [{"path": tmp_path / "broken.mp4", "verb": "grow", "object": "red ball"}]
    clips = read_labels(rows).clips + tuple(read_labels(small_set).split("test")[::4])
    predictor = rcore_jax.Predictor(small_run)
    chosen = int8_check.CheckClips(list(clips), were_trained_on=True)
    compared = Comparison.on(chosen, run, run.prior, lambda _: np.eye(3)[::-1])
    expected = [predictor.scores(clip.source.path).argmax() for clip in clips[1:]]
    assert compared.original.tolist() == expected
    assert compared.rounded.tolist() == [2] * 5
    assert "not accuracies to expect" in compared.describe()


@slow
def test_the_benchmark_gets_one_answer_from_every_form(float_export, small_set, capsys):
    run, out = float_export
    onnx_int8.write(run, run.prior, int8_check.choose_clips(run, None), out)
    clip = small_set.with_name("1.mp4")
    capsys.readouterr()
    answer_time.main([str(run.path), str(clip), f"--export={out}", "--calls=1", "--json"])
    rows = json.loads(capsys.readouterr().out)
    assert len(rows) == 4
    assert len({row["answer"] for row in rows}) == 1
