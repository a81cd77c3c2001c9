"""The other forms in which people really have each layout, and which could be misread."""

import json
import zipfile

import openpyxl
import pytest

from tests.input_pipeline.labels.converting import (
    advice,
    clips,
    refusal,
    segments,
    table,
    videos,
    write,
)
from tests.input_pipeline.labels.test_layouts import (
    FORMS,
    FRAMES,
    GROOM_AND_REAR,
    NUMBERED,
    lines,
    one_hot,
)

TWO_VIDEOS = videos("a.mp4", "b.mp4")
TRAIN_AND_TEST = [("a.mp4", "sip", "train"), ("b.mp4", "talk", "test")]
TRUTH = [label or "background" for label in FRAMES]
SAME_ACTIONS = {
    "seconds.csv": lines(["video,time,label", *(f"a,{n / 10},{x}" for n, x in NUMBERED)]),
    "gaps.csv": lines(["video,time,label", *(f"a,{n / 10},{x}" for n, x in NUMBERED if x)]),
    "ms.csv": lines(["video_id,time (ms),label", *(f"a,{n * 100},{x}" for n, x in NUMBERED)]),
    "a.csv": lines(["time,bg,groom,rear", *(f"{n / 10},{one_hot(x)}" for n, x in NUMBERED[::10])]),
    "a_labels.csv": lines([",label", *(f"{n},{x}" for n, x in NUMBERED)]),
    "a-phase.txt": lines(["Frame\tlabel", *(f"{n + 1}\t{x}" for n, x in NUMBERED[:78])]),
    "a.tsv": "start\tend\tlabel\n1\t3\tgroom\n4\t6\trear\n",
    "groundTruth/a.txt": "### Frame level recognition: ###\n" + " ".join(TRUTH),
    "a_en.srt": "1\n0:0:1,000 --> 0:0:3,000\ngroom\n\n2\n0:0:4,0 --> 0:0:6,0\n<font a>rear</font>",
    "a.English.vtt": "WEBVTT\n\n00:01.000 --> 00:03.000\n \ngroom<00:02.000>\n\n"
    "00:04.000 --> 00:06.000\n<c.red>rear</c>\n",
    "fps.csv": "path,label,first_frame,last_frame,Video FPS\n"
    "a,groom,25,74,25 fps\na.mp4,rear,100,149,\n",
    "timecode.csv": "path,label,start,end,fps\n"
    "a,groom,00:00:01:00,00:00:03:00,25\na,rear,00:00:04:00,00:00:06:00,25\n",
}


@pytest.mark.parametrize("name", SAME_ACTIONS)
def test_the_same_two_actions(tmp_path, name):
    labels = write(tmp_path, {name: SAME_ACTIONS[name], "a.mp4": None})
    assert segments(tmp_path, labels) == GROOM_AND_REAR


def test_a_one_hot_workbook_with_crosses(tmp_path):
    write(tmp_path, TWO_VIDEOS)
    book = openpyxl.Workbook()
    book.active.append(["frame", "groom", "rear"])
    for number, label in NUMBERED:
        book.active.append([number, int(label == "groom"), "x" if label == "rear" else None])
    book.save(tmp_path / "a.xlsx")
    assert segments(tmp_path, tmp_path / "a.xlsx") == GROOM_AND_REAR


def test_a_column_that_is_not_one_hot_is_named(tmp_path, capsys):
    rows = [f"{n},{x == 'groom':d},{2 * (x == 'rear')}" for n, x in NUMBERED]
    labels = write(tmp_path, {"a.csv": lines(["frame,groom,rear", *rows]), "a.mp4": None})
    assert segments(tmp_path, labels) == GROOM_AND_REAR[:1]
    assert "left out:\n  rear" in capsys.readouterr().err


