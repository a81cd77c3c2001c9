"""The same two actions, as ELAN, Label Studio and VIA export them."""

import json

import pytest

from input_pipeline.errors import UserError
from input_pipeline.labels import tables
from tests.input_pipeline.labels.test_columns import read

EXPECTED = [("my a.mp4", 1.0, 2.52, "open", "drawer"), ("my a.mp4", 4.0, 62.0, "pick up", "cup")]


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "my a.mp4").touch()

    def save(name, text):
        (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text))
        return tmp_path / name

    return save


def actions(path, **settings):
    clips = read(path, label_form="pairs", **settings).clips
    assert {clip.source.time_zero for clip in clips} == {"player"}
    return [(c.source.path.name, *c.source.span, c.verb, c.object) for c in clips]


def eaf(tiers, media='MEDIA_URL="file:///C:/Users/me/my a.mp4"', origin=0):
    """A tier's values are aligned, unless its name ends in `>`: then they refer to the first's."""
    times = [1000, 2520, 4000, 62000]
    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="ts{i}" TIME_VALUE="{ms - origin}"/>'
        for i, ms in enumerate(times)
    )
    body = ""
    for number, (name, values) in enumerate(tiers.items()):
        body += f'<TIER TIER_ID="{name.strip(">")}" LINGUISTIC_TYPE_REF="default-lt">'
        for i, value in enumerate(values):
            kind, link = "ALIGNABLE", f'TIME_SLOT_REF1="ts{2 * i}" TIME_SLOT_REF2="ts{2 * i + 1}"'
            if name.endswith(">"):
                kind, link = "REF", f'ANNOTATION_REF="a{number - 1}{i}"'
            body += (
                f'<ANNOTATION><{kind}_ANNOTATION ANNOTATION_ID="a{number}{i}" {link}>'
                f"<ANNOTATION_VALUE>{value}</ANNOTATION_VALUE></{kind}_ANNOTATION></ANNOTATION>"
            )
        body += "</TIER>"
    return (
        '<?xml version="1.0" encoding="UTF-8"?><ANNOTATION_DOCUMENT FORMAT="3.0" VERSION="3.0">'
        '<HEADER TIME_UNITS="milliseconds">'
        '<MEDIA_DESCRIPTOR MEDIA_URL="file:///a.wav" MIME_TYPE="audio/x-wav"/>'
        f'<MEDIA_DESCRIPTOR {media} MIME_TYPE="video/mp4" TIME_ORIGIN="{origin}"/></HEADER>'
        f"<TIME_ORDER>{slots}</TIME_ORDER>{body}</ANNOTATION_DOCUMENT>"
    )


LABELS, VERBS, OBJECTS = ["open drawer", "pick up cup"], ["open", "pick up"], ["drawer", "cup"]


@pytest.mark.parametrize(
    "document",
    [
        eaf({"default": LABELS, "unused": []}),
        eaf({"default": LABELS}, origin=700),
        eaf({"Verb": VERBS, "Noun": OBJECTS, "notes": ["blurred"]}),
        eaf({"span": ["", ""], "verb>": VERBS, "object>": OBJECTS}),
        eaf({"a": LABELS}, 'MEDIA_URL="file:///old.mp4" RELATIVE_MEDIA_URL="./my a.mp4"'),
        eaf({"a": LABELS}, 'MEDIA_URL="file:///home/me/my%20a.mp4"'),
    ],
    ids=range(6),
)
def test_elan_documents(saved, document):
    assert actions(saved("a.eaf", document)) == EXPECTED


def test_a_folder_of_elan_documents_with_a_tier_for_each_hand(saved, tmp_path):
    saved("1.eaf", eaf({"left": LABELS, "right": []}))
    saved("2.eaf", eaf({"right": ["shut box"]}, 'MEDIA_URL="file:///b.mp4"'))
    with pytest.raises(UserError, match=r"tracks \['left', 'right'\].*label=left"):
        read(tmp_path)
    found = actions(tmp_path, columns="label=left,label=right")
    assert found == [*EXPECTED, ("b.mp4", 1.0, 2.52, "shut", "box")]


def test_elan_documents_that_lack_something(saved):
    with pytest.raises(UserError, match=r"the object is empty") as refusal:
        read(saved("a.eaf", eaf({"verb": VERBS, "object": ["drawer"]})))
    assert "a.eaf, verb at 4.000 s" in str(refusal.value)
    with pytest.raises(UserError, match=r"(?s)no times.*'open drawer'"):
        read(saved("a.eaf", eaf({"a": LABELS}).replace('TIME_VALUE="2520"', "")))
    with pytest.raises(UserError, match="not a whole ELAN document"):
        read(saved("a.eaf", eaf({"a": LABELS})[:-9]))


