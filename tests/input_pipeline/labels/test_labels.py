"""Label files as people save them."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from input_pipeline import video
from input_pipeline.clips import Clip, Source
from input_pipeline.errors import UserError
from input_pipeline.labels import contents, read_labels, tables
from input_pipeline.labels.times import parse_seconds
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.settings import ReadingSettings

CLEAN = """\
id,path,verb,object,split,start,end
007,a/1.mp4,open,café door,train,0.5,62.5
008,a/2.mp4,close,NA,val,,
009,a/3.mp4,Zip,null,test,1,2
"""
SAVED_AS = {
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons, decimal commas": lambda text: text.replace(",", ";").replace(".5", ",5"),
    "spaces": lambda text: text.replace(",", " , "),
    "headers": lambda text: text.replace("path,verb,object", " Path ,VERB,Noun"),
    "time headers": lambda text: text.replace("start,end", "Start (s),stop_timestamp"),
    "durations": lambda text: (
        text.replace("end", "duration").replace("62.5", "62").replace("1,2", "1,1")
    ),
    "title": lambda text: "Kitchen clips, March\n,,,\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n,,,,,,\n"),
    "repeated header": lambda text: text + text.splitlines()[0],
    "windows paths": lambda text: text.replace("a/", "a\\"),
    "clock times": lambda text: text.replace("62.5", "00:01:02.50"),
    "split spellings": lambda text: text.replace("val,", "Validation,").replace("train", "TRAIN"),
    "decomposed accents": lambda text: text.replace("é", "e\u0301"),
    "trailing separators": lambda text: text.replace("\n", ",,\n"),
}


def read(tmp_path, text, saved_in="utf-8", **settings):
    (tmp_path / "labels.csv").write_bytes(text.encode(saved_in))
    return read_labels(tmp_path / "labels.csv", None, ReadingSettings(**settings))


def test_a_clean_table(tmp_path):
    labels = read(tmp_path, CLEAN)
    assert labels.clips == (
        Clip("007", "open", "café door", Source(tmp_path / "a/1.mp4", 0.5, 62.5), "train"),
        Clip("008", "close", "NA", Source(tmp_path / "a/2.mp4"), "val"),
        Clip("009", "Zip", "null", Source(tmp_path / "a/3.mp4", 1, 2), "test"),
    )
    assert labels.vocabulary.verbs == ("Zip", "close", "open")
    assert labels.pair_indices("train").tolist() == [2 * 3 + 1]
    assert labels.vocabulary.untrained_names() == (["Zip", "close"], ["NA", "null"])


@pytest.mark.parametrize("form", SAVED_AS)
def test_other_ways_of_saving_it(tmp_path, form):
    assert read(tmp_path, SAVED_AS[form](CLEAN)).clips == read(tmp_path, CLEAN).clips


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("object", "thing", "no header row with the columns path, verb, object"),
        ("start", "noun", "'object' and 'noun' both mean 'object'"),
        ("close", "", "line 3: the verb is empty"),
        ("close", "Open", "'Open' .line 3. and 'open' .line 2."),
        ("val,", "holdout,", "line 3: the split is 'holdout'"),
        ("62.5", "0.25", "line 2: 1.mp4: a segment from 0.5 s to 0.25 s is empty"),
        ("62.5", "soon", "line 2: 'soon' is not a time"),
        ("62.5", '"1,250"', "could be 1.250 or 1250 seconds"),
        ("62.5", "62,5", "line 2: 8 cells under 7 headers"),
        ("val,,\n", 'val,,"\n', "line 3: a quote is opened and never closed"),
        ("start", "Start frame", "a column 'Start frame', which may hold"),
        ("NA", '"NA', "line 3: a quote is opened and never closed"),
    ],
)
def test_mistakes_are_named(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, CLEAN.replace(old, new))


@pytest.mark.parametrize("form", ["old mac", "tabs", "semicolons, decimal commas"])
@pytest.mark.parametrize("saved_in", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_unicode_text(tmp_path, form, saved_in):
    text, expected = SAVED_AS[form](CLEAN), read(tmp_path, CLEAN).clips
    assert read(tmp_path, "\ufeff" + text, saved_in).clips == expected
    assert read(tmp_path, text, saved_in, encoding=saved_in).clips == expected


@pytest.mark.parametrize("encoding", ["cp1252", "mac_roman", "cp850"])
def test_a_code_page_must_be_named(tmp_path, encoding):
    with pytest.raises(UserError, match=r"not UTF-8.*data\.encoding"):
        read(tmp_path, CLEAN, encoding)
    assert read(tmp_path, CLEAN, encoding, encoding=encoding).clips == read(tmp_path, CLEAN).clips


@pytest.mark.parametrize("saved_in", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_read_as_such_though_a_code_page_is_named(tmp_path, saved_in):
    assert read(tmp_path, CLEAN, saved_in, encoding="cp1252").clips == read(tmp_path, CLEAN).clips


@settings(deadline=None, derandomize=True)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff")))
def test_any_unicode_text_is_read_as_it_was_written(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "text.csv"
    for saved_in in "utf-8", "utf-8-sig", "utf-16":
        path.write_bytes(f"path,{text}".encode(saved_in))
        assert contents.read_text(path) == f"path,{text}"


@pytest.mark.parametrize(
    "twin",
    [
        "open.",
        "open\u200b",
        "\ufeffopen",
        "op\u00aden",
        "\u043epen",
        "'open'",
        "open\ufe0f",
        "open;",
    ],
)
def test_a_name_that_only_looks_the_same(tmp_path, twin):
    with pytest.raises(UserError, match=r"(?s)same verb(?=.*line 2)(?=.*line 3)"):
        read(tmp_path, CLEAN.replace("close", twin))


@pytest.mark.parametrize("name", ["=1+1", "+x", "-90", "@home"])
def test_a_name_is_kept_from_being_a_formula_and_reads_back(tmp_path, name):
    tables.write_results(path := tmp_path / "l.csv", [("path", "verb", "object"), (name,) * 3])
    assert path.read_text().splitlines()[1] == f"'{name},'{name},'{name}"
    [clip] = read_labels(path).clips
    assert (clip.source.path.name, clip.verb, clip.object) == (name,) * 3


def test_names_that_are_close_but_may_differ(tmp_path, caplog):
    names = CLEAN.replace("open", "pick up").replace("close", "pick-up")
    labels = read(tmp_path, names.replace("NA", "-90").replace("null", "90"))
    assert labels.vocabulary.shape == (3, 3)
    assert "'pick up' (line 2) and 'pick-up' (line 3)" in caplog.text


def test_two_spellings_of_a_recording_are_one(tmp_path, caplog):
    labels = read(tmp_path, "path,verb,object,recording\na,x,y,Monday\nb,x,y,monday\nc,x,y,May")
    assert [clip.recording for clip in labels.clips] == ["Monday", "Monday", "May"]
    assert "'Monday' (line 2) and 'monday' (line 3)" in caplog.text


def test_files_are_found_in_another_case_or_unicode_form(tmp_path):
    on_disk = ["Ku\u0308che/Tu\u0308r.mp4", "b.MP4", "c.mp4", "C.mp4"]
    (tmp_path / "Ku\u0308che").mkdir()
    for name in on_disk:
        (tmp_path / name).touch()
    typed = ["küche/Tür.mp4", "b.mp4", "c.mp4", "C.mp4"]
    clips = read(tmp_path, "path,verb,object\n" + "".join(f"{name},x,y\n" for name in typed)).clips
    assert [clip.source.path for clip in clips] == [tmp_path / name for name in on_disk]
    assert [clip.id for clip in clips] == typed
    with pytest.raises(UserError, match=r"no such video file\. Did you mean 'b\.MP4'"):
        video.read_frames(Source(tmp_path / "b.mov"), 4, 32)


def test_descriptions(tmp_path):
    text = (
        "path,verb,object,Verb description,object_description\n"
        "a,open,door,,a wooden door\nb,open,box,swing it  outwards,\nc,shut,door,,a wooden door\n"
    )
    labels = read(tmp_path, text)
    assert labels.descriptions() == {"door": "a wooden door"}
    assert labels.digest() == read(tmp_path, text.replace("description", "note")).digest()
    with pytest.raises(UserError, match=r"'door' in two ways.*line 2.*line 4"):
        read(tmp_path, text.replace("wooden", "glass", 1)).descriptions()


@given(st.integers(0, 99), st.integers(0, 59), st.integers(0, 5999))
def test_clock_times(hours, minutes, centiseconds):
    text = f"{hours:02d}:{minutes:02d}:{centiseconds / 100:05.2f}"
    assert parse_seconds(text) == pytest.approx(hours * 3600 + minutes * 60 + centiseconds / 100)


@pytest.mark.parametrize("text", ["1,062.5", "1.062,5", "1\u00a0062,5", "1.0625E+03", "17:42,5"])
def test_other_spellings_of_a_time(text):
    assert parse_seconds(text) == 1062.5


def test_a_folder_of_pairs(tmp_path):
    (tmp_path / "12.webm").touch()
    (tmp_path / "P01_3.MP4").touch()
    pair = {"verb": "Opening [something]", "object": "door"}
    (tmp_path / "train_pairs.json").write_text(json.dumps([pair | {"id": 12}]))
    (tmp_path / "test_pairs.json").write_text(json.dumps([pair | {"id": "0", "vid": "P01_3"}]))
    labels = read_labels(tmp_path)
    assert [(clip.id, clip.source.path.name, clip.split) for clip in labels.clips] == [
        ("12", "12.webm", "train"),
        ("P01_3", "P01_3.MP4", "test"),
    ]
    with pytest.raises(UserError, match=r"no val clips\. It needs val_pairs\.json"):
        labels.require_splits("train", "val")
    (tmp_path / "val_pairs.json").write_text(json.dumps([pair | {"id": 1}, {"id": 2}]))
    with pytest.raises(UserError, match=r"val_pairs\.json, entry 2"):
        read_labels(tmp_path)


def test_the_two_kinds_of_frequent_pair():
    counts = np.array([[90, 1, 1, 0], [80, 80, 80, 0], [1, 1, 0, 0], [0, 0, 0, 3]])
    vocabulary = Vocabulary(tuple("abcd"), tuple("wxyz"), counts)
    # Mean plus deviation is 80.3 for the counts, and 0.80 and 0.90 for the two conditionals.
    assert np.argwhere(vocabulary.frequent_by_count).tolist() == [[0, 0]]
    assert np.argwhere(vocabulary.frequent_by_conditionals).tolist() == [[3, 3]]
    restored = Vocabulary.from_json(json.loads(json.dumps(vocabulary.to_json())))
    np.testing.assert_array_equal(restored.train_counts, counts)


def test_ek100_com_has_the_papers_thresholds(assets):
    vocabulary = read_labels(assets / "splits/ek100_com").vocabulary
    assert vocabulary.shape == (81, 216)
    assert vocabulary.threshold(vocabulary.object_given_verb) == pytest.approx(0.23, abs=0.005)
    assert vocabulary.threshold(vocabulary.verb_given_object) == pytest.approx(0.40, abs=0.005)


def test_paths_from_a_windows_machine_are_found_by_their_tails(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/1.mp4").touch()
    clip, *_ = read(tmp_path, CLEAN.replace("a/", "C:\\Users\\me\\a\\")).clips
    assert clip.source.path == tmp_path / "a/1.mp4"