def test_cvats_archive_and_its_folder(tmp_path):
    write(tmp_path, {"annotations.xml": FORMS["tags.xml"], "a.mp4": None})
    with zipfile.ZipFile(tmp_path / "task.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "annotations.xml", "annotations.xml")
    assert segments(tmp_path, tmp_path / "task.zip") == GROOM_AND_REAR
    assert segments(tmp_path, tmp_path) == GROOM_AND_REAR


def test_a_deepethogram_project_is_not_a_folder_for_each_class(tmp_path):
    for name in "ab":
        folder = tmp_path / "DATA" / name
        write(folder, {f"{name}_labels.csv": FORMS["a_labels.csv"], f"{name}.mp4": None})
    found = segments(tmp_path, tmp_path)
    assert found == [(f"DATA/{v}/{v}.mp4", *row[1:]) for v in "ab" for row in GROOM_AND_REAR]


@pytest.mark.parametrize(
    ("column", "first", "second"), [("subject", 1, 2), ("split", "val", "test")]
)
def test_runs_of_two_subjects_or_splits_stay_apart(tmp_path, column, first, second):
    rows = [f"a,{n},groom,{first if n < 30 else second}" for n in range(80)]
    labels = write(tmp_path, {"l.csv": lines([f"path,frame,label,{column}", *rows]), "a.mp4": None})
    assert segments(tmp_path, labels) == [("a.mp4", 0, 3, "groom"), ("a.mp4", 3, 8, "groom")]


def test_frames_whose_times_show_another_rate(tmp_path):
    rows = [f"{n},{n / 5},{label}" for n, label in enumerate(FRAMES[::2])]
    labels = write(tmp_path, {"a.csv": lines(["frame,time,label", *rows]), "a.mp4": None})
    assert segments(tmp_path, labels, advice(refusal(tmp_path, labels))[0]) == GROOM_AND_REAR


def test_timecode_at_the_rate_of_a_column(tmp_path):
    text = "path,label,start,end,fps\na,x,00:00:01:05,00:00:02:05,50/2\n"
    labels = write(tmp_path, {"l.csv": text, "a.mp4": None})
    assert segments(tmp_path, labels) == [("a.mp4", 1.2, 2.2, "x")]


def test_the_next_start_is_of_the_same_video_and_subject(tmp_path):
    text = "path,label,start,subject\na.mp4,x,1,m1\na.mp4,y,2,m2\n./a,z,5,m1\n"
    labels = write(tmp_path, {"l.csv": text, "a.mp4": None})
    assert [row[1:3] for row in segments(tmp_path, labels)] == [(1, 5), (2, 8), (5, 8)]


@pytest.mark.parametrize("name", ["l.csv", "train/metadata.csv"])
def test_minutes_that_only_a_title_or_a_setting_states(tmp_path, name):
    text = "Times in minutes\nfile_name,label,start,end\na.mp4,x,0.05,0.1\n"
    labels = write(tmp_path, {name: text} | videos("a.mp4", "train/a.mp4"))
    assert segments(tmp_path, labels, "--time_unit=minutes")[0][1:3] == (3, 6)
    if name == "l.csv":
        assert advice(refusal(tmp_path, labels))[0] == "--time_unit=minutes"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label,start (%),end (%)\na.mp4,x,1,5\n", "percentages"),
        ("path,label,first_frame,last_frame,fps\na.mp4,x,1,5,PAL\n", "no frame rate"),
        ("id,start,end,label\na,1,3,x\nb,1,3,y\n", "no header row"),
        ("a 0 1\n", "one class"),
        (
            "Time,Media file path,Total length,FPS,Behavior,Status\n"
            "5,a.mp4,12,10,x,START\n6,a.mp4,12,10,x,STOP\n",
            "several videos",
        ),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, text, cause):
    assert cause in refusal(tmp_path, write(tmp_path, {"labels.csv": text, "a.mp4": None}))


def lists(folder=""):
    return {f"{folder}train.txt": "a.mp4 0\n", f"{folder}test.txt": "b.mp4 1\n"}