MEDIA = '"#file:///D:/x/my a.mp4 -- offset: 0, duration: 00:05:00.000 / 300.000 / 300000"\n\n'
ELAN_TEXTS = {
    "my a.txt": (
        "default\t\t00:00:01.000\t1.0\t00:00:02.520\t2.52\t00:00:01.520\t1.52\topen drawer\n"
        "default\t\t00:00:04.000\t4.0\t00:01:02.000\t62.0\t00:00:58.000\t58.0\tpick up cup\n"
    ),
    "media.txt": MEDIA + "a\t1000\t2520\topen drawer\na\t4000\t62000\tpick up cup\n",
    "several files.txt": (
        "a\tme\t1.0\t2.52\topen drawer\tmy a.eaf\t/x/my a.eaf\n"
        "a\tme\t4.0\t62.0\tpick up cup\tmy a.eaf\t/x/my a.eaf\n"
    ),
    "columns.csv": MEDIA
    + '"Begin Time - hh:mm:ss.ms","End Time - hh:mm:ss.ms","Duration - PAL","verb","object"\n'
    '00:00:01.000,00:00:02.520,00:00:01:13,"open  [a1]",drawer\n'
    "00:00:04.000,00:01:02.000,00:00:58:00,pick up,cup\n",
}


@pytest.mark.parametrize("name", ELAN_TEXTS)
def test_elans_tab_delimited_text(saved, name):
    assert actions(saved(name, ELAN_TEXTS[name])) == EXPECTED


def test_an_offset_that_the_text_may_not_include(saved):
    with pytest.raises(UserError, match="offset of 700 ms"):
        read(saved("a.txt", ELAN_TEXTS["media.txt"].replace("offset: 0", "offset: 700")))


UPLOAD = "/data/upload/3/8a7b6c5d-my a.mp4"
REGIONS = [
    {"ranges": [{"start": 26, "end": 63}], "timelinelabels": ["open drawer"]},
    {"ranges": [{"start": 101, "end": 1550}], "timelinelabels": ["pick up cup"]},
]


def annotation(regions=REGIONS, **fields):
    return {"result": [{"from_name": "videoLabels", "value": v} for v in regions], **fields}


def task(*annotations, video=UPLOAD, **data):
    return [{"id": 7, "data": {"video": video, **data}, "annotations": annotations}]


@pytest.mark.parametrize(
    "video",
    [UPLOAD, "/data/local-files/?d=clips/my%20a.mp4", "https://example.org/v/my%20a.mp4?key=1"],
)
def test_label_studios_json(saved, video):
    assert actions(saved("a.json", task(annotation(), video=video)), frame_rate=25) == EXPECTED


def test_label_studios_other_forms(saved, tmp_path):
    short = {"annotation_id": 1, "annotator": 1, "id": 7, "video": UPLOAD, "fps": 25}
    assert actions(saved("a.json", [short | {"videoLabels": REGIONS}])) == EXPECTED
    rows = [[*short, "videoLabels"], [*short.values(), json.dumps(REGIONS)]]
    tables.write_table(tmp_path / "a.csv", rows)
    assert actions(tmp_path / "a.csv") == EXPECTED
    seconds = [{"start": a, "end": b, "labels": [f"{v} {o}"]} for _, a, b, v, o in EXPECTED]
    assert actions(saved("a.json", task(annotation(seconds)))) == EXPECTED


def test_its_frames_may_be_the_videos_own(saved):
    clips = read(saved("a.json", task(annotation())), frame_rate="video").clips
    assert [clip.source.frames for clip in clips] == [range(25, 63), range(100, 1550)]


def test_one_annotation_of_a_task_is_used(saved, caplog):
    versions = (
        annotation(updated_at="2025-02"),
        annotation(REGIONS[:1], updated_at="2025-01"),
        annotation(REGIONS[1:], updated_at="2025-03", was_cancelled=True),
    )
    assert actions(saved("a.json", task(*versions, fps=25))) == EXPECTED
    assert "task 7" in caplog.text


def test_videos_of_one_name_stay_apart(saved):
    tasks = [*task(annotation(), video="/a/1.mp4"), *task(annotation(), video="/b/1.mp4")]
    clips = read(saved("a.json", tasks), frame_rate=25).clips
    assert len({clip.source.path for clip in clips}) == 2


VIA = "# Exported using VGG Image Annotator (http://www.robots.ox.ac.uk/~vgg/software/via)\n"
VIA_SEGMENTS = VIA + (
    "# CSV_HEADER = metadata_id,file_list,temporal_segment_start,temporal_segment_end,metadata\n"
    '"1_b","[""my a.mp4""]",4,62,"{""TEMPORAL-SEGMENTS"":""pick up cup""}"\n'
    '"1_a","[""my a.mp4""]",1,2.52,"{""TEMPORAL-SEGMENTS"":""open drawer""}"\n'
    '"1_c","[""my a.mp4""]",3,undefined,"{""TEMPORAL-SEGMENTS"":""one frame""}"\n'
)
VIA_EVERYTHING = VIA + (
    '# ATTRIBUTE = {"1":{"aname":"Verb","options":{"0":"open","1":"pick up"}},'
    '"2":{"aname":"Object","options":{}}}\n'
    "# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata\n"
    '"1_a","[""my a.mp4""]",0,"[1,2.52]","[]","{""1"":""0"",""2"":""drawer""}"\n'
    '"1_b","[""my a.mp4""]",0,"[4,62]","[]","{""1"":""1"",""2"":""cup""}"\n'
    '"1_c","[""my a.mp4""]",0,"[3]","[2,1,1,9,9]","{""2"":""hand""}"\n'
)


