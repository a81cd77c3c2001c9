"""The layouts in which the field publishes and exports its labels, as they stand."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_pipeline.labels import frame_runs, read_labels
from rcore_jax import cli
from tests.input_pipeline.labels.converting import (
    advice,
    clips,
    refusal,
    segments,
    table,
    videos,
    write,
)

GROOM_AND_REAR = [("a.mp4", 1, 3, "groom"), ("a.mp4", 4, 6, "rear")]
# The same, for each of the video's 80 frames.
FRAMES = [""] * 10 + ["groom"] * 20 + [""] * 10 + ["rear"] * 20 + [""] * 20


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


def test_a_folder_for_each_class(tmp_path):
    clutter = {"wave/._a.mp4": "", ".cache/x/a.mp4": "", "__MACOSX/wave/a.mp4": "", "sit/a.txt": ""}
    write(tmp_path, videos("wave/a.mp4", "wave/day 2/b.MOV", "train/a.mp4", "loose.mp4") | clutter)
    assert clips(tmp_path, tmp_path) == [
        ("train/a.mp4", "train", ""),
        ("wave/a.mp4", "wave", ""),
        ("wave/day 2/b.MOV", "wave", ""),
    ]


@pytest.mark.parametrize(
    "pattern", ["{split}/{label}", "data/{split}/{label}", "{label}/{split}", "{split}_set/{label}"]
)
def test_folders_for_the_splits(tmp_path, pattern):
    expected = []
    for folder, split in ("Train", "train"), ("validation", "val"), ("test", "test"):
        for label in "jump", "wave":
            expected.append((pattern.format(split=folder, label=label) + "/a.mp4", label, split))
    write(tmp_path, videos(*(path for path, *_ in expected)))
    assert sorted(clips(tmp_path, tmp_path)) == sorted(expected)


def test_what_is_in_no_class_is_named(tmp_path, capsys):
    write(tmp_path, videos("train/a/1.mp4", "train/b/2.mp4", "test/3.mp4") | {"train/c/.keep": ""})
    assert [label for _, label, _ in clips(tmp_path, tmp_path)] == ["a", "b"]
    warnings = capsys.readouterr().err
    assert "test/3.mp4" in warnings
    assert "train/c" in warnings
    write(tmp_path, videos("extra/a/4.mp4"))
    assert "extra/a/4.mp4" in refusal(tmp_path, tmp_path)
    shutil.move(tmp_path / "extra/a/4.mp4", tmp_path / "train/a")
    assert ("train/a/4.mp4", "a", "train") in clips(tmp_path, tmp_path)


@pytest.mark.parametrize("names", [["videos/a.mp4", "videos/b.mp4"], ["train/a.mp4", "test/b.mp4"]])
def test_folders_that_are_no_classes(tmp_path, names):
    write(tmp_path, videos(*names))
    assert "give that file instead" in refusal(tmp_path, tmp_path)


def test_two_levels_of_folders_that_may_be_the_classes(tmp_path):
    write(tmp_path, videos("open/box/a.mp4", "open/jar/a.mp4", "shut/box/a.mp4"))
    outer, inner, both = advice(refusal(tmp_path, tmp_path))
    assert [row["label"] for row in table(tmp_path, tmp_path, outer)] == ["open", "open", "shut"]
    assert [row["label"] for row in table(tmp_path, tmp_path, inner)] == ["box", "jar", "box"]
    pairs = [(row["verb"], row["object"]) for row in table(tmp_path, tmp_path, both)]
    assert pairs == [("open", "box"), ("open", "jar"), ("shut", "box")]


def test_a_stray_clip_does_not_settle_which_level_is_the_class(tmp_path):
    write(tmp_path, videos("anna/wave/a.mp4", "ben/wave/a.mp4", "ben/jump/a.mp4", "ben/a.mp4"))
    assert "two levels" in refusal(tmp_path, tmp_path)


def test_folders_of_frames_in_classes(tmp_path):
    write(tmp_path, {f"{name}/1/{frame}.jpg": "" for name in "ab" for frame in range(3)})
    assert clips(tmp_path, tmp_path) == [("a/1", "a", ""), ("b/1", "b", "")]


def test_class_folders_can_be_split_and_audited(tmp_path, capsys):
    write(
        tmp_path,
        {f"{name}/{number}.mp4": f"{name}{number}" for name in "ab" for number in range(9)},
    )
    cli.main(["split", f"--labels={tmp_path}", f"--out={tmp_path / 'split.csv'}"])
    labels = read_labels(tmp_path / "split.csv")
    labels.require_splits("train", "val", "test")
    assert [clip.verb for clip in labels.clips] == ["a"] * 9 + ["b"] * 9
    capsys.readouterr()
    cli.main(["audit", f"--labels={tmp_path}"])
    assert "18" in capsys.readouterr().out


def test_hugging_faces_folders(tmp_path, capsys):
    files = {
        "train/metadata.csv": "file_name,label\nx/a.mp4,wave\n",
        "test/metadata.jsonl": '{"file_name": "a.mp4", "label": ["jump"], "size": [1, 2]}\n\n',
    }
    write(tmp_path, files | videos("train/x/a.mp4", "test/a.mp4", "val/forgotten.mp4"))
    expected = [("test/a.mp4", "jump", "test"), ("train/x/a.mp4", "wave", "train")]
    assert clips(tmp_path, tmp_path) == expected
    assert "left out:\n  val/forgotten.mp4\n" in capsys.readouterr().err
    first, second = (tmp_path / name for name in reversed(files))
    assert clips(tmp_path, first, f"--labels={second}") == expected


def test_metadata_with_a_column_of_another_name(tmp_path):
    write(tmp_path, {"metadata.jsonl": '{"file_name": "a.mp4", "text": "wave"}', "a.mp4": None})
    assert "'text'" in refusal(tmp_path, tmp_path)
    assert clips(tmp_path, tmp_path, "--columns=label=text") == [("a.mp4", "wave", "")]
    write(tmp_path, {"metadata.jsonl": '{"file_name": "a.mp4", "label": ["a", "b"]}'})
    assert "one label" in refusal(tmp_path, tmp_path)


@pytest.mark.parametrize(
    ("numbers", "class_file"),
    [
        ("01", {"label_map.txt": "sip\ntalk\n"}),
        ("12", {"classInd.txt": "1 sip\r\n2 talk\r\n"}),
        ("01", {"classInd.txt": "1 sip\n2 talk\n"}),
        ("01", {"classes.csv": "id,name\n0,sip\n1,talk\n"}),
        ("73", {"classes.txt": "talk 3\nsip 7\n"}),
    ],
)
def test_a_list_with_its_class_file(tmp_path, numbers, class_file):
    listed = {"val_list.txt": f"my clip 1.mp4 {numbers[0]}\n\nb.mp4\t{numbers[1]}\n"}
    labels = write(tmp_path, listed | class_file | videos("videos/my clip 1.mp4", "videos/b.mp4"))
    expected = [("videos/my clip 1.mp4", "sip", "val"), ("videos/b.mp4", "talk", "val")]
    assert clips(tmp_path, labels) == clips(tmp_path, tmp_path) == expected


def test_ucf101_as_it_is_unpacked(tmp_path):
    row, type_ = "Row/v_Row_g08_c01.avi", "Type/v_Type_g01_c02.avi"
    lists = {
        "ucfTrainTestlist/trainlist01.txt": f"{row} 1\r\n",
        "ucfTrainTestlist/testlist01.txt": f"{type_}\r\n",
        "ucfTrainTestlist/trainlist02.txt": f"{type_} 2\r\n",
        "ucfTrainTestlist/testlist02.txt": f"{row}\r\n",
        "ucfTrainTestlist/classInd.txt": "1 Row\r\n2 Type\r\n",
    }
    train = write(tmp_path, lists | videos(f"UCF-101/{row}", f"UCF-101/{type_}"))
    expected = [(f"UCF-101/{type_}", "Type", "test"), (f"UCF-101/{row}", "Row", "train")]
    assert clips(tmp_path, tmp_path) == clips(tmp_path, train.parent) == expected
    assert table(tmp_path, train)[0]["recording"] == "v_Row_g08"


def test_lists_that_are_unclear(tmp_path):
    write(tmp_path, {"classes.txt": "sip\ntalk\n"} | videos("a.mp4", "one/b.mp4", "two/b.mp4"))
    assert "line 1" in refusal(tmp_path, write(tmp_path, {"l.txt": "a.mp4 0 1\n"}))
    labels = write(tmp_path, {"l.txt": "a.mp4 1\nb.mp4 2\n"})
    assert "`1 wave`" in refusal(tmp_path, labels)
    write(tmp_path, {"classes.txt": "1 sip\n2 talk\n"})
    assert "two/b.mp4" in refusal(tmp_path, labels)
    found = clips(tmp_path, labels, f"--videos={tmp_path / 'two'}")
    assert found[1] == ("two/b.mp4", "talk", "")
    assert "HMDB51" in refusal(tmp_path, write(tmp_path, {"sip_test_split1.txt": "a.mp4 1\n"}))


def test_a_list_of_folders_of_frames(tmp_path):
    files = {"l.txt": "x/one 3 1\n", "label_map.txt": "sip\ntalk"}
    labels = write(tmp_path, files | {f"rawframes/x/one/{n}.jpg": "" for n in range(3)})
    assert clips(tmp_path, labels) == [("rawframes/x/one", "talk", "")]


def test_kinetics_cut_or_not(tmp_path):
    rows = ["juggle,-a,20,22,validate", "clap,b,20,28,validate", "clap,B,2,4,validate"]
    labels = write(
        tmp_path, {"k.csv": lines(["label,youtube_id,time_start,time_end,split", *rows])}
    )
    write(tmp_path, videos("-a_000020_000022.mp4", "val/clap/b.mkv", "uncut/B.mp4"))
    found = [(r["path"], r["start"], r["end"], r["split"]) for r in table(tmp_path, labels)]
    assert found == [
        ("./-a_000020_000022.mp4", "", "", "val"),
        ("val/clap/b.mkv", "", "", "val"),
        ("uncut/B.mp4", "2", "4", "val"),
    ]


def test_charades(tmp_path):
    text = (
        'id,script,actions,length\nA,"Sits, eats",c1 0.00 3.60;c2 4.00 19.5;c3 9 12,8.00\nB,,,8\n'
    )
    labels = write(tmp_path, {"Charades_v1_test.csv": text} | videos("v1/A.mp4", "v1/B.mp4"))
    assert segments(tmp_path, labels) == [("v1/A.mp4", 0, 3.6, "c1"), ("v1/A.mp4", 4, 8, "c2")]
    assert table(tmp_path, labels)[0]["split"] == "test"


@pytest.mark.parametrize("is_wrapped", [True, False])
def test_activitynet(tmp_path, is_wrapped):
    annotations = [{"segment": ["1", 3.5], "label": "Sand"}, {"segment": [5, 5], "label": "Paint"}]
    database = {
        "a": {"subset": "validation", "annotations": annotations},
        "b": {"subset": "testing", "annotations": []},
    }
    text = json.dumps({"version": "1.3", "database": database} if is_wrapped else database)
    labels = write(tmp_path, {"annotations/a.json": text, "videos/v_a.mkv": None})
    assert segments(tmp_path, labels) == [("videos/v_a.mkv", 1, 3.5, "Sand")]
    assert table(tmp_path, labels)[0]["split"] == "val"


def test_ms_tcn(tmp_path):
    truth = lines(label or "background" for label in FRAMES)
    numbered = lines(["", "groom", "rear"].index(label) for label in FRAMES)
    files = {"groundTruth/a.txt": truth, "groundTruth/b.txt": numbered, "groundTruth/._a.txt": "x"}
    files["mapping.txt"] = "0 background\n1 groom\n2 rear\n"
    for fold, (train, test) in ("1", "ab"), ("2", "ba"):
        files[f"splits/train.split{fold}.bundle"] = f"{train}.txt\n"
        files[f"splits/test.split{fold}.bundle"] = f"{test}.txt\n"
    write(tmp_path, files | videos("videos/a.mp4", "videos/b.avi"))
    expected = [(f"videos/{v}", *row[1:]) for v in ("a.mp4", "b.avi") for row in GROOM_AND_REAR]
    assert segments(tmp_path, tmp_path / "groundTruth") == segments(tmp_path, tmp_path) == expected
    assert table(tmp_path, tmp_path)[0]["split"] == "train"
    assert table(tmp_path, tmp_path / "splits/train.split2.bundle")[0]["split"] == "test"


def test_frames_that_were_labelled_at_another_rate(tmp_path):
    truth = lines(label or "SIL" for label in FRAMES[::2])
    labels = write(tmp_path, {"groundTruth/a.txt": truth, "a.mp4": None})
    other_rate, own_rate = advice(refusal(tmp_path, labels))
    assert segments(tmp_path, labels, other_rate) == GROOM_AND_REAR
    assert segments(tmp_path, labels, own_rate)[0] == ("a.mp4", 0.5, 1.5, "groom")


def one_hot(label):
    return f"{label == '':d},{label == 'groom':d},{label == 'rear':d}"


def cvat(body, meta="<task><source>a.mp4</source></task>"):
    return f'<?xml version="1.0"?><annotations><meta>{meta}</meta>{body}</annotations>'


def tags(step=1, offset=0, task=""):
    images = []
    for frame in range(0, 80, step):
        tag = f'<tag label="{FRAMES[frame]}"/>' if FRAMES[frame] else '<box label="mouse"/>'
        images.append(f'<image id="{frame + offset}" task_id="{task}">{tag}</image>')
    return "".join(images)


def track():
    shapes = []
    for frame, label in enumerate(FRAMES):
        action = f'<attribute name="action">{label}</attribute>'
        shapes.append(f'<box frame="{frame}" outside="{not label:d}">{action}</box>')
    return f'<track label="mouse">{"".join(shapes)}</track>'


PROJECT = (
    "<project><tasks><task><id>1</id><size>30</size><source>other.mp4</source></task>"
    "<task><id>2</id><size>80</size><source>a.mp4</source></task></tasks></project>"
)
NUMBERED = list(enumerate(FRAMES))
FORMS = {
    "named.csv": lines(["video,frame,label", *(f"a.mp4,{n},{x}" for n, x in NUMBERED if x)]),
    "from 1.csv": lines(["video;Frame ID;action", *(f"a;{n + 1};{x}" for n, x in NUMBERED)]),
    "every 5th.csv": lines(
        ["path,frame,label", *(f"a.mp4,{n},{x}" for n, x in NUMBERED[::-1][4::5])]
    ),
    "timed.csv": lines(["path,frame,time,label", *(f"a,{n},{n / 10},{x}" for n, x in NUMBERED)]),
    "a.csv": lines(["frame,behavior", *(f"{n},{x or 'none'}" for n, x in NUMBERED)]),
    "a_labels.csv": lines([",background,groom,rear", *(f"{n},{one_hot(x)}" for n, x in NUMBERED)]),
    "a.tsv": lines(["background,groom,rear", *map(one_hot, FRAMES)]).replace(",", "\t"),
    "one-hot.csv": lines(
        ["video,frame,bg,groom,rear", *(f"a,{n},{one_hot(x)}" for n, x in NUMBERED)]
    ),
    "feral.json": json.dumps(
        {
            "class_names": {"0": "other", "1": "groom", "2": "rear"},
            "labels": {"a.mp4": [["", "groom", "rear"].index(label) for label in FRAMES]},
        }
    ),
    "tags.xml": cvat(tags()),
    "job.xml": cvat(tags(5), "<job><frame_filter>step=5</frame_filter></job>"),
    "project.xml": cvat(tags(offset=30, task="2"), PROJECT),
    "track.xml": cvat(track()),
    "a.srt": "1\r\n00:00:01,000 --> 00:00:03,000\r\n<i>groom</i>\r\n\r\n"
    "2\r\n00:00:04,000 --> 00:00:06,000 X1:1\r\n{\\an8}rear",
    "A.en.VTT": "\ufeffWEBVTT\nKind: captions\n\nSTYLE\n::cue {}\n\n"
    "00:01.000 --> 00:03.000\ngroom\n\n"
    "NOTE unsure\n\n00:03.000 --> 00:04.000\n\nlast\n00:04.000 --> 00:06.000 line:0\n<v Al>rear\n",
    "a.txt": "1,000000\t3,000000\tgroom\n\\\t100.0\t900.0\n3.5\t3.5\tclick\n"
    "4.000000\t6.000000\trear\n",
    "Label Track.txt": "1\t3\tgroom\n4\t6\trear\n7\t8\t\n",
}


@pytest.mark.parametrize("name", FORMS)
def test_the_same_two_actions_in_every_form(tmp_path, name):
    labels = write(tmp_path, {name: FORMS[name], "a.mp4": None})
    assert segments(tmp_path, labels) == GROOM_AND_REAR


def test_the_video_beside_a_file_comes_before_a_copy_elsewhere(tmp_path):
    labels = write(tmp_path, {"a.srt": FORMS["a.srt"]} | videos("a.mp4", "backup/a.mp4"))
    assert segments(tmp_path, labels) == GROOM_AND_REAR


@pytest.mark.parametrize("name", ["a.srt", "a.txt", "a_labels.csv"])
def test_a_folder_of_files_beside_their_videos(tmp_path, name):
    write(tmp_path, {name: FORMS[name], f"b{name[1:]}": FORMS[name]} | videos("a.mp4", "b.mp4"))
    assert [row[0] for row in segments(tmp_path, tmp_path)] == ["a.mp4"] * 2 + ["b.mp4"] * 2
    (tmp_path / "b.mp4").rename(tmp_path / "c.mp4")
    assert "Name the two alike" in refusal(tmp_path, tmp_path)


def test_a_slip_in_a_one_hot_column_does_not_drop_its_class(tmp_path):
    text = FORMS["one-hot.csv"].replace("a,45,0,0,1", "a,45,0,0,11")
    labels = write(tmp_path, {"l.csv": text, "a.mp4": None})
    message = refusal(tmp_path, labels)
    assert "line 47: 'rear' is '11'" in message
    assert segments(tmp_path, labels, *advice(message)) == GROOM_AND_REAR[:1]


def test_a_broken_cue_is_not_passed_over(tmp_path):
    for old, new in ("04,000 -->", "04,000 ->"), ("\r\n\r\n", "\r\n"):
        labels = write(tmp_path, {"a.srt": FORMS["a.srt"].replace(old, new), "a.mp4": None})
        assert "is not one cue" in refusal(tmp_path, labels)


def test_marks_that_have_no_length(tmp_path):
    expected = [("a.mp4", 1, 4, "groom"), ("a.mp4", 4, 8, "rear")]
    points = write(tmp_path, {"a.txt": "1\t1\tgroom\n4\t4\trear\n", "a.mp4": None})
    frames = write(tmp_path, {"f.csv": "path,frame,label\na.mp4,10,groom\na.mp4,40,rear\n"})
    for labels in points, frames:
        assert segments(tmp_path, labels, advice(refusal(tmp_path, labels))[0]) == expected


def test_a_column_of_frames_under_another_name(tmp_path):
    labels = write(tmp_path, {"l.csv": FORMS["named.csv"].replace("frame", "Bild"), "a.mp4": None})
    for columns in "frame=Bild", "first_frame=Bild,last_frame=Bild":
        assert segments(tmp_path, labels, f"--columns={columns}") == GROOM_AND_REAR


@given(st.lists(st.sets(st.sampled_from("xyz")), max_size=30))
def test_runs_give_back_each_frames_labels_and_never_touch(frames):
    runs = frame_runs.labelled_runs(frames)
    assert [{label for run, label in runs if n in run} for n in range(len(frames))] == frames
    assert not {(run.start, label) for run, label in runs} & {(run.stop, x) for run, x in runs}
