import csv
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.synthetic import write_ramp_video
from vclight import VclightError, fit, load_smann, read_demonstrations, rl
from vclight.demos.directory import iterate_demonstrations
from vclight.demos.labels import read_labels
from vclight.frames.resampling import ResamplingConfig

CLEAN_CSV = (
    "path,value,trust,demonstrator,start,end\nBad/fall é.mp4,-2,0.5,Zoë,,\nlong.mkv,-1,,,0,0.4\nlong.mkv,1,,,2,2.5\n"
)
EXPECTED_CLIPS = [
    ("Bad/fall é.mp4", -2, 0.5, "Zoë", 30),
    ("long.mkv@0-0.4", -1, 1, "", 5),
    ("long.mkv@2-2.5", 1, 1, "", 6),
]


@pytest.fixture
def read_with_labels():
    Path("clips/Bad").mkdir(parents=True)
    Path("clips/__MACOSX").mkdir()
    for path in ("Bad/fall é.mp4", "long.mkv", "__MACOSX/x.mp4"):
        write_ramp_video(f"clips/{path}")

    def read_with_labels(text, encoding="utf-8"):
        Path("clips/Labels.CSV").write_bytes(text.encode(encoding))
        clips = iterate_demonstrations("clips", ResamplingConfig(0.1))
        return [(clip.name, clip.value, clip.trust, clip.demonstrator, len(clip.frames)) for clip in clips]

    return read_with_labels


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN_CSV, "utf-8"),
        (CLEAN_CSV.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN_CSV.replace(",", "\t"), "utf-16"),
        ("sep=;\n" + CLEAN_CSV.replace(",", ";").replace("0.", "0,").replace("2.5", "2,5"), "cp1252"),
        ("My clips,,\n\n" + CLEAN_CSV.replace("path,value", " Path , VALUE") + ",,,\n", "utf-8"),
        (
            CLEAN_CSV.replace("Bad/fall é", ".\\bad\\FALL e\u0301").replace("0.5", "50%").replace("2.5", "0:02.5"),
            "utf-8",
        ),
    ],
)
def test_labels_are_independent_of_dialect_and_encoding(read_with_labels, text, encoding):
    assert read_with_labels(text, encoding) == EXPECTED_CLIPS


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("-2,", "2,", "line 2 has value=2, which contradicts its directory"),
        ("trust", "trsut", "Did you mean trust"),
        ("path", "file", "no column named path"),
        ("long.mkv,1", "lung.mkv,1", "line 4.*Did you mean long.mkv"),
        ("0.5", "high", "line 2: trust is 'high'"),
        ("0,0.4", "0,0,4", "line 3 has more cells"),
        ("2.5", '"2,500"', "ambiguous"),
        ("2,2.5", "2,1", "a start before the end"),
        ("2,2.5", "0,0.4", "again"),
        ("long.mkv,1", "long.mkv,", "line 4 has no label"),
    ],
)
def test_invalid_label_row_is_reported(read_with_labels, old, new, expected):
    with pytest.raises(VclightError, match=expected):
        read_with_labels(CLEAN_CSV.replace(old, new))


def test_clip_without_a_label_is_rejected(read_with_labels):
    with pytest.raises(VclightError, match=r"long\.mkv has no label"):
        read_with_labels("path\n")


def test_video_is_fitted_at_the_env_step_duration_and_rejected_at_another(read_with_labels, get_cli_error):
    read_with_labels(CLEAN_CSV)
    fit.main(
        ["smann", "--demos=clips", "--env.id=tests.support.toy_envs:VectorBandit-v0", "--model.steps=2", "--out=fit"]
    )
    smann = load_smann("fit")
    assert smann.seconds_per_step == 0.1 and smann.network.memory.step.max() == 29
    assert "0.1 s in the SMANN, and 0.0333 s in vclight/Sidewalk-v0" in get_cli_error(rl.main, "ppo", "--smann=fit")