@pytest.mark.parametrize(
    "files",
    [
        lists() | {"classInd.txt": "1 sip\n2 talk\n"},
        lists() | {"classes.csv": 'idx,action\n0,"sip"\n1,talk\n'},
        lists() | {"classes.csv": "group;name;id\narm;talk;1\narm;sip;0\n"},
        lists() | {"label_map.json": '{"talk": 1, "sip": 0}'},
        lists() | {"id2label.json": '{"0": "sip", "1": "talk"}'},
        lists("lists/") | {"classes.txt": "sip\ntalk\n"},
        {"trainval.csv": "a.mp4,sip\n", "myTestList.txt": "b.mp4 talk\n"},
        {"train.csv": "path,label\na.mp4,sip\n", "test.csv": "path,label\nb.mp4,talk\n"},
    ],
)
def test_a_file_for_each_split(tmp_path, files):
    train = write(tmp_path, files | TWO_VIDEOS)
    test = tmp_path / list(files)[1]
    assert clips(tmp_path, train, f"--labels={test}") == TRAIN_AND_TEST


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [("is_test", "0", "1"), ("Is Train", "TRUE", "FALSE"), ("split,subset", ",train", ",test")],
)
def test_other_columns_that_give_the_split(tmp_path, header, first, second):
    text = f"path,label,{header}\na.mp4,sip,{first}\nb.mp4,talk,{second}\n"
    assert clips(tmp_path, write(tmp_path, {"l.csv": text} | TWO_VIDEOS)) == TRAIN_AND_TEST


@pytest.mark.parametrize("name", ["{}_split{}.bundle", "{}.split{}.txt", "split{1}.{0}"])
def test_ms_tcns_splits_under_other_names(tmp_path, name):
    files = {
        f"groundTruth/{video}.txt": label * 80 for video, label in (("a", "0\n"), ("b", "1\n"))
    }
    files["mapping/mapping.txt"] = "0 sip\n1 talk\n"
    for fold, (train, test) in (1, "ab"), (2, "ba"):
        files["splits/" + name.format("train", fold)] = f"{train}.mp4\n"
        files["splits/" + name.format("test", fold)] = f"{test}\n"
    write(tmp_path, files | TWO_VIDEOS)
    rows = table(tmp_path, tmp_path)
    assert [(row["path"], row["label"], row["split"]) for row in rows] == TRAIN_AND_TEST


def test_activitynet_with_a_key_called_split(tmp_path):
    video = {"split": "test", "annotations": [{"segment": [1, 3], "label": "x"}]}
    labels = write(tmp_path, {"l.json": json.dumps({"v_a": video})} | TWO_VIDEOS)
    assert [(row["path"], row["split"]) for row in table(tmp_path, labels)] == [("a.mp4", "test")]


def test_a_kinetics_clip_that_was_cut_too_long(tmp_path):
    text = "label,youtube_id,time_start,time_end\nx,a,59,65\n"
    assert clips(tmp_path, write(tmp_path, {"k.csv": text} | TWO_VIDEOS)) == [("a.mp4", "x", "")]


def test_hugging_faces_tables_at_any_depth(tmp_path):
    files = {
        "test/metadata.csv": "video_file_name,label\nb.mp4,talk\n",
        "train/x/metadata.csv": "file_name,label,subset\na.mp4,sip,val\n",
    }
    write(tmp_path, files | videos("train/x/a.mp4", "test/b.mp4"))
    expected = [("test/b.mp4", "talk", "test"), ("train/x/a.mp4", "sip", "val")]
    assert clips(tmp_path, tmp_path) == expected
    labels = write(tmp_path, {"metadata.csv": "file_name,label\ntest/b.mp4,talk\n"})
    assert clips(tmp_path, labels) == expected[:1]


def test_numbered_classes_in_folders_with_a_prefix(tmp_path):
    expected = [
        ("my_test/2 - sip/a.mp4", "2 - sip", "test"),
        ("my_train/1 - talk/a.mp4", "1 - talk", "train"),
    ]
    write(tmp_path, videos(*(path for path, *_ in expected)))
    assert clips(tmp_path, tmp_path) == expected


def test_a_label_in_angle_brackets_is_no_markup(tmp_path):
    labels = write(tmp_path, {"a.srt": "1\n00:00:01,000 --> 00:00:03,000\n<wave>\n"} | TWO_VIDEOS)
    assert segments(tmp_path, labels) == [("a.mp4", 1, 3, "<wave>")]