@pytest.mark.parametrize("text", [VIA_SEGMENTS, VIA_EVERYTHING], ids=["segments", "everything"])
def test_via(saved, text):
    assert actions(saved("a.csv", text)) == EXPECTED


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("anvil.xml", "<annotation><body/></annotation>"),
        ("coco.json", {"images": [], "annotations": [{"bbox": [1, 2, 3, 4]}]}),
    ],
)
def test_another_tools_file_is_told_what_is_read(saved, name, text):
    with pytest.raises(UserError, match=r"ELAN.*Label Studio.*VIA"):
        read(saved(name, text))


def media(name, offset=0):
    return f'"#file:///C:/x/{name} -- offset: {offset}"\n'


ROW = "a\t\t1.0\t2.0\tcut onion"


@pytest.mark.parametrize(
    "text",
    [
        f"{media('1.wav')}{media('1.mp4')}{media('side.mp4')}{ROW}\n\n{media('2.mp4')}{ROW}",
        f"{media('1.mp4')}{ROW}\tfirst.eaf\n\n{media('2.mp4')}{ROW}\tsecond.eaf",
        f"{media('1.mp4')}{ROW}\tfirst.eaf\n{ROW}\t2.eaf",
        f'\n"#1.eaf"\n"#C:\\x\\1.eaf"\n{ROW}\n\n"#2.eaf"\n{ROW}',
        f"\nfirst.eaf\n{media('1.mp4')}{ROW}\n\n2.eaf\n{ROW}",
    ],
    ids=range(5),
)
def test_each_row_of_an_export_of_several_files_is_on_its_own_video(saved, text):
    assert [row[0] for row in actions(saved("all.txt", text))] == ["1.mp4", "2.mp4"]


def test_a_later_files_offset_is_refused_too(saved):
    with pytest.raises(UserError, match=r"2\.mp4 has an offset of 5000"):
        read(saved("all.txt", f"{media('1.mp4')}{ROW}\n{media('2.mp4', 5000)}{ROW}"))


@pytest.mark.parametrize("person", ["", "\t", "01\t", "1.5\t", "me\t7\t"])
@pytest.mark.parametrize("times", ["1000\t2000", "1000\t2000\t1000", "1.0\t1000\t2.0\t2000"])
@pytest.mark.parametrize("text", ["17", "1000", "2.0"])
def test_people_and_values_may_be_numbers(saved, person, times, text):
    rows = f"verb\t{person}{times}\tcut\nobject\t{person}{times}\t{text}\n"
    assert actions(saved("my a.txt", rows)) == [("my a.mp4", 1, 2, "cut", text)]


@pytest.mark.parametrize(
    ("address", "file"),
    [("upload/1/0a1b2c3d-a.mp4", "a.mp4"), ("/data/upload/1/0a1b2c3d-für_1.mp4", "für (1).mp4")],
)
def test_an_upload_is_found_under_its_own_name(saved, address, file):
    saved(file, "")
    assert actions(saved("a.json", task(annotation(), video=address, fps=25)))[0][0] == file


def test_a_tasks_own_rate(saved):
    assert actions(saved("a.json", task(annotation(), fps=0.04))) == EXPECTED
    for bad in "fast", -25, 0, [25]:
        with pytest.raises(UserError, match=r"task 7: its fps is .*no frame rate"):
            read(saved("a.json", task(annotation(), fps=bad)))


def test_an_empty_ground_truth_wins(saved):
    emptied = task(annotation(updated_at="2"), annotation([], ground_truth=True), video="b.mp4")
    assert actions(saved("a.json", task(annotation()) + emptied), frame_rate=25) == EXPECTED


def test_a_long_task_in_label_studios_csv(tmp_path, caplog):
    regions = [{"start": i, "end": i + 1, "labels": ["open " + "x" * 60]} for i in range(1800)]
    rows = [[1, 1, 7, UPLOAD, json.dumps(some)] for some in (REGIONS, regions)]
    tables.write_table(
        tmp_path / "a.csv", [["annotation_id", "annotator", "id", "video", "a"], *rows]
    )
    assert len(actions(tmp_path / "a.csv")) == 1800
    assert "only the full JSON export marks the ground truth" in caplog.text