def test_csv_module_output_round_trips_and_arbitrary_text_raises_no_other_error():
    names = st.text("aé ,;|\"'=", min_size=1).map(str.strip).filter(bool)
    rows = st.lists(st.tuples(names, st.floats(-9, 9), names), min_size=1, max_size=4)

    @given(rows, st.sampled_from(",;\t"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.text())
    def check_property(rows, separator, encoding, arbitrary_text):
        with (file := Path("labels.csv")).open("w", encoding=encoding, newline="") as stream:
            csv.writer(stream, delimiter=separator).writerows([("path", "value", "demonstrator"), *rows])
        assert [(label.path, label.value, label.demonstrator) for label in read_labels(file)] == rows
        file.write_text(f"path,value\n{arbitrary_text}", encoding)
        try:
            assert all(label.path for label in read_labels(file))
        except VclightError as error:
            assert str(error).startswith("labels.csv")

    check_property()


def read_segments(text, file_name="labels.csv", seconds_per_step=None):
    """Return the first and last frame index of each clip of bad/a.mp4, a video of 30 frames at 10 fps."""
    Path("demos/bad").mkdir(parents=True, exist_ok=True)
    write_ramp_video("demos/bad/a.mp4")
    Path("demos", file_name).write_text(text)
    clips = read_demonstrations("demos", seconds_per_step)
    return [(round(clip.frames[0].mean() / 8), round(clip.frames[-1].mean() / 8)) for clip in clips]


@pytest.mark.parametrize(
    "columns",
    ["start,stop", "start_time,end_time", "Start (sec),End (sec)", "from,to", "begin,finish", "tStart,endtime"],
)
def test_synonyms_of_start_and_end_are_read(columns):
    assert read_segments(f"path,{columns}\nbad/a.mp4,0.5,2 s\n") == [(5, 20)]


@pytest.mark.parametrize(
    ("columns", "cells", "expected"),
    [
        ("start,end_frame", "0.5,20", "named end_frame. Did you mean end, in seconds"),
        ("start (ms),end (ms)", "500,2000", r"named start \(ms\)"),
        ("start,duration", "0.5,1.5", "named duration"),
        ("von,bis", "0.5,2", "named von"),
        ("segment", "0:01-0:02", "named segment"),
        ("trust level", "0.5", "Did you mean trust"),
        ("stop,finish", "1,2", "two columns for end: stop and finish"),
        ("start", "0:-1", "start is '0:-1'"),
        ("start", "-0:01", "start is '-0:01'"),
        ("start,notes", '0,"\nbad/a.mp4,1,"', "unmatched quote"),
    ],
)
def test_column_that_would_be_misread_is_rejected(columns, cells, expected):
    with pytest.raises(VclightError, match=expected):
        read_segments(f"path,{columns}\nbad/a.mp4,{cells}\n")


def test_metadata_columns_are_ignored():
    header = "id,path,start,notes,end_reason,from,recorded on,seed,# score"
    assert read_segments(f'{header}\n1,bad/a.mp4,0.5,"slow,\nthen fell",fall,Ann,2025-01-02,7,3\n') == [(5, 29)]


@pytest.mark.parametrize(
    ("file_name", "path"),
    [
        ("label.csv", "bad/a.mp4"),
        ("labels.tsv", "bad/a.mp4"),
        ("Labels.csv.txt", "bad/a.mp4"),
        ("bad/labels.csv", "bad/a.mp4"),
        ("bad/labels.tsv", "a.mp4"),
    ],
)
def test_label_file_is_read_under_a_similar_name_and_in_a_subdirectory(file_name, path):
    assert read_segments(f"path\tstart\tend\n{path}\t0.5\t2\n", file_name) == [(5, 20)]


@pytest.mark.parametrize("file_name", ["labels (1).csv", "labels.xlsx", "labels", "lables.csv", "bad/segments.txt"])
def test_label_file_that_would_be_ignored_is_rejected(file_name):
    with pytest.raises(VclightError, match="appears to hold labels") as error:
        read_segments("path,start\nbad/a.mp4,0.5\n", file_name)
    assert file_name in str(error.value)


def test_other_tables_are_ignored_beside_the_label_file_but_a_second_label_file_is_rejected():
    assert read_segments("time,speed\n0,1\n", "bad/a.csv") == [(0, 29)]
    assert read_segments("path,start\nbad/a.mp4,0.5\n") == [(5, 29)]
    assert read_segments("path,start\nbad/a.mp4,1\n", "labels-old.csv") == [(5, 29)]
    with pytest.raises(VclightError, match="two label files"):
        read_segments("path,start\nbad/a.mp4,1\n", "labels.csv.txt")


@pytest.mark.parametrize(
    ("boundary", "seconds_per_step", "first_index"),
    [("1.3", None, 13), ("1.3", 0.1, 13), ("1.3", 0.4, 13), ("1.35", None, 14), ("1.35", 0.1, 13), ("1.35", 0.03, 13)],
)
def test_boundary_frame_belongs_to_the_later_segment(boundary, seconds_per_step, first_index):
    text = f"path,start,end\nbad/a.mp4,{boundary},2.5\nbad/a.mp4,0,0:0{boundary}\n"
    assert read_segments(text, seconds_per_step=seconds_per_step) == [(first_index, 25), (0, first_index - 1)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_valid_unicode_is_never_decoded_as_windows_1252(encoding):
    @given(st.text(st.characters(categories=["L", "S"]), min_size=1, max_size=6))
    @example("Ann™")
    @example("coding: cp1252 é")
    def check_property(name):
        Path("labels.csv").write_text(f"path,value,demonstrator\na.mp4,\N{MINUS SIGN}2,{name}\n", encoding)
        assert [(label.value, label.demonstrator) for label in read_labels(Path("labels.csv"))] == [(-2, name)]

    check_property()


def test_demonstrator_names_are_case_insensitive(read_with_labels):
    assert [clip[3] for clip in read_with_labels(CLEAN_CSV.replace("-1,,,", "-1,,ZOË,"))] == ["Zoë", "Zoë", ""]
